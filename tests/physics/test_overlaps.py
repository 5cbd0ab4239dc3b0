"""Links that start inside something: they leave if their joints let them, and else stay at rest with a warning."""

import numpy as np
import pytest

from ovphysx import PhysXWarning
from tests.robots import Rig, X, Y, Z, get, put
from tests.scenes import box, box_hull, capsule, sphere

pytestmark = pytest.mark.filterwarnings("error::ovphysx.PhysXWarning")
TOUCHING = {"physics:collisionEnabled": True, "physxJoint:armature": 0.002}


def fastest_and_last(physx, dt, seconds=1.5):
    speeds = []
    for _ in range(round(seconds / dt)):
        physx.step_sync(dt)
        speeds.append(np.abs(get(physx, "DOF_VELOCITY")).max())
    return max(speeds), speeds[-1]


def knuckle(shape, depth, kind="Revolute", axis=Y, limits=(-1, 1), scale=1.0, static=False):
    """A link that reaches 0.02 down from its centre, and is that deep in a palm whose top is at zero."""
    rig, palm = Rig(self_collision=True), box(0.1 * scale, 0.1 * scale, 0.05 * scale)
    if static:
        rig.collider("/World/palm", palm, (0, 0, -0.05 * scale))
    base = rig.base((0, 0, -0.05 * scale), None if static else palm)
    at = scale * np.array([0, 0, 0.02 - depth])
    finger = rig.link("finger", at, shape, mass=0.02 * scale**3)
    rig.joint(kind, "knuckle", base, finger, at + 0.002 * scale * X, axis, limits, TOUCHING)
    return rig


@pytest.mark.parametrize("dt", [0.005, 1 / 60])
@pytest.mark.parametrize(
    ("shape", "depth", "settings"),
    [
        (box(0.02), 0.003, {}),
        (box(0.02), 0.03, {"axis": (0.02, 0, 1)}),
        (box_hull(0.02, 0.02, 0.02), 0.01, {"kind": "Spherical", "limits": None}),
        (capsule(0.02, 0.02), 0.005, {"static": True}),
        (sphere(0.02), 0.008, {"kind": "Prismatic", "axis": Z, "limits": (-0.01, 0.002)}),
        (box(0.2), 0.01, {"scale": 10.0}),
    ],
    ids=["wedged", "twisting", "on a ball", "in the ground", "at its limit", "large"],
)
def test_a_link_that_cannot_leave_an_overlap_comes_to_rest_with_one_warning(shape, depth, settings, dt):
    physx = knuckle(shape, depth, **settings).simulate(worlds=3)
    put(physx, "DOF_DAMPING", 0.05 * settings.get("scale", 1) ** 5)
    with pytest.warns(PhysXWarning, match=r"(?=.*finger/shape)(?=.*(palm|base/shape))") as caught:
        fastest, last = fastest_and_last(physx, dt)
    assert len(caught) == 1
    assert fastest < 30 and last < 0.01


def test_an_overlap_that_cannot_be_left_does_not_lock_a_hinge_that_twists_in_it():
    physx = knuckle(box(0.02), 0.03, axis=(0.02, 0, 1)).simulate()
    for name, value in {"STIFFNESS": 3, "DAMPING": 0.1, "POSITION_TARGET": 0.8}.items():
        put(physx, f"DOF_{name}", value)
    with pytest.warns(PhysXWarning, match="deeper than its joints can undo"):
        physx.step_n_sync(200, 0.005)
    assert get(physx, "DOF_POSITION") == pytest.approx([0.8], abs=1e-3)


@pytest.mark.parametrize("static", [False, True])
def test_a_link_that_can_leave_an_overlap_does_so_without_a_warning(static):
    physx = knuckle(sphere(0.02), 0.015, "Prismatic", Z, (-0.1, 0.1), static=static).simulate()
    physx.step_n_sync(100, 0.005)
    assert get(physx, "DOF_POSITION") == pytest.approx([0.015], abs=2e-4)


def test_a_wall_that_goes_on_past_a_links_limit_holds_it_there():
    physx = knuckle(sphere(0.02), 0.008, "Prismatic", Z, (-0.01, 0.002), static=True).simulate()
    with pytest.warns(PhysXWarning, match="deeper than its joints can undo"):
        physx.step_n_sync(200, 0.005)
    assert get(physx, "DOF_POSITION") == pytest.approx([0.002], abs=2e-4)
