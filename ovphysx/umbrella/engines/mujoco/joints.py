"""A joint outside an articulation, as the motions that lead from one of its bodies to the other."""

import math
from typing import Any

import mujoco
import numpy as np

from ovphysx.description import JOINT_ROW, Table
from ovphysx.geometry import poses
from ovphysx.geometry.poses import UNIT_VECTORS, Pose, Vector
from ovphysx.tensors.flags import Coordinate
from ovphysx.umbrella.engines.mujoco.builder import HARD_LIMIT, UNBOUNDED, SpecBuilder
from ovphysx.umbrella.engines.mujoco.dofs import HINGE, SLIDE, add_axis, add_ball, is_limited
from ovphysx.usd.joints.dofs import Dof
from ovphysx.usd.joints.kinematics import Tolerance
from ovphysx.usd.stage.scene import Units

_SWINGS = (Coordinate.SWING_Y, Coordinate.SWING_Z)
_TURNS = (*_SWINGS, Coordinate.TWIST)  # from the first frame to the second
_CONE_ARM = 0.1  # m


class Joint:
    def __init__(self, builder: SpecBuilder, source: Any, rows: Table) -> None:
        self._builder, self._source = builder, source
        self.path: str = source["path"]
        self.bodies: list[int] = source["bodies"].tolist()
        self._frames = [Pose.of(frame) for frame in source["frames"].tolist()]
        self._rows = {int(row["coordinate"]): row for row in rows.copy()}
        free = [place for place in range(6) if place not in self._rows or not self._rows[place]["locked"]]
        self._slides, self._turns = [p for p in free if p < Coordinate.TWIST], [p for p in _TURNS if p in free]
        # A distance joint, and the cone of a joint that an articulation already has, hold no coordinate.
        self.constrains = any(place < Coordinate.CONE for place in self._rows)
        for place in free:
            self._rows.setdefault(place, np.array([(place, False, *Dof().row())], JOINT_ROW)[0])
        self._is_ball = len(self._turns) == 3 and not any(is_limited(self._rows[turn]) for turn in _TURNS)

        first, second = (builder.pose(body) @ frame for body, frame in zip(self.bodies, self._frames, strict=True))
        reached = self._start_at(first.inverse() @ second)
        units = Units(builder.scene.meters_per_unit, builder.scene.kilograms_per_unit, builder.scene.up_axis)
        self.is_closed = Tolerance(units).coincide(first @ reached, second)

    def attach(self, side: int) -> Any:
        """Adds the body on that side as a child of the other."""
        builder, row, sign = self._builder, self.bodies[side], 1.0 if side else -1.0
        body = builder.add_body(row, self.bodies[1 - side], self._frames[1 - side] @ self._frames[side].inverse())
        frame = self._frame_in_body(side)

        def direction(place: int) -> Vector:
            return frame.rotate(poses.scaled(UNIT_VECTORS[place % 3], sign))

        for place in (self._slides + self._turns)[:: int(sign)]:
            if place in self._slides or not self._is_ball:
                kind = SLIDE if place in self._slides else HINGE
                add_axis(builder, body, self.path, kind, frame.position, direction(place), self._rows[place])
            elif place == Coordinate.TWIST:
                directions, dofs = [direction(turn) for turn in _TURNS], [self._rows[turn] for turn in _TURNS]
                add_ball(builder, body, self.path, frame.position, directions, dofs)
        if not self._is_ball and set(_SWINGS) <= set(self._turns):
            builder.warn(self.path, "its swing is two hinges in a row, which differs when both turn far")
        return body

    def add_bounds(self) -> None:
        """Cones and distances, as tendons."""
        builder = self._builder
        if Coordinate.DISTANCE in self._rows:
            row = self._rows[Coordinate.DISTANCE]
            self._add_tendon(0.0, max(row["lower"], 0.0), min(row["upper"], UNBOUNDED))
        if Coordinate.CONE in self._rows:
            # A ball joint's own range would count the twist too. The chord between two axes counts only the swing.
            narrow, wide = sorted(self._source["cone"])
            if narrow != wide:
                builder.warn(self.path, "a cone is round, so the wider of its two angles is used")
            arm = _CONE_ARM * builder.metre
            self._add_tendon(arm, 0.0, 2 * arm * math.sin(wide / 2))
        if min(self._source["break_force"], self._source["break_torque"]) < math.inf:
            builder.warn(self.path, "a joint cannot break")

    def _add_tendon(self, arm: float, lower: float, upper: float) -> None:
        builder = self._builder
        tendon = builder.spec.add_tendon(name=builder.name(self.path))
        for side, body in enumerate(self.bodies):
            tendon.wrap_site(builder.add_site(builder.bodies[body], self._frame_in_body(side) @ Pose((arm, 0.0, 0.0))))
        # An equality would take the length at zero coordinates as its own, so a rod is a range of next to no width.
        tendon.limited, tendon.range = mujoco.mjtLimited.mjLIMITED_TRUE, (lower, np.nextafter(upper, math.inf))
        for name, value in HARD_LIMIT.items():
            setattr(tendon, name, value)

    def _frame_in_body(self, side: int) -> Pose:
        return self._builder.center(self.bodies[side]).inverse() @ self._frames[side]

    def _start_at(self, motion: Pose) -> Pose:
        """Sets the coordinates that come nearest to a pose of the second frame in the first, and returns theirs."""
        x, y, z, w = motion.rotation
        if self._is_ball:
            angles = motion.rotation_vector()
        elif set(_SWINGS) <= set(self._turns):  # Euler angles about Y, Z and X
            angles = (
                math.atan2(2 * (x * w - y * z), 1 - 2 * (x * x + z * z)),
                math.atan2(2 * (y * w - x * z), 1 - 2 * (y * y + z * z)),
                math.asin(min(max(2 * (x * y + z * w), -1.0), 1.0)),
            )
        else:
            twist = 2 * math.atan2(x, w)
            swing = motion.rotated(poses.from_rotation_vector((-twist, 0.0, 0.0)))
            angles = twist, *swing.rotation_vector()[1:]

        rotation = motion.rotation if self._is_ball else poses.NO_ROTATION
        for place in self._turns:
            row, angle = self._rows[place], angles[place % 3]
            if not self._is_ball:
                angle = row["position"] + math.remainder(angle - row["position"], math.tau)  # keeps whole turns
                turn = poses.from_rotation_vector(poses.scaled(UNIT_VECTORS[place % 3], angle))
                rotation = Pose(rotation=rotation).rotated(turn).rotation
            row["position"] = angle
        slide = poses.ZERO
        for axis in self._slides:
            self._rows[axis]["position"] = motion.position[axis]
            slide = poses.add(slide, UNIT_VECTORS[axis], motion.position[axis])
        return Pose(slide, rotation)
