"""Reads MuJoCo's joints, so that each coordinate is its `qpos`."""

import math
from collections.abc import Sequence

import numpy as np

from ovphysx.description import SOLIMP, SOLREF
from ovphysx.geometry.poses import UNIT_VECTORS, Pose, Twist, float3, scaled
from ovphysx.importing.blueprint import Blueprint, Joint, JointKind, Link
from ovphysx.importing.mjcf.model import Compiled, pose_of
from ovphysx.importing.mjcf.parts import Parts

_KINDS: dict[str, JointKind] = {"hinge": "hinge", "slide": "slide", "ball": "ball"}
_DEPENDENT = 1e-2  # the least singular value of motions that the loader is sure to take as independent


def read_joints(parts: Parts) -> None:
    compiled, blueprint, links, model = parts.compiled, parts.blueprint, parts.links, parts.compiled.model
    for body, link in enumerate(links):
        if link.motion != "dynamic":
            continue
        parent = links[model.body_parentid[body]] if model.body_parentid[body] else None
        offset = pose_of(model.body_pos[body], model.body_quat[body])
        own = range(model.body_jntadr[body], model.body_jntadr[body] + model.body_jntnum[body])
        if not own:
            blueprint.joints.append(Joint(f"{link.name}_weld", "fixed", parent, link, (offset, Pose())))
        elif compiled.word("Joint", model.jnt_type[own[0]]) == "free":
            _read_free(parts, link, own[0])
        else:
            series = [_joint(compiled, blueprint, index, parent, link) for index in own]
            _place_together(series, offset)
            if not _are_independent(series):
                _place_apart(compiled, blueprint, series, offset, model.jnt_pos[own].tolist())
            blueprint.joints += series
            parts.joints.update(zip(own, series, strict=True))


def _read_free(parts: Parts, link: Link, index: int) -> None:
    compiled, model, dof = parts.compiled, parts.compiled.model, parts.compiled.model.jnt_dofadr[index]
    values = {
        "stiffness": model.jnt_stiffness[index] * compiled.is_on("spring"),
        "damping": model.dof_damping[dof] * compiled.is_on("damper"),
        "armature": model.dof_armature[dof],
        "friction": model.dof_frictionloss[dof] * compiled.is_on("frictionloss", "constraint"),
    }
    parts.blueprint.set(link, {f"ovphysx:freeJoint:{name}": float(value) for name, value in values.items() if value})


def soften_limits(parts: Parts) -> None:
    """A limit is hard, unless the file sets its softness or senses it.

    Without a servo, it is also soft if its joint has a motor or starts outside it: then the limit shapes the motion.
    """
    model = parts.compiled.model
    kinds = [parts.compiled.word("Sensor", kind) for kind in model.sensor_type]
    sensed = {int(item) for kind, item in zip(kinds, model.sensor_objid, strict=True) if kind.startswith("jointlimit")}
    actuated = {each.relations["mjc:target"][0] for each in parts.actuators.values()}
    for index, joint in parts.joints.items():
        solref, solimp, margin = model.jnt_solref[index], model.jnt_solimp[index], float(model.jnt_margin[index])
        is_set = joint.upper < math.inf and (tuple(solref) != SOLREF or tuple(solimp) != SOLIMP or margin)
        has_servo = joint.drive_stiffness or joint.drive_damping
        is_struck = not has_servo and (joint in actuated or not joint.lower <= joint.position <= joint.upper)
        if joint.kind == "ball":
            if is_set:
                parts.blueprint.note(joint, "the limit of a ball joint is hard, whatever its solref, solimp and margin")
        elif joint.upper < math.inf and (is_set or is_struck or index in sensed):
            weight = float(model.dof_invweight0[model.jnt_dofadr[index]])
            values = {"mjc:margin": margin, "ovphysx:inverseWeight": weight}
            parts.blueprint.set(joint, values | parts.softness(solref, solimp, "limit"))


def _joint(compiled: Compiled, blueprint: Blueprint, index: int, parent: Link | None, child: Link) -> Joint:
    model = compiled.model
    kind, frame = _KINDS[compiled.word("Joint", model.jnt_type[index])], Pose(float3(model.jnt_pos[index]))
    joint = Joint(compiled.name("joint", index), kind, parent, child, (frame, frame), float3(model.jnt_axis[index]))
    dof, coordinate = model.jnt_dofadr[index], model.jnt_qposadr[index]
    joint.armature = float(model.dof_armature[dof])
    if compiled.is_on("damper"):
        joint.damping = float(model.dof_damping[dof])
    if compiled.is_on("spring"):
        joint.spring_stiffness = float(model.jnt_stiffness[index])
    if compiled.is_on("frictionloss", "constraint"):
        joint.friction = float(model.dof_frictionloss[dof])
    if model.jnt_limited[index] and compiled.is_on("limit", "constraint"):
        joint.lower, joint.upper = model.jnt_range[index].tolist()
    if kind != "ball":
        joint.position = joint.target = float(model.qpos0[coordinate])
        joint.spring_position = float(model.qpos_spring[coordinate])
    elif joint.upper < math.inf:
        blueprint.note(joint, "its range limits only the swing away from its Z axis, and not the twist about it")
    # MuJoCo keeps a body from touching its parent, unless that is part of the world.
    above = model.body_weldid[model.body_parentid[model.jnt_bodyid[index]]]
    joint.collides = not (above and compiled.is_on("filterparent"))
    return joint


def _place_together(series: Sequence[Joint], offset: Pose) -> None:
    """Frames for joints that all name the same two links.

    MuJoCo has the child at offset * M1(q1 - ref1) * M2(q2 - ref2) * ..., and the loader at rest * N1(q1) * N2(q2) * ...
    They agree if the rest pose takes up every M(-ref), and each frame is moved by the M(ref) of the joints after it.
    """
    after, frames = Pose(), []
    for joint in reversed(series):
        frame = joint.frames[1]
        frames.append(after @ frame)
        after = after @ frame @ joint.motion(joint.position) @ frame.inverse()
    for joint, frame in zip(reversed(series), frames, strict=True):
        joint.frames = offset @ after.inverse() @ frame, frame


def _are_independent(series: Sequence[Joint]) -> bool:
    """Tests the joints' axes. If they are dependent, as Z-Y-Z hinges are, the loader would drop the last."""
    size = max(math.hypot(*joint.frames[1].position) for joint in series) or 1.0
    motions = []
    for joint in series:
        frame = joint.frames[1]
        for axis in UNIT_VECTORS if joint.kind == "ball" else [joint.axis]:
            motions.append(Twist.of_axis(scaled(frame.position, 1 / size), frame.rotate(axis), joint.kind == "slide"))
    return bool(np.linalg.matrix_rank(np.reshape(motions, (-1, 6)), _DEPENDENT) == len(motions))


def _place_apart(
    compiled: Compiled, blueprint: Blueprint, series: Sequence[Joint], offset: Pose, anchors: list[list[float]]
) -> None:
    """Chains the joints with a massless link after each but the last."""
    parent, child = series[0].parent, series[0].child
    for joint, anchor in zip(series, anchors, strict=True):
        if joint is not series[-1]:
            joint.child = Link(f"{joint.name}_link", child.pose, inertial=compiled.frame_inertial)
            blueprint.links.insert(blueprint.links.index(child), joint.child)
        frame = Pose(float3(anchor))
        joint.parent, joint.frames = parent, (offset @ frame @ joint.motion(-joint.position), frame)
        parent, offset = joint.child, Pose()
