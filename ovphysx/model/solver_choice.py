"""Which solver runs a scene, and with which settings: the config's, else one stage's, else the solver's own."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ovphysx.config import PhysXConfig
from ovphysx.description import OptionValue, SolverRequest
from ovphysx.kernels.solvers import Solver, solver_named
from ovphysx.model.model import Model, Settings, settings_in_force
from ovphysx.model.rows import OPTIONAL_STATE, SHARED
from ovphysx.model.waking import awakened

_ITERATIONS = "newton:maxSolverIterations"


@dataclass(frozen=True)
class Choice:
    solver: Solver
    options: dict[str, OptionValue]  # all of the solver's, by their attributes
    iterations: int  # 0 leaves them to the solver
    substep_range: tuple[int, int]  # 0 is no bound


def chosen_solver(config: PhysXConfig, stages: Mapping[int, Settings]) -> Solver:
    """A stage that asks for none, such as a URDF, leaves the choice to those after it."""
    asked = (name for stage in stages.values() for name in stage.request.solvers)
    return solver_named(config.solver or next(asked, None))


def choose(config: PhysXConfig, stages: dict[int, Settings]) -> Choice:
    solver, scene = chosen_solver(config, stages), settings_in_force(stages)
    request, given = _request_in_force(solver, stages), config.solver_options or {}
    authored = dict(request.options)
    options = {it.attribute: given.get(it.name, authored.get(it.attribute, it.default)) for it in solver.options}
    least, most = scene.substep_range
    if not solver.iterations:  # its substeps are its iterations
        most = config.iterations or most or request.iterations
    substeps = (config.substeps, config.substeps) if config.substeps else (min(least, most or least), most)
    return Choice(solver, options, config.iterations or request.iterations, substeps)


def unmet_wishes(config: PhysXConfig, stages: dict[int, Settings]) -> list[str]:
    """A warning's line for all that the stages or the config ask of the solver in vain.

    It is no surprise that the config overrules a stage, so that has none.
    """
    if not stages:
        return []
    choice = choose(config, stages)
    requests = (stage.request for stage in stages.values())
    wishes = (each for each in requests if each.solvers or each.options or each.iterations)
    lines = [f"{each.path}: {text}" for each in wishes for text in _unmet_by_stage(each, config, choice)]
    least, most = settings_in_force(stages).substep_range[0], choice.substep_range[1]
    if least > most > 0 and not (config.substeps or config.iterations):
        path = _request_in_force(choice.solver, stages).path
        lines.append(f"{path}: asks for at least {least} iterations and at most {most}; {most} are used")
    return lines + [f"PhysXConfig: {text}" for text in _unmet_by_config(config, choice.solver)]


def for_another_solver(model: Model) -> Model:
    """Drops what only the last solver could read: its own state, and the contacts, which carry its history."""
    kept = {field.name: model.solver_state[field.name] for field in OPTIONAL_STATE if field.name in model.solver_state}
    return awakened(replace(model, solver_state=kept, contacts=Model().contacts), np.array([SHARED]))


def _request_in_force(solver: Solver, stages: dict[int, Settings]) -> SolverRequest:
    """That of the oldest stage that asks for this solver, or else of the one that gives the gravity."""
    asking = (stage.request for stage in stages.values() if solver.name in stage.request.solvers)
    return next(asking, None) or settings_in_force(stages).request


def _unmet_by_stage(request: SolverRequest, config: PhysXConfig, choice: Choice) -> Iterator[str]:
    runs, given = choice.solver.name, config.solver_options or {}
    if not config.solver and (others := [name for name in request.solvers if name != runs]):
        yield (
            f"asks for the solver {' and '.join(map(repr, others))}, but {runs!r} was asked for first, and runs; "
            "PhysXConfig(solver=...) chooses"
        )
    if idle := [name for name, _ in request.options if name not in choice.options]:
        yield f"the solver {runs!r} runs, so these options of another are ignored: {', '.join(idle)}"
    authored = dict(request.options)
    for option in choice.solver.options:
        value, used = authored.get(option.attribute), choice.options[option.attribute]
        if value is not None and option.name not in given and _shown(value) != _shown(used):
            yield f"has {option.attribute} {_shown(value)}, but {_shown(used)} is in force, from another stage"
    if request.iterations not in (0, choice.iterations) and not config.iterations:
        yield f"has {_ITERATIONS} {request.iterations}, but {choice.iterations or -1} is in force, from another stage"


def _unmet_by_config(config: PhysXConfig, solver: Solver) -> Iterator[str]:
    own = {option.name for option in solver.options}
    if idle := [name for name in config.solver_options or () if name not in own]:
        yield f"the solver {solver.name!r} runs, so these solver_options of another are ignored: {', '.join(idle)}"
    if not solver.iterations and config.iterations and config.iterations < (config.substeps or 0):
        yield f"iterations bounds the substeps of {solver.name!r}, but substeps={config.substeps} is in force"


def _shown(value: OptionValue) -> str:
    """As the kernels get it, so that a stage's float32 equals the default that it was rounded from."""
    return str(np.float32(value)) if isinstance(value, float) else str(value).lower()
