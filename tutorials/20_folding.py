"""Take a cloth by the edge that overhangs a table, and fold it in half. The argument is the number of worlds."""

import sys

import numpy as np
from scipy.spatial.transform import Rotation

from ovphysx import lab
from ovphysx.lab.envs.robots import ARM
from ovphysx.lab.motion import KinematicChain

WORLDS = int(sys.argv[1]) if len(sys.argv) > 1 else 64
LENGTH, EDGE, TOP = 0.2, 0.38, 0.1  # the cloth's length and near edge, and the table's height
OPEN, CLOSED = 0.02, -0.005

sim = lab.SimulationManager(lab.SimulationManagerCfg(num_envs=WORLDS, device="cpu"))
table = lab.BoxCfg((0.3, 0.3, TOP))
sim.add_rigid_object(
    lab.RigidObjectCfg(uid="table", shape=table, body_type="static", init_pos=(EDGE + 0.17, 0, TOP / 2))
)
drive = lab.JointDriveCfg(stiffness={".*": 3000, "grip.*": 600}, damping={".*": 100, "grip.*": 100})
weightless = lab.RigidBodyAttributesCfg(enable_gravity=False)  # as a real arm's controller makes it
arm = sim.add_robot(lab.RobotCfg(uid="arm", fpath=ARM, drive=drive, attrs=weightless))
cloth = sim.add_deformable_object(
    lab.DeformableObjectCfg(
        uid="cloth",
        shape=lab.ClothCfg((LENGTH, 0.12), nodes=(15, 7)),
        attrs=lab.DeformableAttributesCfg(youngs_modulus=2e5, density=400, bending_stiffness=2e-5),
        init_pos=(EDGE + LENGTH / 2, 0, TOP + 0.0005),
    )
)
sim.prepare()
cloth.set_friction(np.linspace(0.5, 1.0, WORLDS))

chain = KinematicChain(arm, "hand", arm.joint_names[:6])


def reach(x: float, z: float, pitch: float) -> np.ndarray:
    """The joints' positions for a hand that points along x, tilted down by `pitch`, with one finger above the other."""
    turn = Rotation.from_euler("zyz", [np.pi / 2, np.pi / 2 + pitch, 0]).as_quat()
    return np.asarray(chain.inverse(np.tile([x, 0, z, *turn], (WORLDS, 1)), restarts=0).qpos)


def move(path: np.ndarray, grip: float) -> None:
    """Each row of the path is x, z and pitch, for two steps."""
    arm.set_qpos_target(grip, "grip")
    for place in path:
        arm.set_qpos_target(reach(*place), chain.joint_names)
        sim.update(2)


arm.set_qpos([0, 0.2, 2.2, 0, -0.8, 1.5], chain.joint_names)
arm.set_qpos(reach(EDGE - 0.03, TOP, 0), chain.joint_names)
arm.set_qpos(OPEN * np.array([1, -1]), ["grip", "grip_follower"])
move(np.linspace((EDGE - 0.03, TOP, 0), (EDGE, TOP, 0), 15), OPEN)
move(np.tile((EDGE, TOP, 0), (30, 1)), CLOSED)
# The edge goes over the middle in an arc, and the hand turns with it.
angles = np.pi * np.sin(np.linspace(0, np.pi / 2, 90)) ** 2
arc = np.c_[EDGE + 0.47 * LENGTH * (1 - np.cos(angles)), TOP + 0.09 * np.sin(angles) + 0.012 * angles, 0.65 * angles]
move(arc, CLOSED)
move(np.tile(arc[-1], (15, 1)), OPEN)
move(np.linspace(arc[-1], arc[-1] + [0.04, 0.06, 0], 35), OPEN)

nodes = cloth.get_nodal_pos()
lengths = np.ptp(nodes[:, :, 0], axis=1)
print(f"the shortest folded cloth measures = {lengths.min():.3f} m")
print(f"the longest measures = {lengths.max():.3f} m")
print(f"the two edges are at most apart by = {np.linalg.norm(nodes[:, :7] - nodes[:, -7:], axis=2).max():.3f} m")
sim.destroy()
