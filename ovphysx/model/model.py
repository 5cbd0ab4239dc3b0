"""The model: everything that is loaded, as host tables in the order it was added."""

from dataclasses import dataclass, field, replace

import numpy as np

from ovphysx.description import Floats, ShapeKind, SolverRequest
from ovphysx.groups import GroupTable
from ovphysx.model import paths
from ovphysx.model.deformables import deformable_table
from ovphysx.model.joints import joint_table
from ovphysx.model.mechanisms import mechanism_table, with_bodies
from ovphysx.model.robots import LINK_FLAGS, robot_table
from ovphysx.model.rows import SHARED, body_table, shape_table
from ovphysx.model.table import Column, NestedTable, Table, renumbering
from ovphysx.tensors.flags import BodyFlag
from ovphysx.tensors.storage import host_rows

_ALL = slice(None)
_NO_BODIES, _NO_SHAPES, _NO_ROBOTS = body_table(None, 0), shape_table(None, 0, 1.0), robot_table(())
_NO_JOINTS, _NO_MECHANISMS = joint_table(None, _NO_BODIES, 0), mechanism_table(())
_NO_DEFORMABLES = deformable_table((), 0)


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
    substep_range: tuple[int, int] = (0, 0)
    bounce_threshold: float = 0.0
    request: SolverRequest = field(default_factory=SolverRequest)


def settings_in_force(stages: dict[int, Settings]) -> Settings:
    """The units of the oldest stage, and the rest of the oldest that has a physics scene."""
    first = next(iter(stages.values()), Settings())
    authored = next((stage for stage in stages.values() if stage.gravity_is_authored), first)
    return replace(authored, units=first.units)


@dataclass(frozen=True)
class Cloning:
    """One call of `clone`. Clones have no prims, so a recording finds theirs through this."""

    source: str
    targets: list[str]
    root: Floats  # the source's pose in the world
    places: Floats  # those of the targets
    last_handle: int  # of the newest stage that was loaded by then


def _no_frames() -> Table:
    return Table(path=np.zeros(0, object), handle=np.zeros(0, int), pose=np.zeros((0, 7)))


def _no_contacts() -> Table:
    return Table(shapes=np.zeros((0, 2), int), contact=host_rows("contact", 0))


@dataclass(frozen=True)
class Model:
    bodies: Table = _NO_BODIES
    shapes: Table = _NO_SHAPES
    robots: NestedTable = _NO_ROBOTS
    joints: NestedTable = _NO_JOINTS
    mechanisms: NestedTable = _NO_MECHANISMS
    deformables: NestedTable = _NO_DEFORMABLES
    frames: Table = field(default_factory=_no_frames)
    contacts: Table = field(default_factory=_no_contacts)
    exclusions: Column = field(default_factory=lambda: np.zeros((0, 2), int))  # pairs of shapes that never touch
    groups_collide: GroupTable = field(default_factory=GroupTable)
    roots: dict[str, int] = field(default_factory=dict)  # the subtrees that make up the worlds
    origins: Column = field(default_factory=lambda: np.zeros((2, 3), np.float32))  # and a last one, for SHARED
    status: Column = field(default_factory=lambda: np.zeros(1, np.int32))
    gravities: Column | None = None  # of each world, once they have been set apart from the stage's
    stages: dict[int, Settings] = field(default_factory=dict)  # by handle, oldest first
    clonings: tuple[Cloning, ...] = ()
    # The solver's own state and the optional state, by field. Bodies, robots, joints and actuators have their row of it
    # in `solver_row`: 0 is blank.
    solver_state: dict[str, Column] = field(default_factory=dict)

    @property
    def settings(self) -> Settings:
        return settings_in_force(self.stages)

    @property
    def world_count(self) -> int:
        return len(self.status)

    def kinematic(self) -> Column:
        return np.asarray(self.bodies["body_flags"] & BodyFlag.KINEMATIC != 0)

    def shared_bodies(self) -> Column:
        return np.asarray(self.kinematic() & ~self.bodies["rooted"])

    def shape_worlds(self, rows: Column | slice = _ALL) -> Column:
        body, worlds = self.shapes["body"][rows], self.shapes["world"][rows].copy()
        owners = body[body >= 0]
        is_shared = (self.bodies["body_flags"][owners] & BodyFlag.KINEMATIC != 0) & ~self.bodies["rooted"][owners]
        worlds[body >= 0] = np.where(is_shared, SHARED, self.bodies["world"][owners])
        return worlds

    def link_rows(self) -> Column:
        """[robots, links]: their rows among the bodies, padded with -1."""
        rows = np.flatnonzero(self.bodies["robot"] >= 0)
        links = np.full((len(self.robots), self.bodies["link"].max(initial=0) + 1), -1)
        links[self.bodies["robot"][rows], self.bodies["link"][rows]] = rows
        return links

    def with_world_count(self, count: int) -> "Model":
        origins, status = np.zeros((count + 1, 3), np.float32), np.zeros(count, np.int32)
        kept = min(count, self.world_count)
        origins[:kept], status[:kept] = self.origins[:kept], self.status[:kept]
        like = np.where(np.arange(count) < kept, np.arange(count), 0)  # new worlds take the gravity of world 0
        gravities = None if self.gravities is None else self.gravities[like]
        return replace(self, origins=origins, status=status, gravities=gravities)

    def without_empty_groups(self) -> "Model":
        used = np.union1d(self.shapes["group"], [0])
        group = renumbering(used, len(self.groups_collide))[self.shapes["group"]]
        return replace(self, shapes=self.shapes.having(group=group), groups_collide=self.groups_collide.take(used))

    def keeping(self, bodies: Column, shapes: Column) -> "Model":
        """A robot, a joint or a mechanism goes with any of its bodies. Links that are left over become free bodies."""
        body_numbers, numbers = renumbering(bodies, len(self.bodies)), renumbering(shapes, len(self.shapes))
        exclusions, touching = numbers[self.exclusions], numbers[self.contacts["shapes"]]
        links, sides = self.link_rows(), self.joints["bodies"]
        robots, joints = (np.asarray(((rows < 0) | (body_numbers[rows] >= 0)).all(axis=1)) for rows in (links, sides))
        robot, flags = renumbering(robots, len(self.robots))[self.bodies["robot"]], self.bodies["body_flags"]
        flags = np.where(robot < 0, flags & ~LINK_FLAGS, flags)
        is_deformable = (self.shapes["kind"] == ShapeKind.DEFORMABLE) & (numbers[:-1] >= 0)
        return replace(
            self,
            bodies=self.bodies.having(robot=robot, body_flags=flags).take(bodies),
            robots=self.robots.take(robots),
            joints=self.joints.having(bodies=body_numbers[sides]).take(joints),
            mechanisms=with_bodies(self.mechanisms, body_numbers.__getitem__),
            deformables=self.deformables.take(
                paths.among(self.deformables["path"], set(self.shapes["path"][is_deformable]))
            ),
            shapes=self.shapes.having(body=body_numbers[self.shapes["body"]]).take(shapes),
            exclusions=exclusions[(exclusions >= 0).all(axis=1)],
            contacts=self.contacts.having(shapes=touching).take(np.flatnonzero((touching >= 0).all(axis=1))),
        )
