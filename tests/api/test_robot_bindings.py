"""Articulation tensors: their shapes, names, padding and views."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from ovphysx import PhysXError, TensorType
from tests.api.helpers import assert_same_bits, both_routes, env, refused
from tests.api.mechanisms import SPACING, arm, chain, workshop
from tests.robots import bind_robots, read_robots
from tests.scenes import DT, ENV, Scene, bind, read

NAMES = [kind.name.removeprefix("ARTICULATION_") for kind in TensorType if kind.name.startswith("ARTICULATION_")]
READABLE = [name for name in NAMES if name != "LINK_WRENCH"]
LINK_STATE = ["POSE", "VELOCITY", "ACCELERATION"]
ARMS, SNAKES, RODS = (f"/World/envs/*/{name}" for name in ("arm", "snake", "rod"))
DOF_VALUES = {
    "DOF_POSITION": 0.25,
    "DOF_VELOCITY": -1.5,
    "DOF_POSITION_TARGET": 0.5,
    "DOF_VELOCITY_TARGET": 2,
    "DOF_ACTUATION_FORCE": -3,
    "DOF_STIFFNESS": 40,
    "DOF_DAMPING": 0,
    "DOF_LIMIT": (-np.inf, 0.5),
    "DOF_MAX_VELOCITY": np.inf,
    "DOF_MAX_FORCE": 7,
    "DOF_ARMATURE": 0.125,
    "DOF_FRICTION_PROPERTIES": (0.25, 0.5, 1),
}


def test_the_manual_lists_every_articulation_type_as_it_is():
    manual = (Path(__file__).parents[2] / "docs/reference/tensor-types.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (\d+) \| (A,[,\w]*) \| ([\w, ]+) \|", manual, re.MULTILINE)
    assert sorted(row[0] for row in rows) == sorted(NAMES)
    scene = Scene()
    chain(scene, "stick", 1, None)
    chain(scene, "arm", 4, None, (0, 1, 1))
    physx = scene.simulate(2)
    for name, value, shape, access in rows:
        binding = bind_robots(physx, name, "/World/envs/*/stick" if "S" in shape else ARMS)
        sizes = {"A": 2, "L": 4, "6L": 24, "D": 3, "M": 9, "S": 1, "T": 0}
        assert binding.shape == tuple(int(sizes.get(size, size)) for size in shape.split(",")), name
        assert binding.tensor_type == int(value)
        held = binding.read() if "read" in access else np.zeros(binding.shape)
        calls = {"read": binding.read, "write": lambda b=binding, held=held: b.write(held), "view": binding.view}
        for call, attempt in calls.items():
            if call in access.split(", "):
                attempt()
            else:
                with refused(physx, name, BufferError if call == "view" else ValueError):
                    attempt()


@pytest.mark.parametrize(
    ("pattern", "fixed", "links", "joints", "jacobian"),
    [
        (ARMS, True, 3, ["hinge_1", "hinge_2"], (12, 2)),
        (SNAKES, False, 4, ["hinge_1", "hinge_2", "hinge_3"], (24, 9)),
        (RODS, True, 2, ["mount", "hinge_1"], (12, 2)),
    ],
)
def test_a_binding_describes_its_robots(pattern, fixed, links, joints, jacobian):
    binding = bind_robots(workshop().simulate(2), "JACOBIAN", pattern)
    assert binding.prim_paths == [pattern.replace("*", name) for name in ("env_0", "env_1")]
    assert binding.worlds.tolist() == [0, 1]
    assert (binding.body_count, binding.joint_count, binding.dof_count) == (links, len(joints), len(joints))
    assert binding.body_names == [f"link_{index}" for index in range(links)]
    assert binding.joint_names == binding.dof_names == joints
    assert binding.is_fixed_base is fixed
    assert binding.shape == (2, *jacobian)


def test_unlike_robots_have_the_greatest_counts_and_no_names():
    binding = bind_robots(workshop().simulate(), "DOF_POSITION")
    assert (binding.count, binding.body_count, binding.joint_count, binding.dof_count) == (3, 4, 3, 3)
    for attribute in ("dof_names", "body_names", "joint_names", "is_fixed_base"):
        with pytest.raises(PhysXError, match=f"{attribute} needs alike"):
            getattr(binding, attribute)


@pytest.mark.parametrize("attribute", ["fixed_tendon_count", "body_count", "joint_names", "is_fixed_base"])
def test_a_binding_of_rigid_bodies_describes_no_robot(attribute):
    with pytest.raises(PhysXError, match=f"{attribute} is for bindings of articulations"):
        getattr(bind(arm().simulate(), "POSE"), attribute)


def test_a_robot_matches_once_through_its_root_or_any_link():
    physx = workshop().simulate(2)
    assert bind_robots(physx, "ROOT_POSE", f"{ENV}/link_*").prim_paths == [
        f"{ENV}/{n}" for n in ("arm", "snake", "rod")
    ]
    assert bind_robots(physx, "ROOT_POSE", "/World/link_3").prim_paths == [f"{env(i)}/snake" for i in range(2)]
    paths = [f"{env(1)}/rod/link_1", f"{ENV}/arm", f"{env(1)}/rod"]
    binding = physx.create_tensor_binding(prim_paths=paths, tensor_type=TensorType.ARTICULATION_ROOT_POSE)
    assert binding.prim_paths == [f"{env(1)}/rod", f"{ENV}/arm"]
    assert_allclose(binding.read()[:, :3], [(0, 2, 1), (0, 0, 1)], atol=1e-6)


def test_no_match_gives_an_empty_binding():
    physx = workshop().simulate()
    for name in READABLE:
        binding = bind_robots(physx, name, f"{ENV}/box")
        assert (binding.count, binding.dof_count, binding.dof_names, binding.read().size) == (0, 0, [], 0)
    with refused(physx, "no articulation matches"):
        physx.create_tensor_binding("/box", tensor_type=TensorType.ARTICULATION_ROOT_POSE, raise_if_empty=True)


@pytest.mark.parametrize("name", READABLE)
def test_among_unlike_robots_each_has_its_own_values_and_then_zeros(name):
    physx = workshop().simulate(2)
    physx.step_n_sync(5, DT)
    together = read_robots(physx, name)
    for first, pattern in enumerate([ARMS, SNAKES, RODS]):
        own = read_robots(physx, name, pattern)
        room = [(0, most - size) for most, size in zip(together[first::3].shape, own.shape, strict=True)]
        assert_array_equal(together[first::3], np.pad(own, room))


@both_routes
@pytest.mark.parametrize(("name", "value"), DOF_VALUES.items())
def test_a_dof_tensor_keeps_what_is_written_but_not_its_padding(name, value, put):
    physx = workshop().simulate(2)
    binding = bind_robots(physx, name)
    values = np.broadcast_to(np.float32(value), binding.shape).copy()
    values[0::3, 2] = values[2::3, 2] = np.nan
    put(binding, values)
    assert_array_equal(binding.read(), np.where(np.isnan(values), 0, values))
    physx.step_sync(DT)
    assert not physx.world_status().any()


@pytest.mark.parametrize("pick", [{"indices": [1, 3]}, {"mask": [0, 1, 0, 1, 0, 0]}])
@pytest.mark.parametrize("name", ["DOF_POSITION", "DOF_STIFFNESS", "DOF_POSITION_TARGET", "BODY_MASS", "REST_OFFSET"])
def test_indices_and_masks_pick_robots(name, pick):
    binding = bind_robots(workshop().simulate(2), name)
    expected, values = binding.read(), np.full(binding.shape, np.nan)
    values[[1, 3]] = expected[[1, 3]] = 0.25
    expected[3, -1] = 0  # the arm is shorter than the snake
    binding.write(values, **pick)
    assert_array_equal(binding.read(), expected)


def test_link_and_shape_tensors_list_the_bodies_parents_first():
    physx = workshop().simulate()
    assert read(physx, "MASS", f"{ENV}/snake/*").tolist() == [1, 4, 2, 3]
    assert read_robots(physx, "BODY_MASS").tolist() == [[1, 2, 3, 0], [1, 2, 3, 4], [1, 2, 0, 0]]
    assert_allclose(read_robots(physx, "LINK_POSE", SNAKES)[0, :, 0], SPACING * np.arange(4), atol=1e-6)
    materials = bind_robots(physx, "SHAPE_FRICTION_AND_RESTITUTION", SNAKES)
    assert materials.read()[0, :, 0].tolist() == [0.5, 0.5, 0.25, 0.5, 0.5]

    bind_robots(physx, "BODY_MASS", SNAKES).write([[5, 6, 7, 8]])
    materials.write(np.arange(5)[None, :, None] * [1, 1, 0])
    assert read(physx, "MASS", f"{ENV}/snake/*").tolist() == [5, 8, 6, 7]
    frictions = read(physx, "SHAPE_FRICTION_AND_RESTITUTION", f"{ENV}/snake/*")[..., 0]
    assert frictions.tolist() == [[0, 0], [4, 0], [1, 2], [3, 0]]


def test_a_wrench_on_a_link_is_that_on_its_body():
    by_link, by_body, neither = (workshop().simulate() for _ in range(3))
    wrenches = np.zeros((1, 4, 9))
    wrenches[0, 3] = (0, 5, 20, 1, 0, 0, 0.9, 1, 0.1)
    bind_robots(by_link, "LINK_WRENCH", SNAKES).write(wrenches)
    bind(by_body, "WRENCH", f"{ENV}/snake/link_3").write(wrenches[:, 3])
    for physx in (by_link, by_body, neither):
        physx.step_sync(DT)
    assert_same_bits(read(by_link, "VELOCITY"), read(by_body, "VELOCITY"))
    assert (read(by_link, "VELOCITY") != read(neither, "VELOCITY")).any()


def test_regular_links_are_a_window_on_the_bodies():
    physx = workshop().simulate(3)
    assert np.shares_memory(bind_robots(physx, "LINK_POSE", ARMS).view(), bind(physx, "POSE").view())
    torch.from_dlpack(bind_robots(physx, "BODY_MASS", ARMS))[2, 1] = 9
    assert read(physx, "INV_MASS", f"{env(2)}/arm/link_1") == np.float32(1 / 9)


@pytest.mark.parametrize("pattern", [SNAKES, "/**"])
def test_irregular_properties_have_no_view(pattern):
    physx = workshop().simulate(2)
    with refused(physx, "read\\(\\) and write\\(\\)", BufferError):
        bind_robots(physx, "BODY_MASS", pattern).view()


@pytest.mark.parametrize("pattern", [ARMS, SNAKES, "/**"])
def test_views_of_links_follow_steps_writes_and_resets(pattern):
    physx = workshop().simulate(2)
    views = {name: torch.from_dlpack(bind_robots(physx, f"LINK_{name}", pattern)) for name in LINK_STATE}
    positions = bind_robots(physx, "DOF_POSITION")

    def bend():
        positions.write(np.full(positions.shape, 0.5))
        physx.update_articulations_kinematic()

    for change in (lambda: physx.step_n_sync(3, DT), bend, lambda: physx.reset_worlds([1])):
        before = views["POSE"].numpy().copy()
        change()
        seen = {name: view.numpy().copy() for name, view in views.items()}
        assert (seen["POSE"] != before).any()
        for name, values in seen.items():
            assert_same_bits(values, read_robots(physx, f"LINK_{name}", pattern))


def test_a_gpu_has_the_same_tensors(cupy):
    cpu, gpu = (workshop().simulate(2, device=device) for device in ("cpu", "gpu"))
    views = {pattern: bind_robots(gpu, "LINK_POSE", pattern).view() for pattern in (ARMS, "/**")}
    for physx, xp in ((cpu, np), (gpu, cupy)):
        for name in ("DOF_POSITION", "DOF_ACTUATION_FORCE", "BODY_MASS"):
            binding = bind_robots(physx, name)
            binding.write(xp.asarray(np.full(binding.shape, 0.25)), indices=xp.asarray([0, 4]))
        physx.step_n_sync(3, DT)
    for pattern, view in views.items():
        assert_same_bits(view.get(), read_robots(cpu, "LINK_POSE", pattern))
        for name in READABLE:
            assert_same_bits(read_robots(gpu, name, pattern), read_robots(cpu, name, pattern))
