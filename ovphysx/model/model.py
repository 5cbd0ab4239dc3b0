"""The model: everything that is loaded, as host tables in the order it was added."""

from dataclasses import dataclass, field, replace

import numpy as np

from ovphysx.description import BODY, COLLIDER, Floats, Hull, SceneDescription, ShapeKind
from ovphysx.model import poses
from ovphysx.model.table import Column, Table, renumbering
from ovphysx.tensors.fields import FIELDS
from ovphysx.tensors.flags import BodyFlag
from ovphysx.tensors.schema import Role
from ovphysx.tensors.storage import host_rows

BODY_STATE_FIELDS = [field.name for field in FIELDS if field.role is Role.STATE and field.domain == "body"]
SHARED = -1  # the world of a static collider that every world sees; it indexes the last, zero, origin

# In metres:
_SIZE_RANGE = (1e-4, 1e3)
_MOST_CONTACT_OFFSET = 0.02
# As shares:
_CONTACT_OFFSET = 0.05  # of a shape's size
_THINNEST = 0.1  # of its width: a sheet is not treated as if it were as small as it is thin


def states_at(pose: Floats, velocity: Floats) -> Column:
    states = host_rows("state", len(pose))
    states["position"], states["rotation"] = pose[:, :3], pose[:, 3:]
    states["linear"], states["angular"] = velocity[:, :3], velocity[:, 3:]
    return states


def body_table(bodies: Column, handle: int) -> Table:
    """Has a column for each of the bodies' state fields. `loaded_pose` is relative to the world's origin."""
    count = len(bodies)
    columns = {name: host_rows(name, count) for name in BODY_STATE_FIELDS}
    body, center, axes = columns["body"], bodies["com_pose"][:, :3], bodies["com_pose"][:, 3:]
    body["center"], body["axes"], body["moments"] = center, axes, bodies["principal_inertia"]
    for name in ("mass", "linear_damping", "angular_damping"):
        body[name] = bodies[name]
    for name in ("max_linear_speed", "max_angular_speed"):
        body[name] = np.minimum(bodies[name], np.finfo(np.float32).max)
    columns["com_pose"]["position"], columns["com_pose"]["rotation"] = center, axes
    columns["mass"][:], columns["disable_gravity"][:] = bodies["mass"], bodies["disable_gravity"]
    columns["inertia"][:] = columns["accepted_inertia"][:] = poses.inertia_tensors(axes, bodies["principal_inertia"])
    columns["state"][:] = columns["kinematic_start"][:] = states_at(bodies["pose"], bodies["velocity"])
    flags = {"kinematic": BodyFlag.KINEMATIC, "gyroscopic": BodyFlag.GYROSCOPIC, "disable_gravity": BodyFlag.NO_GRAVITY}
    columns["body_flags"][:] = sum(bodies[name] * int(flag) for name, flag in flags.items())
    return Table(
        path=bodies["path"],
        handle=np.full(count, handle),
        world=np.zeros(count, np.int64),
        rooted=np.zeros(count, bool),  # inside one of the subtrees that make up the worlds
        loaded_pose=bodies["pose"],
        loaded_velocity=bodies["velocity"],
        **columns,
    )


def shape_table(colliders: Column, handle: int, meter: float) -> Table:
    """`world` matters only for static shapes, whose `pose` is relative to its origin."""
    count, attached = len(colliders), colliders["body"] >= 0
    surface = host_rows("surface", count)
    for name in set(surface.dtype.names or ()) & set(colliders.dtype.names or ()):
        surface[name] = colliders[name]
    extents = np.sort(colliders["half_extents"] + colliders["radius"][:, None], axis=1)
    size = np.where(colliders["kind"] == ShapeKind.PLANE, np.inf, np.maximum(extents[:, 0], _THINNEST * extents[:, 1]))
    surface["size"] = size = np.clip(size, *np.multiply(_SIZE_RANGE, meter))
    automatic = np.minimum(_CONTACT_OFFSET * size, _MOST_CONTACT_OFFSET * meter) * attached
    surface["contact_offset"] = np.where(np.isnan(colliders["contact_offset"]), automatic, colliders["contact_offset"])
    copied = ("path", "body", "kind", "pose", "half_extents", "radius", "hull", "group")
    return Table(
        handle=np.full(count, handle),
        world=np.full(count, SHARED),
        stage_order=np.arange(count),
        surface=surface,
        **{name: colliders[name] for name in copied},
    )


def frame_table(description: SceneDescription, handle: int) -> Table:
    """The prims above bodies and static shapes, with their world poses: what else a subtree can start at."""
    bodies = set(description.bodies["path"])
    attached = description.colliders["path"][description.colliders["body"] >= 0]
    outside = {path: pose for path, pose in description.frames.items() if path not in bodies}
    for path in attached:
        while path not in bodies and outside.pop(path, None) is not None:
            path = path.rpartition("/")[0]
    return Table(
        path=np.array(list(outside), object),
        handle=np.full(len(outside), handle),
        pose=np.reshape(list(outside.values()), (-1, 7)),
    )


@dataclass(frozen=True)
class Units:
    meters_per_unit: float = 1.0
    kilograms_per_unit: float = 1.0
    up_axis: str = "Z"


@dataclass(frozen=True)
class Settings:
    """What a stage says about the whole scene."""

    units: Units = field(default_factory=Units)
    gravity: Floats = field(default_factory=lambda: np.zeros(3))
    gravity_is_authored: bool = False


def _no_frames() -> Table:
    return Table(path=np.zeros(0, object), handle=np.zeros(0, int), pose=np.zeros((0, 7)))


def _no_contacts() -> Table:
    return Table(shapes=np.zeros((0, 2), int), contact=host_rows("contact", 0))


@dataclass(frozen=True)
class Model:
    bodies: Table = field(default_factory=lambda: body_table(np.zeros(0, BODY), 0))
    shapes: Table = field(default_factory=lambda: shape_table(np.zeros(0, COLLIDER), 0, 1.0))
    frames: Table = field(default_factory=_no_frames)
    contacts: Table = field(default_factory=_no_contacts)
    exclusions: Column = field(default_factory=lambda: np.zeros((0, 2), int))  # pairs of shapes that never touch
    hulls: tuple[Hull, ...] = ()
    groups_collide: Column = field(default_factory=lambda: np.ones((1, 1), bool))
    roots: dict[str, int] = field(default_factory=dict)  # the subtrees that make up the worlds
    origins: Column = field(default_factory=lambda: np.zeros((2, 3), np.float32))  # and a last one, for SHARED
    status: Column = field(default_factory=lambda: np.zeros(1, np.int32))
    stages: dict[int, Settings] = field(default_factory=dict)  # by handle, oldest first

    @property
    def settings(self) -> Settings:
        """Those in force: the units of the oldest stage, and the gravity of the oldest that has a physics scene."""
        first = next(iter(self.stages.values()), Settings())
        authored = next((stage for stage in self.stages.values() if stage.gravity_is_authored), first)
        return replace(authored, units=first.units)

    @property
    def world_count(self) -> int:
        return len(self.status)

    def kinematic(self) -> Column:
        return np.asarray(self.bodies["body_flags"] & BodyFlag.KINEMATIC != 0)

    def shared_bodies(self) -> Column:
        return np.asarray(self.kinematic() & ~self.bodies["rooted"])

    def shape_worlds(self) -> Column:
        body = self.shapes["body"]
        of_bodies = np.append(np.where(self.shared_bodies(), SHARED, self.bodies["world"]), SHARED)
        return np.where(body >= 0, of_bodies[body], self.shapes["world"])

    def with_world_count(self, count: int) -> "Model":
        origins, status = np.zeros((count + 1, 3), np.float32), np.zeros(count, np.int32)
        kept = min(count, self.world_count)
        origins[:kept], status[:kept] = self.origins[:kept], self.status[:kept]
        return replace(self, origins=origins, status=status)

    def keeping(self, bodies: Column, shapes: Column) -> "Model":
        body_numbers, numbers = renumbering(bodies, len(self.bodies)), renumbering(shapes, len(self.shapes))
        exclusions, touching = numbers[self.exclusions], numbers[self.contacts["shapes"]]
        return replace(
            self,
            bodies=self.bodies.take(bodies),
            shapes=self.shapes.having(body=body_numbers[self.shapes["body"]]).take(shapes),
            exclusions=exclusions[(exclusions >= 0).all(axis=1)],
            contacts=self.contacts.having(shapes=touching).take(np.flatnonzero((touching >= 0).all(axis=1))),
        )
