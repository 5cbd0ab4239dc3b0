"""A wrong argument raises a PhysXError that names the cause, and changes nothing."""

import numpy as np
import pytest

from ovphysx import PhysX, PhysXConfig, PhysXError, PhysXWarning, TensorType, WorldStatus
from tests.api.helpers import assert_same_bits, env, everything, placed_at, refused, space
from tests.scenes import DT, ENV, bind, box, read, state

NAN, INF = float("nan"), float("inf")
IMPOSSIBLE = [
    ("MASS", 0),
    ("MASS", -1),
    ("MASS", NAN),
    ("MASS", INF),
    ("INERTIA", [1, 0, 0, 0, -1, 0, 0, 0, 1]),
    ("INERTIA", [1, 2, 0, 2, 1, 0, 0, 0, 1]),
    ("INERTIA", [1, 0.5, 0, 0, 1, 0, 0, 0, 1]),
    ("INERTIA", 0),
    ("INERTIA", NAN),
    ("COM_POSE", [1, 0, 0, 0, 0, 0, 0]),
    ("COM_POSE", [INF, 0, 0, 0, 0, 0, 1]),
    ("POSE", [1, 2, 3, 0, 0, 0, 0]),
    ("SHAPE_FRICTION_AND_RESTITUTION", [-0.1, 0.5, 0]),
    ("SHAPE_FRICTION_AND_RESTITUTION", [0.5, NAN, 0]),
    ("SHAPE_FRICTION_AND_RESTITUTION", [0.5, 0.5, 1.5]),
    ("CONTACT_OFFSET", -0.01),
    ("REST_OFFSET", NAN),
    ("SHAPE_SCALE", [2, 0, 2]),
    ("SHAPE_SCALE", [2, 2, -1]),
    ("SHAPE_SCALE", [NAN, 2, 2]),
    ("SHAPE_SCALE", INF),
    ("SURFACE_VELOCITY", [1, NAN, 0, 0, 0, 0]),
    ("SURFACE_VELOCITY", [1, 0, 0, 0, 0, INF]),
]


@pytest.fixture
def physx():
    scene = space()
    scene.body("paddle", box(0.1), (0, 5, 0), kinematic=True)
    with scene.simulate(3) as physx:
        bind(physx, "VELOCITY", "/ball").write(np.ones((3, 6)))
        yield physx


@pytest.mark.parametrize(("name", "value"), IMPOSSIBLE)
def test_an_impossible_value_is_refused_with_its_prim(physx, name, value):
    binding = bind(physx, name, "/ball")
    values = binding.read() * np.float32(1.5)
    values[1] = value
    with refused(physx, f"{name} of {env(1)}/ball"):
        binding.write(values)


@pytest.mark.parametrize(
    ("name", "value", "body"),
    [(*case, "/ball") for case in IMPOSSIBLE] + [("POSE", NAN, "/paddle"), ("VELOCITY", INF, "/paddle")],
)
def test_an_impossible_value_in_a_view_is_put_back_and_flags_its_world(physx, name, value, body):
    before = everything(physx)
    bind(physx, name, body).view()[1] = value
    with pytest.warns(PhysXWarning, match="world 1 got an impossible value"):
        assert physx.world_status().tolist() == [0, WorldStatus.BAD_INPUT, 0]
    assert everything(physx) | {"status": None} == before | {"status": None}
    physx.step(DT)
    assert_same_bits(state(physx)[2:4], state(physx)[:2])
    physx.reset_worlds([1])
    assert physx.world_status().tolist() == [0, 0, 0]


def test_a_skipped_value_does_not_take_the_possible_ones_with_it(physx):
    pose, velocity, mass = (bind(physx, name, "/ball").view() for name in ("POSE", "VELOCITY", "MASS"))
    pose[0], velocity[0], mass[:] = 0, 2, (3, -1, 4)
    with pytest.warns(PhysXWarning, match="worlds 0, 1 got"):
        physx.step(DT)
    assert (velocity[0, 0], mass.tolist()) == (2, [3, 1, 4])


@pytest.mark.parametrize("name", ["POSE", "VELOCITY"])
def test_a_kinematic_body_cannot_be_given_a_nan(physx, name):
    binding = bind(physx, name)
    with refused(physx, "paddle.*finite"):
        binding.write(np.full(binding.shape, NAN))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"tensor": np.ones((2, 6)), "indices": [0, 1]}, r"\(2, 6\).*\(6, 6\)"),
        ({"tensor": np.ones(36)}, r"\(36,\)"),
        ({"tensor": np.ones(6)}, r"\(6,\)"),
        ({"indices": [0, 6]}, "indices holds 6"),
        ({"indices": [-1]}, "indices holds -1"),
        ({"indices": np.array([2**63], np.uint64)}, f"indices holds {2**63}"),
        ({"indices": [0.5]}, "indices must be integers"),
        ({"indices": [True] * 6}, "indices must be integers"),
        ({"indices": [[0]]}, "indices must have one dimension"),
        ({"mask": [True]}, r"mask has shape \(1,\)"),
    ],
)
def test_a_wrong_shape_or_index_is_refused(physx, arguments, cause):
    with refused(physx, cause):
        bind(physx, "VELOCITY").write(**{"tensor": np.zeros((6, 6))} | arguments)


@pytest.mark.parametrize("dt", [-DT, NAN, INF, 1e-40, 1e30, "0.01", None, True, [DT], np.ones(2), 1j])
def test_a_wrong_step_size_is_refused(physx, dt):
    for step in (physx.step, physx.step_sync, lambda dt: physx.step_n_sync(2, dt)):
        with refused(physx, "dt"):
            step(dt)


CALLS = [
    ("step_n_sync", (-1, DT), "n must"),
    ("step_n_sync", (1.5, DT), "n must"),
    ("step", (DT, NAN), "time"),
    ("wait_op", (10**6,), "op 1000000"),
    ("wait_all", (-1,), "timeout_ns"),
    ("reset_worlds", ([0, 3],), "worlds holds 3"),
    ("reset_worlds", ([True, False],), "worlds has shape"),
    ("reset_worlds", ([0.0],), "worlds must be integers"),
    ("reset_worlds", (None,), "worlds"),
    ("create_tensor_binding", (), "exactly one"),
    ("create_tensor_binding", ("/**", [ENV]), "exactly one"),
    ("create_tensor_binding", (None, ENV), "prim_paths must be a list"),
    ("create_tensor_binding", (None, [f"{ENV}/bal"]), "/bal"),
    ("create_tensor_binding", (None, [f"{ENV}/ball"] * 2), "twice"),
    ("create_tensor_binding", ("/**", None, 86), "86"),
    ("create_tensor_binding", ("/**", None, "POSE"), "POSE"),
    ("create_tensor_binding", (None, [f"{ENV}/ball"], TensorType.ARTICULATION_ROOT_POSE), "/ball.*articulation"),
    ("remove_usd", (7,), "handle 7"),
    ("add_usd", (3,), "3|int"),
    ("add_usd", ("scene.usda", "relative"), "path_prefix"),
    ("clone", ("/World/nothing", ["/x"]), "/World/nothing"),
    ("clone", ("World", ["/x"]), "source_path"),
    ("clone", (f"{ENV}/ball/shape", ["/x"]), "part of a rigid body"),
    ("clone", ("/World/envs", ["/x"]), "spans several worlds"),
    ("clone", (ENV, "/x"), "target_paths must be a list"),
    ("clone", (ENV, ["/x", "/x"]), "/x twice"),
    ("clone", (ENV, ["/x", "/x/y"]), "/x/y"),
    ("clone", (ENV, ["/x", "/y*"]), r"/y\*"),
    ("clone", (ENV, ["/x", env(2)]), f"{env(2)} is already in use"),
    ("clone", (ENV, ["/World"]), "/World is already in use"),
    ("clone", (ENV, [f"{env(1)}/ball/shape"]), "already in use"),
    ("clone", (ENV, [f"{ENV}/inner"]), "inside the source"),
    ("clone", (ENV, ["/x"], np.zeros((2, 7))), r"parent_transforms has shape \(2, 7\)"),
    ("clone", (ENV, ["/x"], np.zeros((1, 7))), r"parent_transforms\[0\]"),
    ("clone", (ENV, ["/x"], placed_at([(NAN, 0, 0)])), r"parent_transforms\[0\]"),
    ("assign_worlds", ([ENV, "/nothing"],), "/nothing"),
    ("assign_worlds", ([ENV, "/World"],), "contains it"),
]


@pytest.mark.parametrize(("method", "arguments", "cause"), CALLS)
def test_a_wrong_argument_is_refused(physx, method, arguments, cause):
    with refused(physx, cause):
        getattr(physx, method)(*arguments)


@pytest.mark.parametrize("env_ids", [[-1], [2**40], [1, 2], [1.0], 1])
def test_wrong_env_ids_are_refused(physx, env_ids):
    with refused(physx, "env_ids"):
        physx.clone(ENV, ["/x"], env_ids=env_ids)


def test_a_missing_file_is_refused(physx, tmp_path):
    with refused(physx, r"absent\.usda", FileNotFoundError):
        physx.add_usd(tmp_path / "absent.usda")


def test_prims_cannot_be_loaded_twice_at_one_path(physx):
    with refused(physx, f"{ENV}/ball is already loaded"):
        physx.add_usd(space().stage)


def test_strict_loading_makes_an_error_of_a_warning():
    scene = space()
    other = space("/other")
    other.physics.GetAttribute("physics:gravityDirection").Set((0, 0, -1))
    other.physics.GetAttribute("physics:gravityMagnitude").Set(5)
    physx = scene.simulate(strict=True)
    with refused(physx, "gravity"):
        physx.add_usd(other.stage)
    lenient = scene.simulate()
    with pytest.warns(PhysXWarning, match="gravity"):
        lenient.add_usd(other.stage)
    lenient.step(DT)
    assert read(lenient, "VELOCITY").tolist() == [[0] * 6] * 2


@pytest.mark.parametrize("setting", ["num_threads", "substeps", "contacts_per_world"])
@pytest.mark.parametrize("value", [0, -1, 1.5, True, "2", 2**40])
def test_a_wrong_setting_is_refused(setting, value):
    with pytest.raises(PhysXError, match=setting):
        PhysXConfig(**{setting: value})


@pytest.mark.parametrize("device", ["tpu", "cuda:x", "cuda:-1", "", 3])
def test_a_wrong_device_is_refused(device):
    with pytest.raises(PhysXError, match="device"):
        PhysX(device=device)


def test_a_device_in_place_of_the_config_is_refused():
    with pytest.raises(PhysXError, match="device="):
        PhysX("cpu")


def test_a_simd_width_that_the_processor_lacks_is_refused(monkeypatch):
    monkeypatch.setenv("OVPHYSX_LANES", "3")
    with pytest.raises(PhysXError, match="OVPHYSX_LANES"):
        PhysX(device="cpu")


def test_the_cpu_has_no_stream(physx):
    with refused(physx, "stream"):
        physx.stream = 1
    assert (physx.device, physx.stream) == ("cpu", None)
