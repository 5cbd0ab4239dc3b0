"""The interfaces, and small engines and stages for their tests."""

import runpy
from dataclasses import fields
from pathlib import Path

import numpy as np
from pxr import Usd, UsdGeom, UsdUtils

from ovphysx import umbrella
from tests.scenes import ENV, Scene, box

physics = umbrella.get_physics_interface()
simulation = umbrella.get_physics_simulation_interface()
timeline = umbrella.get_physics_stage_update_interface()
queries = umbrella.get_physics_scene_query_interface()
interaction = umbrella.get_physics_interaction_interface()
benchmarks = umbrella.get_physics_benchmarks_interface()

DT = 1 / 120
BOX = f"{ENV}/box"
DOWN, UPRIGHT = (0.0, 0.0, -1.0), (0.0, 0.0, 0.0, 1.0)
PATIENCE = 30  # seconds; only a test that fails waits for so long
GROUPS = [group.name for group in fields(umbrella.Simulation)]


def register(name="mock", **functions):
    """Each function goes into the groups that have one of its name."""
    engine = umbrella.Simulation()
    for member, function in functions.items():
        groups = [group for group in (getattr(engine, each) for each in GROUPS) if hasattr(group, member)]
        assert groups, member
        for group in groups:
            setattr(group, member, function)
    return physics.register_simulation(engine, name)


def register_real(name):
    if name != "tutorial":
        return umbrella.register_engine(name)
    tutorial = runpy.run_path(Path(__file__).parents[2] / "tutorials/16_engine.py")
    return physics.register_simulation(tutorial["create"](), name)


def fail(*arguments):
    raise ZeroDivisionError("broken")


def id_of(stage):
    return UsdUtils.StageCache.Get().Insert(stage).ToLongInt()


def box_scene(height=1.0, **options):
    scene = Scene(**options)
    scene.body("box", box(0.1), (0, 0, height), mass=2.0)
    return scene


def run(steps, dt=DT):
    for step in range(steps):
        simulation.simulate(dt, step * dt)


def transform(stage, path):
    return UsdGeom.Xformable(stage.GetPrimAtPath(path)).ComputeLocalToWorldTransform(Usd.TimeCode.Default())


def shown(stage, path=BOX):
    return np.array(transform(stage, path).ExtractTranslation())


def debug(name, path=BOX):
    return interaction.get_prim_debug_data(path)[name]["value"]


def layers(stage):
    return stage.GetRootLayer().ExportToString(), stage.GetSessionLayer().ExportToString()


def collector(found):
    """A report function that lets the search go on."""
    return lambda hit: found.append(hit) or True
