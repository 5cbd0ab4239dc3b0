"""Opens a stage from a file as it is on disk now, or checks a live one."""

import os
import uuid
import zipfile
from pathlib import Path

from pxr import Sdf, Usd

from ovphysx.tensors.errors import PhysXFileNotFoundError, PhysXTypeError, PhysXValueError
from ovphysx.usd.diagnostics import one_line, stage_name, usd_errors
from ovphysx.usd.importing import formats
from ovphysx.usd.text import encoding_of

_SUFFIXES = (".usda", ".usdc", ".usd", ".usdz")
_HEAD_SIZE = 4096


def open_stage(source: str | os.PathLike[str] | Usd.Stage) -> Usd.Stage:
    """The stage of a USD, URDF or MJCF file, or `source` itself. Either is known to compose without errors."""
    if isinstance(source, Usd.Stage):
        stage, name = source, stage_name(source)
    elif isinstance(source, str | os.PathLike):
        name = os.fsdecode(source)
        stage = _open_file(name)
    else:
        raise PhysXTypeError(f"source must be the path of a USD file or a Usd.Stage, not {type(source).__name__}")

    if errors := _composition_errors(stage):
        more = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
        raise PhysXValueError(f"{name}: does not compose: {one_line(errors[0])}{more}")
    return stage


def _open_file(name: str) -> Usd.Stage:
    path = os.path.abspath(os.path.expanduser(name))
    if not name or not os.path.exists(path):
        raise PhysXFileNotFoundError(f"{name or repr(name)}: no such file")
    if os.path.isdir(path):
        raise PhysXValueError(f"{name}: is a directory, not a USD file")
    if path.lower().endswith(formats.SUFFIXES):
        return formats.import_file(name)
    if not path.lower().endswith(_SUFFIXES):
        raise PhysXValueError(
            f"{name}: a USD file's name must end in one of {', '.join(_SUFFIXES)}; a robot's in .urdf, .xml or .mjcf"
        )

    layers = _PrivateLayers()
    with usd_errors(f"{name}: cannot be read as USD"):
        stage = Usd.Stage.Open(layers.open(path), Usd.Stage.LoadAll)
    # USD only says that it could not open a layer; we may know why. One in an unselected variant does no harm.
    for error in _composition_errors(stage):
        for asset, reason in layers.failures.items():
            if f"{os.path.basename(asset)}@" in error:
                raise PhysXValueError(f"{name}: does not compose: {reason}")
    return stage


def _composition_errors(stage: Usd.Stage) -> list[str]:
    """All but those of MaterialX shaders, which usd-core cannot open and physics does not need."""
    return [error for error in map(str, stage.GetCompositionErrors()) if ".mtlx@" not in error]


class _PrivateLayers:
    """Copies of a file and of all that it refers to, which no other stage shares.

    USD keeps one layer for each identifier, so a plain open would return stale or edited content while any other
    stage holds the file, and a reload would change that stage. A file format argument of our own makes a new
    identifier, and unlike an anonymous layer it keeps the location that relative paths start from.
    """

    def __init__(self) -> None:
        self._token = uuid.uuid4().hex
        self._layers: dict[str, Sdf.Layer] = {}
        self.failures: dict[str, str] = {}

    def open(self, path: str) -> Sdf.Layer:
        if path not in self._layers:
            layer = self._layers[path] = self._read(path)
            for asset in layer.GetCompositionAssetDependencies():
                self._redirect(layer, asset)
        return self._layers[path]

    def _redirect(self, layer: Sdf.Layer, asset: str) -> None:
        path = layer.ComputeAbsolutePath(asset) if asset else ""
        if not os.path.isabs(path):  # an internal reference, an expression or a URL: USD's to resolve
            return
        try:
            layer.UpdateCompositionAssetDependency(asset, self.open(path).identifier)
        except PhysXValueError as error:
            self.failures[asset] = str(error)

    def _read(self, path: str) -> Sdf.Layer:
        # USD knows a layer inside a package by the bracket that ends its identifier, arguments and all.
        arguments = {"ovphysx": f"[{self._token}]" if path.endswith("]") else self._token}
        text = _repaired_text(path) if os.path.isfile(path) else None
        with usd_errors(f"{path}: cannot be read as USD"):
            if text is None:
                layer = Sdf.Layer.FindOrOpen(path, arguments)
            else:
                layer = Sdf.Layer.New(Sdf.FileFormat.FindById("usda"), path, arguments)
                layer.ImportFromString(text)
        if not layer:
            raise PhysXValueError(f"{path}: is missing, or cannot be read as USD")
        return layer


def _repaired_text(path: str) -> str | None:
    """The content of a text file that USD would refuse for its encoding, line ends or name; else None."""
    try:
        with open(path, "rb") as file:
            head = file.read(_HEAD_SIZE)
    except OSError as error:
        raise PhysXValueError(f"{path}: {error.strerror}") from None

    suffix = Path(path).suffix.lower()
    if head.startswith(b"PK") and not zipfile.is_zipfile(path):
        raise PhysXValueError(f"{path}: the archive is truncated or damaged")
    is_plain_text = head.startswith(b"#usda") and b"\n" in head and suffix in (".usda", ".usd")
    if is_plain_text or head.startswith((b"PXR-USDC", b"PK")):
        return None

    encoding = encoding_of(head)
    start = head.decode(encoding, errors="replace").lstrip()
    if start.startswith("#usda"):
        return Path(path).read_text(encoding, errors="replace").lstrip()
    if not start:
        raise PhysXValueError(f"{path}: the file is empty")
    if start.startswith("version https://git-lfs"):
        raise PhysXValueError(f"{path}: is a Git LFS pointer; fetch the file itself with `git lfs pull`")
    raise PhysXValueError(f"{path}: is not a USD file (a text one starts with `#usda 1.0`)")
