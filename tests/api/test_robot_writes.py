"""What a write to an articulation does, and which are refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ovphysx import PhysXWarning, WorldStatus
from tests.api.helpers import assert_same_bits, both_routes, by_view, by_write, refused
from tests.api.mechanisms import SPACING, arm, chain, workshop
from tests.robots import bind_robots, read_robots
from tests.scenes import DT, ENV, Scene, bind, read, state

IMPOSSIBLE = [
    ("ROOT_POSE", 0, "quaternion"),
    ("DOF_STIFFNESS", -1, "negative"),
    ("DOF_DAMPING", np.inf, "finite"),
    ("DOF_ARMATURE", np.nan, "finite"),
    ("DOF_FRICTION_PROPERTIES", (1, 1, -1), "negative"),
    ("DOF_LIMIT", (1, -1), "limit"),
    ("DOF_LIMIT", (np.nan, 1), "limit"),
    ("DOF_MAX_VELOCITY", np.nan, "NaN"),
    ("DOF_MAX_FORCE", -1, "negative"),
    ("BODY_MASS", 0, "greater than 0"),
    ("BODY_INERTIA", 1, "positive definite"),
    ("BODY_COM_POSE", 0, "quaternion"),
]


def pose_at(*position):
    return np.float32([[*position, 0, 0, 0, 1]])


@both_routes
def test_a_read_after_a_joint_write_is_current(put):
    physx = arm().simulate()
    jacobian = read_robots(physx, "JACOBIAN")
    put(bind_robots(physx, "DOF_POSITION"), (np.pi / 2, 0))
    assert (read_robots(physx, "JACOBIAN") != jacobian).any()
    tip = (SPACING / 2, 0, 1 - 1.5 * SPACING)
    assert_allclose(read_robots(physx, "LINK_POSE")[0, 2, :3], tip, atol=1e-6)
    put(bind_robots(physx, "DOF_VELOCITY"), (2, 0))
    assert_allclose(read(physx, "VELOCITY")[2], (-3 * SPACING, 0, 0, 0, 2, 0), atol=1e-5)


@both_routes
@pytest.mark.parametrize("base", [None, "Fixed", "Revolute"])
def test_a_root_write_carries_every_link(base, put):
    physx = arm(base=base).simulate()
    put(bind_robots(physx, "ROOT_POSE"), pose_at(0, 2, 3))
    assert_allclose(read(physx, "POSE")[:, :3], [(SPACING * index, 2, 3) for index in range(3)], atol=1e-6)


@pytest.mark.parametrize(("links", "base"), [(1, "Revolute"), (3, "Fixed")])
def test_robots_put_in_one_place_stay_finite(links, base):
    scene = Scene(ground=False)
    for index in range(2):
        chain(scene, f"arm_{index}", links, base, (0, index, 1))
    physx = scene.simulate()
    by_write(bind_robots(physx, "ROOT_POSE"), pose_at(0, 0, 1))
    physx.step_n_sync(10, DT)
    assert not physx.world_status().any()


@pytest.mark.parametrize("viewed", [False, True])
@pytest.mark.parametrize("root_first", [False, True])
def test_of_two_routes_to_a_base_the_later_write_wins(root_first, viewed):
    physx = arm(base=None).simulate()
    bindings = [bind(physx, "POSE", f"{ENV}/arm/link_0"), bind_robots(physx, "ROOT_POSE")]
    first, second = bindings[::-1] if root_first else bindings
    view = second.view() if viewed else None
    first.write(pose_at(0, 0, 2))
    if viewed:
        view[...] = pose_at(0, 0, 3)
    else:
        second.write(pose_at(0, 0, 3))
    assert_allclose(read(physx, "POSE")[:, 2], 3, atol=1e-6)


def test_a_joint_write_does_not_undo_a_write_to_the_base():
    physx = arm(base=None).simulate()
    base, joints = bind(physx, "POSE", f"{ENV}/arm/link_0"), bind_robots(physx, "DOF_POSITION")
    base.write(pose_at(0, 0, 2))
    joints.write([[0.5, 0.25]])
    assert_array_equal(read_robots(physx, "ROOT_POSE"), pose_at(0, 0, 2))
    assert joints.read().tolist() == [[0.5, 0.25]]


def test_writing_back_what_is_held_changes_no_bit():
    touched, untouched = workshop().simulate(), workshop().simulate()
    names = ["ROOT_POSE", "ROOT_VELOCITY", "DOF_POSITION", "DOF_VELOCITY", "DOF_LIMIT", "BODY_INERTIA", "REST_OFFSET"]
    bindings = [bind_robots(touched, name) for name in names]
    bindings += [bind(touched, name) for name in ("POSE", "VELOCITY", "DISABLE_SIMULATION")]
    for _ in range(30):
        for binding in bindings:
            binding.write(binding.read())
        touched.step(DT)
    untouched.step_n_sync(30, DT)
    assert_same_bits(state(touched), state(untouched))


@pytest.mark.parametrize(("name", "value", "cause"), IMPOSSIBLE)
def test_an_impossible_value_is_refused_from_the_host(name, value, cause):
    physx = arm().simulate(2)
    binding = bind_robots(physx, name)
    before, values = binding.read(), binding.read()
    values[1] = value
    with refused(physx, f"{name} of /World/envs/env_1/arm .*{cause}"):
        binding.write(values)
    binding.write(values, indices=[0])
    assert_same_bits(binding.read(), before)


@pytest.mark.parametrize(("name", "value"), [case[:2] for case in IMPOSSIBLE])
def test_an_impossible_value_is_put_back_in_a_view(name, value):
    physx = arm().simulate(2)
    binding = bind_robots(physx, name)
    before = binding.read()
    binding.view()[1] = value
    with pytest.warns(PhysXWarning, match="world 1 got an impossible"):
        assert physx.world_status().tolist() == [0, WorldStatus.BAD_INPUT]
    if name != "DOF_FRICTION_PROPERTIES":  # its possible components may be taken
        assert_same_bits(binding.read(), before)


@pytest.mark.parametrize(
    ("name", "link", "cause"),
    [
        ("POSE", "arm/link_1", "follows from"),
        ("POSE", "rod/link_0", "follows from"),
        ("VELOCITY", "snake/link_3", "follows from"),
        ("DISABLE_SIMULATION", "snake/link_0", "must stay 0"),
    ],
)
def test_what_joints_decide_cannot_be_written_to_a_body(name, link, cause):
    physx = workshop().simulate()
    binding = bind(physx, name)
    before, values, row = binding.read(), binding.read(), binding.prim_paths.index(f"{ENV}/{link}")
    values[row] += 1
    with refused(physx, f"{link} .*{cause}"):
        binding.write(values)
    binding.write(values, mask=np.arange(binding.count) != row)
    by_view(binding, values)
    with pytest.warns(PhysXWarning, match="impossible"):
        assert_same_bits(binding.read(), before)


@pytest.mark.parametrize("name", ["ROOT_POSE", "ROOT_VELOCITY", "DOF_POSITION", "DOF_VELOCITY"])
def test_a_nan_freezes_its_world_until_finite_state_is_written(name):
    physx = arm(base=None).simulate(2)
    binding = bind_robots(physx, name)
    finite = binding.read()
    binding.write(np.full(binding.shape, np.nan), indices=[1])
    with pytest.warns(PhysXWarning, match="world 1 turned non-finite"):
        physx.step_sync(DT)
    assert physx.world_status().tolist() == [0, WorldStatus.NON_FINITE]
    binding.write(finite, indices=[1])
    physx.step_sync(DT)
    assert not physx.world_status().any()
    assert np.isfinite(state(physx)).all()


@pytest.mark.parametrize("name", ["DOF_POSITION_TARGET", "DOF_VELOCITY_TARGET", "DOF_ACTUATION_FORCE", "DOF_STIFFNESS"])
def test_a_command_lasts_and_acts_alike_by_either_route(name):
    outcomes = []
    for put in (by_write, by_view, lambda binding, value: None):
        physx = arm().simulate()
        put(bind_robots(physx, name), 0.5)
        physx.step_n_sync(10, DT)
        outcomes.append((state(physx), read_robots(physx, name)))
    (written, kept), (viewed, _), (plain, _) = outcomes
    assert_same_bits(written, viewed)
    assert (written != plain).any()
    assert (kept == 0.5).all()
