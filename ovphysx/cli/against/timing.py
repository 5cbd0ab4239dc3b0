"""Times this simulator and MuJoCo on one workload in alternating rounds, and checks that they moved alike."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np
from mujoco import mjtWarning
from mujoco.batch import Batch, SimulationError
from numpy.typing import NDArray

from ovphysx import PhysX, PhysXConfig, PhysXError, TensorType, WorldStatus
from ovphysx.cli import interruption, output
from ovphysx.cli.against.workload import Workload
from ovphysx.description import Floats
from ovphysx.tensors.foreign import to_host
from ovphysx.usd import describe

STEPS_PER_CONTROL = 4
_MEMORY = 0.95  # the share of a target's offset that is left after a control step
_LIKENESS = 0.15  # the share of the peer's figure by which ours may differ
_NOISE = {"height": 1e-3, "miss": 1e-4}  # m and rad: differences that count for nothing, where a figure is about zero

Targets = NDArray[np.float32]


class Engine(Protocol):
    name: str

    def reset(self) -> None:
        """Puts every world into the home pose."""

    def control(self, targets: Targets) -> Floats:
        """Writes [worlds, driven joints], takes the steps of one control step, and reads those joints' positions."""

    def heights(self) -> Floats:
        """Returns the heights of the free bodies."""

    def trouble(self) -> str:
        """Returns what has gone wrong since the reset, as a phrase that follows the engine's name, or ""."""


class Rules(NamedTuple):
    control_steps: int = 100  # in a round
    rounds: int = 3
    wander: float = 0.05  # the targets' standard deviation, as a share of each joint's range

    @classmethod
    def of(cls, steps: int | None, rounds: int | None, wander: float | None) -> "Rules":
        """None keeps a default. Steps are rounded up to whole control steps."""
        given = steps and math.ceil(steps / STEPS_PER_CONTROL), rounds, wander
        return cls(**{name: value for name, value in zip(cls._fields, given, strict=True) if value is not None})  # type: ignore[arg-type]


class Figures(NamedTuple):
    """One engine's results. A mean over nothing is NaN."""

    world_steps_per_second: float
    height: float  # the mean of the free bodies
    miss: float  # the mean distance of the driven joints from their targets


class Result(NamedTuple):
    figures: dict[str, Figures]  # by the engines' names: the medians of the rounds
    objections: list[str]  # why the rates cannot be compared

    @property
    def ratio(self) -> float | None:
        """The first engine's rate over the second's."""
        rates = [figures.world_steps_per_second for figures in self.figures.values()]
        return None if self.objections or len(rates) != 2 else rates[0] / rates[1]


def race(engines: Sequence[Engine], workload: Workload, worlds: int, rules: Rules) -> Result:
    """Alternates the engines, so that changes in the machine's speed affect both. Both get the same targets."""
    rounds: dict[str, list[Figures]] = {engine.name: [] for engine in engines}
    objections = []
    for engine in engines:  # the first steps allocate, compile and start threads
        _round(engine, workload, worlds, rules._replace(control_steps=1), 0)
    for seed in output.progress(f"Timing {output.counted(worlds, 'world')}", rules.rounds):
        for engine in engines:
            rounds[engine.name].append(_round(engine, workload, worlds, rules, seed))
            if trouble := engine.trouble():
                objections.append(f"{engine.name} {trouble}")
    figures = {name: Figures(*np.median(found, axis=0).tolist()) for name, found in rounds.items()}
    if len(engines) == 2:
        objections += _differences(workload, figures)
    return Result(figures, list(dict.fromkeys(objections)))


def _round(engine: Engine, workload: Workload, worlds: int, rules: Rules, seed: int) -> Figures:
    """The targets' offsets from home are an Ornstein-Uhlenbeck process of unit variance."""
    rng, home = np.random.default_rng(seed), workload.qpos[workload.driven_addresses]
    offsets, seconds, height, miss = np.zeros((worlds, len(home))), 0.0, 0.0, 0.0
    engine.reset()
    for _ in range(rules.control_steps):
        interruption.check()
        offsets = _MEMORY * offsets + math.sqrt(1 - _MEMORY**2) * rng.normal(size=offsets.shape)
        targets = np.clip(home + rules.wander * workload.spans * offsets, *workload.limits.T).astype(np.float32)
        start = time.perf_counter()
        positions = engine.control(targets)
        seconds += time.perf_counter() - start
        height += _mean(engine.heights() - workload.floor) / rules.control_steps
        miss += _mean(np.abs(positions - targets)) / rules.control_steps
    return Figures(worlds * rules.control_steps * STEPS_PER_CONTROL / seconds, height, miss)


def _mean(values: Floats) -> float:
    return float(values.mean(dtype=float)) if values.size else math.nan


def _differences(workload: Workload, figures: dict[str, Figures]) -> Iterator[str]:
    (_, ours), (peer, theirs) = figures.items()
    for name, exists in (("height", workload.free_poses), ("miss", workload.driven_names)):
        mine, other = getattr(ours, name), getattr(theirs, name)
        if exists and not abs(mine - other) <= max(_LIKENESS * abs(other), _NOISE[name]):
            yield f"the two do not move alike: the mean {name} is {mine:.4g} here and {other:.4g} in {peer}"


class Ours:
    name = "ovphysx"

    def __init__(
        self, workload: Workload, worlds: int, threads: int | None, device: str, solver: str | None = None
    ) -> None:
        self._workload, self._worlds = workload, worlds
        self.physx = physx = PhysX(PhysXConfig(num_threads=threads, solver=solver), device=device)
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
        """MuJoCo resets a world that has diverged, and drops contacts that do not fit, with only a warning."""
        kinds = np.unique(np.nonzero(self._batch.warning)[1]).tolist()
        return f"warned of {', '.join(mjtWarning(kind).name for kind in kinds)}" if kinds else ""
