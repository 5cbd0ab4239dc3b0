"""MuJoCo behind the protocols that the umbrella's engines share."""

from typing import Any

import numpy as np

from ovphysx.geometry.poses import Pose, matrices_of
from ovphysx.tensors.errors import warn
from ovphysx.umbrella.engines.backend import BodyState, ContactPair
from ovphysx.umbrella.engines.mujoco import queries
from ovphysx.umbrella.engines.mujoco.capabilities import SCHEMAS
from ovphysx.umbrella.engines.mujoco.world import World
from ovphysx.umbrella.types import Float3, RaycastHit
from ovphysx.usd import describe, open_stage
from ovphysx.usd.live.writer import StageWriter


class MujocoBackend:
    # While a stage is loaded:
    _world: World
    _writer: StageWriter
    _rows: dict[str, int]

    def is_capable(self, schema: str) -> bool:
        return schema in SCHEMAS

    def load(self, stage: Any) -> None:
        scene = describe(open_stage(stage))
        world = World(scene)
        for message in (*scene.warnings, *world.built.warnings):
            warn(message)
        self._world, self._writer = world, StageWriter(stage, scene)
        self._rows = {path: row for row, path in enumerate(scene.bodies["path"])}

    def unload(self) -> None:
        del self._world, self._writer, self._rows

    def step(self, dt: float) -> None:
        self._world.step(dt)

    def write_back(self) -> None:
        self._writer.write(self._world.poses(), self._world.velocities(), *self._world.dof_state())

    def revert(self) -> None:
        self._writer.revert()

    def body(self, path: str) -> BodyState | None:
        if (row := self._rows.get(path)) is None:
            return None
        body, pose, velocity = self._world.scene.bodies[row], self._world.poses()[row], self._world.velocities()[row]
        center = Pose.of(pose.tolist()) @ Pose.of(body["com_pose"].tolist())
        axes = matrices_of(np.array([center.rotation]))[0]
        return BodyState(
            position=pose[:3],
            rotation=pose[3:],
            center_of_mass=np.array(center.position),
            linear_velocity=velocity[:3],
            angular_velocity=velocity[3:],
            mass=float(body["mass"]),
            inertia=axes * body["principal_inertia"] @ axes.T,
            is_dynamic=not body["kinematic"],
        )

    def raycast(self, origin: Float3, direction: Float3, distance: float, both_sides: bool) -> list[RaycastHit]:
        return queries.raycast(self._world, origin, direction, distance, both_sides)

    def contact_pairs(self) -> list[ContactPair]:
        return queries.contact_pairs(self._world)

    def add_force(self, path: str, force: Float3, position: Float3) -> None:
        self._world.push(self._rows[path], np.array(force), np.array(position), np.zeros(3))

    def add_torque(self, path: str, torque: Float3) -> None:
        self._world.push(self._rows[path], np.zeros(3), None, np.array(torque))
