"""Hinges that cross in one point, at and near the pose in which two of them line up."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.robots import Rig, X, Y, Z, bind_robots, get, put, read_robots
from tests.scenes import G, state, trajectory

DT, LENGTH = 1 / 60, 0.3
MOMENTS = (0.002, 0.01, 0.012)
UNCAPPED = {"physxJoint:maxJointVelocity": 1e31}


def limb(axes, moments=MOMENTS, armature=0.0, between=None):
    """Level, so that it falls until it lies along Z. `between` is the mass of the links between its hinges."""
    rig, above = Rig(), None
    bob = rig.link("bob", (LENGTH, 0, 0), inertia=moments)
    for index, axis in enumerate(axes, 1):
        link = bob
        if between and index < len(axes):
            link = rig.link(f"ring_{index}", (0, 0, 0), inertia=1e-4 * between, mass=between)
        settings = UNCAPPED | {"physxJoint:armature": armature}
        rig.joint("Revolute", f"hinge_{index}", above, link, (0, 0, 0), axis, attributes=settings)
        above = link if between else None
    return rig


@pytest.mark.parametrize(
    ("axes", "settings", "dt"),
    [
        ((Z, Y, X), {}, DT),
        ((Z, Y, X), {"between": 1e-3}, 1 / 240),
        ((Z, Y, Z), {"between": 1e-6}, DT),
        ((Z, Y, X), {"armature": 1e-4}, DT),
        ((Z, Y), {"moments": (1e-4, 0.01, 0.01)}, DT),
    ],
    ids=["bare", "light rings", "repeated axis", "armature", "a rod on two"],
)
def test_a_limb_keeps_its_energy_through_gimbal_lock(axes, settings, dt):
    physx = limb(axes, **settings).simulate(worlds=8)
    speeds = bind_robots(physx, "DOF_VELOCITY")
    speeds.write(np.random.default_rng(0).normal(size=speeds.shape) * np.geomspace(0.003, 2, 8)[:, None])

    def energy():
        bob = state(physx, "/**/bob").astype(float)
        spin = Rotation.from_quat(bob[:, 3:7]).inv().apply(bob[:, 10:])
        rotors = settings.get("armature", 0) * (read_robots(physx, "DOF_VELOCITY") ** 2).sum(axis=1)
        return (
            G * bob[:, 2]
            + (((bob[:, 7:10] ** 2).sum(axis=1) + spin**2 @ settings.get("moments", MOMENTS)) + rotors) / 2
        )

    start = energy()
    for _ in range(10):
        physx.step_n_sync(round(1 / dt), dt)
        np.testing.assert_allclose(energy(), start, atol=0.02 * G * LENGTH)


@pytest.mark.parametrize("sideways", [0.0, 0.002, 0.05, 1.0])
def test_three_bare_hinges_move_as_a_ball_joint_does(sideways):
    ball = Rig()
    ball.joint(
        "Spherical", "ball", None, ball.link("bob", (LENGTH, 0, 0), inertia=MOMENTS), (0, 0, 0), attributes=UNCAPPED
    )
    paths = []
    for rig, speeds in ((limb((Z, Y, X)), (sideways, 0, 2 * sideways)), (ball, (2 * sideways, 0, sideways))):
        physx = rig.simulate(substeps=4)
        put(physx, "DOF_VELOCITY", speeds)
        paths.append(trajectory(physx, 120, DT)[:, 0])
    apart = Rotation.from_quat(paths[0][:, 3:7]).inv() * Rotation.from_quat(paths[1][:, 3:7])
    assert apart.magnitude().max() < 0.005


def test_a_bare_gimbal_stops_at_a_limit():
    physx = limb((Z, Y, X)).simulate()
    put(physx, "DOF_LIMIT", [(-0.2, 0.2), (-1, 1), (-9, 9)])
    put(physx, "DOF_VELOCITY", (1, 0, 0))
    for _ in range(60):
        physx.step_sync(DT)
        assert (np.abs(get(physx, "DOF_POSITION")) <= (0.2 + 1e-6, 1 + 1e-6, 9)).all()
    assert get(physx, "DOF_POSITION")[1] == pytest.approx(1)
