"""Rigid objects, alone and in groups."""

from collections.abc import Callable, Mapping
from typing import Any

from ovphysx import TensorType as T
from ovphysx.lab.arenas import Arenas, Array
from ovphysx.lab.asset import Asset, on_device
from ovphysx.usd.authoring.frames import Frame


class RigidObject(Asset):
    """One body in each arena. Make one with `SimulationManager.add_rigid_object`."""

    def get_local_pose(self) -> Array:
        """Return [B, 7]: the position and the xyzw quaternion."""
        return self._offset_by_origins(self._get(T.RIGID_BODY_POSE), -1)

    def set_local_pose(self, pose: Any, env_ids: Any = None) -> None:
        """Teleport a dynamic body. Any other body moves there in the next step, and pushes what is in its way."""
        self._set_pose(T.RIGID_BODY_POSE, pose, env_ids)

    def get_velocity(self) -> Array:
        """Return [B, 6]: the linear velocity of the centre of mass, then the angular, in the arena's axes."""
        return self._get(T.RIGID_BODY_VELOCITY)

    def set_velocity(self, velocity: Any, env_ids: Any = None) -> None:
        """Set the [B, 6] velocity, in the layout of `get_velocity`."""
        self._set(T.RIGID_BODY_VELOCITY, velocity, env_ids, "velocity")

    @on_device
    def set_force_torque(self, force: Any = 0.0, torque: Any = 0.0, env_ids: Any = None) -> None:
        """Apply a [B, 3] force and torque for one physics step, at the centre of mass and in the arena's axes."""
        shape = self._shape(self.binding(T.RIGID_BODY_FORCE))
        forces, mask = self._arenas.broadcast(force, shape, env_ids, "force")
        torques, _ = self._arenas.broadcast(torque, shape, env_ids, "torque")
        self._write(T.RIGID_BODY_FORCE, forces, mask)
        self._write(T.RIGID_BODY_WRENCH, self._arenas.xp.concatenate([0 * torques, torques, 0 * torques], -1), mask)

    def get_mass(self) -> Array:
        """Return the [B] masses, in kilograms."""
        return self._get(T.RIGID_BODY_MASS)

    def set_mass(self, mass: Any, env_ids: Any = None) -> None:
        """Set the [B] masses, and scale the inertia by the same factor."""
        self._set_masses(T.RIGID_BODY_MASS, T.RIGID_BODY_INERTIA, mass, env_ids)

    def set_friction(self, friction: Any, env_ids: Any = None) -> None:
        """Set the static and dynamic friction of all its shapes to [B] values."""
        self._set_friction(T.RIGID_BODY_SHAPE_FRICTION_AND_RESTITUTION, friction, env_ids)


class RigidObjectGroup(RigidObject):
    """N objects. Its tensors are those of a `RigidObject` with one more dimension: [B, N, ...]."""

    def __init__(self, uid: str, arenas: Callable[[str], Arenas], objects: Mapping[str, RigidObject]) -> None:
        sites: dict[str, Frame] = {}
        frames: dict[str, Frame] = {}
        for owner, each in objects.items():
            sites |= {f"{owner}/{name}": site for name, site in each._sites.items()}
            frames |= {f"{owner}/{name}": frame for name, frame in each._frames.items()}
        super().__init__(uid, arenas, [each._paths[0] for each in objects.values()], sites, frames, is_group=True)
        self.object_names = list(objects)
