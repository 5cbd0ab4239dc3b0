"""Contact bindings, and the report of pairs that are found, persist and are lost."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovphysx import arguments
from ovphysx.contact_types import ContactEventHeader, ContactPoint, FrictionAnchor
from ovphysx.engine import Engine
from ovphysx.runtime.contact_binding import ContactBinding
from ovphysx.runtime.core import Core
from ovphysx.runtime.queries import instance_in
from ovphysx.runtime.sensors import Sensors, points_on
from ovphysx.runtime.stages import Stages
from ovphysx.tensors.errors import PhysXError
from ovphysx.tensors.flags import Feature
from ovphysx.types import ContactEventType

_PATHS = ("actor0", "actor1", "collider0", "collider1")
_SPANS = ("contactDataOffset", "numContactData", "frictionAnchorsDataOffset", "numfrictionAnchorsData")
_NUMBERS = (*_SPANS, "protoIndex0", "protoIndex1", "stageId")
_HEADER = np.dtype([("type", "i4"), *((name, object) for name in _PATHS), *((name, "i8") for name in _NUMBERS)])
_Pair = tuple[str, str, str, str]


class Contacts:
    def __init__(self, core: Core, stages: Stages) -> None:
        self._core, self._stages = core, stages
        self._reported_at = -1, -1
        self._pairs_before: set[_Pair] = set()
        self._pairs_reported: set[_Pair] = set()

    def create_contact_binding(
        self,
        sensor_patterns: str | Sequence[str],
        filter_patterns: str | Sequence[str] | None = None,
        filters_per_sensor: int = 0,
        max_contact_data_count: int = 0,
    ) -> ContactBinding:
        """Sense the contacts of the bodies that match, which need no schema.

        `filter_patterns` name bodies or static colliders: `filters_per_sensor` of them for each sensor pattern in turn,
        or one list for all. A filter adds up its matches in the sensor's world. But if it has no `**`, and as many
        matches there as the sensor pattern has, sensor i is paired with match i.
        """
        most, engine = arguments.count(max_contact_data_count, "max_contact_data_count"), self._core.ensure_engine()
        with self._core.launcher.active():
            sensors = Sensors(engine, sensor_patterns, filter_patterns, filters_per_sensor)
            engine.switch(Feature.SENSING)
        return ContactBinding(engine, sensors, most)

    def get_contact_report(self, include_friction_anchors: bool = False) -> dict[str, Any]:
        """Report the pairs found, persisting and lost since the last report, for prims with `PhysxContactReportAPI`.

        `headers`, `points` and, if asked for, `anchors` are NumPy record arrays on the host, and `num_headers` and so
        on are their lengths. docs/reference/queries.md lists their members.
        """
        engine = self._core.ensure_engine()
        pairs, points, counts = _touching(engine)
        # Both are needed: a restore rewinds the step count, and `step_n_sync` is a single op.
        moment = self._core.last_op, self._core.clock.steps
        if moment != self._reported_at or set(pairs) != self._pairs_reported:
            self._reported_at, self._pairs_before = moment, self._pairs_reported
        self._pairs_reported = set(pairs)
        kinds = [ContactEventType.PERSIST if pair in self._pairs_before else ContactEventType.FOUND for pair in pairs]
        lost, starts = sorted(self._pairs_before - self._pairs_reported), np.cumsum(counts) - counts
        rows = [
            (kind, *pair, start, count, *((start, count) if include_friction_anchors else (0, 0)))
            for kind, pair, start, count in zip(kinds, pairs, starts, counts, strict=True)
        ]
        rows += [(ContactEventType.LOST, *pair, 0, 0, 0, 0) for pair in lost]
        stage_id = self._stage_id_if_any() if rows else -1
        rows = [
            (*row, instance_in(pair[2]), instance_in(pair[3]), stage_id)
            for row, pair in zip(rows, pairs + lost, strict=True)
        ]
        materials = engine.structure.shapes["material"]
        material0, material1 = (materials[engine.layout.shape_order[points[side]]] for side in ("shape", "other"))
        no_face = np.full(len(points), -1, np.int32)  # a point belongs to a patch, which may span many faces
        dt = np.where(points["duration"] > 0, points["duration"], np.float32(self._core.clock.last_step))[:, None]
        tables = {
            "headers": np.array(rows, (ContactEventHeader, _HEADER)).view(_Table),
            "points": _records(
                ContactPoint,
                position=points["position"],
                normal=points["normal"],
                impulse=dt * points["force"][:, None] * points["normal"],
                separation=points["separation"],
                faceIndex0=no_face,
                faceIndex1=no_face,
                material0=material0,
                material1=material1,
            ),
        }
        if include_friction_anchors:
            tables["anchors"] = _records(FrictionAnchor, position=points["position"], impulse=dt * points["friction"])
        return tables | {f"num_{name}": len(table) for name, table in tables.items()}

    def _stage_id_if_any(self) -> int:
        try:
            return self._stages.get_stage_id()
        except PhysXError:  # its file has changed since it was loaded, which is no reason to withhold contacts
            return -1


class _Table(np.recarray[Any, Any]):
    """Keeps the type of its rows, which a plain record array replaces by `record`."""

    def __array_finalize__(self, source: object) -> None:
        pass

    def __getitem__(self, index: Any) -> Any:
        return (np.recarray if isinstance(index, str) else np.ndarray).__getitem__(self, index)


def _records(row_type: type[np.record], **columns: NDArray[Any]) -> Any:
    kind = np.dtype([(name, column.dtype, column.shape[1:]) for name, column in columns.items()])
    table = np.zeros(len(columns["position"]), (row_type, kind))
    for name, column in columns.items():
        table[name] = column
    return table.view(_Table)


def _touching(engine: Engine) -> tuple[list[_Pair], NDArray[np.void], NDArray[np.int64]]:
    """Return the pairs that reach their force threshold, their points pair by pair, and the count of each."""
    layout = engine.layout
    thresholds = engine.structure.shapes["report_threshold"][layout.shape_order]
    points = points_on(engine, ~np.isnan(thresholds))

    # A collider may be several shapes, so pairs go by their paths.
    shapes, actors = np.column_stack([points["shape"], points["other"]]), np.append(layout.paths, "")
    colliders, bodies = layout.shape_paths[shapes], layout.shape_bodies[shapes]
    names = np.hstack([np.where(bodies >= 0, actors[bodies], colliders), colliders])
    numbers: dict[_Pair, int] = {}
    pair = np.array([numbers.setdefault(tuple(row), len(numbers)) for row in names], int)
    least = np.zeros(len(numbers))
    least[pair] = np.fmin(*thresholds[shapes].T)
    kept = np.bincount(pair, points["force"], len(numbers)) >= least
    order = np.argsort(pair, kind="stable")
    counts = np.bincount(pair, minlength=len(numbers))
    return [key for key, number in numbers.items() if kept[number]], points[order[kept[pair[order]]]], counts[kept]
