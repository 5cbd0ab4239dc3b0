"""One value that is written through the only view of a scene is found, wherever it lies in a SIMD batch."""

import numpy as np
import pytest

from ovphysx import TensorType
from ovphysx.tensors.types import LOADS, ROBOT_SPECS, SPECS
from tests.api.helpers import assert_same_bits
from tests.api.mechanisms import chain
from tests.scenes import DT, Scene, box, state

WORLDS = 11
NOT_FOR_LINKS = "POSE", "VELOCITY", "DISABLE_SIMULATION"
# Tensors of a robot's shapes and bodies are rows of the same buffers as those of rigid bodies.
COMPARED = [
    kind
    for kind, spec in (SPECS | ROBOT_SPECS).items()
    if spec.watch and not spec.watch & LOADS and (kind in SPECS or spec.field.startswith(("dof", "root")))
    if kind is not TensorType.ARTICULATION_DOF_DELAY
]


def floating_arms():
    scene = Scene()
    chain(scene, "arm", 4, None, (0, 0, 0.06))
    scene.body("crate", box(0.1), (0, 1, 0.1), velocity=(1, 0, 0))
    return scene.simulate(WORLDS)


def changed(value):
    if value.dtype == np.uint8:
        return 1 - value
    return 0.75 * value + 2**-10 if np.isfinite(value) else np.sign(value) * 0.5


def accepted(physx):
    """The kernels' own copies of all that can be written."""
    names = "state", "body", "body_flags", "surface", "sizing", "accepted_surface_velocity", "dof", "dof_state"
    return [physx._core.ensure_engine().storage[name].tobytes() for name in names]


@pytest.mark.parametrize("kind", COMPARED, ids=lambda kind: kind.name)
def test_a_single_value_written_through_a_view_acts_as_a_write(kind):
    rng, viewed, written = np.random.default_rng(int(kind)), floating_arms(), floating_arms()
    pattern = "/**/crate" if kind.name.removeprefix("RIGID_BODY_") in NOT_FOR_LINKS else "/**"
    watched, binding = (physx.create_tensor_binding(pattern, tensor_type=kind) for physx in (viewed, written))
    view = watched.view()
    places = [(0,), (4,), (8,)] if kind is TensorType.RIGID_BODY_INERTIA else list(np.ndindex(view.shape[1:]))
    is_of_shapes = "SHAPE" in kind.name or "OFFSET" in kind.name  # only `link_1` fills both slots
    rows = [row for row, path in enumerate(binding.prim_paths) if path.endswith("link_1") or not is_of_shapes]
    for place in places * (1 + 8 // len(places)):
        at, before, values = (rng.choice(rows), *place), accepted(viewed), binding.read()
        view[at] = values[at] = changed(view[at])
        binding.write(values)
        assert_same_bits(watched.read(), binding.read())
        assert before != accepted(viewed) == accepted(written)
        viewed.step(DT)
        written.step(DT)
    assert_same_bits(state(viewed), state(written))
    assert not viewed.world_status().any()
