"""The stages that a scene was loaded from."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ovphysx import arguments
from ovphysx.config import PhysXConfig
from ovphysx.description import SceneDescription
from ovphysx.kernels.launcher import Launcher
from ovphysx.model.model import Model
from ovphysx.model.structure.draft import Draft
from ovphysx.runtime.core import Core
from ovphysx.runtime.regions import RegionFinder
from ovphysx.tensors.errors import PhysXValueError, first_few, warn
from ovphysx.tensors.guard import exclusive
from ovphysx.usd.live.edits import EditListener
from ovphysx.usd.live.writer import StageWriter
from ovphysx.usd.opening import StageSource
from ovphysx.usd.stage_ids import CacheEntry, cache_entry

_NAMED_PRIMS = 20


@dataclass(eq=False)
class Source:
    origin: StageSource
    prefix: str
    description: SceneDescription  # that the model's rows were last made from
    reported: set[str] = field(default_factory=set)  # the warnings that were issued
    listener: EditListener | None = None  # while changes are tracked, if the stage is open
    finder: RegionFinder = field(default_factory=RegionFinder)  # for this description


class Sources(Core):
    def __init__(self, config: PhysXConfig, launcher: Launcher) -> None:
        super().__init__(config, launcher)
        self._sources: dict[int, Source] = {}
        self._writers: dict[Any, StageWriter] = {}  # by stage, which may be loaded under several prefixes
        self._cache_entries: dict[Any, CacheEntry] = {}  # by stage
        self._tracking = False

    @exclusive
    def get_stage(self, usd_handle: int) -> Any:
        """The `Usd.Stage` that `add_usd` loaded. For a file, it is opened now, as a copy that no other stage shares."""
        return self._open(self._source(usd_handle))

    @exclusive
    def get_stage_id(self) -> int:
        """The id in `UsdUtils.StageCache` of the oldest loaded stage, as `get_stage` gives it; -1 if there is none.

        A stage that this puts into the cache leaves it when it leaves the scene.
        """
        self._structure()
        if not self._sources:
            return -1
        stage = self._open(self._sources[min(self._sources)])
        return self._cache_entries.setdefault(stage, cache_entry(stage)).id

    def _stage_at(self, path: str) -> tuple[Any, str] | None:
        """The loaded stage that has this prim, and its path there. None for a clone, which has no prim."""
        for source in self._sources.values():
            inner = path.removeprefix(source.prefix) or "/"
            if f"{path}/".startswith(f"{source.prefix}/") and (stage := self._open(source)).GetPrimAtPath(inner):
                return stage, inner
        return None

    def _source(self, handle: int) -> Source:
        if arguments.count(handle, "usd_handle") not in self._outline().stages:
            raise PhysXValueError(f"handle {handle} is not that of a loaded stage")
        return self._sources[handle]

    def _open(self, source: Source) -> Any:
        stage = source.origin.open()
        self._listen(source)
        return stage

    def _listen(self, source: Source) -> None:
        stage, writers = source.origin.stage, self._writers  # not `self`, which the listener must not keep alive
        if self._tracking and stage is not None and source.listener is None:
            source.listener = EditListener(stage, lambda: stage in writers and writers[stage].is_writing)

    def _adopt(self, model: Model | Draft | None, call: str) -> int:
        op = super()._adopt(model, call)
        if isinstance(model, Draft):  # it has only gained
            return op
        for handle in self._sources.keys() - (model.stages if model else ()):
            if (listener := self._sources.pop(handle).listener) is not None:
                listener.close()
        loaded = {source.origin.stage for source in self._sources.values()}
        for by_stage in (self._writers, self._cache_entries):
            for stage in by_stage.keys() - loaded:
                del by_stage[stage]
        return op

    def _report(self, lines: Iterable[str], prefix: str) -> None:
        messages = _grouped(lines, prefix)
        if messages and self._config.strict:
            raise PhysXValueError("strict loading refuses this stage: " + "; ".join(messages))
        for message in messages:
            warn(message)


def _grouped(lines: Iterable[str], prefix: str) -> list[str]:
    """One message for all the prims that have the same thing to say."""
    prims = defaultdict(list)
    for line in lines:
        path, _, text = line.partition(": ")
        prims[text].append((prefix + path).rstrip("/") or "/")
    return [f"{_listed(names)}: {text}" for text, names in prims.items()]


def _listed(names: list[str]) -> str:
    return first_few(names, _NAMED_PRIMS) + (" (`ovphysx inspect` lists all)" if len(names) > _NAMED_PRIMS else "")
