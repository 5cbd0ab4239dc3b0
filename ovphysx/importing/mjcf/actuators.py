"""Reads MuJoCo's actuators. Each joint also gets the drive that its servos amount to, or its motors' effort limit."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from ovphysx.importing.blueprint import Element, Joint, Subject, listed
from ovphysx.importing.mjcf.parts import Parts, range_values
from ovphysx.mechanisms import UNBOUNDED, ActuatorLaw, drive_of
from ovphysx.tensors.flags import Dynamics
from ovphysx.tensors.mechanism_records import MOST_DELAY

_KINDS = {
    "Gain": ("fixed", "affine", "muscle"),
    "Bias": ("none", "affine", "muscle"),
    "Dyn": [d.name.lower() for d in Dynamics],
}
_PEAK_FORCE, _FORCE_SCALE = 2, 3  # their places among a muscle's parameters
_WHOLE = 1e-6


def read_actuators(parts: Parts) -> None:
    """One that is switched off or not supported keeps its controls' columns, and has no effect."""
    compiled, model, blueprint = parts.compiled, parts.compiled.model, parts.blueprint
    acting: dict[Joint, list[ActuatorLaw]] = defaultdict(list)
    left_out = []
    for index in range(model.nactuator):
        group, name = int(model.actuator_group[index]), compiled.name("actuator", index)
        kinds = {kind: compiled.word(kind, getattr(model, f"actuator_{kind.lower()}type")[index]) for kind in _KINDS}
        is_on = compiled.is_on("actuation") and not (group >= 0 and model.opt.disableactuator >> group & 1)
        is_known = all(kinds[kind] in known for kind, known in _KINDS.items()) and model.actuator_plugin[index] < 0
        if is_on and _drives_flex(parts, index):
            blueprint.note(None, f"the actuator {name} has no effect: it is on a flex")
            is_on = False
        if is_on and is_known and model.actuator_outnum[index] == model.actuator_ctrlnum[index] == 1:
            parts.actuators[index] = element = blueprint.add(Element(name, "MjcActuator", _values(parts, index, kinds)))
            _transmit(parts, index, element)
            if isinstance(joint := element.relations["mjc:target"][0], Joint) and joint.kind != "ball":
                acting[joint].append(_law(element.values))
            continue
        left_out += [name] * is_on
        for number in range(model.actuator_ctrlnum[index]):
            blueprint.add(Element(f"{name}:{number}" if number else name, "MjcActuator", {"mjc:gainPrm": [0.0]}))
    if left_out:
        blueprint.note(None, f"a dcmotor, PID, orientation, plugin or user actuator has no effect: {listed(left_out)}")

    for joint, laws in acting.items():
        servos, joint.drive_stiffness, joint.drive_damping, joint.max_effort, target, joint.target_speed = drive_of(
            laws
        )
        joint.target = target if joint.drive_stiffness else joint.target
        if not servos:
            joint.max_effort = sum(map(_reach, laws))
    for index, joint in parts.joints.items():
        if model.jnt_actfrclimited[index] and joint.kind != "ball":
            joint.max_effort = min(joint.max_effort, float(np.abs(model.jnt_actfrcrange[index]).max()))
            blueprint.set(joint, range_values("mjc:actuatorfrcrange", True, model.jnt_actfrcrange[index]))


def _drives_flex(parts: Parts, index: int) -> bool:
    model = parts.compiled.model
    kind, target = parts.compiled.word("Trn", model.actuator_trntype[index]), model.actuator_trnid[index, 0]
    if kind.startswith("joint"):
        return bool(parts.compiled.carriers[model.jnt_bodyid[target]])
    return kind == "body" and bool(parts.compiled.carriers[target])


def _values(parts: Parts, index: int, kinds: dict[str, str]) -> dict[str, Any]:
    model = parts.compiled.model
    control, output = model.actuator_ctrladr[index], model.actuator_outadr[index]
    values: dict[str, Any] = {"mjc:gear": model.actuator_gear[output].tolist()}
    for kind, word in kinds.items():
        numbers = getattr(model, f"actuator_{kind.lower()}prm")[index].tolist()
        if word == "muscle" and kind != "Dyn":
            if numbers[_PEAK_FORCE] < 0:
                numbers[_PEAK_FORCE] = numbers[_FORCE_SCALE] / max(float(model.actuator_acc0[output]), 1e-15)
            values |= range_values("mjc:lengthRange", True, model.actuator_lengthrange[output])
        values |= {f"mjc:{kind.lower()}Type": word, f"mjc:{kind.lower()}Prm": numbers}
    is_clamped = model.actuator_ctrllimited[control] and parts.compiled.is_on("clampctrl")
    values |= range_values("mjc:ctrlRange", is_clamped, model.actuator_ctrlrange[control])
    values |= range_values("mjc:forceRange", model.actuator_forcelimited[index], model.actuator_forcerange[index])
    values |= range_values("mjc:actRange", model.actuator_actlimited[index], model.actuator_actrange[index])
    values["mjc:actEarly"] = bool(model.actuator_actearly[index]) or None
    if steps := model.actuator_delay[index] / model.opt.timestep:
        values["ovphysx:actuator:delay"] = delay = min(math.ceil(steps - _WHOLE), MOST_DELAY)
        if abs(steps - delay) > _WHOLE:
            name = parts.compiled.name("actuator", index)
            parts.blueprint.note(None, f"the delay of {name} is {steps:g} time steps, and becomes {delay}")
    return values


def _transmit(parts: Parts, index: int, element: Element) -> None:
    model, values = parts.compiled.model, element.values
    kind, (first, second) = parts.compiled.word("Trn", model.actuator_trntype[index]), model.actuator_trnid[index]
    target: Subject
    if kind.startswith("joint"):
        target = parts.joints.get(first) or parts.links[model.jnt_bodyid[first]]
        values["ovphysx:actuator:onFreeJoint"] = first not in parts.joints or None
        values["mjc:jointInParent"] = kind == "jointinparent" or None
    elif kind == "tendon":
        target = parts.tendons[first]
    elif kind == "body":
        target = parts.links[first]
        values["ovphysx:actuator:reach"] = float(model.geom_gap[model.geom_bodyid == first].max(initial=0.0))
    else:
        target = parts.sites[first]
        element.relations["mjc:refSite" if kind == "site" else "mjc:sliderSite"] = (
            [parts.sites[second]] if second >= 0 else []
        )
        values["mjc:crankLength"] = float(model.actuator_cranklength[index]) or None
    element.relations["mjc:target"] = [target]
    # What the actuator's own rotor adds, as the joint or the tendon feels it.
    for name in ("damping", "armature"):
        added = float(getattr(model, f"actuator_{name}")[index]) * values["mjc:gear"][0] ** 2
        if isinstance(target, Joint):
            setattr(target, name, getattr(target, name) + added)
        elif isinstance(target, Element):
            target.values[f"mjc:{name}"] += added


def _law(values: dict[str, Any]) -> ActuatorLaw:
    def ends(name: str) -> tuple[float, float]:
        return (values[f"{name}:min"], values[f"{name}:max"]) if f"{name}:min" in values else UNBOUNDED

    kinds = values["mjc:gainType"], values["mjc:biasType"]
    gain = tuple(value * (place == 0 or kinds[0] == "affine") for place, value in enumerate(values["mjc:gainPrm"][:3]))
    bias = tuple(value * (kinds[1] == "affine") for value in values["mjc:biasPrm"][:3])
    dynamics, ranges = Dynamics[values["mjc:dynType"].upper()], (ends("mjc:ctrlRange"), ends("mjc:forceRange"))
    return ActuatorLaw(values["mjc:gear"][0], gain, bias, *ranges, dynamics, "muscle" in kinds)


def _reach(motor: ActuatorLaw) -> float:
    """The greatest effort that its controls can ask for."""
    is_plain = not (motor.is_muscle or any(motor.gain[1:] + motor.bias[1:]) or motor.dynamics == Dynamics.INTEGRATOR)
    if not is_plain or motor.control_range == UNBOUNDED:
        return motor.effort_limit
    return min(
        motor.effort_limit, max(abs(motor.gear * (motor.gain[0] * end + motor.bias[0])) for end in motor.control_range)
    )
