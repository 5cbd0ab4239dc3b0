"""Authoring jointed scenes. Angles are in radians and gains per radian here, and converted on the way into USD."""

from itertools import pairwise

import numpy as np
from pxr import Gf, UsdGeom, UsdPhysics
from scipy.spatial.transform import Rotation

from ovphysx import TensorType
from tests.scenes import ENV, Scene, author, capsule

X, Y, Z = np.eye(3)
_PER_DEGREE = np.pi / 180


class Rig(Scene):
    """Bodies and joints are named from ENV/robot, which is an articulation unless `articulated` is false."""

    def __init__(self, articulated=True, self_collision=False, ground=False, **settings):
        super().__init__(ground=ground, **settings)
        self.root = UsdGeom.Xform.Define(self.stage, f"{ENV}/robot").GetPrim()
        if articulated:
            UsdPhysics.ArticulationRootAPI.Apply(self.root)
            author(self.root, {"physxArticulation:enabledSelfCollisions": self_collision})

    def link(self, name, position, shape=None, inertia=None, rotation=(0, 0, 0, 1), attributes=(), **settings):
        """`inertia` is one principal moment or three."""
        attributes = dict(attributes)
        if inertia is not None:
            attributes["physics:diagonalInertia"] = tuple(np.broadcast_to(inertia, 3))
        return self.body(f"robot/{name}", shape, position, rotation, attributes=attributes, **settings)

    def joint(self, kind, name, parent, child, at, axis=X, limits=None, attributes=(), **drive):
        """`kind` is "Revolute" and so on, or "" for a D6. `parent` and `child` are prims, or None for the world.

        `at` and `axis` are in the world. `drive` takes stiffness, damping, target, speed and effort.
        """
        joint = UsdPhysics.Joint(self.stage.DefinePrim(f"{ENV}/robot/{name}", f"Physics{kind}Joint"))
        frame = Rotation.align_vectors([axis], [X])[0]
        for side, body in enumerate((parent, child)):
            position, rotation = np.zeros(3), Rotation.identity()
            if body:
                getattr(joint, f"CreateBody{side}Rel")().AddTarget(body.GetPath())
                matrix = np.array(UsdGeom.Xformable(body).ComputeLocalToWorldTransform(0))
                position, rotation = matrix[3, :3], Rotation.from_matrix(matrix[:3, :3].T)
            *vector, real = (rotation.inv() * frame).as_quat()
            getattr(joint, f"CreateLocalPos{side}Attr")(Gf.Vec3f(*rotation.inv().apply(at - position)))
            getattr(joint, f"CreateLocalRot{side}Attr")(Gf.Quatf(real, *vector))

        prim, unit = joint.GetPrim(), 1.0 if kind == "Prismatic" else _PER_DEGREE
        if limits:
            author(prim, {"physics:lowerLimit": limits[0] / unit, "physics:upperLimit": limits[1] / unit})
        if drive:
            instance = "linear" if kind == "Prismatic" else "angular"
            UsdPhysics.DriveAPI.Apply(prim, instance)
            names = {
                "stiffness": ("stiffness", unit),
                "damping": ("damping", unit),
                "target": ("targetPosition", 1 / unit),
                "speed": ("targetVelocity", 1 / unit),
                "effort": ("maxForce", 1.0),
            }
            author(prim, {f"drive:{instance}:physics:{names[k][0]}": v * names[k][1] for k, v in drive.items()})
        author(prim, dict(attributes))
        return prim

    def base(self, position=(0, 0, 0), shape=None):
        """A link that is welded to the world."""
        base = self.link("base", position, shape, inertia=1.0)
        self.joint("Fixed", "weld", None, base, position)
        return base


def snake(links, height=0.02, **settings):
    """Capsules of 0.1 kg along X, on hinges about Y and Z in turn. By default it lies on the ground."""
    rig = Rig(ground=True, **settings)
    bodies = [rig.link(f"link_{i}", (0.1 * i, 0, height), capsule(0.02, 0.025), mass=0.1) for i in range(links)]
    for i, (parent, child) in enumerate(pairwise(bodies)):
        rig.joint("Revolute", f"joint_{i}", parent, child, (0.1 * i + 0.05, 0, height), Y if i % 2 else Z)
    return rig


def mimic(follower, leader, ratio):
    follower.AddAppliedSchema("NewtonMimicAPI")
    follower.CreateRelationship("newton:mimicJoint").AddTarget(leader.GetPath())
    author(follower, {"newton:mimicCoef1": float(ratio)})


def friction(static, dynamic, viscous=0.0, axis="angular"):
    """Attributes for a joint."""
    values = {"staticFrictionEffort": static, "dynamicFrictionEffort": dynamic}
    values["viscousFrictionCoefficient"] = viscous * (_PER_DEGREE if axis == "angular" else 1)
    return {f"physxJointAxis:{axis}:{name}": float(value) for name, value in values.items()}


def bind_robots(physx, name, pattern="/**"):
    return physx.create_tensor_binding(pattern, tensor_type=TensorType[f"ARTICULATION_{name}"])


def read_robots(physx, name, pattern="/**"):
    """On the host, from any device."""
    binding = bind_robots(physx, name, pattern)
    return binding.read(np.empty(binding.shape, binding.dtype))


def get(physx, name):
    """The first robot's row, on the host and in float64."""
    return read_robots(physx, name)[0].astype(float)


def put(physx, name, values):
    """The same row for every robot."""
    binding = bind_robots(physx, name)
    binding.write(np.broadcast_to(values, binding.shape))
