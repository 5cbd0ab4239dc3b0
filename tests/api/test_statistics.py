import dataclasses

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ovphysx import PhysX, PhysXWarning, SolverStats
from tests.api.helpers import assert_same_bits, env, placed_at, resting_box
from tests.api.mechanisms import SPACING, joint, pendulum, workshop
from tests.scenes import DT, Scene, bind, box, jumble, read, sphere, state, terrain


def after(physx, steps=60):
    physx.step_n_sync(steps, DT)
    return physx.get_solver_stats()


def test_pairs_points_and_islands_are_counted_over_all_worlds():
    scene = Scene()
    for name, position in {"lower": (0, 0, 0.1), "upper": (0, 0, 0.3), "apart": (0.201, 0, 0.1)}.items():
        scene.body(name, box(0.1), position)
    scene.body("table", box(0.5, 0.5, 0.1), (3, 0, 0.1), kinematic=True)
    for name, position in {"left": (2.8, 0, 0.3), "right": (3.2, 0, 0.3), "flying": (0, 5, 9)}.items():
        scene.body(name, sphere(0.1), position)
    stats = after(scene.simulate(2))
    assert (stats.contact_pairs, stats.contact_points, stats.islands, stats.sleeping_bodies) == (10, 28, 10, 0)
    with pytest.raises(dataclasses.FrozenInstanceError):
        stats.islands = 0


def test_a_ball_in_a_groove_of_one_mesh_is_one_pair():
    scene = Scene(ground=False)
    scene.collider("groove", terrain(1, 2, lambda x, y: np.abs(x)))
    scene.body("ball", sphere(0.1), (0, 0.5, 0.1 * 2**0.5))
    stats = after(scene.simulate())
    assert (stats.contact_pairs, stats.contact_points) == (1, 2)


def test_robots_and_jointed_bodies_are_islands_until_a_joint_breaks():
    scene = workshop()
    carrier = pendulum(scene, "upper", (0, -2, 2))
    lower = scene.body("lower", sphere(0.05), (SPACING, -2, 1.5))
    joint(scene, "weak", "Fixed", carrier, lower, (SPACING, -2, 1.75), {"physics:breakForce": 1000.0})
    physx = scene.simulate()
    assert after(physx, 1).islands == 6
    physx.add_force_at_pos(str(lower.GetPath()), (0, 3000, 0))
    stats = after(physx, 5)
    pose = read(physx, "POSE", "/**/upper")[0]
    hinge = pose[:3] + Rotation.from_quat(pose[3:]).apply((-SPACING, 0, 0))
    assert stats.islands == 7 and stats.max_joint_gap == pytest.approx(np.linalg.norm(hinge - (0, -2, 2)), rel=1e-3)
    bind(physx, "DISABLE_SIMULATION", "/**/box").write([1])
    assert after(physx, 1).islands == 6


def test_penetration_is_how_far_the_balls_have_sunk():
    scene = Scene()
    scene.body("lower", sphere(0.1), (0, 0, 0.1))
    scene.body("upper", sphere(0.1), (0, 0, 0.3), mass=3)
    physx = scene.simulate(substeps=2)
    stats, (lower, upper) = after(physx, 240), read(physx, "POSE")[:, 2]
    depths = np.array([0.1 - lower, 0.2 - (upper - lower)])
    assert depths.min() > 1e-5
    assert (stats.max_penetration, stats.rms_penetration) == pytest.approx(
        (depths.max(), np.sqrt((depths**2).mean())), rel=1e-2
    )
    assert (stats.mean_substeps, stats.max_substeps) == (2, 2)


def test_the_normal_speed_is_what_the_solver_left_of_an_impact():
    scene = Scene(gravity=(0, 0, 0))
    for level, speed in enumerate((0, 0, -1)):
        scene.body(f"ball_{level}", sphere(0.1), (0, 0, 0.1 + 0.2 * level), mass=4**level, velocity=(0, 0, speed))
    physx = scene.simulate(substeps=1)
    stats, speeds = after(physx, 1), np.diff(read(physx, "VELOCITY")[:, 2], prepend=0)
    assert stats.contact_points == 3 and np.abs(speeds).max() > 0.01
    assert stats.max_normal_speed == pytest.approx(np.abs(speeds).max(), rel=1e-4)


def test_riding_on_a_shared_body_far_from_the_origin_leaves_no_speed():
    scene = Scene(ground=False, friction=1)
    scene.body("/World/seesaw", box(20, 1, 0.1), (0, 0, -0.1), kinematic=True)
    scene.body("box", box(0.1), (0, 0, 0.1))
    physx = scene.simulate(2, placed_at([(10, 0, 0)]))
    seesaw = bind(physx, "POSE", "/World/seesaw")
    for step in range(1, 60):
        seesaw.write([[0, 0, -0.1, 0, -np.sin(step * DT / 20), 0, np.cos(step * DT / 20)]])
        physx.step(DT)
    stats = physx.get_solver_stats()
    assert read(physx, "VELOCITY")[-1, 2] > 0.9 and stats.contact_points == 8 and stats.max_normal_speed < 1e-3


def test_the_gap_of_a_joint_counts_only_its_locked_axes():
    scene = Scene(ground=False)
    slider = scene.body("slider", sphere(0.05), (0, 0, 1), velocity=(0, 1, 0))
    joint(scene, "rail", "Prismatic", None, slider, (0, 0, 1))
    physx = scene.simulate(2, placed_at([(100, 0, 0)]), substeps=1)
    stats, sag = after(physx), 1 - read(physx, "POSE")[0, 2]
    assert sag > 1e-5 and stats.max_joint_gap == pytest.approx(sag, rel=1e-2)


def test_later_writes_and_compliant_contacts_are_no_residuals():
    scene = resting_box()
    soft = scene.material(attributes={"physxMaterial:compliantContactStiffness": 300.0})
    scene.body("ball", sphere(0.1), (1, 0, 0.1), material=soft)
    physx = scene.simulate()
    stats = after(physx, 20)
    assert stats.contact_pairs == 2 and stats.max_penetration < 1e-3 < 0.1 - read(physx, "POSE")[1, 2]
    bind(physx, "VELOCITY").write(np.ones((2, 6)))
    state(physx)
    assert physx.get_solver_stats().max_normal_speed <= stats.max_normal_speed < 1e-3


def test_substeps_are_those_of_the_worlds_that_were_solved():
    scene = resting_box()
    scene.body("load", box(0.1), (0, 0, 0.3))
    physx = scene.simulate(2)
    bind(physx, "MASS", f"{env(1)}/load").write([100])
    both = after(physx)
    physx.step(DT, worlds=[0])
    light = physx.get_solver_stats().max_substeps
    assert light < both.max_substeps and both.mean_substeps == (light + both.max_substeps) / 2


def test_a_step_of_zero_and_a_change_of_structure_clear_the_statistics():
    physx = resting_box().simulate()
    assert physx.get_solver_stats() == SolverStats() != after(physx)
    timed = physx.get_performance_stats()
    physx.step(0)
    assert physx.get_solver_stats() == SolverStats() and physx.get_performance_stats() == timed
    physx.step(DT)
    physx.clone(env(0), [env(1)])
    for _ in ("before its buffers are built", "and after"):
        cleared = physx.get_performance_stats()
        assert physx.get_solver_stats() == SolverStats()
        assert cleared.step_seconds == 0 and cleared.stage_seconds == dict.fromkeys(timed.stage_seconds, 0)
        physx.warmup()


def test_empty_and_frozen_scenes_have_statistics():
    assert after(PhysX(device="cpu"), 1).islands == 0
    physx = workshop().simulate(2)
    with pytest.warns(PhysXWarning, match="non-finite"):
        bind(physx, "POSE", f"{env(0)}/bob").write(np.full((1, 7), np.inf))
        assert np.isfinite(np.hstack(dataclasses.astuple(after(physx)))).all()


def test_asking_changes_nothing():
    asked, plain = jumble(12).simulate(), jumble(12).simulate()
    for _ in range(10):
        after(asked, 3), asked.get_performance_stats(), plain.step_n_sync(3, DT)
    assert_same_bits(state(asked), state(plain))


def test_the_stages_of_a_step_add_up_to_its_time():
    physx = jumble(12).simulate(100)
    physx.step_n_sync(3, DT)
    stats = physx.get_performance_stats()
    assert {"broad_phase", "solve", "commit"} < set(stats.stage_seconds) and "reset" not in stats.stage_seconds
    assert min(stats.stage_seconds.values()) >= 0 < stats.step_seconds
    assert sum(stats.stage_seconds.values()) == pytest.approx(stats.step_seconds)


def test_a_gpu_gives_the_same_statistics_without_being_waited_for(cupy):
    gpu, cpu = workshop().simulate(2, device="gpu"), workshop().simulate(2)
    for physx in (gpu, cpu):
        physx.step_n_sync(15, DT)
        physx.step(DT)
    stats = gpu.get_performance_stats()
    assert gpu.get_solver_stats() == cpu.get_solver_stats() and cpu.get_solver_stats().contact_pairs
    assert stats.step_seconds == pytest.approx(sum(stats.stage_seconds.values())) and stats.step_seconds > 0
