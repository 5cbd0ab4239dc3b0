"""Hulls of many vertices, as makers' robots have: their support points, and the pairs that the mid phase rules out."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.physics.test_shape_pairs import manifolds
from tests.robots import Rig, Y, Z, bind_robots, get, put
from tests.scenes import DT, Scene, bind, box, hull, sphere, state


def cloud(kind, count, rng):
    """Points that are all vertices of their hull."""
    around = rng.normal(size=(count, 3))
    if kind == "drum":  # its flat caps make many vertices equally far
        around[:, :2] /= np.linalg.norm(around[:, :2], axis=1, keepdims=True)
        return 0.05 * np.c_[around[:, :2], np.sign(around[:, 2])]
    return (
        around
        / np.linalg.norm(around, axis=1, keepdims=True)
        * {"egg": (0.1, 0.05, 0.04), "blade": (0.2, 0.03, 0.002)}[kind]
    )


@pytest.mark.parametrize("count", [25, 200, 3000])
@pytest.mark.parametrize("kind", ["egg", "blade", "drum"])
def test_a_hull_meets_a_plane_with_its_lowest_vertex(kind, count):
    rng, scene, depth = np.random.default_rng(count), Scene(gravity=(0, 0, 0)), 1e-3
    points, turns = cloud(kind, count, rng), [*Rotation.random(12, rng=rng), *Rotation.create_group("T")[:4]]
    for index, turn in enumerate(turns):
        height = -turn.apply(points)[:, 2].min() - depth
        scene.body(f"hull_{index}", hull(points), (0.5 * index, 0, height), turn.as_quat())
    gaps = [manifold["gaps"].min() for manifold in manifolds(scene).values()]
    np.testing.assert_allclose(gaps, np.full(len(turns), -depth), atol=2e-6)


def tentacle():
    """Eggs on hinges about two axes, which curl up against each other."""
    rig, rng = Rig(self_collision=True, ground=True), np.random.default_rng(0)
    above = rig.base((-0.15, 0, 0.3))
    for index in range(7):
        link = rig.link(f"link_{index}", (0.15 * index, 0, 0.3), hull(0.7 * cloud("egg", 60, rng)), mass=0.2)
        at, axis = (0.15 * index - 0.075, 0, 0.3), Z if index % 3 else Y
        rig.joint("Revolute", f"joint_{index}", above, link, at, axis, stiffness=20, damping=0.5, effort=3)
        above = link
    return rig


@pytest.mark.parametrize("growth", [1.0, 1.15])
def test_cached_separating_axes_change_no_result(growth):
    """One scene has its axes from step to step. The other forgets them before every step."""
    rig, rng = tentacle(), np.random.default_rng(1)
    seasoned, forgetful = rig.simulate(8), rig.simulate(8)
    sensor, touched = seasoned.create_contact_binding("/**/link_*"), 0
    forgetful.create_contact_binding("/**/link_*")
    for step in range(150):
        targets = rng.uniform(-2.5, 2.5, (8, 7))
        forgetful._core.engine.storage["separating_axis"][...] = 0
        for physx in (seasoned, forgetful):
            if step % 30 == 0:
                bind_robots(physx, "DOF_POSITION_TARGET").write(targets)
            if step == 70:
                scales = bind(physx, "SHAPE_SCALE", "/**/link_*")
                scales.write(growth * scales.read())
            physx.step_sync(DT)
        touched += np.count_nonzero(sensor.read_net_forces().any(axis=1))
        np.testing.assert_array_equal(state(seasoned), state(forgetful))
    assert touched > 500
    assert seasoned._core.engine.storage.download("separating_axis")["normal"].any()


def tongs(speed):
    """Two jaws 6 cm apart on a weightless base that flies along them."""
    rig = Rig(self_collision=True, gravity=(0, 0, 0))
    base = rig.link("base", (0, 0, 0), inertia=1.0, mass=10)
    for name, side, shape in (("left", 1, box(0.01)), ("right", -1, sphere(0.01))):
        rig.joint("Prismatic", f"{name}_rail", base, rig.link(name, (0, 0.04 * side, 0), shape), (0, 0, 0), -side * Y)
    physx = rig.simulate()
    put(physx, "ROOT_VELOCITY", [0, speed, 0, 0, 0, 0])
    return physx


@pytest.mark.parametrize("flight", [0, 30])
@pytest.mark.parametrize("closing", [0.5, 4.0])
def test_links_stop_each_other_however_fast_their_robot_flies(flight, closing):
    physx = tongs(flight)
    put(physx, "DOF_VELOCITY", closing)
    travels = []
    for _ in range(20):
        physx.step(DT)
        travels.append(get(physx, "DOF_POSITION").sum())
    assert max(travels) == pytest.approx(0.06, abs=5e-4)


def test_links_that_fly_together_make_no_contacts():
    physx = tongs(30)
    physx.step_n_sync(3, DT)
    assert not physx._core.engine.storage.download("world_step")["pair_count"].any()
