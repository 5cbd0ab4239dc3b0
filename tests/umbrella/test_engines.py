"""The built-in engines: threads, errors, capabilities, and sharing a stage."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pxr import Gf, Usd, UsdUtils

from ovphysx import PhysXError, PhysXWarning, umbrella
from ovphysx.umbrella.engines.native import NativeBackend, create
from ovphysx.umbrella.engines.wiring import simulation_of
from tests.scenes import ENV, G, box
from tests.umbrella.helpers import (
    BOX,
    DOWN,
    DT,
    GROUPS,
    PATIENCE,
    box_scene,
    debug,
    fail,
    id_of,
    interaction,
    layers,
    physics,
    queries,
    run,
    shown,
    simulation,
    timeline,
)

pytestmark = pytest.mark.filterwarnings("error::ovphysx.PhysXWarning")


class Gated(NativeBackend):
    """Its steps wait to be let through."""

    def __init__(self):
        super().__init__()
        self.entered, self.gate, self.then = threading.Event(), threading.Event(), super().step

    def step(self, dt):
        self.entered.set()
        assert self.gate.wait(PATIENCE)
        self.then(dt)


def gated():
    backend, stage = Gated(), box_scene().stage
    physics.register_simulation(simulation_of(backend), "gated")
    simulation.initialize(id_of(stage))
    return backend, stage


def start(*names):
    numbers, stage = [umbrella.register_engine(name) for name in names], box_scene().stage
    simulation.initialize(id_of(stage))
    return stage, *numbers


def test_ovphysx_has_every_function():
    groups = [getattr(create(), name) for name in GROUPS]
    assert [name for group in groups for name in group.__slots__ if getattr(group, name) is None] == []


def test_capabilities_follow_the_loader():
    number = umbrella.register_engine("ovphysx")
    core = [f"Physics{name}API" for name in ("RigidBody", "Mass", "Collision", "MeshCollision", "Material", "Limit")]
    core += ["PhysicsDriveAPI:angular", "PhysicsArticulationRootAPI", "PhysicsFilteredPairsAPI", "PhysicsScene"]
    core += [f"Physics{kind}Joint" for kind in ("", "Fixed", "Revolute", "Prismatic", "Spherical", "Distance")]
    more = [
        "PhysicsCollisionGroup",
        "PhysxForceAPI",
        "PhysxMimicJointAPI:rotX",
        "NewtonMimicAPI",
        "MjcActuator",
        "PhysxTendonAxisAPI",
        "PhysxPhysicsGearJoint",
        "Cube",
    ]
    lacking = ["PhysxLimitAPI", "PhysxTriggerAPI", "Camera", "", "Physx"]
    names = [*core, *more, *lacking]
    _, answers = simulation.is_capable_of_simulating(number, names)
    assert [name for name, answer in zip(names, answers, strict=True) if not answer] == lacking


def test_simulate_async_returns_while_the_step_runs_and_only_fetching_writes():
    backend, stage = gated()
    threads = []
    with simulation.subscribe_physics_on_step_events(False, 0, lambda *event: threads.append(threading.get_ident())):
        simulation.simulate_async(DT, 0)
        assert backend.entered.wait(PATIENCE)
        assert not simulation.check_results()
        backend.gate.set()
        assert debug("Position")[2] < 1
        assert (simulation.check_results(), shown(stage)[2], threads) == (True, 1, [])
        simulation.fetch_results()
        simulation.fetch_results()
    assert (shown(stage)[2] < 1, threads) == (True, [threading.get_ident()])


def test_a_query_from_another_thread_waits_for_the_step():
    backend, _ = gated()
    simulation.simulate_async(0.1, 0)
    asking = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(lambda: asking.set() or queries.raycast_closest((0, 0, 5), DOWN, 10.0))
        assert asking.wait(PATIENCE)
        backend.gate.set()
        assert answer.result(PATIENCE)[1].position[2] == pytest.approx(debug("Position")[2] + 0.1, abs=1e-5)
    assert debug("Position")[2] < 0.96


def test_an_edit_made_while_a_step_runs_counts_from_the_next():
    backend, stage = gated()
    simulation.simulate_async(DT, 0)
    stage.GetAttributeAtPath(f"{BOX}.xformOp:translate").Set(Gf.Vec3d(4, 0, 1))
    backend.gate.set()
    simulation.fetch_results()
    assert debug("Position")[0] == 0
    run(1)
    assert shown(stage)[0] == 4


@pytest.mark.parametrize("finish", [simulation.fetch_results, timeline.on_reset], ids=["fetch", "stop"])
def test_the_error_of_an_asynchronous_step_is_raised_once(finish):
    backend, stage = gated()
    step, backend.then = backend.then, fail
    backend.gate.set()
    simulation.simulate_async(DT, 0)
    with pytest.raises(PhysXError, match=r"'gated'.*broken"):
        finish()
    backend.then = step
    run(1)
    assert shown(stage)[2] < 1


def test_steps_from_several_threads_are_all_taken_and_all_reported():
    _, *numbers = start("ovphysx", "ovphysx")
    steps = []

    def work(step):
        for _ in range(10):
            step(DT, 0)
            assert queries.raycast_any((0, 0, 5), DOWN, 10.0)

    with simulation.subscribe_physics_on_step_events(False, 0, lambda dt, context: steps.append(context.simulation_id)):
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(work, [simulation.simulate, simulation.simulate_async, simulation.simulate_async]))
        simulation.fetch_results()
    assert [(simulation.get_simulation_step_count(each), steps.count(each)) for each in numbers] == 2 * [(30, 30)]


def test_callbacks_hold_no_lock():
    start("ovphysx")
    heights = []

    def ask_elsewhere(*event):
        heights.append(pool.submit(debug, "Position").result(PATIENCE)[2])

    subscribe = simulation.subscribe_physics_on_step_events
    with ThreadPoolExecutor(1) as pool, subscribe(True, 0, ask_elsewhere), subscribe(False, 0, ask_elsewhere):
        run(1)
        queries.raycast_all((0, 0, 5), DOWN, 10.0, ask_elsewhere)
    assert heights[0] == 1 > heights[1] == heights[2]


def test_a_force_from_a_callback_acts_in_that_step():
    stage, _ = start("ovphysx")

    def lift(dt, context):
        simulation.add_force_at_pos(context.scene_path, BOX, (0, 0, G), (0, 0, 1), umbrella.ForceMode.ACCELERATION)

    with simulation.subscribe_physics_on_step_events(True, 0, lift):
        run(10)
    assert shown(stage)[2] == pytest.approx(1, abs=1e-6)


def test_a_callback_cannot_step_but_can_stop():
    stage, number = start("ovphysx")
    nested = simulation.subscribe_physics_on_step_events(False, 0, lambda dt, context: run(1))
    with nested, pytest.raises(PhysXError, match="cannot start another step"):
        run(1)
    timeline.on_resume(0)
    with simulation.subscribe_physics_on_step_events(False, 0, lambda dt, context: timeline.on_reset()):
        timeline.on_update(0, 1.0, True)
    assert (simulation.get_simulation_timestamp(number), shown(stage)[2]) == (2, 1)


def test_mistakes_name_their_cause_and_leave_the_engine_usable():
    number, scene = umbrella.register_engine("ovphysx"), box_scene()
    scene.body("wall", box(0.1), (2, 0, 1), kinematic=True)
    with pytest.raises(PhysXError, match=r"'ovphysx'.*no stage is attached"):
        run(1)
    simulation.initialize(stage_id := id_of(scene.stage))
    for call, cause in [
        (lambda: simulation.initialize(1), "no stage has the id 1"),
        (lambda: simulation.initialize(0), "no stage has the id 0"),
        (lambda: simulation.wake_up(stage_id + 1, BOX), "but the attached stage is"),
        (lambda: simulation.wake_up(stage_id, "/World/ground"), "not the path of a rigid body"),
        (lambda: simulation.add_torque(stage_id, f"{ENV}/wall", DOWN), "is kinematic"),
        (lambda: simulation.get_simulation_time_steps_per_second(number, stage_id, BOX), "has no PhysicsScene at"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    run(1)
    assert shown(scene.stage)[2] < 1


def test_a_held_body_may_be_removed_from_the_stage():
    stage, _ = start("ovphysx")
    interaction.handle_raycast((0, 0, 5), DOWN, True)
    run(1)
    stage.GetPrimAtPath(BOX).SetActive(False)
    run(1)
    assert interaction.get_prim_debug_data(BOX) == {}


def test_an_engine_that_tracks_no_changes_says_so():
    stage, _ = start("mujoco")
    stage.GetAttributeAtPath(f"{BOX}.physics:mass").Set(3.0)
    with pytest.warns(PhysXWarning, match="does not track changes"):
        run(1)
    timeline.reset_simulation()
    assert debug("Mass") == 3


@pytest.mark.parametrize("names", [("ovphysx", "ovphysx"), ("ovphysx", "mujoco"), ("mujoco", "ovphysx")], ids="+".join)
def test_two_engines_on_a_stage_ignore_each_others_writes_and_leave_nothing(names):
    stage, first, second = start(*names)
    with Usd.EditContext(stage, stage.GetSessionLayer()):
        stage.GetAttributeAtPath(f"{BOX}.xformOp:translate").Set(Gf.Vec3d(0, 0, 2))
    timeline.reset_simulation()
    before = layers(stage)
    kick = physics.get_simulation(second).simulation_fns.add_force_at_pos
    kick(id_of(stage), BOX, (1, 0, 0), (0, 0, 2), umbrella.ForceMode.VELOCITY_CHANGE)
    run(12)
    assert debug("Position")[0] == 0
    kicked = physics.get_simulation(second).interaction_fns.get_prim_debug_data(BOX)
    assert kicked["Linear velocity"]["value"][0] == pytest.approx(1, abs=1e-5)
    assert shown(stage) == pytest.approx(kicked["Position"]["value"], abs=1e-5)
    physics.deactivate_simulation(second)
    timeline.on_reset()
    assert (layers(stage), simulation.get_simulation_step_count(first)) == (before, 0)


def test_an_edit_reaches_both_engines_and_moves_neither():
    stage, _, second = start("ovphysx", "ovphysx")
    kick = physics.get_simulation(second).simulation_fns.add_force_at_pos
    kick(id_of(stage), BOX, (1, 0, 0), (0, 0, 1), umbrella.ForceMode.VELOCITY_CHANGE)
    run(11)
    stage.GetAttributeAtPath(f"{BOX}.physics:mass").Set(3.0)
    stage.DefinePrim("/World/marker", "Xform")
    run(1)
    assert (debug("Mass"), debug("Mass (ovphysx)")) == (3, 3)
    travel = 11.5 * DT  # the kick is spread over the first step
    assert [debug("Position")[0], debug("Position (ovphysx)")[0]] == pytest.approx([0, travel], abs=1e-5)
    stage.GetAttributeAtPath(f"{BOX}.xformOp:translate").Set(Gf.Vec3d(0, 5, 1))
    run(1)
    assert debug("Position")[1] == debug("Position (ovphysx)")[1] == shown(stage)[1] == 5


def test_an_engine_that_joins_later_starts_from_the_authored_stage():
    stage, _ = start("ovphysx")
    run(20)
    late = physics.get_simulation(umbrella.register_engine("ovphysx"))
    late.simulation_fns.initialize(id_of(stage))
    assert debug("Position")[2] < debug("Position (ovphysx)")[2] == 1


@pytest.mark.parametrize("name", ["ovphysx", "mujoco"])
@pytest.mark.parametrize("is_closed", [True, False])
def test_an_engine_goes_on_to_another_stage_after_its_own_was_erased_from_the_cache(name, is_closed):
    umbrella.register_engine(name)
    simulation.initialize(id_of(box_scene().stage))
    timeline.on_resume(0)
    run(2)
    UsdUtils.StageCache.Get().Clear()
    for step in (lambda: run(1), lambda: timeline.on_update(0, 0.1, True)):
        with pytest.raises(PhysXError, match="Stage no longer exists"):
            step()
    if is_closed:
        simulation.close()
    stage = box_scene().stage
    simulation.initialize(id_of(stage))
    run(2)
    assert shown(stage)[2] < 1


@pytest.mark.parametrize(("name", "kernel"), [("ovphysx", "prepare"), ("ovphysx:soft_step", "color_contacts")])
def test_the_solver_is_that_of_the_engines_name_or_else_of_the_stage(name, kernel):
    scene, zones = box_scene(), set()
    scene.physics.AddAppliedSchema("NewtonXpbdSceneAPI")
    engine = umbrella.register_engine(name)
    assert simulation.is_capable_of_simulating(engine, ["NewtonXpbdSceneAPI"])[1] == [True]
    profile = physics.get_simulation(engine).benchmark_fns
    profile.subscribe_profile_stats_events(lambda stats: zones.update(zone.zone_name for zone in stats))
    simulation.initialize(id_of(scene.stage))
    run(2)
    assert zones & {"prepare", "color_contacts"} == {kernel}


def test_mujoco_names_the_solver_that_it_leaves_out():
    scene = box_scene()
    scene.physics.AddAppliedSchema("NewtonKaminoSceneAPI")
    umbrella.register_engine("mujoco")
    with pytest.warns(PhysXWarning, match="/World/physics: in MuJoCo, .* left out: the solver 'padmm'"):
        simulation.initialize(id_of(scene.stage))
