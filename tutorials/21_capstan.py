"""Pull a rope round a peg to lift a weight, with another friction in each world. The argument is the number of worlds.

The pull is the weight times exp(friction x angle), and the peg carries both.
"""

import sys

import numpy as np

from ovphysx import lab

WORLDS = int(sys.argv[1]) if len(sys.argv) > 1 else 64
MASS, RADIUS, TOP = 0.2, 0.055, 1.0  # the radius is that of the rope's middle

sim = lab.SimulationManager(lab.SimulationManagerCfg(num_envs=WORLDS, device="cpu"))
post = lab.CylinderCfg(RADIUS - 0.005, 0.2, "Y")
peg = sim.add_rigid_object(lab.RigidObjectCfg(uid="peg", shape=post, body_type="static", init_pos=(0, 0, TOP)))
heavy = lab.RigidBodyAttributesCfg(mass=MASS, linear_damping=2.0)
weight = sim.add_rigid_object(
    lab.RigidObjectCfg(uid="weight", shape=lab.SphereCfg(0.02), attrs=heavy, init_pos=(-RADIUS, 0, TOP - 0.32))
)
arc = [(RADIUS * np.cos(angle), 0, RADIUS * np.sin(angle)) for angle in np.linspace(np.pi, 0, 30)]
sim.add_deformable_object(
    lab.DeformableObjectCfg(
        uid="rope",
        shape=lab.RopeCfg([(-RADIUS, 0, -0.3), *arc, (RADIUS, 0, -0.05)], nodes=48),
        attrs=lab.DeformableAttributesCfg(youngs_modulus=2e6, density=100, bending_stiffness=1e-6),
        material=lab.MaterialCfg(static_friction=1.0, friction_combine_mode="multiply"),
        attachments={"weight": [0]},
        init_pos=(0, 0, TOP),
    )
)
# The last node goes down by 0.2 m between two frames that are 2 s apart.
sim.register_kinematic_nodal_trajectory("rope", [-1], [[(0, 0, 0)], [(0, 0, -0.2)]], fps=0.5)
load = sim.add_sensor(lab.ContactSensorCfg(uid="load", bodies="peg"))
sim.prepare()
friction = np.linspace(0.05, 0.3, WORLDS)
peg.set_friction(friction)

sim.update(120)
before, carried = weight.get_local_pose()[:, 2], np.zeros(WORLDS)
for _ in range(120):
    sim.update()
    reading = load.read()
    carried -= (reading.normal_force + reading.friction_force)[:, 0, 2] / 120

rises = weight.get_local_pose()[:, 2] - before
print(f"in the last second, the slowest weight rose by = {rises.min():.4f} m")
print(f"the fastest rose by = {rises.max():.4f} m")
for world in (0, WORLDS // 2, WORLDS - 1):
    expected = MASS * 9.81 * (1 + np.exp(friction[world] * np.pi))
    print(f"at a friction of {friction[world]:.2f} the peg carries {carried[world]:.2f} N, in theory {expected:.2f} N")
sim.destroy()
