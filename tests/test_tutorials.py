"""Each tutorial runs as its reader would run it, and prints the outcome that it promises."""

import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.scenes import G

TUTORIALS = Path(__file__).parents[1] / "tutorials"


def box_falls_and_rests(heights):
    assert heights[:4] == pytest.approx([1 - G * t**2 / 2 for t in (0.1, 0.2, 0.3, 0.4)], abs=0.005)
    assert heights[-1] == pytest.approx(0.1, abs=0.001)


def the_ball_rolls_without_slipping(lengths):
    assert lengths == pytest.approx([5 / 14 * G * math.sin(math.radians(20)) * t**2 for t in (0.5, 1)], rel=0.01)


def each_box_falls_by_its_own_gravity_and_one_starts_again(heights):
    earth, mars, moon = (1 - gravity * 0.4**2 / 2 for gravity in (9.81, 3.71, 1.62))
    assert heights == pytest.approx([earth, mars, moon, 0.1, mars, 1 - 1.62 * 0.8**2 / 2], abs=0.002)


def each_box_rises_by_its_thrust_over_its_mass(heights):
    first, second = np.random.default_rng(0).uniform(0.5, 1.5, (2, 256))
    flights = [(first[0], 0.5), (first[1], 0.5), (first[0], 1), (second[1], 0.5)]
    assert heights == pytest.approx([1 + (20 / mass - G) * t**2 / 2 for mass, t in flights], abs=0.002)


def the_timed_boxes_slide_as_far_in_every_batch(lengths):
    assert lengths == pytest.approx([(7 - 0.5 * G) * 0.5**2 / 2] * 3, rel=0.01)


def every_world_starts_far_from_its_goal_and_reaches_it(misses):
    assert misses[0] > 0.5
    assert misses[-1] < 0.002


def the_balls_rebound_and_sag_and_the_pucks_slide(lengths):
    slides = [2**2 / (2 * friction * G) for friction in (0.2, 0.4, 0.8)]
    assert lengths == pytest.approx([0.8**2, G / 500, *slides], rel=0.02)


def no_shot_gets_through_the_wall(places):
    # They meet the wall after 0.99 m, and come back at half the speed for the rest of 0.1 s.
    assert places == pytest.approx(3 * [0.99 - 50 * (0.1 - 0.0099)], abs=0.005)


def each_parcel_lags_its_belt_by_its_braking_distance(places):
    assert places == pytest.approx([2 * v - v * abs(v) / (2 * 0.5 * G) for v in (0.5, 1, -1)], abs=0.005)


def the_rays_see_the_box_fall_and_land(heights):
    assert heights == pytest.approx([1, 1 - G * 0.2**2 / 2, 1 - G * 0.4**2 / 2, 0.1, 0.1, 0.2], abs=0.002)


def the_pole_swings_up_and_stays_there(heights):
    assert heights[0] == pytest.approx(-0.6, abs=0.001)
    assert min(heights[-2:]) > 0.58


def on_each_engine_the_ball_lands_is_hit_and_is_put_back(heights):
    assert heights == pytest.approx([0.1, 0.2, 1] * 2, abs=0.001)


def every_cube_rests_until_it_is_lifted_to_the_goal(heights):
    assert heights == pytest.approx([0.025, 0.025, 0.025, 0.275], abs=0.005)


def the_drone_learns_to_fly_to_its_goal(misses):
    assert misses[0] > 0.8
    assert misses[1] < 0.2


def every_finger_comes_down_on_the_table(heights):
    assert heights[0] == pytest.approx(0.06 - 0.05 * (math.sin(0.3) + math.sin(0.6)), abs=1e-4)
    assert heights[1:] == pytest.approx([0.008] * 3, abs=2e-4)


def every_peg_reaches_the_bottom_and_every_nut_goes_down_two_pitches(lengths):
    assert lengths == pytest.approx([0.02, 0.004, 0.004], rel=0.01)


def every_soft_cube_is_lifted_and_the_softer_is_squeezed_more(lengths):
    assert lengths[:2] == pytest.approx([0.225, 0.225], abs=0.005)
    assert lengths[2] > 3 * lengths[3] > 0


def every_cloth_is_folded_in_half(lengths):
    assert lengths[:2] == pytest.approx([0.1, 0.1], abs=0.015)
    assert lengths[2] < 0.03


def every_weight_rises_as_fast_as_the_rope_is_pulled(lengths):
    assert lengths == pytest.approx([0.1, 0.1], rel=0.05)


OUTCOMES = {
    "01_first_scene.py": box_falls_and_rests,
    "02_authoring.py": the_ball_rolls_without_slipping,
    "03_cloning.py": each_box_falls_by_its_own_gravity_and_one_starts_again,
    "04_pytorch.py": every_world_starts_far_from_its_goal_and_reaches_it,
    "05_jax.py": every_world_starts_far_from_its_goal_and_reaches_it,
    "06_forces.py": each_box_rises_by_its_thrust_over_its_mass,
    "07_materials.py": the_balls_rebound_and_sag_and_the_pucks_slide,
    "08_ccd.py": no_shot_gets_through_the_wall,
    "09_conveyors.py": each_parcel_lags_its_belt_by_its_braking_distance,
    "10_robots.py": every_world_starts_far_from_its_goal_and_reaches_it,
    "11_sensors.py": the_rays_see_the_box_fall_and_land,
    "12_snapshots.py": the_pole_swings_up_and_stays_there,
    "13_training.py": the_drone_learns_to_fly_to_its_goal,
    "14_lift.py": every_cube_rests_until_it_is_lifted_to_the_goal,
    "15_benchmarking.py": the_timed_boxes_slide_as_far_in_every_batch,
    "16_engine.py": on_each_engine_the_ball_lands_is_hit_and_is_put_back,
    "17_actuators.py": every_finger_comes_down_on_the_table,
    "18_assembly.py": every_peg_reaches_the_bottom_and_every_nut_goes_down_two_pitches,
    "19_soft_cube.py": every_soft_cube_is_lifted_and_the_softer_is_squeezed_more,
    "20_folding.py": every_cloth_is_folded_in_half,
    "21_capstan.py": every_weight_rises_as_fast_as_the_rope_is_pulled,
}


@pytest.mark.parametrize("name", sorted(path.name for path in TUTORIALS.glob("*.py")))
def test_tutorial(name, tmp_path):
    done = subprocess.run([sys.executable, TUTORIALS / name], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "PhysXWarning" not in done.stderr
    OUTCOMES[name]([float(metres) for metres in re.findall(r"= (\S+) m$", done.stdout, re.MULTILINE)])
