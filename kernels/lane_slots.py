"""Robots are SIMD lanes: which worlds should share a tile for that, and which lane slot each robot gets."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..tensors.fields import BLOCK
from ..tensors.storage import host_rows

Ints = NDArray[np.integer[Any]]
_LARGEST_LANE = 128  # in shapes or bodies: a larger world is mostly other work, and needs less company


@dataclass(frozen=True)
class Robots:
    first: Ints  # of each world, with one more entry for the end
    topologies: Ints
    topology_words: Ints


class LaneSlots(NamedTuple):
    blocks: NDArray[np.void]
    slot_robots: Ints  # [blocks, BLOCK]: the robots
    lane_slots: Ints  # of each robot
    first_block: Ints  # of each tile, with one more entry for the end
    words: Ints  # that each tile needs


def may_start_tile(robots: Robots, sizes: Ints, lanes: int) -> NDArray[np.bool_]:
    """For each world, whether the robots of those before it fill whole batches of `lanes`, a power of two."""
    count, topologies = len(sizes), max(len(robots.topology_words), 1)
    worlds = np.repeat(np.arange(count), np.diff(robots.first))
    kinds, alike = np.unique(worlds * topologies + robots.topologies, return_counts=True)
    filled = np.full(count, lanes)
    np.minimum.at(filled, kinds // topologies, np.where(alike < lanes, np.gcd(alike, lanes), lanes))
    by_size = 2 ** np.ceil(np.log2(np.maximum(sizes / _LARGEST_LANE, 1))).astype(np.int64)
    filled = np.minimum(np.maximum(filled, by_size), lanes) * (np.diff(robots.first) > 0)
    batch = (np.cumsum(filled) - filled) // lanes
    return np.asarray(np.r_[True, (np.diff(batch) != 0) | (filled[1:] + filled[:-1] == 0)])


def assign_lanes(robots: Robots, tiles: Ints, tile_count: int) -> LaneSlots:
    """Groups each tile's robots by topology, given the tile of each."""
    order = np.lexsort((robots.topologies, tiles))
    kinds = (tiles * len(robots.topology_words) + robots.topologies)[order]
    places = (np.arange(len(order)) - np.searchsorted(kinds, kinds)) % BLOCK
    block, leaders = np.cumsum(places == 0) - 1, order[places == 0]
    lane_slots, slot_robots = np.zeros(len(order), np.int64), np.repeat(leaders[:, None], BLOCK, axis=1)
    lane_slots[order], slot_robots[block, places] = block * BLOCK + places, order

    blocks = host_rows("robot_block", len(leaders))
    blocks["topology"], blocks["count"] = robots.topologies[leaders], np.bincount(block)
    blocks["words"] = robots.topology_words[blocks["topology"]]
    first_block = np.searchsorted(tiles[leaders], np.arange(tile_count + 1))
    first_word = np.r_[0, np.cumsum(blocks["words"], dtype=np.int64)]
    blocks["first_word"] = first_word[:-1] - first_word[first_block[tiles[leaders]]]
    return LaneSlots(blocks, slot_robots, lane_slots, first_block, np.diff(first_word[first_block]))
