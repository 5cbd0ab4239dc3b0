"""The rows of a binding: the bodies, robots, mechanisms, deformables or colliders that a pattern or paths name."""

from functools import cached_property
from typing import Any

import numpy as np

from ovphysx.model.buffers.layout import Layout
from ovphysx.model.paths import lineage, names_in, rows_of
from ovphysx.model.table import Column, Lookup
from ovphysx.tensors.patterns import Matcher, compile_pattern, literal_names


class Directory:
    """Searches one layout. Many searches for a few rows each cost what they find, and not what there is."""

    def __init__(self, layout: Layout) -> None:
        self._layout, paths, robots = layout, layout.paths, layout.robots

        def names_of_robot(row: int) -> set[str]:
            links = robots.links[row]
            return set(names_in("".join([robots.paths[row], *paths[links[links >= 0]]])))

        self._bodies, self._shapes, self._robots = Lookup(names_in), Lookup(names_in), Lookup(names_of_robot)
        self._robot_numbers = np.arange(len(robots.paths))

    @cached_property
    def body_rows(self) -> dict[str, int]:
        return dict(zip(self._layout.paths, range(len(self._layout.paths)), strict=True))

    @cached_property
    def _robot_rows(self) -> dict[str, int]:
        robots, is_link = self._layout.robots, self._layout.robots.links >= 0
        owners = np.concatenate([self._robot_numbers, np.nonzero(is_link)[0]])
        return dict(zip([*robots.paths, *self._layout.paths[robots.links[is_link]]], owners.tolist(), strict=True))

    def bodies(self, pattern: str | None, prim_paths: Any = None) -> Column:
        if pattern is None:
            return rows_of(prim_paths, self.body_rows, "a rigid body")
        test, paths = compile_pattern(pattern), self._layout.paths
        return self._bodies.find(paths, lambda rows: _matches(test, paths[rows]), [literal_names(pattern)])

    def robots(self, pattern: str | None, prim_paths: Any = None) -> Column:
        """Returns each matching robot once, whether its root prim is named or any number of its links."""
        if pattern is None:
            named = rows_of(prim_paths, self._robot_rows, "an articulation's root prim or link")
            return np.asarray(named[np.sort(np.unique(named, return_index=True)[1])])
        test, layout = compile_pattern(pattern), self._layout

        def is_matched(rows: Column) -> Column:
            found = _matches(test, layout.robots.paths[rows])
            for links in layout.robots.links[rows].T:  # a link at a time, so that a robot is dropped at its first match
                asked = ~found & (links >= 0)
                found[asked] = _matches(test, layout.paths[links[asked]])
            return found

        return self._robots.find(self._robot_numbers, is_matched, [literal_names(pattern)])

    def mechanisms(self, pattern: str | None, prim_paths: Any = None) -> Column:
        """Returns each matching mechanism once, whether its own prim is named, or a member, or a member's robot.

        A pattern that names none of these may name a prim above them, such as the root prim of their file.
        """
        placed, owners = self._layout.mechanisms, self._layout.mechanisms.owners("member_slot")
        has_tensors = np.array([any(outline) for outline in placed.outlines], bool)[placed.type_index]
        names = np.concatenate(
            [
                np.append(self._layout.paths, "")[placed.bodies],
                np.append(self._layout.robots.paths, "")[placed.robots],
                placed.paths,
            ]
        )
        owners = np.concatenate([owners, owners, np.arange(len(placed.paths))])
        listed = (names != "") & has_tensors[owners]
        known = dict(zip(names[listed], owners[listed].tolist(), strict=True))
        if pattern is None:
            named = rows_of(prim_paths, known, "the root prim of a file with actuators, sensors or equalities")
            return np.asarray(named[np.sort(np.unique(named, return_index=True)[1])])
        test = compile_pattern(pattern)
        found = _matches(test, placed.paths) & has_tensors
        others = np.array([name for name, owner in known.items() if not found[owner]], object)
        found[[known[name] for name in others[_matches(test, others)]]] = True
        if not found.any():
            found = np.array([any(test(lineage(path))) for path in placed.paths], bool) & has_tensors
        return np.flatnonzero(found)

    def deformables(self, pattern: str | None, prim_paths: Any = None) -> Column:
        """One matches through its own prim or its body's, and a pattern also through any prim above those."""
        placed = self._layout.deformables
        if pattern is not None:
            test = compile_pattern(pattern)
            return np.flatnonzero([any(test(lineage(path))) for path in placed.paths])
        bodies = [
            placed.types[kind].body_above(path) for path, kind in zip(placed.paths, placed.type_index, strict=True)
        ]
        known = {path: row for names in (bodies, placed.paths) for row, path in enumerate(names)}
        named = rows_of(prim_paths, known, "a deformable")
        return np.asarray(named[np.sort(np.unique(named, return_index=True)[1])])

    def colliders(self, pattern: str) -> Column:
        """Rows of the shapes. One matches through its body too, and a static one through any prim above it."""
        test, layout = compile_pattern(pattern), self._layout

        def is_matched(rows: Column) -> Column:
            paths, bodies = layout.shape_paths[rows], layout.shape_bodies[rows]
            found, is_static = _matches(test, paths), bodies < 0
            found[~is_static] |= _matches(test, layout.paths[bodies[~is_static]])
            found[is_static] |= np.array(
                [any(test(lineage(path.rpartition("/")[0]))) for path in paths[is_static]], bool
            )
            return found

        # A collider is at or below its body, so its path has all the names that matter.
        return self._shapes.find(layout.shape_paths, is_matched, [literal_names(pattern)])


def _matches(test: Matcher, paths: Column) -> Column:
    return np.fromiter(test(paths), bool, len(paths))
