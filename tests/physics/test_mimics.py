"""Couplings between trees of joints, with joints that cannot move, and against limits that contradict them."""

import numpy as np
import pytest

from ovphysx import PhysX, PhysXWarning
from tests.robots import Rig, X, Y, Z, bind_robots, get, mimic, put
from tests.scenes import author

pytestmark = pytest.mark.filterwarnings("error::ovphysx.PhysXWarning")
DT = 1 / 60
INERTIAL = '<inertial><mass value="1"/><inertia ixx=".1" iyy=".1" izz=".1" ixy="0" ixz="0" iyz="0"/></inertial>'


@pytest.fixture
def load(tmp_path):
    with PhysX(device="cpu") as physx:

        def call(name, text):
            (tmp_path / name).write_text(text)
            physx.add_usd(tmp_path / name)
            return physx

        yield call


def urdf(*joints):
    """Each joint is its type and what is inside it, and holds a link of its own to the world."""
    parts = (
        f'<link name="l{i}">{INERTIAL}</link><joint name="j{i}" type="{kind}"><parent link="world"/>'
        f'<child link="l{i}"/><origin xyz="{i} 0 0"/><axis xyz="0 0 1"/>{inside}</joint>'
        for i, (kind, inside) in enumerate(joints)
    )
    return f'<robot name="r"><link name="world"/>{"".join(parts)}</robot>'


def mjcf(equality):
    pytest.importorskip("mujoco")
    inertial = '<inertial pos="0 0 0" mass="1" diaginertia=".1 .1 .1"/>'
    bodies = "".join(f'<body pos="{i} 0 0"><joint name="j{i}"/>{inertial}</body>' for i in range(2))
    return f"<mujoco><worldbody>{bodies}</worldbody><equality><joint {equality}/></equality></mujoco>"


def limit(lower, upper):
    return f'<limit lower="{lower}" upper="{upper}" effort="10" velocity="10"/>'


def wheels(articulated, welded=False):
    rig, joints = Rig(articulated), []
    for index in range(2):
        base = rig.base() if welded and index == 0 else None
        wheel = rig.link(f"wheel_{index}", index * X + Y, inertia=0.1)
        joints.append(rig.joint("Revolute", f"j{index}", base, wheel, index * X + Y, Z))
    mimic(joints[1], joints[0], -2)
    return rig.simulate()


GEARS = {
    "USD": lambda _: wheels(True),
    "USD without a root": lambda _: wheels(False),
    "USD on a welded link": lambda _: wheels(True, welded=True),
    "URDF": lambda load: load(
        "r.urdf", urdf(("continuous", ""), ("continuous", '<mimic joint="j0" multiplier="-2"/>'))
    ),
    "MJCF": lambda load: load("m.xml", mjcf('joint1="j1" joint2="j0" polycoef="0 -2"')),
}


@pytest.mark.parametrize("kind", GEARS)
def test_geared_hinges_on_the_world_share_their_inertia(load, kind):
    physx = GEARS[kind](load)
    names = bind_robots(physx, "DOF_POSITION").dof_names
    put(physx, "DOF_ACTUATION_FORCE", [name == "j0" for name in names])
    physx.step_n_sync(60, DT)
    acceleration = 1 / (0.1 + 2**2 * 0.1)
    for tensor, value in (("DOF_VELOCITY", acceleration), ("DOF_POSITION", acceleration / 2)):
        found = dict(zip(names, get(physx, tensor), strict=True))
        assert found == pytest.approx({"j0": value, "j1": -2 * value}, rel=1e-3)


def follower_of_a_weld():
    rig = Rig()
    hinge = rig.joint("Revolute", "j", rig.base(), rig.link("wheel", X, inertia=0.1), X, Z)
    mimic(hinge, rig.root.GetChild("weld"), -2)
    author(hinge, {"newton:mimicCoef0": np.degrees(0.3)})
    return rig.simulate()


PINS = {
    "USD": lambda _: follower_of_a_weld(),
    "URDF": lambda load: load("r.urdf", urdf(("fixed", ""), ("continuous", '<mimic joint="j0" offset=".3"/>'))),
}


@pytest.mark.parametrize("kind", PINS)
def test_the_follower_of_a_fixed_leader_stays_at_its_offset(load, kind):
    physx = PINS[kind](load)
    put(physx, "DOF_ACTUATION_FORCE", 5)
    physx.step_n_sync(30, DT)
    assert np.ravel(bind_robots(physx, "DOF_POSITION").read())[-1] == pytest.approx(0.3, abs=1e-6)


def reach(physx, effort):
    put(physx, "DOF_ACTUATION_FORCE", np.eye(len(get(physx, "DOF_POSITION")))[0] * effort)
    physx.step_n_sync(90, DT)
    return get(physx, "DOF_POSITION")


@pytest.mark.parametrize(
    ("kind", "ratio", "limits"),
    [("revolute", -1, (0, 0.8)), ("revolute", -1, (-0.01, 0.9)), ("prismatic", 0.5, (1, 2)), ("revolute", 2, (0, 0))],
)
def test_a_leader_keeps_its_range_if_its_followers_limits_contradict_it(load, kind, ratio, limits):
    follower = kind, limit(*limits) + f'<mimic joint="j0" multiplier="{ratio}"/>'
    with pytest.warns(PhysXWarning, match="j1: its") as caught:
        physx = load("r.urdf", urdf(("revolute", limit(0, 0.8)), follower))
    assert any("j1: its limits contradict those of /r/joints/j0" in str(each.message) for each in caught)
    assert reach(physx, 10) == pytest.approx([0.8, 0.8 * ratio], abs=1e-4)
    assert reach(physx, -10) == pytest.approx([0, 0], abs=1e-4)


def test_a_contradiction_is_found_along_a_chain_and_a_narrower_limit_still_counts(load):
    second = "revolute", limit(-0.6, 0) + '<mimic joint="j0" multiplier="-1"/>'
    third = "revolute", limit(0, 1) + '<mimic joint="j1"/>'
    with pytest.warns(PhysXWarning, match="j2: its limits contradict") as caught:
        physx = load("r.urdf", urdf(("revolute", limit(0, 0.8)), second, third))
    assert len(caught) == 1
    assert reach(physx, 10) == pytest.approx([0.6, -0.6, -0.6], abs=1e-4)
