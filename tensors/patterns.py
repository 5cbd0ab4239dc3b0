"""Patterns over prim paths.

A pattern becomes an automaton that reads each character of a path once. A regular expression would be shorter, but it
backtracks: one for `/*a*a*a*a*a*a*a*a*a*b` or `/(a|a)(a|a)...` can take for ever.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import repeat
from operator import attrgetter

from .errors import PhysXTypeError, PhysXValueError

_TOKEN = re.compile(r"\*+|\[[!^]?[^\[\]]*\]|.", re.DOTALL)
_RANGE = re.compile(r"(.)(?:-(.))?", re.DOTALL)

Matcher = Callable[[Iterable[str]], Iterator[bool]]
_Test = Callable[[str], bool]


def compile_pattern(pattern: str) -> Matcher:
    """Tests whole paths. Levels match `*`, `?`, `[0-9]` and `(a|b)`; a level `**` matches any number of levels.

    Whatever matches a point instancer matches its instances, `/instancer[i]`, and all that is in them.
    """
    if not isinstance(pattern, str):
        raise PhysXTypeError(f"pattern must be a string, not {type(pattern).__name__}")
    start = _Node()
    try:
        end = _path(start, pattern)
    except ValueError as error:
        raise PhysXValueError(f"pattern {pattern!r} is malformed: {error}") from error
    first = _State(frozenset([start]), end, {})
    step = _State.__getitem__  # so that no line of Python runs for each of a million paths
    return lambda paths: map(attrgetter("is_match"), map(reduce, repeat(step), paths, repeat(first)))


def literal_names(pattern: str) -> list[str]:
    """Its levels without a wildcard. A path that matches has each of them among its own."""
    return [level for level in pattern.split("/") if level and f"_{level}".isidentifier()]


class _Node:
    """A place in a pattern. It is reached by a character that passes its test, or at once if it has none."""

    def __init__(self, test: _Test | None = None, *before: "_Node") -> None:
        self.test = test
        self.after: list[_Node] = []
        for node in before:
            node.after.append(self)


class _State(dict[str, "_State"]):
    """All the places that a path's start can lead to. It maps a character to the next state, made when first needed."""

    def __init__(self, nodes: frozenset[_Node], end: _Node, known: dict[frozenset[_Node], "_State"]) -> None:
        self._reached, self._end, self._known = set(nodes), end, known
        pending = list(nodes)
        while pending:
            free = {node for node in pending.pop().after if not node.test} - self._reached
            self._reached |= free
            pending += free
        self.is_match = end in self._reached

    def __missing__(self, character: str) -> "_State":
        nodes = frozenset(node for old in self._reached for node in old.after if node.test and node.test(character))
        if nodes not in self._known:
            self._known[nodes] = _State(nodes, self._end, self._known)
        return self.setdefault(character, self._known[nodes])


def _path(node: _Node, pattern: str) -> _Node:
    """This and the functions below add what may follow `node`, and give the node at its end."""
    if not pattern.startswith("/"):
        raise ValueError("it must start with '/'")
    levels = pattern[1:].split("/")
    if levels[-1] not in ("*", "**"):
        levels.insert(-1, "**")
    for level in levels:
        if level == "**":
            node = _Node(None, node)
            _any_number("/".__ne__, _Node("/".__eq__, node)).after.append(node)
        else:
            name = _name(_Node("/".__eq__, node), level)
            node = _Node(None, name, _Node("]".__eq__, _any_number(str.isdigit, _Node("[".__eq__, name))))
    return _Node(None, node, _any_number(lambda _: True, _Node("[".__eq__, node)))


def _name(node: _Node, level: str) -> _Node:
    if not level:
        raise ValueError("it has an empty level")
    groups = [(node, _Node())]  # where the alternatives of each open one start and end
    for token in _TOKEN.findall(level):
        if token in ("[", "]", "[]", "[!]", "[^]") or (token == ")" and len(groups) == 1):
            raise ValueError(f"{token!r} in {level!r} is unmatched or empty")
        if token == "(":
            groups.append((node, _Node()))
        elif token in ("|", ")"):
            node.after.append(groups[-1][1])
            node = groups[-1][0] if token == "|" else groups.pop()[1]
        else:
            node = _any_number(_is_in_name, node) if token == "*" else _Node(_test_of(token), node)
    if len(groups) > 1:
        raise ValueError(f"'(' in {level!r} is never closed")
    return _Node(None, node, groups[0][1])


def _any_number(test: _Test, node: _Node) -> _Node:
    loop = _Node(None, node)
    _Node(test, loop).after.append(loop)
    return loop


def _test_of(token: str) -> _Test:
    if token.startswith("**"):
        raise ValueError("'**' must be a level of its own")
    if token == "?":
        return _is_in_name
    if token.startswith("["):
        negated = token[1] in "!^"
        ranges = [(low, high or low) for low, high in _RANGE.findall(token[1 + negated : -1])]
        if any(low > high for low, high in ranges):
            raise ValueError(f"a range in {token!r} runs backwards")
        return lambda one: _is_in_name(one) and any(low <= one <= high for low, high in ranges) != negated
    if not f"_{token}".isidentifier():
        raise ValueError(f"no prim name contains {token!r}")
    return token.__eq__


def _is_in_name(character: str) -> bool:
    return character not in "/["
