"""Reads what a physics scene asks of the solver."""

from ovphysx.description import SolverRequest
from ovphysx.solver_options import all_options, checked_option, solvers_by_schema
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.node import Node


def read_solver_request(scene: Node | None) -> SolverRequest:
    """Every solver's options are checked, since the config may choose any of them."""
    if scene is None:
        return SolverRequest()
    solvers, values = solvers_by_schema(), scene.authored
    options = {
        each.attribute: checked_option(each, values[each.attribute], f"{scene.path}: {each.attribute}")
        for each in all_options()
        if each.attribute in values
    }
    scene.used.update(options)
    return SolverRequest(
        path=scene.path,
        solvers=tuple(solvers[schema] for schema in scene.schemas if schema in solvers),
        options=tuple(options.items()),
        iterations=max(scene[attributes.NEWTON_MAX_ITERATIONS], 0),
    )
