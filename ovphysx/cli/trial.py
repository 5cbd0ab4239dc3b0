"""One engine's run of a scene, through the umbrella."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from ovphysx import PhysXError
from ovphysx.cli import output
from ovphysx.description import Floats
from ovphysx.umbrella import PhysicsProfileStats, Simulation, get_physics_interface, register_engine
from ovphysx.umbrella.dispatch import cause_of
from ovphysx.usd import open_stage
from ovphysx.usd.shown_poses import shown_poses
from ovphysx.usd.stage_ids import cached_id, uncache

_STEP_ZONE = "Simulation"


class Trial(NamedTuple):
    poses: Floats  # [steps, bodies, 7], after each step
    load_seconds: float
    seconds_per_step: float
    includes_write_back: bool


@contextmanager
def registered(name: str) -> Iterator[Simulation]:
    """Inactive, and called directly, so that a program that has engines of its own is not disturbed."""
    physics, number = get_physics_interface(), register_engine(name)
    try:
        physics.deactivate_simulation(number)
        simulation = physics.get_simulation(number)
        if not (simulation and simulation.simulation_fns.initialize and simulation.simulation_fns.simulate):
            raise PhysXError(f"the engine {name!r} cannot be compared: it lacks `initialize` or `simulate`")
        yield simulation
    finally:
        physics.unregister_simulation(number)


def run_trial(name: str, simulation: Any, scene_file: str, paths: Sequence[str], steps: int, dt: float) -> Trial:
    """On a stage of its own, so that nothing that another engine has written can reach it."""
    stage, core, profile = open_stage(scene_file), simulation.simulation_fns, simulation.benchmark_fns
    poses, walls, zones = np.empty((steps, len(paths), 7)), list[float](), list[float]()

    def note(stats: Sequence[PhysicsProfileStats]) -> None:
        zones.extend(zone.ms / 1e3 for zone in stats if zone.zone_name == _STEP_ZONE)

    with _blaming(name), ExitStack() as afterwards:
        afterwards.callback(uncache, stage_id := cached_id(stage))
        if core.close:
            afterwards.callback(core.close)
        if profile.subscribe_profile_stats_events:
            profile.subscribe_profile_stats_events(note)
        start = time.perf_counter()
        if not core.initialize(stage_id):
            raise PhysXError(f"it could not load {scene_file}")
        load_seconds = time.perf_counter() - start
        for step in output.progress(f"Stepping {name}", steps):
            start = time.perf_counter()
            core.simulate(dt, step * dt)
            walls.append(time.perf_counter() - start)
            poses[step] = shown_poses(stage, paths)

    is_profiled = len(zones) == steps
    seconds = zones if is_profiled else walls
    # The first step allocates and warms up, which is loading by another name.
    return Trial(poses, load_seconds, float(np.mean(seconds[1:] or seconds)), not is_profiled)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Another package's engine may raise anything, and that is no fault of ours."""
    try:
        yield
    except Exception as error:
        raise PhysXError(f"the engine {name!r} failed: {cause_of(error)}") from error
