"""Put a peg into its hole and run a nut down a bolt, in every world. The argument is the number of worlds.

The first run bakes the distance fields of the four parts, which takes a few seconds each. Later runs find them cached.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import trimesh
from numpy.typing import ArrayLike, NDArray

from ovphysx import lab
from ovphysx.lab.envs.robots import ARM
from ovphysx.lab.motion import KinematicChain

WORLDS = int(sys.argv[1]) if len(sys.argv) > 1 else 64
PEG, CLEARANCE, PITCH = 0.01, 0.0002, 0.002  # the thread is M16
OPEN, CLOSED = 0.025, -0.01  # targets of the fingers
FROM, TO = np.radians([60, -120])  # the hand's yaw in a stroke, at which it faces two flats of the nut
Array = NDArray[np.floating]


def revolved(radii: ArrayLike, heights: ArrayLike) -> trimesh.Trimesh:
    """An outline, which may change with the angle, swept about z in 72 steps."""
    angles = np.linspace(0, 2 * np.pi, 73)[:, None]
    points = np.stack(np.broadcast_arrays(radii * np.cos(angles), radii * np.sin(angles), heights), axis=-1)
    at = np.arange(points.size // 3).reshape(points.shape[:2])
    quads = np.stack([at[:-1, :-1], at[1:, :-1], at[1:, 1:], at[:-1, 1:]], axis=-1)
    return trimesh.Trimesh(points.reshape(-1, 3), quads.reshape(-1, 4))


def thread(length: float, radius: float) -> tuple[Array, Array]:
    """The outline rises by one pitch in a turn: a crest, a flank, a root and a flank, over and over."""
    corners, rise = np.array([0, 2, 7, 11, 16]) / 16, np.linspace(0, 1, 73)[:, None]
    heights = np.clip(PITCH * ((np.arange(-2, length / PITCH + 2)[:, None] + corners[:-1]).ravel() + rise), 0, length)
    return radius - 0.5413 * PITCH * np.interp((heights / PITCH - rise) % 1, corners, [0, 0, 1, 1, 0]), heights


def parts() -> dict[str, trimesh.Trimesh]:
    hole, (outer, up), (inner, down) = (PEG + CLEARANCE) / 2, thread(0.04, 0.0079), thread(0.013, 0.0081)
    hexagon = 0.012 / np.cos(np.linspace(0, 2 * np.pi, 73)[:, None] % (np.pi / 3) - np.pi / 6)
    return {
        "peg": revolved([0, PEG / 2, PEG / 2, 0], [0, 0, 0.06, 0.06]),
        "socket": revolved([0, 0.015, 0.015, hole, hole, 0], [0, 0, 0.025, 0.025, 0.005, 0.005]),
        "bolt": revolved(np.pad(outer, ((0, 0), (1, 1))), np.pad(up, ((0, 0), (1, 1)), "edge")),
        "nut": revolved(
            np.c_[inner[:, ::-1], hexagon, hexagon, inner[:, -1]], np.c_[down[:, ::-1], down[:, [0, -1, -1]]]
        ),
    }


sim = lab.SimulationManager(lab.SimulationManagerCfg(num_envs=WORLDS, physics_dt=1 / 120, device="cpu"))
drive = lab.JointDriveCfg(stiffness={".*": 3000, "grip.*": 600}, damping={".*": 100, "grip.*": 30})
weightless = lab.RigidBodyAttributesCfg(enable_gravity=False)  # as a real arm's controller makes it
arm = sim.add_robot(lab.RobotCfg(uid="arm", fpath=ARM, drive=drive, attrs=weightless))
steel, oiled = lab.RigidBodyAttributesCfg(density=7800), lab.MaterialCfg(static_friction=0.15)
things: dict[str, lab.RigidObject] = {}
with tempfile.TemporaryDirectory() as folder:
    for name, mesh in parts().items():
        mesh.export(path := Path(folder, f"{name}.ply"))
        # A concave mesh that moves gets a field by default. Fixtures need none, but are quicker with one.
        shape = lab.MeshCfg(path, approximation="sdf")
        if name in ("peg", "nut"):
            cfg = lab.RigidObjectCfg(uid=name, shape=shape, attrs=steel, material=oiled, init_pos=(1, len(things), 0))
        else:
            cfg = lab.RigidObjectCfg(uid=name, shape=shape, body_type="kinematic", material=oiled)
        things[name] = sim.add_rigid_object(cfg)
sim.prepare()

# Each world has its parts in other places.
rng = np.random.default_rng(0)
peg, socket, bolt = (
    np.array([0.4, y, 0]) + rng.uniform(-0.03, 0.03, (WORLDS, 3)) * [1, 1, 0] for y in (-0.15, 0, 0.15)
)
UP = np.array([0, 0, 1.0])
for name, place in {"socket": socket, "bolt": bolt, "peg": peg, "nut": bolt + 13 * PITCH * UP}.items():
    things[name].set_local_pose(np.c_[place, np.tile([0, 0, 0, 1], (WORLDS, 1))])
    sim.update(1)  # a kinematic body takes a step to get there, and would knock away what came with it

chain = KinematicChain(arm, "hand", arm.joint_names[:6])
arm.set_qpos([0, 0.4, 1.3, 0, 1.4, 0], chain.joint_names)


def move(place: Array, yaw: float, grip: float, steps: int) -> None:
    """Takes the hand, pointing down, along a straight line to a place, and lets it settle there."""
    start = chain.forward()
    turned = 2 * np.arctan2(-start[:, 3], start[:, 4])
    turned = (turned + np.pi) % (2 * np.pi) - np.pi
    arm.set_qpos_target(grip, "grip")
    qpos = arm.get_qpos(chain.joint_names)
    for share in np.sin(np.linspace(0, np.pi / 2, steps // 2)) ** 2:
        half = (turned + share * (yaw - turned)) / 2
        pose = np.c_[start[:, :3] + share * (place - start[:, :3]), -np.sin(half), np.cos(half), np.zeros((WORLDS, 2))]
        qpos = chain.inverse(pose, qpos, position_tolerance=2e-6, rotation_tolerance=2e-5, restarts=0).qpos
        arm.set_qpos_target(qpos, chain.joint_names)
        sim.update(2)
    sim.update(20)


def height(name: str) -> Array:
    return np.asarray(things[name].get_local_pose()[:, 2])


move(peg + 0.1 * UP, 0, OPEN, 40)
move(peg + 0.06 * UP, 0, OPEN, 30)
move(peg + 0.06 * UP, 0, CLOSED, 10)
move(peg + 0.1 * UP, 0, CLOSED, 30)
move(socket + 0.09 * UP, 0, CLOSED, 60)
# The peg may have shifted in the fingers, so it is the peg's tip that is brought over the hole.
over = chain.forward()[:, :3] + (socket - things["peg"].get_local_pose()[:, :3]) * [1, 1, 0]
move(over, 0, CLOSED, 10)
move(over - 0.02 * UP, 0, CLOSED, 60)
move(over - 0.02 * UP, 0, OPEN, 10)
move(over + 0.03 * UP, 0, OPEN, 30)
print(f"the shallowest peg is in its hole by = {0.025 - height('peg').max():.5f} m")

move(bolt + 0.08 * UP, FROM, OPEN, 60)
before = height("nut")
for _stroke in range(4):
    # The fingers take the nut by two flats, follow it down for half a turn, and go back for more.
    grasp = bolt + (height("nut")[:, None] + 0.017) * UP
    move(grasp, FROM, OPEN, 40)
    move(grasp, FROM, CLOSED, 10)
    move(grasp - PITCH / 2 * UP, TO, CLOSED, 60)
    move(grasp - PITCH / 2 * UP, TO, OPEN, 10)
print(f"in two turns, the slowest nut went down by = {(before - height('nut')).min():.5f} m")
print(f"in two turns, the fastest nut went down by = {(before - height('nut')).max():.5f} m")
sim.destroy()
