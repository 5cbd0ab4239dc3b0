"""Shape scales, surface velocities and retained forces: what is written once and then stays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.api.helpers import QUARTER_TURN, assert_same_bits, both_routes, by_write, env, resting_box, space
from tests.scenes import ENV, Scene, bind, box, hull, mesh, read, sphere, trajectory

RETAINING = {"physxRigidBody:retainAccelerations": True}


def rest_heights(physx):
    return trajectory(physx, 120)[-1, :, 2]


def test_scales_start_as_one_whatever_the_prims_scale_and_are_padded_with_zeros():
    scene = resting_box()
    scene.body("pair", sphere(0.1), (1, 0, 1))
    scene.collider("pair/second", box(0.1, 0.2, 0.3))
    scale = bind(scene.simulate(), "SHAPE_SCALE")
    assert scale.read().tolist() == [[[1] * 3, [0] * 3], [[1] * 3, [1] * 3]]
    scale.write([[[2] * 3, [-1] * 3], [[3] * 3, [4] * 3]])
    assert scale.read()[..., 0].tolist() == [[2, 0], [3, 4]]


@both_routes
def test_a_scale_is_a_factor_on_the_loaded_size_and_leaves_the_other_properties(put):
    physx, others = resting_box().simulate(2), ("MASS", "INERTIA", "COM_POSE", "CONTACT_OFFSET")
    before = [read(physx, name) for name in others]
    for factors in ([3, 0.5], [0.5, 1]):
        put(bind(physx, "SHAPE_SCALE"), np.reshape(factors, (2, 1, 1)))
        assert_allclose(rest_heights(physx), 0.1 * np.array(factors), atol=3e-4)
    for name, values in zip(others, before, strict=True):
        assert_same_bits(read(physx, name), values)


@pytest.mark.parametrize("shape", ["hull", "mesh"])
def test_a_hull_or_a_mesh_scales_about_its_prims_origin(shape):
    """The table's top is 0.3 above the collider's prim, which is 1 above the body."""
    corners = [(x, y, 0.3) for x, y in [(-1, -1), (1, -1), (1, 1), (-1, 1)]]
    table = hull([*corners, (0, 0, 0.1)]) if shape == "hull" else mesh(corners, [range(4)])
    scene = Scene(ground=False)
    scene.body("ball", sphere(0.1), (0, 0, 1.8))
    scene.body("table", None, kinematic=True)
    scene.collider("table/top", table, (0, 0, 1))
    physx = scene.simulate(2)
    bind(physx, "SHAPE_SCALE", "/table").write([[[1, 1, 1]], [[1, 1, 2]]])
    assert_allclose(rest_heights(physx)[::2], [1.4, 1.7], atol=3e-4)


@pytest.mark.parametrize("kind", ["Capsule", "Cylinder"])
@pytest.mark.parametrize("axis", "XYZ")
def test_a_round_shapes_factors_are_in_its_prims_axes(kind, axis):
    scene = Scene()
    shape = kind, {"radius": 0.05, "height": 0.2, "axis": axis}, None
    scene.body("body", shape, (0, 0, 0.4), attributes={"physxRigidBody:lockedRotAxis": 7})
    physx = scene.simulate(3)
    bind(physx, "SHAPE_SCALE").write(1 + np.eye(3)[:, None])
    height = 0.05 if axis != "Z" else 0.1 + 0.05 * (kind == "Capsule")
    assert_allclose(rest_heights(physx), [height, height, 2 * height], atol=3e-4)


def conveyor(**attributes):
    scene = Scene(ground=False)
    scene.body("load", box(0.05, 0.05, 0.02), (0, 0, 0.12))
    scene.body("belt", box(5, 5, 0.1), rotation=QUARTER_TURN, kinematic=True, attributes=attributes)
    return scene


def test_an_authored_surface_velocity_is_read_in_the_prim_frame_and_in_radians():
    authored = {"surfaceVelocity": (1, 0, 0), "surfaceAngularVelocity": (0, 0, 180), "surfaceVelocityLocalSpace": False}
    physx = conveyor(**{f"physxSurfaceVelocity:{name}": value for name, value in authored.items()}).simulate()
    assert_allclose(read(physx, "SURFACE_VELOCITY"), [[0] * 6, [0, -1, 0, 0, 0, np.pi]], atol=1e-6)


@both_routes
def test_a_surface_velocity_is_in_the_prim_frame_moves_only_the_load_and_lasts_until_it_is_written_again(put):
    physx = conveyor().simulate()
    for speed in (0.5, 0):
        put(bind(physx, "SURFACE_VELOCITY", "/belt"), [speed, 0, 0, 0, 0, 0])
        assert_allclose(trajectory(physx, 60)[-1, :, 7:10], [[0, speed, 0], [0, 0, 0]], atol=1e-4)


EVENTS = {
    "reset_worlds": lambda physx: physx.reset_worlds([0]),
    "add_and_remove_usd": lambda physx: physx.remove_usd(physx.add_usd(conveyor().stage, "/more")[0]),
    "clone": lambda physx: physx.clone(ENV, [env(1)]),
    "assign_worlds": lambda physx: physx.assign_worlds([ENV]),
}


@both_routes
@pytest.mark.parametrize("event", EVENTS)
def test_scales_and_surface_velocities_outlast_resets_and_changes_of_structure_and_are_cloned(event, put):
    physx = conveyor().simulate()
    put(bind(physx, "SHAPE_SCALE", "/load"), [1, 1, 0.5])
    put(bind(physx, "SURFACE_VELOCITY", "/belt"), [0.5, 0, 0, 0, 0, 0])
    EVENTS[event](physx)
    worlds = physx.world_count
    assert read(physx, "SHAPE_SCALE", "/load").tolist() == [[[1, 1, 0.5]]] * worlds
    assert read(physx, "SURFACE_VELOCITY", "/belt")[:, 0].tolist() == [0.5] * worlds
    assert_allclose(trajectory(physx, 60, pattern="/load")[-1][:, [2, 8]], [[0.11, 0.5]] * worlds, atol=2e-4)


def rocket_and_ball():
    scene = space()
    scene.body("rocket", sphere(0.1), (0, 1, 0), attributes=RETAINING)
    return scene.simulate()


@both_routes
def test_a_retained_force_acts_until_it_is_overwritten_and_an_ordinary_one_once(put):
    physx = rocket_and_ball()
    force = bind(physx, "FORCE")
    for newtons in (3, 1, 0):
        put(force, [newtons, 0, 0])
        physx.step_n_sync(10, 0.01)
    assert_allclose(read(physx, "VELOCITY")[:, 0], [0.04, 0.4], rtol=1e-5)


@pytest.mark.parametrize("name", ["FORCE", "WRENCH"])
def test_a_retained_force_outlasts_a_change_of_structure_but_is_not_cloned(name):
    physx = rocket_and_ball()
    by_write(bind(physx, name, "/rocket"), [2, 0, 0] if name == "FORCE" else [2, 0, 0, 0, 0, 0, 0, 1, 0])
    physx.step_n_sync(10, 0.01)
    physx.clone(ENV, [env(1)])
    physx.step_n_sync(10, 0.01)
    assert_allclose(read(physx, "VELOCITY", "/rocket"), [[0.4, 0, 0, 0, 0, 0], [0.2, 0, 0, 0, 0, 0]], atol=1e-5)
