"""The environment that runs a `TaskCfg`."""

import inspect
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ovphysx import PhysXError, arguments
from ovphysx.lab.arenas import Array
from ovphysx.lab.articulations import Articulation
from ovphysx.lab.asset import Asset
from ovphysx.lab.envs import draws, spaces
from ovphysx.lab.envs.randomization import Property, Range
from ovphysx.lab.envs.subset import Subset
from ovphysx.lab.envs.task import TaskEnv
from ovphysx.lab.manager import SimulationManager, registry_of
from ovphysx.lab.objects import RigidObject
from ovphysx.lab.tasks import observing
from ovphysx.lab.tasks.cfg import OUR_TERMS, ActionTermCfg, ObservationTermCfg, TaskCfg, TermCfg
from ovphysx.lab.tasks.conforming import as_mapping, conformed_call, named, suggestion
from ovphysx.lab.tasks.scene import Scene
from ovphysx.tensors.errors import PhysXValueError, warn

_ADDERS = {
    "RobotCfg": "add_robot",
    "ArticulationCfg": "add_articulation",
    "RigidObjectCfg": "add_rigid_object",
    "RigidObjectGroupCfg": "add_rigid_object_group",
    "TerrainCfg": "add_terrain",
    "SensorCfg": "add_sensor",
    "RigidConstraintCfg": "add_rigid_constraint",
    "MaterialCfg": "add_material",
    "LightCfg": "add_light",
}
# Of a TaskEnv and of a TaskCfg.
_ATTRIBUTES = "physics_dt", "decimation", "ground_plane", "physics_cfg", "training_steps", "ppo"
OPTIONS = list(inspect.signature(TaskEnv.__init__).parameters)[2:]


def add_scene(sim: SimulationManager, scene: Iterable[Any]) -> None:
    for item in scene:
        adder = next(_ADDERS[kind.__name__] for kind in type(item).__mro__ if kind.__name__ in _ADDERS)
        with named(f"scene.{item.uid}"):
            getattr(sim, adder)(item)


class ManagedEnv(TaskEnv):
    """B environments of the task that `cfg` describes. The other arguments are those of `TaskEnv`.

    It tries every term once as it is made, so a wrong name or shape is an error before anything has run.
    """

    def __init__(self, num_envs: int = 1, *, cfg: TaskCfg | None = None, **options: Any) -> None:
        if cfg is None:
            cfg, options = self.cfg_for(options), {name: options[name] for name in options.keys() & OPTIONS}
        elif stray := options.keys() - OPTIONS:
            raise PhysXValueError(f"{min(stray)} is unknown beside a cfg: {suggestion(min(stray), OPTIONS)}")
        if isinstance(cfg, str | os.PathLike):
            raise PhysXValueError(f"cfg must be a TaskCfg: make one of a file with load_task({str(cfg)!r})")
        arguments.instance(cfg, "cfg", TaskCfg, "a TaskCfg")
        # What a user's subclass sets wins, as it does in any `TaskEnv`.
        theirs = [vars(kind) for kind in type(self).__mro__ if not kind.__module__.startswith("ovphysx.")]
        self._overridden = {name for name in (*_ATTRIBUTES, "action_range") if any(name in it for it in theirs)}
        self.cfg: TaskCfg = replace(cfg, **{name: getattr(self, name) for name in self._overridden & {*_ATTRIBUTES}})
        """Its own copy. A term's `params` may be changed between steps, and a term replaced by one of the same size."""
        cfg = self.cfg
        vars(self).update({name: getattr(cfg, name) for name in _ATTRIBUTES})
        if options.get("randomization") is None:
            options["randomization"] = cfg.randomization
        self.term: str = ""
        """The place of the term that is running, such as "rewards.air_time". It makes the name of a buffer its own."""
        self._terms = cfg.terms()
        self._trusts_only_ours = options.get("graph") is None
        self._sizes: dict[str, int] = {}  # of the observation terms
        self._figures: dict[str, Array] = {}
        options.setdefault("max_episode_steps", cfg.max_episode_steps)
        super().__init__(num_envs, **options)

    @classmethod
    def make_cfg(cls, *_: Any, **arguments: Any) -> TaskCfg:
        """Return a subclass's config. Without a `cfg`, this gets the arguments that `TaskEnv` does not take."""
        raise PhysXValueError(f"{cls.__name__} needs a cfg")

    @classmethod
    def cfg_for(cls, options: Mapping[str, Any]) -> TaskCfg:
        """Return the config that these arguments of the class give. A `randomization` replaces the task's own."""
        own = {name: value for name, value in options.items() if name not in OPTIONS}
        cfg = cls.make_cfg(**conformed_call(cls.make_cfg, own, ""))
        if options.get("randomization") is None:
            return cfg
        kept = {name: it for name, it in cfg.events.items() if not hasattr(it.func, "draws_properties")}
        return replace(cfg, events=kept)

    def command(self, name: str) -> Array:
        """Return the [B, size] commands of this name. What is written there holds until the next draw."""
        with self.scene.seeking(name):
            if f"commands.{name}" not in self._buffers:
                earlier = [each for each in self.cfg.commands if f"commands.{each}" in self._buffers]
                raise PhysXValueError(f"there is no command {name!r}: {suggestion(name, earlier)}")
        return self._buffers[f"commands.{name}"]

    def randomize(
        self, rows: Subset, asset: Articulation | RigidObject, name: Property, bounds: Range, columns: Array = None
    ) -> None:
        """Draw a property of an asset, or of some columns, about its declared values, as `RandomizationCfg` does."""
        self._randomizer.draw(rows, asset, name, bounds, columns)
        self._varied[asset, name] = self.term

    def build(self, sim: SimulationManager) -> None:
        """Add the config's `scene`."""
        add_scene(sim, self.cfg.scene)

    def begin(self, mask: Array) -> None:
        """Run the events of a reset, and draw commands."""
        rows = self._subset(mask)
        self._run_events("reset", rows)
        for name in self.cfg.commands:
            self._draw_command(f"commands.{name}", rows)
        for where, term in self._terms.items():
            if getattr(term, "interval", None):
                self._wind(where, rows)
            if (delay := getattr(term, "delay", (0, 0)))[1]:
                self._next_draw = draws.stream(f"{where}/delay")
                rows.put(observing.delays(self, where), rows.integers(*delay))

    def act(self, actions: Array) -> None:
        """Give each action term its columns."""
        for where, columns in self._action_columns.items():
            own = actions[:, columns]
            if longest := getattr(self._terms[where], "delay", (0, 0))[1]:
                own = observing.remembered(self, where, own, longest)[:, 0]
            self._call(where, own)

    def observe(self) -> Array:
        """Return each group's terms side by side, or an image as it is."""
        groups = {}
        for group, terms in self.cfg.observations.items():
            parts = {name: self._observed(f"observations.{group}.{name}", term) for name, term in terms.items()}
            groups[group] = observing.joined(self.xp, group, parts)
        return groups if len(groups) > 1 else next(iter(groups.values()))

    def evaluate(self, observations: Array) -> tuple[Array, Array]:
        """Return what the reward and termination terms gave just after the physics."""
        return self._rewards, self._failed

    def measure(self, observations: Array) -> Mapping[str, Array]:
        """Return the metrics, each "reward/name" as it was added, and each "termination/name"."""
        return self._figures

    def describe(self) -> dict[str, Any]:
        """Return the step, the terms of the observations and the actions in order, and the joints that they name."""
        actions = [self._description(where, it.stop - it.start) for where, it in self._action_columns.items()]
        observations = {
            group: [self._description(where := f"observations.{group}.{name}", self._sizes[where]) for name in terms]
            for group, terms in self.cfg.observations.items()
        }
        frames = {name: as_mapping(frame) for name, frame in self.cfg.frames.items()}
        facts = {"physics_dt": self.physics_dt, "observations": observations, "actions": actions, "frames": frames}
        return super().describe() | facts

    def _can_be_captured(self) -> bool:
        terms = self._terms.values()
        return super()._can_be_captured() and all(
            _is_ours(it) and getattr(it.func, "can_be_captured", True) for it in terms
        )

    def _read_settings(self) -> tuple[object, ...]:
        terms = self.cfg.terms()
        if [*map(id, terms.values())] != [*map(id, self._terms.values())]:
            self.cfg.__post_init__()  # which checks a replaced term
            self._terms = terms = self.cfg.terms()
            if self._trusts_only_ours and not self._can_be_captured():
                self._replays = []
        each = [(term, *term.params.items()) for term in terms.values()] if self._replays else []
        return *super()._read_settings(), each

    def _declare_actions(self) -> None:
        self.scene: Scene = Scene(registry_of(self.sim), self.cfg.frames)
        """What terms read."""
        for name in self.cfg.frames:
            with named(f"frames.{name}.parent"):
                self.scene.body(name)
        self._action_columns: dict[str, slice] = {}
        bounds: list[tuple[float, float]] = []
        for name, term in self.cfg.actions.items():
            size = self._size_of(where := f"actions.{name}", term)
            self._action_columns[where] = slice(len(bounds), len(bounds) + size)
            bounds += size * [term.range]
        if type(self).act is ManagedEnv.act or not hasattr(self, "action_size"):
            self.action_size = len(bounds)
            if "action_range" not in self._overridden:
                self.action_range = [it[0] for it in bounds], [it[1] for it in bounds]
        self._term_actions = len(bounds)
        super()._declare_actions()

    def _declare_observations(self) -> None:
        """A rehearsal finds the sizes, makes the buffers and the bindings, and shows what is wrong with any term."""
        self._varied: dict[tuple[Asset, Property], str] = {}
        self._is_rehearsal = True
        before, everyone = self.sim.physx.capture_state(), self._subset(~self._ended)
        self._start_up(everyone)
        ManagedEnv.begin(self, everyone.mask)
        ManagedEnv.act(self, self.xp.zeros((self.num_envs, self._term_actions), np.float32))
        for name, term in self.cfg.events.items():
            if term.mode == "interval":
                self._call(f"events.{name}", everyone)
        self._advance()
        found = ManagedEnv.observe(self)
        self._conclude(everyone)
        self._is_rehearsal = False
        self.sim.physx.restore_state(before)
        for asset, name, _ in self.randomization._draws(registry_of(self.sim)) if self.randomization else ():
            if (asset, name) in self._varied:
                warn(f"{self._varied[asset, name]} draws the {name} of {asset.uid} too, and wins over `randomization`")
        if type(self).observe is ManagedEnv.observe or not hasattr(self, "observation_size"):
            groups = found if isinstance(found, dict) else {"": found}
            sizes = {name: it.shape[1] if _is_vector(it) else spaces.box_like(it) for name, it in groups.items()}
            self.observation_size = sizes if isinstance(found, dict) else sizes[""]
        super()._declare_observations()

    def _advance(self) -> None:
        """Rewards come first, so that they judge a step by the commands that it was taken for."""
        xp, cfg, figures = self.xp, self.cfg, {}
        self._failed, self._timed_out = xp.zeros(self.num_envs, bool), xp.zeros(self.num_envs, bool)
        for name, ending in cfg.terminations.items():
            figures[f"termination/{name}"] = is_over = self._figure(f"terminations.{name}", bool)
            flags = self._timed_out if ending.time_out else self._failed
            flags |= is_over
        self._rewards = xp.zeros(self.num_envs, np.float32)
        for name, reward in cfg.rewards.items():
            figures[f"reward/{name}"] = share = self._figure(f"rewards.{name}", np.float32)
            share *= reward.weight * self.step_dt
            self._rewards += share
        self._figures = {name: self._figure(f"metrics.{name}", None) for name in cfg.metrics} | figures
        for where, term in self._terms.items():
            if getattr(term, "interval", None):
                self._count_down(where)

    @property
    def terminated(self) -> Array:
        """[B] bools, for reward and curriculum terms: whether a termination that is no time-out holds in this step."""
        return self._failed

    def _is_out_of_time(self) -> Array:
        return super()._is_out_of_time() | self._timed_out

    def _conclude(self, rows: Subset) -> None:
        for name in self.cfg.curriculum:
            self._call(f"curriculum.{name}", rows)

    def _start_up(self, rows: Subset) -> None:
        self._run_events("startup", rows)

    def _run_events(self, mode: str, rows: Subset) -> None:
        for name, term in self.cfg.events.items():
            if term.mode == mode:
                self._call(f"events.{name}", rows)

    def _draw_command(self, where: str, rows: Subset) -> None:
        drawn = self._call(where, rows)
        if not isinstance(drawn, self.xp.ndarray) or drawn.ndim != 2 or len(drawn) != len(rows):
            raise PhysXValueError(f"{where} must give an array of xp of shape ({len(rows)}, size), not {_kind(drawn)}")
        rows.put(self.buffer(where, drawn.shape[1]), drawn)

    def _wind(self, where: str, rows: Subset) -> None:
        self._next_draw = draws.stream(f"{where}/timer")
        rows.put(self.buffer(f"{where}/timer"), rows.uniform(*self._terms[where].interval))  # type: ignore[attr-defined]

    def _count_down(self, where: str) -> None:
        timer = self._buffers[f"{where}/timer"]
        timer -= self.step_dt
        if len(rows := self._subset(timer < self.step_dt / 2)):
            self._wind(where, rows)
            if where.startswith("commands."):
                self._draw_command(where, rows)
            else:
                self._call(where, rows)

    def _call(self, where: str, *inputs: Any) -> Any:
        """Each term draws from a stream of its own, so that adding or skipping one changes no other's numbers."""
        term: Any = self._terms[where]
        self.term, self._next_draw = where, draws.stream(where)
        if not self._is_rehearsal:
            return term.func(self, *inputs, **term.params)
        with self._blamed(where):
            return term.func(self, *inputs, **term.params)

    @contextmanager
    def _blamed(self, where: str) -> Iterator[None]:
        """Names the term, and the parameter that holds the names that could not be found."""
        try:
            yield
        except PhysXError as error:
            sought, params = self.scene.sought, _parameters(self._terms[where])
            fields = [f".params.{name}" for name, value in params.items() if sought is not None and value is sought]
            raise type(error)(f"{where}{''.join(fields[:1])}: {error}") from error.__cause__
        except Exception as error:
            error.add_note(f"in the term {where}")
            raise

    def _size_of(self, where: str, term: ActionTermCfg) -> int:
        if size := term.size or getattr(term.func, "size", None):
            return int(size)
        if (joints := _parameters(term).get("joints")) is None:
            raise PhysXValueError(f"{where}.size is needed, since its function has no parameter `joints`")
        with self._blamed(where):
            return len(self.scene.joints(joints).names)

    def _figure(self, where: str, dtype: Any) -> Array:
        values = self._call(where)
        if not isinstance(values, self.xp.ndarray) or values.shape != (self.num_envs,):
            raise PhysXValueError(f"{where} must give an array of xp of shape ({self.num_envs},), not {_kind(values)}")
        return values.astype(dtype or (bool if values.dtype == bool else np.float32))

    def _observed(self, where: str, term: ObservationTermCfg) -> Array:
        values = self._call(where)
        if not isinstance(values, self.xp.ndarray) or values.shape[:1] != (self.num_envs,):
            raise PhysXValueError(f"{where} must give an array of xp of {self.num_envs} rows, not {_kind(values)}")
        values = observing.processed(self, where, term, values)
        self._sizes[where] = values.size // self.num_envs
        return values

    def _description(self, where: str, size: int) -> dict[str, Any]:
        term, params = self._terms[where], _parameters(self._terms[where])
        facts = {"name": where.rpartition(".")[2], "func": getattr(term.func, "__name__", type(term.func).__name__)}
        facts |= {name: getattr(term, name) for name in ("range", "clip", "scale", "history") if hasattr(term, name)}
        if _is_ours(term) and "joints" in params:
            joints = self.scene.joints(params["joints"])
            facts |= {"joints": joints.names, "default": joints.declared["position"].tolist()}
            facts |= {name: joints.declared[name].tolist() for name in ("stiffness", "damping")}
        return facts | {"params": params, "size": size}


def _is_ours(term: TermCfg) -> bool:
    return (getattr(term.func, "__module__", None) or "").startswith(OUR_TERMS)


def _parameters(term: TermCfg) -> dict[str, Any]:
    """Those that are given, and the function's defaults."""
    listed = inspect.signature(term.func).parameters.values()  # type: ignore[arg-type]
    return {each.name: each.default for each in listed if each.default is not each.empty} | dict(term.params)


def _is_vector(values: Array) -> bool:
    return bool(values.ndim == 2 and values.dtype == np.float32)


def _kind(values: Any) -> str:
    return f"a {type(values).__name__}" + (f" of shape {values.shape}" if hasattr(values, "shape") else "")
