"""NumPy, PyTorch and JAX, as consumers and as producers."""

import gc
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from tests.api.helpers import refused, space
from tests.scenes import bind, read

VALUES = np.arange(24, dtype=np.float32).reshape(4, 6) - 5  # exact in every type below


@pytest.fixture
def physx():
    with space("a", "b").simulate(2) as physx:
        yield physx


@pytest.mark.parametrize("pattern", ["/**", "/b"], ids=["compact", "strided"])
@pytest.mark.parametrize("library", [np, torch], ids=["numpy", "torch"])
def test_an_exported_tensor_is_the_simulators_memory_in_both_directions(physx, library, pattern):
    pose, velocity = (library.from_dlpack(bind(physx, name, pattern)) for name in ("POSE", "VELOCITY"))
    velocity[:, 2] = 3
    physx.step(0.1)
    assert_allclose(pose[:, 2].tolist(), 0.3, rtol=1e-5)


def test_jax_aliases_a_binding_of_all_bodies_and_keeps_what_was_read(physx):
    pose = bind(physx, "POSE")
    alias, snapshot = jnp.from_dlpack(pose), jnp.from_dlpack(pose.read())
    assert alias.unsafe_buffer_pointer() == pose.view().ctypes.data
    bind(physx, "VELOCITY").view()[:, 2] = 3
    physx.step(0.1)
    assert_allclose(np.asarray(alias + 0)[:, 2], 0.3, rtol=1e-5)
    assert_array_equal(np.asarray(snapshot)[:, 2], 0)


def test_a_consumer_that_asks_for_a_copy_gets_one(physx):
    pose = bind(physx, "POSE")
    assert not np.shares_memory(np.from_dlpack(pose, copy=True), pose.view())
    assert pose.__dlpack_device__() == (1, 0)
    with refused(physx, "cannot export", BufferError):
        pose.__dlpack__(dl_device=(2, 0))


def test_a_copy_needs_no_view_and_is_made_also_of_a_load(physx):
    assert np.from_dlpack(bind(physx, "INV_MASS"), copy=True).tolist() == [1] * 4
    force = bind(physx, "FORCE")
    force.write(VALUES[:, :3])
    torch.from_dlpack(force, copy=True).zero_()
    assert_array_equal(np.from_dlpack(force, copy=True), VALUES[:, :3])


def test_a_read_only_tensor_says_so_to_the_consumers_that_can_hear_it(physx):
    acceleration = bind(physx, "ACCELERATION")
    assert not np.from_dlpack(acceleration).flags.writeable
    assert torch.from_dlpack(acceleration).shape == jnp.from_dlpack(acceleration).shape == (4, 6)


def test_a_producer_from_before_dlpack_1_is_read_and_filled(physx):
    def old(array):
        """As in Warp, and in PyTorch before it took `copy`."""
        return SimpleNamespace(
            __dlpack__=lambda stream=None: array.__dlpack__(), __dlpack_device__=array.__dlpack_device__
        )

    velocity, target = bind(physx, "VELOCITY"), np.zeros((6, 4)).T
    velocity.write(old(VALUES))
    velocity.read(old(target))
    assert_array_equal(target, VALUES)


def test_a_pytorch_tensor_on_another_device_comes_over_the_host(physx):
    class Elsewhere:
        def __dlpack_device__(self):
            return 2, 1

        def __dlpack__(self, **options):
            raise BufferError("Can't export tensors on a different CUDA device index")

        def cpu(self):
            return torch.tensor(VALUES)

    bind(physx, "VELOCITY").write(Elsewhere())
    assert_array_equal(read(physx, "VELOCITY"), VALUES)


def test_an_exported_tensor_outlives_the_simulation():
    physx = space("a", "b").simulate(1000)
    pose = torch.from_dlpack(bind(physx, "POSE"))
    expected = pose.clone()
    physx.release()
    del physx
    gc.collect()
    bind(space("a", "b").simulate(1000), "POSE").view()[...] = 1  # would take over freed memory
    assert torch.equal(pose, expected)


INPUTS = {
    "list": VALUES.tolist(),
    "float64": VALUES.astype(np.float64),
    "float16": VALUES.astype(np.float16),
    "int8": VALUES.astype(np.int8),
    "big-endian": VALUES.astype(">f4"),
    "column-major": np.asfortranarray(VALUES),
    "reversed": VALUES[::-1].copy()[::-1],
    "read-only": np.broadcast_to(VALUES, VALUES.shape),
    "torch": torch.tensor(VALUES),
    "torch int32": torch.tensor(VALUES).int(),
    "torch float64": torch.tensor(VALUES).double(),
    "torch bfloat16": torch.tensor(VALUES).bfloat16(),
    "torch transposed": torch.tensor(VALUES.T.copy()).T,
    "torch sliced": torch.tensor(np.repeat(VALUES, 2, axis=1))[:, 1::2],
    "torch with gradients": torch.tensor(VALUES, requires_grad=True) * 1,
    "torch parameter": torch.nn.Parameter(torch.tensor(VALUES)),
    "torch lazily negated": torch.tensor(-1j * VALUES).conj().imag,
    "jax": jnp.asarray(VALUES),
    "jax int16": jnp.asarray(VALUES, jnp.int16),
    "jax bfloat16": jnp.asarray(VALUES, jnp.bfloat16),
    "numpy bfloat16": VALUES.astype(jnp.bfloat16),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_an_input_is_converted_and_never_reinterpreted(physx, kind):
    bind(physx, "VELOCITY").write(INPUTS[kind])
    assert_array_equal(read(physx, "VELOCITY"), VALUES)


@pytest.mark.parametrize("make", [np.array, torch.tensor, jnp.array], ids=["numpy", "torch", "jax"])
def test_indices_masks_and_placements_may_come_from_any_library(physx, make):
    mass = bind(physx, "MASS")
    mass.write([2] * 4, indices=make([0]))
    mass.write([3] * 4, mask=make([False, False, True, False]))
    assert mass.read().tolist() == [2, 1, 3, 1]
    bind(physx, "VELOCITY").write(VALUES)
    physx.reset_worlds(make([False, True]))
    assert_array_equal(read(physx, "VELOCITY"), VALUES * [[1], [1], [0], [0]])
    physx.clone("/World/envs/env_0", ["/far"], make([[8, 0, 0, 0, 0, 0, 1]]), env_ids=make([2]))
    assert physx.world_origins[2].tolist() == [8, 0, 0]


def test_a_view_may_be_written_into_itself_in_another_order(physx):
    velocity = bind(physx, "VELOCITY")
    velocity.write(VALUES)
    velocity.write(velocity.view()[::-1])
    assert_array_equal(velocity.read(), VALUES[::-1])


@pytest.mark.parametrize(
    "output",
    [torch.zeros(4, 6), torch.zeros(6, 4).T, torch.zeros(4, 6).double(), torch.zeros(4, 6, requires_grad=True)],
    ids=["plain", "transposed", "float64", "with gradients"],
)
def test_read_fills_a_torch_tensor(physx, output):
    velocity = bind(physx, "VELOCITY")
    velocity.write(VALUES)
    assert velocity.read(output) is output
    assert_array_equal(output.detach().numpy(), VALUES)


@pytest.mark.parametrize(
    ("output", "cause", "kind"),
    [
        (jnp.zeros((4, 6)), "JAX", BufferError),
        (np.broadcast_to(VALUES, (4, 6)), "read-only", BufferError),
        (torch.zeros(6).expand(4, 6), "broadcast", BufferError),
        (torch.zeros(4, 6, dtype=torch.complex64).conj().imag, "negated", BufferError),
        (torch.zeros(4, 6).bfloat16(), "cannot fill", BufferError),
        (torch.zeros(4, 6).int(), "int32", TypeError),
        (VALUES.tolist(), "list", TypeError),
        (np.zeros((6, 4)), r"\(6, 4\).*\(4, 6\)", ValueError),
    ],
)
def test_read_refuses_a_tensor_that_cannot_hold_the_values(physx, output, cause, kind):
    with refused(physx, cause, kind):
        bind(physx, "VELOCITY").read(output)


@pytest.mark.parametrize(
    "tensor",
    [
        VALUES * 1j,
        torch.tensor(VALUES * 1j),
        torch.tensor(VALUES).to_sparse(),
        torch.zeros(4, 6, device="meta"),
        VALUES.astype(str),
        [[1, 2], [3]],
        None,
    ],
    ids=["complex", "torch complex", "sparse", "meta", "text", "ragged", "none"],
)
def test_write_refuses_what_is_no_dense_tensor_of_real_numbers(physx, tensor):
    with refused(physx, "tensor", TypeError):
        bind(physx, "VELOCITY").write(tensor)
