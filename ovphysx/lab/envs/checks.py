"""Checks of what goes into a task's environment, and of what the task's own methods give."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovphysx import arguments
from ovphysx.lab.arenas import Array
from ovphysx.lab.envs.trees import leaves
from ovphysx.tensors import foreign
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.storage import Memory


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
    """Check the shape, and the values only if they are on the host."""
    if actions.shape != shape:
        raise PhysXValueError(f"actions has shape {tuple(actions.shape)}, but must have {shape}")
    if foreign.on_host(actions) and not np.isfinite(actions).all():
        row, column = np.argwhere(~np.isfinite(actions))[0]
        raise PhysXValueError(f"actions must be finite, but that of environment {row} holds {actions[row, column]}")


def observations(xp: Any, found: Any, space: Any, call: str) -> Array:
    """Return a checked copy for a batched space."""
    if not (boxes := getattr(space, "spaces", None)):
        return copied(xp, found, space.shape, space.dtype, f"{call}'s result")
    if not isinstance(found, Mapping) or found.keys() != boxes.keys():
        raise PhysXValueError(f"{call} must return a dict of {', '.join(boxes)}")
    return {key: copied(xp, found[key], box.shape, box.dtype, f"{call}'s {key!r}") for key, box in boxes.items()}


def copied(xp: Any, values: Any, shape: tuple[int, ...], dtype: Any, name: str) -> Array:
    """Check and copy a task's array, which the task may keep or may have from a view."""
    if not isinstance(values, xp.ndarray) or values.shape != shape:
        found = f"one of {values.shape}" if isinstance(values, xp.ndarray) else f"a {type(values).__name__}"
        raise PhysXValueError(f"{name} must be an array of xp of shape {shape}, not {found}")
    if values.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
        raise PhysXValueError(f"{name} must hold {np.dtype(dtype)}, not {values.dtype}")
    return values.astype(dtype, order="C")


def made_finite(xp: Any, tree: Any) -> Array:
    """Zero what is not finite, in place, and return which environments had none of that."""
    is_valid = xp.ones(len(next(leaves(tree))), bool)
    for values in (values for values in leaves(tree) if values.dtype.kind == "f"):
        is_finite = xp.isfinite(values)
        if xp is not np or not is_finite.all():
            is_valid &= is_finite.reshape(len(values), -1).all(axis=1)
            values[...] = xp.where(is_finite, values, np.float32(0))
    return is_valid
