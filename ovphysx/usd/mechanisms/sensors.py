"""Reads sensors, which the MJCF importer writes since no schema has them."""

from ovphysx.geometry.poses import Pose
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.flags import SensorKind
from ovphysx.usd.mechanisms.builder import Builder, Values
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.tree import Node

SENSOR = "OvphysxSensor"
_K = SensorKind
_KINDS = [kind.name.lower() for kind in SensorKind]
_SIZES = {_K.BALLQUAT: 4, _K.FRAMEQUAT: 4, _K.BALLANGVEL: 3, _K.TOUCH: 1, _K.RANGEFINDER: 1, _K.INSIDESITE: 1}


def add_sensor(builder: Builder, node: Node) -> None:
    kind = SensorKind[node.choice(attributes.SENSOR_TYPE, _KINDS).upper()]
    size = _SIZES.get(kind, 3 if kind > _K.TOUCH else 1) if kind else node[attributes.SENSOR_SIZE]
    last = builder.rows["sensor"][-1] if builder.rows["sensor"] else {"address": 0, "size": 0}
    own: Values = {}
    if kind > _K.CLOCK:
        if not (targets := builder.scene.targets(node, attributes.TARGET)):
            raise PhysXValueError(
                f"{node.path}: a sensor of the type {kind.name.lower()} needs an {attributes.TARGET.name}"
            )
        own = (
            _at_site(builder, node, kind, targets[0])
            if kind >= _K.TOUCH
            else {"item": _item(builder, node, kind, targets[0])}
        )
        if kind == _K.ACTUATION and targets[0].path in builder.scene.joints:
            own["reference"] = 1
            if any(builder.rows["length"][each["length"]]["kind"] for each in builder.rows["transmission"]):
                builder.scene.tree.warn(node, "counts only the actuators on its joint and on fixed tendons")
    builder.is_always_active |= kind == _K.CLOCK
    builder.names["sensor"].append(node.display_name)
    cutoff = node[attributes.SENSOR_CUTOFF]
    builder.add("sensor", kind=kind, address=last["address"] + last["size"], size=size, cutoff=cutoff, **own)


def _item(builder: Builder, node: Node, kind: SensorKind, target: Node) -> int:
    dofs = builder.scene.in_trees(joint := builder.scene.joints.get(target.path))
    if kind in (_K.BALLQUAT, _K.BALLANGVEL):
        found = builder.joint_length(dict.fromkeys(dofs, 1.0)) if joint and joint.is_ball() and len(dofs) == 3 else None
    elif kind >= _K.LIMITPOS:
        found = builder.limits.get(target)
    elif kind >= _K.ACTUATORPOS:
        found = builder.actuators.get(target)
    else:
        found = builder.coordinate(joint) if joint and len(dofs) == 1 else builder.lengths.get(target)
    if found is None:
        raise PhysXValueError(f"{node.path}: a sensor of the type {kind.name.lower()} cannot read {target.path}")
    return found


def _at_site(builder: Builder, node: Node, kind: SensorKind, target: Node) -> Values:
    scene = builder.scene
    references, objects = (scene.targets(node, each) for each in (attributes.REFERENCE_SITE, attributes.SENSOR_OBJECTS))
    if references:
        reference = (builder.shape if kind == _K.INSIDESITE else builder.site)(references[0])
    else:
        reference = builder.site_at(-1, builder.to_own.inverse() @ Pose())
    is_ray = kind == _K.RANGEFINDER
    first, count = builder.listed(
        [
            builder.shape(each) if is_ray else builder.member(scene.row_of(each))
            for each in objects
            if is_ray or each.body
        ]
    )
    item = builder.shape(target) if kind == _K.TOUCH else builder.site(target)
    return {
        "item": item,
        "reference": reference,
        "first_listed": first,
        "listed_count": count,
        "field": node[attributes.SENSOR_FIELD],
    }
