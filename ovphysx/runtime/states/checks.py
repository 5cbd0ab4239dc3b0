"""Whether a snapshot suits the worlds that are to take it."""

import numpy as np

from ovphysx.description import ShapeKind
from ovphysx.model.table import Column, runs, starts
from ovphysx.runtime.states.atlas import Atlas
from ovphysx.runtime.states.contacts import PARTNER, listed
from ovphysx.runtime.states.contents import Contents, Outline, column_of
from ovphysx.runtime.states.fingerprint import ASPECTS
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.flags import BodyFlag

_COUNTED = {
    "body": "bodies",
    "shape": "shapes",
    "robot": "articulations",
    "dof": "degrees of freedom",
    "joint": "joints",
    "joint_row": "joint coordinates",
}
_SHARING = (
    ". Static and kinematic colliders are shared unless they are in a subtree given to clone or assign_worlds,"
    " also in a scene of one world"
)


def check_alike(atlas: Atlas, outline: Outline, sources: Column, targets: Column) -> None:
    """The last pair may be that of the shared bodies."""
    if outline.solver is not atlas.solver:
        raise PhysXValueError(
            f"the state is from the solver {outline.solver.name!r}, and this scene has {atlas.solver.name!r}"
        )
    sources = np.broadcast_to(sources, targets.shape)
    own = targets < atlas.world_count
    differs = np.zeros((len(targets), len(ASPECTS)), bool)
    differs[own] = outline.fingerprints[sources[own]] != atlas.fingerprints[targets[own]]
    # Equal fingerprints imply equal counts, but memory is not to be safe on a file's word.
    counts = {name: (outline.counts[of][sources], atlas.owned[of].counts[targets]) for of, name in _COUNTED.items()}
    unlike = differs.any(axis=1) | np.any([theirs != ours for theirs, ours in counts.values()], axis=0)
    if not unlike.any():
        return
    pair = unlike.argmax()
    if not own[pair]:
        raise PhysXValueError("the state is from a different scene: it has other shared bodies")
    aspects = [aspect.replace("_", " ") for aspect, found in zip(ASPECTS, differs[pair], strict=True) if found]
    numbers = [f"{a[pair]} {name} against {b[pair]}" for name, (a, b) in counts.items() if a[pair] != b[pair]]
    raise PhysXValueError(
        f"the state is from a different scene: its world {outline.worlds[sources[pair]]} and world {targets[pair]} "
        f"here differ in their {', '.join(aspects) or 'sizes'}"
        + (f" ({', '.join(numbers)})" if numbers else "")
        + (_SHARING if "shared colliders" in aspects and "shapes" in aspects else "")
    )


def check_fit(atlas: Atlas, contents: Contents, sources: Column, targets: Column) -> None:
    """What a file must get right, but only the scene can tell. The worlds are alike, and the contents on the host."""
    sources, examples = np.unique(sources, return_index=True)
    outline, arrays, layout, targets = contents.outline, contents.arrays, atlas.layout, targets[examples]

    def require(holds: Column, what: str) -> None:
        if not holds.all():
            raise PhysXValueError(f"the state's file is damaged: {what}")

    flags = arrays["body_flags"][runs(outline.first["body"][sources], outline.counts["body"][sources]), 0]
    kinds = layout.flags[atlas.owned["body"].rows_of(targets)]
    require((kinds & BodyFlag.LINK == 0) | (flags & (BodyFlag.ASLEEP | BodyFlag.DISABLED) == 0), "a link is not active")
    require((kinds & BodyFlag.KINEMATIC == 0) | (flags & BodyFlag.ASLEEP == 0), "a kinematic body is asleep")

    shape_counts, counts = outline.counts["shape"][sources], contents.contact_counts
    require(counts[sources] <= np.append(layout.most_pairs(), 0)[targets], "it has more contacts than can exist")
    heads = arrays["first_contact"][runs(outline.first["shape"][sources], shape_counts), 0]
    owners, rows = listed(heads, np.repeat(starts(counts)[sources], shape_counts), arrays["contact"])
    partners, parts = (arrays["contact"][rows, at].astype(int) for at in (PARTNER, column_of("contact", "part")))
    first = layout.first_shape[np.repeat(targets, shape_counts)[owners]]
    shapes = np.where(partners < 0, layout.first_shape[-2] - 1 - partners, first + partners)
    require(shapes < layout.first_shape[-1], "a contact is with a shared shape that does not exist")
    require((parts == 0) | (atlas.shape_kinds[shapes] == ShapeKind.MESH), "a contact is with a part of what is no mesh")
