"""Cuts the worlds into tiles and places each tile's scratch. This decides speed and memory, never a result."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..tensors.storage import host_rows

Ints = NDArray[np.integer[Any]]
_BLOCK = 32  # lane-major scratch comes in blocks of up to this many items


class Policy(NamedTuple):
    tile_size: int  # in shapes or bodies
    wide_size: int  # a larger world is worked on by all threads together
    workers: int  # how many tiles are under way at once; 0 if all of them may be


class Group(NamedTuple):
    first: int
    tiles: int
    wide: bool


@dataclass(frozen=True)
class Worlds:
    """Where each world starts, with one more entry for the end. Shapes have two more: the shared ones come last."""

    first_body: Ints
    first_shape: Ints
    first_contact: Ints
    has_tree: NDArray[np.bool_]  # the shared shapes' too
    shared_bodies: tuple[int, int]  # a range of world 0's bodies that holds them all

    def sizes(self) -> Ints:
        return np.maximum(np.maximum(np.diff(self.first_body), np.diff(self.first_shape)[:-1]), 1)


@dataclass(frozen=True)
class Tiling:
    tiles: NDArray[np.void]
    shared: Group
    narrow: Group
    wide: Group
    per_worker: tuple[int, int, int, int]  # nodes, placed shapes, pairs and robot words
    domains: dict[str, int]


def plan_tiles(worlds: Worlds, policy: Policy) -> Tiling:
    sizes = worlds.sizes()
    count, is_wide = len(sizes), sizes > policy.wide_size
    bucket = (np.cumsum(sizes) - sizes) // policy.tile_size
    starts = np.flatnonzero(np.r_[True, (np.diff(bucket) != 0) | is_wide[1:] | is_wide[:-1]])
    order = np.argsort(is_wide[starts], kind="stable")
    first, end = np.r_[count, starts[order]], np.r_[count + 1, np.r_[starts[1:], count][order]]
    narrow_count = int((~is_wide[starts]).sum())

    tiles = host_rows("tile", len(first))
    tiles["first_world"], tiles["end_world"] = first, end
    tiles["first_shape"], tiles["end_shape"] = worlds.first_shape[first], worlds.first_shape[end]
    tiles["first_body"][0], tiles["end_body"][0] = worlds.shared_bodies
    own = tiles[1:]
    own["first_body"], own["end_body"] = worlds.first_body[first[1:]], worlds.first_body[end[1:]]
    own["first_contact"] = worlds.first_contact[first[1:]]
    own["contact_capacity"] = worlds.first_contact[end[1:]] - own["first_contact"]
    leaves = np.where(worlds.has_tree, np.diff(worlds.first_shape), 0)
    tiles["tree_leaves"] = np.r_[leaves[-1], np.maximum.reduceat(leaves[:-1], starts)[order]]

    shared_shapes = int(worlds.first_shape[-1] - worlds.first_shape[-2])
    needs = {
        "node": own["end_body"] - own["first_body"],
        "placed": own["end_shape"] - own["first_shape"],
        "pair": own["contact_capacity"],
    }
    domains, per_worker = {"tile": len(tiles), "slot": policy.workers or len(tiles)}, []
    for domain, need in needs.items():
        padded = _padded(need)
        base = int(_padded(np.array(shared_shapes))) if domain == "placed" else 0
        stride = int(padded[:narrow_count].max(initial=0))
        own[f"first_{domain}"] = base + (0 if policy.workers else np.cumsum(padded) - padded)
        domains[domain] = base + int(
            max((policy.workers if narrow_count > 1 else 1) * stride, padded.max()) if policy.workers else padded.sum()
        )
        per_worker.append(stride)
    tiles["slot"] = 0 if policy.workers else np.arange(len(tiles))
    return Tiling(
        tiles,
        Group(0, 1, shared_shapes > policy.wide_size),
        Group(1, narrow_count, False),
        Group(1 + narrow_count, len(own) - narrow_count, True),
        (per_worker[0], per_worker[1], per_worker[2], 0),
        domains,
    )


def _padded(counts: Ints) -> Ints:
    """With a spare block, which also holds the bins of the colours that a few pairs may have kept."""
    return (counts.astype(np.int64) + 2 * _BLOCK - 1) // _BLOCK * _BLOCK
