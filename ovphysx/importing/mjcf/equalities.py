"""Turns MuJoCo's equality constraints into joints that close loops, and into mimics."""

from collections.abc import Mapping, Sequence

import numpy as np

from ovphysx.geometry.poses import Pose
from ovphysx.importing.blueprint import Blueprint, Joint, Link, Mimic, vector
from ovphysx.importing.mjcf.model import Compiled, pose_of

_TORQUE_SCALE = 10  # its place in a weld's data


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
        frames = [pose_of(data[3:6], data[6:10] / np.linalg.norm(data[6:10])), Pose(vector(data[:3]))]
    else:
        frames = [Pose(vector(data[:3])), Pose(vector(data[3:6]))]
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
