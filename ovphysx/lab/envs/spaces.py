"""Gymnasium's spaces from the sizes and ranges that a task declares. Gymnasium is imported only once it is needed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ovphysx import arguments
from ovphysx.tensors.errors import PhysXValueError

GREATEST = float(np.finfo(np.float32).max)


def action_box(size: int, bounds: Any, owner: str) -> Any:
    from gymnasium.spaces import Box

    try:
        low, high = (np.broadcast_to(np.array(bound, np.float32), size).copy() for bound in bounds)
    except (TypeError, ValueError):
        low = high = np.zeros(1, np.float32)
    if not (low < high).all():
        raise PhysXValueError(
            f"{owner}.action_range must be a lower and a higher number, or two lists of {size}, not {bounds!r}"
        )
    return Box(low, high, (size,), np.float32)


def observation_space(size: Any, name: str) -> Any:
    from gymnasium.spaces import Box, Dict

    def box(one: Any, name: str) -> Any:
        if isinstance(one, Box):
            return one
        return Box(-np.inf, np.inf, (arguments.count(one, name, least=1),), np.float32)

    if isinstance(size, Mapping) and size:
        return Dict([(key, box(one, f"{name}[{key!r}]")) for key, one in size.items()])  # a list keeps its order
    return box(size, name)


def box_like(values: Any) -> Any:
    """The space of one row of a batch: of an image, or of unbounded numbers."""
    from gymnasium.spaces import Box

    if values.dtype == np.uint8:
        return Box(0, 255, values.shape[1:], np.uint8)
    return Box(-np.inf, np.inf, values.shape[1:], np.float32)


def batched(space: Any, count: int) -> Any:
    from gymnasium.vector.utils import batch_space

    return batch_space(space, count)


def zeros(xp: Any, space: Any) -> Any:
    if boxes := getattr(space, "spaces", None):
        return {name: zeros(xp, box) for name, box in boxes.items()}
    return xp.zeros(space.shape, space.dtype)
