"""The rows of a binding: the bodies or robots that a pattern or a list of paths names."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ovphysx.model.layout import Layout
from ovphysx.model.paths import rows_of
from ovphysx.model.table import Column
from ovphysx.tensors.patterns import Matcher, compile_pattern


def matching_bodies(layout: Layout, pattern: str | None, prim_paths: Any) -> Column:
    if pattern is None:
        return rows_of(prim_paths, layout.paths, "a rigid body")
    return np.flatnonzero(_matches(compile_pattern(pattern), layout.paths))


def matching_robots(layout: Layout, pattern: str | None, prim_paths: Any) -> Column:
    """Each once, whether its root prim is named or any number of its links."""
    robots, is_link = layout.robots, layout.robots.links >= 0
    if pattern is None:
        owners = np.concatenate([np.arange(len(robots.paths)), np.nonzero(is_link)[0]])
        known = np.concatenate([robots.paths, layout.paths[robots.links[is_link]]])
        named = owners[rows_of(prim_paths, known, "an articulation's root prim or link")]
        return np.asarray(named[np.sort(np.unique(named, return_index=True)[1])])
    test = compile_pattern(pattern)
    found = _matches(test, robots.paths)
    for links in robots.links.T:  # a link at a time, so that a robot is dropped at its first match
        asked = ~found & (links >= 0)
        found[asked] = _matches(test, layout.paths[links[asked]])
    return np.flatnonzero(found)


def matching_colliders(layout: Layout, pattern: str) -> Column:
    """A mask of the shapes. One matches through its body too, and a static one through any prim above it."""
    test, is_static = compile_pattern(pattern), layout.shape_bodies < 0
    found = _matches(test, layout.shape_paths) | np.append(_matches(test, layout.paths), False)[layout.shape_bodies]
    found[is_static] |= np.array([any(test(_ancestors(path))) for path in layout.shape_paths[is_static]], bool)
    return np.asarray(found)


def _ancestors(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _matches(test: Matcher, paths: Column) -> Column:
    return np.fromiter(test(paths), bool, len(paths))
