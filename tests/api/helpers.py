"""What the tests of the public API share."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.transform import Rotation

from ovphysx import PhysXError
from tests.scenes import Scene, bind, box, sphere

QUARTER_TURN = Rotation.from_euler("z", 90, degrees=True).as_quat()
STATE = ["POSE", "VELOCITY"]
PROPERTIES = [
    "MASS",
    "INERTIA",
    "COM_POSE",
    "DISABLE_SIMULATION",
    "DISABLE_GRAVITY",
    "SHAPE_FRICTION_AND_RESTITUTION",
    "CONTACT_OFFSET",
    "REST_OFFSET",
    "SHAPE_SCALE",
    "SURFACE_VELOCITY",
]


def env(index):
    return f"/World/envs/env_{index}"


def envs(*bounds):
    return [env(index) for index in range(*bounds)]


def placed_at(positions):
    """`parent_transforms` without rotation."""
    return np.array([[*position, 0, 0, 0, 1] for position in positions], float)


def space(*names):
    """Balls of 1 kg, a metre apart along x, with neither gravity nor ground."""
    scene = Scene(gravity=(0, 0, 0), ground=False)
    for index, name in enumerate(names or ["ball"]):
        scene.body(name, sphere(0.1), (index, 0, 0))
    return scene


def resting_box(**scene):
    scene = Scene(**scene)
    scene.body("box", box(0.1), (0, 0, 0.1))
    return scene


def by_write(binding, values):
    binding.write(np.broadcast_to(values, binding.shape))


def by_view(binding, values):
    binding.view()[...] = values


both_routes = pytest.mark.parametrize("put", [by_write, by_view])


def assert_same_bits(actual, expected):
    """Tells -0 from 0. `expected` may be broadcast."""
    assert actual.dtype == expected.dtype
    bits = f"u{actual.itemsize}"
    assert_array_equal(actual.view(bits), np.broadcast_to(expected, actual.shape).view(bits))


def everything(physx):
    return {name: bind(physx, name).read().tobytes() for name in STATE + PROPERTIES} | {
        "paths": bind(physx, "POSE").prim_paths,
        "origins": physx.world_origins.tobytes(),
        "status": physx.world_status().tobytes(),
    }


@contextlib.contextmanager
def refused(physx, cause, kind=ValueError):
    """The block raises a PhysXError of this kind that names the cause, and changes nothing."""
    before, witness = everything(physx), bind(physx, "POSE")
    with pytest.raises(PhysXError, match=cause) as caught:
        yield
    assert isinstance(caught.value, kind)
    assert everything(physx) == before
    assert witness.read().tobytes() == before["POSE"]
