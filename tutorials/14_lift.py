"""Lift a cube in every world by inverse kinematics. The arguments are the number of worlds and a seed."""

import sys

import gymnasium
import numpy as np

from ovphysx.lab.envs.lift import Lift
from ovphysx.lab.motion import KinematicChain

WORLDS = int(sys.argv[1]) if len(sys.argv) > 1 else 64
SEED = int(sys.argv[2]) if len(sys.argv) > 2 else 0
OPEN, CLOSED = 1.0, -1.0
# What to do, for how many steps of 1/30 s, at what height above the cube's first place, and with what grip.
PHASES = [("hover", 20, 0.1, OPEN), ("descend", 20, 0.0, OPEN), ("grasp", 10, 0.0, CLOSED), ("lift", 50, 0.25, CLOSED)]

env = gymnasium.make_vec("ovphysx/Lift-v0", num_envs=WORLDS, device="cpu")
assert isinstance(env, Lift)
chain = KinematicChain(env.robot, "hand", "arm")
observations, _ = env.reset(seed=SEED)

# The hand points down, and faces the pair of the cube's sides that takes the least turn.
cube = observations[:, 21:28]
yaw = (2 * np.arctan2(cube[:, 5], cube[:, 6]) + np.pi / 4) % (np.pi / 2) - np.pi / 4
grasp = np.c_[cube[:, :3], -np.sin(yaw / 2), np.cos(yaw / 2), np.zeros((WORLDS, 2))]

for phase, steps, height, grip in PHASES:
    goal = chain.inverse(grasp + height * np.eye(7)[2]).qpos
    for _step in range(steps):
        # All joints are slowed alike, so that they arrive together.
        turns = (goal - observations[:, :6]) / env.joint_step
        turns /= np.maximum(1, abs(turns).max(axis=1, keepdims=True))
        observations, _, _, _, info = env.step(np.c_[turns, np.full(WORLDS, grip)])
    print(f"{phase:8} lowest cube = {info['cube_height'].min():.3f} m")

print(f"{info['success'].sum()} of {WORLDS} cubes are held up")
env.close()
