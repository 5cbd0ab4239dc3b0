"""A program's scene in many arenas: its episodes' starts, its commands, and what is measured in it."""

from collections.abc import Callable, Hashable, Sequence
from itertools import combinations
from typing import Any, Self

import numpy as np

from ovphysx import TensorType, arguments
from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.lab.articulations import Articulation
from ovphysx.lab.cfg import SimulationManagerCfg
from ovphysx.lab.manager import SimulationManager, registry_of
from ovphysx.lab.motion.queries import Queries
from ovphysx.lab.objects import RigidObject
from ovphysx.lab.programs.arms import Arm
from ovphysx.lab.programs.objects import SceneObject, SceneRegistry, frames_of
from ovphysx.lab.programs.program import ObjectCfg, Program
from ovphysx.lab.sensors.cameras import Camera
from ovphysx.lab.sensors.contact import ContactSensorCfg
from ovphysx.lab.tasks.conforming import named
from ovphysx.lab.tasks.env import add_scene
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.foreign import to_host

_RESTING_SPEED, _RESTING_SPIN = 0.02, 0.3  # m/s and rad/s


class Cell:
    """Builds a program's scene in B arenas. Its arrays are on the host."""

    sim: SimulationManager
    action_names: list[str]
    """The A joints that commands move, as "arm/joint"."""
    targets: Any
    """[B, A] float32: the last command."""

    def __init__(self, program: Program, num_envs: int = 1, device: str = "auto") -> None:
        arguments.instance(program, "program", Program, "a Program")
        self.program, dt = program, 1 / (program.fps * program.decimation)
        self.sim = SimulationManager(
            SimulationManagerCfg(num_envs=num_envs, physics_dt=dt, device=device, physics_cfg=program.physics_cfg)
        )
        self.arms, self.action_names, self._measured = dict[str, Arm](), [], dict[Hashable, Any]()
        for name, profile in program.arms.items():
            with named(f"arms.{name}"):
                self.arms[name] = Arm(self.sim, name, profile, len(self.action_names))
            self.action_names += [f"{name}/{joint}" for joint in self.arms[name].joint_names]
        add_scene(self.sim, program.scene)
        self._between = [
            self.sim.add_sensor(ContactSensorCfg(uid=f"_between_{index}", bodies=f"{one}/.*", filters=other))
            for index, (one, other) in enumerate(combinations(self.arms, 2))
        ]
        self.sim.prepare()
        self.registry = SceneRegistry(self.sim, self.arms, program.objects)
        self.cameras = {it.uid: it for it in registry_of(self.sim).all(Camera) if "color" in it.cfg.outputs}
        self._drawn: dict[str, tuple[RigidObject | Articulation, ObjectCfg, Floats]] = {}
        for name, cfg in sorted(program.objects.items(), key=lambda item: (bool(item[1].follows), item[0])):
            with named(f"objects.{name}"):
                self._declare_draw(self.registry[name], cfg)
        for arm in self.arms.values():  # here, so that no episode decides which of its shapes always touch
            arm.checker.is_clear()
        self._home = np.concatenate([np.r_[arm.home, arm.open] for arm in self.arms.values()])
        self.targets = np.tile(self._home.astype(np.float32), (num_envs, 1))

    def reset(self, rows: Sequence[int], episodes: Sequence[int], seed: int = 0) -> None:
        """Start an episode in each of these arenas. Its number and the seed alone decide its draws."""
        if not (rows := self._checked(rows, episodes, seed)):
            return
        self.sim.reset(rows)
        shares = np.array([np.random.default_rng([seed, it]).random((len(self._drawn), 3)) for it in episodes])
        placed: dict[str, Floats] = {}
        for index, (name, (asset, cfg, declared)) in enumerate(self._drawn.items()):
            low, high = np.transpose([cfg.x, cfg.y, cfg.yaw])
            drawn = low + shares[:, index] * (high - low)
            turn = poses.multiply(poses.turns_by(drawn * (0, 0, 1)), declared[3:])
            placed[name] = np.hstack([declared[:3] + drawn * (1, 1, 0), turn])
            if cfg.follows:
                leader = self._drawn[cfg.follows][2]
                placed[name] = poses.compose(placed[cfg.follows], poses.relative(leader, placed[name]))
            asset.set_local_pose(placed[name], rows)
        if any(not self.registry[name].is_loose for name in self._drawn):
            with (arenas := registry_of(self.sim).arenas).active():
                arenas.internals.engine().jump_to_targets(np.isin(np.arange(arenas.count), rows))
        self.targets[rows] = self._home
        self._measured.clear()

    def step(self, action: Any) -> None:
        """Move the position targets evenly to a [B, A] command, while the scene advances by 1 / `fps`."""
        if (action := np.array(to_host(action), np.float32)).shape != self.targets.shape:
            raise PhysXValueError(f"action must have the shape {self.targets.shape}, not {action.shape}")
        if not np.isfinite(action).all():
            raise PhysXValueError("action must be finite")
        for left in reversed(range(self.program.decimation)):
            targets = action + np.float32(left / self.program.decimation) * (self.targets - action)
            for arm in self.arms.values():
                arm.robot.set_qpos_target(targets[:, arm.columns], arm.joint_names)
            self.sim.update()
        self.targets = action
        self._measured.clear()

    def observe(self, images: bool = True) -> dict[str, Any]:
        """Return [B, ...] arrays under a dataset's names: the joints, the objects' poses, and each camera's colours."""
        found = {"observation.state": self._state()}
        if objects := self.registry.objects.values():
            found["observation.environment_state"] = np.hstack(
                [self._read(it, TensorType.RIGID_BODY_POSE) for it in objects]
            )
        cameras = self.cameras.items() if images else ()
        return found | {f"observation.images.{uid}": to_host(camera.read().color) for uid, camera in cameras}

    def close(self) -> None:
        """Free the scene."""
        self.sim.destroy()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _checked(self, rows: Sequence[int], episodes: Sequence[int], seed: int) -> list[int]:
        for number in episodes:
            arguments.count(number, "an episode's number", 2**63)
        arguments.count(seed, "seed", 2**63)
        if not len(rows) == len(set(rows)) == len(episodes):
            raise PhysXValueError("rows must differ, and there must be as many episodes")
        return [arguments.count(row, "a row", self.sim.num_envs) for row in rows]

    def _clashes(self) -> dict[int, str]:
        """The arenas in which two arms touch."""
        pairs = zip(combinations(self.arms, 2), self._between, strict=True)
        touching = ((names, to_host(sensor.read().filtered_in_contact).any(axis=(1, 2))) for names, sensor in pairs)
        return {
            int(row): f"{one} and {other} touched" for (one, other), rows in touching for row in np.flatnonzero(rows)
        }

    def _state(self) -> Any:
        parts = (to_host(arm.robot.get_qpos(arm.joint_names)) for arm in self.arms.values())
        return self._once("state", lambda: np.hstack(list(parts)))

    def _frames(self, thing: SceneObject) -> Any:
        return self._once(thing, lambda: frames_of(self._read(thing, TensorType.RIGID_BODY_POSE)))

    def _tools(self, arm: Arm) -> Any:
        def measure() -> Floats:
            queries = self._motion_queries(arm)
            return frames_of(
                to_host(queries.forward(np.arange(self.sim.num_envs), queries.state.present[:, None])[0])[:, 0]
            )

        return self._once((arm, "tool"), measure)

    def _motion_queries(self, arm: Arm) -> Queries:
        queries: Queries = self._once(arm, arm.chain._motion_queries)
        return queries

    def _rests(self, thing: SceneObject) -> Any:
        def measure() -> Any:
            speeds = np.linalg.norm(self._read(thing, TensorType.RIGID_BODY_VELOCITY).reshape(-1, 2, 3), axis=2)
            return (speeds < (_RESTING_SPEED, _RESTING_SPIN)).all(axis=1)

        return self._once((thing, "rests"), measure)

    def _joint_positions(self, thing: SceneObject) -> Any:
        asset = thing.asset
        assert isinstance(asset, Articulation) and thing.joint
        return self._once((asset, "qpos"), lambda: to_host(asset.get_qpos()))[:, thing.joint.dof]

    def _read(self, thing: SceneObject, kind: TensorType) -> Any:
        return self._once((thing, kind), lambda: to_host(thing.asset._binding(kind, [thing.path]).read()))

    def _once(self, key: Hashable, measure: Callable[[], Any]) -> Any:
        if key not in self._measured:
            with registry_of(self.sim).arenas.active():
                self._measured[key] = measure()
        return self._measured[key]

    def _declare_draw(self, thing: SceneObject, cfg: ObjectCfg) -> None:
        if cfg.follows is not None and (cfg.follows not in self._drawn or self._drawn[cfg.follows][1].follows):
            raise PhysXValueError(f"follows must name an object with a draw that follows none, not {cfg.follows!r}")
        if not (cfg.follows or np.any([cfg.x, cfg.y, cfg.yaw])):
            return
        if not isinstance(thing.asset, RigidObject | Articulation) or thing.asset.uid != thing.name:
            raise PhysXValueError(f"a part has no draw of its own: give one to {thing.asset.uid}")
        self._drawn[thing.name] = thing.asset, cfg, to_host(thing.asset.get_local_pose())[0].astype(float)
