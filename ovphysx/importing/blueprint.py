"""The intermediate model of URDF and MJCF: links, joints and shapes in SI units and radians, without USD."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from ovphysx.description import ContactLaw, Floats
from ovphysx.geometry.arrays import Indices
from ovphysx.geometry.poses import UNIT_VECTORS, ZERO, Pose, Vector, float3, from_rotation_vector, scaled
from ovphysx.limits import DEGREES_OF_FREEDOM
from ovphysx.tensors.errors import PhysXValueError, first_few

Color = tuple[float, ...]  # RGBA
ShapeKind = Literal["Cube", "Sphere", "Capsule", "Cylinder", "Plane", "Mesh"]
JointKind = Literal["fixed", "hinge", "slide", "ball", "planar"]

_FREEDOMS = {"fixed": 0, "hinge": 1, "slide": 1, "ball": 3, "planar": 3}
_FRAME_SHARE = 1e-6  # of the median link's mass. The loader's 1 % of the lightest would show in a payload
_FRAME_RADIUS = 0.01  # m, of gyration


class Triangles(NamedTuple):
    points: Floats
    corners: Indices  # [n, 3]
    uvs: Floats | None = None  # [n, 3, 2]
    colors: Floats | None = None  # [n, 3, 3]


class TextureFile(NamedTuple):
    name: str  # its path, unless it has `content`
    content: bytes = b""
    repeat: tuple[float, ...] = (1.0, 1.0)
    faces: int = 1  # that are stacked in it


class Paint(NamedTuple):
    color: Color | None = None
    texture: TextureFile | None = None


class Friction(NamedTuple):
    """MuJoCo's coefficients of friction. A contact takes the greater of its two shapes'."""

    sliding: float
    torsional: float
    rolling: float


@dataclass(eq=False)
class Shape:
    name: str
    kind: ShapeKind
    pose: Pose  # in its link
    size: dict[str, float] = field(default_factory=dict)  # USD's attributes; the axis is Z
    scale: Vector = (1.0, 1.0, 1.0)
    triangles: Triangles | None = None
    collides: bool = False
    approximation: str = "convexHull"  # of its triangles, as USD names it
    resolution: int | None = None  # of a distance field, if the file gives one
    base: float = 0.0  # of a height field: how far it is solid under its lowest point
    is_drawn: bool = True
    paint: Paint = field(default_factory=Paint)
    friction: Friction | None = None
    law: ContactLaw | None = None  # with all its coefficients of friction, whatever its dimension


class Pair(NamedTuple):
    name: str
    shapes: tuple[Shape, Shape]
    law: ContactLaw


@dataclass(eq=False)
class Site:
    name: str
    pose: Pose  # in its link
    is_named: bool = True  # by the file. Otherwise it is a frame that a sensor needs
    zone: Shape | None = None


class Inertial(NamedTuple):
    mass: float
    frame: Pose = Pose()  # the centre of mass and the principal axes
    moments: Vector | None = None  # None leaves them to the colliders


@dataclass(eq=False)
class Link:
    name: str
    pose: Pose = field(default_factory=Pose)  # in the world, at the start
    motion: Literal["dynamic", "kinematic", "static"] = "dynamic"
    inertial: Inertial | None = None  # None leaves it to the colliders
    has_gravity: bool = True
    shapes: list[Shape] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)
    avoids: list["Link"] = field(default_factory=list)


class Mimic(NamedTuple):
    """position = offset + ratio * the leader's"""

    leader: "Joint"
    ratio: float
    offset: float


@dataclass(eq=False)
class Joint:
    name: str
    kind: JointKind
    parent: Link | None  # None is the world
    child: Link
    frames: tuple[Pose, Pose]  # in the parent and the child; they meet at a position of zero
    axis: Vector = UNIT_VECTORS[0]  # of unit length, in those frames; a plane's normal
    lower: float = -math.inf
    upper: float = math.inf  # of a ball: its cone's half angle
    position: float = 0.0
    max_effort: float = math.inf
    max_speed: float = math.inf
    drive_stiffness: float = 0.0
    drive_damping: float = 0.0
    target: float = 0.0
    target_speed: float = 0.0
    damping: float = 0.0
    friction: float = 0.0
    armature: float = 0.0
    spring_stiffness: float = 0.0
    spring_position: float = 0.0
    mimic: Mimic | None = None
    collides: bool = False
    closes_loop: bool = False

    def motion(self, position: float) -> Pose:
        along = scaled(self.axis, position) if self.kind in ("hinge", "slide") else ZERO
        return Pose(along) if self.kind == "slide" else Pose(rotation=from_rotation_vector(along))


class Tie(NamedTuple):
    nodes: list[int]
    target: "Link | Flex"
    other_nodes: list[int] | None = None  # of that flex


@dataclass(eq=False)
class Flex:
    """A deformable. Its own settings and those of its material have their names in USD."""

    name: str
    points: Floats  # in the world
    elements: Indices
    is_filled: bool  # its triangles bound a volume
    color: Color
    collides: bool = True
    values: dict[str, Any] = field(default_factory=dict)
    material: dict[str, Any] = field(default_factory=dict)
    ties: list[Tie] = field(default_factory=list)

    @property
    def dimension(self) -> int:
        return int(self.elements.shape[1]) - 1 + self.is_filled


@dataclass(eq=False)
class Group:
    shapes: list[Shape | Flex]
    avoids: list["Group"] = field(default_factory=list)


@dataclass(eq=False)
class Element:
    """A tendon, actuator, equality, sensor or keyframe, or such settings of something else.

    Its kind and its settings have their names in USD, where most are MuJoCo's own.
    """

    name: str
    kind: str  # a type of prim. With `on`, an API or nothing
    values: dict[str, Any] = field(default_factory=dict)
    relations: dict[str, list["Subject"]] = field(default_factory=dict)
    on: "Subject | Blueprint | None" = None  # what has the settings, if it is nothing of its own


Subject = Link | Joint | Shape | Site | Element


class Scene(NamedTuple):
    gravity: Vector
    time_step: float


@dataclass(eq=False)
class Blueprint:
    name: str
    self_collision: bool
    scene: Scene | None = None
    links: list[Link] = field(default_factory=list)
    joints: list[Joint] = field(default_factory=list)
    flexes: list[Flex] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    elements: list[Element] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    notes: list[tuple[Link | Joint | None, str]] = field(default_factory=list)

    def add(self, element: Element) -> Element:
        self.elements.append(element)
        return element

    def set(self, on: "Subject | Blueprint", values: dict[str, Any], api: str = "") -> Element:
        return self.add(Element("", api, values, on=on))

    def approximate(self, approximations: str | Mapping[str, str]) -> None:
        """Chooses how meshes collide: those of all dynamic links, or of links by their names."""
        meshes = {link: [each for each in link.shapes if each.collides and each.triangles] for link in self.links}
        known = [link.name for link in self.links if meshes[link]]
        if isinstance(approximations, str):
            chosen = {link: approximations for link in self.links if link.motion == "dynamic"}
        elif unknown := [repr(name) for name in approximations if name not in known]:
            found = listed(known) if known else "none"
            raise PhysXValueError(
                f"approximation: {listed(unknown)} is no link with a collision mesh; those are {found}"
            )
        else:
            chosen = {link: approximations[link.name] for link in self.links if link.name in approximations}
        for link, approximation in chosen.items():
            for shape in meshes[link]:
                shape.approximation = approximation

    def note(self, subject: Link | Joint | None, text: str) -> None:
        """Records a difference between the simulation and the file. None stands for the whole model."""
        self.notes.append((subject, text))

    def check_size(self, source: str) -> None:
        """Refuses a tree that is too large, before meshes are read and prims are authored for it."""
        below: dict[Link | None, dict[Link, int]] = defaultdict(lambda: defaultdict(int))
        for joint in self.joints:
            below[joint.parent][joint.child] += _FREEDOMS[joint.kind]
        hanging = {joint.child for joint in self.joints if joint.parent}
        for top in (link for link in self.links if link not in hanging):
            links, count = [top], below[None].get(top, 0)
            for link in links:
                count += sum(below[link].values())
                links += below[link]
            DEGREES_OF_FREEDOM.check(count, f"{source}: the tree from {top.name} has")


def listed(names: Iterable[str]) -> str:
    """Lists names for a note: each once, and only the first few of many."""
    return first_few(list(dict.fromkeys(names)))


def frame_inertial(masses: list[float]) -> Inertial:
    """Returns a tiny inertia for a link that is only a frame, in a robot whose other links have these masses."""
    mass = _FRAME_SHARE * statistics.median(masses or [1.0])
    return Inertial(mass, Pose(), float3(np.full(3, mass * _FRAME_RADIUS**2)))
