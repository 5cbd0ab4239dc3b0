"""Which contacts a binding and the report give, in what order, and what they refuse."""

import numpy as np
import pytest
import torch

from ovphysx import ContactEventType, PhysXError, PhysXWarning
from tests.api.helpers import assert_same_bits, env, placed_at, refused
from tests.scenes import DT, ENV, G, Scene, author, bind, box, jumble, sphere, state


def stack(worlds=1, places=None, steps=120, **config):
    """Sensed from the start."""
    scene = Scene()
    scene.body("lower", box(0.1), (0, 0, 0.1), mass=2)
    scene.body("upper", box(0.08), (0, 0, 0.28))
    physx = scene.simulate(worlds, places, **config)
    physx.create_contact_binding("/**")
    physx.step_n_sync(steps, DT)
    return physx


def weights(forces):
    """The upward part, in kilograms."""
    return np.round(np.asarray(forces, float)[..., 2] / G, 2).tolist()


def buffers(rows, cells):
    return *(np.zeros((rows, width), np.float32) for width in (1, 3, 3, 1)), *np.zeros((2, *cells), np.uint32)


def test_sensors_come_pattern_by_pattern_with_their_own_filters():
    filters = ["/**/lower", "/World/ground", "/**/upper", "/**", "/**/lower", "/**/lower/shape"]
    sensor = stack(2).create_contact_binding(["/**/upper", "/**/lower", f"{ENV}/upper"], filters, 2)
    assert (sensor.sensor_count, sensor.filter_count) == (5, 2)
    assert sensor.sensor_paths[1:3] == [f"{env(1)}/upper", f"{ENV}/lower"]
    assert sensor.filter_paths[1:3] == [[f"{env(1)}/lower", "/World/ground"], [f"{ENV}/upper", "/**"]]
    assert weights(sensor.read_force_matrix()) == [[1, 0], [1, 0], [-1, 2], [-1, 2], [1, 1]]


def test_a_static_collider_matches_through_a_prim_above_it_and_a_kinematic_body_senses():
    scene = Scene(ground=False)
    scene.collider("/World/room/floor", box(0.5), (0, 0, -0.5))
    scene.body("/World/scale", box(0.5), (2, 0, -0.5), kinematic=True)
    scene.body("a", sphere(0.1), (0, 0, 0.1))
    scene.body("b", sphere(0.1), (2, 0, 0.1), mass=3)
    physx = scene.simulate(3)
    sensor = physx.create_contact_binding([f"{ENV}/a", "/World/scale"], "/World/room")
    physx.step_n_sync(60, DT)
    assert (weights(sensor.read_force_matrix()), weights(sensor.read_net_forces())) == ([[1], [0]], [1, -3])


def test_forces_are_gone_after_a_reset_or_a_teleport_and_stay_in_a_held_world():
    physx = stack(4)
    sensor, pose = physx.create_contact_binding("/**/upper"), bind(physx, "POSE", "/**/lower")
    physx.reset_worlds([1])
    pose.write(np.tile([5, 0, 0.1, 0, 0, 0, 1], (4, 1)), indices=[2])
    assert weights(sensor.read_net_forces()) == [1, 0, 0, 1]
    physx.step(DT, worlds=[0, 2])
    assert weights(sensor.read_net_forces()) == [1, 0, 0, 1]


def test_a_binding_made_late_gives_the_last_substeps_forces():
    physx = stack()
    physx.clone(ENV, [env(1)])
    sensor = physx.create_contact_binding("/**/lower", "/World/ground")
    sensor.read_contact_data(*(data := buffers(4, (2, 1))))
    assert (weights(sensor.read_force_matrix()), data[4].tolist()) == ([[3], [0]], [[4], [0]])


def test_points_are_in_the_world_frame_and_normals_push_the_sensor():
    physx = stack(2, placed_at([(100, 0, 0)]))
    physx.create_contact_binding("/**/lower", "/**/upper").read_contact_data(*(data := buffers(8, (2, 1))))
    assert data[1].reshape(2, 4, 3).mean(axis=1) == pytest.approx(np.array([(0, 0, 0.2), (100, 0, 0.2)]), abs=1e-3)
    assert data[2] == pytest.approx(np.array(8 * [(0, 0, -1)]), abs=1e-3)


def test_sensing_changes_no_motion_and_is_the_same_in_any_batch_and_storage():
    unsensed, sensed = jumble(100, columns=5).simulate(), jumble(100, columns=5).simulate()
    crowded = jumble(100, columns=5).simulate(3, contacts_per_world=1)
    alone, together = (physx.create_contact_binding("/**") for physx in (sensed, crowded))
    for _ in range(40):
        crowded.raycast((0, 0, 5), (0, 0, -1), 9)  # its trees are sorted at other times
        for physx in (unsensed, sensed, crowded):
            physx.step(DT)
        assert_same_bits(together.read_net_forces()[200:], alone.read_net_forces())
    assert alone.read_net_forces().any()
    assert_same_bits(state(sensed), state(unsensed))


def test_a_read_fills_and_returns_a_callers_tensor():
    out = torch.ones(3, 2, dtype=torch.float64).T
    assert stack().create_contact_binding("/**").read_net_forces(out) is out
    assert weights(out) == [2, 1]


@pytest.mark.parametrize(("rows", "most", "name"), [(7, 0, "forces"), (20, 7, "max_contact_data_count")])
def test_too_little_room_is_refused_with_the_size_needed(rows, most, name):
    sensor, data = stack().create_contact_binding("/**/lower", "/**", 1, most), buffers(rows, (1, 1))
    with pytest.raises(ValueError, match=f"{name} has room for 7 contact points, but 8 are needed"):
        sensor.read_contact_data(*data)
    assert not any(buffer.any() for buffer in data)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda p: p.create_contact_binding(None), "sensor_patterns"),
        (lambda p: p.create_contact_binding("lower"), "malformed"),
        (lambda p: p.create_contact_binding("/**", ["/a", "/b", "/c"], 2), "filter_patterns has 3"),
        (lambda p: p.create_contact_binding("/**", None, 1), "filter_patterns has 0"),
        (lambda p: p.create_contact_binding("/**").read_net_forces(np.zeros((3, 3))), "output has shape"),
        (lambda p: p.create_contact_binding("/**").read_net_forces(np.zeros((2, 3), int)), "real numbers"),
        (lambda p: p.create_contact_binding("/**").read_contact_data(*buffers(9, (2, 0))), "has none"),
        (lambda p: p.create_contact_binding("/**", "/**").read_contact_data(*buffers(99, (1, 1))), "counts has shape"),
    ],
)
def test_bad_arguments_are_refused(call, cause):
    physx = stack(steps=1)
    with refused(physx, cause):
        call(physx)


def test_a_pattern_that_matches_nothing_is_named():
    with pytest.warns(PhysXWarning) as caught:
        sensor = stack(steps=1).create_contact_binding("/World/typo", "/World/other")
    assert ["typo" in str(caught[0].message), "other" in str(caught[1].message)] == [True, True]
    assert sensor.read_force_matrix().shape == (0, 1, 3)


def test_a_binding_ends_with_its_structure_or_when_destroyed():
    physx = stack(steps=1)
    with physx.create_contact_binding("/**") as destroyed:
        outdated = physx.create_contact_binding("/**")
    physx.clone(ENV, [env(1)])
    for binding, cause in ((destroyed, "destroyed"), (outdated, "before clone")):
        with pytest.raises(PhysXError, match=cause):
            binding.read_net_forces()


def reported_box(threshold=0.0):
    scene = Scene()
    body = scene.body("box", box(0.1), (0, 0, 0.15), velocity=(1, 0, 0))
    body.AddAppliedSchema("PhysxContactReportAPI")
    author(body, {"physxContactReport:threshold": threshold})
    scene.body("unreported", box(0.1), (2, 0, 0.1))
    return scene.simulate()


def test_a_pair_is_found_persists_and_is_lost():
    physx, events, impulse = reported_box(), [], np.zeros(3)
    for step in range(70):
        if step == 60:
            bind(physx, "VELOCITY", "/**/box").write([[0, 0, 3, 0, 0, 0]])
        physx.step(DT)
        report = physx.get_contact_report(include_friction_anchors=True)
        assert physx.get_contact_report()["headers"].type.tolist() == report["headers"].type.tolist()
        impulse += report["points"].impulse.sum(axis=0) + report["anchors"].impulse.sum(axis=0)
        for header in report["headers"]:
            assert (header.actor0, header.collider0, header.actor1) == (
                f"{ENV}/box",
                f"{ENV}/box/shape",
                "/World/ground",
            )
            assert header.numContactData == header["numfrictionAnchorsData"] == report["num_points"]
            events.append(header.type)
    found, lost, persist = ContactEventType
    assert events == [found, *(len(events) - 2) * [persist], lost]
    assert impulse == pytest.approx([-1, 0, G * 60 * DT], abs=1e-3)


def test_a_pair_is_lost_once_after_a_reset_or_a_restore():
    physx, events = reported_box(), []
    start = physx.capture_state()
    for go_back in (lambda: physx.reset_worlds([0]), lambda: physx.restore_state(start)):
        for act in (lambda: physx.step_n_sync(30, DT), go_back, lambda: physx.step(DT)):
            act()
            events.append(physx.get_contact_report()["headers"].type.tolist())
    assert events == 2 * [[ContactEventType.FOUND], [ContactEventType.LOST], []]


def test_an_impulse_is_that_of_the_step_that_made_it():
    source, fork = reported_box(), reported_box()
    source.step_n_sync(90, DT)
    fork.restore_state(source.capture_state())
    fork.step(DT / 10, worlds=[False])
    assert fork.get_contact_report()["points"].impulse[:, 2].sum() == pytest.approx(G * DT, rel=1e-3)


def test_a_pair_below_its_threshold_is_not_reported():
    physx, counts = reported_box(threshold=2 * G), []
    for _ in range(60):
        physx.step(DT)
        counts.append(physx.get_contact_report()["num_headers"])
    assert (max(counts), counts[-1]) == (1, 0)
    assert stack().get_contact_report()["num_points"] == 0
