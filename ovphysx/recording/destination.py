"""The file that a recording ends in."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from ovphysx import files
from ovphysx.tensors.errors import PhysXValueError

_SUFFIXES = (".usda", ".usdc", ".usd", ".usdz", ".npz")


class Destination:
    """An output path. It is checked at once, so that no simulation is lost to a bad one."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = files.name_of(path)
        self.path = files.destination(self.name)
        self.folder, self.suffix = self.path.parent, self.path.suffix.lower()
        if self.suffix not in _SUFFIXES:
            raise PhysXValueError(f"{self.name}: a recording's name must end in one of {', '.join(_SUFFIXES)}")
        with self.errors():
            files.scratch_folder(self.path).cleanup()

    def refuse_overwriting(self, scene_files: Iterable[str]) -> None:
        if self.path.exists() and any(map(self.path.samefile, scene_files)):
            raise PhysXValueError(f"{self.name}: the recording would overwrite a file of the scene itself")

    @contextmanager
    def draft(self) -> Iterator[Path]:
        with self.errors(), files.draft_of(self.path) as draft:
            yield draft

    def errors(self) -> AbstractContextManager[None]:
        return files.write_errors(self.name)
