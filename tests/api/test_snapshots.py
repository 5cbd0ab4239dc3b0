"""A restored world has the future of the one that was captured, bit for bit, and no other world notices."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

from ovphysx import PhysX, PhysXError, PhysXWarning, State, WorldStatus
from ovphysx.tensors.flags import Feature
from tests.api.helpers import (
    PROPERTIES,
    assert_same_bits,
    both_routes,
    env,
    everything,
    placed_at,
    refused,
    resting_box,
    space,
)
from tests.api.mechanisms import arm, pendulum, workshop
from tests.api.snapshots import SCENES, batch, buffers, differences, future, motion, stirred
from tests.benchmarks.workloads import humanoid
from tests.gpu.emulator.machine import machine
from tests.gpu.robot_scenarios import walker
from tests.robots import Rig, bind_robots, read_robots
from tests.scenes import DT, ENV, Scene, author, bind, box, box_hull, jumble, read, sphere, state, terrain, trajectory
from tests.showcase import SLEEPY, animation, rescale, showcase, sleep

FAR = [(1000, 0, 0), (-10_000, 3000, 0)]


@pytest.fixture(scope="module", params=SCENES)
def scene(request):
    return SCENES[request.param]()


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda snapshot: pickle.loads(pickle.dumps(snapshot))])
def test_a_copied_or_pickled_snapshot_has_the_same_future(copied):
    physx = stirred(batch(workshop(), 2))
    snapshot, expected = copied(physx.capture_state()), future(physx, 1)
    physx.restore_state(snapshot)
    assert_same_bits(future(physx, 1), expected)


def test_a_snapshot_in_mid_impact_repeats_200_steps_in_its_slot_and_another():
    scene = Scene(restitution=0.4)
    scene.body("box", box(0.1), (0, 0, 0.3), (0.2, 0.1, 0, 0.95**0.5), spin=(1, 2, 3))
    scene.body("ball", sphere(0.08), (0.02, 0, 0.55))
    physx = scene.simulate(2)
    while read(physx, "ACCELERATION")[0, 2] <= 0:
        physx.step(DT, worlds=[0])
    snapshot, expected = physx.capture_state(), trajectory(physx, 200, pattern=f"{ENV}/*")
    physx.restore_state(snapshot)
    assert_same_bits(trajectory(physx, 200, pattern=f"{ENV}/*"), expected)
    physx.restore_state(snapshot, worlds=[1], source_worlds=[0])
    assert_same_bits(trajectory(physx, 200, pattern=f"{env(1)}/*"), expected)


@pytest.mark.parametrize("steps", [0, 1, 7, 60])
def test_a_restore_brings_back_every_buffer_and_the_same_future(scene, steps):
    physx = stirred(rescale(batch(scene, 3, contacts_per_world=500)), steps)
    snapshot, before = physx.capture_state(), buffers(physx)
    expected = trajectory(physx, 60)
    physx.restore_state(snapshot)
    assert differences(before, buffers(physx)) == []
    assert_same_bits(trajectory(physx, 60), expected)


def test_other_worlds_keep_every_bit(scene):
    physx, untouched = (rescale(batch(scene, 3)) for _ in range(2))
    snapshot = stirred(physx, 5).capture_state([0])
    stirred(untouched, 5)
    for _ in range(20):
        physx.restore_state(snapshot, [1])
        for each in (physx, untouched):
            each.step_n_sync(3, DT)
    for world in (0, 2):
        assert_same_bits(motion(physx, world), motion(untouched, world))


@pytest.mark.parametrize("height", [0, 50])
@pytest.mark.parametrize("make", [walker, workshop, humanoid])
def test_republishing_changes_no_bit_of_robots_that_tumble_or_are_written_to(make, height):
    physx, rng = batch(make(), 3), np.random.default_rng(0)
    pose, velocity = bind_robots(physx, "ROOT_POSE"), bind_robots(physx, "ROOT_VELOCITY")
    pose.write(pose.read() + np.array([0, 0, height, 0, 0, 0, 0]))
    floating = [path.endswith(("snake", "robot")) for path in pose.prim_paths]
    velocity.write(rng.normal(0, 3, velocity.shape), mask=floating)
    for step in range(60):
        physx.step_n_sync(1 + step % 2, DT, worlds=[0, 1] if step % 5 == 0 else None)
        if step % 7 == 0:
            binding = bind_robots(physx, ["BODY_MASS", "DOF_VELOCITY", "BODY_COM_POSE", "BODY_INERTIA"][step % 4])
            binding.write(binding.read() * 1.0625)
        snapshot, before = physx.capture_state([1]), buffers(physx)
        physx.restore_state(snapshot)
        assert differences(before, buffers(physx)) == []


@pytest.mark.parametrize("worlds", [None, [5, 0, 2], np.arange(37) % 3 == 2])
def test_one_world_forks_into_a_batch_of_another_size_with_less_storage(scene, worlds):
    source, target = stirred(rescale(batch(scene, 3))), batch(scene, 37, contacts_per_world=1)
    target.restore_state(source.capture_state(), worlds, source_worlds=1)
    assert_same_bits(future(target, 2), future(source, 1))
    assert_same_bits(motion(target, 5), motion(source, 1))


@pytest.mark.parametrize("make", [SCENES["pile"], workshop, walker])
def test_a_slot_far_from_the_origin_has_the_same_future(make):
    physx = stirred(batch(make(), 3, placed_at(FAR)))
    physx.restore_state(physx.capture_state([0]), [1, 2])
    poses = read(physx, "POSE").reshape(3, -1, 7)
    assert poses[1:, :, :3] == pytest.approx(poses[0, :, :3] + np.array(FAR)[:, None], abs=1e-3)
    expected = future(physx, 0)
    for world in (1, 2):
        assert_same_bits(motion(physx, world), expected)


def test_worlds_change_places(scene):
    physx = stirred(batch(scene, 4))
    snapshot = physx.capture_state([3, 1, 0])
    assert snapshot.worlds.tolist() == [3, 1, 0]
    physx.step_n_sync(40, DT)
    expected = [motion(physx, world) for world in (1, 1, 3, 0)]
    physx.restore_state(snapshot, source_worlds=[1, 1, 3, 0])
    physx.step_n_sync(40, DT)
    for world in range(4):
        assert_same_bits(motion(physx, world), expected[world])


def test_unlike_worlds_go_each_to_one_like_it_whatever_its_paths_and_neighbours():
    def mixed(names):
        physx = PhysX(device="cpu")
        for index, name in enumerate(names):
            physx.add_usd(SCENES[name]().stage, env(index))
        physx.assign_worlds([env(index) for index in range(len(names))])
        return physx

    source, target = stirred(mixed(["pile", "workshop", "walker"])), mixed(["walker", "pile"])
    snapshot = source.capture_state()
    with refused(target, "its world 1 and world 0 here differ"):
        target.restore_state(snapshot, [1, 0], [0, 1])
    target.restore_state(snapshot, [0, 1], [2, 0])
    for name in ("SHAPE_SCALE", "CONTACT_OFFSET"):  # the workshop makes the source's tensors wider
        assert_same_bits(read(target, name, f"{env(1)}/**"), read(source, name, f"{env(0)}/**")[:, :1])
    assert_same_bits(future(target, 0), future(source, 2))
    assert_same_bits(motion(target, 1), motion(source, 0))


def speeds(physx):
    return read(physx, "VELOCITY")[:, 0].tolist()


def numbered(worlds):
    physx = batch(space(), worlds)
    bind(physx, "VELOCITY").view()[:, 0] = 1 + np.arange(worlds)
    return physx


@pytest.mark.parametrize(
    ("size", "captured", "options", "expected"),
    [
        (1, None, {}, [1, 1, 1, 1]),
        (1, None, {"worlds": [2]}, [0, 0, 1, 0]),
        (4, [2], {}, [0, 0, 3, 0]),
        (4, 2, {"worlds": [0, 1]}, [3, 3, 0, 0]),
        (4, [2], {"source_worlds": 2}, [3, 3, 3, 3]),
        (4, None, {"worlds": [True, False, False, True]}, [1, 0, 0, 4]),
        (4, None, {"worlds": [3, 0], "source_worlds": [1, 2]}, [3, 0, 0, 2]),
        (3, None, {"worlds": [0, 3], "source_worlds": [False, True, True]}, [2, 0, 0, 3]),
        (3, None, {}, [1, 2, 3, 0]),
        (4, None, {"worlds": [False] * 4}, [0, 0, 0, 0]),
        (4, [], {}, [0, 0, 0, 0]),
    ],
)
def test_which_world_goes_where(size, captured, options, expected):
    target = batch(space(), 4)
    target.restore_state(numbered(size).capture_state(captured), **options)
    assert speeds(target) == expected


@pytest.mark.parametrize(
    ("options", "cause", "kind"),
    [
        ({"worlds": [3]}, "worlds holds 3", IndexError),
        ({"worlds": [-1]}, "worlds holds -1", IndexError),
        ({"worlds": [0.5]}, "worlds must be integers", TypeError),
        ({"worlds": [[0]]}, "one dimension", ValueError),
        ({"worlds": [True]}, "worlds has shape", ValueError),
        ({"worlds": [1, 1]}, "world 1 more than once", ValueError),
        ({"worlds": [0, 1]}, r"no world 0: .* \[1, 4\]", ValueError),
        ({"source_worlds": [2]}, "no world 2", ValueError),
        ({"source_worlds": [1, 4]}, "must name 1 or 3", ValueError),
        ({}, "has a world 4, but this scene has only 3", IndexError),
        ({"state": "state.npz"}, "must be a State", TypeError),
    ],
)
def test_bad_arguments_are_refused(options, cause, kind):
    physx = batch(space(), 3)
    with refused(physx, cause, kind):
        physx.restore_state(**{"state": numbered(5).capture_state([1, 4])} | options)


def built(shape=None, ground=0.5, hinge=(0, -1, 1), wall=None, meters=1.0, extra=False, links=3, **body):
    scene = arm(links=links)
    scene.stage.SetMetadata("metersPerUnit", meters)
    scene.default_material.GetPrim().GetAttribute("physics:restitution").Set(ground)
    scene.body("thing", shape or box_hull(0.1, 0.1, 0.1), **{"position": (0, 2, 1)} | body)
    scene.collider("floor", wall or terrain(1, 2), (5, 0, 0))
    pendulum(scene, position=hinge)
    if extra:
        scene.body("extra", None)
    return batch(scene, 2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"shape": box(0.1)}, "their shapes$"),
        ({"shape": box_hull(0.1, 0.1, 0.101)}, "their shapes$"),
        ({"wall": terrain(1, 2, lambda x, y: 0.01 * x * y)}, "their shapes$"),
        ({"ground": 0.4}, "their shared colliders$"),
        ({"hinge": (0, -1, 2)}, "their joints$"),
        ({"meters": 0.01}, "their units"),
        ({"extra": True}, r"their bodies \(5 bodies against 6\)"),
        ({"links": 4}, "articulations.*2 degrees of freedom against 3"),
        ({"kinematic": True}, "their bodies"),
        ({"attributes": {"physxRigidBody:lockedPosAxis": 1}}, "their bodies$"),
    ],
)
def test_a_state_of_a_different_scene_is_refused(change, cause):
    snapshot, other = built().capture_state(), built(**change)
    with refused(other, f"different scene.*{cause}"):
        other.restore_state(snapshot)


def test_loaded_poses_and_masses_make_no_different_scene():
    source, other = built(), built(position=(1, 3, 2), mass=7)
    other.restore_state(source.capture_state())
    assert_same_bits(future(other, 1), future(source, 1))


def test_the_refusal_says_why_a_scene_without_worlds_differs():
    scene = resting_box()
    scene.collider("wall", box(0.1), (1, 0, 0))
    with pytest.raises(PhysXError, match="assign_worlds"):
        scene.simulate(2).restore_state(scene.simulate(1).capture_state())


def test_written_properties_and_gravity_come_along():
    source, target = (batch(jumble(4), 2) for _ in range(2))
    for name in PROPERTIES:
        binding = bind(source, name, f"{ENV}/body_[12]")
        values = binding.read()
        binding.write(values == 0 if binding.dtype == np.uint8 else values * 1.25 + (name == "SURFACE_VELOCITY"), [0])
    source.gravity = [[1, 0, -3], [0, 0, -9]]
    target.restore_state(source.capture_state(), source_worlds=[0, 1])
    assert everything(target) == everything(source)
    assert_same_bits(target.gravity, source.gravity)
    assert_same_bits(future(target, 0), future(source, 0))


def test_a_robots_properties_and_commands_come_along():
    physx = batch(walker(), 3)
    names = ["DOF_STIFFNESS", "DOF_LIMIT", "DOF_ARMATURE", "DOF_ACTUATION_FORCE", "DOF_VELOCITY_TARGET", "BODY_MASS"]
    for name in names:
        binding = bind_robots(physx, name)
        binding.write(binding.read() * 0.75 + 0.125, [1])
    physx.step_n_sync(20, DT)
    physx.restore_state(physx.capture_state([1]), [2])
    for name in [*names, "ROOT_POSE", "DOF_POSITION", "DOF_DRIVE_FORCE", "LINK_INCOMING_JOINT_FORCE", "MASS_MATRIX"]:
        values = read_robots(physx, name)
        assert_same_bits(values[2], values[1])
    assert_same_bits(future(physx, 2), motion(physx, 1))


def test_a_broken_joint_is_mended_and_broken_again():
    rig = Rig(articulated=False)
    bob = rig.link("bob", (0, 0, 1), sphere(0.05))
    rig.joint("Fixed", "glue", None, bob, (0, 0, 1), attributes={"physics:breakForce": 20.0})
    physx = batch(rig, 2)
    bind(physx, "FORCE").write([[0, 0, -50], [0, 0, 0]])
    physx.step_n_sync(2, DT)
    physx.restore_state(physx.capture_state(), source_worlds=[1, 0])
    physx.step_n_sync(30, DT)
    assert (read(physx, "POSE")[:, 2] > 0.99).tolist() == [True, False]


def test_pending_loads_act_once_and_about_their_new_origin():
    source, target = batch(space(), 1), batch(space(), 3, placed_at(FAR))
    bind(source, "FORCE").write([[12, 0, 0]])
    bind(source, "WRENCH").write([[0, 0, 1, 0, 0, 0, 0.5, 0.25, 0]])
    target.restore_state(source.capture_state())
    expected = future(source, 0, 3)
    assert read(source, "VELOCITY")[0, 0] == pytest.approx(12 * DT)
    target.step_n_sync(3, DT)
    for world in range(3):
        assert_same_bits(motion(target, world), expected)


@both_routes
def test_writes_to_restored_worlds_are_undone_and_those_to_others_are_kept(put):
    physx = batch(space(), 2)
    snapshot = physx.capture_state()
    for name, value in (("VELOCITY", [1, 0, 0, 0, 0, 0]), ("MASS", 2), ("FORCE", [2 / DT, 0, 0])):
        put(bind(physx, name), value)
    physx.restore_state(snapshot, [0])
    physx.step(DT)
    assert speeds(physx) == pytest.approx([0, 2])
    assert read(physx, "MASS").tolist() == [1, 2]


def test_views_and_bindings_follow_at_once():
    physx = batch(workshop(), 3)
    bindings = [bind(physx, "POSE"), *(bind_robots(physx, name) for name in ("LINK_POSE", "ROOT_POSE", "DOF_POSITION"))]
    views = [binding.view() for binding in bindings]
    snapshot, before = physx.capture_state(), [view.copy() for view in views]
    version = stirred(physx)._core.ensure_engine().version
    physx.restore_state(snapshot)
    assert physx._core.ensure_engine().version > version
    for binding, view, values in zip(bindings, views, before, strict=True):
        assert_same_bits(view, values)
        assert_same_bits(binding.read(), values)


def test_sleepers_sleep_on_and_are_woken_in_a_scene_that_had_none():
    def tower(attributes):
        scene = Scene()
        for level in range(2):
            scene.body(f"tower_{level}", box(0.05), (0, 0, 0.05 + 0.1 * level), attributes=attributes)
        scene.body("ball", sphere(0.04), (0, 0.02, 3))
        return batch(scene, 2)

    source, target = tower(SLEEPY), tower({})
    source.step_n_sync(70, DT)
    assert not read(source, "VELOCITY", "/tower_*").any()
    target.restore_state(source.capture_state())
    assert_same_bits(trajectory(target, 60), trajectory(source, 60))
    assert read(target, "VELOCITY", "/tower_*").any()


def test_a_world_that_sleeps_as_a_whole_takes_one_that_moves_and_back():
    scene = showcase(sleep)
    physx = batch(scene, 2)
    awake, expected = physx.capture_state([0]), future(physx, 0, 600)
    assert not read(physx, "VELOCITY", "/sleeper").any()
    physx.restore_state(awake, [1])
    assert_same_bits(future(physx, 1, 600), expected)


def with_shared_deck():
    scene = showcase(animation)
    scene.body("/World/deck", box(1, 1, 0.02), (0, 0, 0.02), kinematic=True)
    scene.body("box", box(0.1), (0, 0, 0.14))
    return batch(scene, 2)


def test_the_clock_and_shared_bodies_go_back_only_with_every_world_in_its_own_slot():
    physx = with_shared_deck()
    deck = bind(physx, "POSE", "/World/deck").view()

    def rise():
        for _ in range(10):
            deck[:, 2] += 0.002
            physx.step(DT)
        return state(physx)

    rise()
    deck[:, 0] += 0.001  # a target that is yet to be reached
    snapshot, low, expected, high = physx.capture_state(), deck.copy(), rise(), deck.copy()
    assert (snapshot.step_count, snapshot.simulation_time) == (10, pytest.approx(10 * DT))
    for options in ({"worlds": [0]}, {"source_worlds": [1, 0]}, {"source_worlds": 0}):
        physx.restore_state(snapshot, **options)
        assert_same_bits(deck, high)
        assert physx.step_count == 20
    for worlds in (None, [1, 0]):
        physx.restore_state(snapshot, worlds)
        assert_same_bits(deck, low)
        assert (physx.step_count, physx.simulation_time) == (10, snapshot.simulation_time)
        assert_same_bits(rise(), expected)


def test_world_0_does_not_own_the_shared_bodies():
    physx = stirred(with_shared_deck(), 10)
    physx.restore_state(physx.capture_state([0]), [1])
    assert_same_bits(future(physx, 1), motion(physx, 0))


def test_a_restore_revives_a_frozen_world_and_can_freeze_one():
    physx = batch(resting_box(), 2)
    healthy, force = physx.capture_state(), bind(physx, "FORCE")
    for _ in range(2):  # each time it is reported anew
        force.write(np.full((2, 3), np.nan), [1])
        with pytest.warns(PhysXWarning, match="world 1 turned non-finite"):
            physx.step(DT)
        frozen = physx.capture_state([1])
        physx.restore_state(healthy)
        assert physx.world_status().tolist() == [0, 0]
    with pytest.warns(PhysXWarning, match="world 0 turned non-finite"):
        physx.restore_state(frozen, [0])
    assert physx.world_status().tolist() == [WorldStatus.NON_FINITE, 0]


def test_mean_contact_loads_reach_a_scene_that_senses():
    source, sensing, plain = (batch(resting_box(), 2) for _ in range(3))
    for physx in (source, sensing):
        physx._core.ensure_engine().switch(Feature.SENSING)
    source.step_n_sync(30, DT)
    for physx in (sensing, plain):
        physx.restore_state(source.capture_state([0]), [1])
    storage = sensing._core.ensure_engine().storage
    assert storage.download("contact")["sensed"].tolist() == [0, 1]
    assert storage.download("contact_load")["normal_forces"][1].sum() == pytest.approx(9.81, rel=1e-3)
    assert not plain._core.ensure_engine().storage.download("contact")["sensed"].any()


def test_a_state_outlives_changes_of_structure_and_its_scene():
    physx = stirred(batch(jumble(6), 2))
    snapshot, expected, engine = physx.capture_state([1]), future(physx, 1), weakref.ref(physx._core.ensure_engine())
    physx.clone(ENV, [env(2)])
    physx.restore_state(snapshot, [2])
    assert_same_bits(future(physx, 2), expected)
    physx.release()
    gc.collect()
    assert engine() is None
    with pytest.raises(PhysXError, match="released"):
        physx.restore_state(snapshot)
    other = batch(jumble(6), 1)
    other.restore_state(snapshot, 0)
    assert_same_bits(future(other, 0), expected)


def test_a_callback_may_capture_and_restore():
    physx = numbered(2)
    physx.subscribe_step(lambda dt: physx.restore_state(physx.capture_state([1]), [0]))
    physx.step(DT)
    assert speeds(physx) == [2, 2]


def test_an_empty_scene_has_a_state():
    physx = PhysX(device="cpu")
    snapshot = physx.capture_state()
    physx.step(DT)
    physx.restore_state(snapshot)
    assert physx.simulation_time == 0
    assert repr(snapshot) == "<State of 1 world at 0 s, on cpu>"
    with pytest.raises(PhysXError, match="capture_state"):
        State("state.npz", None)


def busy_workshop():
    scene = workshop()
    author(scene.physics, {"physxScene:enableCCD": True})
    scene.body("ball", sphere(0.05), (0, 5, 0.05), spin=(0, 5, 0), attributes=SLEEPY)
    return scene


@pytest.mark.parametrize("devices", [("gpu", "gpu"), ("cpu", "gpu"), ("gpu", "cpu")])
def test_a_state_moves_between_devices(cupy, devices, tmp_path):
    source = batch(busy_workshop(), 2, device=devices[0], contacts_per_world=300)
    target = batch(busy_workshop(), 4, placed_at([(64, 0, 0)] * 3), devices[1], contacts_per_world=1)
    target.step_sync(DT)  # its kernels are chosen before it has a stretched sphere
    bind(source, "SHAPE_SCALE", "/ball").write(np.full((2, 1, 3), [1.5, 1, 1]))
    stirred(source, 20)
    bind(source, "WRENCH", "/ball").write(np.full((2, 9), [1, 0, 0, 0, 0, 0, 0.5, 5, 0]))
    snapshot = source.capture_state()
    assert snapshot.device == source.device
    snapshot.save(tmp_path / "state.npz")
    target.restore_state(snapshot, [3, 0], [1, 1])
    target.restore_state(State.load(tmp_path / "state.npz"), 2, 1)
    expected = future(source, 1, 10)
    target.step_n_sync(10, DT)
    for world in (0, 2, 3):
        assert_same_bits(motion(target, world), expected)
    assert target._core.ensure_engine().storage.sizes["contact"] < 300


def test_a_state_moves_between_streams(cupy):
    source, target = (batch(jumble(4), 2, device="gpu", contacts_per_world=20) for _ in range(2))
    target.stream = cupy.cuda.Stream(non_blocking=True)
    for _ in range(15):
        source.step(DT)
    target.restore_state(source.capture_state(cupy.asarray([1, 0])))
    assert_same_bits(future(target, 1, 5), future(source, 1, 5))


def test_forking_on_a_gpu_neither_waits_nor_uploads(cupy):
    physx = stirred(batch(walker(), 4, device="gpu", contacts_per_world=30), 10)
    for _ in range(3):
        counts = machine.host_waits, machine.uploads
        physx.restore_state(physx.capture_state([2]), source_worlds=2)
        physx.step(DT)
    assert (machine.host_waits, machine.uploads) == counts
    assert_same_bits(future(physx, 0, 3), motion(physx, 2))
