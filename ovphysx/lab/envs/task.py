"""The base of every task: episodes, seeds and resets in Gymnasium's vector conventions."""

import math
import secrets
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovphysx import PhysXError, State, WorldStatus, arguments
from ovphysx.extras import require
from ovphysx.lab.arenas import Array
from ovphysx.lab.cfg import SimulationManagerCfg
from ovphysx.lab.envs import draws
from ovphysx.lab.envs.randomization import RandomizationCfg, Randomizer
from ovphysx.lab.manager import SimulationManager, registry_of
from ovphysx.tensors import foreign
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError
from ovphysx.tensors.storage import Memory
from ovphysx.torch_compile import opaque

try:
    from gymnasium.spaces import Box
    from gymnasium.vector import AutoresetMode, VectorEnv
    from gymnasium.vector.utils import batch_space
except ImportError:  # a task can still be defined, and says what it lacks when it is made
    VectorEnv = type("VectorEnv", (), {})  # type: ignore[assignment, misc]

__all__ = ["TaskEnv", "VectorEnv", "sum_of_squares"]

_RESET_DRAWS = 2**62  # where the counters of a reset's draws start, apart from those of a step


def sum_of_squares(rows: Array) -> Array:
    """Sum [B, N] squares column by column, since the order of a GPU's own sum depends on the batch size."""
    squares = rows * rows
    return sum(squares[:, column] for column in range(rows.shape[1]))


class TaskEnv(VectorEnv, ABC):
    """B environments of one task. A subclass gives the two sizes, `build`, `act`, `observe` and `evaluate`.

    An environment whose episode has ended spends the next `step` on its reset, as is Gymnasium's default. A task's
    methods work on all B at once, with arrays of `xp`, and keep what they must remember in arrays that are attributes.
    """

    action_size: int
    observation_size: int
    physics_dt: float = 1 / 60
    decimation: int = 1
    """Physics steps in one step of the environment."""
    ground_plane: bool = True
    training_steps: int = 1_000_000
    """How long `train` takes for it, unless told, in steps of all environments together."""

    def __init__(
        self,
        num_envs: int = 1,
        *,
        device: str = "auto",
        num_threads: int | None = None,
        max_episode_steps: int = 1000,
        randomization: RandomizationCfg | None = None,
        first_env: int = 0,
        render_mode: None = None,
    ) -> None:
        """`first_env` is the index of its first environment in a batch that several objects share."""
        require("gymnasium.vector", "lab", "a task")
        if render_mode is not None:
            raise PhysXValueError(f"render_mode must be None, not {render_mode!r}: add a camera to the task instead")
        self.num_envs, self.max_episode_steps, self.randomization = num_envs, max_episode_steps, randomization
        self.first_env = arguments.count(first_env, "first_env")
        arguments.fields(self, arguments.count, "num_envs", "max_episode_steps", "decimation", least=1)
        arguments.fields(
            self, arguments.instance, "randomization", of=RandomizationCfg | None, text="a RandomizationCfg"
        )
        self.sim = SimulationManager(
            SimulationManagerCfg(
                num_envs=num_envs,
                physics_dt=self.physics_dt,
                device=device,
                num_threads=num_threads,
                ground_plane=self.ground_plane,
            )
        )
        self.xp: Any = self.sim.xp
        self._memory = registry_of(self.sim).arenas.memory
        with self._memory.active():
            self.build(self.sim)
        self._memory.wait(None)  # the prepared scene has another stream
        self.sim.prepare()
        self._memory = registry_of(self.sim).arenas.memory
        self._declare_spaces()
        with self._memory.active():
            self.actions: Array = self.xp.zeros(self.action_space.shape, np.float32)
            """[B, action_size]: the last ones, and zero at the start of an episode."""
            self.episode_steps: Array = self.xp.zeros(num_envs, np.int64)
            self._seeds, self._episodes, self._keys = (self.xp.zeros(num_envs, np.uint64) for _ in range(3))
            self._ended = self.xp.zeros(num_envs, bool)
        self._next_draw = 0
        self._declared: State | None = None  # from the first reset or restore on
        self._randomizer: Randomizer | None = None

    @abstractmethod
    def build(self, sim: SimulationManager) -> None:
        """Declare the scene. It is prepared afterwards."""

    def begin(self, mask: Array) -> None:
        """Start an episode in the environments of a [B] mask, which have just been reset. Change no others."""

    @abstractmethod
    def act(self, actions: Array) -> None:
        """Apply [B, action_size] float32 actions in [-1, 1] to the scene."""

    @abstractmethod
    def observe(self) -> Array:
        """Return the [B, observation_size] observations."""

    @abstractmethod
    def evaluate(self, observations: Array) -> tuple[Array, Array]:
        """Return [B] rewards and [B] terminated flags. Those of environments that were just reset are ignored."""

    def measure(self, observations: Array) -> Mapping[str, Array]:
        """Return named [B] metrics of the task, which go into the `info` of each step."""
        return {}

    @property
    def step_dt(self) -> float:
        """The seconds in one step of the environment."""
        return self.physics_dt * self.decimation

    def uniform(self, low: Any, high: Any, shape: int | Sequence[int] = ()) -> Array:
        """Draw [B, *shape] uniform float32 numbers between bounds that broadcast to that shape.

        A row depends only on its environment's seed, episode and step, and on the draws earlier in that step or reset.
        """
        shape = (shape,) if isinstance(shape, int) else tuple(shape)
        keys = draws.splitmix64(self._keys, self.episode_steps.astype(np.uint64))
        fractions = draws.uniform(self.xp, keys, self._next_draw, shape)
        self._next_draw += math.prod(shape)
        low, high = (float(x) if isinstance(x, Real) else self.xp.asarray(x, np.float32) for x in (low, high))
        return low + (high - low) * fractions

    @opaque
    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start all episodes anew, or those of `options["reset_mask"]`. A seed also undoes all written properties."""
        with self._active("reset()", may_be_first=True):
            seeds = draws.seeds(seed, self.first_env, self.num_envs)
            mask = reset_mask(options, self.num_envs, self._memory)
            if self._declared is None:
                if not mask.all():
                    raise PhysXError("the first reset() must be of all environments, so it takes no reset_mask")
                seeds = [secrets.randbits(63) if one is None else one for one in seeds]
            declared = self._remember_declared()
            if (seeded := mask & [one is not None for one in seeds]).any():
                # Scaling a mass back does not give the same bits, so earlier episodes would leave a trace.
                self.sim.physx.restore_state(declared, seeded)
                values = self.xp.asarray(np.array([one or 0 for one in seeds], np.uint64))
                chosen = self.xp.asarray(seeded)
                self._seeds = self.xp.where(chosen, values, self._seeds)
                self._episodes = self._episodes * ~chosen
            if isinstance(seed, int | np.integer):
                super().reset(seed=int(seed))
            self._begin(chosen := self.xp.asarray(mask))
            self._ended, self._next_draw = self._ended & ~chosen, 0
            return self._observations(), {}

    @opaque
    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """Step with DLPack `actions`, clipped to [-1, 1]. On a GPU, this waits no more than `PhysX.step` does."""
        with self._active("step()"):
            xp, resetting = self.xp, self._ended
            self.actions, is_valid = self._checked_actions(actions)
            self.episode_steps, self._next_draw = self.episode_steps + 1, 0
            self.act(self.actions)
            # Ended worlds step along and are reset afterwards, which also undoes what `act` wrote to them.
            self.sim.update(self.decimation)
            if xp is not np or resetting.any():
                self._begin(resetting)
            observations = self._observations()
            rewards, is_over = self.evaluate(observations)
            rewards = self._result(rewards, "evaluate()'s rewards", np.float32)
            is_over = self._result(is_over, "evaluate()'s bools", bool)
            is_world_finite = self.sim.physx.world_status() & int(WorldStatus.NON_FINITE) == 0
            is_valid = is_valid & xp.isfinite(rewards) & is_world_finite
            is_finite = xp.isfinite(observations)
            if xp is not np or not is_finite.all():
                is_valid &= is_finite.all(axis=1)
                observations = xp.where(is_finite, observations, np.float32(0))
            running = ~resetting
            terminated, truncated = (is_over | ~is_valid) & running, self.episode_steps >= self.max_episode_steps
            self._ended = terminated | truncated
            figures = {**self.measure(observations), "non_finite": ~is_valid & running}
            info = figures | {f"_{name}": running.copy() for name in figures}
            return observations, xp.where(is_valid & running, rewards, np.float32(0)), terminated, truncated, info

    def capture(self) -> dict[str, NDArray[Any]]:
        """Return a host snapshot of the physics and of every array attribute, from which the future repeats."""
        with self._active("capture()"):
            arrays = {name: value for name, value in vars(self).items() if isinstance(value, self.xp.ndarray)}
            return {f"task.{name}": np.array(self._memory.to_host(value)) for name, value in arrays.items()} | {
                "physics": packed(self.sim.physx.capture_state())
            }

    def restore(self, captured: Mapping[str, NDArray[Any]]) -> None:
        """Restore a snapshot from `capture` of this or another object of this task and size. It needs no `reset`."""
        with self._active("restore()", may_be_first=True):
            if not isinstance(captured, Mapping) or not {"physics", "task.actions"} <= captured.keys():
                raise PhysXTypeError("restore() takes the dict that capture() gave")
            if (shape := captured["task.actions"].shape) != self.actions.shape:
                raise PhysXValueError(f"the capture's actions have shape {shape}, but ours have {self.actions.shape}")
            before = self._declared
            try:
                self._remember_declared()
                self.sim.physx.restore_state(unpacked(captured["physics"]))
            except PhysXError:
                self._declared = before
                raise
            for name, value in captured.items():
                if name.startswith("task."):
                    setattr(self, name.removeprefix("task."), self.xp.asarray(np.array(value)))

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "sim"):  # Gymnasium may close one whose construction failed
            self.sim.destroy()

    def _declare_spaces(self) -> None:
        for name in ("action_size", "observation_size"):
            if not hasattr(self, name):
                raise PhysXValueError(f"{type(self).__name__} must set {name}")
            arguments.fields(self, arguments.count, name, least=1)
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}
        self.single_action_space = Box(-1, 1, (self.action_size,), np.float32)
        self.single_observation_space = Box(-np.inf, np.inf, (self.observation_size,), np.float32)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)

    def _active(self, call: str, may_be_first: bool = False) -> AbstractContextManager[Any]:
        """Puts a task's own array operations on the simulation's device and stream.

        Policies, learners and wrappers know nothing of that stream, so the arrays that they give and get need order.
        """
        if self.closed:
            raise PhysXError(f"{call}: this environment was closed")
        if self._declared is None and not may_be_first:
            raise PhysXError(f"{call}: call reset() first")
        return self._memory.active(joins_default=True)

    def _remember_declared(self) -> State:
        """Capture the initial state. `__init__` does not, because a subclass may write more in its own."""
        if self._declared is None:
            self._randomizer = Randomizer(self.randomization, registry_of(self.sim)) if self.randomization else None
            self._declared = self.sim.physx.capture_state()
        return self._declared

    def _begin(self, mask: Array) -> None:
        self._keys = self.xp.where(mask, draws.splitmix64(self._seeds, self._episodes), self._keys)
        self._episodes = self._episodes + mask
        self.episode_steps = self.episode_steps * ~mask
        self.actions = self.xp.where(mask[:, None], np.float32(0), self.actions)
        # The CPU skips this when no episode has ended, which the other draws of the step must not notice.
        in_step, self._next_draw = self._next_draw, _RESET_DRAWS
        self.sim.reset(mask)
        if self._randomizer:
            self._randomizer.apply(mask, self.uniform)
        self.begin(mask)
        self._next_draw = in_step

    def _checked_actions(self, actions: Any) -> tuple[Array, Array]:
        """Return the clipped actions and which rows are finite. On a GPU, a row that is not ends its episode."""
        given, xp, is_valid = foreign.as_input(actions, self._memory, "actions"), self.xp, True
        check_actions(given, self.actions.shape)
        if not foreign.on_host(given):
            is_finite = xp.isfinite(given)
            given, is_valid = xp.where(is_finite, given, 0), is_finite.all(axis=1)
        return xp.clip(xp.asarray(given), -1.0, 1.0).astype(np.float32), is_valid

    def _observations(self) -> Array:
        return self._result(self.observe(), "observe()'s result", np.float32, self.observation_size)

    def _result(self, values: Any, name: str, dtype: type, *more: int) -> Array:
        """Check and copy a task's array, which the task may keep or may have from a view."""
        shape = (self.num_envs, *more)
        if not isinstance(values, self.xp.ndarray) or values.shape != shape:
            found = f"one of {values.shape}" if isinstance(values, self.xp.ndarray) else f"a {type(values).__name__}"
            raise PhysXValueError(f"{type(self).__name__}.{name} must be an array of xp of shape {shape}, not {found}")
        return values.astype(dtype)


def reset_mask(options: Mapping[str, Any] | None, count: int, memory: Memory | None = None) -> NDArray[np.bool_]:
    arguments.instance(options, "options", Mapping | None, "a dict or None")
    if unknown := set(options or ()) - {"reset_mask"}:
        raise PhysXValueError(f"options may hold only 'reset_mask', not {unknown.pop()!r}")
    if not options:
        return np.ones(count, bool)
    mask = np.array(foreign.to_host(options["reset_mask"], memory, "reset_mask"))
    if mask.dtype != bool or mask.shape != (count,):
        raise PhysXValueError(f"reset_mask must be {count} bools, not {mask.dtype} of shape {mask.shape}")
    return mask


def check_actions(actions: Array, shape: tuple[int, ...]) -> None:
    """Check the shape, and the values only if they are on the host."""
    if actions.shape != shape:
        raise PhysXValueError(f"actions has shape {tuple(actions.shape)}, but must have {shape}")
    if foreign.on_host(actions) and not np.isfinite(actions).all():
        row, column = np.argwhere(~np.isfinite(actions))[0]
        raise PhysXValueError(f"actions must be finite, but that of environment {row} holds {actions[row, column]}")


def packed(state: State) -> NDArray[np.uint8]:
    """Serialise a state as the bytes of its file, which can be pickled and keep that format's version and checks."""
    with tempfile.TemporaryDirectory() as folder:
        state.save(path := Path(folder, "physics"))
        return np.fromfile(path, np.uint8)


def unpacked(data: NDArray[np.uint8]) -> State:
    with tempfile.TemporaryDirectory() as folder:
        data.tofile(path := Path(folder, "physics"))
        return State.load(path)
