"""Random numbers as a hash of counters, so that an environment's do not depend on the batch that it is in."""

import math
import sys
from collections.abc import Callable
from functools import cache
from hashlib import blake2b
from typing import Any

import numpy as np

from ovphysx.lab.arenas import Array
from ovphysx.tensors.errors import PhysXValueError

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = (np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)), (np.uint64(27), np.uint64(0x94D049BB133111EB))
_FLOAT_BITS = 24
_FLOAT_UNIT = np.float32(2.0**-_FLOAT_BITS)


def splitmix64(keys: Array, counters: Array) -> Array:
    """Output number `counters` of the SplitMix64 generators whose seeds are `keys`. Both are arrays of uint64."""
    return _splitmix64(keys, counters) if isinstance(keys, np.ndarray) else _fused(_splitmix64)(keys, counters)


def uniform(xp: Any, keys: Array, first: int, shape: tuple[int, ...]) -> Array:
    """[B, *shape] float32 in [0, 1): the numbers of each key from `first` on."""
    counters = xp.arange(first, first + math.prod(shape), dtype=np.uint64)
    return (_fraction if xp is np else _fused(_fraction))(keys[:, None], counters).reshape(len(keys), *shape)


def coarse_uniform(xp: Any, keys: Array, first: int, shape: tuple[int, ...]) -> Array:
    """Likewise in (0, 1), but of 16 bits, so that one hash gives four. Sensor noise needs many, and no finer."""
    count = math.prod(shape)
    bits = splitmix64(keys[:, None], xp.arange(first, first + math.ceil(count / 4), dtype=np.uint64))
    fractions = bits.view(np.uint16)[:, :count].astype(np.float32)
    fractions += 0.5
    fractions *= 2.0**-16
    return fractions.reshape(len(keys), *shape)


@cache
def stream(name: str) -> int:
    """Where the counters start for the draws of something of this name, apart from all others."""
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest()) >> 2


def _splitmix64(keys: Array, counters: Array) -> Array:
    bits = keys + (counters + np.uint64(1)) * _GOLDEN
    for shift, factor in _MIXERS:
        bits = (bits ^ (bits >> shift)) * factor
    return bits ^ (bits >> np.uint64(31))


def _fraction(keys: Array, counters: Array) -> Array:
    return (_splitmix64(keys, counters) >> np.uint64(64 - _FLOAT_BITS)).astype(np.float32) * _FLOAT_UNIT


@cache
def _fused(function: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    """One kernel of CuPy's, in place of a dozen."""
    fused: Callable[[Array, Array], Array] = sys.modules["cupy"].fuse(function)
    return fused


def seeds(seed: Any, first: int, count: int) -> list[int | None]:
    """Return a seed for each environment. As in Gymnasium, an integer gives environment i that seed plus i."""
    if seed is None:
        return [None for _ in range(count)]
    is_list = isinstance(seed, list | tuple) or (isinstance(seed, np.ndarray) and seed.ndim == 1)
    if is_list and len(seed) != count:
        raise PhysXValueError(f"seed lists {len(seed)} seeds, but there are {count} environments")
    for one in seed if is_list else [seed]:
        if one is not None and (isinstance(one, bool) or not isinstance(one, int | np.integer) or not 0 <= one < 2**64):
            raise PhysXValueError(f"a seed must be None or an integer from 0 to 2**64 - 1, not {one!r}")
    if is_list:
        return [None if one is None else int(one) for one in seed]
    return [(int(seed) + first + index) % 2**64 for index in range(count)]
