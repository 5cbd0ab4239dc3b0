"""URDF and MJCF files as assets."""

import pytest

from ovphysx import PhysXWarning, lab
from tests.lab.test_manager import manager


@pytest.mark.parametrize(("joint", "is_robot"), [("<joint/>", True), ("<freejoint/>", False)])
def test_what_an_import_leaves_out_gets_a_warning(tmp_path, joint, is_robot):
    path = tmp_path / "fish.xml"
    body = f'<body pos="0 0 1">{joint}<geom size="0.1"/></body>'
    path.write_text(f'<mujoco><option viscosity="0.1"/><worldbody>{body}</worldbody></mujoco>')
    with manager() as sim:
        add, cfg = (sim.add_robot, lab.RobotCfg) if is_robot else (sim.add_rigid_object, lab.RigidObjectCfg)
        with pytest.warns(PhysXWarning, match="^fish: .*fluid"):
            add(cfg(uid="fish", fpath=path))
