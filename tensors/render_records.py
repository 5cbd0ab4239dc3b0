"""The structs of pictures. They are in no field: a renderer owns its tables, and names them in its requests."""

from enum import IntEnum

from .schema import record

FANOUT = 16  # children of a node, and triangles of a leaf


class Form(IntEnum):
    """The first four are solids of unit size about X."""

    ROUND = 0
    BOX = 1
    CYLINDER = 2
    CONE = 3
    PLANE = 4
    MESH = 5
    DEFORMABLE = 6


class LightKind(IntEnum):
    AMBIENT = 0
    DIRECTIONAL = 1
    POINT = 2


# What all worlds' copies of something visible share.
PIECE = record(
    "Piece",
    form="int",
    label="int",
    center="Vec3",  # of its bounds, in its own frame
    half_extents="Vec3",
    position="Vec3",  # in its body, or else in its world
    rotation="Quat",
    is_shared="int",
    axis="int",  # by which its collider's scale is turned
    to_unit="Vec3[3]",  # the rows of the map from its frame to its solid's
    half_length="float",
    first_node="int",
    node_count="int",
    root_children="int",
    first_leaf="int",
    first_facet="int",
    leaf_facets="int",
    is_one_sided="int",
)
# One world's copy. `image` is 0 without a texture, and `body` and `shape` are -1 without those.
COPY = record("PieceCopy", color="Vec3", image="int", repeat="float[2]", body="int", shape="int")
PLACED = record("PlacedPiece", position="Vec3", rows="Vec3[3]")  # which lead from its world to its frame
FACET = record(
    "ShadedFacet",
    normal="Vec3",
    bulge="float",  # how far the smooth surface may rise above it
    normals="Vec3[3]",
    colors="int[3]",  # as texels are: red in the lowest byte
    u="float[3]",
    v="float[3]",
    density="float",  # of its texture coordinates along a length, or 0 if it has none
)
# One level of a texture's mipmap. The smaller ones follow it.
IMAGE = record("Image", first="int", width="int", height="int", smaller="int", faces="int")
LIGHT = record("Light", kind="int", strength="Vec3", place="Vec3", casts_shadows="int")  # or the way towards it
VIEW = record(
    "View",
    width="int",
    height="int",
    intrinsics="float[4]",
    max_distance="float",
    background="Vec3",
    samples="int",  # along each side of a pixel
    has_shadows="int",
    carrier="int",  # the camera's body in world 0, or -1
    worlds="int",
    pieces="int",
    lights="int",
)
RECORDS = PIECE, COPY, PLACED, FACET, IMAGE, LIGHT, VIEW
