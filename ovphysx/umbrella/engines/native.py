"""The engine "ovphysx": a `PhysX` scene as a backend."""

from typing import Any

import numpy as np

from ovphysx import ContactEventType, PhysX, PhysXConfig, SceneQueryGeometryType, SceneQueryMode, TensorType
from ovphysx.description import Floats
from ovphysx.geometry.poses import float3, matrices_of
from ovphysx.physx import internals
from ovphysx.umbrella.engines.backend import BodyState, Box, ContactPair, Probe, Shape, Sphere
from ovphysx.umbrella.engines.wiring import simulation_of
from ovphysx.umbrella.functions import Simulation
from ovphysx.umbrella.types import NO_INDEX, ContactData, Float3, FrictionAnchor, OverlapHit, RaycastHit, SweepHit
from ovphysx.usd.unsupported import is_simulated

_GEOMETRY = {
    Sphere: SceneQueryGeometryType.SPHERE,
    Box: SceneQueryGeometryType.BOX,
    Shape: SceneQueryGeometryType.SHAPE,
}


def create(solver: str | None = None) -> Simulation:
    return simulation_of(NativeBackend(solver))


class NativeBackend:
    _physx: PhysX  # between `load` and `unload`

    def __init__(self, solver: str | None = None) -> None:
        self._config = PhysXConfig(solver=solver)

    def is_capable(self, schema: str) -> bool:
        return is_simulated(schema)

    def load(self, stage: Any) -> None:
        physx = PhysX(self._config, device="cpu")  # a GPU gains nothing on one world that is written back each step
        physx.track_changes = True
        physx.pause_change_tracking()  # a step may run on a worker, which must not read the stage
        physx.add_usd(stage)
        self._physx = physx

    def unload(self) -> None:
        self._physx.release()

    def step(self, dt: float) -> None:
        self._physx.step_sync(dt)

    def write_back(self) -> None:
        self._physx.write_to_stage()

    def revert(self) -> None:
        self._physx.revert_stage()

    def apply_edits(self) -> None:
        self._physx.flush_changes()

    def body(self, path: str) -> BodyState | None:
        engine = internals(self._physx).engine()
        if (row := engine.directory.body_rows.get(path)) is None:
            return None
        is_dynamic = not engine.layout.kinematic[row]

        def read(name: str) -> Floats:
            kind = TensorType[f"RIGID_BODY_{name}"]
            with self._physx.create_tensor_binding(prim_paths=[path], tensor_type=kind) as binding:
                return np.array(binding.read()[0], float)

        pose, velocity = read("POSE"), read("VELOCITY")
        turn = matrices_of(pose[None, 3:])[0]
        center, inertia = pose[:3] + turn @ read("COM_POSE")[:3], turn @ read("INERTIA").reshape(3, 3) @ turn.T
        mass = float(read("MASS"))
        return BodyState(pose[:3], pose[3:], center, velocity[:3], velocity[3:], mass, inertia, is_dynamic)

    def raycast(self, origin: Float3, direction: Float3, distance: float, both_sides: bool) -> list[RaycastHit]:
        hits = self._physx.raycast(origin, direction, distance, SceneQueryMode.ALL, both_sides)
        return [RaycastHit(**_located(hit)) for hit in hits]

    def sweep(self, probe: Probe, direction: Float3, distance: float, both_sides: bool) -> list[SweepHit]:
        kind = _GEOMETRY[type(probe)]
        hits = self._physx.sweep(kind, direction, distance, SceneQueryMode.ALL, both_sides, **probe._asdict())
        return [SweepHit(**_located(hit)) for hit in hits]

    def overlap(self, probe: Probe) -> list[OverlapHit]:
        hits = self._physx.overlap(_GEOMETRY[type(probe)], **probe._asdict())
        return [OverlapHit(hit["collision"], hit["rigid_body"], _index(hit["proto_index"])) for hit in hits]

    def contact_pairs(self) -> list[ContactPair]:
        report = self._physx.get_contact_report(include_friction_anchors=True)
        points = [
            ContactData(float3(row.position), float3(row.normal), float(row.separation), float3(row.impulse))
            for row in report["points"]
        ]
        anchors = [FrictionAnchor(float3(row.position), float3(row.impulse)) for row in report["anchors"]]
        return [
            ContactPair(
                row.actor0,
                row.actor1,
                row.collider0,
                row.collider1,
                points[row.contactDataOffset : row.contactDataOffset + row.numContactData],
                anchors[row.frictionAnchorsDataOffset : row.frictionAnchorsDataOffset + row.numfrictionAnchorsData],
            )
            for row in report["headers"]
            if row.type != ContactEventType.LOST
        ]

    def add_force(self, path: str, force: Float3, position: Float3) -> None:
        self._physx.add_force_at_pos(path, force, position)

    def add_torque(self, path: str, torque: Float3) -> None:
        self._physx.add_torque(path, torque)

    def wake_up(self, path: str) -> None:
        self._physx.wake_up(path)

    def put_to_sleep(self, path: str) -> None:
        self._physx.put_to_sleep(path)

    def is_sleeping(self, path: str) -> bool:
        return self._physx.is_sleeping(path)

    def zone_seconds(self) -> dict[str, float]:
        return self._physx.get_performance_stats().stage_seconds


def _located(hit: dict[str, Any]) -> dict[str, Any]:
    members = {name: hit[name] for name in ("collision", "rigid_body", "material", "position", "normal", "distance")}
    return members | {name: _index(hit[name]) for name in ("face_index", "proto_index")}


def _index(number: int) -> int:
    return number if number >= 0 else NO_INDEX
