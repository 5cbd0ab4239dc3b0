"""Prim paths as plain strings. A point instance is `/instancer[i]`, and lies below its instancer."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from itertools import repeat
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ovphysx.model.table import Column
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError


def path_text(path: Any, argument: str) -> str:
    """Returns the text of a string or an `Sdf.Path`."""
    text = getattr(path, "pathString", path)
    if not isinstance(text, str):
        raise PhysXTypeError(f"{argument} must be a prim path, not {path!r}")
    return str(text)


def checked_path(path: Any, argument: str) -> str:
    """An absolute prim path."""
    text = path_text(path, argument)
    if "[" in text:
        raise PhysXValueError(f"{argument} {text!r} is not an absolute prim path; for instances, name their instancer")
    if text != "/" and not (text.startswith("/") and all(name.isidentifier() for name in text[1:].split("/"))):
        raise PhysXValueError(f"{argument} {text!r} is not an absolute prim path")
    return text


def checked_list(paths: Any, argument: str) -> list[Any]:
    if isinstance(paths, str | bytes) or not isinstance(paths, Iterable):
        raise PhysXTypeError(f"{argument} must be a list of prim paths, not {paths!r}")
    return list(paths)


def checked_roots(paths: Any, argument: str) -> list[str]:
    """Paths of subtrees that are apart from each other."""
    roots = [checked_path(path, f"an entry of {argument}") for path in checked_list(paths, argument)]
    numbers = {root: number for number, root in enumerate(roots)}
    if len(numbers) < len(roots):
        raise PhysXValueError(f"{argument} holds {Counter(roots).most_common(1)[0][0]} twice")
    inner = np.array([root for root in roots if root != "/"], object)
    if ((outer := _owners(_parents(inner), numbers)) >= 0).any():
        row = (outer >= 0).argmax()
        raise PhysXValueError(f"{argument} holds {inner[row]} and also {roots[outer[row]]}, which contains it")
    return roots


def rows_of(prim_paths: Any, known: Mapping[str, int], kind: str) -> Column:
    """The row of each of these strings or `Sdf.Path`s. The `known` paths are those of `kind`."""
    given = checked_list(prim_paths, "prim_paths")
    texts = np.fromiter(map(getattr, given, repeat("pathString"), given), object, len(given))
    rows, is_text = np.full(len(texts), -1), _each(isinstance, texts, str, bool)
    rows[is_text] = _each(known.get, texts[is_text], -1, np.intp)
    if (rows < 0).any():
        raise PhysXValueError(f"prim_paths holds {texts[rows.argmin()]!r}, which is not the path of {kind}")
    if len(set(texts)) < len(texts):
        raise PhysXValueError(f"prim_paths holds {Counter(texts).most_common(1)[0][0]} twice")
    return rows


def names_in(path: str) -> list[str]:
    """Returns the names in a path. Every path at or below it has them too."""
    return list(filter(None, path.replace("[", "/").split("/")))


def nearest(path: str, roots: Mapping[str, int]) -> int:
    """The value of the closest root at or above a prim, or -1."""
    return int(owners(np.array([path], object), roots)[0])


def owners(paths: Column, roots: Mapping[str, int]) -> Column:
    """For each path, the value of the closest root at or above it, or -1."""
    if not roots:
        return np.full(len(paths), -1)
    return _owners(prims_of(paths), roots)


def within(paths: Column, root: str) -> Column:
    prefix = root.rstrip("/")
    return np.asarray((paths == root) | _each(str.startswith, paths, (f"{prefix}/", f"{prefix}["), bool))


def among(paths: Column, chosen: Container[str]) -> Column:
    return np.fromiter(map(chosen.__contains__, paths), bool, len(paths))


def lineage(path: str) -> Iterator[str]:
    """A path and then those above it, without the stage's root."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def moved(paths: Column, source: str, targets: list[str]) -> Column:
    """Every path below `source`, as it would be below each target in turn."""
    tails = np.where(paths == source, "", _each(str.removeprefix, paths, source.rstrip("/"), object))
    return np.ravel(np.array(targets, object)[:, None] + tails)


def prims_of(paths: Column) -> Column:
    """Replaces the path of anything inside a point instancer by that of the instancer."""
    prims, instanced = paths.copy(), _each(str.__contains__, paths, "[", bool)
    prims[instanced] = _heads(str.partition, paths[instanced], "[")
    return prims


def _owners(prims: Column, roots: Mapping[str, int]) -> Column:
    """Climbs a level at a time. Siblings are side by side, so each run of them asks only once about their parent."""
    starts_run = np.ones(len(prims), bool)
    starts_run[1:] = prims[1:] != prims[:-1]
    distinct = prims[starts_run]
    found = _each(roots.get, distinct, -1, np.int64)
    found[distinct == ""] = roots.get("/", -1)
    if (climbing := (found < 0) & (distinct != "")).any():
        found[climbing] = _owners(_parents(distinct[climbing]), roots)
    return np.asarray(found[np.cumsum(starts_run) - 1])


def _parents(prims: Column) -> Column:
    """Returns the parents' paths, with an empty string for the stage's root."""
    return _heads(str.rpartition, prims, "/")


def _heads(split: Callable[[str, str], tuple[str, str, str]], paths: Column, separator: str) -> Column:
    return np.fromiter(map(itemgetter(0), map(split, paths, repeat(separator))), object, len(paths))


def _each(method: Callable[[str, Any], Any], paths: Column, argument: Any, dtype: DTypeLike) -> Column:
    """Maps a string method over paths. That runs no Python, and spares the two conversions of `np.strings`."""
    return np.fromiter(map(method, paths, repeat(argument)), dtype, len(paths))
