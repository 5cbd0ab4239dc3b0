"""What a solver gets beside the model: its settings, and the sizes of its workspace."""

from collections.abc import Mapping

import numpy as np

from ovphysx.kernels.solvers import Solver
from ovphysx.kernels.tiling import Tiling
from ovphysx.model.table import Column
from ovphysx.tensors.schema import Record
from ovphysx.tensors.storage import dtype_of


def settings_buffers(solver: Solver, authored: Mapping[str, float | bool | str], iterations: int) -> dict[str, Column]:
    """`authored` are values by their attributes' names. With 0 `iterations`, the solver takes its own number."""
    words = {each.member: each.word(authored.get(each.attribute, each.default)) for each in solver.options}
    return _one_row(solver, "settings", words | {"iterations": iterations or solver.iterations})


def workspace(
    solver: Solver, room: Mapping[str, int], tiling: Tiling, capacities: Column
) -> tuple[dict[str, Column], dict[str, int]]:
    """The buffer that tells the kernels its layout, and the sizes of its domains."""
    if solver.room is None:
        return {}, {}
    counts = {**room, "pair": int(capacities.max(initial=0))}
    return _one_row(solver, "room", counts), {f"{item}_room": tiling.world_lanes * n for item, n in counts.items()}


def _one_row(solver: Solver, name: str, members: Mapping[str, float]) -> dict[str, Column]:
    return {
        field.name: np.array([tuple(members[each] for each, *_ in field.element.members)], dtype_of(field.element))
        for field in solver.library.fields
        if field.name == name and isinstance(field.element, Record)
    }
