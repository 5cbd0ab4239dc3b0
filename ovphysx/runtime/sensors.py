"""Which contacts are asked for, as the tables that kernels/queries/sensors.cuh reads."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np

from ovphysx import arguments
from ovphysx.engine import Engine
from ovphysx.model.buffers.layout import Layout
from ovphysx.model.table import Column, starts
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError, warn
from ovphysx.tensors.patterns import compile_pattern
from ovphysx.tensors.storage import Array, new_array

POINT = np.dtype(
    [
        ("force", "f4"),
        ("position", "f4", 3),
        ("normal", "f4", 3),
        ("separation", "f4"),
        ("friction", "f4", 3),
        ("duration", "f4"),
        ("shape", "i4"),
        ("other", "i4"),
    ]
)
_MOST_CELLS = 2**28


class Listing(NamedTuple):
    points: Array  # [n, words of a POINT]
    counts: Array
    starts: Array


def points_on(engine: Engine, shapes: Column) -> Column:
    """Download the `POINT`s of all contacts that involve a masked shape, world by world."""
    memory = engine.storage.memory
    with memory.active():
        tables = None, None, None, memory.xp.asarray(starts(shapes).astype(np.int32)), None, 0, None
        listing = _listed_points(engine, tables, engine.structure.world_count)
        return np.array(memory.to_host(listing.points)).view(POINT)[:, 0]


def _listed_points(engine: Engine, tables: tuple[Array | int | None, ...], cells: int) -> Listing:
    """List contact points. Counting them first makes this wait for the device."""
    memory, request = engine.storage.memory, (*tables, 0, None, None)
    counts = new_array(memory, (cells,), np.dtype(np.int32))
    engine.accept_writes()
    engine.serve("list_points", *request, counts, None)
    firsts = counts.cumsum().astype(np.int32) - counts
    points = new_array(memory, (int(counts.sum()), POINT.itemsize // 4), np.dtype(np.float32))
    if len(points):
        engine.serve("list_points", *request, firsts.copy(), points)
    return Listing(points, counts, firsts)


class Sensors:
    """Sensors come pattern by pattern. A filter stands for all its matches in the sensor's world, unless paired."""

    def __init__(self, engine: Engine, sensor_patterns: Any, filter_patterns: Any, filters_per_sensor: Any) -> None:
        layout = self._layout = engine.layout
        patterns = _patterns(sensor_patterns, "sensor_patterns")
        filters = [] if filter_patterns is None else _patterns(filter_patterns, "filter_patterns")
        self.columns = arguments.count(filters_per_sensor, "filters_per_sensor") or len(filters)
        if len(filters) not in (self.columns, self.columns * len(patterns)):
            raise PhysXValueError(
                f"filter_patterns has {len(filters)} entries, but must have {self.columns} (filters_per_sensor), "
                f"or that many for each of the {len(patterns)} sensor patterns"
            )
        groups = [engine.directory.bodies(pattern) for pattern in patterns]
        self._patterns = list(dict.fromkeys(filters))
        members = self._members = [engine.directory.colliders(pattern) for pattern in self._patterns]
        bodies = np.concatenate([np.zeros(0, int), *groups])
        if len(bodies) * self.columns > _MOST_CELLS:
            raise PhysXValueError(f"{len(bodies)} sensors of {self.columns} filters each are more than {_MOST_CELLS}")
        for pattern in (pattern for pattern, rows in zip(patterns, groups, strict=True) if not len(rows)):
            warn(f"the sensor pattern {pattern!r} matches no rigid body")
        for pattern in (pattern for pattern, rows in zip(self._patterns, members, strict=True) if not len(rows)):
            warn(f"the filter pattern {pattern!r} matches no collider")

        self.paths: Column = layout.paths[bodies]
        self._worlds = layout.worlds[bodies]
        numbers = {pattern: number for number, pattern in enumerate(self._patterns)}
        of_groups = np.resize(np.array([numbers[name] for name in filters], np.int32), (len(groups), self.columns))
        self._filters = np.repeat(of_groups, [len(rows) for rows in groups], axis=0)
        first, following, start = np.full(len(layout.paths), -1, np.int32), np.zeros(len(bodies), np.int32), 0
        for rows in groups:
            following[start : start + len(rows)], first[rows] = first[rows], start + np.arange(len(rows))
            start += len(rows)
        upload, shapes = engine.storage.memory.xp.asarray, len(layout.shape_paths)
        tables = first, following, self._filters, *_filters_by_shape(members, shapes)
        self._pairs = paired(layout, groups, of_groups, self._patterns, members)
        ranges = upload(shape_ranges(self._pairs, len(bodies), self.columns, shapes)) if self._pairs else None
        self._tables = *map(upload, tables), self.columns, ranges

    def sum_forces(self, engine: Engine, of_friction: bool, net: Array | None, matrix: Array | None) -> None:
        engine.accept_writes()
        if len(self.paths):
            engine.serve("sum_forces", *self._tables, of_friction, net, matrix)

    def list_points(self, engine: Engine) -> Listing:
        return _listed_points(engine, self._tables, len(self.paths) * self.columns)

    def filter_paths(self) -> list[list[str]]:
        layout, shared = self._layout, len(self._layout.dynamic_shapes)
        names = np.where(layout.shape_bodies >= 0, np.append(layout.paths, "")[layout.shape_bodies], layout.shape_paths)
        seen: dict[tuple[int, int], set[str]] = {}
        for number, shapes in enumerate(self._members):
            for shape in shapes:
                seen.setdefault((number, layout.shape_worlds[shape]), set()).add(names[shape])

        def name(number: int, world: int) -> str:
            own, common = seen.get((number, world), set()), seen.get((number, shared), set())
            return str(min(own or common)) if len(own) + len(common) == 1 else self._patterns[number]

        rows = [[name(number, world) for number in row] for row, world in zip(self._filters, self._worlds, strict=True)]
        for (sensor, column), match in self._pairs.items():
            rows[sensor][column] = match.path
        return rows


def _filters_by_shape(members: list[Column], shape_count: int) -> tuple[Column, Column]:
    """Invert the filters' shape lists into CSR form: each shape's start, and the filters in order."""
    shapes = np.concatenate([np.zeros(0, int), *members])
    filters = np.repeat(np.arange(len(members), dtype=np.int32), [len(rows) for rows in members])
    first = starts(np.bincount(shapes, minlength=shape_count))
    return first.astype(np.int32), filters[np.argsort(shapes, kind="stable")]


def _patterns(patterns: Any, argument: str) -> list[str]:
    try:
        listed = [patterns] if isinstance(patterns, str) else list(patterns)
    except TypeError:
        listed = [patterns]
    if not all(isinstance(pattern, str) for pattern in listed):
        raise PhysXTypeError(f"{argument} must be a pattern or a list of them, not {patterns!r}")
    return listed


class Match(NamedTuple):
    """A body, a collider or a prim above static colliders, as the rows from its first shape to past its last."""

    path: str
    begin: int
    end: int


Pairs = dict[tuple[int, int], Match]  # by sensor and column


def paired(
    layout: Layout, groups: Sequence[Column], filters: Column, patterns: Sequence[str], members: Sequence[Column]
) -> Pairs:
    """Pair sensor i with match i of a filter, where a world has as many of one as of the other.

    `groups` has each sensor pattern's bodies, and `filters` its row of indices into `patterns` and `members`.
    """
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
    """Sort bodies as sensors are sorted, since a parent's collider may follow its child's in the stage."""
    are_bodies = all(layout.shape_bodies[match.begin] >= 0 for match in matches)
    return sorted(matches, key=lambda match: (layout.shape_bodies if are_bodies else layout.shape_order)[match.begin])
