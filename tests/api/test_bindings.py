"""What holds for every tensor type."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ovphysx
from ovphysx import PhysXError, PhysXWarning, TensorType
from ovphysx.tensors.types import SPECS
from tests.api.helpers import PROPERTIES, STATE, assert_same_bits, both_routes, env, placed_at, refused
from tests.scenes import DT, Scene, bind, box, jumble, sphere, state, trajectory

LOADS = ["FORCE", "WRENCH"]
COMPUTED = ["INV_MASS", "INV_INERTIA"]
WRITABLE = STATE + PROPERTIES + LOADS


def trio(worlds=2):
    """Bodies of two shapes, one and none."""
    scene = Scene()
    scene.body("pair", box(0.1), (0, 0, 1))
    scene.collider("pair/knob", sphere(0.05), (0.2, 0, 0))
    scene.body("ball", sphere(0.1), (1, 0, 1))
    scene.body("bare", None, (2, 0, 1))
    return scene.simulate(worlds)


def new_values(name, shape):
    """Possible ones, and different in every row unless they are switches."""
    values = np.random.default_rng(0).uniform(0.1, 0.9, shape).astype(np.float32)
    if name.endswith("POSE"):
        values[:, 3:] /= np.linalg.norm(values[:, 3:], axis=1, keepdims=True)
    if name == "INERTIA":
        values *= np.eye(3, dtype=np.float32).ravel()
    return np.ones(shape, np.uint8) if name.startswith("DISABLE") else values


def held(binding):
    return binding.view().copy() if binding.tensor_type.name.endswith(tuple(LOADS)) else binding.read()


def test_the_manual_lists_every_tensor_type_as_it_is():
    manual = (Path(__file__).parents[2] / "docs/reference/tensor-types.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (\d+) \| (N[,\dS]*) \| (\w+) \| ([\w, ]+) \|", manual, re.MULTILINE)
    assert {TensorType[f"RIGID_BODY_{row[0]}"] for row in rows} == set(SPECS)
    physx = trio()
    for name, value, shape, dtype, access in rows:
        binding = bind(physx, name)
        sizes = tuple(int({"N": 6, "S": 2}.get(size, size)) for size in shape.split(","))
        assert (binding.tensor_type, binding.shape, binding.dtype) == (int(value), sizes, dtype)
        assert (binding.count, binding.ndim) == (6, len(sizes))
        calls = {
            "read": binding.read,
            "write": lambda binding=binding: binding.write(held(binding)),
            "view": binding.view,
        }
        for call, attempt in calls.items():
            if call in access.split(", "):
                attempt()
            else:
                with refused(physx, name, BufferError if call == "view" else ValueError):
                    attempt()


def test_enums_import_from_both_places():
    assert (ovphysx.types.TensorType, ovphysx.types.WorldStatus) == (ovphysx.TensorType, ovphysx.WorldStatus)


@both_routes
@pytest.mark.parametrize("name", WRITABLE)
def test_what_is_written_reads_back(name, put):
    binding = bind(trio(), name, "/World/envs/*/pair")
    values = new_values(name, binding.shape)
    put(binding, values)
    assert_same_bits(held(binding), values)


@pytest.mark.parametrize("name", WRITABLE)
@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 0, 2, 1]], ids=["even", "irregular"])
@pytest.mark.parametrize("pick", [{"indices": [3, 1, 3]}, {"mask": [False, True, False, True]}], ids=str)
def test_indices_and_masks_pick_rows_of_a_full_tensor(name, order, pick):
    paths = [f"{env(world)}/pair" for world in order]
    physx = trio(4)
    binding = physx.create_tensor_binding(prim_paths=paths, tensor_type=TensorType[f"RIGID_BODY_{name}"])
    by_world = bind(physx, name, "/pair")
    expected, values = held(by_world)[order], new_values(name, binding.shape)
    expected[1::2] = values[1::2]
    values[::2] = 1 if name.startswith("DISABLE") else np.nan  # rows that are not picked are not looked at
    binding.write(values, **pick)
    assert_same_bits(held(by_world)[order], expected)


def test_no_indices_write_nothing():
    mass = bind(trio(), "MASS")
    mass.write(np.full(6, 2), indices=[])
    assert_array_equal(mass.read(), 1)


def test_the_mask_wins_over_indices_with_a_warning():
    mass = bind(trio(1), "MASS")
    with pytest.warns(PhysXWarning, match="mask"):
        mass.write([2, 3, 4], indices=[0], mask=[0, 0, 1])
    assert mass.read().tolist() == [1, 1, 4]


@both_routes
@pytest.mark.parametrize("name", ["SHAPE_FRICTION_AND_RESTITUTION", "CONTACT_OFFSET", "REST_OFFSET"])
def test_padding_is_ignored_and_reads_as_zero(name, put):
    physx = trio(1)
    binding = bind(physx, name)
    values = new_values(name, binding.shape)
    values[1, 1:] = values[2] = np.nan
    put(binding, values)
    assert_array_equal(binding.read(), np.nan_to_num(values))
    assert physx.world_status().tolist() == [0]


def test_a_binding_is_as_wide_as_its_own_bodies_need():
    physx = trio(1)
    assert [bind(physx, "REST_OFFSET", f"/{name}").read().shape[1] for name in ("pair", "ball", "bare")] == [2, 1, 0]


@pytest.mark.parametrize("name", STATE + PROPERTIES + COMPUTED + ["ACCELERATION"])
def test_read_returns_a_new_aligned_array_or_fills_the_given_one(name):
    binding = bind(trio(), name)
    first, second = binding.read(), binding.read()
    assert first.ctypes.data % 64 == 0 and first.flags.c_contiguous and not np.shares_memory(first, second)
    strided = np.full((*binding.shape, 2), 7.0)[..., 0]
    assert binding.read(strided) is strided
    assert_array_equal(strided, first)


@pytest.mark.parametrize("name", [*WRITABLE, "ACCELERATION"])
def test_a_view_of_all_bodies_is_compact_aligned_and_shared(name):
    physx = trio()
    view = bind(physx, name).view()
    assert view.flags.c_contiguous and view.ctypes.data % 64 == 0
    assert np.shares_memory(view, np.from_dlpack(bind(physx, name, "/ball")))


def test_irregular_rows_have_no_view():
    physx = trio()
    binding = bind(physx, "POSE", "/(pair|ball)")
    for export in (binding.view, binding.__dlpack__):
        with refused(physx, r"read\(\) and write\(\)", BufferError):
            export()


@both_routes
def test_writing_what_is_held_is_no_write(put):
    scene, far = jumble(12), placed_at([(10_000, 3, 0)])
    quiet, busy = scene.simulate(2, far), scene.simulate(2, far)
    bindings = [bind(busy, name) for name in STATE + PROPERTIES]
    for _ in range(60):
        for binding in bindings:
            put(binding, binding.read())
        busy.step(DT)
        quiet.step(DT)
    assert_same_bits(state(busy), state(quiet))


def test_a_view_and_a_write_have_the_same_effect_bit_for_bit():
    futures = []
    for route in ("view", "write"):
        physx = jumble(8).simulate()
        physx.step_n_sync(30, DT)
        for name in ("MASS", "INERTIA", "VELOCITY", "SHAPE_FRICTION_AND_RESTITUTION", "FORCE"):
            binding = bind(physx, name)
            values = new_values(name, binding.shape)
            binding.write(values) if route == "write" else np.copyto(binding.view(), values)
        futures.append(trajectory(physx, 30))
    assert_same_bits(*futures)


def test_a_destroyed_binding_refuses_but_its_view_lives_on():
    physx = trio(1)
    with bind(physx, "VELOCITY") as binding:
        view = binding.view()
    binding.destroy()
    for call in (binding.read, binding.view, binding.__dlpack_device__, lambda: binding.write(view)):
        with pytest.raises(PhysXError, match="destroyed"):
            call()
    view[:, 0] = 1
    physx.step(0.25)
    assert state(physx)[:, 0] == pytest.approx([0.25, 1.25, 2.25], abs=1e-5)
