"""What an engine registers: five groups of functions, each of which may be left `None`.

A function takes the arguments of the interface's method of the same name, by position and without a simulation id.
The groups have slots, so that a misspelt name is an error and not a function that is never called.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ovphysx.umbrella.types import (
    ContactDataVector,
    ContactEventHeaderVector,
    DebugData,
    Float3,
    Float4,
    ForceMode,
    FrictionAnchorsDataVector,
    OverlapHit,
    PhysicsProfileStats,
    PhysicsStepContext,
    RaycastHit,
    SweepHit,
)

OnStep = Callable[[float, PhysicsStepContext], object]
OnContacts = Callable[[ContactEventHeaderVector, ContactDataVector, FrictionAnchorsDataVector], object]
OnStats = Callable[[list[PhysicsProfileStats]], object]
OnRay = Callable[[RaycastHit], object]
OnSweep = Callable[[SweepHit], object]
OnOverlap = Callable[[OverlapHit], object]


@dataclass(slots=True)
class SimulationFns:
    initialize: Callable[[int], bool] | None = None
    close: Callable[[], object] | None = None
    get_attached_stage: Callable[[], int] | None = None
    simulate: Callable[[float, float], object] | None = None
    simulate_async: Callable[[float, float], object] | None = None
    fetch_results: Callable[[], object] | None = None
    check_results: Callable[[], bool] | None = None
    flush_changes: Callable[[], object] | None = None
    pause_change_tracking: Callable[[bool], object] | None = None
    is_change_tracking_paused: Callable[[], bool] | None = None
    get_simulation_time_steps_per_second: Callable[[int, str], float] | None = None
    get_simulation_timestamp: Callable[[], int] | None = None
    get_simulation_step_count: Callable[[], int] | None = None
    add_force_at_pos: Callable[[int, str, Float3, Float3, ForceMode], object] | None = None
    add_torque: Callable[[int, str, Float3], object] | None = None
    wake_up: Callable[[int, str], object] | None = None
    put_to_sleep: Callable[[int, str], object] | None = None
    is_sleeping: Callable[[int, str], bool] | None = None
    is_capable_of_simulating: Callable[[list[str]], tuple[bool, Sequence[bool]]] | None = None
    subscribe_physics_on_step_events: Callable[[bool, int, OnStep], int] | None = None
    unsubscribe_physics_on_step_events: Callable[[int], object] | None = None
    subscribe_physics_contact_report_events: Callable[[OnContacts], int] | None = None
    unsubscribe_physics_contact_report_events: Callable[[int], object] | None = None


@dataclass(slots=True)
class StageUpdateFns:
    on_attach: Callable[[int], object] | None = None
    on_detach: Callable[[], object] | None = None
    on_update: Callable[[float, float, bool], object] | None = None
    on_resume: Callable[[float], object] | None = None
    on_pause: Callable[[], object] | None = None
    on_reset: Callable[[], object] | None = None
    handle_raycast: Callable[[Float3, Float3, bool], object] | None = None
    force_load_physics_from_usd: Callable[[], object] | None = None
    release_physics_objects: Callable[[], object] | None = None
    reset_simulation: Callable[[], object] | None = None
    start_simulation: Callable[[], object] | None = None


@dataclass(slots=True)
class SceneQueryFns:
    raycast_closest: Callable[[Float3, Float3, float, bool], tuple[bool, RaycastHit]] | None = None
    raycast_any: Callable[[Float3, Float3, float, bool], bool] | None = None
    raycast_all: Callable[[Float3, Float3, float, OnRay, bool], object] | None = None
    sweep_sphere_closest: Callable[[float, Float3, Float3, float, bool], tuple[bool, SweepHit]] | None = None
    sweep_sphere_any: Callable[[float, Float3, Float3, float, bool], bool] | None = None
    sweep_sphere_all: Callable[[float, Float3, Float3, float, OnSweep, bool], object] | None = None
    sweep_box_closest: Callable[[Float3, Float3, Float4, Float3, float, bool], tuple[bool, SweepHit]] | None = None
    sweep_box_any: Callable[[Float3, Float3, Float4, Float3, float, bool], bool] | None = None
    sweep_box_all: Callable[[Float3, Float3, Float4, Float3, float, OnSweep, bool], object] | None = None
    sweep_shape_closest: Callable[[str, Float3, float, bool], tuple[bool, SweepHit]] | None = None
    sweep_shape_any: Callable[[str, Float3, float, bool], bool] | None = None
    sweep_shape_all: Callable[[str, Float3, float, OnSweep, bool], object] | None = None
    overlap_sphere: Callable[[float, Float3, OnOverlap], int] | None = None
    overlap_sphere_any: Callable[[float, Float3], bool] | None = None
    overlap_box: Callable[[Float3, Float3, Float4, OnOverlap], int] | None = None
    overlap_box_any: Callable[[Float3, Float3, Float4], bool] | None = None
    overlap_shape: Callable[[str, OnOverlap], int] | None = None
    overlap_shape_any: Callable[[str], bool] | None = None


@dataclass(slots=True)
class InteractionFns:
    disable_reset_on_stop: Callable[[bool], object] | None = None
    is_disabled_reset_on_stop: Callable[[], bool] | None = None
    handle_raycast: Callable[[Float3, Float3, bool], object] | None = None
    get_prim_debug_data: Callable[[str], DebugData] | None = None


@dataclass(slots=True)
class BenchmarkFns:
    subscribe_profile_stats_events: Callable[[OnStats], int] | None = None
    unsubscribe_profile_stats_events: Callable[[int], object] | None = None


@dataclass(slots=True)
class Simulation:
    """An engine, as the registry sees it."""

    simulation_fns: SimulationFns = field(default_factory=SimulationFns)
    stage_update_fns: StageUpdateFns = field(default_factory=StageUpdateFns)
    scene_query_fns: SceneQueryFns = field(default_factory=SceneQueryFns)
    interaction_fns: InteractionFns = field(default_factory=InteractionFns)
    benchmark_fns: BenchmarkFns = field(default_factory=BenchmarkFns)
