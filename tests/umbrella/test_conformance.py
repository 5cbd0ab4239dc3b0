"""What every engine must do. A check is skipped only where the engine says that it lacks what the check needs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pxr import Gf, Sdf, UsdGeom, UsdPhysics
from scipy.integrate import solve_ivp

from ovphysx.umbrella import ContactEventType, DebugDataItemType, ForceMode
from ovphysx.usd import open_stage
from tests.scenes import ENV, G, Scene, author, box, sphere
from tests.test_shared_scenes import SCENES
from tests.umbrella.helpers import (
    BOX,
    DOWN,
    DT,
    GROUPS,
    UPRIGHT,
    benchmarks,
    box_scene,
    collector,
    debug,
    id_of,
    interaction,
    layers,
    physics,
    queries,
    register_real,
    run,
    shown,
    simulation,
    timeline,
    transform,
)

BALL = "/World/ball"
MILLIMETRE = 0.001


@pytest.fixture(params=["ovphysx", "mujoco", "tutorial"], autouse=True)
def engine(request):
    return register_real(request.param)


@pytest.fixture
def needs(engine):
    def check(*names):
        groups = [getattr(physics.get_simulation(engine), group) for group in GROUPS]
        for name in names:
            if name.startswith("Phys"):
                has = simulation.is_capable_of_simulating(engine, [name])[1][0]
            else:
                has = next(getattr(group, name) for group in groups if hasattr(group, name))
            if not has:
                pytest.skip(f"the engine lacks {name}")

    return check


@pytest.fixture
def ball():
    """A stage that any engine can simulate, loaded."""
    scene = Scene()
    UsdPhysics.RigidBodyAPI.Apply(scene.collider(BALL, sphere(0.1), (0, 0, 1)))
    assert simulation.initialize(id_of(scene.stage))
    return scene.stage


def loaded(scene):
    assert simulation.initialize(id_of(scene.stage))
    return scene.stage


def test_a_ball_falls_by_the_exact_steps_that_it_is_given(ball):
    steps = [0.004, 0.001, 0.005] * 20
    for dt in steps:
        simulation.simulate(dt, 0)
    # A first-order integrator is ahead by g t dt / 2.
    assert shown(ball, BALL)[2] == pytest.approx(1 - G * 0.2**2 / 2, abs=G * 0.2 * max(steps) / 2)


def test_a_dropped_ball_lands_is_written_back_and_is_hit_by_a_ray(ball):
    authored = layers(ball)[0]
    run(180)
    assert_allclose(shown(ball, BALL), (0, 0, 0.1), atol=MILLIMETRE)
    found, hit = queries.raycast_closest((0, 0, 5), DOWN, 10.0, both_sides=False)
    assert (found, hit.collision, hit.rigid_body) == (True, BALL, BALL)
    assert_allclose([*hit.position, *hit.normal, hit.distance], [0, 0, 0.2, 0, 0, 1, 4.8], atol=MILLIMETRE)
    assert not queries.raycast_closest((0, 0, 5), DOWN, 4.0, both_sides=False)[0]
    assert layers(ball)[0] == authored


def test_a_dropped_box_lands_is_written_back_and_is_hit_by_a_ray(needs):
    needs("PhysicsMassAPI", "PhysicsMaterialAPI")
    stage = loaded(box_scene())
    run(180)
    assert_allclose(shown(stage), (0, 0, 0.1), atol=MILLIMETRE)
    found, hit = queries.raycast_closest((0.05, 0, 5), DOWN, 10.0, both_sides=False)
    assert (found, hit.collision, hit.rigid_body) == (True, f"{BOX}/shape", BOX)
    assert_allclose([*hit.position, *hit.normal], [0.05, 0, 0.2, 0, 0, 1], atol=MILLIMETRE)


def period_of(angles, dt):
    """From the first peak to the second, each at the top of its parabola."""
    peaks = np.flatnonzero((angles[1:-1] > angles[:-2]) & (angles[1:-1] >= angles[2:]))[:2] + 1
    before, top, after = angles[peaks - 1], angles[peaks], angles[peaks + 1]
    return dt * np.diff(peaks + (before - after) / (2 * (before - 2 * top + after))).item()


@pytest.mark.skipif(not SCENES.is_dir(), reason="there is no shared/scenes beside the checkout")
@pytest.mark.filterwarnings("ignore::ovphysx.PhysXWarning")
def test_a_pendulum_swings_with_the_period_of_its_equation(needs):
    """Each engine is within 0.5 % of that period, and so within 1 % of any other."""
    needs("PhysicsRevoluteJoint", "PhysicsDriveAPI")
    stage = open_stage(SCENES / "newton/pendulum_revolute_vs_d6.usda")
    for path in ("/Robot/BodyL", "/Robot/BodyR"):  # the equation has the drive's damping only
        author(stage.GetPrimAtPath(path), {"physxRigidBody:angularDamping": 0.0})
    simulation.initialize(id_of(stage))
    angles, times = [], DT * np.arange(1, 500)
    for time in times:
        simulation.simulate(DT, time)
        _, y, z = transform(stage, "/Robot/BodyL").TransformDir(Gf.Vec3d(0, 1, 0))
        angles.append(np.arctan2(z, y))

    def rates(time, state):
        angle, speed = state
        return speed, (G * np.cos(angle) - np.degrees(0.04 * angle + 0.002 * speed)) / 1.1

    exact = solve_ivp(rates, (0, times[-1]), (0, 0), t_eval=times, rtol=1e-9, atol=1e-9).y[0]
    assert period_of(np.array(angles), DT) == pytest.approx(period_of(exact, DT), rel=0.005)


def test_an_asynchronous_step_gives_what_a_synchronous_one_does(ball):
    run(5)
    expected = shown(ball, BALL)
    simulation.initialize(id_of(ball))
    for step in range(5):
        simulation.simulate_async(DT, step * DT)
        simulation.fetch_results()
        assert simulation.check_results()
    assert shown(ball, BALL).tolist() == expected.tolist()


def test_a_new_stage_replaces_the_old_and_restarts_the_count_but_not_the_timestamp(ball, engine):
    assert simulation.get_attached_stage() == id_of(ball)
    run(3)
    other = loaded(Scene())
    assert simulation.get_attached_stage() == id_of(other)
    assert not queries.raycast_closest((0, 0, 5), DOWN, 4.5)[0]
    run(2)
    assert (simulation.get_simulation_step_count(engine), simulation.get_simulation_timestamp(engine)) == (2, 5)
    simulation.close()
    assert simulation.get_attached_stage() == 0


def test_stopping_restores_the_stage_and_the_next_run_repeats_the_first(ball):
    before, ends = layers(ball), []
    for _ in range(2):
        timeline.on_resume(0)
        run(10)
        ends.append(shown(ball, BALL)[2])
        timeline.on_reset()
        assert layers(ball) == before
    assert ends[0] == ends[1] < 1


def test_step_callbacks_run_round_the_step_by_order(ball, engine):
    seen = []

    def subscribe(pre_step, order):
        def note(dt, context):
            assert (dt, context.scene_path, context.simulation_id) == (DT, id_of(ball), engine)
            seen.append((order, shown(ball, BALL)[2] < 1))

        return simulation.subscribe_physics_on_step_events(pre_step, order, note)

    with subscribe(False, 1), subscribe(True, 3), subscribe(False, 0), subscribe(True, 2):
        run(1)
    run(1)
    assert seen == [(2, False), (3, False), (0, True), (1, True)]


def test_capabilities_come_in_the_order_asked(engine):
    names = ["PhysicsRigidBodyAPI", "PhysxVehicleAPI", "PhysicsCollisionAPI", "NoSuchAPI"]
    assert simulation.is_capable_of_simulating(engine, names) == (True, [True, False, True, False])


def test_the_timeline_steps_at_the_stages_rate_while_it_plays(needs, engine):
    needs("on_attach", "on_update", "on_pause", "get_simulation_time_steps_per_second")
    scene = box_scene()
    author(scene.physics, {"physxScene:timeStepsPerSecond": 100})
    timeline.on_attach(stage_id := id_of(scene.stage))
    assert simulation.get_simulation_time_steps_per_second(engine, stage_id, 0) == 100
    assert not queries.raycast_any((0, 0, 5), DOWN, 10.0)

    def count_after(elapsed, enabled=True):
        timeline.on_update(0, elapsed, enabled)
        return simulation.get_simulation_step_count(engine)

    assert count_after(0.1) == 0
    timeline.on_resume(0)
    assert [count_after(0.025), count_after(0.025), count_after(0.1, False)] == [2, 5, 5]
    timeline.on_pause()
    assert count_after(0.1) == 5
    timeline.on_resume(0)
    assert count_after(0.01) == 6
    assert shown(scene.stage)[2] < 1
    timeline.on_detach()
    assert (simulation.get_attached_stage(), shown(scene.stage)[2]) == (0, 1)


def test_objects_are_loaded_released_and_reset_while_the_stage_stays_attached(needs, ball):
    needs("force_load_physics_from_usd", "release_physics_objects", "start_simulation", "reset_simulation")
    for load in (timeline.force_load_physics_from_usd, timeline.start_simulation):
        timeline.release_physics_objects()
        assert (queries.raycast_any((0, 0, 5), DOWN, 10.0), simulation.get_attached_stage()) == (False, id_of(ball))
        load()
        assert queries.raycast_any((0, 0, 5), DOWN, 10.0)
    run(10)
    timeline.reset_simulation()
    assert shown(ball, BALL)[2] == debug("Position", BALL)[2] == 1


def test_without_reset_on_stop_the_state_stays_and_the_next_run_goes_on_from_it(needs, ball, engine):
    needs("disable_reset_on_stop")
    assert not interaction.is_disabled_reset_on_stop(engine)
    interaction.disable_reset_on_stop(True)
    assert interaction.is_disabled_reset_on_stop(engine)
    run(20)
    height = shown(ball, BALL)[2]
    timeline.on_reset()
    assert shown(ball, BALL)[2] == height < 1
    interaction.disable_reset_on_stop(False)
    run(1)
    assert shown(ball, BALL)[2] == pytest.approx(height - G * 20.5 * DT * DT, abs=MILLIMETRE)
    timeline.on_reset()
    assert shown(ball, BALL)[2] == height


def test_edits_wait_for_a_flush_while_tracking_is_paused(needs, engine):
    needs("flush_changes", "pause_change_tracking")
    mass = loaded(box_scene()).GetAttributeAtPath(f"{BOX}.physics:mass")
    mass.Set(3.0)
    run(1)
    assert debug("Mass") == 3
    simulation.pause_change_tracking(True)
    assert simulation.is_change_tracking_paused(engine)
    mass.Set(4.0)
    run(1)
    assert debug("Mass") == 3
    simulation.flush_changes()
    assert debug("Mass") == 4
    mass.Set(5.0)
    simulation.pause_change_tracking(False)
    run(1)
    assert debug("Mass") == 5


@pytest.mark.parametrize(
    ("mode", "speed"),
    [
        (ForceMode.FORCE, 1.5 * DT),
        (ForceMode.IMPULSE, 1.5),
        (ForceMode.VELOCITY_CHANGE, 3),
        (ForceMode.ACCELERATION, 3 * DT),
    ],
)
def test_a_force_acts_once_by_its_mode(needs, mode, speed):
    needs("add_force_at_pos")
    stage = loaded(box_scene(gravity=(0, 0, 0)))
    simulation.add_force_at_pos(id_of(stage), Sdf.Path(BOX), (3, 0, 0), (0, 0, 1), mode)
    run(3)
    assert_allclose(debug("Linear velocity"), (speed, 0, 0), atol=1e-5)


def test_a_torque_and_a_force_off_centre_turn_a_body(needs):
    needs("add_force_at_pos", "add_torque")
    stage = loaded(box_scene(gravity=(0, 0, 0)))
    simulation.add_torque(id_of(stage), BOX, (0, 0, 0.2))
    simulation.add_force_at_pos(id_of(stage), BOX, (0, 1, 0), (0.1, 0, 1), ForceMode.FORCE)
    run(2)
    assert_allclose(debug("Angular velocity"), (0, 0, 0.3 * DT / (2 * 0.2**2 / 6)), atol=1e-4)


def test_a_body_sleeps_until_it_is_woken_or_kicked(needs):
    needs("put_to_sleep", "wake_up", "is_sleeping")
    body = id_of(stage := loaded(box_scene())), BOX
    simulation.put_to_sleep(*body)
    run(3)
    assert (simulation.is_sleeping(*body), debug("Is sleeping"), shown(stage)[2]) == (True, True, 1)
    simulation.add_force_at_pos(*body, (1, 0, 0), (0, 0, 1), ForceMode.IMPULSE)
    assert not simulation.is_sleeping(*body)
    simulation.put_to_sleep(*body)
    simulation.wake_up(*body)
    run(3)
    assert (simulation.is_sleeping(*body), shown(stage)[0], shown(stage)[2] < 1) == (False, 0, True)


def test_a_contact_is_found_persists_with_the_weight_and_is_lost(needs):
    needs("subscribe_physics_contact_report_events", "add_force_at_pos")
    scene, reports = box_scene(0.11), []
    scene.stage.GetPrimAtPath(BOX).AddAppliedSchema("PhysxContactReportAPI")
    stage_id = id_of(loaded(scene))
    with simulation.subscribe_physics_contact_report_events(lambda *report: reports.append(report)):
        run(90)
        (header,), points, anchors = reports[-1]
        simulation.add_force_at_pos(stage_id, BOX, (0, 0, 3), debug("Position"), ForceMode.VELOCITY_CHANGE)
        run(10)
    kinds = [ContactEventType[f"CONTACT_{name}"] for name in ("FOUND", "PERSIST", "LOST")]
    assert [reports[0][0][0].type, header.type, reports[-1][0][0].type] == kinds
    assert (header.stage_id, {header.actor0, header.actor1}) == (stage_id, {BOX, "/World/ground"})
    assert (header.contact_data_offset, header.num_contact_data) == (0, len(points))
    assert header.num_friction_anchors_data == len(anchors)
    upwards = sum(point.impulse[2] for point in points) * (1 if header.actor0 == BOX else -1)
    assert upwards == pytest.approx(2 * G * DT, rel=0.01)


@pytest.mark.parametrize(
    ("name", "probe", "distance"),
    [
        ("raycast", ((0, 0, 3),), 1.9),
        ("sweep_sphere", (0.2, (0, 0, 3)), 1.7),
        ("sweep_box", ((0.1, 0.3, 0.1), (0, 0, 3), (1, 0, 0, 1)), 1.6),
        ("sweep_shape", ("/World/probe",), 1.5),
    ],
)
def test_each_form_of_a_cast_meets_the_box_and_then_the_ground(needs, name, probe, distance):
    needs(*(forms := [f"{name}_{form}" for form in ("closest", "any", "all")]))
    closest, any_hit, all_hits = (getattr(queries, form) for form in forms)
    scene, every, first = box_scene(), [], []
    shape = UsdGeom.Sphere.Define(scene.stage, "/World/probe")
    shape.CreateRadiusAttr(0.4)
    shape.AddTranslateOp().Set((0, 0, 3))
    loaded(scene)
    found, hit = closest(*probe, DOWN, 10.0, False)
    assert (found, hit.rigid_body, hit.distance) == (True, BOX, pytest.approx(distance, abs=MILLIMETRE))
    assert [any_hit(*probe, DOWN, distance + more, False) for more in (-0.01, 0.01)] == [False, True]
    all_hits(*probe, DOWN, 10.0, collector(every), False)
    all_hits(*probe, DOWN, 10.0, lambda hit: first.append(hit) or False, False)
    assert ([each.collision for each in every], first) == ([f"{BOX}/shape", "/World/ground"], [hit])


def test_each_overlap_finds_what_it_touches(needs):
    needs("overlap_sphere", "overlap_box", "overlap_shape")
    scene, hits = box_scene(), []
    scene.collider("/World/post", box(0.1, 0.1, 0.4), (0.15, 0, 0.6))
    loaded(scene)
    assert queries.overlap_sphere(1.0, (0, 0, 0.5), collector([])) == 3
    assert queries.overlap_box((0.02, 0.02, 1), (0, 0, 0.5), UPRIGHT, collector([])) == 2
    assert queries.overlap_shape("/World/post", collector(hits)) == 1
    assert (hits[0].collision, hits[0].rigid_body) == (f"{BOX}/shape", BOX)
    assert [queries.overlap_sphere_any(size, (0, 0, 2)) for size in (0.8, 1.0)] == [False, True]
    assert [queries.overlap_box_any((1, 1, size), (0, 0, 2), UPRIGHT) for size in (0.8, 1.0)] == [False, True]
    assert queries.overlap_shape_any(BOX)


@pytest.mark.parametrize("interface", [interaction, timeline], ids=["interaction", "timeline"])
def test_picking_drags_a_body_by_the_point_that_was_hit_and_lets_it_go(needs, interface):
    needs("handle_raycast")
    scene = box_scene(0.1)
    scene.body("wall", box(0.1), (0, 2, 0.1), kinematic=True)
    stage = loaded(scene)
    for y, z in [(2, 0.1), (0.08, 0.18), (0.5, 1.0)]:  # the first finds nothing that can be grabbed
        interface.handle_raycast((-3, y, z), (1, 0, 0), True)
    run(240)
    held = transform(stage, BOX).Transform(Gf.Vec3d(-0.1, 0.08, 0.08))
    assert_allclose(held, (-0.1, 0.5, 1.0), atol=0.02)
    assert shown(stage, f"{ENV}/wall").tolist() == pytest.approx([0, 2, 0.1])
    interface.handle_raycast((-3, 0.5, 1.0), (1, 0, 0), False)
    run(120)
    assert shown(stage)[2] < 0.2


def test_debug_data_is_typed(needs):
    needs("get_prim_debug_data")
    loaded(box_scene())
    items, kinds = interaction.get_prim_debug_data(BOX), DebugDataItemType
    forms = {kinds.FLOAT: float, kinds.STRING: str, kinds.BOOL: bool, kinds.QUATERNION: 4 * [float]}
    forms |= dict.fromkeys([kinds.VECTOR, kinds.POINT], 3 * [float])
    for item in items.values():
        value = item["value"]
        assert (list(map(type, value)) if isinstance(value, tuple) else type(value)) == forms[item["type"]]
        assert item["doc"]
    assert (debug("Position"), debug("Rotation"), debug("Mass")) == ((0, 0, 1), UPRIGHT, 2)
    assert interaction.get_prim_debug_data("/World/ground") == {}


def test_profile_statistics_come_after_each_step(needs, ball):
    needs("subscribe_profile_stats_events")
    seen = []
    with benchmarks.subscribe_profile_stats_events(lambda stats: seen.append({s.zone_name: s.ms for s in stats})):
        run(2)
    run(1)
    assert [zones["Simulation"] > 0 for zones in seen] == [True, True]
