"""One interface to many physics engines, with the names of `omni.physics.core`."""

from ovphysx.umbrella.benchmarks import IPhysicsBenchmarks
from ovphysx.umbrella.catalog import register_engine
from ovphysx.umbrella.functions import (
    BenchmarkFns,
    InteractionFns,
    SceneQueryFns,
    Simulation,
    SimulationFns,
    StageUpdateFns,
)
from ovphysx.umbrella.interaction import IPhysicsInteraction
from ovphysx.umbrella.interfaces import (
    get_physics_benchmarks_interface,
    get_physics_interaction_interface,
    get_physics_interface,
    get_physics_scene_query_interface,
    get_physics_simulation_interface,
    get_physics_stage_update_interface,
)
from ovphysx.umbrella.registry import IPhysics
from ovphysx.umbrella.scene_query import IPhysicsSceneQuery
from ovphysx.umbrella.simulating import IPhysicsSimulation
from ovphysx.umbrella.subscriptions import Subscription
from ovphysx.umbrella.timeline import Event, EventStream, IPhysicsStageUpdate
from ovphysx.umbrella.types import (
    ContactData,
    ContactDataVector,
    ContactEventHeader,
    ContactEventHeaderVector,
    ContactEventType,
    DebugDataItemType,
    ForceMode,
    FrictionAnchor,
    FrictionAnchorsDataVector,
    OverlapHit,
    PhysicsProfileStats,
    PhysicsStepContext,
    RaycastHit,
    SceneQueryHitLocation,
    SceneQueryHitObject,
    SimulationEvent,
    SimulationRegistryEventType,
    SweepHit,
    k_invalid_simulation_id,
    k_invalid_subscription_id,
)

__all__ = [
    "BenchmarkFns",
    "ContactData",
    "ContactDataVector",
    "ContactEventHeader",
    "ContactEventHeaderVector",
    "ContactEventType",
    "DebugDataItemType",
    "Event",
    "EventStream",
    "ForceMode",
    "FrictionAnchor",
    "FrictionAnchorsDataVector",
    "IPhysics",
    "IPhysicsBenchmarks",
    "IPhysicsInteraction",
    "IPhysicsSceneQuery",
    "IPhysicsSimulation",
    "IPhysicsStageUpdate",
    "InteractionFns",
    "OverlapHit",
    "PhysicsProfileStats",
    "PhysicsStepContext",
    "RaycastHit",
    "SceneQueryFns",
    "SceneQueryHitLocation",
    "SceneQueryHitObject",
    "Simulation",
    "SimulationEvent",
    "SimulationFns",
    "SimulationRegistryEventType",
    "StageUpdateFns",
    "Subscription",
    "SweepHit",
    "get_physics_benchmarks_interface",
    "get_physics_interaction_interface",
    "get_physics_interface",
    "get_physics_scene_query_interface",
    "get_physics_simulation_interface",
    "get_physics_stage_update_interface",
    "k_invalid_simulation_id",
    "k_invalid_subscription_id",
    "register_engine",
]
