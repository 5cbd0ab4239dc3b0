"""Lift a soft cube by friction, in worlds that each have another stiffness. The argument is the number of worlds."""

import sys

import numpy as np

from ovphysx import lab
from ovphysx.lab.envs.robots import ARM
from ovphysx.lab.motion import KinematicChain

WORLDS = int(sys.argv[1]) if len(sys.argv) > 1 else 64

sim = lab.SimulationManager(lab.SimulationManagerCfg(num_envs=WORLDS, device="cpu"))
drive = lab.JointDriveCfg(stiffness={".*": 3000, "grip.*": 150}, damping={".*": 100, "grip.*": 10})
weightless = lab.RigidBodyAttributesCfg(enable_gravity=False)  # as a real arm's controller makes it
arm = sim.add_robot(lab.RobotCfg(uid="arm", fpath=ARM, drive=drive, attrs=weightless))
cube = sim.add_deformable_object(
    lab.DeformableObjectCfg(uid="cube", shape=lab.BoxCfg((0.05, 0.05, 0.05)), resolution=4, init_pos=(0.4, 0, 0.025))
)
pads = sim.add_sensor(lab.ContactSensorCfg(uid="pads", bodies="arm/.*finger", filters="cube"))
sim.prepare()
cube.set_youngs_modulus(np.geomspace(2e4, 1e5, WORLDS))

chain = KinematicChain(arm, "hand", arm.joint_names[:6])
arm.set_qpos([0, 0.4, 1.3, 0, 1.4, 0], chain.joint_names)


def move(height: float, grip: float, steps: int) -> None:
    """Takes the hand, pointing down, along a straight line to a height over the cube."""
    start, goal = chain.forward()[:, :3], np.array([0.4, 0, height])
    qpos = arm.get_qpos(chain.joint_names)
    arm.set_qpos_target(grip, "grip")
    for share in np.sin(np.linspace(0, np.pi / 2, steps)) ** 2:
        pose = np.c_[start + share * (goal - start), np.tile([0, 1, 0, 0], (WORLDS, 1))]
        qpos = chain.inverse(pose, qpos, restarts=0).qpos
        arm.set_qpos_target(qpos, chain.joint_names)
        sim.update()


move(0.1, 0.04, 40)
move(0.025, 0.04, 40)
move(0.025, 0.0, 30)
move(0.225, 0.0, 90)
sim.update(30)

heights, weight = cube.nodal_pos_w[:, :, 2].mean(axis=1), 9.81 * cube.get_nodal_mass()[0].sum()
print(f"the lowest cube is at = {heights.min():.4f} m")
print(f"the highest is at = {heights.max():.4f} m")
dents = 0.05 - 2 * arm.get_qpos("grip")[:, 0]
print(f"the softest is squeezed by = {dents[0]:.4f} m")
print(f"the stiffest is squeezed by = {dents[-1]:.4f} m")
reading = pads.read()
carried = -(reading.normal_force + reading.friction_force)[:, :, 2].sum(axis=1)
print(f"the fingers carry {carried.mean():.2f} N of its {weight:.2f} N")
sim.destroy()
