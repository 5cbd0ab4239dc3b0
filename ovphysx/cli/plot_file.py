"""The file that a plot ends in."""

import os
from pathlib import Path

from ovphysx import PhysXError, files


class PlotFile:
    """Checked at once, so that no run is lost to a bad name. An older plot is replaced only by a whole one."""

    def __init__(self, name: Path) -> None:
        if name.suffix.lower() != ".svg":
            raise PhysXError(f"{name}: a plot's name must end in .svg")
        self._name, self._path = name, files.destination(str(name))
        with files.write_errors(self._name):
            files.scratch_folder(self._path).cleanup()
            if self._path.exists() and not os.access(self._path, os.W_OK):
                raise PhysXError(f"{name}: cannot be written")

    def write(self, svg: str) -> None:
        with files.write_errors(self._name), files.draft_of(self._path) as draft:
            draft.write_text(svg, encoding="utf-8")
