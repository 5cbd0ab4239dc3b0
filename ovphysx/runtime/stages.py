"""Loading stages into a scene, and taking them out."""

import os
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from ovphysx import arguments
from ovphysx.config import PhysXConfig
from ovphysx.model.model import Model
from ovphysx.model.paths import checked_path
from ovphysx.model.sources import conflicts, with_source, without_source
from ovphysx.runtime.core import Clock, Core
from ovphysx.tensors.errors import PhysXValueError, warn
from ovphysx.tensors.guard import exclusive
from ovphysx.usd import describe, open_stage

_NAMED_PRIMS = 20


class Stages(Core):
    def __init__(self, config: PhysXConfig | None = None, *, device: str = "auto") -> None:
        super().__init__(config, device=device)
        self._last_handle = 0

    @exclusive
    def add_usd(self, source: "str | os.PathLike[str] | Any", path_prefix: str = "") -> tuple[int, int]:
        """Load a USD file or a `Usd.Stage`, with its prim paths below `path_prefix`. Returns a handle and an op."""
        model = self._structure()
        prefix = "" if path_prefix == "" else checked_path(path_prefix, "path_prefix").rstrip("/")
        description = describe(open_stage(source))
        messages = _grouped([*description.warnings, *conflicts(model, description)], prefix)
        if messages and self._config.strict:
            raise PhysXValueError("strict loading refuses this stage: " + "; ".join(messages))
        for message in messages:
            warn(message)
        handle = self._last_handle + 1
        op = self._restructure("add_usd", lambda model: with_source(model, description, prefix, handle))
        self._last_handle = handle
        return handle, op

    @exclusive
    def remove_usd(self, handle: int) -> int:
        """Take out what `add_usd` loaded, and its clones."""
        if arguments.count(handle, "handle") not in self._structure().stages:
            raise PhysXValueError(f"handle {handle} is not that of a loaded stage")
        return self._restructure("remove_usd", lambda model: without_source(model, handle))

    @exclusive
    def reset(self) -> int:
        """Empty the scene, and set its clock back to zero."""
        self._structure()
        op = self._adopt(Model(), "reset")
        self._clock = Clock()
        return op


def _grouped(lines: Iterable[str], prefix: str) -> list[str]:
    """One message for all the prims that have the same thing to say."""
    prims = defaultdict(list)
    for line in lines:
        path, _, text = line.partition(": ")
        prims[text].append((prefix + path).rstrip("/") or "/")
    return [
        ", ".join(names[:_NAMED_PRIMS])
        + (f" and {len(names) - _NAMED_PRIMS} more (`ovphysx inspect` lists all)" if len(names) > _NAMED_PRIMS else "")
        + f": {text}"
        for text, names in prims.items()
    ]
