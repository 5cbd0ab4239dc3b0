"""Reads one degree of freedom of a joint: its limits, drive, state and passive terms."""

import dataclasses
import math
import operator
from collections.abc import Iterator
from typing import Any

from pxr import Sdf

from ovphysx.description import DOF
from ovphysx.geometry.poses import DEGREE
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Attribute
from ovphysx.usd.stage.node import Node, checked_token
from ovphysx.usd.stage.tree import Tree

_BOUNDLESS = 1e30  # exporters write the greatest float32, or a round number near it, for "no bound"
_ROUNDING = 1e-5  # how far outside a limit a start may be without a word
_FIELDS = operator.attrgetter(*DOF.names or ())
_UNITS = {"degree": DEGREE, "radian": 1.0}


@dataclasses.dataclass(eq=False, slots=True)
class Dof:
    """A row of DOF, and what is known of it only while loading."""

    position: float = 0.0
    velocity: float = 0.0
    position_target: float = 0.0
    velocity_target: float = 0.0
    stiffness: float = 0.0
    damping: float = 0.0
    max_force: float = math.inf
    is_acceleration: bool = False
    lower: float = -math.inf
    upper: float = math.inf
    max_velocity: float = math.inf
    armature: float = 0.0
    static_friction: float = 0.0
    dynamic_friction: float = 0.0
    viscous_friction: float = 0.0
    spring_stiffness: float = 0.0
    spring_damping: float = 0.0
    spring_position: float = 0.0

    unit: float = 1.0  # what USD's unit for it comes to: a degree, or 1 for a length
    authored_position: float = 0.0  # before any clamping
    has_soft_limits: bool = False  # so it may start outside them

    def row(self) -> tuple[Any, ...]:
        return tuple(_FIELDS(self))

    def is_limited(self) -> bool:
        return self.lower > -math.inf or self.upper < math.inf

    def is_driven(self) -> bool:
        return self.stiffness > 0 or self.damping > 0

    def is_free(self) -> bool:
        """Whether nothing that was authored acts along it."""
        passive = self.armature, self.static_friction, self.viscous_friction, self.spring_stiffness, self.spring_damping
        return not (self.is_limited() or self.is_driven() or self.max_velocity < math.inf or any(passive))

    def negated(self) -> "Dof":
        signed = ("position", "velocity", "position_target", "velocity_target", "spring_position")
        changes = {name: -getattr(self, name) for name in signed}
        return dataclasses.replace(self, lower=-self.upper, upper=-self.lower, **changes)

    def clamp(self, tree: Tree, joint: Node) -> bool:
        """Brings the start within the limits, and says whether it was clearly outside them."""
        if self.has_soft_limits:
            return False
        before, self.position = self.position, min(max(self.position, self.lower), self.upper)
        was_outside = abs(self.position - before) > _ROUNDING * max(1.0, abs(before))
        if was_outside:
            asked, given = before / self.unit, self.position / self.unit
            tree.warn(joint, f"would start at {asked:g}, outside its limits; it starts at {given:g}")
        return was_outside


def bound(value: float) -> float:
    return math.copysign(math.inf, value) if abs(value) >= _BOUNDLESS else value


def read_dof(node: Node, axis: str, is_angular: bool, lower: float, upper: float) -> Dof:
    """`axis` is the instance name of the joint's per-axis schemas. The limits are in USD's units."""
    unit = DEGREE if is_angular else 1.0
    if lower == math.inf or upper == -math.inf:
        raise PhysXValueError(f"{node.path}: its {axis} limits of {lower:g} and {upper:g} leave it nowhere to be")

    def own(attribute: Attribute) -> Any:
        return node[attributes.instance(attribute.name, axis)]

    def first(per_axis: Attribute, *others: Attribute) -> float | None:
        return node.first(attributes.instance(per_axis.name, axis), *others)

    dof = Dof(lower=lower * unit, upper=upper * unit, unit=unit)
    dof.position = dof.authored_position = own(attributes.STATE_POSITION) * unit
    dof.velocity = own(attributes.STATE_VELOCITY) * unit

    dof.position_target = own(attributes.TARGET_POSITION) * unit
    dof.velocity_target = own(attributes.TARGET_VELOCITY) * unit
    dof.stiffness, dof.damping = own(attributes.DRIVE_STIFFNESS) / unit, own(attributes.DRIVE_DAMPING) / unit
    dof.max_force = bound(own(attributes.DRIVE_MAX_FORCE))
    kind = node.choice(attributes.instance(attributes.DRIVE_TYPE.name, axis), ("force", "acceleration"))
    dof.is_acceleration = kind == "acceleration"

    speed = first(attributes.AXIS_MAX_SPEED, attributes.JOINT_MAX_SPEED, attributes.NEWTON_MAX_SPEED)
    dof.max_velocity = math.inf if speed is None else bound(speed) * unit

    armatures = attributes.JOINT_ARMATURE, attributes.NEWTON_ARMATURE, attributes.MJC_ARMATURE
    dof.armature = first(attributes.AXIS_ARMATURE, *armatures) or 0.0
    static, dynamic = first(attributes.STATIC_EFFORT), first(attributes.DYNAMIC_EFFORT)
    shared = node.first(attributes.NEWTON_FRICTION, attributes.MJC_FRICTION)
    if static is None and dynamic is None:
        dynamic = shared
    dof.dynamic_friction = dynamic or 0.0
    dof.static_friction = max(static or 0.0, dof.dynamic_friction)
    dof.viscous_friction = own(attributes.VISCOUS_FRICTION) / unit

    # Newton's damping is per degree, while MuJoCo's gains are per radian whatever its unit of angles.
    per_unit, per_radian = node.first(attributes.NEWTON_DAMPING), node[attributes.MJC_DAMPING]
    dof.spring_damping = per_radian if per_unit is None else per_unit / unit
    dof.spring_stiffness = node[attributes.MJC_STIFFNESS]
    if rest := node[attributes.MJC_SPRING_POSITION]:
        dof.spring_position = rest * (spring_unit(node) if is_angular else 1.0)
    return dof


def spring_unit(joint: Node) -> float:
    """Radians for each unit of `mjc:springref`.

    The physics scene says which. A reference to a robot leaves its scene behind, so the layers that the joint comes
    from are asked before those of the stage.
    """
    own = [spec.layer for spec in joint.prim.GetPrimStack()]
    for layer in dict.fromkeys([*own, *joint.prim.GetStage().GetLayerStack()]):
        for scene in _scenes(layer):
            if unit := scene.attributes.get(attributes.MJC_ANGLE.name):
                return _UNITS[checked_token(scene.path.pathString, unit.name, unit.default, list(_UNITS))]
            if layer in own and "MjcSceneAPI" in scene.GetInfo("apiSchemas").GetAppliedItems():
                return _UNITS[attributes.MJC_ANGLE.default]
    return _UNITS[attributes.MJC_ANGLE.default]


def _scenes(layer: Sdf.Layer) -> Iterator[Sdf.PrimSpec]:
    """Scenes are kept near the top, and a whole layer is too much to search for each joint."""
    tops = list(layer.rootPrims)
    yield from (spec for spec in tops if spec.typeName in ("PhysicsScene", ""))
    yield from (spec for top in tops for spec in top.nameChildren if spec.typeName == "PhysicsScene")
