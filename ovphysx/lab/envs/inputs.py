"""Checks of what `reset` and `step` are given."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovphysx import arguments
from ovphysx.tensors import foreign
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.storage import Array, Memory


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
    """Their values only if they are on the host."""
    if actions.shape != shape:
        raise PhysXValueError(f"actions has shape {tuple(actions.shape)}, but must have {shape}")
    if foreign.on_host(actions) and not np.isfinite(actions).all():
        row, column = np.argwhere(~np.isfinite(actions))[0]
        raise PhysXValueError(f"actions must be finite, but that of environment {row} holds {actions[row, column]}")
