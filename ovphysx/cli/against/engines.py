"""A workload in this simulator and in MuJoCo, each behind the interface that `race` times."""

from typing import Self

import numpy as np
from mujoco import mjtWarning
from mujoco.batch import Batch, SimulationError

from ovphysx import PhysX, PhysXConfig, PhysXError, TensorType, WorldStatus
from ovphysx.cli.against.race import STEPS_PER_CONTROL, Targets
from ovphysx.cli.against.workload import Workload
from ovphysx.description import Floats
from ovphysx.tensors.foreign import to_host
from ovphysx.usd import describe


class Ours:
    name = "ovphysx"

    def __init__(self, workload: Workload, worlds: int, threads: int | None, device: str) -> None:
        self._workload, self._worlds = workload, worlds
        self.physx = physx = PhysX(PhysXConfig(num_threads=threads), device=device)
        physx.add_usd(workload.stage)
        copies = [f"/{workload.stage.GetDefaultPrim().GetName()}_copies/world_{world}" for world in range(1, worlds)]
        physx.clone("/", copies)
        self._positions, self._targets = (
            physx.create_tensor_binding("/**", tensor_type=kind)
            for kind in (TensorType.ARTICULATION_DOF_POSITION, TensorType.ARTICULATION_DOF_POSITION_TARGET)
        )
        free_paths = [root + path for root in ("", *copies) for path in workload.free_poses]
        self._free_poses = physx.create_tensor_binding(prim_paths=free_paths)

        # A world's robots lie side by side in one row, each padded to the widest.
        robots, width = describe(workload.stage).articulations, self._positions.shape[1]
        columns = {
            name: row * width + column
            for row, robot in enumerate(robots)
            for column, name in enumerate(robot.dof_names)
        }
        self._driven = np.array([columns[name] for name in workload.driven_names], np.int64)
        self._home = np.array(to_host(self._positions)).reshape(worlds, len(robots) * width)
        self._home[:, [columns[name] for name in workload.home]] = list(workload.home.values())
        self._aims, self._read = self._home.copy(), np.empty_like(self._home)

    def reset(self) -> None:
        self.physx.reset_worlds(np.arange(self._worlds))
        self._positions.write(self._home.reshape(self._positions.shape))
        poses = np.reshape(list(self._workload.free_poses.values()), (-1, 7))
        self._free_poses.write(np.tile(poses, (self._worlds, 1)))

    def control(self, targets: Targets) -> Floats:
        self._aims[:, self._driven] = targets
        self._targets.write(self._aims.reshape(self._targets.shape))
        self.physx.step_n_sync(STEPS_PER_CONTROL, self._workload.dt)
        self._positions.read(self._read.reshape(self._positions.shape))
        return self._read[:, self._driven]

    def heights(self) -> Floats:
        return to_host(self._free_poses)[:, 2]

    def trouble(self) -> str:
        flags = WorldStatus(int(np.bitwise_or.reduce(to_host(self.physx.world_status()))))
        return f"flagged worlds as {flags.name}" if flags else ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.physx.release()


class Mujoco:
    name = "MuJoCo"

    def __init__(self, workload: Workload, worlds: int, threads: int) -> None:
        self._workload, self._worlds, self._threads = workload, worlds, threads

    def reset(self) -> None:
        self._batch = Batch(self._workload.model, self._worlds, nthread=self._threads)
        self._qpos, self._ctrl = self._batch.bind("qpos"), self._batch.bind("ctrl")
        self._qpos[:] = self._workload.qpos

    def control(self, targets: Targets) -> Floats:
        self._ctrl[:] = targets
        try:
            self._batch.step(nstep=STEPS_PER_CONTROL)
        except SimulationError as error:
            raise PhysXError(str(error)) from None
        return np.asarray(self._qpos[:, self._workload.driven_addresses])

    def heights(self) -> Floats:
        return np.asarray(self._qpos[:, self._workload.height_addresses])

    def trouble(self) -> str:
        """It resets a world that has diverged, and drops contacts that do not fit, with only a warning."""
        kinds = np.unique(np.nonzero(self._batch.warning)[1]).tolist()
        return f"warned of {', '.join(mjtWarning(kind).name for kind in kinds)}" if kinds else ""
