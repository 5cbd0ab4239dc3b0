"""The process's one registry, and the interfaces to it."""

from ovphysx.umbrella.benchmarks import IPhysicsBenchmarks
from ovphysx.umbrella.interaction import IPhysicsInteraction
from ovphysx.umbrella.registry import IPhysics, Registry
from ovphysx.umbrella.scene_query import IPhysicsSceneQuery
from ovphysx.umbrella.simulating import IPhysicsSimulation
from ovphysx.umbrella.timeline import IPhysicsStageUpdate

_registry = Registry()
_physics = IPhysics(_registry)
_simulation = IPhysicsSimulation(_registry)
_stage_update = IPhysicsStageUpdate(_registry)
_scene_query = IPhysicsSceneQuery(_registry)
_interaction = IPhysicsInteraction(_registry)
_benchmarks = IPhysicsBenchmarks(_registry)


def get_physics_interface() -> IPhysics:
    return _physics


def get_physics_simulation_interface() -> IPhysicsSimulation:
    return _simulation


def get_physics_stage_update_interface() -> IPhysicsStageUpdate:
    return _stage_update


def get_physics_scene_query_interface() -> IPhysicsSceneQuery:
    return _scene_query


def get_physics_interaction_interface() -> IPhysicsInteraction:
    return _interaction


def get_physics_benchmarks_interface() -> IPhysicsBenchmarks:
    return _benchmarks
