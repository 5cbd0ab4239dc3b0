"""A dynamic mesh against every other kind of shape, and in all that a scene can do."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ovphysx import PhysXWarning, State
from ovphysx.kernels.cpu.launcher import supported_lanes
from tests.concave import meshes, scenes
from tests.scenes import (
    DT,
    ENV,
    G,
    Scene,
    bind,
    box,
    box_hull,
    box_mesh,
    capsule,
    cone,
    cylinder,
    ellipsoid,
    plane,
    read,
    sphere,
    state,
    terrain,
    trajectory,
)

COARSE = 64
# Each stands on z = 0.
SOLIDS = {
    "cup": meshes.cup(),
    "block": meshes.block(0.03, 0.04, 0.02).moved((0, 0, 0.02)),
    "ring": meshes.ring().moved((0, 0, 0.006)),
}
# Each has its top at z = 0.
FLOORS = {
    "plane": lambda scene: scene.collider("floor", plane()),
    "box": lambda scene: scene.collider("floor", box(0.5, 0.5, 0.1), (0, 0, -0.1)),
    "tiles": lambda scene: [scene.collider(f"tile_{i}", box(0.25, 0.5, 0.1), (0.5 * i - 0.2, 0, -0.1)) for i in (0, 1)],
    "hull": lambda scene: scene.collider("floor", box_hull(0.5, 0.5, 0.1), (0, 0, -0.1)),
    "cylinder": lambda scene: scene.collider("floor", cylinder(0.5, 0.1), (0, 0, -0.1)),
    "triangles": lambda scene: scene.collider("floor", box_mesh(0.5, 0.5, 0.1), (0, 0, -0.1)),
    "fine triangles": lambda scene: scene.collider("floor", terrain(0.2, 20)),
    "height field": lambda scene: scene.collider("floor", terrain(0.5, 4), attributes={"ovphysx:heightFieldBase": 1.0}),
    "field": lambda scene: scenes.collider(
        scene, "floor", meshes.block(0.5, 0.5, 0.1), (0, 0, -0.1), resolution=COARSE
    ),
}
SMALL = {
    "sphere": (sphere(0.01), 0.01),
    "box": (box(0.012, 0.01, 0.008), 0.008),
    "capsule": (capsule(0.006, 0.01), 0.006),
    "cylinder": (cylinder(0.012, 0.005), 0.005),
    "cone": (cone(0.012, 0.005), 0.005),
    "ellipsoid": (ellipsoid(0.014, 0.012, 0.005), 0.005),
    "hull": (box_hull(0.012, 0.01, 0.008), 0.008),
}


def add_cup(scene, *pose, **options):
    return scenes.body(scene, "cup", meshes.cup(), *pose, resolution=COARSE, **({"mass": 0.2} | options))


@pytest.mark.parametrize("floor", FLOORS)
@pytest.mark.parametrize("solid", SOLIDS)
def test_it_lands_rests_and_slides_as_coulomb_says(solid, floor):
    scene = Scene(ground=False)
    FLOORS[floor](scene)
    scenes.body(scene, "it", SOLIDS[solid], (0, 0, 0.03), scenes.turned("x", 10), resolution=COARSE, mass=0.2)
    physx = scene.simulate()
    path = trajectory(physx, 120)[:, 0]
    assert path[:, 2].min() > -3e-4 and path[-1, 2] == pytest.approx(0, abs=1e-4)
    assert abs(path[-20:, 7:10]).max() < 1e-4
    bind(physx, "VELOCITY").write([[0.7, 0, 0, 0, 0, 0]])
    assert trajectory(physx, 40)[-1, 0, 0] - path[-1, 0] == pytest.approx(0.7**2 / (2 * 0.5 * G), rel=0.02)


@pytest.mark.parametrize("floor", FLOORS)
@pytest.mark.parametrize("solid", SOLIDS)
def test_however_it_tumbles_it_sinks_in_about_as_little_as_its_hull(solid, floor):
    def lowest(approximation):
        scene, rng = Scene(ground=False), np.random.default_rng(0)
        FLOORS[floor](scene)
        scenes.body(scene, "it", SOLIDS[solid], resolution=COARSE, mass=0.2, approximation=approximation)
        physx = scene.simulate(8)
        bind(physx, "POSE").write(np.c_[np.tile([0, 0, 0.1], (8, 1)), Rotation.random(8, rng=rng).as_quat()])
        bind(physx, "VELOCITY").write(rng.normal(size=(8, 6)) * [0, 0, 0, 2, 2, 2])
        poses = trajectory(physx, 50).reshape(-1, 13)
        return ((Rotation.from_quat(poses[:, 3:7]).as_matrix()[:, 2] @ SOLIDS[solid].points.T).T + poses[:, 2]).min()

    assert lowest("convexHull") - 2e-3 < lowest("sdf") < 1e-4  # it falls 11 mm in a step


@pytest.mark.parametrize("floor", ["triangles", "fine triangles"])
def test_a_thin_ring_that_lands_on_edge_in_long_steps_stays_above_a_mesh(floor):
    scene = Scene(ground=False)
    FLOORS[floor](scene)
    scenes.body(scene, "ring", meshes.ring(rows=12, segments=24), resolution=COARSE, mass=0.1)
    physx = scene.simulate(32)
    bind(physx, "POSE").write(np.c_[np.tile([0.01, 0.02, 0.35], (32, 1)), Rotation.random(32, rng=1).as_quat()])
    poses = trajectory(physx, 30, 1 / 60)
    assert poses[np.hypot(poses[..., 0], poses[..., 1]) < 0.19][:, 2].min() > 0


@pytest.mark.parametrize("depth", [0.004, 0.05])
def test_what_starts_inside_a_height_field_comes_up(depth):
    scene = Scene(ground=False)
    FLOORS["height field"](scene)
    scenes.body(scene, "ring", SOLIDS["ring"], (0, 0, -depth), resolution=COARSE)
    assert trajectory(scene.simulate(), 120)[-1, 0, 2] == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("shift", [0, 0.01])
def test_blocks_that_start_in_each_other_part(shift):
    scene = Scene()
    for i in 0, 1:
        scenes.body(scene, f"block_{i}", meshes.block(0.03, 0.03, 0.03), (i * shift, 0, 0.03), resolution=COARSE)
    one, other = trajectory(scene.simulate(), 240)[-1, :, :3]
    assert np.linalg.norm(one - other) > 0.06 - 2e-4


@pytest.mark.parametrize(("height", "mass"), [(0.5, 0.2), (0.1, 4)])
def test_a_block_that_is_dropped_flush_on_another_stays_on_it(height, mass):
    scene, block = Scene(), meshes.block(0.03, 0.03, 0.03)
    scenes.body(scene, "lower", block, (0, 0, 0.03), resolution=COARSE, mass=0.2)
    scenes.body(scene, "upper", block, (0, 0, 0.09 + height), resolution=COARSE, mass=mass)
    assert trajectory(scene.simulate(), 60, 1 / 60)[-1, :, 2] == pytest.approx([0.03, 0.09], abs=3e-4)


@pytest.mark.parametrize(
    "shape", [box(0.005), capsule(0.003, 0.008), cylinder(0.006, 0.002), cone(0.005, 0.006)], ids=lambda _: ""
)
def test_small_parts_that_tumble_into_a_cup_in_long_steps_stay_above_its_floor(shape):
    scene, rng = Scene(ground=False), np.random.default_rng(0)
    for side in 0, 1:  # so that there is air under it
        scene.collider(f"post_{side}", box(0.003, 0.1, 0.01), (0.072 * side - 0.036, 0, -0.01))
    scenes.body(scene, "cup", SOLIDS["cup"], resolution=COARSE, mass=0.5)
    scene.body("part", shape, mass=0.01)
    physx, starts = scene.simulate(40), rng.uniform([-0.012, -0.012, 0.2], [0.012, 0.012, 0.4], (40, 3))
    bind(physx, "POSE", "/**/part").write(np.c_[starts, Rotation.random(40, rng=rng).as_quat()])
    poses = trajectory(physx, 48, 1 / 60, "/**/part")
    assert poses[np.hypot(poses[..., 0], poses[..., 1]) < 0.03][:, 2].min() > 0


@pytest.mark.parametrize("solver", ["soft_step", "xpbd", "padmm"])
@pytest.mark.parametrize("cup_is_first", [True, False])
@pytest.mark.parametrize("name", SMALL)
def test_a_cup_holds_and_bears_what_falls_into_it(name, cup_is_first, solver):
    scene, (shape, height) = Scene(), SMALL[name]
    for is_cup in cup_is_first, not cup_is_first:
        add_cup(scene) if is_cup else scene.body("thing", shape, (0.005, 0, 0.06), mass=0.05)
    physx = scene.simulate(solver=solver)
    sensor = physx.create_contact_binding([f"{ENV}/cup"], [f"{ENV}/thing"], 1)
    physx.step_n_sync(90, DT)
    assert read(physx, "POSE", "/**/thing")[0, 2] == pytest.approx(0.004 + height, abs=2e-4)
    force = sensor.read_force_matrix(np.empty((1, 1, 3), np.float32))
    assert force[0, 0] == pytest.approx([0, 0, -0.05 * G], abs=0.02 if solver == "xpbd" else 0.005)


@pytest.mark.parametrize("post", [cylinder(0.01, 0.1), box(0.01, 0.01, 0.1), box_mesh(0.01, 0.01, 0.1)])
def test_a_cup_hangs_upside_down_on_a_post(post):
    scene = Scene(ground=False)
    scene.collider("post", post, (0, 0, -0.1))
    add_cup(scene, (0, 0, 0.03), scenes.turned("x", 180))
    physx = scene.simulate()
    physx.step_n_sync(120, DT)
    assert read(physx, "POSE")[0, :3] == pytest.approx([0, 0, 0.004], abs=3e-4)


def test_a_cup_over_two_flush_posts_cannot_slide_off():
    scene = Scene(ground=False, friction=0.0)
    for side in (-1, 1):
        scene.collider(f"post_{side + 1}", box(0.01, 0.005, 0.1), (0.01 * side, 0, -0.1))
    add_cup(scene, (0, 0, 0.004), scenes.turned("x", 180), velocity=(0.05, 0, 0))
    assert trajectory(scene.simulate(), 120)[:, 0, 0].max() == pytest.approx(0.0157, abs=1e-3)


@pytest.mark.parametrize("shift", [0, 0.01])
def test_blocks_stand_on_each_other_even_if_they_are_flush(shift):
    scene = Scene()
    for index in range(4):
        place = shift * (index % 2), 0, 0.025 + 0.051 * index
        scenes.body(scene, f"block_{index}", meshes.block(0.025, 0.025, 0.025), place, resolution=COARSE, mass=0.1)
    physx = scene.simulate()
    physx.step_n_sync(360, DT)
    expected = [(shift * (index % 2), 0, 0.025 + 0.05 * index) for index in range(4)]
    np.testing.assert_allclose(read(physx, "POSE")[:, :3], expected, atol=3e-4)


@pytest.mark.parametrize("other", ["sphere", "box", "ring"])
def test_a_collision_keeps_momentum_and_gains_no_energy(other):
    scene = Scene(gravity=(0, 0, 0), ground=False)
    add_cup(scene, velocity=(1, 0, 0), spin=(1, 2, 0))
    if other == "ring":
        scenes.body(scene, "thing", meshes.ring(), (0.12, 0.02, 0.05), resolution=COARSE, mass=0.1)
    else:
        scene.body("thing", SMALL[other][0], (0.12, 0.02, 0.05), mass=0.1)
    speeds = trajectory(scene.simulate(), 30)[-1, :, 7:10]
    assert [0.2, 0.1] @ speeds == pytest.approx([0.2, 0, 0], abs=1e-5)
    assert speeds[1, 0] > 0.2 and [0.2, 0.1] @ (speeds**2).sum(axis=1) < 0.2


@pytest.mark.parametrize("speed", [3, 30])
@pytest.mark.parametrize("floor", ["plane", "box", "hull", "triangles", "field"])
def test_a_fast_mesh_does_not_pass_through_a_floor(floor, speed):
    scene = Scene(ground=False)
    FLOORS[floor](scene)
    scenes.body(scene, "it", SOLIDS["ring"], (0, 0, 0.3), resolution=COARSE, mass=0.2, velocity=(0, 0, -speed))
    assert trajectory(scene.simulate(), 30)[:, 0, 2].min() > -3e-3


def test_a_mesh_that_slides_fast_along_a_trays_floor_stops_at_its_wall():
    scene = Scene(ground=False, friction=0.0)
    tray = meshes.lathe([(0, -0.006), (0.156, -0.006), (0.156, 0.03), (0.15, 0.03), (0.15, 0), (0, 0)])
    scenes.collider(scene, "tray", tray, resolution=128)
    coin = meshes.peg(0.02, 0.003)
    scenes.body(scene, "coin", coin, resolution=COARSE, mass=0.01, velocity=(5, 0, 0))
    assert np.hypot(*trajectory(scene.simulate(), 10)[:, 0, :2].T).max() == pytest.approx(0.14, abs=1.5e-3)


@pytest.mark.parametrize("shape", [sphere(0.004), box(0.004), box_hull(0.004, 0.004, 0.004)])
def test_what_starts_inside_the_solid_comes_out(shape):
    scene = Scene(gravity=(0, 0, 0), ground=False)
    scenes.body(scene, "block", meshes.block(0.03, 0.04, 0.02), resolution=COARSE)
    scene.body("thing", shape, (0, 0, 0.01), mass=0.01)
    heights = trajectory(scene.simulate(), 60)[-1, :, 2]
    assert heights[1] - heights[0] > 0.0238


def test_a_written_scale_stretches_one_clones_field():
    scene = Scene()
    add_cup(scene)
    scenes.body(scene, "ring", SOLIDS["ring"], (0, 0, 0.02), resolution=COARSE, mass=0.1)
    physx = scene.simulate(2)
    bind(physx, "SHAPE_SCALE", "/**/cup").write([[[1.2, 1.2, 1]], [[1.5, 1.2, 3]]])
    physx.step_n_sync(90, DT)
    assert read(physx, "POSE", "/**/ring")[:, 2] == pytest.approx([0.004, 0.012], abs=2e-4)


def test_an_open_mesh_is_a_shell_that_holds_things():
    scene = Scene()
    scenes.body(scene, "cup", meshes.lathe([(0, 0), (0.05, 0), (0.05, 0.03)]), resolution=COARSE, mass=0.2)
    scenes.body(scene, "ring", SOLIDS["ring"], (0, 0, 0.02), resolution=COARSE, mass=0.1)
    scene.body("ball", sphere(0.01), (0, 0, 0.05), mass=0.02)
    with pytest.warns(PhysXWarning, match="cup/shape: is wide open"):
        physx = scene.simulate()
    physx.step_n_sync(90, DT)
    assert read(physx, "POSE")[:, 2] == pytest.approx([0, 0.1 / COARSE, 0.01], abs=2e-4)


def test_clones_share_one_field():
    sizes = [scenes.heap().simulate(worlds)._core.ensure_engine().storage.sizes for worlds in (1, 20)]
    assert [sizes[1][domain] / sizes[0][domain] for domain in ("coarse_node", "brick", "ridge_run")] == [1, 1, 1]


@pytest.mark.parametrize("solver", ["soft_step", "xpbd", "padmm"])
def test_bits_depend_on_neither_the_batch_nor_the_threads_nor_the_lanes_nor_the_storage(solver, monkeypatch):
    alone = trajectory(scenes.heap().simulate(solver=solver), 30)[-1]
    for lanes in supported_lanes():
        monkeypatch.setenv("OVPHYSX_LANES", str(lanes))
        physx = scenes.heap().simulate(19, solver=solver, num_threads=3, contacts_per_world=1)
        physx.step_n_sync(30, DT)
        assert state(physx).tobytes() == 19 * alone.tobytes()


def test_a_saved_state_and_a_reset_repeat_the_same_bits(tmp_path):
    physx, other = scenes.heap().simulate(), scenes.heap().simulate()
    first = trajectory(physx, 20)
    physx.capture_state().save(tmp_path / "state.npz")
    other.restore_state(State.load(tmp_path / "state.npz"))
    assert trajectory(other, 10).tobytes() == trajectory(physx, 10).tobytes()
    physx.reset_worlds([0])
    assert trajectory(physx, 20).tobytes() == first.tobytes()


def test_a_cup_sleeps_with_its_load_and_wakes_with_it():
    scene, sleepy = Scene(), {"physxRigidBody:sleepThreshold": 5e-5}
    add_cup(scene, attributes=sleepy)
    scenes.body(scene, "ring", meshes.ring(0.02), (0, 0, 0.02), resolution=COARSE, mass=0.1, attributes=sleepy)
    physx = scene.simulate()
    physx.step_n_sync(120, DT)
    assert physx.is_sleeping(f"{ENV}/cup") and physx.is_sleeping(f"{ENV}/ring")
    bind(physx, "VELOCITY", "/**/cup").write([[0, 0, 1, 0, 0, 0]])
    heights = trajectory(physx, 5)[-1, :, 2]
    assert heights[1] - heights[0] == pytest.approx(0.01, abs=2e-3) and heights[0] > 0.01


def test_a_live_edit_lets_a_kinematic_cup_fall():
    scene = Scene()
    cup = add_cup(scene, (0, 0, 0.05), kinematic=True)
    scene.body("ball", sphere(0.01), (0, 0, 0.07), mass=0.05)
    physx = scene.simulate()
    physx.track_changes = True
    physx.step_n_sync(30, DT)
    cup.GetAttribute("physics:kinematicEnabled").Set(False)
    physx.step_n_sync(60, DT)
    assert read(physx, "POSE")[:, 2] == pytest.approx([0, 0.014], abs=2e-4)
