"""A scene as plain data: what the USD loader produces and the model is built from.

Lengths and masses are in the stage's units, angles in radians, quaternions xyzw. A pose is a position and a
quaternion: scale and mirroring are already baked into sizes, stretches, hull vertices and offsets.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovphysx.deformables import Deformable
from ovphysx.groups import GroupTable
from ovphysx.mechanisms import Mechanism

Floats = NDArray[np.float64]
Table = NDArray[np.void]
Approximation = Literal["convexHull", "convexDecomposition", "sdf", "sphereFill", "none"]
OptionValue = float | bool | str


class ShapeKind(IntEnum):
    """Each shape is centred on its own frame, and `half_extents` grown by `radius` bounds it."""

    SPHERE = 0  # half extents 0
    CAPSULE = 1  # along X; half extents (half the distance between the caps' centres, 0, 0)
    BOX = 2  # radius 0
    HULL = 3  # radius 0
    CYLINDER = 4  # along X; radius 0, and half extents (half the height, one radius, the other)
    CONE = 5  # likewise, with its tip at +X
    PLANE = 6  # the solid below z = 0; never on a dynamic body
    MESH = 7  # triangles, solid from both sides; radius 0; on a dynamic body only with a distance field
    DEFORMABLE = 8  # stands for one in filters and queries; never on a body


class CombineMode(IntEnum):
    """How two materials' coefficients combine. Of two modes, the greater wins."""

    AVERAGE = 0
    MIN = 1
    MULTIPLY = 2
    MAX = 3


SOLREF, SOLIMP = (0.02, 1.0), (0.9, 0.95, 0.001, 0.5, 2.0)  # MuJoCo's defaults


class ContactLaw(NamedTuple):
    """How one of MuJoCo's geoms, or an explicit pair of them, behaves in contact."""

    dimension: int = 3  # condim
    priority: int = 0
    friction: tuple[float, ...] = (0.0, 0.0, 0.0)  # sliding (unless its material has more), torsional and rolling
    loaded_friction: float = 0.0  # its material's dynamic friction, which tells whether another has been written
    friction_mode: CombineMode = CombineMode.MAX  # with another geom
    solmix: float = 1.0
    solref: tuple[float, ...] = SOLREF
    solimp: tuple[float, ...] = SOLIMP
    least_time: float = 0.0  # of solref's time constant
    pyramid_ratio: float = 1.0  # impratio if the cone of friction is pyramidal, and else 0
    inverse_weight: float = 0.0  # its body's mean inverse effective mass, times its mass; 0 if unknown
    margin: float = 0.0
    gap: float = 0.0
    surface_velocity: tuple[float, ...] = (0.0,) * 6  # linear and angular, in the shape's frame
    path: str = ""  # by which its partners know it
    pairs: tuple[tuple[str, "ContactLaw"], ...] = ()  # each partner's path, and the law of their pair

    @property
    def is_soft(self) -> bool:
        """With the defaults, even in single precision, a contact is rigid."""
        values = zip((*self.solref, *self.solimp), (*SOLREF, *SOLIMP), strict=True)
        return any(abs(own - default) > 1e-6 * default for own, default in values)

    @property
    def is_ordinary(self) -> bool:
        """Whether a material could say the same."""
        extras = self.priority, self.friction[0], self.margin, self.gap, self.pairs, *self.surface_velocity
        return self.dimension == 3 and not (any(extras) or self.is_soft)

    @property
    def reach(self) -> float:
        """How far beyond its margin a geom looks for contacts. Either geom of a pair covers all that the pair needs."""
        return max([0.0, self.gap, *(pair.margin + pair.gap - self.margin for _, pair in self.pairs)])


BODY = np.dtype(
    [
        ("path", object),
        ("pose", float, 7),  # the prim frame in the world
        ("velocity", float, 6),  # of the centre of mass, then angular; world frame
        ("kinematic", bool),
        ("mass", float),
        ("principal_inertia", float, 3),  # about the axes of `com_pose`; all positive
        ("com_pose", float, 7),  # in the prim frame
        ("linear_damping", float),
        ("angular_damping", float),
        ("max_linear_speed", float),  # may be inf
        ("max_angular_speed", float),
        ("disable_gravity", bool),
        ("gyroscopic", bool),
        ("sweep_ccd", bool),  # only if the scene allows it too, and never on a kinematic body
        ("speculative_ccd", bool),
        ("retain_forces", bool),
        ("is_coupled", bool),  # a mechanism pushes it, and it is no link
        ("locked_axes", np.int32),  # of the world: bits 0-2 forbid moving along x, y and z, bits 3-5 turning
        ("max_depenetration_speed", float),
        ("sleep_threshold", float),  # kinetic energy over mass; 0 never sleeps
        ("starts_asleep", bool),
        ("surface_velocity", float, 6),  # in the prim frame, about its origin
        ("belt", np.int64),  # an index into the belts, or -1
        ("belt_speed", float),
        ("animation", np.int64),  # an index into the animations, or -1; kinematic bodies only
        ("forces", np.int64),  # an index into the forces, or -1
    ]
)

COLLIDER = np.dtype(
    [
        ("path", object),
        ("body", np.int64),  # a row of the bodies, or -1 if static
        ("kind", np.int32),
        ("pose", float, 7),  # in the body's prim frame, or in the world if static
        ("half_extents", float, 3),
        ("radius", float),
        ("stretch", float, 3),  # scale that the sizes, hull or mesh do not hold, applied after the radius
        ("axis", np.int32),  # the shape's x, y and z lie along the prim's axes `axis`, `axis + 1` and `axis + 2`
        ("center", float, 3),  # from the prim's origin to the shape's, in the shape's axes
        ("hull", np.int64),  # an index into the hulls, or -1
        ("mesh", np.int64),  # an index into the meshes, or -1
        ("material", object),  # the path of its physics material, or ""
        ("static_friction", float),
        ("dynamic_friction", float),
        ("restitution", float),
        ("friction_mode", np.int32),
        ("restitution_mode", np.int32),
        ("stiffness", float),  # of a compliant contact; 0 is rigid
        ("damping", float),
        ("damping_mode", np.int32),
        ("acceleration_spring", bool),
        ("torsional_friction", float),  # a length: the greatest torque over the normal force
        ("rolling_friction", float),  # likewise
        ("law", object),  # a ContactLaw, or None
        ("contact_offset", float),  # NaN: chosen from the shape's size
        ("rest_offset", float),
        ("group", np.int64),  # a row of `groups_collide`; 0 for a collider in no group
        ("report_threshold", float),  # the least force of a contact that is reported; NaN if none is
    ]
)

# A force that acts in every step.
FORCE = np.dtype(
    [
        ("force", float, 3),
        ("torque", float, 3),
        ("point", float, 3),  # in the body's prim frame; NaN for its centre of mass
        ("in_world_frame", bool),  # else `force` and `torque` are in the body's prim frame
        ("is_acceleration", bool),  # to be multiplied by the body's mass and inertia
    ]
)


# One coordinate of a joint, in radians or lengths. A bound that is absent is infinite.
DOF = np.dtype(
    [
        ("position", float),  # within the limits
        ("velocity", float),
        ("position_target", float),
        ("velocity_target", float),
        ("stiffness", float),  # of the drive
        ("damping", float),
        ("max_force", float),
        ("is_acceleration", bool),  # the drive's gains are to be multiplied by the inertia that it moves
        ("lower", float),
        ("upper", float),
        ("max_velocity", float),
        ("armature", float),
        ("static_friction", float),  # an effort, and no less than the dynamic
        ("dynamic_friction", float),
        ("viscous_friction", float),
        ("spring_stiffness", float),  # a passive spring and damper, apart from the drive
        ("spring_damping", float),
        ("spring_position", float),
    ]
)

# One frame of an articulation's tree. Axis 0 is the base: FIXED, without a parent, and with nothing but `link` and the
# joint frame set. Every other axis is its parent's frame, moved by `position`, turned by `rotation`, and then turned
# about or slid along `direction` by its coordinate. A joint is a chain of axes, whose last carries the child link.
AXIS = np.dtype(
    [
        ("parent", np.int32),
        ("kind", np.int32),  # an AxisKind
        ("dof", np.int32),  # or -1
        ("link", np.int32),  # or -1. The link's prim frame has the axis's rotation
        ("position", float, 3),
        ("rotation", float, 4),
        ("direction", float, 3),  # a unit vector in the axis's own frame
        ("link_position", float, 3),  # of the link's prim frame, in the axis's; zero for the base
        ("joint_position", float, 3),  # the link's side of the joint that holds it, in its prim frame
        ("joint_rotation", float, 4),
        ("has_soft_limits", bool),
        ("solref", float, 2),  # these four are of its soft limits, and zero if a mechanism sees to them
        ("solimp", float, 5),
        ("inverse_weight", float),
        ("margin", float),
        ("is_coupled", bool),  # a mechanism acts on its coordinate
    ]
)

# position[follower] = offset + ratio * position[leader], between two of an articulation's degrees of freedom.
MIMIC = np.dtype([("follower", np.int32), ("leader", np.int32), ("ratio", float), ("offset", float)])

# A joint that is not in the tree of an articulation. At least one of its bodies is dynamic.
JOINT = np.dtype(
    [
        ("path", object),
        ("bodies", np.int64, 2),  # rows of the bodies, or -1 for the world
        ("frames", float, (2, 7)),  # in each body's prim frame, or in the world
        ("row_count", np.int64),  # its rows follow those of the joints before it
        ("cone", float, 2),  # half angles of the swing about Y and about Z, for a CONE row
        ("break_force", float),
        ("break_torque", float),
        ("collides", bool),  # whether its two sides may touch while it holds
        ("is_soft", bool),  # an equality of a mechanism acts in its place
        ("anchor_colliders", np.int64, 2),  # the first and the end row of the static colliders on its world side
        ("color", np.int64),  # joints of one colour share no dynamic body and no articulation
    ]
)

# A coordinate that such a joint locks at zero, or else limits, drives or brakes. A joint's locked rows come first.
JOINT_ROW = np.dtype([("coordinate", np.int32), ("locked", bool), *DOF.descr])


@dataclass(frozen=True, eq=False)
class Articulation:
    """A tree of links. Links, joints and degrees of freedom come parents first, then in stage order."""

    path: str  # of the prim with the root API
    links: NDArray[np.int64]  # rows of the bodies; none is kinematic
    link_names: tuple[str, ...]
    joint_names: tuple[str, ...]  # without the joint that welds a base to the world
    dof_names: tuple[str, ...]
    axes: Table  # depth first, so that each subtree is a run of rows
    dofs: Table
    mimics: Table
    is_fixed_base: bool  # if so, link 0 is either the base, or hangs on it by a joint that moves
    base_pose: Floats  # in the world: where link 0 is when every coordinate is zero
    self_collision: bool
    joint_links: tuple[int, ...] = ()  # for each of `joint_names`, the link that it holds
    joint_paths: tuple[str, ...] = ()  # likewise, its prim
    kinematic_base: int = -1  # the row of the kinematic body that a fixed base is on; -1 for the world
    soft_mimics: tuple[int, ...] = ()  # those in whose place an equality of a mechanism acts


# A short segment of a convex edge. Directions that lead from it along the surface bound the normals that it can meet.
RIDGE = np.dtype(
    [
        ("middle", np.float32, 3),
        ("half", np.float32, 3),  # from there to its second end
        ("faces", np.float32, (2, 3)),  # unit vectors into the faces on either side
        ("onward", np.float32, (2, 3)),  # likewise along the edges that carry on from its ends
        ("anchor", np.float32, 3),  # from its middle to a point well inside the solid
    ]
)


@dataclass(frozen=True, eq=False)
class DistanceField:
    """A mesh's signed distances in cells, negative inside, at the nodes of a coarse grid and of bricks within it."""

    corner: Floats  # the first node, in the mesh's frame
    cell: float  # from one node of a brick to the next
    coarse: NDArray[np.float32]  # [x, y, z], BRICK_CELLS apart
    places: NDArray[np.intp]  # [b]: the flat index of the coarse node at which each brick starts
    bricks: NDArray[np.int16]  # [b, nodes], in BRICK_STEPS to a cell
    ridges: Table
    thickness: float  # of the plate that has the same volume and area


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles, centred on their bounding box, in an order that keeps each run of 16, 256, ... close together."""

    vertices: NDArray[np.float32]  # [v, 3]
    triangles: NDArray[np.int32]  # [t, 3], anticlockwise seen from the front; none without area
    # [t, 3]: for the edge from corner i to corner i + 1, the far vertex of the triangle on its other side, or -1 at a
    # rim. That triangle may belong to another material's part of the same mesh.
    wings: NDArray[np.int32]
    faces: NDArray[np.int32]  # [t]: the USD face that each came from. A merged mesh counts on through its members
    both_sides: NDArray[np.bool_]  # [t]: it was authored again with the opposite winding, so its back is a front too
    solid_up: float = 0.0  # of a height field, 1 or -1: the way along Z out of the solid that fills its box below it
    field: DistanceField | None = None


@dataclass(frozen=True, eq=False)
class Hull:
    """A convex polyhedron, centred on its bounding box. A flat one has two faces, back to back."""

    vertices: Floats  # [v, 3]
    normals: Floats  # [f, 3], outward unit vectors
    faces: tuple[NDArray[np.int32], ...]  # coplanar triangles merged; anticlockwise seen from outside


@dataclass(frozen=True)
class SolverRequest:
    """What a physics scene asks of the solver."""

    path: str = ""
    solvers: tuple[str, ...] = ()  # the names of those whose APIs it applies, the strongest first
    options: tuple[tuple[str, OptionValue], ...] = ()  # the authored ones of any solver, by their attributes
    iterations: int = 0  # at most; 0 leaves them to the solver

    def wishes(self, with_solvers: bool = True) -> list[str]:
        """The solvers and the options, as a warning names them."""
        solvers = self.solvers if with_solvers else ()
        return [*(f"the solver {name!r}" for name in solvers), *(name for name, _ in self.options)]


@dataclass(frozen=True, eq=False)
class SceneDescription:
    """One stage. Bodies and colliders come in stage order."""

    bodies: Table
    colliders: Table
    hulls: tuple[Hull, ...]
    meshes: tuple[Mesh, ...]
    belts: tuple[Floats, ...]  # [n, 3] polylines in the prim frame, which a surface moves along
    animations: tuple[Floats, ...]  # [n, 8]: seconds from the start, then a pose relative to the loaded one
    forces: tuple[Table, ...]  # each holds the FORCE rows of one body
    groups_collide: GroupTable
    filtered_pairs: NDArray[np.int64]  # [n, 2] rows of the colliders that never touch
    frames: dict[str, Floats]  # the world pose of every body and collider and of all their ancestors, "/" too
    gravity: Floats
    has_physics_scene: bool
    meters_per_unit: float
    kilograms_per_unit: float
    up_axis: str
    steps_per_second: float | None  # as authored on the physics scene
    substep_range: tuple[int, int]  # the least and most substeps that PhysX's attributes allow; 0 for no bound
    solver_request: SolverRequest
    bounce_threshold: float  # slower impacts do not bounce
    articulations: tuple[Articulation, ...]
    joints: Table
    joint_rows: Table
    mechanisms: tuple[Mechanism, ...]
    joint_count: int  # of the prims and instances, in articulations and outside
    scene_path: str  # of the physics scene in use, or ""
    dependent_prims: frozenset[str]  # the prims whose subtrees cannot be loaded on their own
    deformables: tuple[Deformable, ...]
    warnings: tuple[str, ...]  # one line each, starting with a prim path
    remarks: tuple[str, ...] = ()  # likewise, of settings that change nothing
