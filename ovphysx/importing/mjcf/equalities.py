"""Reads MuJoCo's equalities. Each also becomes the nearest thing that other engines know: a joint or a mimic."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ovphysx.geometry.poses import Pose, float3
from ovphysx.importing.blueprint import Element, Joint, Link, Mimic, Subject
from ovphysx.importing.mjcf.flexes import tie
from ovphysx.importing.mjcf.model import Compiled, pose_of
from ovphysx.importing.mjcf.parts import Parts

_TORQUE_SCALE = 10  # its place in a weld's data


def read_equalities(parts: Parts) -> None:
    compiled, model = parts.compiled, parts.compiled.model
    for index in range(model.neq if compiled.is_on("equality", "constraint") else 0):
        kind, name = compiled.word("Eq", model.eq_type[index]), compiled.name("equality", index)
        values = parts.softness(model.eq_solref[index], model.eq_solimp[index])
        values |= {"ovphysx:equality:name": name, "ovphysx:equality:order": index}
        if kind.startswith("flex"):
            continue
        if any(compiled.carriers[bodies := _bodies(parts, index, kind)]):
            if not (kind != "joint" and model.eq_active0[index] and tie(parts, bodies)):
                parts.blueprint.note(None, f"the equality {name} is left out: it cannot be an attachment of a flex")
        elif kind in ("connect", "weld"):
            _connect(parts, index, kind, values)
        elif kind in ("joint", "tendon"):
            _couple(parts, index, kind, values)
        else:
            parts.blueprint.note(None, f"the equality {name} is left out: it is on a {kind}")


def _connect(parts: Parts, index: int, kind: str, values: dict[str, Any]) -> None:
    model, ends = parts.compiled.model, _bodies(parts, index, kind)
    values["ovphysx:equality:inverseWeights"] = model.body_invweight0[ends].sum(axis=0).tolist()
    values["physics:jointEnabled"] = None if model.eq_active0[index] else False
    values["mjc:torqueScale"] = float(model.eq_data[index, _TORQUE_SCALE]) if kind == "weld" else None
    parts.blueprint.joints.append(joint := _loop_joint(parts.compiled, parts.links, index, kind == "weld"))
    parts.blueprint.set(joint, values, f"MjcEquality{kind.title()}API")


def _ends(parts: Parts, index: int) -> list[int]:
    return [int(parts.compiled.model.eq_obj1id[index]), int(parts.compiled.model.eq_obj2id[index])]


def _bodies(parts: Parts, index: int, kind: str) -> list[int]:
    model, ends = parts.compiled.model, [end for end in _ends(parts, index) if end >= 0]
    if kind not in ("connect", "weld"):
        return list(model.jnt_bodyid[ends]) if kind == "joint" else []
    return list(model.site_bodyid[ends]) if parts.compiled.word("Obj", model.eq_objtype[index]) == "site" else ends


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


def _couple(parts: Parts, index: int, kind: str, values: dict[str, Any]) -> None:
    """MuJoCo has y - y0 = a0 + a1 (x - x0) + ..., where y0 and x0 are the values at the start. We have y = p(x)."""
    model, ends = parts.compiled.model, [end for end in _ends(parts, index) if end >= 0]
    subjects: list[Subject] = [parts.joints[end] if kind == "joint" else parts.tendons[end] for end in ends]
    starts = model.qpos0[model.jnt_qposadr[ends]] if kind == "joint" else model.tendon_length0[ends]
    weights = model.dof_invweight0[model.jnt_dofadr[ends]] if kind == "joint" else model.tendon_invweight0[ends]
    given = np.polynomial.Polynomial(model.eq_data[index, : 5 if len(ends) > 1 else 1])
    polynomial = (starts[0] + given(np.polynomial.Polynomial([-starts[-1], 1]))).coef.tolist()
    polynomial += [0.0] * (5 - len(polynomial))
    values["ovphysx:equality:inverseWeights"] = [float(weights.sum())]
    follower, leader = subjects[0], subjects[-1]
    is_linear = model.eq_active0[index] and follower is not leader and not any(polynomial[2:])
    if isinstance(follower, Joint) and isinstance(leader, Joint) and is_linear and not follower.mimic:
        follower.mimic = Mimic(leader, polynomial[1], polynomial[0])
        parts.blueprint.set(follower, values, "MjcEqualityJointAPI")
        return
    values |= {f"mjc:coef{power}": value for power, value in enumerate(polynomial)}
    values["ovphysx:equality:active"] = bool(model.eq_active0[index])
    relations = {"ovphysx:equality:follower": subjects[:1], "mjc:target": subjects[1:]}
    parts.blueprint.add(Element(values["ovphysx:equality:name"], "OvphysxEquality", values, relations))
