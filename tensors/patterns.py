"""Patterns over prim paths."""

import re
from collections.abc import Callable

from .errors import PhysXTypeError, PhysXValueError

_TOKEN = re.compile(r"\*+|\[[!^]?[^\[\]]*\]|.", re.DOTALL)
_ANY_DEPTH = "(?:/[^/]+)*"
_IN_NAME = r"[^/\[]"
_INSTANCE = r"(?:\[\d+\])?"
_ALL_IN_INSTANCE = r"(?:\[.*)?"
_OPERATORS = {"?": _IN_NAME, "(": "(?:", "|": "|", ")": ")"}


def compile_pattern(pattern: str) -> Callable[[str], object]:
    """A test of whole paths. Levels match `*`, `?`, `[0-9]` and `(a|b)`; a level `**` matches any number of levels.

    Whatever matches a point instancer matches its instances, `/instancer[i]`, and all that is in them.
    """
    if not isinstance(pattern, str):
        raise PhysXTypeError(f"pattern must be a string, not {type(pattern).__name__}")
    try:
        if not pattern.startswith("/"):
            raise ValueError("it must start with '/'")
        levels = pattern[1:].split("/")
        parts = [_ANY_DEPTH if level == "**" else f"/{_level(level)}{_INSTANCE}" for level in levels]
        if levels[-1] not in ("*", "**"):
            parts.insert(-1, _ANY_DEPTH)
        parts = [part for i, part in enumerate(parts) if part != _ANY_DEPTH or parts[i - 1 : i] != [_ANY_DEPTH]]
        return re.compile("".join(parts) + _ALL_IN_INSTANCE).fullmatch
    except (ValueError, re.error) as error:
        raise PhysXValueError(f"pattern {pattern!r} is malformed: {error}") from error


def _level(level: str) -> str:
    if not level:
        raise ValueError("it has an empty level")
    parts, depth = [], 0
    for token in _TOKEN.findall(level):
        depth += (token == "(") - (token == ")")
        if depth < 0 or token in ("[", "]", "[]", "[!]", "[^]"):
            raise ValueError(f"{token!r} in {level!r} is unmatched or empty")
        parts.append(_translate(token))
    if depth:
        raise ValueError(f"'(' in {level!r} is never closed")
    return f"(?:{''.join(parts)})"


def _translate(token: str) -> str:
    if token.startswith("**"):
        raise ValueError("'**' must be a level of its own")
    if token == "*":
        return f"{_IN_NAME}*"
    if token.startswith("["):
        negated = token[1] in "!^"
        members = "".join(c if c == "-" else re.escape(c) for c in token[1 + negated : -1])
        return f"(?={_IN_NAME})[{'^' * negated}{members}]"
    if token not in _OPERATORS and not f"_{token}".isidentifier():
        raise ValueError(f"no prim name contains {token!r}")
    return _OPERATORS.get(token, token)
