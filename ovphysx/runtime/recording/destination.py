"""The file that a recording ends in."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError

_SUFFIXES = (".usda", ".usdc", ".usd", ".usdz", ".npz")


class Destination:
    """Checked at once, so that no simulation is lost to a bad one."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise PhysXTypeError(f"path must be a file name, not {path!r}")
        self.name = os.fsdecode(path)
        if "\0" in self.name:
            raise PhysXValueError(f"path {self.name!r} holds a null character")
        self._path = Path(os.path.realpath(os.path.expanduser(self.name)))
        self.folder, self.suffix = self._path.parent, self._path.suffix.lower()
        if self.suffix not in _SUFFIXES:
            raise PhysXValueError(f"{self.name}: a recording's name must end in one of {', '.join(_SUFFIXES)}")
        with self._scratch_folder():
            if self._path.exists() and not self._path.is_file():
                raise PhysXValueError(f"{self.name}: exists, and is not a file")

    def spare(self, scene_files: Iterable[str]) -> None:
        if self._path.exists() and any(map(self._path.samefile, scene_files)):
            raise PhysXValueError(f"{self.name}: the recording would overwrite a file of the scene itself")

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A name in a folder of its own. The file replaces an older one only if the block ends well."""
        with self._scratch_folder() as folder:
            draft = folder / f"recording{self.suffix}"
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
            draft.replace(self._path)

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise PhysXValueError(f"{self.name}: cannot be written: {error.strerror}") from None

    @contextmanager
    def _scratch_folder(self) -> Iterator[Path]:
        """Beside the destination, since a rename is atomic only within one file system."""
        with self.errors(), tempfile.TemporaryDirectory(prefix=".ovphysx-", dir=self.folder) as folder:
            yield Path(folder)
