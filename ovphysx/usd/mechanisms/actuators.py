"""Reads actuators: their transmissions, and the parameters that become their tensors."""

import numpy as np

from ovphysx.geometry.poses import Pose
from ovphysx.mechanisms import UNBOUNDED, ActuatorLaw
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.flags import Dynamics, LengthKind, RowKind, Servo
from ovphysx.usd.joints.actuators import read_law
from ovphysx.usd.joints.prims import Joint, is_joint
from ovphysx.usd.mechanisms.builder import Builder, Values
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.tree import Node

_IDLE = ActuatorLaw(1.0, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), UNBOUNDED, UNBOUNDED, Dynamics.NONE, False)
_UNLIMITED = 1e30  # as in the kernels


def add_actuator(builder: Builder, node: Node) -> None:
    """One that cannot be simulated keeps its column, so that the others keep theirs."""
    scene = builder.scene
    law, path = read_law(node, scene.joints), next(iter(node[attributes.TARGET]), "")
    target, joint = scene.tree.by_path.get(path), scene.joints.get(path)
    fault, own = "", {}
    if not law:
        fault = "its kind of gain, bias or dynamics is not supported"
    elif not target:
        fault = f"its target {path} is not in the scene" if path else "it has no target" * any(law.gain + law.bias)
    elif is_joint(target) and not (
        len(scene.in_trees(joint)) == 1 or (joint and joint.is_ball() and scene.in_trees(joint))
    ):
        fault = f"its target {path} is no revolute, prismatic or ball joint in an articulation's tree"
    elif law.is_muscle and not (own := _muscle(builder, node)):
        fault = "a muscle needs its length range and its peak force"
    if fault or not (law and target):
        if fault:
            scene.tree.warn(node, f"{fault}, so its control has no effect")
        node.is_left_out, law, own = True, _IDLE, {"length": builder.joint_length({}), "freedom": -1}
    else:
        law, own = (
            law._replace(gear=law.gear if _is_scalar(builder, node, target) else 1.0),
            own | _transmission(builder, node, target),
        )

    servo = joint.servos.get(node, Servo.NONE) if joint and law is not _IDLE else Servo.NONE
    builder.actuators[node] = number = len(builder.actuators)
    builder.names["actuator"].append(node.display_name)
    row = -1 if servo else builder.row(RowKind.ACTUATOR, own["length"], item=number)
    shares_drive = bool(joint and servo and len(joint.servos) > 1)
    acts_early = node[attributes.ACTS_EARLY]
    builder.add(
        "transmission",
        row=row,
        servo=servo,
        shares_drive=shares_drive,
        dynamics=law.dynamics,
        acts_early=acts_early,
        **own,
    )
    builder.add(
        "actuator",
        **{name: getattr(law, name) for name in ("gear", "gain", "bias", "control_range", "force_range")},
        dynamics=node[attributes.DYNAMICS],
        activation_range=node.range(*attributes.ACTIVATION_RANGE),
        delay=node[attributes.ACTUATOR_DELAY],
        drive=_drive(law, builder.rows["length"][own["length"]]),
    )


def bound_joints(builder: Builder) -> None:
    """A joint's force range also counts what actuators elsewhere give it. The kernels can cut only explicit motors."""
    rows, reached, uncut = builder.rows, set(), set()
    for transmission, actuator in zip(rows["transmission"], rows["actuator"], strict=True):
        length = rows["length"][transmission["length"]]
        if is_fixed := length["kind"] == LengthKind.JOINTS:
            moved = [
                term["freedom"]
                for term in rows["term"][length["first_term"] : length["first_term"] + length["term_count"]]
            ]
        else:
            row = rows["mechanism_row"][transmission["row"]]
            moved = rows["listed"][row["first_listed"] : row["first_listed"] + row["entry_count"]]
        if transmission["freedom"] < 0:
            reached.update(moved)
        if not is_fixed or any((*actuator["gain"][1:], *actuator["bias"][1:])):
            uncut.update(moved)
    for freedom in sorted(reached):
        if not (joint := builder.joint_of(freedom)):
            continue
        ends = joint.node.range(*attributes.ACTUATION_RANGE)
        if freedom not in uncut:
            rows["freedom"][freedom]["least_force"], rows["freedom"][freedom]["most_force"] = ends
        elif ends != UNBOUNDED:
            builder.scene.tree.warn(
                joint.node, "its actuatorfrcrange bounds only its own actuators, and not those on tendons or sites"
            )


def _drive(law: ActuatorLaw, length: Values) -> list[float]:
    """With the very bits that the kernels get, or they would take it for a change."""
    gear, bias, forces = np.float32(law.gear), np.array(law.bias, np.float32), np.array(law.force_range, np.float32)
    own = max(-forces[0], forces[1]) * abs(gear) if gear else 0.0
    most = min(own, max(-length["least_force"], length["most_force"]), _UNLIMITED)
    return [*(np.maximum(-bias[1:], 0) * (gear * gear)).tolist(), max(float(most), 0.0)]


def _is_scalar(builder: Builder, node: Node, target: Node) -> bool:
    """Whether its gear is one number. Otherwise that is part of its length."""
    joint = builder.scene.joints.get(target.path)
    return len(joint.dofs) == 1 if joint else target in builder.lengths or bool(node[attributes.SLIDER_SITE])


def _transmission(builder: Builder, node: Node, target: Node) -> Values:
    scene, gear, in_parent = builder.scene, node[attributes.GEAR], node[attributes.JOINT_IN_PARENT]
    if joint := scene.joints.get(target.path):
        return _on_joint(builder, joint, gear[:3], in_parent)
    if target in builder.lengths:
        _gear_range(builder, node, target)
        return {"length": builder.lengths[target], "freedom": -1}
    if target.body is target and not node[attributes.ON_FREE_JOINT]:
        member = builder.member(scene.row_of(target))
        builder.push(member)
        adhesion = {"adhering_member": member, "reach": node[attributes.ADHESION_REACH]}
        return {"length": builder.joint_length({}), "freedom": -1, **adhesion}
    sliders, bases = (scene.targets(node, each) for each in (attributes.SLIDER_SITE, attributes.REFERENCE_SITE))
    kind = LengthKind.SLIDER_CRANK if sliders else LengthKind.FRAME if bases else LengthKind.THRUST
    if node[attributes.ON_FREE_JOINT]:
        kind = LengthKind.FREE_JOINT_IN_PARENT if in_parent else LengthKind.FREE_JOINT
    terms = [{"site": builder.site(each)} for each in (target, *(sliders or bases)[:1])]
    length = builder.length(kind, terms, linear=gear[:3], angular=gear[3:], offset=node[attributes.CRANK_LENGTH])
    return {"length": length, "freedom": -1}


def _gear_range(builder: Builder, node: Node, tendon: Node) -> None:
    """MuJoCo bounds the sum of a tendon's actuators before their gears, and the kernels do so after them."""
    number, gear = builder.lengths[tendon], node[attributes.GEAR][0]
    if (ends := tendon.range(*attributes.ACTUATION_RANGE)) == UNBOUNDED or not gear:
        return
    length, geared = builder.rows["length"][number], sorted(gear * end for end in ends)
    if all(each["length"] != number for each in builder.rows["transmission"]):
        length["least_force"], length["most_force"] = geared
    elif [length["least_force"], length["most_force"]] != geared:
        builder.scene.tree.warn(tendon, "its actuators' gears differ, so its force range takes that of the first")


def _on_joint(builder: Builder, joint: Joint, gear: tuple[float, ...], in_parent: bool) -> Values:
    if len(joint.dofs) == 1:
        return {"length": builder.coordinate(joint), "freedom": builder.joint_freedom(*joint.dofs.values())}
    if not in_parent:
        return {"length": builder.joint_length(dict(zip(joint.dofs.values(), gear, strict=False))), "freedom": -1}
    frames: tuple[Pose, Pose] = joint.frames
    terms = [{"site": builder.site_at(joint.bodies[side], frames[side])} for side in (1, 0)]
    return {"length": builder.length(LengthKind.FRAME, terms, angular=gear), "freedom": -1}


def _muscle(builder: Builder, node: Node) -> Values:
    """Empty if the file leaves to MuJoCo's compiler what only that can work out."""
    has_gain, has_bias = (node[each] == "muscle" for each in (attributes.GAIN_TYPE, attributes.BIAS_TYPE))
    low, high, force, _, shortest, longest, fastest, _, eccentric = node[
        attributes.GAIN if has_gain else attributes.BIAS
    ]
    least, most = (node[end] for end in attributes.LENGTH_RANGE)
    if force < 0 or least >= most:
        return {}
    if not (low < high and shortest < 1 < longest and fastest > 0):
        raise PhysXValueError(
            f"{node.path}: a muscle needs a rising range, lmin below 1, lmax above 1 and a positive vmax"
        )
    optimal = (most - least) / (high - low)
    builder.needs_file_rate(node)
    return {
        "has_muscle_gain": has_gain,
        "has_muscle_bias": has_bias,
        "muscle_length": optimal,
        "muscle_slack": least - low * optimal,
        "shortest": shortest,
        "longest": longest,
        "fastest": fastest,
        "eccentric_force": eccentric,
    }
