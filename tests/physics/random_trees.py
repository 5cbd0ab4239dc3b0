"""A seeded random tree of links, as a stage for us and as a model for MuJoCo."""

import mujoco
import numpy as np
from pxr import UsdPhysics
from scipy.spatial.transform import Rotation

from tests.robots import Rig, get, put
from tests.scenes import G

_KINDS = {"Revolute": "hinge", "Prismatic": "slide", "Spherical": "ball", "Fixed": None}


def _words(values):
    return " ".join(f"{value:.12g}" for value in values)


class RandomTree:
    def __init__(self, seed, floating, links=8, kinds=("Revolute", "Revolute", "Prismatic", "Fixed"), gravity=G):
        rng, self.floating = np.random.default_rng(seed), floating
        self.rig = Rig(articulated=not floating, gravity=(0, 0, -gravity))
        parents = [-1, *(rng.integers(max(0, index - 3), index) for index in range(1, links))]
        prims, places, inner, self._joints = [], [], [], []
        for index, parent in enumerate(parents):
            place = rng.uniform(-0.3, 0.3, 3) + (places[parent] if index else 0)
            turn, axes = Rotation.random(rng=rng).as_quat(), Rotation.random(rng=rng)
            mass, center, moments = rng.uniform(0.5, 3), rng.uniform(-0.1, 0.1, 3), rng.uniform(0.02, 0.039, 3)
            frame = {"physics:centerOfMass": tuple(center)}
            prims.append(self.rig.link(f"link_{index}", place, None, moments, turn, frame, mass=mass))
            real, *vector = axes.as_quat(scalar_first=True)
            attribute = prims[-1].GetAttribute("physics:principalAxes")
            attribute.Set(type(attribute.Get())(real, *vector))
            places.append(place)

            # MuJoCo's bodies keep the world's axes, and have a site for the prim's frame.
            turn = Rotation.from_quat(turn)
            principal = _words((turn * axes).as_quat(scalar_first=True))
            text = f'<inertial pos="{_words(turn.apply(center))}" quat="{principal}" mass="{mass}" '
            text += f'diaginertia="{_words(moments)}"/>'
            text += f'<site name="link_{index}" quat="{_words(turn.as_quat(scalar_first=True))}"/>'
            if index:
                text += self._join(rng, f"joint_{index}", rng.choice(kinds), prims[parent], prims[-1], place)
            elif floating:
                text += "<freejoint/>"
                UsdPhysics.ArticulationRootAPI.Apply(prims[0])
            else:
                self.rig.joint("Fixed", "weld", None, prims[0], place)
            inner.append(text)

        def body(index):
            offset = places[index] - (places[parents[index]] if index else 0)
            children = "".join(body(child) for child, parent in enumerate(parents) if parent == index)
            return f'<body name="link_{index}" pos="{_words(offset)}">{inner[index]}{children}</body>'

        self.model = mujoco.MjModel.from_xml_string(
            f'<mujoco><option gravity="0 0 {-gravity}" integrator="RK4" timestep="5e-4"/>'
            f"<worldbody>{body(0)}</worldbody></mujoco>"
        )
        self.data = mujoco.MjData(self.model)
        self.bodies = [self.model.body(f"link_{index}").id for index in range(links)]
        self._seed = seed

    def _join(self, rng, name, kind, parent, child, place):
        offset, axis = rng.uniform(-0.15, 0.15, 3), Rotation.random(rng=rng).apply([1, 0, 0])
        flipped, armature = kind != "Spherical" and rng.random() < 0.3, rng.uniform(0, 0.02)
        ends = (child, parent) if flipped else (parent, child)
        attributes = {} if kind == "Fixed" else {"physxJoint:armature": armature}
        self.rig.joint(kind, name, *ends, place + offset, axis, attributes=attributes)
        if kind == "Fixed":
            return ""
        # A ball's coordinates are about the joint's axes for us, and about the body's for MuJoCo.
        self._joints.append((name, Rotation.align_vectors([axis], [[1, 0, 0]])[0] if kind == "Spherical" else None))
        direction = _words(-axis if flipped else axis)
        place = f'pos="{_words(offset)}" axis="{direction}"'
        return f'<joint name="{name}" type="{_KINDS[kind]}" {place} armature="{armature}"/>'

    def randomize_state(self, physx, speed=2.0):
        """Gives both engines one random state. Returns our generalised velocity."""
        rng = np.random.default_rng(self._seed)
        for name, ball in self._joints:
            joint = self.data.joint(name)
            joint.qpos = (
                Rotation.from_rotvec(rng.uniform(-1, 1, 3)).as_quat(scalar_first=True)
                if ball is not None
                else rng.uniform(-1, 1)
            )
        self.data.qvel = rng.uniform(-speed, speed, self.model.nv)
        mujoco.mj_forward(self.model, self.data)
        velocity = self.to_ours() @ self.data.qvel
        put(physx, "DOF_POSITION", self.positions())
        put(physx, "DOF_VELOCITY", velocity[6 * self.floating :])
        if self.floating:
            put(physx, "ROOT_VELOCITY", velocity[:6])
        return velocity

    def positions(self):
        parts = [(self.data.joint(name).qpos, ball) for name, ball in self._joints]
        return np.concatenate(
            [
                ball.inv().apply(Rotation.from_quat(q, scalar_first=True).as_rotvec()) if ball is not None else q
                for q, ball in parts
            ]
        )

    def jacobian(self):
        """[links, 6, nv], at the centres of mass."""
        rows = np.zeros((len(self.bodies), 6, self.model.nv))
        for row, body in zip(rows, self.bodies, strict=True):
            mujoco.mj_jacBodyCom(self.model, self.data, row[:3], row[3:], body)
        return rows

    def to_ours(self):
        """The matrix that takes MuJoCo's velocities to ours."""
        identity, rows = np.eye(self.model.nv), [self.jacobian()[0]] if self.floating else []
        for name, ball in self._joints:
            first = self.model.joint(name).dofadr[0]
            rows.append(
                ball.inv().as_matrix() @ identity[first : first + 3]
                if ball is not None
                else identity[first : first + 1]
            )
        return np.concatenate(rows)

    def pose_error(self, physx):
        """The greatest distance and angle between the two engines' links."""
        pose, sites = get(physx, "LINK_POSE"), [self.data.site(f"link_{i}") for i in range(len(self.bodies))]
        turns = Rotation.from_matrix([site.xmat.reshape(3, 3) for site in sites]).inv() * Rotation.from_quat(
            pose[:, 3:]
        )
        return max(np.abs(pose[:, :3] - [site.xpos for site in sites]).max(), turns.magnitude().max())
