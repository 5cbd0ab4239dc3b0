"""Observations and infos are trees: an array, or tuples and dicts of trees."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any


def mapped(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Return a tree of `function`'s results for the arrays at the same places of alike trees."""
    if isinstance(tree, Mapping):
        return {name: mapped(function, part, *(other[name] for other in others)) for name, part in tree.items()}
    if isinstance(tree, tuple):
        return tuple(mapped(function, *parts) for parts in zip(tree, *others, strict=True))
    return function(tree, *others)


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, Mapping | tuple):
        for part in tree.values() if isinstance(tree, Mapping) else tree:
            yield from leaves(part)
    else:
        yield tree
