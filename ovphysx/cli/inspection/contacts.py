"""Finds the colliders that touch at the start, by the engine's narrow phase, and what joints do to those pairs."""

import functools
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ovphysx import PhysXConfig
from ovphysx.description import Articulation, Floats, SceneDescription, ShapeKind
from ovphysx.devices import open_device
from ovphysx.engine import Engine
from ovphysx.geometry.arrays import Mask
from ovphysx.geometry.poses import ZERO, Pose, Twist, from_rotation_vector, scaled
from ovphysx.kernels.solvers import DEFAULT
from ovphysx.model.model import Model
from ovphysx.model.structure.sources import with_source
from ovphysx.model.table import Column
from ovphysx.tensors.flags import AxisKind

_INSTANT = 1e-4  # s
# Bodies that are all in one place make a quadratic number of pairs, so a large scene is checked in parts.
_FIRST_PART, _GROWTH = 256, 4
_MOST_OVERLAPS = 32  # overlaps for each body
_PERPENDICULAR = 1e-3  # the cosine between a motion and a normal below which the one does not move the other


class Touching(NamedTuple):
    colliders: Column  # [n, 2] rows of the description; the first is on a dynamic body, and a mesh may come again
    depths: Floats  # negative if they are only near
    sizes: Floats  # of the smaller collider, about its least half extent
    normals: Floats
    points: Floats  # [n, 4, 3], in the world; the deepest stands in for those that a pair lacks

    def take(self, rows: Column) -> "Touching":
        return Touching(*(column[rows] for column in self))


def touching_pairs(description: SceneDescription) -> Touching:
    """Returns the pairs, deepest first. It skips the remaining bodies if the first already overlap heavily.

    Joints are taken out, so that the pairs that they hide from the solver are found too.
    """
    bodies = description.bodies.copy()
    bodies["velocity"], bodies["starts_asleep"] = 0, False
    bodies["animation"] = bodies["forces"] = -1
    loose = replace(description, articulations=(), joints=description.joints[:0], joint_rows=description.joint_rows[:0])
    loose = replace(loose, mechanisms=())  # they refer to the articulations
    model = with_source(Model(), replace(loose, bodies=bodies, gravity=np.zeros(3)), "", 1)

    count = _FIRST_PART
    while True:
        left_out = (np.arange(len(bodies)) >= count) & ~bodies["kinematic"]
        is_rigid = model.shapes["kind"] != ShapeKind.DEFORMABLE
        shapes = np.flatnonzero(is_rigid & ~np.append(left_out, False)[model.shapes["body"]])
        found = _touching(model.keeping(~left_out, shapes))
        if count >= len(bodies) or (found.depths > 0).sum() > _MOST_OVERLAPS * count:
            return found._replace(colliders=shapes[found.colliders])
        count *= _GROWTH


def _touching(model: Model) -> Touching:
    """With one world and one thread there is one tile, so after a step its pairs are still at the start of scratch."""
    engine = Engine(model, open_device("cpu", 1), PhysXConfig(substeps=1, solver=DEFAULT))
    engine.step(_INSTANT, 1, wait=True)
    download = engine.storage.download
    count = download("world_step")["pair_count"][0]
    pair, manifold = download("pair")[:count], download("manifold")[:count]
    gaps = np.where(np.arange(4) < manifold["count"][:, None], manifold["gaps"], np.inf)
    depths, slots = -gaps.min(axis=1), np.where(np.isfinite(gaps), np.arange(4), gaps.argmin(axis=1)[:, None])
    points = np.take_along_axis(manifold["points"], slots[:, :, None], axis=1)

    rows = np.argsort(-depths, kind="stable")[: np.isfinite(depths).sum()]
    shapes = np.column_stack([pair["shape_a"], pair["shape_b"]])[rows]
    sizes = download("surface")["size"][shapes].min(axis=1)
    return Touching(engine.layout.shape_order[shapes], depths[rows], sizes, manifold["normal"][rows], points[rows])


class JointAnalysis:
    def __init__(self, description: SceneDescription) -> None:
        self._description = description
        count = len(description.bodies) + 1  # the last stands for the world
        self.robot = np.full(count, -1)  # of each body
        self._link = np.zeros(count, int)
        self.is_immovable = np.append(description.bodies["kinematic"], True)
        for number, articulation in enumerate(description.articulations):
            self.robot[articulation.links], self._link[articulation.links] = number, range(len(articulation.links))
            if articulation.is_fixed_base:
                still = [link for link, dofs in _dofs_above(articulation).items() if not dofs]
                self.is_immovable[articulation.links[still]] = True
        self._motions = functools.cache(_motions)
        self._dofs_above = functools.cache(_dofs_above)

    def may_touch(self, colliders: Column) -> Mask:
        """Returns which [n, 2] pairs of colliders the articulations and other joints allow to collide."""
        description = self._description
        bodies = description.colliders["body"][colliders]
        robots = self.robot[bodies]
        self_collides = np.array([*(robot.self_collision for robot in description.articulations), True])
        allowed: Mask = (robots[:, 0] != robots[:, 1]) | self_collides[robots[:, 0]]
        allowed &= ~self.is_immovable[bodies].all(axis=1)

        joints = description.joints[~description.joints["collides"]]
        anchors = defaultdict(list)
        for sides, anchor in zip(joints["bodies"].tolist(), joints["anchor_colliders"].tolist(), strict=True):
            anchors[min(sides), max(sides)].append(range(*anchor))
        for row in np.flatnonzero(np.isin(bodies, joints["bodies"]).all(axis=1)).tolist():
            (one, other), static = sorted(bodies[row].tolist()), int(colliders[row, bodies[row].argmin()])
            allowed[row] &= not any(one >= 0 or static in anchor for anchor in anchors.get((one, other), ()))
        return allowed

    def is_stuck(self, colliders: Column, normals: Floats, points: Floats) -> Mask:
        """Returns which pairs have joints that move them, but never along the normal at any of the [n, p] points."""
        bodies = self._description.colliders["body"][colliders]
        robots = self.robot[bodies]
        is_based = np.array([*(robot.is_fixed_base for robot in self._description.articulations), False])[robots]
        is_inner = (robots[:, 0] == robots[:, 1]) & (robots[:, 0] >= 0)
        stuck = np.zeros(len(bodies), bool)
        for row in np.flatnonzero(is_inner | (is_based | self.is_immovable[bodies]).all(axis=1)).tolist():
            one, other = map(self._movers, bodies[row].tolist())
            twists = np.array([self._motions(robot)[dof] for robot, dof in one ^ other]).reshape(-1, 2, 1, 3)
            velocities = twists[:, 0] + np.cross(twists[:, 1], points[row])
            speeds = np.linalg.norm(velocities, axis=2)
            stuck[row] = len(twists) and (np.abs(velocities @ normals[row]) <= _PERPENDICULAR * speeds).all()
        return stuck

    def _movers(self, body: int) -> set[tuple[Articulation, int]]:
        if self.robot[body] < 0:
            return set()
        robot = self._description.articulations[self.robot[body]]
        return {(robot, dof) for dof in self._dofs_above(robot)[self._link[body]]}


def _dofs_above(articulation: Articulation) -> dict[int, list[int]]:
    """Returns the degrees of freedom between the base and each link."""
    above: list[list[int]] = []
    for parent, dof in articulation.axes[["parent", "dof"]].tolist():
        above.append((above[parent] if parent >= 0 else []) + [dof] * (dof >= 0))
    return {link: dofs for link, dofs in zip(articulation.axes["link"].tolist(), above, strict=True) if link >= 0}


def _motions(articulation: Articulation) -> dict[int, Twist]:
    """Returns the twist in the world that a unit speed of each degree of freedom gives at the start."""
    axes, frames, motions = articulation.axes, [Pose.of(articulation.base_pose.tolist())], {}
    moved = np.append(articulation.dofs["position"], 0.0)[axes["dof"], None] * axes["direction"]
    for row, axis in enumerate(axes[1:], 1):
        frame = frames[axis["parent"]] @ Pose.of([*axis["position"], *axis["rotation"]])
        if axis["kind"] == AxisKind.SLIDE:
            frame = frame @ Pose(scaled(moved[row], 1.0))
        elif axis["kind"] != AxisKind.BALL_REST:
            vector = moved[row : row + (3 if axis["kind"] == AxisKind.BALL else 1)].sum(axis=0)
            frame = frame @ Pose(ZERO, from_rotation_vector(vector))
        frames.append(frame)
        is_slide = axis["kind"] == AxisKind.SLIDE
        motions[int(axis["dof"])] = Twist.of_axis(frame.position, frame.rotate(axis["direction"]), is_slide)
    return motions
