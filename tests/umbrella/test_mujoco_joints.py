"""Joints in MuJoCo: closed forms, and agreement with our engine."""

import math

import numpy as np
import pytest
from pxr import UsdPhysics

from ovphysx.geometry.poses import angles_between
from ovphysx.umbrella.engines.mujoco.world import World
from ovphysx.usd import describe
from tests.physics.random_trees import RandomTree
from tests.robots import Rig, X, Y, Z, friction, get, mimic
from tests.scenes import ENV, G, author, read, sphere

ORIGIN = np.zeros(3)
either_way = pytest.mark.parametrize("articulated", [True, False])


def after(rig, steps, dt):
    world = World(describe(rig.stage))
    for _ in range(steps):
        world.step(dt)
    return world


def gap(rig, steps, dt):
    """The greatest distance or angle between the two engines' bodies, with our engine and MuJoCo."""
    world, physx = after(rig, steps, dt), rig.simulate()
    if steps:
        physx.step_n_sync(steps, dt)
    ours, theirs = read(physx, "POSE").astype(float), world.poses()
    worst = max(np.abs(ours - theirs)[:, :3].max(), angles_between(ours[:, 3:], theirs[:, 3:]).max())
    return worst, physx, world


@pytest.mark.parametrize("floating", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_random_tree_starts_and_moves_as_in_our_engine(seed, floating):
    rng = np.random.default_rng(seed)
    rig = RandomTree(seed, floating, kinds=("Revolute", "Prismatic", "Spherical", "Fixed")).rig
    axes = {"Revolute": ["angular"], "Prismatic": ["linear"], "Spherical": ["rotX", "rotY", "rotZ"]}
    for prim in rig.stage.Traverse():
        for axis in axes.get(prim.GetTypeName().removeprefix("Physics").removesuffix("Joint"), ()):
            prim.AddAppliedSchema(f"PhysicsJointStateAPI:{axis}")
            size = 0.3 if axis == "linear" else 40
            author(
                prim, {f"state:{axis}:physics:{name}": rng.uniform(-size, size) for name in ("position", "velocity")}
            )
    start, physx, world = gap(rig, 0, 0)
    assert start < 1e-6
    np.testing.assert_allclose(world.velocities(), read(physx, "VELOCITY"), atol=1e-5)
    np.testing.assert_allclose(world.dof_state(), [get(physx, "DOF_POSITION"), get(physx, "DOF_VELOCITY")], atol=1e-6)
    coarse, fine = gap(rig, 150, 2e-3)[0], gap(rig, 600, 5e-4)[0]
    assert fine < min(5e-3, coarse / 3)  # MuJoCo's steps are of first order


@pytest.mark.parametrize("seed", range(3))
def test_a_tree_outside_an_articulation_moves_as_one_inside(seed):
    rig = RandomTree(seed, False, kinds=("Revolute", "Prismatic", "Spherical", "Fixed")).rig
    for prim in rig.stage.Traverse():
        prim.RemoveProperty("physxJoint:armature")
    inside = after(rig, 60, 5e-3)
    rig.root.RemoveAPI(UsdPhysics.ArticulationRootAPI)
    outside = after(rig, 60, 5e-3)
    assert outside.built.model.neq == 0
    np.testing.assert_allclose(outside.poses(), inside.poses(), atol=1e-5)


@either_way
def test_a_pendulum_has_its_period(articulated):
    rig, angle = Rig(articulated), 0.05
    bob = rig.link("bob", (math.sin(angle), 0, -math.cos(angle)), inertia=0.1)
    rig.joint("Revolute", "hinge", None, bob, ORIGIN, Y)
    period = math.tau * math.sqrt(1.1 / G) * (1 + angle**2 / 16)
    assert after(rig, 1250, period / 1000).poses()[0, 0] == pytest.approx(0, abs=2e-4)


def carriage(articulated, **joint):
    rig = Rig(articulated)
    rig.joint("Prismatic", "rail", None, rig.link("carriage", ORIGIN, inertia=1.0, mass=2), ORIGIN, Z, **joint)
    return rig


@either_way
@pytest.mark.parametrize(
    ("joint", "height"),
    [
        ({"stiffness": 500.0, "damping": 60.0, "target": 0.5}, 0.5 - 2 * G / 500),
        ({"stiffness": 1e9, "target": 0.5}, 0.5),
        ({"stiffness": 500.0, "damping": 60.0, "attributes": {"drive:linear:physics:type": "acceleration"}}, -G / 500),
        ({"limits": (-0.2, math.inf)}, -0.2),
        ({"limits": (0.0, 0.0)}, 0.0),
        ({"attributes": friction(30, 30, axis="linear")}, 0.0),
        ({"attributes": {"mjc:stiffness": 500.0, "mjc:damping": 60.0, "mjc:springref": 0.1}}, 0.1 - 2 * G / 500),
    ],
    ids=["drive", "stiff drive", "acceleration drive", "limit", "no range", "friction", "spring"],
)
def test_a_carriage_settles_where_its_forces_balance(articulated, joint, height):
    assert after(carriage(articulated, **joint), 120, 1 / 60).poses()[0, 2] == pytest.approx(height, abs=1e-4)


@either_way
def test_a_drive_at_its_effort_limit_accelerates_mass_and_armature(articulated):
    rig = carriage(articulated, stiffness=1e4, target=99.0, effort=30.0, attributes={"physxJoint:armature": 1.0})
    assert after(rig, 30, 1 / 60).velocities()[0, 2] == pytest.approx(0.5 * (30 - 2 * G) / 3, rel=1e-5)


@either_way
@pytest.mark.parametrize("free", [("rotX", "rotY", "rotZ"), ("transY", "rotZ"), ("transX", "transZ", "rotX")], ids=str)
def test_a_joint_of_several_axes_is_driven_as_in_our_engine(articulated, free):
    rig = Rig(articulated, gravity=(0, 0, 0))
    joint = rig.joint("", "joint", None, rig.link("link", (0.1, 0.2, 0), inertia=0.1), ORIGIN, (0.6, 0, 0.8))
    for axis in (f"{kind}{name}" for kind in ("trans", "rot") for name in "XYZ"):
        if axis in free:
            UsdPhysics.DriveAPI.Apply(joint, axis)
            unit = math.radians(1) if "rot" in axis else 1.0
            target = 0.0 if len(free) == 3 and axis == "rotX" else 0.3 / unit
            drive = {"stiffness": 400 * unit, "damping": 40 * unit, "targetPosition": target}
            author(joint, {f"drive:{axis}:physics:{name}": value for name, value in drive.items()})
        else:
            UsdPhysics.LimitAPI.Apply(joint, axis)
            author(joint, {f"limit:{axis}:physics:low": 1.0, f"limit:{axis}:physics:high": -1.0})
    assert gap(rig, 120, 1 / 60)[0] < 1e-3


def test_a_mimic_keeps_its_ratio():
    rig = Rig()
    base = rig.base()
    one, other = (rig.link(name, (x, 0, 0), inertia=0.1) for name, x in (("one", 1), ("other", -1)))
    leader = rig.joint("Revolute", "leader", base, one, 0.5 * X, Y, stiffness=1e3, damping=100.0, target=0.4)
    mimic(rig.joint("Revolute", "follower", base, other, -0.5 * X, Y), leader, -2)
    _, physx, world = gap(rig, 120, 1 / 60)
    np.testing.assert_allclose(world.dof_state()[0], get(physx, "DOF_POSITION"), atol=1e-4)


@either_way
def test_a_loop_stays_closed_and_swings_as_in_our_engine(articulated):
    rig = Rig(articulated)
    base, lean = rig.base(), np.array([0.6, 0, -0.8])
    bar = rig.link("bar", 0.5 * X + lean, inertia=0.1)
    for index, top in enumerate((ORIGIN, X)):
        arm = rig.link(f"arm_{index}", top + lean / 2, inertia=0.1)
        rig.joint("Revolute", f"top_{index}", base, arm, top, Y)
        rig.joint("Revolute", f"bottom_{index}", arm, bar, top + lean, Y)
    worst, _, world = gap(rig, 500, 1e-3)
    assert world.built.model.neq == 1
    assert worst < 2e-3


def test_a_rope_and_a_cone_hold():
    rig = Rig(articulated=False)
    rig.joint(
        "Distance",
        "rope",
        None,
        rig.link("weight", ORIGIN, inertia=0.1),
        ORIGIN,
        attributes={"physics:maxDistance": 0.5},
    )
    cone = {f"physics:coneAngle{side}Limit": 30.0 for side in "01"}
    rig.joint("Spherical", "ball", None, rig.link("arm", X, inertia=0.1), ORIGIN, attributes=cone)
    np.testing.assert_allclose(after(rig, 240, 1 / 120).poses()[:, 2], -0.5, atol=1e-3)


@pytest.mark.parametrize("self_collision", [False, True])
def test_links_touch_only_if_their_robot_allows_it(self_collision):
    rig = Rig(self_collision=self_collision)
    middle = rig.link("middle", Z, inertia=0.1)
    rig.joint("Revolute", "hinge", rig.base(shape=sphere(0.1)), middle, Z, Z)
    rig.joint("Prismatic", "rail", middle, rig.link("top", 0.3 * Z, sphere(0.1)), Z, Z, limits=(-0.3, 0))
    assert after(rig, 120, 1 / 120).dof_state()[0][1] == pytest.approx(-0.1 if self_collision else -0.3, abs=1e-3)


def test_a_joint_that_starts_open_keeps_its_bodies_poses_and_then_closes():
    rig = Rig(articulated=False)
    bob = rig.link("bob", -Z, inertia=0.1)
    rig.joint("Revolute", "hinge", None, bob, ORIGIN, Y, attributes={"physics:breakForce": 1e3})
    bob.GetAttribute("xformOp:translate").Set((0, 0, -1.1))
    assert after(rig, 0, 0).poses()[0, 2] == pytest.approx(-1.1)
    world = after(rig, 60, 1 / 60)
    assert world.poses()[0, 2] == pytest.approx(-1, abs=1e-4)
    assert world.built.warnings == (f"{ENV}/robot/hinge: in MuJoCo, a joint cannot break",)
