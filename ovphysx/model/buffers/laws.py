"""The table of contact laws. Row 0 is for shapes without one, the shapes' laws follow, and then those of pairs."""

import numpy as np

from ovphysx.description import ContactLaw
from ovphysx.model.table import Column, Table, distinct, starts
from ovphysx.tensors.flags import Feature
from ovphysx.tensors.storage import host_rows

_SAME_NAMES = (
    *("dimension", "priority", "friction_mode", "solmix", "solref", "solimp", "is_soft"),
    *("least_time", "pyramid_ratio", "inverse_weight", "margin"),
)


def law_buffers(shapes: Table) -> tuple[Column, Column]:
    """Returns each shape's row, and the rows."""
    index, laws, _ = _laws(shapes)
    rows = host_rows("contact_law", 1 + len(laws) + sum(len(law.pairs) for law in laws))
    if not laws:
        return index + 1, rows
    every = [*laws, *(pair for law in laws for _, pair in law.pairs)]
    filled, own = rows[1:], rows[1 : 1 + len(laws)]
    for name in _SAME_NAMES:
        filled[name] = [getattr(law, name) for law in every]
    frictions = np.transpose([law.friction for law in every])
    filled["sliding_friction"], filled["torsional_friction"], filled["rolling_friction"] = frictions
    # Copies of a shape have its path, and so are in its pairs.
    keys: dict[str, int] = {}
    paths = [*(law.path for law in laws), *(path for law in laws for path, _ in law.pairs)]
    filled["key"] = [keys.setdefault(path, len(keys)) for path in paths]
    own["loaded_friction"] = [law.loaded_friction for law in laws]
    own["reach"] = [law.reach for law in laws]
    own["linear"], own["angular"] = np.hsplit(np.array([law.surface_velocity for law in laws]), 2)
    own["pair_count"] = [len(law.pairs) for law in laws]
    own["first_pair"] = 1 + len(laws) + starts(own["pair_count"])[:-1]
    return index + 1, rows


def law_features(shapes: Table) -> Feature:
    """Geoms that differ only in their sliding friction mix as materials do, and need nothing."""
    _, laws, first = _laws(shapes)
    every = [*laws, *(pair for law in laws for _, pair in law.pairs)]
    softness = shapes["softness"][first]
    in_use = {
        Feature.CONTACT_LAWS: not all(law.is_ordinary for law in laws)
        or (shapes["surface"]["friction_mode"][first] != [law.friction_mode for law in laws]).any()
        or (softness["torsional_friction"] + softness["rolling_friction"]).any(),
        Feature.COMPLIANCE: any(law.is_soft for law in every),
        Feature.ROLLING_FRICTION: any(law.dimension > 3 for law in every),
        Feature.SURFACE_VELOCITY: any(any(law.surface_velocity) for law in laws),
    }
    return Feature(sum(feature for feature, used in in_use.items() if used))


def are_paired(shapes: Table, pairs: Column) -> Column:
    """Which of these pairs of shapes are explicit pairs."""
    index, laws, _ = _laws(shapes) if len(pairs) else (pairs, [], None)
    if not any(law.pairs for law in laws):
        return np.zeros(len(pairs), bool)
    kinds, of_pairs = np.unique((index[pairs] + 1) @ [len(laws) + 1, 1], return_inverse=True)
    ends = zip(*np.divmod(kinds, len(laws) + 1), strict=True)
    found = [bool(a and b) and laws[b - 1].path in dict(laws[a - 1].pairs) for a, b in ends]
    return np.asarray(np.array(found)[of_pairs])


def _laws(shapes: Table) -> tuple[Column, list[ContactLaw], Column]:
    """Each shape's place among the distinct laws or -1, those laws, and a shape that has each."""
    index, rows = np.full(len(shapes), -1), np.flatnonzero(shapes["law"])
    index[rows], laws = distinct(shapes["law"][rows])
    first = np.zeros(len(laws), int)
    first[index[rows]] = rows
    return index, laws, first
