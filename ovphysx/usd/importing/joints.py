"""Writes a blueprint's joints as prims. USD has angles in degrees, and most gains per degree."""

import math
from collections.abc import Mapping, Sequence

from pxr import Gf, Usd

from ovphysx.geometry import poses
from ovphysx.geometry.poses import DEGREE, Pose
from ovphysx.importing.blueprint import Joint, Link
from ovphysx.usd.authoring.prims import add_child, add_children, apply, quaternion, relate, set_values

_TYPES = {
    "fixed": "PhysicsFixedJoint",
    "hinge": "PhysicsRevoluteJoint",
    "slide": "PhysicsPrismaticJoint",
    "ball": "PhysicsSphericalJoint",
    "planar": "PhysicsJoint",
}
_COORDINATES = {
    "fixed": (),
    "hinge": ("angular",),
    "slide": ("linear",),
    "ball": ("rotX", "rotY", "rotZ"),
    "planar": ("transX", "transY", "rotZ"),
}


def author_joints(top: Usd.Prim, joints: Sequence[Joint], links: Mapping[Link, Usd.Prim]) -> dict[Joint, Usd.Prim]:
    if not joints:
        return {}
    prims = add_children(
        add_child(top, "joints", "Scope"), {joint: (joint.name, _TYPES[joint.kind]) for joint in joints}
    )
    for joint, prim in prims.items():
        # The top prim stands for the world, so that whatever moves it takes the anchor along.
        relate(prim, "physics:body0", [links[joint.parent] if joint.parent else top])
        relate(prim, "physics:body1", [links[joint.child]])
        _frames(prim, joint)
        _limits(prim, joint)
        if joint.collides:
            set_values(prim, {"physics:collisionEnabled": True})
        if joint.closes_loop:
            set_values(prim, {"physics:excludeFromArticulation": True})
            continue
        for coordinate in _COORDINATES[joint.kind]:
            _coordinate(prim, joint, coordinate)
        unit = _unit(joint)
        if joint.spring_stiffness:
            set_values(prim, {"mjc:stiffness": joint.spring_stiffness, "mjc:springref": joint.spring_position / unit})
        if joint.mimic:
            leader, ratio, offset = joint.mimic
            apply(prim, "NewtonMimicAPI")
            relate(prim, "newton:mimicJoint", [prims[leader]])
            set_values(prim, {"newton:mimicCoef0": offset / unit, "newton:mimicCoef1": ratio * _unit(leader) / unit})
    return prims


def _unit(joint: Joint) -> float:
    return 1.0 if joint.kind == "slide" else DEGREE


def _frames(prim: Usd.Prim, joint: Joint) -> None:
    """Aligns the frame's nearest axis with the joint's, since a USD joint moves along X, Y or Z."""
    nearest = 2 if joint.kind == "planar" else max(range(3), key=lambda index: abs(joint.axis[index]))
    normal = poses.cross(poses.UNIT_VECTORS[nearest], joint.axis)
    sine = math.hypot(*normal)
    about = poses.scaled(normal, 1 / sine) if sine else poses.UNIT_VECTORS[(nearest + 1) % 3]
    turn = Pose(rotation=poses.from_rotation_vector(poses.scaled(about, math.atan2(sine, joint.axis[nearest]))))
    for side, frame in enumerate(joint.frames):
        position, rotation = frame @ turn
        set_values(
            prim, {f"physics:localPos{side}": position, f"physics:localRot{side}": Gf.Quatf(quaternion(rotation))}
        )
    if joint.kind not in ("fixed", "planar"):
        set_values(prim, {"physics:axis": "XYZ"[nearest]})


def _limits(prim: Usd.Prim, joint: Joint) -> None:
    if joint.kind == "planar":
        for locked in ("transZ", "rotX", "rotY"):
            apply(prim, f"PhysicsLimitAPI:{locked}")
            set_values(prim, {f"limit:{locked}:physics:low": 1.0, f"limit:{locked}:physics:high": -1.0})
    elif joint.kind == "ball" and joint.upper < math.inf:
        set_values(prim, {f"physics:coneAngle{number}Limit": joint.upper / DEGREE for number in "01"})
    elif joint.kind in ("hinge", "slide"):
        ends = {"physics:lowerLimit": joint.lower, "physics:upperLimit": joint.upper}
        set_values(prim, {name: value / _unit(joint) for name, value in ends.items() if math.isfinite(value)})


def _coordinate(prim: Usd.Prim, joint: Joint, name: str) -> None:
    unit = 1.0 if name.startswith(("linear", "trans")) else DEGREE
    apply(prim, f"PhysicsDriveAPI:{name}", f"PhysxJointAxisAPI:{name}", f"PhysicsJointStateAPI:{name}")
    values = {
        f"state:{name}:physics:position": joint.position / unit,
        f"drive:{name}:physics:targetPosition": joint.target / unit,
        f"drive:{name}:physics:targetVelocity": joint.target_speed / unit,
        f"drive:{name}:physics:stiffness": joint.drive_stiffness * unit,
        f"drive:{name}:physics:damping": joint.drive_damping * unit,
        f"physxJointAxis:{name}:armature": joint.armature,
        f"physxJointAxis:{name}:staticFrictionEffort": joint.friction,
        f"physxJointAxis:{name}:dynamicFrictionEffort": joint.friction,
        # Not as a passive damper, which no tensor can change.
        f"physxJointAxis:{name}:viscousFrictionCoefficient": joint.damping * unit,
    }
    bounds = {
        f"drive:{name}:physics:maxForce": joint.max_effort,
        f"physxJointAxis:{name}:maxJointVelocity": joint.max_speed / unit,
    }
    set_values(prim, {key: value for key, value in values.items() if value})
    set_values(prim, {key: value for key, value in bounds.items() if value < math.inf})
