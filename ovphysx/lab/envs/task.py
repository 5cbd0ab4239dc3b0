"""The base of every task: episodes, seeds and resets in Gymnasium's vector conventions."""

import math
import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovphysx import PhysXError, State, WorldStatus, arguments
from ovphysx.extras import require
from ovphysx.lab.arenas import Array
from ovphysx.lab.asset import Asset
from ovphysx.lab.cfg import PhysicsCfg, SimulationManagerCfg
from ovphysx.lab.envs import captures, checks, draws, rendering, spaces
from ovphysx.lab.envs.randomization import Property, RandomizationCfg, Randomizer, Range
from ovphysx.lab.envs.replay import Replay
from ovphysx.lab.envs.subset import Shape, Subset
from ovphysx.lab.envs.trees import mapped
from ovphysx.lab.manager import SimulationManager, registry_of
from ovphysx.lab.training.cfg import PpoCfg
from ovphysx.tensors import foreign
from ovphysx.tensors.errors import PhysXValueError, warn
from ovphysx.torch_compile import opaque

try:
    from gymnasium.vector import AutoresetMode, VectorEnv
except ImportError:  # a task can still be defined, and says what it lacks when it is made
    VectorEnv = type("VectorEnv", (), {})  # type: ignore[assignment, misc]

__all__ = ["TaskEnv", "VectorEnv", "sum_of_squares"]

_RESET_DRAWS = 2**62  # where the counters of a reset's draws start, apart from those of a step
_AUTORESET_MODES = {"next_step": "NextStep", "same_step": "SameStep"}  # and Gymnasium's values for them
_CAMERA = "_render"


def sum_of_squares(rows: Array) -> Array:
    """Sum [B, N] squares column by column, since the order of a GPU's own sum depends on the batch size."""
    squares = rows * rows
    return sum(squares[:, column] for column in range(rows.shape[1]))


def _with_solver(cfg: PhysicsCfg, solver: str | None) -> PhysicsCfg:
    """One solver's number of iterations is of no more use to another than its options are."""
    if solver is None or cfg.solver in (None, solver):
        return replace(cfg, solver=cfg.solver if solver is None else solver)
    if cfg.iterations or cfg.solver_options:
        warn(f"the solver {solver!r} runs, so the settings that physics_cfg has for {cfg.solver!r} are left out")
    return PhysicsCfg(solver=solver)


class TaskEnv(VectorEnv, ABC):
    """B environments of one task. A subclass gives the two sizes, `build`, `act`, `observe` and `evaluate`.

    A task's methods work on all B at once, with arrays of `xp`, and keep what they must remember in arrays that are
    attributes, or in a `buffer`.
    """

    action_size: int
    observation_size: int | Mapping[str, Any]
    """Or for a dict of observations, each one's size or Gymnasium `Box`, such as one of uint8 for an image."""
    action_range: tuple[Any, Any] = (-1.0, 1.0)
    """The least and the greatest action: two numbers, or two lists of one for each action."""
    physics_dt: float = 1 / 60
    decimation: int = 1
    """Physics steps in one step of the environment."""
    ground_plane: bool = True
    physics_cfg: PhysicsCfg = PhysicsCfg()
    """The solver and its settings, unless the environment is given others."""
    training_steps: int = 1_000_000
    """How long `train` takes for it, unless told, in steps of all environments together."""
    ppo: PpoCfg = PpoCfg()
    """The settings that `train` uses for it, unless told."""
    render_size: tuple[int, int] = (320, 240)
    """The width and height of what `render` returns."""

    def __init__(
        self,
        num_envs: int = 1,
        *,
        device: str = "auto",
        num_threads: int | None = None,
        max_episode_steps: int = 1000,
        randomization: RandomizationCfg | None = None,
        first_env: int = 0,
        render_mode: str | None = None,
        autoreset_mode: Any = "next_step",
        graph: bool | None = None,
        physics_cfg: PhysicsCfg | None = None,
        solver: str | None = None,
    ) -> None:
        """`first_env` is the index of its first environment in a batch that several objects share.

        With `graph`, a GPU repeats the array operations of an earlier step without running the task's Python. That is
        the default for a task that has only built-in code.

        `physics_cfg` replaces the task's own. `solver` chooses only the solver: if that is another than the one in
        `physics_cfg`, it starts from its own defaults.
        """
        require("gymnasium.vector", "lab", "a task")
        arguments.choice(render_mode, "render_mode", (None, "rgb_array"))
        self.metadata, self.render_mode = {"render_modes": ["rgb_array"]}, render_mode
        self.autoreset_mode = autoreset_mode
        self.num_envs, self.max_episode_steps, self.randomization = num_envs, max_episode_steps, randomization
        self.first_env = arguments.count(first_env, "first_env")
        arguments.fields(self, arguments.count, "num_envs", "max_episode_steps", "decimation", least=1)
        arguments.fields(
            self, arguments.instance, "randomization", of=RandomizationCfg | None, text="a RandomizationCfg"
        )
        uses_graphs = self._can_be_captured() if graph is None else arguments.flag(graph, "graph")
        arguments.instance(physics_cfg, "physics_cfg", PhysicsCfg | None, "a PhysicsCfg")
        self.physics_cfg = _with_solver(physics_cfg or self.physics_cfg, solver)
        self.sim = SimulationManager(
            SimulationManagerCfg(
                num_envs=num_envs,
                physics_dt=self.physics_dt,
                device=device,
                num_threads=num_threads,
                ground_plane=self.ground_plane,
                physics_cfg=self.physics_cfg,
            )
        )
        self.xp: Any = self.sim.xp
        self.metadata["render_fps"] = 1 / self.step_dt
        self._memory = registry_of(self.sim).arenas.memory
        with self._memory.active():
            self.build(self.sim)
        if render_mode:
            self.sim.add_sensor(rendering.viewpoint(registry_of(self.sim), _CAMERA, self.render_size))
        self._memory.wait(None)  # the prepared scene has another stream
        self.sim.prepare()
        self._memory = registry_of(self.sim).arenas.memory
        self._next_draw = self._draws_of_act = 0
        self._declared: State | None = None  # from the first reset or restore on
        self._randomizer = Randomizer()
        self._random_properties: list[tuple[Asset, Property, Range]] = []
        self._buffers: dict[str, Array] = {}
        self._lasting_buffers: set[str] = set()
        self._replays: list[Replay] = []
        if uses_graphs and self.xp is not np:
            self._replays = [Replay(self, self.xp, work) for work in (self._before_physics, self._after_physics)]
        with self._memory.active():
            self.episode_steps: Array = self.xp.zeros(num_envs, np.int64)
            self._seeds, self._episodes, self._keys = (self.xp.zeros(num_envs, np.uint64) for _ in range(3))
            self._ended, self._head_starts = self.xp.zeros(num_envs, bool), self.xp.zeros(num_envs, np.int64)
            self._declare_actions()
            self._declare_observations()

    @abstractmethod
    def build(self, sim: SimulationManager) -> None:
        """Declare the scene. It is prepared afterwards."""

    def begin(self, mask: Array) -> None:
        """Start an episode in the environments of a [B] mask, which have just been reset. Change no others."""

    @abstractmethod
    def act(self, actions: Array) -> None:
        """Apply [B, action_size] float32 actions within `action_range` to the scene."""

    @abstractmethod
    def observe(self) -> Array:
        """Return the [B, observation_size] observations, or a dict of them."""

    @abstractmethod
    def evaluate(self, observations: Array) -> tuple[Array, Array]:
        """Return [B] rewards and [B] terminated flags. Those of environments that were just reset are ignored."""

    def measure(self, observations: Array) -> Mapping[str, Array]:
        """Return named [B] metrics of the task, which go into the `info` of each step."""
        return {}

    def describe(self) -> dict[str, Any]:
        """Return what it takes to run a policy for this task elsewhere, as plain data. A policy's file keeps it."""
        return {"step_dt": self.step_dt}

    @property
    def step_dt(self) -> float:
        """The seconds in one step of the environment."""
        return self.physics_dt * self.decimation

    @property
    def autoreset_mode(self) -> Any:
        """When an ended episode is reset: "next_step" or "same_step", which read as Gymnasium's `AutoresetMode`."""
        return self.metadata["autoreset_mode"]

    @autoreset_mode.setter
    def autoreset_mode(self, mode: Any) -> None:
        value = getattr(mode, "value", mode)
        if value not in _AUTORESET_MODES.values():
            arguments.choice(mode, "autoreset_mode", list(_AUTORESET_MODES))
        chosen = AutoresetMode(_AUTORESET_MODES.get(value, value))
        if chosen is not self.metadata.get("autoreset_mode") and hasattr(self, "_ended") and self._ended.any():
            raise PhysXError("autoreset_mode cannot change while an episode waits for its reset: call reset() first")
        self.metadata["autoreset_mode"] = chosen

    def uniform(self, low: Any, high: Any, shape: Shape = ()) -> Array:
        """Draw [B, *shape] uniform float32 numbers between bounds that broadcast to that shape.

        A row depends only on its environment's seed, episode and step, and on the draws earlier in that step or reset.
        """
        return self._uniform(None, low, high, shape)

    def subset(self, mask: Array) -> Subset:
        """Return the environments of a [B] mask, for work that costs in proportion to their number."""
        return self._subset(mask)

    def buffer(self, name: str, shape: Shape = (), dtype: Any = np.float32, *, lasts: bool = False) -> Array:
        """Return the [B, *shape] array of this name, to change in place. It is zero at the start of each episode.

        One that `lasts` is zero only after a reset with a seed. `shape` and `dtype` matter only in the first call.
        """
        if name not in self._buffers:
            self._buffers[name] = self.xp.zeros((self.num_envs, *np.atleast_1d(shape).astype(int)), dtype)
        if lasts:
            self._lasting_buffers.add(name)
        return self._buffers[name]

    @opaque
    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start all episodes anew, or those of `options["reset_mask"]`. A seed also undoes all written properties."""
        with self._active("reset()", may_be_first=True):
            is_first = self._declared is None
            seeds = draws.seeds(seed, self.first_env, self.num_envs) if is_first or seed is not None else None
            mask = checks.reset_mask(options, self.num_envs, self._memory)
            if is_first and seeds:
                if not mask.all():
                    raise PhysXError("the first reset() must be of all environments, so it takes no reset_mask")
                seeds = [secrets.randbits(63) if one is None else one for one in seeds]
            declared, seeded = self._remember_declared(), None
            if seeds and (has_seed := mask & [one is not None for one in seeds]).any():
                # Scaling a mass back does not give the same bits, so earlier episodes would leave a trace.
                self.sim.physx.restore_state(declared, has_seed)
                seeded = self._subset(self.xp.asarray(has_seed))
                seeded.put(self._seeds, seeded.take(self.xp.asarray(np.array([s or 0 for s in seeds], np.uint64))))
                for values in (self._episodes, self.episode_steps, *self._buffers.values()):
                    seeded.put(values, 0)
            if isinstance(seed, int | np.integer):
                super().reset(seed=int(seed))
            chosen = self._subset(self.xp.asarray(mask))
            self._read_settings()
            if not is_first:  # an episode that is cut short says nothing of how hard it was
                self._conclude_any(self._ended & chosen.mask & (self.episode_steps > 0))
            self._begin(chosen, seeded)
            self._ended, self._next_draw = self._ended & ~chosen.mask, 0
            return self._observations(), {}

    @opaque
    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """Step with DLPack `actions`, clipped to their range. On a GPU, this waits no more than `PhysX.step` does."""
        with self._active("step()"):
            self._take_actions(actions)
            settings = self._read_settings()
            self._run(0, self._before_physics, settings)
            self.sim.update(self.decimation)
            results: tuple[Array, Array, Array, Array, dict[str, Any]] = self._run(1, self._after_physics, settings)
            return results

    def info_spec(self) -> dict[str, Any]:
        """Return the structure of the `info` of a step, with a shape and a dtype for each array."""
        with self._active("info_spec()", may_be_first=True):
            blank = spaces.zeros(self.xp, self.observation_space)
            info = self._info({**self.measure(blank), "non_finite": self._ended}, self._ended, blank, self._ended)
            spec: dict[str, Any] = mapped(lambda array: (array.shape, array.dtype), info)
            return spec

    def render(self) -> Any:
        """Return a [height, width, 3] uint8 picture of each environment, on the host."""
        with self._active("render()"):
            if not self.render_mode:
                raise PhysXError('render(): make the environment with render_mode="rgb_array"')
            return tuple(self._memory.to_host(self.sim.get_sensor(_CAMERA).read().color))

    def capture(self) -> dict[str, NDArray[Any]]:
        """Return a host snapshot of the physics, array attributes and buffers, from which the future repeats."""
        with self._active("capture()"):
            return captures.captured(self)

    def restore(self, captured: Mapping[str, NDArray[Any]]) -> None:
        """Restore a snapshot from `capture` of this or another object of this task and size. It needs no `reset`."""
        with self._active("restore()", may_be_first=True):
            captures.restore(self, captured)

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "sim"):  # Gymnasium may close one whose construction failed
            self._replays = []
            self.sim.destroy()

    def _can_be_captured(self) -> bool:
        """A graph would freeze whatever a user's code decides in Python."""
        return type(self).__module__.startswith("ovphysx.")

    def _declare_actions(self) -> None:
        self._require("action_size")
        arguments.fields(self, arguments.count, "action_size", least=1)
        box = self.single_action_space = spaces.action_box(self.action_size, self.action_range, type(self).__name__)
        self.action_space = spaces.batched(box, self.num_envs)
        self._action_bounds = self.xp.asarray(box.low), self.xp.asarray(box.high)
        self.actions: Array = self.xp.zeros((self.num_envs, self.action_size), np.float32)
        """[B, action_size]: the last ones, and zero at the start of an episode."""
        self._given_actions = self.actions.copy()

    def _declare_observations(self) -> None:
        self._require("observation_size")
        name = f"{type(self).__name__}.observation_size"
        self.single_observation_space = spaces.observation_space(self.observation_size, name)
        self.observation_space = spaces.batched(self.single_observation_space, self.num_envs)

    def _require(self, name: str) -> None:
        if not hasattr(self, name):
            raise PhysXValueError(f"{type(self).__name__} must set {name}")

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
            self._random_properties = self.randomization._draws(registry_of(self.sim)) if self.randomization else []
            self._randomizer.remember(self._random_properties)
            self._declared = self.sim.physx.capture_state()
        return self._declared

    def _subset(self, mask: Array) -> Subset:
        return Subset(self.xp, mask, self._uniform)

    def _uniform(self, rows: Subset | None, low: Any, high: Any, shape: Shape, source: Any = draws.uniform) -> Array:
        shape = (shape,) if isinstance(shape, int) else tuple(shape)
        keys, steps = (it if rows is None else rows.take(it) for it in (self._keys, self.episode_steps))
        fractions = source(self.xp, draws.splitmix64(keys, steps.astype(np.uint64)), self._next_draw, shape)
        self._next_draw += math.prod(shape)
        low, high = (float(x) if isinstance(x, Real) else self.xp.asarray(x, np.float32) for x in (low, high))
        return low + (high - low) * fractions

    def _take_actions(self, actions: Any) -> None:
        given = foreign.as_input(actions, self._memory, "actions")
        checks.check_actions(given, self.actions.shape)
        if given.dtype == np.float64 and foreign.on_host(given):  # it may be finite, and too great for float32
            given = given.clip(-spaces.GREATEST, spaces.GREATEST)
        self._given_actions[...] = self.xp.asarray(given)

    def _run(self, part: int, work: Any, settings: object) -> Any:
        if not self._replays:
            return work()
        engine = registry_of(self.sim).arenas.internals.engine()
        return self._replays[part](engine, settings)

    def _read_settings(self) -> tuple[object, ...]:
        """Those that a user may change between steps. A change makes new graphs."""
        return self.max_episode_steps, self.autoreset_mode, self.step_dt

    def _before_physics(self) -> None:
        """On a GPU, an action that is not finite is not refused. It counts as zero, and ends its episode."""
        xp, given, (low, high) = self.xp, self._given_actions, self._action_bounds
        if xp is not np:
            given = xp.where(xp.isfinite(given), given, np.float32(0))
        self.actions = xp.minimum(xp.maximum(given, low), high)
        self.episode_steps, self._next_draw = self.episode_steps + 1, 0
        self.act(self.actions)
        self._draws_of_act = self._next_draw

    def _after_physics(self) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        xp, running, self._next_draw = self.xp, ~self._ended, self._draws_of_act
        self._advance()
        if not (is_same_step := self.autoreset_mode is AutoresetMode.SAME_STEP):
            self._begin_any(self._ended)  # they have stepped along, and the reset also undoes what `act` wrote to them
        observations = self._observations()
        rewards, is_over = self.evaluate(observations)
        rewards = self._figures_of(rewards, "rewards", np.float32)
        is_over = self._figures_of(is_over, "bools", bool)
        is_valid = checks.made_finite(xp, observations)
        is_valid &= xp.isfinite(rewards) & (self.sim.physx.world_status() & int(WorldStatus.NON_FINITE) == 0)
        if xp is not np:
            is_valid &= xp.isfinite(self._given_actions).all(axis=1)
        terminated, truncated = (is_over | ~is_valid) & running, self._is_out_of_time() & running
        ended, figures = terminated | truncated, {**self.measure(observations), "non_finite": ~is_valid & running}
        info = self._info(figures, running, observations, ended)
        self._ended = xp.zeros_like(ended) if is_same_step else ended
        if is_same_step and self._begin_any(ended):
            self._next_draw = 0
            checks.made_finite(xp, first := self._observations())
            observations = mapped(lambda new, old: xp.where(_rows(ended, new), new, old), first, observations)
        return observations, xp.where(is_valid & running, rewards, np.float32(0)), terminated, truncated, info

    def _advance(self) -> None:
        """Follows the physics of a step, before any reset."""

    def _is_out_of_time(self) -> Array:
        return self.episode_steps + self._head_starts >= self.max_episode_steps

    def _shorten_episodes(self, steps: NDArray[np.integer]) -> None:
        """The present ones, so that they do not all end together. Changing `episode_steps` would fake a history."""
        with self._active("episode_length_buf"):
            self._head_starts = self._head_starts + self.xp.asarray(steps, np.int64)

    def _info(self, figures: dict[str, Array], running: Array, observations: Array, ended: Array) -> dict[str, Any]:
        info = figures | {f"_{name}": running.copy() for name in figures}
        if self.autoreset_mode is not AutoresetMode.SAME_STEP:
            return info
        final_info = figures | {f"_{name}": ended.copy() for name in figures}
        finals = {"final_obs": observations, "final_info": final_info}
        return info | finals | {f"_{name}": ended.copy() for name in finals}

    def _begin_any(self, mask: Array) -> bool:
        if (rows := self._conclude_any(mask)) is not None:
            self._begin(rows)
        return rows is not None

    def _conclude_any(self, mask: Array) -> Subset | None:
        """The CPU skips a reset when no episode has ended, which the other draws of the step must not notice."""
        if self.xp is np and not mask.any():
            return None
        in_step, rows = self._next_draw, self._subset(mask)
        self._conclude(rows)
        self._next_draw = in_step
        return rows

    def _begin(self, rows: Subset, seeded: Subset | None = None) -> None:
        """`seeded` are those of the rows that start their first episode."""
        episodes = rows.take(self._episodes)
        rows.put(self._keys, draws.splitmix64(rows.take(self._seeds), episodes))
        rows.put(self._episodes, episodes + np.uint64(1))
        in_step = self._next_draw
        passing = (values for name, values in self._buffers.items() if name not in self._lasting_buffers)
        for values in (self.episode_steps, self._head_starts, self.actions, *passing):
            rows.put(values, 0)
        self.sim.reset(rows.mask)
        self._next_draw = _RESET_DRAWS
        for asset, name, bounds in self._random_properties:
            self._randomizer.draw(rows, asset, name, bounds)
        if seeded is not None:
            self._start_up(seeded)
        self.begin(rows.mask)
        self._next_draw = in_step

    def _conclude(self, rows: Subset) -> None:
        """Sees the end of these episodes, just before they are reset."""

    def _start_up(self, rows: Subset) -> None:
        """Comes before the `begin` of these environments' first episode."""

    def _observations(self) -> Array:
        return checks.observations(self.xp, self.observe(), self.observation_space, f"{type(self).__name__}.observe()")

    def _figures_of(self, values: Any, name: str, dtype: Any) -> Array:
        return checks.copied(self.xp, values, (self.num_envs,), dtype, f"{type(self).__name__}.evaluate()'s {name}")


def _rows(mask: Array, like: Array) -> Array:
    return mask.reshape(-1, *(like.ndim - 1) * (1,))
