"""The tensors, clones, resets and snapshots of mechanisms, and what they refuse."""

import re
from contextlib import nullcontext

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ovphysx import PhysX, PhysXError, PhysXWarning, State, TensorType, WorldStatus
from ovphysx.usd import describe
from ovphysx.usd.importing import import_mjcf
from ovphysx.usd.stage_ids import steps_per_second
from tests.api.helpers import assert_same_bits, refused
from tests.mechanisms.bench import BENCH, DT, benches, bind, drive, observe, read
from tests.mechanisms.models import arm, tendon
from tests.mechanisms.twins import written
from tests.scenes import author

pytestmark = pytest.mark.filterwarnings("error::ovphysx.PhysXWarning")


def test_columns_are_in_the_order_of_the_file():
    physx = benches(3)
    control, sensors = bind(physx, "ACTUATOR_CONTROL"), bind(physx, "SENSOR_DATA")
    assert (control.shape, sensors.shape) == ((3, 5), (3, 10))
    assert control.actuator_names == ["servo", "motor", "winch", "muscle", "magnet"]
    assert sensors.sensor_slices["load"] == slice(5, 8)
    assert bind(physx, "ARTICULATION_SPATIAL_TENDON_STIFFNESS").spatial_tendon_names == ["cord"]


def test_the_manual_lists_every_type_as_it_is():
    manual = (BENCH.parents[2] / "docs/reference/tensor-types.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (\d+) \| ([WA],[UnET][,\d]*) \| ([\w, ]+) \|", manual, re.MULTILINE)
    kinds = {kind for kind in TensorType if re.match("ACT|SENS|EQ|.*TENDON", kind.name)}
    assert {TensorType(int(row[1])) for row in rows} == kinds
    physx, sizes = benches(2), {"W": 2, "A": 2, "U": 5, "n": 10, "E": 2, "T": 1}
    for name, value, shape, access in rows:
        binding = bind(physx, TensorType(int(value)).name)
        assert binding.tensor_type.name.endswith(name)
        assert binding.shape == tuple(int(sizes.get(size, size)) for size in shape.split(","))
        for call, arguments in {"write": [binding.read()], "view": []}.items():
            with nullcontext() if call in access else pytest.raises(PhysXError):
                getattr(binding, call)(*arguments)


@pytest.mark.parametrize("count", [2, 9, 70])
def test_a_world_has_the_same_bits_in_any_batch(count):
    assert_same_bits(observe(drive(benches(count), 80), "/bench"), observe(drive(benches(1), 80)))


def test_a_clone_that_is_moved_and_turned_does_the_same_in_its_own_frame():
    physx = benches(1)
    physx.clone("/bench", ["/bench_1"], [[500, -300, 0, *Rotation.from_euler("z", 1).as_quat()]])
    bind(physx, "ACTUATOR_CONTROL").write(np.full((2, 5), 0.5))
    physx.step_n_sync(50, DT)
    np.testing.assert_allclose(*read(physx, "SENSOR_DATA"), atol=2e-3)
    physx.reset_worlds([0, 1], keyframe="raised")
    physx.step_n_sync(50, DT)
    np.testing.assert_allclose(*read(physx, "SENSOR_DATA"), atol=2e-3)


def test_a_control_written_through_a_view_acts():
    physx, other = benches(2), drive(benches(2), 20)
    bind(physx, "ACTUATOR_CONTROL").view()[...] = read(other, "ACTUATOR_CONTROL")
    physx.step_n_sync(20, DT)
    assert_same_bits(observe(physx), observe(other))


@pytest.mark.parametrize(
    ("name", "value", "force"),
    [("GAIN", [3, 0, 0], 1.5), ("BIAS", [2, 0, 0], 2.5), ("CONTROL_RANGE", [0, 0.2], 0.2), ("FORCE_RANGE", [1, 2], 1)],
)
def test_an_actuators_parameters_differ_by_world(name, value, force):
    physx = benches(2)
    values = read(physx, f"ACTUATOR_{name}")
    values[1, 1] = value
    bind(physx, f"ACTUATOR_{name}").write(values)
    bind(physx, "ACTUATOR_CONTROL").write(np.full((2, 5), 0.5))
    physx.step_sync(DT)
    assert read(physx, "ACTUATOR_FORCE")[:, 1] == pytest.approx([0.5, force])


def test_a_servo_follows_whichever_was_written_last_of_its_control_and_its_joints_target():
    physx = benches(1)
    control, target = bind(physx, "ACTUATOR_CONTROL"), bind(physx, "ARTICULATION_DOF_POSITION_TARGET")
    for binding, values, goal in (
        (control, [-5, 0, 0, 0, 0], -1),
        (target, [-0.3, 0], -0.3),
        (control, 5 * [0.1], 0.1),
    ):
        binding.write([values])
        physx.step_n_sync(3, DT)
        assert target.read()[0, 0] == pytest.approx(goal)


def test_a_delayed_control_comes_that_many_steps_late():
    physx, forces = benches(2), []
    bind(physx, "ACTUATOR_DELAY").write([5 * [0], 5 * [3]])
    physx.step_sync(DT)
    for step in range(1, 9):
        bind(physx, "ACTUATOR_CONTROL").write(np.full((2, 5), step / 10))
        physx.step_sync(DT)
        forces.append(read(physx, "ACTUATOR_ACTIVATION")[:, 2])
    prompt, late = np.transpose(forces)
    np.testing.assert_array_equal(late, [0, 0, 0, *prompt[:-3]])


def test_a_reset_world_starts_as_it_was_loaded_and_the_others_go_on():
    physx, fresh, untouched = drive(benches(2), 40, 1), benches(2), drive(benches(2), 40, 1)
    physx.reset_worlds([1])
    for each in (physx, fresh, untouched):
        drive(each, 40)
    assert_same_bits(observe(physx, "/bench_1"), observe(fresh, "/bench_1"))
    assert_same_bits(observe(physx, "/bench"), observe(untouched, "/bench"))


def with_written_properties(physx):
    for name, value in {
        "ACTUATOR_DELAY": 2,
        "ARTICULATION_DOF_DELAY": 3,
        "ARTICULATION_FIXED_TENDON_DAMPING": 0.1,
    }.items():
        bind(physx, name).write(np.full(bind(physx, name).shape, value))
    bind(physx, "ARTICULATION_DOF_MOTOR_CURVE").write(np.full((2, 2, 2), 2.0))
    bind(physx, "EQUALITY_ACTIVE").write([[1, 0], [0, 1]])
    return drive(drive(physx, 30, 1), 1, 2)


def test_a_saved_state_goes_on_with_the_same_bits(tmp_path):
    physx, other = with_written_properties(benches(2)), benches(2)
    physx.capture_state().save(tmp_path / "state.npz")
    other.restore_state(State.load(tmp_path / "state.npz"))
    for steps in (0, 1, 30):
        for each in (physx, other) if steps else ():
            each.step_n_sync(steps, DT)
        assert_same_bits(observe(other), observe(physx))


def test_the_sample_with_mechanisms_opens_and_goes_on():
    """Never write it again. It was taken after `with_written_properties`."""
    physx, expected = benches(2), with_written_properties(benches(2))
    physx.restore_state(State.load(BENCH.with_suffix(".npz")))
    for name in ("ACTUATOR_CONTROL", "ACTUATOR_DELAY", "EQUALITY_ACTIVE", "ARTICULATION_DOF_MOTOR_CURVE"):
        assert_same_bits(read(physx, name), read(expected, name))
    for each in (physx, expected):
        each.step_n_sync(10, DT)
    np.testing.assert_allclose(read(physx, "ACTUATOR_ACTIVATION"), read(expected, "ACTUATOR_ACTIVATION"), atol=1e-4)
    np.testing.assert_allclose(read(physx, "RIGID_BODY_POSE"), read(expected, "RIGID_BODY_POSE"), atol=2e-3)


def test_a_growing_scene_keeps_the_state_of_its_mechanisms():
    physx, still = with_written_properties(benches(2)), with_written_properties(benches(2))
    physx.clone("/bench", ["/more"])
    for each in (physx, still):
        each.step_n_sync(20, DT)
    assert_same_bits(observe(physx), observe(still))


def test_an_edit_of_the_stage_reaches_a_tendon():
    physx = PhysX(device="cpu")
    stage = import_mjcf(BENCH)
    physx.add_usd(stage)
    drive(physx, 5).track_changes = True
    controls = read(physx, "ACTUATOR_CONTROL")
    cord = next(prim for prim in stage.Traverse() if prim.GetTypeName() == "MjcTendon" and prim.GetName() == "cord")
    cord.GetAttribute("mjc:stiffness").Set(70.0)
    physx.step_sync(DT)
    assert read(physx, "ARTICULATION_SPATIAL_TENDON_STIFFNESS").tolist() == [[70]]
    assert_same_bits(read(physx, "ACTUATOR_CONTROL"), controls)


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("ACTUATOR_CONTROL", np.zeros((2, 4)), r"\(2, 5\)"),
        ("ACTUATOR_FORCE", np.zeros((2, 5)), "read-only"),
        ("SENSOR_DATA", np.zeros((2, 10)), "read-only"),
        ("ACTUATOR_DELAY", np.full((2, 5), 33), "32"),
        ("ACTUATOR_CONTROL_RANGE", np.full((2, 5, 2), [1.0, 0]), "lower"),
        ("ARTICULATION_FIXED_TENDON_STIFFNESS", np.full((2, 1), -1.0), "negative"),
    ],
)
def test_bad_values_are_refused_and_change_nothing(name, values, cause):
    physx = drive(benches(2), 3)
    before = read(physx, name)
    with pytest.raises(PhysXError, match=cause):
        bind(physx, name).write(values)
    assert_same_bits(read(physx, name), before)


@pytest.mark.parametrize("actuator", range(5))
def test_a_control_that_is_not_finite_flags_its_world_alone(actuator):
    physx = benches(2)
    bind(physx, "ACTUATOR_CONTROL").write([np.zeros(5), np.where(np.arange(5) == actuator, np.nan, 0)])
    with pytest.warns(PhysXWarning, match="world 1 turned non-finite"):
        physx.step_sync(DT)
    assert physx.world_status().tolist() == [0, WorldStatus.NON_FINITE]


def test_an_edit_that_removes_an_actuator_keeps_the_state_of_the_others():
    physx, stage = PhysX(device="cpu"), import_mjcf(BENCH)
    physx.add_usd(stage)
    drive(physx, 5).track_changes = True
    bind(physx, "EQUALITY_ACTIVE").write([[0, 1]])
    bind(physx, "ARTICULATION_FIXED_TENDON_DAMPING").write([[0.5]])
    before = {name: read(physx, f"ACTUATOR_{name}") for name in ("CONTROL", "ACTIVATION")}
    for path in ("/bench/actuators/motor", "/bench/keyframes"):
        stage.RemovePrim(path)
    physx.flush_changes()
    for name, values in before.items():
        assert_same_bits(read(physx, f"ACTUATOR_{name}"), np.delete(values, 1, axis=1))
    assert read(physx, "EQUALITY_ACTIVE").tolist() == [[0, 1]]
    assert read(physx, "ARTICULATION_FIXED_TENDON_DAMPING").tolist() == [[0.5]]


def test_an_unknown_keyframe_is_refused():
    physx = drive(benches(2), 3)
    with refused(physx, "lowered.*raised"):
        physx.reset_worlds([0], keyframe="lowered")


def test_a_tendon_on_a_missing_joint_is_refused_in_mjcf_and_in_usd(tmp_path):
    physx = benches(1)
    with refused(physx, "knee", Exception):
        physx.add_usd(written(tmp_path, tendon('<fixed><joint joint="knee" coef="1"/></fixed>', arm)))
    stage = import_mjcf(BENCH)
    rope = next(prim for prim in stage.Traverse() if prim.GetName() == "rope")
    rope.GetRelationship("mjc:path").SetTargets(["/bench/joints/shoulder", "/bench/joints/knee"])
    with refused(physx, "rope.*knee"):
        physx.add_usd(stage, path_prefix="/second")


def test_a_pattern_may_name_a_prim_above_the_actuators():
    physx = PhysX(device="cpu")
    physx.add_usd(BENCH, path_prefix="/World/envs/env_0")
    physx.clone("/World/envs/env_0", ["/World/envs/env_1"])
    for pattern in ("/World", "/World/envs/*"):
        assert bind(physx, "ACTUATOR_CONTROL", pattern).shape == (2, 5)
    assert bind(physx, "ACTUATOR_CONTROL", "/World/envs/env_1").prim_paths == ["/World/envs/env_1/bench"]


def test_mujocos_time_step_on_the_physics_scene_is_its_step_rate():
    stage = import_mjcf(BENCH)
    scene = next(prim for prim in stage.Traverse() if prim.GetTypeName() == "PhysicsScene")
    scene.RemoveProperty("physxScene:timeStepsPerSecond")
    author(scene, {"mjc:option:timestep": 0.01})
    PhysX(device="cpu").add_usd(stage)
    assert describe(stage).steps_per_second == steps_per_second(stage, "") == pytest.approx(100)
