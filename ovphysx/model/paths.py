"""Prim paths as plain strings."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ovphysx.model.table import Column
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError


def checked_path(path: Any, argument: str) -> str:
    """An absolute prim path, from a string or an `Sdf.Path`."""
    text = getattr(path, "pathString", path)
    if not isinstance(text, str):
        raise PhysXTypeError(f"{argument} must be a prim path, not {path!r}")
    if text != "/" and not (text.startswith("/") and all(name.isidentifier() for name in text[1:].split("/"))):
        raise PhysXValueError(f"{argument} {text!r} is not an absolute prim path")
    return str(text)


def checked_list(paths: Any, argument: str) -> list[Any]:
    if isinstance(paths, str | bytes) or not isinstance(paths, Iterable):
        raise PhysXTypeError(f"{argument} must be a list of prim paths, not {paths!r}")
    return list(paths)


def checked_roots(paths: Any, argument: str) -> list[str]:
    """Paths of subtrees that are apart from each other."""
    roots = [checked_path(path, f"an entry of {argument}") for path in checked_list(paths, argument)]
    numbers = {root: number for number, root in enumerate(roots)}
    for number, root in enumerate(roots):
        if numbers[root] != number:
            raise PhysXValueError(f"{argument} holds {root} twice")
        if root != "/" and (outer := nearest(parent_of(root), numbers)) >= 0:
            raise PhysXValueError(f"{argument} holds {root} and also {roots[outer]}, which contains it")
    return roots


def parent_of(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def nearest(path: str, roots: Mapping[str, int]) -> int:
    """The value of the closest root at or above the path, or -1."""
    while path:
        if path in roots:
            return roots[path]
        path = path.rpartition("/")[0]
    return roots.get("/", -1)


def owners(paths: Column, roots: Mapping[str, int]) -> Column:
    if not roots:
        return np.full(len(paths), -1)
    return np.fromiter((nearest(path, roots) for path in paths), np.int64, len(paths))


def within(paths: Column, root: str) -> Column:
    prefix = root.rstrip("/") + "/"
    return np.fromiter((path == root or path.startswith(prefix) for path in paths), bool, len(paths))


def moved(paths: Column, source: str, targets: list[str]) -> Column:
    """Every path below `source`, as it would be below each target in turn."""
    tails = np.array([path.removeprefix(source.rstrip("/")).rstrip("/") for path in paths], object)
    return np.ravel(np.array(targets, object)[:, None] + tails)
