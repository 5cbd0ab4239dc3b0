"""A task as a config: a scene, and named terms."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, Literal

from ovphysx import arguments
from ovphysx.geometry.poses import Quaternion, Vector
from ovphysx.lab.cfg import (
    ArticulationCfg,
    LightCfg,
    MaterialCfg,
    PhysicsCfg,
    RigidConstraintCfg,
    RigidObjectCfg,
    RigidObjectGroupCfg,
    TerrainCfg,
)
from ovphysx.lab.envs.randomization import RandomizationCfg
from ovphysx.lab.sensors.sensor import SensorCfg
from ovphysx.lab.tasks.conforming import (
    Count,
    Interval,
    NotNegative,
    Positive,
    Range,
    StepRange,
    as_mapping,
    conformed_call,
    suggestion,
)
from ovphysx.lab.training.cfg import PpoCfg
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError

SceneItem = (
    ArticulationCfg
    | RigidObjectCfg
    | RigidObjectGroupCfg
    | TerrainCfg
    | SensorCfg[Any]
    | RigidConstraintCfg
    | MaterialCfg
    | LightCfg
)
OUR_TERMS = "ovphysx.lab.terms."
_MORE_INPUTS = {"actions": ["actions"]} | {name: ["rows"] for name in ("events", "commands", "curriculum")}  # after env
_LONGEST_MEMORY = 1000  # steps of history and delay together


@dataclass(frozen=True)
class TermCfg:
    """A function, and the keyword arguments that it is called with."""

    func: Callable[..., Any] | str
    """Or the name of a built-in term of this kind, or "module:function"."""
    params: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class _DelayedCfg(TermCfg):
    delay: StepRange = (0, 0)
    """It is late by a number of steps in this range, which is drawn for each episode. One number is fixed."""


@dataclass(frozen=True, kw_only=True)
class ActionTermCfg(_DelayedCfg):
    """`func(env, actions, **params)` applies its own [B, size] columns of the actions."""

    size: Count | None = None
    """By default the function's attribute `size`, or else one for each of its parameter `joints`."""
    range: Range = (-1.0, 1.0)
    """The bounds of these columns of the action space."""


@dataclass(frozen=True, kw_only=True)
class ObservationTermCfg(_DelayedCfg):
    """`func(env, **params)` gives [B, ...] values. Then come noise, clipping, scale, delay and history."""

    noise: NotNegative = 0.0
    """Half the width of uniform noise, or the standard deviation of Gaussian noise."""
    noise_type: Literal["uniform", "gaussian"] = "uniform"
    clip: Range | None = None
    scale: float = 1.0
    history: Count = 1
    """How many steps are observed, oldest first. The first step of an episode stands in for those before it."""


@dataclass(frozen=True, kw_only=True)
class RewardTermCfg(TermCfg):
    """`func(env, **params)` gives [B] values. A step's reward is the sum of each value x `weight` x `step_dt`."""

    weight: float


@dataclass(frozen=True, kw_only=True)
class TerminationTermCfg(TermCfg):
    """`func(env, **params)` gives [B] bools that end episodes."""

    time_out: bool = False
    """Whether it truncates an episode that could have gone on, and is no failure."""


@dataclass(frozen=True, kw_only=True)
class EventTermCfg(TermCfg):
    """`func(env, rows, **params)` changes the environments of a `Subset`."""

    mode: Literal["startup", "reset", "interval"] = "reset"
    """At an environment's first reset and at those with a seed, at every reset, or at random times."""
    interval: Interval | None = None
    """For that mode, the seconds between two events."""


@dataclass(frozen=True, kw_only=True)
class CommandTermCfg(TermCfg):
    """`func(env, rows, **params)` draws [n, size] commands for a `Subset`, after the events of each reset."""

    interval: Interval | None = None
    """The seconds after which a command is drawn again, if ever."""


@dataclass(frozen=True)
class CurriculumTermCfg(TermCfg):
    """`func(env, rows, **params)` sees a `Subset` whose episodes have ended, and changes buffers that last."""


@dataclass(frozen=True)
class MetricTermCfg(TermCfg):
    """`func(env, **params)` gives [B] values for the `info` of each step."""


@dataclass(frozen=True, kw_only=True)
class FrameCfg:
    """A point of interest on a body, such as a tool's tip. Terms take its name in place of a body's."""

    parent: str
    """"uid", "uid/link" or "uid/site"."""
    offset_pos: Vector = (0.0, 0.0, 0.0)
    offset_rot: Quaternion = (0.0, 0.0, 0.0, 1.0)


@dataclass(frozen=True, kw_only=True)
class TaskCfg:
    """All of a task. Making one checks every field and parameter, and turns mappings into configs."""

    scene: Sequence[SceneItem]
    """What a `SimulationManager` is to add, in order."""
    actions: Mapping[str, ActionTermCfg]
    observations: Mapping[str, Mapping[str, ObservationTermCfg]]
    """Groups of terms, such as "policy" and "critic". One group gives an array, and several give a dict."""
    rewards: Mapping[str, RewardTermCfg] = field(default_factory=dict)
    terminations: Mapping[str, TerminationTermCfg] = field(default_factory=dict)
    events: Mapping[str, EventTermCfg] = field(default_factory=dict)
    commands: Mapping[str, CommandTermCfg] = field(default_factory=dict)
    curriculum: Mapping[str, CurriculumTermCfg] = field(default_factory=dict)
    metrics: Mapping[str, MetricTermCfg] = field(default_factory=dict)
    frames: Mapping[str, FrameCfg] = field(default_factory=dict)
    randomization: RandomizationCfg | None = None
    """Unless the environment is given one."""
    physics_dt: Positive = 1 / 200
    decimation: Count = 4
    ground_plane: bool = True
    physics_cfg: PhysicsCfg = field(default_factory=PhysicsCfg)
    max_episode_steps: Count = 1000
    training_steps: Count = 1_000_000
    ppo: PpoCfg = field(default_factory=PpoCfg)

    def __post_init__(self) -> None:
        vars(self).update(conformed_call(TaskCfg, as_mapping(self), ""))
        groups = {f"observations.{group}": terms for group, terms in self.observations.items()}
        for name, terms in ({"actions": self.actions, "observations": self.observations} | groups).items():
            if not terms:
                raise PhysXValueError(f"{name} must not be empty")
        for where, terms in self._sections():
            terms.update({name: _resolved(term, f"{where}.{name}") for name, term in terms.items()})
        for name, frame in self.frames.items():
            arguments.numbers(frame.offset_rot, f"frames.{name}.offset_rot", 4, nonzero=True)
        for name in self.metrics:
            if name.startswith(("_", "final_")) or name in ("non_finite", "return", "length", "terminated"):
                raise PhysXValueError(f"metrics.{name}: that name has another meaning in an info or in `play`")

    def terms(self) -> dict[str, TermCfg]:
        """Return every term by its place, such as "rewards.upright" or "observations.policy.gravity"."""
        return {f"{where}.{name}": term for where, terms in self._sections() for name, term in terms.items()}

    def _sections(self) -> Iterator[tuple[str, Any]]:
        for section in ("actions", "rewards", "terminations", "events", "commands", "curriculum", "metrics"):
            yield section, getattr(self, section)
        yield from ((f"observations.{group}", terms) for group, terms in self.observations.items())


def _resolved(term: TermCfg, where: str) -> TermCfg:
    home = where.partition(".")[0]  # the section, after which the module of its built-in terms is named
    inputs = "env", *_MORE_INPUTS.get(home, ())
    function = term.func if callable(term.func) else _function_named(term.func, home, f"{where}.func")
    try:
        inspect.signature(function).bind_partial(*inputs)
    except (TypeError, ValueError):
        raise PhysXTypeError(f"{where}.func must take ({', '.join(inputs)}, ...), but is {function!r}") from None
    if isinstance(term, EventTermCfg) and (term.mode == "interval") != (term.interval is not None):
        raise PhysXValueError(f'{where}.interval is needed with the mode "interval", and has no use with another')
    if isinstance(term, ActionTermCfg) and term.range[0] == term.range[1]:
        raise PhysXValueError(f"{where}.range must not be empty")
    if isinstance(term, _DelayedCfg) and term.delay[1] + getattr(term, "history", 1) > _LONGEST_MEMORY:
        raise PhysXValueError(f"{where}: delay and history together may reach back {_LONGEST_MEMORY} steps")
    params = conformed_call(function, term.params, f"{where}.params", len(inputs))
    return replace(term, func=function, params=params)


def _function_named(name: str, home: str, where: str) -> Callable[..., Any]:
    place, _, own = name.rpartition(":")
    try:
        module = import_module(place or OUR_TERMS + home)
    except Exception as error:  # whatever the user's module raises
        raise PhysXValueError(f"{where}: cannot import {place}: {type(error).__name__}: {error}") from error
    known = [key for key, it in vars(module).items() if callable(it)]
    if module.__name__.startswith(OUR_TERMS):
        known = list(getattr(module, "__all__", ()))
    if own not in known:
        raise PhysXValueError(f"{where}: there is no {name!r}: {suggestion(own, known)}")
    return arguments.callback(getattr(module, own), where)
