"""What programs that were written for NVIDIA's ovphysx 0.4 count on."""

import inspect
import logging
import tomllib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pxr import UsdUtils

import ovphysx
from ovphysx import (
    ContactBinding,
    DeviceType,
    LogLevel,
    PhysX,
    PhysXDeviceError,
    PhysXError,
    PhysXWarning,
    SceneQueryGeometryType,
    SceneQueryMode,
)
from ovphysx.contact_types import ContactEventHeader, ContactPoint, FrictionAnchor
from ovphysx.usd.stage_ids import cached_id, stage_of, uncache
from tests.api.helpers import assert_same_bits, both_routes, resting_box, space
from tests.api.mechanisms import arm, chain, joint
from tests.robots import bind_robots, read_robots
from tests.scenes import DT, ENV, G, Scene, bind, box, state

ROOT = Path(__file__).parents[2]


def test_the_version_is_that_of_the_package():
    assert ovphysx.__version__ == tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]


@pytest.mark.parametrize(
    ("call", "names"),
    [
        (PhysX.add_usd, "usd_path path_prefix"),
        (PhysX.remove_usd, "usd_handle"),
        (PhysX.wait_op, "op_index timeout_ns"),
        (PhysX.step, "dt sim_time"),
        (PhysX.step_n_sync, "n dt current_time"),
        (PhysX.clone, "source_path target_paths parent_transforms"),
        (PhysX.create_contact_binding, "sensor_patterns filter_patterns filters_per_sensor max_contact_data_count"),
        (ContactBinding.read_net_forces, "output"),
        (ContactBinding.read_force_matrix, "output"),
        (ContactBinding.read_contact_data, "contact_forces positions normals separations counts start_indices"),
        (ContactBinding.read_friction_data, "friction_forces friction_points counts start_indices"),
    ],
)
def test_arguments_have_their_names_and_places(call, names):
    assert list(inspect.signature(call).parameters)[1:][: len(names.split())] == names.split()


def test_a_program_may_name_every_argument_and_wait_for_all():
    with PhysX(config=None, device=DeviceType.CPU, active_cuda_gpus="0") as physx:
        handle, _ = physx.add_usd(usd_path=resting_box().stage)
        contacts, forces = physx.create_contact_binding(sensor_patterns=["/**"]), np.zeros((1, 3), np.float32)
        physx.step_n_sync(n=30, dt=DT, current_time=0.0)
        physx.wait_op(op_index=ovphysx.OP_INDEX_ALL)
        contacts.read_net_forces(output=forces)
        assert_allclose(forces, [[0, 0, G]], atol=1e-2)
        physx.wait_op(physx.remove_usd(usd_handle=handle))


@pytest.mark.parametrize("device", [None, 0, 2, np.int32(2), DeviceType.AUTO, " CPU "])
def test_a_device_may_be_none_a_number_or_in_capitals(device, monkeypatch):
    monkeypatch.setattr("ovphysx.devices.has_driver", lambda: False)
    assert PhysX(device=device).device == "cpu"


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        *(({"device": device}, "device must be") for device in (3, -1, True, 1.0)),
        *(({"active_cuda_gpus": gpus}, "active_cuda_gpus must be") for gpus in (0, "a", "0,", "0,-1")),
        ({"device": "cuda:0", "active_cuda_gpus": "1,2"}, "not among active_cuda_gpus"),
    ],
)
def test_a_wrong_choice_of_device_is_refused(choice, cause):
    with pytest.raises(ValueError, match=cause):
        PhysX(**choice)


@pytest.mark.parametrize(
    ("device", "gpus", "taken"),
    [(1, None, 0), ("gpu", "-1", 0), ("gpu", "1", 1), (None, "1, 0", 1), ("cuda:1", "0,1", 1)],
)
def test_a_scene_takes_the_first_of_the_active_gpus(emulated_gpu, monkeypatch, device, gpus, taken):
    monkeypatch.setattr("ovphysx.devices.has_driver", lambda: True)
    assert PhysX(device=device, active_cuda_gpus=gpus).device == f"cuda:{taken}"


def test_a_named_gpu_that_is_missing_does_not_go_unnoticed(emulated_gpu, monkeypatch):
    monkeypatch.setattr("ovphysx.devices.has_driver", lambda: True)
    with pytest.raises(PhysXDeviceError, match="no cuda:7"):
        PhysX(device="gpu", active_cuda_gpus="7")
    with pytest.warns(PhysXWarning, match="no cuda:7.*using the CPU"):
        assert PhysX(active_cuda_gpus="7").device == "cpu"


def test_the_stage_id_finds_the_stage_for_as_long_as_a_scene_has_it():
    first, second = PhysX(device="cpu"), PhysX(device="cpu")
    assert first.get_stage_id() == -1
    stage = first.get_stage(first.add_usd(ROOT / "tutorials/box.usda")[0])
    second.add_usd(stage)
    assert second.get_stage_id() == (number := first.get_stage_id())
    second.release()
    assert stage_of(number) == stage
    first.reset()
    assert first.get_stage_id() == -1
    assert not UsdUtils.StageCache.Get().Contains(stage)


def test_a_stage_that_its_owner_has_cached_stays_there():
    scene = space()
    number = cached_id(scene.stage)
    with scene.simulate() as physx:
        assert physx.get_stage_id() == number
    assert stage_of(number) == scene.stage
    uncache(number)


def test_the_rows_of_the_contact_report_are_the_contact_structs():
    scene = Scene()
    body = scene.body("box", box(0.1), (0, 0, 0.1), material=scene.material(0.3))
    body.AddAppliedSchema("PhysxContactReportAPI")
    physx = scene.simulate()
    physx.step_n_sync(60, DT)
    report = physx.get_contact_report(include_friction_anchors=True)
    header, point, anchor = report["headers"][0], report["points"][1:][0], next(iter(report["anchors"]))
    assert list(map(type, (header, point, anchor))) == [ContactEventHeader, ContactPoint, FrictionAnchor]
    assert (header.stageId, header.protoIndex0, header.protoIndex1) == (physx.get_stage_id(), -1, -1)
    assert [point.material0, point.material1] == ["/World/material_2", "/World/material_1"]
    assert (point.faceIndex0, point.normal[2]) == (-1, 1)


def test_a_binding_of_rigid_bodies_has_no_degrees_of_freedom_and_a_robot_no_tendons():
    physx = arm().simulate()
    joints = bind_robots(physx, "DOF_POSITION")
    assert (bind(physx, "POSE").dof_count, joints.fixed_tendon_count, joints.spatial_tendon_count) == (0, 0, 0)


@both_routes
@pytest.mark.parametrize(("base", "as_body"), [("Fixed", False), ("Fixed", True), ("Revolute", False)])
def test_a_fixed_base_accepts_a_velocity_and_stays_at_rest(base, as_body, put):
    pushed, untouched = arm(base=base).simulate(2), arm(base=base).simulate(2)
    binding = bind(pushed, "VELOCITY", "/**/link_0") if as_body else bind_robots(pushed, "ROOT_VELOCITY")
    for _ in range(3):
        put(binding, np.arange(1, 7))
        pushed.step(DT)
        untouched.step(DT)
    put(binding, 1)
    assert not binding.read().any()
    assert not pushed.world_status().any()
    assert_same_bits(state(pushed), state(untouched))


def test_one_write_of_root_velocities_serves_fixed_and_floating_robots():
    scene = arm()
    chain(scene, "snake", 3, None, (0, 2, 1))
    binding = bind_robots(scene.simulate(), "ROOT_VELOCITY")
    binding.write(np.ones((2, 6)))
    assert binding.read().tolist() == [6 * [0], 6 * [1]]


@pytest.mark.parametrize("base", ["Fixed", None])
def test_the_root_has_no_incoming_joint_force(base):
    physx = arm(base=base).simulate()
    bind(physx, "FORCE").write([[0, 0, 0], [0, 0, 0], [5, 0, 0]])
    physx.step(DT)
    assert read_robots(physx, "LINK_INCOMING_JOINT_FORCE")[0].any(axis=1).tolist() == [False, True, True]


def test_names_that_repeat_are_numbered_and_each_finds_its_own_column():
    scene = Scene()
    (palm,) = chain(scene, "hand", links=1)
    fingers = ["a/tip", "b/tip", "c/tip_0", "d/tip"]
    for place, path in enumerate(fingers, 1):
        tip = scene.body(f"hand/{path}", box(0.02), (0, place, 1))
        joint(scene, f"hand/{path[0]}/knuckle", "Spherical" if place == 4 else "Revolute", palm, tip, (0, place, 1))
    physx = scene.simulate(2)
    angles = bind_robots(physx, "DOF_POSITION")
    assert angles.body_names == ["link_0", "tip", "tip_1", "tip_0", "tip_2"]
    assert angles.joint_names == ["knuckle", "knuckle_0", "knuckle_1", "knuckle_2"]
    assert angles.dof_names == ["knuckle", "knuckle_0", "knuckle_1", "knuckle_2:0", "knuckle_2:1", "knuckle_2:2"]
    angles.view()[:, angles.dof_names.index("knuckle_0")] = 1
    poses = bind(physx, "POSE", f"{ENV}/**")
    assert [path for path, pose in zip(poses.prim_paths, poses.read(), strict=True) if pose[4]] == [f"{ENV}/hand/b/tip"]


def loaded_pads(kind, pads=3):
    """Boxes of 1, 2 and 3 kg on pads. The first box is on the first pad, and the other two have changed places."""
    scene = Scene(ground=False)
    for index in range(pads):
        if kind == "static":
            scene.collider(f"pad_{index}", box(0.1), (index, 0, 0))
        elif kind == "shared":
            for part in (-1, 1):
                scene.collider(f"/World/pad_{index}/half_{part + 1}", box(0.05, 0.1, 0.1), (index + part / 20, 0, 0))
        else:
            scene.body(f"pad_{index}", box(0.1), (index, 0, 0), kinematic=True)
    for index, place in enumerate([0, 2, 1]):
        scene.body(f"box_{index}", box(0.1), (place, 0, 0.2), mass=index + 1)
    return scene


def weights_on(physx, pattern):
    contacts = physx.create_contact_binding(["/World/envs/*/box_*"], [pattern], 1, 100)
    physx.step_n_sync(30, DT)
    return contacts, contacts.read_force_matrix()[:, 0, 2] / G


@pytest.mark.parametrize("worlds", [1, 3])
@pytest.mark.parametrize("kind", ["static", "shared", "bodies"])
def test_a_wildcard_filter_pairs_each_sensor_with_the_match_of_its_rank(kind, worlds):
    contacts, weights = weights_on(loaded_pads(kind).simulate(worlds), "/World/pad_*")
    assert_allclose(weights, worlds * [1, 0, 0], atol=1e-2)
    homes = ["/World" if kind == "shared" else f"/World/envs/env_{world}" for world in range(worlds)]
    assert contacts.filter_paths == [[f"{home}/pad_{index}"] for home in homes for index in range(3)]
    counts, starts = np.zeros((2, 3 * worlds, 1), np.int32)
    contacts.read_friction_data(*np.zeros((2, 100, 3), np.float32), counts, starts)
    assert (counts[:, 0] > 0).tolist() == worlds * [True, False, False]


@pytest.mark.parametrize(("pads", "pattern"), [(4, "/World/pad_*"), (3, "/World/**/pad_*")])
def test_a_filter_adds_up_its_matches_if_they_are_not_as_many_or_it_says_so(pads, pattern):
    assert_allclose(weights_on(loaded_pads("static", pads).simulate(), pattern)[1], [1, 2, 3], atol=1e-2)


def test_a_filter_of_the_sensors_themselves_means_any_of_them():
    scene = Scene()
    for level in range(2):
        scene.body(f"box_{level}", box(0.1), (0, 0, 0.1 + 0.2 * level))
    assert_allclose(weights_on(scene.simulate(), "/World/envs/*/box_*")[1], [-1, 1], atol=1e-2)


def test_an_overlap_is_at_the_origin_unless_placed_and_has_no_closest_hit():
    physx = space("a", "b", "c").simulate()
    assert len(physx.overlap(SceneQueryGeometryType.SPHERE, SceneQueryMode.CLOSEST, radius=1)) == 2
    assert len(physx.overlap(SceneQueryGeometryType.BOX, SceneQueryMode.ANY, half_extent=(1, 1, 1))) == 1


@pytest.fixture
def complain():
    physx = space().simulate()
    yield lambda: physx.create_contact_binding("/nothing")
    ovphysx.set_log_level(LogLevel.WARNING)
    ovphysx.enable_default_log_output()
    ovphysx.disable_python_logging()


def test_warnings_may_go_to_a_logger_instead(complain, caplog):
    ovphysx.enable_python_logging("physics")
    with pytest.warns(PhysXWarning):
        complain()
    ovphysx.enable_default_log_output(False)
    complain()
    ovphysx.disable_python_logging()
    complain()
    assert [record[:2] for record in caplog.record_tuples] == 2 * [("physics", logging.WARNING)]
    assert "/nothing" in caplog.messages[0]


def test_the_log_level_silences_warnings(complain):
    ovphysx.set_log_level(LogLevel.ERROR)
    with pytest.raises(PhysXError, match="level must be"):
        ovphysx.set_log_level(5)
    assert ovphysx.get_log_level() == LogLevel.ERROR
    complain()
    ovphysx.set_log_level(LogLevel.INFO)
    with pytest.warns(PhysXWarning):
        complain()
