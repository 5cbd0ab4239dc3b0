"""Opens a stage from a file as it is on disk now, checks a live one, and opens a loaded one again."""

import os

from pxr import Ar, Usd

from ovphysx.files import absolute, refuse_url
from ovphysx.tensors.errors import PhysXError, PhysXFileNotFoundError, PhysXTypeError, PhysXValueError
from ovphysx.usd.diagnostics import refuse_expired, stage_name, usd_errors, usd_line
from ovphysx.usd.importing import formats
from ovphysx.usd.layers import PrivateLayers

_SUFFIXES = (".usda", ".usdc", ".usd", ".usdz")


def open_stage(source: str | os.PathLike[str] | Usd.Stage) -> Usd.Stage:
    """The stage of a USD, URDF or MJCF file, or `source` itself. Either is known to compose without errors."""
    if isinstance(source, Usd.Stage):
        refuse_expired(source)
        stage, name = source, stage_name(source)
    elif isinstance(source, str | os.PathLike):
        name = os.fsdecode(source)
        stage = _open_file(name)
    else:
        raise PhysXTypeError(f"source must be the path of a USD file or a Usd.Stage, not {type(source).__name__}")

    if errors := _composition_errors(stage):
        more = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
        raise PhysXValueError(f"{name}: does not compose: {usd_line(errors[0])}{more}")
    return stage


def files_of(stage: Usd.Stage) -> set[str]:
    paths = (Ar.SplitPackageRelativePathOuter(layer.realPath)[0] for layer in stage.GetUsedLayers())
    return set(filter(os.path.exists, paths))


def _open_file(name: str) -> Usd.Stage:
    path = str(absolute(name))
    if not name or not os.path.exists(path):
        refuse_url(name)
        raise PhysXFileNotFoundError(f"{name or repr(name)}: no such file")
    if os.path.isdir(path):
        raise PhysXValueError(f"{name}: is a directory, not a USD file")
    if path.lower().endswith(formats.SUFFIXES):
        return formats.import_file(name)
    if not path.lower().endswith(_SUFFIXES):
        raise PhysXValueError(
            f"{name}: a USD file's name must end in one of {', '.join(_SUFFIXES)}; a robot's in .urdf, .xml or .mjcf"
        )
    if path != path.encode(errors="replace").decode():
        raise PhysXValueError(f"{name!r}: USD cannot open a path that is not UTF-8; rename the file or its folder")

    with usd_errors(f"{name}: cannot be read as USD"):
        layers = PrivateLayers(path)
        stage = Usd.Stage.Open(layers.root, Usd.Stage.LoadAll)
    # USD only says that it could not open a layer; we may know why. One in an unselected variant does no harm.
    for error in _composition_errors(stage):
        if reason := layers.reason_for(error):
            raise PhysXValueError(f"{name}: does not compose: {reason}")
    return stage


def _composition_errors(stage: Usd.Stage) -> list[str]:
    """Returns all errors but those of MaterialX shaders, which usd-core cannot open and physics does not need."""
    return [error for error in map(str, stage.GetCompositionErrors()) if ".mtlx@" not in error]


class StageSource:
    """Opens a loaded stage again, without keeping a file's contents in memory until somebody asks for them."""

    def __init__(self, source: str | os.PathLike[str] | Usd.Stage, stage: Usd.Stage) -> None:
        """`stage` is what `open_stage` has made of `source`."""
        self.stage: Usd.Stage | None = stage  # None until `open`, for a file
        # An imported stage is kept: it has no layer whose file would show a change, and is slow to make again.
        if not isinstance(source, Usd.Stage) and not stage.GetRootLayer().anonymous:
            self.stage, self._path = None, str(absolute(os.fsdecode(source)))
            self._stamps = {file: _stamp(file) for file in files_of(stage)}

    def open(self) -> Usd.Stage:
        if self.stage is None:
            for file, stamp in self._stamps.items():
                if _stamp(file) != stamp:
                    raise PhysXError(
                        f"{file}: has changed or gone since add_usd, so the stage that was loaded cannot be opened "
                        "again; call get_stage before changing the file, or give add_usd a Usd.Stage"
                    )
            stage = open_stage(self._path)
            # These name our private copies of what they refer to, which must not get into the user's files.
            for layer in stage.GetUsedLayers():
                if not layer.anonymous and any(layer.GetCompositionAssetDependencies()):
                    layer.SetPermissionToSave(False)
            self.stage = stage
        refuse_expired(self.stage)
        return self.stage


def _stamp(file: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
