"""Copies of one MJCF model that has most kinds of mechanism, and contacts too."""

from pathlib import Path

import numpy as np
import pytest

from ovphysx import PhysX, PhysXConfig, TensorType

BENCH, DT = Path(__file__).parents[1] / "data" / "state_3_mechanisms.xml", 0.004
OBSERVED = "RIGID_BODY_POSE", "RIGID_BODY_VELOCITY", "ACTUATOR_FORCE", "ACTUATOR_ACTIVATION", "SENSOR_DATA"


def benches(count, device="cpu", **config):
    pytest.importorskip("mujoco")
    physx = PhysX(PhysXConfig(**config), device=device)
    physx.add_usd(BENCH)
    physx.assign_worlds(["/bench"])
    physx.clone("/bench", [f"/bench_{number}" for number in range(1, count)])
    return physx


def bind(physx, name, roots="/bench*"):
    below = "/*" if name.startswith("RIGID") else "/upper" if name.startswith("ARTICULATION") else ""
    return physx.create_tensor_binding(roots + below, tensor_type=TensorType[name])


def read(physx, name, roots="/bench*"):
    binding = bind(physx, name, roots)
    return binding.read(np.empty(binding.shape, binding.dtype))


def observe(physx, roots="/bench*"):
    return np.concatenate([read(physx, name, roots).ravel() for name in OBSERVED])


def drive(physx, steps, seed=0):
    """Each world gets controls of its own, which do not depend on the number of worlds."""
    control = bind(physx, "ACTUATOR_CONTROL")
    control.write(np.random.default_rng(seed).uniform(-1, 1, control.shape))
    physx.step_n_sync(steps, DT)
    return physx
