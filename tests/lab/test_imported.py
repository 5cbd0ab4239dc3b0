"""URDF and MJCF files as assets."""

import warnings

import pytest

from ovphysx import PhysXWarning, lab
from tests.lab.test_manager import manager


@pytest.mark.parametrize(("joint", "is_robot"), [("<joint/>", True), ("<freejoint/>", False)])
def test_what_an_import_leaves_out_gets_a_warning(tmp_path, joint, is_robot):
    path = tmp_path / "fish.xml"
    body = f'<body pos="0 0 1">{joint}<geom size="0.1"/></body>'
    path.write_text(f'<mujoco><option><flag override="enable"/></option><worldbody>{body}</worldbody></mujoco>')
    with manager() as sim:
        add, cfg = (sim.add_robot, lab.RobotCfg) if is_robot else (sim.add_rigid_object, lab.RigidObjectCfg)
        with pytest.warns(PhysXWarning, match="^fish: .*override"):
            add(cfg(uid="fish", fpath=path))


def gripper(path, lower):
    """The right finger mimics the left, whose range starts at `lower`."""
    mass = '<inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial>'
    links = "".join(f'<link name="{name}">{mass}</link>' for name in ("palm", "left", "right"))
    slides = "".join(
        f'<joint name="{name}" type="prismatic"><parent link="palm"/><child link="{name}"/><axis xyz="{axis}"/>'
        f'<limit lower="{lower}" upper="0.1" effort="100" velocity="1"/>{more}</joint>'
        for name, axis, more in (("left", "0 1 0", ""), ("right", "0 -1 0", '<mimic joint="left"/>'))
    )
    path.write_text(f'<robot name="gripper">{links}{slides}</robot>')
    return path


@pytest.mark.parametrize("lower", [0, 0.02])
def test_a_gripper_holds_the_start_that_its_leader_is_given_without_a_warning(tmp_path, lower):
    start = {"init_pos": (1, 2, 3), "init_rot": (0, 0, 1, 0), "init_qpos": {"left": 0.06}, "fix_base": True}
    drive = lab.JointDriveCfg(stiffness=1000, damping=50)
    with manager() as sim, warnings.catch_warnings():
        warnings.simplefilter("error", PhysXWarning)
        robot = sim.add_robot(lab.RobotCfg(uid="hand", fpath=gripper(tmp_path / "g.urdf", lower), drive=drive, **start))
        sim.prepare()
        sim.update(60)
        assert robot.get_qpos()[0] == pytest.approx([0.06, 0.06], abs=1e-5)
        assert robot.get_link_pose("right")[0, :3] == pytest.approx([1, 2.06, 3], abs=1e-5)


def test_a_mimic_with_a_drive_does_not_pull_against_its_leader(tmp_path):
    drive, path = lab.JointDriveCfg(stiffness=1000, damping=80), gripper(tmp_path / "g.urdf", 0)
    with manager() as sim:
        robot = sim.add_robot(lab.RobotCfg(uid="hand", fpath=path, drive=drive, fix_base=True))
        sim.prepare()
        robot.set_qpos_target(0.08, "left", env_ids=[1])
        sim.update(180)
        assert robot.get_qpos().ravel() == pytest.approx([0, 0, 0.08, 0.08], abs=1e-4)
