"""Refuses USD text that is nested too deeply. USD's parser recurses, and would take the process down with it."""

import re

import numpy as np
from pxr import Ar, Sdf

from ovphysx import limits
from ovphysx.tensors.errors import PhysXValueError

_PAIRS = (b"{}", b"[]", b"()")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"".join(_PAIRS)))
_PROSE = re.compile(
    rb"""("{3}|'{3}|@{3})(?s:.*?)\1 | (["'])(?:\\.|(?!\2).)*+\2 | @[^@\n]*@ | (?:\#|//).* | /\*(?s:.*?)\*/""",
    re.VERBOSE,
)
_TEXT = b"#usda"


class TooDeepError(PhysXValueError):
    """USD must not be left to try this layer for itself."""


def check_text(text: bytes, name: str) -> None:
    if _depth(text) > limits.NESTING.most:  # leaving out strings and comments is slow, so it is the second look
        limits.NESTING.check(_depth(_PROSE.sub(b"", text)), f"{name}: has", TooDeepError)


def check_packaged(path: str) -> None:
    """A layer inside a package, or the first of the package itself. USD reports one that is missing or damaged."""
    while (archive := _archive_at(path)) and (names := archive.GetFileNames()):
        path = Ar.JoinPackageRelativePath(path, names[0])
    asset = Ar.GetResolver().OpenAsset(Ar.ResolvedPath(path))
    if asset and asset.GetSize() > len(_TEXT) and asset.Read(len(_TEXT), 0) == _TEXT:
        check_text(asset.Read(asset.GetSize(), 0), path)


def _archive_at(path: str) -> Sdf.ZipFile | None:
    return Sdf.ZipFile.Open(path) if path.rstrip("]").lower().endswith(".usdz") else None


def _depth(text: bytes) -> int:
    """Of the kind of bracket that is nested most."""
    brackets = np.frombuffer(text.translate(None, _NOT_BRACKETS), np.uint8)
    steps = ((brackets == opening).astype(np.int8) - (brackets == closing) for opening, closing in _PAIRS)
    return max(int(each.cumsum(dtype=np.int32).max(initial=0)) for each in steps)
