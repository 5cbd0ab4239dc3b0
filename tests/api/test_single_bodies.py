import weakref

import numpy as np
import pytest
from pxr import Sdf, UsdGeom

from ovphysx import PhysXError
from tests.api.helpers import assert_same_bits, both_routes, env, placed_at, refused, space
from tests.api.mechanisms import workshop
from tests.scenes import DT, ENV, G, Scene, bind, box, read, sphere, state

BALL, INERTIA = f"{ENV}/ball", 0.4 * 0.1**2
SLEEPY = {"physxRigidBody:sleepThreshold": 5e-5}


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    if request.param == "gpu":
        request.getfixturevalue("cupy")
    return request.param


def tower(levels=(0, 1, 2), attributes=SLEEPY):
    """In the stage order given, which decides who owns each contact."""
    scene = Scene()
    for level in levels:
        scene.body(f"cube_{level}", box(0.05), (0, 0, 0.05 + 0.1 * level), attributes=attributes)
    return scene


def cubes(world=0):
    return [f"{env(world)}/cube_{level}" for level in range(3)]


def test_forces_and_torques_add_up_with_the_tensors_and_last_one_step(device):
    physx = space().simulate(2, placed_at([(8, 0, 0)]), device=device)
    ball, dt = f"{env(1)}/ball", 1e-4
    bind(physx, "FORCE").write([[0, 0, 0], [1, 0, 0]])
    bind(physx, "WRENCH").write([[0] * 9, [0, 2, 0, 0.1, 0, 0, 9, 0, 0]])
    physx.add_force_at_pos(ball, (0, 0, 3), (8, 1, 0))
    physx.add_torque(Sdf.Path(ball), [0, 0.5, 0])
    physx.add_force_at_pos(ball, np.array([4, 0, 0]), (8, 0, 0.25))
    physx.add_force_at_pos(ball, (0, 5, 0))
    physx.add_torque(ball, (0, 0, 1))
    physx.step_n_sync(3, dt)
    expected = np.r_[5, 7, 3, np.divide((3.1, 1.5, 3), INERTIA)] * dt
    assert read(physx, "VELOCITY") == pytest.approx(np.array([0 * expected, expected]), rel=1e-4)


def test_an_added_force_is_replaced_and_retained_as_a_written_one_is():
    scene = space()
    scene.body("keeper", sphere(0.1), (1, 0, 0), attributes={"physxRigidBody:retainAccelerations": True})
    physx = scene.simulate()
    physx.add_force_at_pos(BALL, (9, 0, 0)), physx.add_force_at_pos(f"{ENV}/keeper", (0, 4, 0))
    bind(physx, "FORCE", BALL).write([[0, 4, 0]])
    physx.step_n_sync(2, 0.25)
    assert read(physx, "VELOCITY")[:, :2] == pytest.approx(np.array([[0, 1], [0, 2]]))


def test_a_point_far_from_the_origin_keeps_its_lever():
    physx = space().simulate(2, placed_at([(1e4, 0, 0)]))
    physx.add_force_at_pos(f"{env(1)}/ball", (0, 1, 0), (1e4 + 0.0003, 0, 0))
    physx.step(DT)
    assert read(physx, "VELOCITY")[1, 5] == pytest.approx(0.0003 / INERTIA * DT, rel=1e-4)


def test_a_force_at_the_centre_of_mass_follows_a_teleport_and_survives_a_clone():
    physx = space().simulate()
    physx.add_force_at_pos(BALL, (0, 4, 0), None)
    bind(physx, "POSE").write([[5, 0, 0, 0, 0, 0, 1]])
    physx.clone(ENV, [env(1)])
    physx.step(0.25)
    assert read(physx, "VELOCITY") == pytest.approx(np.array([[0, 1, 0, 0, 0, 0], [0] * 6]))


def test_a_link_is_pushed_as_its_wrench_would_push_it():
    added, written, link = workshop().simulate(), workshop().simulate(), f"{ENV}/snake/link_2"
    added.add_force_at_pos(link, (0, 8, 64), (0.5, 1, 0.25)), added.add_torque(link, (1, 0, 0)), added.wake_up(link)
    bind(written, "WRENCH", link).write([[0, 8, 64, 1, 0, 0, 0.5, 1, 0.25]])
    for physx in (added, written):
        physx.step_n_sync(2, DT)
    assert_same_bits(state(added), state(written))
    assert not added.is_sleeping(link)


def test_point_instances_go_by_their_paths():
    scene = space()
    instancer = UsdGeom.PointInstancer.Define(scene.stage, f"{ENV}/many")
    instancer.CreatePrototypesRel().AddTarget(BALL)
    instancer.CreateProtoIndicesAttr([0, 0]), instancer.CreatePositionsAttr([(0, 0, 0), (1, 0, 0)])
    physx = scene.simulate()
    physx.put_to_sleep(f"{ENV}/many[0]"), physx.add_force_at_pos(f"{ENV}/many[1]", (4, 0, 0))
    physx.step(0.25)
    assert read(physx, "VELOCITY")[:, 0] == pytest.approx([0, 1]) and physx.is_sleeping(f"{ENV}/many[0]")


def test_a_body_put_to_sleep_stops_in_mid_air_until_it_is_woken(device):
    scene = Scene()
    scene.body("ball", sphere(0.1), (0, 0, 5), spin=(1, 2, 3))  # in a scene where nothing sleeps by itself
    physx = scene.simulate(2, device=device)
    physx.step_sync(DT)
    physx.add_force_at_pos(BALL, (1, 0, 0)), physx.add_force_at_pos(BALL, (1, 0, 0), (0, 0, 0))
    physx.put_to_sleep(BALL)
    stopped = state(physx)[0]
    assert physx.is_sleeping(BALL) and not stopped[7:].any() and not read(physx, "ACCELERATION")[0].any()
    physx.step_n_sync(3, DT)
    assert_same_bits(state(physx)[0], stopped)
    assert [physx.is_sleeping(f"{env(world)}/ball") for world in range(2)] == [True, False]
    physx.wake_up(BALL)
    assert not physx.is_sleeping(BALL)
    physx.step_sync(DT)
    assert read(physx, "VELOCITY")[0] == pytest.approx([0, 0, -G * DT, 0, 0, 0])


def test_a_world_that_was_put_to_sleep_is_not_solved_and_sleeps_through_a_clone():
    physx = tower(attributes={}).simulate()
    physx.step_n_sync(20, DT)
    for cube in cubes():
        physx.put_to_sleep(cube)
    physx.step(DT)
    stats = physx.get_solver_stats()
    assert (stats.max_substeps, stats.sleeping_bodies, stats.contact_pairs) == (0, 3, 3)
    physx.clone(ENV, [env(1)])
    physx.step(DT)
    assert all(map(physx.is_sleeping, cubes()))
    physx.reset_worlds([0])
    assert not any(map(physx.is_sleeping, cubes()))


def test_waking_spreads_and_a_sleeper_among_the_awake_does_not_last():
    physx = tower().simulate()
    physx.step_n_sync(120, DT)
    assert all(map(physx.is_sleeping, cubes()))
    physx.wake_up(cubes()[0])
    physx.step(DT)
    physx.put_to_sleep(cubes()[1])
    physx.step(DT)
    assert not any(map(physx.is_sleeping, cubes()))


@pytest.mark.parametrize(
    "disturb",
    [
        lambda physx: physx.add_torque(BALL, (0, 0, 1)),
        lambda physx: physx.add_force_at_pos(BALL, (0, 0, 1)),
        lambda physx: bind(physx, "VELOCITY").view().fill(1),
    ],
)
def test_a_force_or_a_write_wakes_at_once(disturb):
    physx = space().simulate()
    physx.put_to_sleep(BALL)
    disturb(physx)
    assert not physx.is_sleeping(BALL)
    physx.step(DT)
    assert read(physx, "VELOCITY").any()


def check_support_put_to_sleep_elsewhere(physx, put):
    lowest, middle, top = cubes(1)
    pose = np.float32([[1, 0, 2, 0, 0, 0, 1]])
    put(bind(physx, "POSE", middle), pose)
    physx.put_to_sleep(middle)
    physx.step_sync(DT)
    assert physx.get_solver_stats().contact_pairs == 3 + 1
    assert [physx.is_sleeping(cube) for cube in (lowest, middle, top, *cubes(0))] == [False, True, False, *[True] * 3]
    physx.step_n_sync(30, DT)
    assert_same_bits(read(physx, "POSE", middle), pose)
    assert read(physx, "POSE", top)[0, 2] == pytest.approx(0.15, abs=2e-3)


@both_routes
@pytest.mark.parametrize("levels", [(0, 1, 2), (2, 1, 0), (0, 2, 1), (1, 0, 2)])
def test_a_body_sleeps_where_it_was_teleported_to_and_what_slept_on_it_falls(levels, put):
    physx = tower(levels).simulate(2)
    physx.step_n_sync(120, DT)
    check_support_put_to_sleep_elsewhere(physx, put)


def test_the_same_on_a_gpu(cupy):
    physx = tower((0, 2, 1)).simulate(2, device="gpu")
    physx.step_n_sync(10, DT)
    for cube in (*cubes(0), *cubes(1)):
        physx.put_to_sleep(cube)
    check_support_put_to_sleep_elsewhere(physx, lambda binding, pose: binding.write(pose))


def test_what_slept_on_a_body_that_is_switched_off_and_put_to_sleep_falls():
    physx = tower().simulate()
    physx.step_n_sync(120, DT)
    bind(physx, "DISABLE_SIMULATION", cubes()[1]).write([1])
    physx.put_to_sleep(cubes()[1])
    physx.step_n_sync(30, DT)
    assert read(physx, "POSE")[2, 2] == pytest.approx(0.15, abs=2e-3)


def test_a_whole_tower_can_be_moved_and_put_to_sleep():
    physx = tower().simulate()
    physx.step_n_sync(20, DT)
    moved = read(physx, "POSE") + np.float32([1, 0, 1, 0, 0, 0, 0])
    bind(physx, "POSE").write(moved)
    for cube in cubes():
        physx.put_to_sleep(cube)
    physx.step_n_sync(5, DT)
    assert_same_bits(read(physx, "POSE"), moved)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("arm/link_1", "link"), ("bob", "joint"), ("lift", "kinematic"), ("belt", "surface"), ("rocket", "PhysxForceAPI")],
)
def test_bodies_that_never_sleep_cannot_be_made_to(name, cause):
    scene = workshop()
    scene.body("lift", box(0.1), (5, 0, 1), kinematic=True)
    scene.body("belt", box(0.1), (6, 0, 1), attributes={"physxSurfaceVelocity:surfaceVelocity": (1, 0, 0)})
    scene.body("rocket", box(0.1), (7, 0, 1), attributes={"physxForce:force": (1, 0, 0)})
    physx = scene.simulate()
    physx.step(DT)
    with refused(physx, f"{ENV}/{name} .*{cause}.* cannot sleep"):
        physx.put_to_sleep(f"{ENV}/{name}")
    assert not physx.is_sleeping(f"{ENV}/{name}")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda physx: physx.wake_up(f"{BALL}/shape"), "ball/shape' is not the path of a rigid body"),
        (lambda physx: physx.is_sleeping(3), "path must be"),
        (lambda physx: physx.add_torque(f"{ENV}/lift", (1, 0, 0)), "kinematic"),
        (lambda physx: physx.add_torque(BALL, (1, 0)), "torque"),
        (lambda physx: physx.add_force_at_pos(BALL, (np.nan, 0, 0)), "force"),
        (lambda physx: physx.add_force_at_pos(BALL, (1, 0, 0), "here"), "position"),
    ],
)
def test_bad_arguments_are_refused(call, cause):
    scene = space()
    scene.body("lift", box(0.1), (5, 0, 1), kinematic=True)
    physx = scene.simulate()
    with refused(physx, cause):
        call(physx)
    physx.step(DT)
    assert not read(physx, "VELOCITY").any()


def test_paths_follow_changes_of_structure():
    physx = space().simulate()
    handle = physx.add_usd(space("other").stage, "/more")[0]
    physx.put_to_sleep(f"/more{ENV}/other")
    paths = weakref.ref(physx._core.ensure_engine().directory)
    physx.remove_usd(handle)
    with pytest.raises(PhysXError, match="not the path of a rigid body"):
        physx.is_sleeping(f"/more{ENV}/other")
    assert paths() is None
