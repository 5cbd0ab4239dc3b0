"""The process's one registry, the interfaces to it, and the engines that can be registered by name."""

from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

from ovphysx import arguments
from ovphysx.tensors.errors import PhysXError, PhysXImportError, PhysXTypeError, PhysXValueError
from ovphysx.umbrella.dispatch import cause_of
from ovphysx.umbrella.functions import Simulation
from ovphysx.umbrella.registry import IPhysics, Registry
from ovphysx.umbrella.scene_query import IPhysicsSceneQuery
from ovphysx.umbrella.simulating import IPhysicsBenchmarks, IPhysicsSimulation
from ovphysx.umbrella.timeline import IPhysicsInteraction, IPhysicsStageUpdate
from ovphysx.umbrella.types import SimulationRegistryEventType

_registry = Registry()
_physics = IPhysics(_registry)
_simulation = IPhysicsSimulation(_registry)
_stage_update = IPhysicsStageUpdate(_registry)
_scene_query = IPhysicsSceneQuery(_registry)
_interaction = IPhysicsInteraction(_registry)
_benchmarks = IPhysicsBenchmarks(_registry)
_GROUP = "ovphysx.engines"
_BUILT_IN = {"ovphysx": "ovphysx.umbrella.engines.native", "mujoco": "ovphysx.umbrella.engines.mujoco"}
_WITH_SOLVER = "ovphysx:"
_created: dict[int, Simulation] = {}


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


def register_engine(name: str) -> int:
    """Registers a new instance of an engine, and returns its simulation id. Unregistering it also closes it.

    `name` is "ovphysx", "mujoco", or that of an entry point in the group `ovphysx.engines`. "ovphysx" takes the solver
    that its stage asks for, and a name such as "ovphysx:padmm" chooses one.
    """
    simulation = _create(name)
    _created[simulation_id := get_physics_interface().register_simulation(simulation, name)] = simulation
    return simulation_id


def _create(name: str) -> Simulation:
    arguments.instance(name, "name", str, "the name of an engine")
    if name.startswith(_WITH_SOLVER):
        native: Simulation = import_module(_BUILT_IN["ovphysx"]).create(name.removeprefix(_WITH_SOLVER))
        return native
    points = [] if name in _BUILT_IN else [point for point in entry_points(group=_GROUP) if point.name == name]
    if name not in _BUILT_IN and not points:
        known = dict.fromkeys([*_BUILT_IN, *sorted(point.name for point in entry_points(group=_GROUP))])
        raise PhysXValueError(f"there is no engine {name!r}; those installed are {', '.join(known)}")
    if len(targets := sorted({point.value for point in points})) > 1:
        raise PhysXError(f"several packages offer an engine {name!r}: {', '.join(targets)}")
    try:
        simulation: Any = points[0].load()() if points else import_module(_BUILT_IN[name]).create()
    except PhysXImportError:
        raise
    except Exception as error:
        raise PhysXError(f"engine {name!r} could not be created: {cause_of(error)}") from error
    if not isinstance(simulation, Simulation):
        raise PhysXTypeError(f"the entry point of engine {name!r} must return a Simulation, not {simulation!r}")
    return simulation


def _close_unregistered(event: SimulationRegistryEventType, simulation_id: int, name: str) -> None:
    """Nobody else holds these engines, so nobody else could take their values off the stage."""
    is_gone = event is SimulationRegistryEventType.SIMULATION_UNREGISTERED
    if is_gone and (simulation := _created.pop(simulation_id, None)) and simulation.simulation_fns.close:
        try:
            simulation.simulation_fns.close()
        except Exception as error:
            raise PhysXError(f"engine {name!r} (id {simulation_id}) failed in close: {cause_of(error)}") from error


_closing = get_physics_interface().subscribe_simulation_registry_events(_close_unregistered)
