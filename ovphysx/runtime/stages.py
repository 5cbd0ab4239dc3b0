"""Loading stages into a scene, and taking them out."""

import os
from typing import Any

from ovphysx.config import PhysXConfig
from ovphysx.kernels.launcher import Launcher
from ovphysx.kernels.native import interrupts_deferred
from ovphysx.model.model import Model
from ovphysx.model.paths import checked_path
from ovphysx.model.structure.sources import conflicts, loaded, without_source
from ovphysx.runtime.core import Clock
from ovphysx.runtime.sources import Source
from ovphysx.runtime.tracking import Tracking
from ovphysx.runtime.write_back import WriteBack
from ovphysx.tensors.guard import exclusive
from ovphysx.usd import describe, open_stage
from ovphysx.usd.opening import StageSource


class Stages(WriteBack, Tracking):
    def __init__(self, config: PhysXConfig, launcher: Launcher) -> None:
        super().__init__(config, launcher)
        self._last_handle = 0

    @exclusive
    def add_usd(self, usd_path: "str | os.PathLike[str] | Any", path_prefix: str = "") -> tuple[int, int]:
        """Load a USD, URDF or MJCF file or a `Usd.Stage`, below `path_prefix`. Returns a handle and an op."""
        model = self._outline()
        prefix = "" if path_prefix == "" else checked_path(path_prefix, "path_prefix").rstrip("/")
        stage = open_stage(usd_path)
        description = self._describe_as_authored(stage) if stage in self._writers else describe(stage)
        lines = [*description.warnings, *conflicts(model, description)]
        self._report(lines, prefix)
        handle, added = self._last_handle + 1, Source(StageSource(usd_path, stage), prefix, description, set(lines))

        def register() -> None:
            self._last_handle, self._sources[handle] = handle, added
            self._listen(added)

        op = self._extend("add_usd", lambda draft: (draft, loaded(draft, description, prefix, handle)), register)
        return handle, op

    @exclusive
    def remove_usd(self, usd_handle: int) -> int:
        """Take out what `add_usd` loaded, and its clones."""
        self._source(usd_handle)
        return self._restructure("remove_usd", lambda model: without_source(model, usd_handle))

    @exclusive
    def reset(self) -> int:
        """Empty the scene, and set its clock back to zero."""
        self._structure()
        with interrupts_deferred():
            op = self._adopt(Model(), "reset")
            self._clock = Clock()
        return op
