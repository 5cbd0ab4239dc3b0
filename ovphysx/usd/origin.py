"""Finds a loaded stage again, without keeping a file's contents in memory until somebody asks for them."""

import os

from pxr import Usd

from ovphysx.files import absolute
from ovphysx.tensors.errors import PhysXError
from ovphysx.usd.diagnostics import refuse_expired
from ovphysx.usd.opening import files_of, open_stage


class Origin:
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
