"""Reads MuJoCo's joints, so that each coordinate is its `qpos`, and turns equalities into loop joints and mimics."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ovphysx.geometry.poses import UNIT_VECTORS, Pose, Twist, float3, scaled
from ovphysx.importing.blueprint import Blueprint, Joint, JointKind, Link, Mimic
from ovphysx.importing.mjcf.model import Compiled, pose_of

_KINDS: dict[str, JointKind] = {"hinge": "hinge", "slide": "slide", "ball": "ball"}
_DEPENDENT = 1e-2  # the least singular value of motions that the loader is sure to take as independent
_TORQUE_SCALE = 10  # its place in a weld's data


def read_joints(compiled: Compiled, blueprint: Blueprint, links: Sequence[Link]) -> dict[int, Joint]:
    """Returns the joints by MuJoCo's index. A free joint has no entry."""
    model = compiled.model
    joints: dict[int, Joint] = {}
    for body, link in enumerate(links):
        if link.motion != "dynamic":
            continue
        parent = links[model.body_parentid[body]] if model.body_parentid[body] else None
        offset = pose_of(model.body_pos[body], model.body_quat[body])
        own = range(model.body_jntadr[body], model.body_jntadr[body] + model.body_jntnum[body])
        if not own:
            blueprint.joints.append(Joint(f"{link.name}_weld", "fixed", parent, link, (offset, Pose())))
        elif compiled.word("Joint", model.jnt_type[own[0]]) == "free":
            _note_free(compiled, blueprint, link, own[0])
        else:
            series = [_joint(compiled, blueprint, index, parent, link) for index in own]
            _place_together(series, offset)
            if not _are_independent(series):
                _place_apart(compiled, blueprint, series, offset, model.jnt_pos[own].tolist())
            blueprint.joints += series
            joints.update(zip(own, series, strict=True))
    return joints


def _note_free(compiled: Compiled, blueprint: Blueprint, link: Link, index: int) -> None:
    model, dof = compiled.model, compiled.model.jnt_dofadr[index]
    values = {name: getattr(model, f"dof_{name}")[dof] for name in ("armature", "damping", "frictionloss")}
    if names := [name for name, value in (values | {"stiffness": model.jnt_stiffness[index]}).items() if value]:
        blueprint.note(link, f"left out of its free joint: {', '.join(names)}")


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


def read_equalities(
    compiled: Compiled, blueprint: Blueprint, links: Sequence[Link], joints: Mapping[int, Joint]
) -> None:
    model = compiled.model
    for index in range(model.neq if compiled.is_on("equality", "constraint") else 0):
        kind, reason = compiled.word("Eq", model.eq_type[index]), ""
        if not model.eq_active0[index]:
            reason = "it is not active at the start"
        elif kind in ("connect", "weld"):
            blueprint.joints.append(_loop_joint(compiled, links, index, kind == "weld"))
            if kind == "weld" and model.eq_data[index, _TORQUE_SCALE] != 1:
                blueprint.note(blueprint.joints[-1], "its torquescale is left out, so it holds every rotation rigidly")
        elif kind == "joint":
            reason = _couple(compiled, joints, index)
        else:
            reason = f"it is on a {kind}"
        if reason:
            blueprint.note(None, f"the equality {compiled.name('equality', index)} is left out: {reason}")


def _loop_joint(compiled: Compiled, links: Sequence[Link], index: int, is_weld: bool) -> Joint:
    model, data = compiled.model, compiled.model.eq_data[index]
    ends = [model.eq_obj1id[index], model.eq_obj2id[index]]
    if compiled.word("Obj", model.eq_objtype[index]) == "site":
        frames = [pose_of(model.site_pos[site], model.site_quat[site]) for site in ends]
        ends = model.site_bodyid[ends]
    elif is_weld:
        frames = [pose_of(data[3:6], data[6:10] / np.linalg.norm(data[6:10])), Pose(float3(data[:3]))]
    else:
        frames = [Pose(float3(data[:3])), Pose(float3(data[3:6]))]
    first, second = links[ends[0]], links[ends[1]]
    if not is_weld:  # a ball starts unturned, far from where its angles are singular
        frames[1] = Pose(frames[1].position, (second.pose.inverse() @ first.pose @ frames[0]).rotation)
    if second.motion == "static":
        first, second, frames = second, first, frames[::-1]
    if first.motion == "static":
        frames[0] = first.pose @ frames[0]
    return Joint(
        compiled.name("equality", index),
        "fixed" if is_weld else "ball",
        None if first.motion == "static" else first,
        second,
        (frames[0], frames[1]),
        collides=True,
        closes_loop=True,
    )


def _couple(compiled: Compiled, joints: Mapping[int, Joint], index: int) -> str:
    """y - y0 = a0 + a1 * (x - x0) + ..., where y0 and x0 are the references. Returns why it cannot be, if so."""
    model = compiled.model
    follower, leader = joints[model.eq_obj1id[index]], joints.get(model.eq_obj2id[index])
    offset, ratio, *higher = model.eq_data[index, :5].tolist()
    if not leader:
        follower.lower = follower.upper = follower.position + offset
    elif any(higher):
        return "it is not linear"
    elif follower.mimic:
        return f"{follower.name} already follows {follower.mimic.leader.name}"
    else:
        follower.mimic = Mimic(leader, ratio, follower.position + offset - ratio * leader.position)
    return ""
