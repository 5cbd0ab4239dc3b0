import numpy as np
import pytest

from ovphysx import PhysX, PhysXWarning, WorldStatus
from tests.api.helpers import assert_same_bits, env, refused, space
from tests.api.mechanisms import chain, workshop
from tests.scenes import DT, ENV, G, Scene, bind, box, jumble, read, sphere, state

GRAVITIES = np.float32([[0, 0, -G], [1, 2, 3], [0, 0, 0]])
SLEEPY = {"physxRigidBody:sleepThreshold": 5e-5}


def sleepy_boxes(count=1):
    scene = Scene()
    for index in range(count):
        scene.body(f"box_{index}", box(0.1), (index, 0, 0.1), attributes=SLEEPY)
    return scene


def test_bodies_and_robots_fall_as_their_worlds_gravity_says():
    scene = space()
    chain(scene, "snake", base=None)
    physx = scene.simulate(3)
    physx.step(DT)
    start, physx.gravity = state(physx).reshape(3, -1, 13), GRAVITIES
    physx.step_n_sync(60, DT)
    change = state(physx).reshape(3, -1, 13) - start
    assert change[..., :3] == pytest.approx(np.repeat(GRAVITIES[:, None] * 0.5**2 / 2, 4, axis=1), abs=1e-5)
    assert change[..., 7:10] == pytest.approx(np.repeat(GRAVITIES[:, None] * 0.5, 4, axis=1), abs=1e-4)


def test_set_gravity_gives_the_bits_of_authored_gravity():
    authored, changed = workshop(), workshop().simulate(2)
    authored.physics.GetAttribute("physics:gravityMagnitude").Set(2.0)
    authored, changed.gravity = authored.simulate(), (0, 0, -2)
    for physx in (authored, changed):
        physx.step_n_sync(40, DT)
    assert_same_bits(state(changed).reshape(2, -1, 13), state(authored))


def test_gravity_wakes_only_the_worlds_in_which_it_changes():
    physx = sleepy_boxes().simulate(2)
    physx.step_n_sync(120, DT)
    physx.gravity = [[0, 0, -G], [0, 0, 1]]
    assert [physx.is_sleeping(f"{env(world)}/box_0") for world in range(2)] == [True, False]
    physx.step_n_sync(120, DT)
    assert read(physx, "POSE")[:, 2] == pytest.approx([0.1, 0.6], abs=2e-3)


def test_gravity_survives_growth_resets_and_changes_of_structure():
    physx = jumble(12).simulate(3, contacts_per_world=1)
    physx.gravity = gravities = GRAVITIES * 2
    physx.step_n_sync(30, DT)
    assert physx._core.engine.storage.sizes["contact"] > 3
    physx.reset_worlds([1])
    physx.clone(env(0), [env(3)])
    physx.remove_usd(physx.add_usd(jumble(1).stage, "/more")[0])
    assert_same_bits(physx.gravity, gravities[[0, 1, 2, 0]])


@pytest.mark.parametrize("gravity", [(0, 0, 0), (0, 1, 0)])
def test_gravity_that_is_set_before_loading_stays(gravity):
    physx = PhysX(device="cpu")
    physx.gravity = gravity
    physx.add_usd(Scene().stage)
    assert physx.gravity.tolist() == [list(gravity)]


@pytest.mark.parametrize("gravity", [-G, (0, 0), np.zeros((3, 3)), (0, 0, np.nan), (0, 0, 1e39), "down", None])
def test_impossible_gravity_is_refused(gravity):
    physx = space().simulate(2)
    with refused(physx, "gravity"):
        physx.gravity = gravity
    with pytest.raises(ValueError, match="read-only"):
        physx.gravity[0, 2] = 1
    assert not physx.gravity.any()


def test_gravity_that_is_on_a_gpu_and_not_finite_is_skipped_and_flagged(cupy):
    physx = space().simulate(2, device="gpu")
    with pytest.warns(PhysXWarning, match="world 1 got an impossible value"):
        physx.gravity = cupy.asarray([[0, 0, -4], [1, np.nan, 0]])
        physx.step_sync(0.25)
    assert physx.gravity.tolist() == [[0, 0, -4], [0, 0, 0]]
    assert physx.world_status().get().tolist() == [0, WorldStatus.BAD_INPUT]
    assert read(physx, "VELOCITY")[:, 2] == pytest.approx([-1, 0])


@pytest.mark.parametrize("single", [False, True])
def test_a_single_island_sleeps_and_wakes_as_one(single):
    scene = sleepy_boxes(2)
    scene.body("ball", sphere(0.1), (0, 5, 5), attributes=SLEEPY)
    physx = scene.simulate()
    physx.force_single_island = single
    physx.clone(ENV, [env(1)])
    assert physx.force_single_island is single
    physx.step_n_sync(90, DT)
    assert physx.is_sleeping(f"{ENV}/box_0") is not single
    physx.step_n_sync(240, DT)
    assert physx.get_solver_stats().sleeping_bodies == 6
    bind(physx, "VELOCITY", f"{ENV}/ball").write([[0, 0, 1, 0, 0, 0]])
    physx.step(DT)
    stats = physx.get_solver_stats()
    assert (stats.sleeping_bodies, stats.islands) == ((3, 2) if single else (5, 6))


def test_a_single_island_changes_nothing_but_sleep():
    plain, single = jumble(8).simulate(), jumble(8).simulate()
    single.force_single_island = True
    for physx in (plain, single):
        physx.step_n_sync(60, DT)
    assert_same_bits(state(single), state(plain))
    with refused(plain, "force_single_island"):
        plain.force_single_island = "no"
