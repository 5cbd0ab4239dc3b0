"""Turns MuJoCo's servos into drives, and the reach of its motors into effort limits."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from ovphysx.importing.blueprint import Blueprint, Joint, listed
from ovphysx.importing.mjcf.model import Compiled


class _Actuator(NamedTuple):
    """An actuator in joint units, at the control nearest to zero."""

    force: float  # at a position of zero
    stiffness: float
    damping: float
    max_effort: float


def read_actuators(compiled: Compiled, blueprint: Blueprint, joints: Mapping[int, Joint]) -> None:
    model = compiled.model
    acting: dict[Joint, list[_Actuator]] = defaultdict(list)
    left_out = defaultdict(list)
    for index in range(len(model.actuator_trntype) if compiled.is_on("actuation") else 0):
        group, name = int(model.actuator_group[index]), compiled.name("actuator", index)
        if group >= 0 and model.opt.disableactuator >> group & 1:
            continue
        is_on_joint = compiled.word("Trn", model.actuator_trntype[index]).startswith("joint")
        joint = joints.get(model.actuator_trnid[index, 0]) if is_on_joint else None
        if not joint or joint.kind == "ball":
            left_out["that is not on a hinge or a slide"].append(name)
        elif not _is_linear(compiled, index):
            left_out["that is neither a motor nor a position or velocity servo"].append(name)
        else:
            acting[joint].append(_actuator(compiled, blueprint, joint, index))
    for reason, names in left_out.items():
        blueprint.note(None, f"an actuator {reason} is left out: {listed(names)}")

    for joint, actuators in acting.items():
        force, joint.drive_stiffness, joint.drive_damping, joint.max_effort = map(sum, zip(*actuators, strict=True))
        if joint.drive_stiffness:
            joint.target = force / joint.drive_stiffness
        elif force:
            blueprint.note(joint, "the force that its actuators give at the control nearest to zero is left out")
    for index, joint in joints.items():
        if model.jnt_actfrclimited[index]:
            joint.max_effort = min(joint.max_effort, _bound(blueprint, joint, *model.jnt_actfrcrange[index].tolist()))


def _is_linear(compiled: Compiled, index: int) -> bool:
    model = compiled.model
    bias = compiled.word("Bias", model.actuator_biastype[index])
    return (
        compiled.word("Gain", model.actuator_gaintype[index]) == "fixed"
        and compiled.word("Dyn", model.actuator_dyntype[index]) in ("none", "filter", "filterexact")
        and (bias == "none" or (bias == "affine" and bool(model.actuator_biasprm[index, 1:3].max() <= 0)))
    )


def _actuator(compiled: Compiled, blueprint: Blueprint, joint: Joint, index: int) -> _Actuator:
    """force = gain * control + bias[0] + bias[1] * length + bias[2] * speed, where length = gear * position."""
    model = compiled.model
    # Newer versions let an actuator have several controls and outputs, and index the arrays by those.
    control, output = (getattr(model, f"actuator_{part}adr", range(index + 1))[index] for part in ("ctrl", "out"))
    gear, gain = float(model.actuator_gear[output, 0]), float(model.actuator_gainprm[index, 0])
    constant, by_length, by_speed = (model.actuator_biasprm[index, :3] * bool(model.actuator_biastype[index])).tolist()
    controls = model.actuator_ctrlrange[control].tolist() if model.actuator_ctrllimited[control] else None
    if model.actuator_dyntype[index]:
        blueprint.note(joint, "the filter of its actuator is left out, so controls act at once")

    if controls and (by_length or by_speed):
        blueprint.note(joint, "the ctrlrange of its servo is left out, so its targets are not bounded")

    effort = math.inf
    if model.actuator_forcelimited[index]:
        effort = _bound(blueprint, joint, *model.actuator_forcerange[index].tolist())
    if controls and not (by_length or by_speed):
        effort = min(effort, max(abs(gain * end + constant) for end in controls))
    idle = min(max(0.0, controls[0]), controls[1]) if controls else 0.0
    effort = abs(gear) * effort if gear else 0.0
    return _Actuator(gear * (gain * idle + constant), abs(by_length) * gear**2, abs(by_speed) * gear**2, effort)


def _bound(blueprint: Blueprint, joint: Joint, least: float, greatest: float) -> float:
    if not math.isclose(-least, greatest):
        blueprint.note(joint, "an effort limit is the same in both directions; the greater is used")
    return max(-least, greatest)
