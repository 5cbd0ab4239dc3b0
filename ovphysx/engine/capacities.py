"""How many pairs of shapes each world has room for."""

import numpy as np

from ovphysx.kernels.solvers import Solver
from ovphysx.model.buffers.layout import Layout
from ovphysx.model.buffers.packing import lasting_contacts
from ovphysx.model.model import Model
from ovphysx.model.table import Column
from ovphysx.tensors.errors import PhysXMemoryError
from ovphysx.tensors.fields import FIELD_PARTS, MOST_PAIRS
from ovphysx.tensors.flags import Feature
from ovphysx.tensors.storage import dtype_of

_PAIRS_PER_SHAPE = 4  # to start with
_HEADROOM = 1.5


def first_capacities(model: Model, layout: Layout, solver: Solver, per_world: int | None, spare_bytes: int) -> Column:
    """Room for every pair that there can be, if that takes no more than `spare_bytes`."""
    most = layout.most_pairs()
    fields = [each for each in solver.library.fields if each.domain in ("pair", "contact", "pair_room")]
    fields = [each for each in fields if each.needs != Feature.DYNAMIC_MESHES or layout.dynamic_meshes.any()]
    pair_bytes = sum(dtype_of(field.element).itemsize * int(field.width) for field in fields)
    usual = _PAIRS_PER_SHAPE * layout.dynamic_shapes + FIELD_PARTS * layout.dynamic_meshes
    wanted = per_world or (most if int(most.sum()) * pair_bytes <= spare_bytes else usual)
    carried = np.bincount(lasting_contacts(model.contacts, layout)["world"], minlength=model.world_count)
    return np.asarray(np.maximum(np.minimum(wanted, most), carried))


def may_run_out(capacities: Column, layout: Layout) -> bool:
    return bool((capacities < layout.most_pairs()).any())


def grown_capacities(old: Column, needed: Column, layout: Layout) -> Column:
    """Worlds of one size grow together: clones would otherwise overflow one by one."""
    if needed.max() > MOST_PAIRS:
        raise PhysXMemoryError(f"world {needed.argmax()} has more than {MOST_PAIRS:,} pairs of shapes that may touch")
    _, alike = np.unique(layout.dynamic_shapes, return_inverse=True)
    wanted = np.zeros(alike.max() + 1, np.int64)
    np.maximum.at(wanted, alike, np.where(needed > old, np.ceil(_HEADROOM * needed), 0).astype(np.int64))
    return np.asarray(np.maximum(old, np.minimum(wanted[alike], layout.most_pairs())))
