"""Scenes for the tests of reliability."""

from tests.api.mechanisms import chain, pendulum
from tests.gpu.robot_scenarios import walker
from tests.scenes import Scene, box, sphere


def workshop():
    """A walker, an arm, a snake, a pendulum and loose bodies, all close enough to hit each other."""
    scene = walker()
    chain(scene, "arm", position=(0, 0.3, 0.5))
    chain(scene, "snake", 4, None, (-0.3, -0.3, 0.1))
    pendulum(scene, position=(0, 0, 0.7))
    scene.body("crate", box(0.05), (0, 0, 0.4))
    scene.body("paddle", box(0.1, 0.02, 0.1), (0.4, 0, 0.1), kinematic=True)
    return scene


def scattered_balls(count):
    """On the ground, well apart."""
    scene = Scene()
    for index in range(count):
        scene.body(f"ball_{index}", sphere(0.1), (index, 0, 0.1))
    return scene


def driven_chains():
    """An arm, a snake on the ground and a pendulum outside any articulation."""
    scene = Scene()
    chain(scene, "arm", position=(0, 0, 0.25))
    chain(scene, "snake", 4, None, (0, 1, 0.125))
    pendulum(scene, position=(0, -1, 0.25))
    return scene
