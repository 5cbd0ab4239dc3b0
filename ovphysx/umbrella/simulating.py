"""The interfaces for stages, steps, bodies and their events, and for profile statistics."""

from collections.abc import Iterable, Sequence
from typing import Any

from ovphysx import arguments
from ovphysx.geometry.poses import float3
from ovphysx.tensors.errors import PhysXTypeError, warn
from ovphysx.umbrella.dispatch import Failures, call
from ovphysx.umbrella.functions import OnContacts, OnStats, OnStep, SimulationFns
from ovphysx.umbrella.registry import Registry
from ovphysx.umbrella.subscriptions import Subscription
from ovphysx.umbrella.types import ForceMode
from ovphysx.usd.stage_ids import id_number, path_string

_GROUP = "simulation_fns"


class IPhysicsSimulation:
    """A call with a simulation id asks that engine, active or not. Any other goes to all that are active."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._steps = registry.relay(_GROUP, "physics_on_step_events", [(True, 0), (False, 0)])
        self._contacts = registry.relay(_GROUP, "physics_contact_report_events")

    def initialize(self, id: Any) -> bool:
        """Load the stage with this id in place of any other. Return True if some engine tried and none refused."""
        results = self._all("initialize", id_number(id, "id"))
        return bool(results) and all(results)

    def close(self) -> None:
        self._all("close")

    def get_attached_stage(self) -> int:
        """Return the stage id of the first engine that has one, or 0."""
        return int(next(filter(None, self._all("get_attached_stage")), 0))

    def simulate(self, elapsed_time: float, current_time: float) -> None:
        """Take one step of exactly `elapsed_time`, and write its results to the stage."""
        self._step(elapsed_time, current_time, wait=True)

    def simulate_async(self, elapsed_time: float, current_time: float) -> None:
        """Starts a step, for `fetch_results` to finish. An engine that has only `simulate` takes the step now."""
        self._step(elapsed_time, current_time, wait=False)

    def fetch_results(self) -> None:
        """Waits for the step, writes its results, and raises its error if it had one."""
        self._all("fetch_results")

    def check_results(self) -> bool:
        """Whether every engine has finished its step. Does not wait."""
        return all(self._all("check_results"))

    def flush_changes(self) -> None:
        """Apply the edits to the stage now, also while tracking is paused."""
        self._all("flush_changes")

    def pause_change_tracking(self, pause: bool) -> None:
        self._all("pause_change_tracking", arguments.flag(pause, "pause", or_bit=True))

    def is_change_tracking_paused(self, simulation_id: int | None = None) -> bool:
        """Return whether tracking is paused in one engine, or without an id in any active engine."""
        if simulation_id is None:
            return any(self._all("is_change_tracking_paused"))
        return bool(self._one(simulation_id, "is_change_tracking_paused"))

    def get_simulation_time_steps_per_second(self, simulation_id: int, stage_id: Any = 0, scene_path: Any = 0) -> float:
        """Return the rate of the physics scene at `scene_path`. 0 stands for the attached stage and its first scene."""
        path = "" if type(scene_path) is int and not scene_path else path_string(scene_path, "scene_path")
        stage = id_number(stage_id, "stage_id")
        rate: float = self._one(simulation_id, "get_simulation_time_steps_per_second", stage, path)
        return rate

    def get_simulation_timestamp(self, simulation_id: int) -> int:
        """Return the total number of steps that the engine has taken."""
        return int(self._one(simulation_id, "get_simulation_timestamp"))

    def get_simulation_step_count(self, simulation_id: int) -> int:
        """Return the number of steps since the engine's simulation started."""
        return int(self._one(simulation_id, "get_simulation_step_count"))

    def add_force_at_pos(
        self, stage_id: Any, path: Any, force: Iterable[float], pos: Iterable[float], mode: ForceMode = ForceMode.FORCE
    ) -> None:
        """Apply a force in the next step. `force` and `pos` are in the world frame."""
        mode = arguments.member(mode, "mode", ForceMode)
        push = float3(arguments.vector(force, "force")), float3(arguments.vector(pos, "pos")), mode
        self._control("add_force_at_pos", stage_id, path, *push)

    def add_torque(self, stage_id: Any, path: Any, torque: Iterable[float]) -> None:
        """Apply a torque in the next step, in the world frame."""
        self._control("add_torque", stage_id, path, float3(arguments.vector(torque, "torque")))

    def wake_up(self, stage_id: Any, path: Any) -> None:
        self._control("wake_up", stage_id, path)

    def put_to_sleep(self, stage_id: Any, path: Any) -> None:
        self._control("put_to_sleep", stage_id, path)

    def is_sleeping(self, stage_id: Any, path: Any) -> bool:
        """Return whether the body is asleep in any active engine."""
        return any(self._all("is_sleeping", id_number(stage_id, "stage_id"), path_string(path, "path")))

    def is_capable_of_simulating(self, simulation_id: int, schema_names: Iterable[str]) -> tuple[bool, list[bool]]:
        """Return whether the engine could tell, and if so its answer for each prim type or API schema."""
        names = list(schema_names) if isinstance(schema_names, Iterable) and not isinstance(schema_names, str) else None
        if names is None or not all(isinstance(name, str) for name in names):
            raise PhysXTypeError(f"schema_names must be a list of strings, not {schema_names!r}")

        def checked(result: tuple[bool, Sequence[bool]]) -> tuple[bool, list[bool]]:
            success, answers = result
            if success and len(answers) != len(names):
                raise ValueError(f"{len(answers)} answers came back for {len(names)} schemas")
            return (True, list(map(bool, answers))) if success else (False, [])

        entry = self._registry.find(simulation_id)
        results = call([entry] if entry else [], f"{_GROUP}.is_capable_of_simulating", names, then=checked)
        return results[0] if results else (False, [])

    def subscribe_physics_on_step_events(self, pre_step: bool, order: int, on_update: OnStep) -> Subscription:
        """Calls `on_update(elapsed_time, context)` before or after each engine's step, lower `order` first."""
        channel = arguments.flag(pre_step, "pre_step", or_bit=True), 0
        callback = arguments.callback(on_update, "on_update")
        return self._steps.subscribe(callback, channel, arguments.number(order, "order"))

    def subscribe_physics_contact_report_events(self, contact_report_fn: OnContacts) -> Subscription:
        """Calls `contact_report_fn(headers, contact_data, friction_anchors)` with each engine's report of a step."""
        return self._contacts.subscribe(arguments.callback(contact_report_fn, "contact_report_fn"))

    def _all(self, name: str, *values: Any) -> list[Any]:
        return call(self._registry.active(), f"{_GROUP}.{name}", *values)

    def _one(self, simulation_id: int, name: str, *values: Any) -> Any:
        results = call([self._registry.entry(simulation_id)], f"{_GROUP}.{name}", *values)
        return results[0] if results else 0

    def _control(self, name: str, stage_id: Any, path: Any, *values: Any) -> None:
        if not self._all(name, id_number(stage_id, "stage_id"), path_string(path, "path"), *values):
            warn(f"{path}: {name} did nothing, since no active engine has it")

    def _step(self, elapsed_time: float, current_time: float, wait: bool) -> None:
        times = arguments.step_size(elapsed_time), arguments.number(current_time, "current_time")
        failures = Failures()
        for entry in self._registry.active():
            with failures.of(entry, "simulate" if wait else "simulate_async"):
                _step(entry.simulation.simulation_fns, times, wait)
        failures.raise_any()


def _step(functions: SimulationFns, times: tuple[float, float], wait: bool) -> None:
    """Use whichever of `simulate` and `simulate_async` an engine has, so that none falls behind the rest."""
    if functions.simulate and (wait or not functions.simulate_async):
        functions.simulate(*times)
    elif functions.simulate_async:
        functions.simulate_async(*times)
        if wait and functions.fetch_results:
            functions.fetch_results()


class IPhysicsBenchmarks:
    def __init__(self, registry: Registry) -> None:
        self._stats = registry.relay("benchmark_fns", "profile_stats_events")

    def subscribe_profile_stats_events(self, on_event: OnStats) -> Subscription:
        """Calls `on_event(stats)` with each active engine's zones, after its step."""
        return self._stats.subscribe(arguments.callback(on_event, "on_event"))
