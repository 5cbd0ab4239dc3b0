"""Pairs sensor i with match i of a filter, where a world has as many of one as of the other."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np

from ovphysx.model.buffers.layout import Layout
from ovphysx.model.table import Column
from ovphysx.tensors.patterns import compile_pattern


class Match(NamedTuple):
    """A body, a collider or a prim above static colliders, as the rows from its first shape to past its last."""

    path: str
    begin: int
    end: int


Pairs = dict[tuple[int, int], Match]  # by sensor and column


def paired(
    layout: Layout, groups: Sequence[Column], filters: Column, patterns: Sequence[str], members: Sequence[Column]
) -> Pairs:
    """`groups` has each sensor pattern's bodies, and `filters` its row of indices into `patterns` and `members`."""
    pairs: Pairs = {}
    known: dict[int, dict[int, list[Match]]] = {}
    shared = len(layout.dynamic_shapes)
    for first, bodies, row in zip(accumulate(map(len, groups), initial=0), groups, filters, strict=False):
        worlds, starts, counts = np.unique(layout.worlds[bodies], return_index=True, return_counts=True)
        for world, start, count in np.column_stack([worlds, starts, counts])[counts > 1].tolist():
            for column, number in enumerate(row.tolist()):
                if "**" in patterns[number]:
                    continue
                if number not in known:
                    known[number] = _matches_by_world(layout, patterns[number], np.sort(members[number]))
                own, common = known[number][world], known[number][shared]
                if len(own) + len(common) != count:
                    continue
                matches = _in_stage_order(layout, own + common)
                # A body never touches itself, so a filter that names the sensors themselves means any of them.
                if (layout.shape_bodies[[match.begin for match in matches]] != bodies[start : start + count]).any():
                    pairs |= {(first + start + rank, column): match for rank, match in enumerate(matches)}
    return pairs


def shape_ranges(pairs: Pairs, sensors: int, columns: int, shapes: int) -> Column:
    """[sensors, columns, 2], as kernels/queries/sensors.cuh reads them."""
    ranges = np.tile(np.array([0, shapes], np.int32), (sensors, columns, 1))
    for cell, match in pairs.items():
        ranges[cell] = match.begin, match.end
    return ranges


def _matches_by_world(layout: Layout, pattern: str, shapes: Column) -> dict[int, list[Match]]:
    test = compile_pattern(pattern)

    def owner(shape: int) -> tuple[int, str]:
        path, body = layout.shape_paths[shape], layout.shape_bodies[shape]
        above = [layout.paths[body]] if body >= 0 else list(accumulate(path.split("/"), "{}/{}".format))[1:]
        return int(layout.shape_worlds[shape]), next(
            (p for p, hit in zip(above, test(above), strict=True) if hit), path
        )

    found = defaultdict(list)
    for (world, path), run in groupby(shapes.tolist(), owner):
        rows = list(run)
        found[world].append(Match(path, rows[0], rows[-1] + 1))
    return found


def _in_stage_order(layout: Layout, matches: list[Match]) -> list[Match]:
    """Bodies come as sensors do: a parent's collider may follow its child's in the stage."""
    are_bodies = all(layout.shape_bodies[match.begin] >= 0 for match in matches)
    return sorted(matches, key=lambda match: (layout.shape_bodies if are_bodies else layout.shape_order)[match.begin])
