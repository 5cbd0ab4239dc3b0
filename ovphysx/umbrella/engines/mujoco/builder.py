"""The `MjSpec` under construction, and what the parts of the translation share."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from ovphysx.description import SceneDescription
from ovphysx.geometry.poses import Pose, Quaternion

WORLD = -1

# MuJoCo's constraints are soft. These make them hard; contacts and limits get their time constant from the step.
HARD = {"solref": (0.002, 1.0), "solimp": (0.9999, 0.9999, 0.001, 0.5, 2.0)}
HARD_LIMIT = {f"{name}_limit": value for name, value in HARD.items()}
UNBOUNDED = 1e10  # for the open end of a range


def real_first(rotation: Quaternion) -> tuple[float, ...]:
    return rotation[3], *rotation[:3]


def placement(pose: Pose) -> dict[str, Sequence[float]]:
    return {"pos": pose.position, "quat": real_first(pose.rotation)}


class SpecBuilder:
    """Lengths and masses stay in the stage's units, and the up axis only shows in gravity.

    A MuJoCo body's frame is that of its principal axes, not the prim's, so that a free joint is at the centre of mass.
    """

    def __init__(self, scene: SceneDescription) -> None:
        self.scene, self.spec = scene, mujoco.MjSpec()
        self.metre = 1 / scene.meters_per_unit
        self.bodies: dict[int, Any] = {WORLD: self.spec.worldbody}
        self.parts: dict[int, list[Any]] = {}  # the MuJoCo bodies that share each body's mass
        self.positions: list[tuple[Any, Sequence[float]]] = []  # of joints, at the start
        self.velocities: list[tuple[Any, Sequence[float]]] = []
        self.acceleration_drives: list[tuple[Any, Any]] = []  # actuator and joint
        self.warnings: list[str] = []
        self._names = 0

    def name(self, label: str) -> str:
        """Return a unique name that identifies the prim in MuJoCo's own errors."""
        self._names += 1
        return f"{label} #{self._names}"

    def warn(self, path: str, message: str) -> None:
        self.warnings.append(f"{path}: in MuJoCo, {message}")

    def pose(self, row: int) -> Pose:
        """Return a body prim's pose in the world."""
        return Pose() if row == WORLD else Pose.of(self.scene.bodies["pose"][row].tolist())

    def center(self, row: int) -> Pose:
        """Return the pose of a MuJoCo body in its prim's frame."""
        if row == WORLD or self.scene.bodies["kinematic"][row]:
            return Pose()
        return Pose.of(self.scene.bodies["com_pose"][row].tolist())

    def add_body(self, row: int, parent: int, pose: Pose) -> Any:
        """`pose` is the prim's in its parent's prim, at zero coordinates. A second call adds another part of it."""
        source = self.scene.bodies[row]
        body = self.bodies[parent].add_body(
            name=self.name(source["path"]),
            mocap=bool(source["kinematic"]),
            gravcomp=float(source["disable_gravity"]),
            explicitinertial=True,
            ipos=np.zeros(3),
            **placement(self.center(parent).inverse() @ pose @ self.center(row)),
        )
        self.bodies.setdefault(row, body)
        self.parts.setdefault(row, []).append(body)
        return body

    def add_site(self, body: Any, pose: Pose) -> str:
        name = self.name("site")
        body.add_site(name=name, **placement(pose))
        return name
