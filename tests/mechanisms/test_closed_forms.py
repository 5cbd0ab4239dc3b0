"""PhysX's tendons, gears and racks, motor curves and delays, against closed forms."""

import numpy as np
import pytest
from pxr import Sdf

from ovphysx import PhysXError
from tests.robots import Rig, X, Y, Z, bind_robots, get, put
from tests.scenes import ENV, G, author, bind, read

pytestmark = pytest.mark.filterwarnings("error::ovphysx.PhysXWarning")
DT = 1 / 120


def apply(prim, schema, name, **values):
    prim.AddAppliedSchema(f"PhysxTendon{schema}API:{name}")
    for key, value in values.items():
        if isinstance(value, list):
            prim.CreateAttribute(f"physxTendon:{name}:{key}", Sdf.ValueTypeNames.FloatArray).Set(value)
        elif key == "parentLink":
            prim.CreateRelationship(f"physxTendon:{name}:{key}").AddTarget(value)
        else:
            author(prim, {f"physxTendon:{name}:{key}": value})


def hung(kind, parent="top", **gains):
    """1 kg on a vertical slide, a metre below its base."""
    rig = Rig()
    base, weight = rig.base(Z), rig.link("weight", (0, 0, 0), inertia=0.1)
    slide = rig.joint("Prismatic", "slide", base, weight, (0, 0, 0), Z)
    gains = {"stiffness": 1000.0, "damping": 60.0} | gains
    if kind == "FIXED":
        apply(slide, "AxisRoot", "cord", gearing=[1.0], **gains)
    else:
        apply(base, "AttachmentRoot", "top", **gains)
        apply(weight, "AttachmentLeaf", "end", parentAttachment=parent, parentLink=base.GetPath(), restLength=1.0)
    return rig


def settled(physx):
    physx.step_n_sync(240, DT)
    return get(physx, "DOF_POSITION")[0]


@pytest.mark.parametrize("kind", ["FIXED", "SPATIAL"])
def test_a_weight_on_a_tendon_sags_by_its_weight_over_the_stiffness(kind):
    physx = hung(kind).simulate(2)
    assert settled(physx) == pytest.approx(-G / 1000, rel=1e-3)
    stiffness = bind_robots(physx, f"{kind}_TENDON_STIFFNESS")
    assert (stiffness.fixed_tendon_count, stiffness.spatial_tendon_count) == (kind == "FIXED", kind == "SPATIAL")
    assert stiffness.read().tolist() == [[1000], [1000]]
    stiffness.write([[1000.0], [500.0]])
    settled(physx)
    assert bind_robots(physx, "DOF_POSITION").read()[:, 0] == pytest.approx([-G / 1000, -G / 500], rel=1e-3)


@pytest.mark.parametrize(
    ("kind", "tensor", "shift"), [("FIXED", "OFFSET", -1), ("FIXED", "REST_LENGTH", 1), ("SPATIAL", "OFFSET", 1)]
)
def test_an_offset_adds_to_the_length_and_a_rest_length_takes_from_it(kind, tensor, shift):
    physx = hung(kind).simulate()
    put(physx, f"{kind}_TENDON_{tensor}", 0.05)
    assert settled(physx) == pytest.approx(0.05 * shift - G / 1000, rel=1e-3)


def test_a_limit_holds_with_its_own_stiffness():
    physx = hung("FIXED", stiffness=0.0).simulate()
    put(physx, "FIXED_TENDON_LIMIT", [-0.02, 0.02])
    put(physx, "FIXED_TENDON_LIMIT_STIFFNESS", 2000)
    assert settled(physx) == pytest.approx(-0.02 - G / 2000, rel=1e-3)


@pytest.mark.parametrize("kind", ["FIXED", "SPATIAL"])
def test_a_damper_gives_a_terminal_speed(kind):
    physx = hung(kind, stiffness=0.0).simulate()
    put(physx, f"{kind}_TENDON_DAMPING", 100)
    settled(physx)
    assert get(physx, "DOF_VELOCITY")[0] == pytest.approx(-G / 100, rel=1e-3)


def test_an_undamped_tendon_rings_at_its_frequency_and_keeps_its_amplitude():
    physx, path = hung("SPATIAL", stiffness=40.0, damping=0.0).simulate(), []
    for _ in range(240):
        physx.step_sync(DT)
        path.append(get(physx, "DOF_POSITION")[0])
    np.testing.assert_allclose(path, G / 40 * (np.cos(40**0.5 * DT * np.arange(1, 241)) - 1), atol=0.02 * G / 40)


def test_the_stiffest_tendon_is_stable():
    assert settled(hung("SPATIAL", stiffness=1e9, damping=0.0).simulate()) == pytest.approx(0, abs=1e-5)


def test_an_attachment_with_a_missing_parent_is_refused():
    with pytest.raises(PhysXError, match="the parent 'gone' of its attachment end is not on"):
        hung("SPATIAL", parent="gone").simulate()


def meshed(rig, kind, bodies, joints, ratio):
    prim = rig.stage.DefinePrim(f"{ENV}/robot/mesh", f"PhysxPhysics{kind}Joint")
    names = ("hinge0", "hinge1") if kind == "Gear" else ("hinge", "prismatic")
    for name, target in zip(("body0", "body1", *names), (*bodies, *joints), strict=True):
        prim.CreateRelationship(f"physics:{name}").AddTarget(target.GetPath())
    author(prim, {"physics:gearRatio" if kind == "Gear" else "physics:ratio": ratio})


MOUNTS = pytest.mark.parametrize("mount", ["one base", "the world"])


@MOUNTS
def test_gears_share_a_torque_and_stay_in_ratio_for_a_thousand_turns(mount):
    rig = Rig(articulated=mount == "one base")
    base = rig.base() if mount == "one base" else None
    wheels = [rig.link(f"wheel_{i}", i * Y, inertia=1.0) for i in range(2)]
    meshed(rig, "Gear", wheels, [rig.joint("Revolute", f"axle_{i}", base, wheels[i], i * Y) for i in range(2)], 2.0)
    physx = rig.simulate()
    speeds, positions = (bind_robots(physx, f"DOF_{name}") for name in ("VELOCITY", "POSITION"))
    torque = bind_robots(physx, "DOF_ACTUATION_FORCE")
    torque.write(np.reshape([1.0, 0], torque.shape))
    physx.step_n_sync(120, DT)
    assert speeds.read().ravel() == pytest.approx([0.2, -0.4], rel=1e-3)

    torque.write(np.zeros(torque.shape))
    speeds.write(np.reshape([30.0, -60], speeds.shape))
    physx.step_n_sync(round(1000 * 2 * np.pi / 30 * 30), 1 / 30)
    first, second = positions.read().ravel().astype(float)
    assert speeds.read().ravel() == pytest.approx([30, -60], rel=1e-3)
    assert np.sin((second + 2 * first) / 2) == pytest.approx(0, abs=1e-3)


@MOUNTS
def test_a_falling_rack_turns_its_pinion(mount):
    rig = Rig(articulated=mount == "one base")
    base = rig.base() if mount == "one base" else None
    pinion, rack = rig.link("pinion", X, inertia=0.01), rig.link("rack", Y, inertia=1.0)
    joints = rig.joint("Revolute", "axle", base, pinion, X), rig.joint("Prismatic", "slide", base, rack, Y, Z)
    meshed(rig, "RackAndPinion", (pinion, rack), joints, np.degrees(10.0))
    physx = rig.simulate()
    physx.step_n_sync(120, DT)
    assert read(physx, "VELOCITY", "/**/rack")[0, 2] == pytest.approx(-G / 2, rel=1e-3)
    assert abs(bind(physx, "VELOCITY", "/**/pinion").read()[0, 3]) == pytest.approx(10 * G / 2, rel=1e-3)


def flywheel(worlds=1, **drive):
    rig = Rig()
    rig.joint("Revolute", "axle", rig.base(), rig.link("wheel", X, inertia=1.0), X, **drive)
    return rig.simulate(worlds)


@pytest.mark.parametrize("by", ["drive", "force"])
def test_a_dc_motor_nears_its_no_load_speed_exponentially(by):
    physx = flywheel(damping=1e4, speed=100.0) if by == "drive" else flywheel()
    put(physx, "DOF_ACTUATION_FORCE", 1000 * (by == "force"))
    put(physx, "DOF_MOTOR_CURVE", [10, 5])
    physx.step_n_sync(60, DT)
    assert get(physx, "DOF_VELOCITY")[0] == pytest.approx(5 * (1 - np.exp(-10 / 5 * 0.5)), rel=0.01)


@pytest.mark.parametrize("command", ["ACTUATION_FORCE", "VELOCITY_TARGET", "POSITION_TARGET"])
def test_a_delay_shifts_the_response_by_whole_steps(command):
    physx, speeds = flywheel(3, stiffness=10.0, damping=1.0), []
    bind_robots(physx, "DOF_DELAY").write([[0], [1], [7]])
    physx.step_sync(DT)
    for step in range(30):
        put(physx, f"DOF_{command}", np.cos(step))
        physx.step_sync(DT)
        speeds.append(bind_robots(physx, "DOF_VELOCITY").read()[:, 0])
    prompt, *late = np.transpose(speeds)
    assert prompt.all()
    for delay, response in zip((1, 7), late, strict=True):
        np.testing.assert_array_equal(response, [*np.zeros(delay), *prompt[:-delay]])
