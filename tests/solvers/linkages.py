"""Closed linkages, for tests and benchmarks."""

import numpy as np
from scipy.spatial.transform import Rotation

from tests.robots import Rig, X, Y, bind_robots
from tests.scenes import box, capsule, sphere

CRANK, ROD, MOTOR, STANCE = 0.1, 0.2, 0.03, 0.22
HIPS = [(x, y) for x in (-0.35, 0, 0.35) for y in (-0.2, 0.2)]
SIDES = (-1, 1)
_LOOP = {"physics:excludeFromArticulation": True}


def bar(rig, name, start, end, mass, radius=0.008, collides=False):
    """A thin rod between two points."""
    way = np.subtract(end, start)
    length, rotation = np.linalg.norm(way), Rotation.align_vectors([way], [X])[0].as_quat()
    inertia = mass * np.array([radius**2 / 2, length**2 / 12, length**2 / 12])
    shape = capsule(radius, length / 2) if collides else None
    return rig.link(name, np.add(start, end) / 2, shape, inertia, rotation, mass=mass)


def parallelogram(angle, articulated, crank_mass=1e-3):
    """A beam of 1 kg on two light cranks of 1 m. Its four hinges lock three directions twice."""
    rig, swing = Rig(articulated), np.array([np.sin(angle), 0, -np.cos(angle)])
    base, beam = rig.base(), bar(rig, "beam", swing, swing + X, 1.0)
    for index in range(2):
        crank = bar(rig, f"crank_{index}", index * X, index * X + swing, crank_mass)
        rig.joint("Revolute", f"top_{index}", base, crank, index * X, Y)
        rig.joint("Revolute", f"bottom_{index}", crank, beam, index * X + swing, Y, attributes=_LOOP if index else ())
    return rig


def crank_angle(side, x, z):
    """From straight down towards +X, for a foot at (x, z) from the hip."""
    x = x - side * MOTOR
    reach = np.hypot(x, z)
    return np.arctan2(x, -z) + side * np.arccos((reach**2 + CRANK**2 - ROD**2) / (2 * reach * CRANK))


def walker(closing="Revolute"):
    """31 bodies: a trunk and six five-bar legs, each on a hip that rolls. A hinge closes a leg redundantly."""
    rig, height = Rig(ground=True, friction=0.8), STANCE + 0.015
    trunk, servo = rig.link("trunk", (0, 0, height), box(0.4, 0.15, 0.03), mass=6.0), {"stiffness": 40, "damping": 1}
    for leg, (x, y) in enumerate(HIPS):
        at, foot = np.array([x, y, height]), np.array([x, y, height - STANCE])
        hip, rods = rig.link(f"hip_{leg}", at, inertia=5e-4, mass=0.4), []
        rig.joint("Revolute", f"roll_{leg}", trunk, hip, at, X, limits=(-0.5, 0.5), effort=10, **servo)
        for end, side in enumerate(SIDES):
            motor, angle = at + side * MOTOR * X, crank_angle(side, 0, -STANCE)
            knee = motor + CRANK * np.array([np.sin(angle), 0, -np.cos(angle)])
            crank = bar(rig, f"crank_{leg}_{end}", motor, knee, 0.1)
            rods.append(bar(rig, f"rod_{leg}_{end}", knee, foot, 0.1))
            rig.joint("Revolute", f"motor_{leg}_{end}", hip, crank, motor, -Y, effort=10, **servo)
            rig.joint("Revolute", f"knee_{leg}_{end}", crank, rods[-1], knee, Y)
        rig.collider(f"{rods[0].GetPath()}/foot", sphere(0.015), (ROD / 2, 0, 0))
        rig.joint(closing, f"ankle_{leg}", *rods, foot, Y, attributes=_LOOP)
    return rig


class Gait:
    """Walks every world on alternate tripods, each at a pace of its own, and with a turn."""

    def __init__(self, physx):
        self._targets = bind_robots(physx, "DOF_POSITION_TARGET")
        rng, worlds = np.random.default_rng(0), self._targets.shape[0]
        self.rate, self.stride, self.turn = rng.uniform((1, 0.06, -0.3), (2, 0.12, 0.3), (worlds, 3)).T

    def command(self, time):
        targets, names, ease = np.zeros(self._targets.shape), self._targets.dof_names, min(2 * time, 1)
        for leg, (_, y) in enumerate(HIPS):
            phase = 2 * np.pi * self.rate * time + np.pi * (leg // 2 + leg % 2)
            x = -ease * self.stride * (1 + np.sign(y) * self.turn) / 2 * np.cos(phase)
            z = ease * 0.04 * np.maximum(np.sin(phase), 0) - STANCE
            for end, side in enumerate(SIDES):
                turn = crank_angle(side, x, z) - crank_angle(side, 0, -STANCE)
                targets[:, names.index(f"motor_{leg}_{end}")] = turn
        self._targets.write(targets)
