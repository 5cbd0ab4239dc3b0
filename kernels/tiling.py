"""Cuts the worlds into tiles, and gives robots lane slots and tiles scratch. No result depends on any of it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..tensors.fields import BLOCK
from ..tensors.storage import host_rows

Ints = NDArray[np.integer[Any]]
_WIDEST = 16  # lanes of a CPU
_PARTICLES_PER_SHAPE = 2  # that count for as much in the size of a world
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


class Policy(NamedTuple):
    tile_size: int  # in shapes or bodies
    wide_size: int  # a larger world is worked on by all threads together
    workers: int  # how many tiles are under way at once; 0 if all of them may be
    robot_lanes: int  # a tile takes alike robots in multiples of this, even if that makes it larger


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
    first_free_body: Ints  # counting only the bodies that are not links
    first_joint: Ints
    joint_colors: Ints  # of each joint
    robots: Robots
    has_tree: NDArray[np.bool_]  # the shared shapes' too
    shared_bodies: tuple[int, int]  # a range of world 0's bodies that holds them all
    deforming: dict[str, Ints]  # the first of the particles, the elements and the patches

    def sizes(self) -> Ints:
        rigid = np.maximum(np.diff(self.first_body), np.diff(self.first_shape)[:-1])
        return np.asarray(np.maximum(rigid + np.diff(self.deforming["particle"]) // _PARTICLES_PER_SHAPE, 1))


@dataclass(frozen=True)
class Tiling:
    buffers: dict[str, NDArray[Any]]  # the fields that hold the schedule
    lane_slots: Ints  # of each robot
    tiles: Ints  # of each world
    shared: Group
    narrow: Group
    wide: Group
    per_worker: tuple[int, ...]  # of each domain of scratch, in the order of a TileSpan
    domains: dict[str, int]
    world_lanes: int  # how many worlds may be in the lanes of all threads at once


def plan_tiles(worlds: Worlds, policy: Policy) -> Tiling:
    sizes = worlds.sizes()
    count, is_wide = len(sizes), sizes > policy.wide_size
    cuts = np.flatnonzero(may_start_tile(worlds.robots, sizes, policy.robot_lanes))
    is_start = np.r_[True, is_wide[1:] | is_wide[:-1]]
    is_start[cuts[1:]] |= np.diff((np.cumsum(sizes) - sizes)[cuts] // policy.tile_size) != 0
    starts = np.flatnonzero(is_start)
    order = np.argsort(is_wide[starts], kind="stable")
    first, end = np.r_[count, starts[order]], np.r_[count + 1, np.r_[starts[1:], count][order]]
    narrow_count = int((~is_wide[starts]).sum())

    tiles = host_rows("tile", len(first))
    tiles["first_world"], tiles["end_world"] = first, end
    tiles["first_shape"], tiles["end_shape"] = worlds.first_shape[first], worlds.first_shape[end]
    tiles["first_body"][0], tiles["end_body"][0] = worlds.shared_bodies
    own = tiles[1:]
    for item, firsts in (("body", worlds.first_body), ("robot", worlds.robots.first), ("joint", worlds.first_joint)):
        own[f"first_{item}"], own[f"end_{item}"] = firsts[first[1:]], firsts[end[1:]]
    own["first_free_body"] = worlds.first_free_body[first[1:]]
    own["free_bodies"] = worlds.first_free_body[end[1:]] - own["first_free_body"]
    own["first_contact"] = worlds.first_contact[first[1:]]
    own["contact_capacity"] = worlds.first_contact[end[1:]] - own["first_contact"]
    leaves = np.where(worlds.has_tree, np.diff(worlds.first_shape), 0)
    tiles["tree_leaves"] = np.r_[leaves[-1], np.maximum.reduceat(leaves[:-1], starts)[order]]

    rank = np.cumsum(is_start) - 1  # of each world's tile, before the wide ones were put last
    place = np.argsort(order)
    assignment = assign_lanes(worlds.robots, np.repeat(place[rank], np.diff(worlds.robots.first)), len(own))
    own["first_block"], own["end_block"] = assignment.first_block[:-1], assignment.first_block[1:]
    joint_ranks = np.repeat(rank, np.diff(worlds.first_joint))
    np.maximum.at(own["joint_colors"], place[joint_ranks], worlds.joint_colors + 1)

    shared_shapes = int(worlds.first_shape[-1] - worlds.first_shape[-2])
    needs = {"robot_word": assignment.words}
    needs |= {f"moving_{item}": firsts[end[1:]] - firsts[first[1:]] for item, firsts in worlds.deforming.items()}
    domains, per_worker = _place_scratch(tiles, narrow_count, shared_shapes, needs, policy.workers)
    return Tiling(
        {
            "tile": tiles,
            "robot_block": assignment.blocks,
            "slot_robot": assignment.slot_robots,
            "joint_order": np.lexsort((worlds.joint_colors, joint_ranks)),
        },
        assignment.lane_slots,
        1 + place[rank],
        Group(0, 1, shared_shapes > policy.wide_size),
        Group(1, narrow_count, False),
        Group(1 + narrow_count, len(own) - narrow_count, True),
        per_worker,
        domains,
        _WIDEST * policy.workers if policy.workers else -(-count // BLOCK) * BLOCK,
    )


def _place_scratch(
    tiles: NDArray[np.void], narrow_count: int, shared_shapes: int, other_needs: dict[str, Ints], workers: int
) -> tuple[dict[str, int], tuple[int, ...]]:
    """Fills in where each tile's starts. Returns the sizes of its domains, and the strides between workers."""
    own = tiles[1:]
    needs = {
        "node": _padded(own["end_body"] - own["first_body"]),
        "placed": _padded(own["end_shape"] - own["first_shape"]),
        "pair": _padded(own["contact_capacity"]),
        **other_needs,
    }
    domains, per_worker = {"slot": workers or len(tiles)}, []
    for domain, need in needs.items():
        base = int(_padded(np.array(shared_shapes))) if domain == "placed" else 0
        stride = int(need[:narrow_count].max(initial=0))
        own[f"first_{domain}"] = base + (0 if workers else np.cumsum(need) - need)
        busy = workers if narrow_count > 1 else 1
        domains[domain] = base + int(max(busy * stride, need.max()) if workers else need.sum())
        per_worker.append(stride)
    tiles["slot"] = 0 if workers else np.arange(len(tiles))
    return domains, tuple(per_worker)


def _padded(counts: Ints) -> Ints:
    """With a spare block, which also holds the bins of the colours that a few pairs may have kept."""
    return (counts.astype(np.int64) + 2 * BLOCK - 1) // BLOCK * BLOCK
