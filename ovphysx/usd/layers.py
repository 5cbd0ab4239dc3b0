"""Reads a USD file and all the layers that it refers to, going by each file's content and not by its name.

Text that is nested too deeply is refused first, because USD's parser recurses and would crash the process.
"""

import codecs
import io
import os
import re
import uuid
import zipfile
from pathlib import Path

import numpy as np
from pxr import Ar, Sdf

from ovphysx import limits
from ovphysx.files import reading, refuse_url
from ovphysx.tensors.errors import PhysXError, PhysXValueError
from ovphysx.usd.diagnostics import usd_errors

_BINARY, _ARCHIVE = b"PXR-USDC", b"PK"
_PAIRS = (b"{}", b"[]", b"()")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"".join(_PAIRS)))
_STRINGS_AND_COMMENTS = re.compile(
    rb"""("{3}|'{3}|@{3})(?s:.*?)\1 | (["'])(?:\\.|(?!\2).)*+\2 | @[^@\n]*@ | (?:\#|//).* | /\*(?s:.*?)\*/""",
    re.VERBOSE,
)
_TEXT = b"#usda"


class PrivateLayers:
    """Copies of a file and of all that it refers to, which no other stage shares.

    USD keeps one layer for each identifier, so a plain open would return stale or edited content while any other
    stage holds the file, and a reload would change that stage. A file format argument of our own makes a new
    identifier, and unlike an anonymous layer it keeps the location that relative paths start from.
    """

    def __init__(self, path: str) -> None:
        self._token = uuid.uuid4().hex
        self._layers: dict[str, Sdf.Layer] = {}
        self._failures: dict[str, str] = {}  # by the asset path that USD will fail on too
        self._waiting: list[Sdf.Layer] = []
        self.root = self._open(path)
        while self._waiting:
            layer = self._waiting.pop()
            for asset in filter(None, layer.GetCompositionAssetDependencies()):  # an internal reference has no path
                self._redirect(layer, asset)

    def reason_for(self, composition_error: str) -> str | None:
        """Why the asset that USD complains of could not be read, if we know."""
        named = (reason for asset, reason in self._failures.items() if f"@{asset}@" in composition_error)
        return next(named, None)

    def _open(self, path: str) -> Sdf.Layer:
        if path not in self._layers:
            # USD knows a layer inside a package by the bracket that ends its identifier, arguments and all.
            arguments = {"ovphysx": f"[{self._token}]" if path.endswith("]") else self._token}
            with usd_errors(f"{path}: cannot be read as USD"):
                self._layers[path] = _read(path, arguments)
            self._waiting.append(self._layers[path])
        return self._layers[path]

    def _redirect(self, layer: Sdf.Layer, asset: str) -> None:
        if Sdf.VariableExpression.IsExpression(asset):
            return
        path = layer.ComputeAbsolutePath(asset.replace("\\", "/"))
        try:
            refuse_url(asset)
            if os.path.isabs(path):  # else it is not beside the layer, and is for USD's search paths to find
                layer.UpdateCompositionAssetDependency(asset, self._open(path).identifier)
        except _RefusedLayerError as error:
            nowhere = f"/{self._token}/{len(self._failures)}.usda"
            layer.UpdateCompositionAssetDependency(asset, nowhere)
            self._failures[nowhere] = str(error)
        except PhysXError as error:  # USD tries too, and may have a plug-in for the format or the scheme
            self._failures |= dict.fromkeys((asset, path, layer.ComputeAbsolutePath(asset)), str(error))


def _read(path: str, arguments: dict[str, str]) -> Sdf.Layer:
    file = Sdf.Layer.SplitIdentifier(path)[0]
    if Ar.IsPackageRelativePath(file):
        _check_packaged_nesting(file)
        layer = Sdf.Layer.FindOrOpen(path, arguments)
    else:
        layer = _read_file(Path(file), path, arguments)
    if not layer:
        raise PhysXValueError(f"{path}: is missing, or cannot be read as USD")
    return layer


def _read_file(file: Path, path: str, arguments: dict[str, str]) -> Sdf.Layer | None:
    with reading(str(file)) as stream:
        head, suffix = stream.read(len(_BINARY)), file.suffix.lower()
        stream.seek(0)
        content = b"" if head.startswith((_ARCHIVE, _BINARY)) else stream.read()
    if head.startswith(_ARCHIVE):
        if not zipfile.is_zipfile(file):
            raise PhysXValueError(f"{file}: the archive is truncated or damaged")
        if suffix != ".usdz":
            raise PhysXValueError(f"{file}: is an archive, so its name must end in .usdz")
        _check_packaged_nesting(str(file))
    elif head == _BINARY:
        if suffix not in (".usdc", ".usd"):
            layer = Sdf.Layer.New(Sdf.FileFormat.FindById("usdc"), path, arguments)
            return layer if layer.Import(str(file)) else None
    else:
        text = _plain_text(file, content)
        if suffix not in (".usda", ".usd") or text != content:
            layer = Sdf.Layer.New(Sdf.FileFormat.FindById("usda"), path, arguments)
            return layer if layer.ImportFromString(text.decode()) else None
    return Sdf.Layer.FindOrOpen(path, arguments)


def _plain_text(file: Path, content: bytes) -> bytes:
    """UTF-8 text as USD's parser takes it: without a byte-order mark or leading blank lines, and with LF line ends."""
    if not (start := content.removeprefix(codecs.BOM_UTF8).lstrip()):
        raise PhysXValueError(f"{file}: the file is empty")
    if not start.startswith(_TEXT):
        raise PhysXValueError(
            f"{file}: is not a USD file (a text one starts with `#usda 1.0`, and must be saved as UTF-8, not UTF-16)"
        )
    try:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read().lstrip().encode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _RefusedLayerError(f"{file}: line {line} is not UTF-8; save the file as UTF-8") from None
    _check_nesting(text, str(file))
    return text


class _RefusedLayerError(PhysXValueError):
    """A layer that USD must not try to read for itself."""


def _check_nesting(text: bytes, name: str) -> None:
    if _depth(text) > limits.NESTING.most:  # leaving out strings and comments is slow, so it is the second look
        limits.NESTING.check(_depth(_STRINGS_AND_COMMENTS.sub(b"", text)), f"{name}: has", _RefusedLayerError)


def _check_packaged_nesting(path: str) -> None:
    """Checks a layer inside a package, or the package's root layer. USD reports one that is missing or damaged."""
    while (archive := _archive_at(path)) and (names := archive.GetFileNames()):
        path = Ar.JoinPackageRelativePath(path, names[0])
    asset = Ar.GetResolver().OpenAsset(Ar.ResolvedPath(path))
    if asset and asset.GetSize() > len(_TEXT) and asset.Read(len(_TEXT), 0) == _TEXT:
        _check_nesting(asset.Read(asset.GetSize(), 0), path)


def _archive_at(path: str) -> Sdf.ZipFile | None:
    return Sdf.ZipFile.Open(path) if path.rstrip("]").lower().endswith(".usdz") else None


def _depth(text: bytes) -> int:
    """The greatest nesting depth of any one kind of bracket."""
    brackets = np.frombuffer(text.translate(None, _NOT_BRACKETS), np.uint8)
    steps = ((brackets == opening).astype(np.int8) - (brackets == closing) for opening, closing in _PAIRS)
    return max(int(each.cumsum(dtype=np.int32).max(initial=0)) for each in steps)
