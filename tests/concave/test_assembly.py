"""Threads, holes and links, which only a mesh's true shape can make."""

import numpy as np
import pytest
from pxr import UsdPhysics

from tests.concave import meshes, scenes
from tests.concave.meshes import PITCH
from tests.scenes import DT, ENV, G, bind, state, trajectory

SOLVERS = ["soft_step", "xpbd", "padmm"]
NUT, PLAY = "/**/nut", 1.2e-4  # along the bolt, to either side


def turn_nuts(physx, speeds, steps):
    """By a torque. Returns their heights and their turns about z."""
    wrench, path = bind(physx, "WRENCH", NUT), [state(physx, NUT)]
    for _ in range(steps):
        loads = np.zeros(wrench.shape)
        loads[:, 5] = np.clip(4e-4 * (speeds - path[-1][:, 12]), -5e-3, 5e-3)
        wrench.write(loads)
        physx.step_sync(DT)
        path.append(state(physx, NUT))
    path = np.array(path)
    return path[..., 2], np.unwrap(2 * np.arctan2(path[..., 5], path[..., 6]), axis=0) / (2 * np.pi)


def off_thread(physx):
    poses = state(physx, NUT)
    slip = poses[:, 2] - scenes.NUT_START - PITCH * np.arctan2(poses[:, 5], poses[:, 6]) / np.pi
    return (slip + PITCH / 2) % PITCH - PITCH / 2


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_nut_advances_one_pitch_in_a_turn_either_way(solver):
    physx = scenes.nut_on_bolt().simulate(2, solver=solver)
    physx.step_n_sync(20, DT)
    heights, turns = turn_nuts(physx, np.array([-12, 9]), 180)
    assert (turns[-1] * [-1, 1] > 1.7).all()
    assert (heights[-1] - heights[0]) / (turns[-1] - turns[0]) == pytest.approx([PITCH, PITCH], rel=0.01)


def test_a_nut_without_friction_runs_down_as_a_screw_does():
    """Its weight turns it: z'' = g / (1 + I / (m lead^2)), with the lead in metres a radian."""
    physx = scenes.nut_on_bolt(friction=0.0).simulate()
    spin = trajectory(physx, 50)[:, 0, 12]
    inertia, lead = bind(physx, "INERTIA").read()[0].ravel()[8], PITCH / (2 * np.pi)
    expected = G / (1 + inertia / (scenes.NUT_MASS * lead**2)) / lead
    assert (spin[9] - spin[-1]) / (40 * DT) == pytest.approx(expected, rel=0.25)  # its facets take the rest


def test_friction_locks_a_nut():
    physx = scenes.nut_on_bolt().simulate()
    path = trajectory(physx, 240)[:, 0]
    assert path[-1, 2] == pytest.approx(scenes.NUT_START - PLAY, abs=2e-5)
    assert abs(path[-1, :3] - path[30, :3]).max() < 5e-6


@pytest.mark.parametrize(("solver", "force"), [("soft_step", 100), ("soft_step", -100), ("padmm", 100), ("xpbd", 2)])
def test_a_sudden_pull_does_not_strip_a_thread(solver, force):
    physx = scenes.nut_on_bolt().simulate(6, solver=solver)
    heights, _ = turn_nuts(physx, -np.linspace(3, 9, 6), 30)
    for _ in range(60):
        bind(physx, "FORCE").write(np.tile([0, 0, force], (6, 1)))
        physx.step_sync(DT)
        assert abs(off_thread(physx)).max() < PLAY + PITCH / 10
    assert abs(state(physx)[:, 2] - heights[-1]).max() < 2 * PLAY + PITCH / 10


def test_nor_does_a_pull_that_comes_through_a_joint():
    scene = scenes.nut_on_bolt()
    middle = meshes.NUT_HEIGHT / 2
    inertia = {"physics:diagonalInertia": (1e-6, 1e-6, 1e-6)}
    scene.body("handle", None, (0, 0, scenes.NUT_START + middle), mass=0.03, attributes=inertia)
    joint = UsdPhysics.FixedJoint.Define(scene.stage, f"{ENV}/weld")
    joint.CreateBody0Rel().SetTargets([f"{ENV}/nut"]), joint.CreateBody1Rel().SetTargets([f"{ENV}/handle"])
    joint.CreateLocalPos0Attr((0, 0, middle))
    UsdPhysics.ArticulationRootAPI.Apply(scene.stage.GetPrimAtPath(f"{ENV}/nut"))
    physx = scene.simulate(6)
    heights, _ = turn_nuts(physx, -np.linspace(3, 9, 6), 30)
    for _ in range(60):
        bind(physx, "FORCE", "/**/handle").write(np.tile([0, 0, 100], (6, 1)))
        physx.step_sync(DT)
        assert abs(state(physx, NUT)[:, 2] - heights[-1]).max() < PITCH / 3


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("options", [{"kinematic": True}, {"mass": 1000.0}], ids=["kinematic", "dynamic"])
def test_a_ball_rolls_to_and_fro_in_a_bowl(solver, options):
    """The period is 2 pi (7 (R - r) / 5 g)^(1/2). The dynamic bowl stands on the ground, and cannot rock."""
    scene = scenes.ball_in_bowl(attributes={"physxRigidBody:lockedRotAxis": 7}, **options)
    path = trajectory(scene.simulate(solver=solver), 500)
    aside = path[:, 1, 0] - path[:, 0, 0]
    at = np.flatnonzero(aside[1:] * aside[:-1] < 0)
    times = DT * (at + aside[at] / (aside[at] - aside[at + 1]))
    assert times[4] - times[0] == pytest.approx(2 * 1.501, rel=0.01)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("start", [{}, {"height": 0.02}, {"rotation": scenes.turned("xz", [0.1, 2])}])
def test_a_peg_with_a_tenth_of_a_millimetre_of_clearance_falls_to_the_bottom_of_its_hole(solver, start):
    heights = trajectory(scenes.peg_over_hole(0.01, **start).simulate(solver=solver), 90)[:, 0, 2]
    assert heights[-1] == pytest.approx(-0.02, abs=5e-5)
    assert heights.min() > -0.02 - (1.5e-3 if solver == "xpbd" else 3e-4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_peg_that_is_a_tenth_of_a_millimetre_too_wide_stands_on_the_rim(solver):
    heights = trajectory(scenes.peg_over_hole(0.0102).simulate(solver=solver), 240)[:, 0, 2]
    assert heights[4:] == pytest.approx(0, abs=5e-5)


@pytest.mark.parametrize(("solver", "seconds"), [("soft_step", 60), ("xpbd", 10), ("padmm", 1)])
def test_ten_rings_that_swing_stay_linked(solver, seconds):
    physx = scenes.chain().simulate(solver=solver)
    velocities = np.zeros((10, 6))
    velocities[:, 0] = 0.1 * np.arange(10)
    bind(physx, "VELOCITY", "/**/ring_[1-9]").write(velocities[1:])
    centres = trajectory(physx, round(seconds / DT))[..., :3]
    apart = np.linalg.norm(np.diff(centres, axis=1), axis=2)
    assert apart.max() < 2 * (0.03 - 0.006) + 1e-3
    assert apart[-1].min() > 0.046


def test_a_peg_that_fits_goes_in_from_any_height_and_at_any_yaw():
    physx, rng = scenes.peg_over_hole(0.01).simulate(16), np.random.default_rng(0)
    places = np.c_[rng.uniform(-1e-5, 1e-5, (16, 2)), np.linspace(0, 0.03, 16)]
    bind(physx, "POSE").write(np.c_[places, [scenes.turned("z", yaw) for yaw in rng.uniform(0, 360, 16)]])
    assert trajectory(physx, 150)[-1, :, 2] == pytest.approx(-0.02, abs=5e-5)
