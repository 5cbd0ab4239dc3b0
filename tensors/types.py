"""The tensor types, and the one table that says what each is."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal

from . import validity
from .flags import Feature, Measure, Watch
from .storage import Array
from .validity import Rule


def reciprocal(xp: Any, values: Array) -> Array:
    return xp.reciprocal(values)


def inverse_3x3(xp: Any, rows: Array) -> Array:
    """By cofactors, which needs no solver library on a GPU, and in float64, where a tiny determinant still fits."""
    matrix = rows.astype(xp.float64).reshape(-1, 3, 3)
    cofactors = xp.cross(xp.roll(matrix, -1, axis=1), xp.roll(matrix, -2, axis=1))
    determinant = (matrix[:, 0] * cofactors[:, 0]).sum(axis=1)
    return (cofactors.transpose(0, 2, 1) / determinant[:, None, None]).astype(xp.float32).reshape(rows.shape)


class TensorType(IntEnum):
    """What a binding exposes. docs/reference/tensor-types.md gives the shapes, frames and units."""

    RIGID_BODY_POSE = 1
    RIGID_BODY_VELOCITY = 2
    RIGID_BODY_MASS = 3
    RIGID_BODY_INERTIA = 4
    RIGID_BODY_COM_POSE = 5
    RIGID_BODY_ACCELERATION = 6
    RIGID_BODY_INV_MASS = 7
    RIGID_BODY_INV_INERTIA = 8
    RIGID_BODY_DISABLE_SIMULATION = 9
    RIGID_BODY_FORCE = 50
    RIGID_BODY_WRENCH = 51
    RIGID_BODY_SHAPE_FRICTION_AND_RESTITUTION = 100
    RIGID_BODY_CONTACT_OFFSET = 101
    RIGID_BODY_REST_OFFSET = 102
    RIGID_BODY_DISABLE_GRAVITY = 103
    RIGID_BODY_SHAPE_SCALE = 1001
    RIGID_BODY_SURFACE_VELOCITY = 1002

    ARTICULATION_ROOT_POSE = 10
    ARTICULATION_ROOT_VELOCITY = 11
    ARTICULATION_MASS_CENTER_WORLD = 12
    ARTICULATION_MASS_CENTER_LOCAL = 13
    ARTICULATION_LINK_POSE = 20
    ARTICULATION_LINK_VELOCITY = 21
    ARTICULATION_LINK_ACCELERATION = 22
    ARTICULATION_DOF_POSITION = 30
    ARTICULATION_DOF_VELOCITY = 31
    ARTICULATION_DOF_POSITION_TARGET = 32
    ARTICULATION_DOF_VELOCITY_TARGET = 33
    ARTICULATION_DOF_ACTUATION_FORCE = 34
    ARTICULATION_DOF_STIFFNESS = 35
    ARTICULATION_DOF_DAMPING = 36
    ARTICULATION_DOF_LIMIT = 37
    ARTICULATION_DOF_MAX_VELOCITY = 38
    ARTICULATION_DOF_MAX_FORCE = 39
    ARTICULATION_DOF_ARMATURE = 40
    ARTICULATION_DOF_FRICTION_PROPERTIES = 41
    ARTICULATION_LINK_WRENCH = 52
    ARTICULATION_BODY_MASS = 60
    ARTICULATION_BODY_COM_POSE = 61
    ARTICULATION_BODY_INERTIA = 62
    ARTICULATION_BODY_INV_MASS = 63
    ARTICULATION_BODY_INV_INERTIA = 64
    ARTICULATION_BODY_DISABLE_GRAVITY = 65
    ARTICULATION_JACOBIAN = 70
    ARTICULATION_MASS_MATRIX = 71
    ARTICULATION_CORIOLIS_AND_CENTRIFUGAL_FORCE = 72
    ARTICULATION_GRAVITY_FORCE = 73
    ARTICULATION_LINK_INCOMING_JOINT_FORCE = 74
    ARTICULATION_DOF_PROJECTED_JOINT_FORCE = 75
    ARTICULATION_FIXED_TENDON_STIFFNESS = 80
    ARTICULATION_FIXED_TENDON_DAMPING = 81
    ARTICULATION_FIXED_TENDON_LIMIT_STIFFNESS = 82
    ARTICULATION_FIXED_TENDON_LIMIT = 83
    ARTICULATION_FIXED_TENDON_REST_LENGTH = 84
    ARTICULATION_FIXED_TENDON_OFFSET = 85
    ARTICULATION_SPATIAL_TENDON_STIFFNESS = 90
    ARTICULATION_SPATIAL_TENDON_DAMPING = 91
    ARTICULATION_SPATIAL_TENDON_LIMIT_STIFFNESS = 92
    ARTICULATION_SPATIAL_TENDON_OFFSET = 93
    ARTICULATION_SHAPE_FRICTION_AND_RESTITUTION = 110
    ARTICULATION_CONTACT_OFFSET = 111
    ARTICULATION_REST_OFFSET = 112
    ARTICULATION_DOF_DRIVE_FORCE = 1000
    ARTICULATION_DOF_MOTOR_CURVE = 1003
    ARTICULATION_DOF_DELAY = 1004

    DEFORMABLE_SIM_NODAL_POSITION = 120
    DEFORMABLE_SIM_NODAL_VELOCITY = 121
    DEFORMABLE_SIM_KINEMATIC_TARGET = 122
    DEFORMABLE_REST_NODAL_POSITION = 123
    DEFORMABLE_SIM_ELEMENT_INDICES = 124
    DEFORMABLE_COLLISION_ELEMENT_INDICES = 125
    DEFORMABLE_NODAL_MASS = 126
    DEFORMABLE_MATERIAL_STATIC_FRICTION = 129
    DEFORMABLE_MATERIAL_DYNAMIC_FRICTION = 130
    DEFORMABLE_MATERIAL_YOUNGS_MODULUS = 131
    DEFORMABLE_MATERIAL_POISSONS_RATIO = 132
    DEFORMABLE_MATERIAL_ELASTICITY_DAMPING = 133
    DEFORMABLE_MATERIAL_BENDING_STIFFNESS = 134
    DEFORMABLE_MATERIAL_LINEAR_DAMPING = 137
    DEFORMABLE_MATERIAL_DEFORMATION_DAMPING = 138

    ACTUATOR_CONTROL = 1010
    ACTUATOR_FORCE = 1011
    ACTUATOR_ACTIVATION = 1012
    ACTUATOR_GEAR = 1013
    ACTUATOR_GAIN = 1014
    ACTUATOR_BIAS = 1015
    ACTUATOR_DYNAMICS = 1016
    ACTUATOR_CONTROL_RANGE = 1017
    ACTUATOR_FORCE_RANGE = 1018
    ACTUATOR_DELAY = 1019
    SENSOR_DATA = 1030
    EQUALITY_ACTIVE = 1031


BODY_STATE, ROBOT_STATE = Watch.POSE | Watch.VELOCITY, Watch.ROOT_POSE | Watch.ROOT_VELOCITY | Watch.DOF_STATE
STATE = BODY_STATE | ROBOT_STATE | Watch.PARTICLES
LOADS = Watch.FORCE | Watch.WRENCH
MASS_PROPERTIES = Watch.MASS | Watch.INERTIA | Watch.COM_POSE


@dataclass(frozen=True)
class TensorSpec:
    field: str
    watch: Watch | None = None  # what the kernels must look at after a write; None if it is read-only
    rules: tuple[Rule, ...] = ()  # what a write from the host must satisfy
    derive: Callable[[Any, Array], Array] | None = None  # makes the tensor from the field's rows
    measure: Measure | None = None  # what the kernels must put into the field before a read
    mirrored: bool = False  # if its rows allow no view, a copy that is kept current stands in
    member: str | None = None  # of the field's records
    needs: Feature | None = None  # which a binding switches on
    is_sensed: bool = False  # the kernels work it out when it is read
    tendons: Literal["fixed", "spatial"] | None = None
    constant: str | None = None  # of a deformable's type, which no field holds as the tensor has it


_T = TensorType
_DIRECT = Watch(0)  # each step reads the buffer itself
_AMOUNT = (validity.FINITE, validity.NOT_NEGATIVE)
_TENDON_KINDS: tuple[Literal["fixed", "spatial"], ...] = ("fixed", "spatial")
_TENDON_RULES = {
    **dict.fromkeys(("stiffness", "damping", "limit_stiffness"), _AMOUNT),
    **dict.fromkeys(("rest_length", "offset"), (validity.FINITE,)),
    "limit": (validity.INTERVAL,),
}

SPECS = {  # of rigid bodies
    _T.RIGID_BODY_POSE: TensorSpec("pose", Watch.POSE, (validity.ROTATION,)),
    _T.RIGID_BODY_VELOCITY: TensorSpec("velocity", Watch.VELOCITY),
    _T.RIGID_BODY_ACCELERATION: TensorSpec("acceleration"),
    _T.RIGID_BODY_MASS: TensorSpec("mass", Watch.MASS, (validity.FINITE, validity.POSITIVE)),
    _T.RIGID_BODY_INV_MASS: TensorSpec("mass", derive=reciprocal),
    _T.RIGID_BODY_INERTIA: TensorSpec("inertia", Watch.INERTIA, (validity.FINITE, validity.INERTIA)),
    _T.RIGID_BODY_INV_INERTIA: TensorSpec("inertia", derive=inverse_3x3),
    _T.RIGID_BODY_COM_POSE: TensorSpec("com_pose", Watch.COM_POSE, (validity.FINITE, validity.ROTATION)),
    _T.RIGID_BODY_DISABLE_SIMULATION: TensorSpec("disable_simulation", Watch.SWITCHES),
    _T.RIGID_BODY_DISABLE_GRAVITY: TensorSpec("disable_gravity", Watch.SWITCHES),
    _T.RIGID_BODY_FORCE: TensorSpec("force", Watch.FORCE),
    _T.RIGID_BODY_WRENCH: TensorSpec("wrench", Watch.WRENCH),
    _T.RIGID_BODY_SHAPE_FRICTION_AND_RESTITUTION: TensorSpec(
        "material", Watch.MATERIAL, (*_AMOUNT, validity.RESTITUTION)
    ),
    _T.RIGID_BODY_CONTACT_OFFSET: TensorSpec("contact_offset", Watch.SHAPE_SIZE, _AMOUNT),
    _T.RIGID_BODY_REST_OFFSET: TensorSpec("rest_offset", Watch.SHAPE_SIZE, (validity.FINITE,)),
    _T.RIGID_BODY_SHAPE_SCALE: TensorSpec("shape_scale", Watch.SHAPE_SIZE, (validity.FINITE, validity.POSITIVE)),
    _T.RIGID_BODY_SURFACE_VELOCITY: TensorSpec("surface_velocity", Watch.SURFACE_VELOCITY, (validity.FINITE,)),
}

ROBOT_SPECS = {
    _T.ARTICULATION_ROOT_POSE: TensorSpec("root_pose", Watch.ROOT_POSE, (validity.ROTATION,)),
    _T.ARTICULATION_ROOT_VELOCITY: TensorSpec("root_velocity", Watch.ROOT_VELOCITY),
    _T.ARTICULATION_DOF_POSITION: TensorSpec("dof_position", Watch.DOF_STATE),
    _T.ARTICULATION_DOF_VELOCITY: TensorSpec("dof_velocity", Watch.DOF_STATE),
    _T.ARTICULATION_DOF_POSITION_TARGET: TensorSpec("dof_position_target", _DIRECT),
    _T.ARTICULATION_DOF_VELOCITY_TARGET: TensorSpec("dof_velocity_target", _DIRECT),
    _T.ARTICULATION_DOF_ACTUATION_FORCE: TensorSpec("dof_actuation", _DIRECT),
    _T.ARTICULATION_DOF_DRIVE_FORCE: TensorSpec("dof_drive_force"),
    _T.ARTICULATION_DOF_STIFFNESS: TensorSpec("dof_stiffness", Watch.DOF_GAINS, _AMOUNT),
    _T.ARTICULATION_DOF_DAMPING: TensorSpec("dof_damping", Watch.DOF_GAINS, _AMOUNT),
    _T.ARTICULATION_DOF_LIMIT: TensorSpec("dof_limit", Watch.DOF_LIMITS, (validity.INTERVAL,)),
    _T.ARTICULATION_DOF_MAX_VELOCITY: TensorSpec("dof_max_velocity", Watch.DOF_LIMITS, (validity.BOUND,)),
    _T.ARTICULATION_DOF_MAX_FORCE: TensorSpec("dof_max_force", Watch.DOF_LIMITS, (validity.BOUND,)),
    _T.ARTICULATION_DOF_ARMATURE: TensorSpec("dof_armature", Watch.DOF_PASSIVE, _AMOUNT),
    _T.ARTICULATION_DOF_FRICTION_PROPERTIES: TensorSpec("dof_friction", Watch.DOF_PASSIVE, _AMOUNT),
    _T.ARTICULATION_DOF_MOTOR_CURVE: TensorSpec("dof_motor_curve", _DIRECT, _AMOUNT, needs=Feature.MOTOR_CURVES),
    _T.ARTICULATION_DOF_DELAY: TensorSpec("dof_delay", Watch.DOF_DELAY, (validity.DELAY,), needs=Feature.DELAYS),
    **{
        getattr(_T, f"ARTICULATION_{kind}_TENDON_{member}".upper()): TensorSpec(
            "tendon", _DIRECT, rules, member=member, tendons=kind
        )
        for kind in _TENDON_KINDS
        for member, rules in _TENDON_RULES.items()
        if kind == "fixed" or member not in ("limit", "rest_length")
    },
    _T.ARTICULATION_LINK_POSE: TensorSpec("pose", mirrored=True),
    _T.ARTICULATION_LINK_VELOCITY: TensorSpec("velocity", mirrored=True),
    _T.ARTICULATION_LINK_ACCELERATION: TensorSpec("acceleration", mirrored=True),
    _T.ARTICULATION_LINK_WRENCH: SPECS[_T.RIGID_BODY_WRENCH],
    _T.ARTICULATION_BODY_MASS: SPECS[_T.RIGID_BODY_MASS],
    _T.ARTICULATION_BODY_INV_MASS: SPECS[_T.RIGID_BODY_INV_MASS],
    _T.ARTICULATION_BODY_INERTIA: SPECS[_T.RIGID_BODY_INERTIA],
    _T.ARTICULATION_BODY_INV_INERTIA: SPECS[_T.RIGID_BODY_INV_INERTIA],
    _T.ARTICULATION_BODY_COM_POSE: SPECS[_T.RIGID_BODY_COM_POSE],
    _T.ARTICULATION_BODY_DISABLE_GRAVITY: SPECS[_T.RIGID_BODY_DISABLE_GRAVITY],
    _T.ARTICULATION_SHAPE_FRICTION_AND_RESTITUTION: SPECS[_T.RIGID_BODY_SHAPE_FRICTION_AND_RESTITUTION],
    _T.ARTICULATION_CONTACT_OFFSET: SPECS[_T.RIGID_BODY_CONTACT_OFFSET],
    _T.ARTICULATION_REST_OFFSET: SPECS[_T.RIGID_BODY_REST_OFFSET],
    _T.ARTICULATION_MASS_CENTER_WORLD: TensorSpec("measured", measure=Measure.MASS_CENTER_WORLD),
    _T.ARTICULATION_MASS_CENTER_LOCAL: TensorSpec("measured", measure=Measure.MASS_CENTER_LOCAL),
    _T.ARTICULATION_JACOBIAN: TensorSpec("measured", measure=Measure.JACOBIAN),
    _T.ARTICULATION_MASS_MATRIX: TensorSpec("measured", measure=Measure.MASS_MATRIX),
    _T.ARTICULATION_CORIOLIS_AND_CENTRIFUGAL_FORCE: TensorSpec("measured", measure=Measure.CORIOLIS_FORCE),
    _T.ARTICULATION_GRAVITY_FORCE: TensorSpec("measured", measure=Measure.GRAVITY_FORCE),
    _T.ARTICULATION_LINK_INCOMING_JOINT_FORCE: TensorSpec("measured", measure=Measure.JOINT_FORCE),
    _T.ARTICULATION_DOF_PROJECTED_JOINT_FORCE: TensorSpec("measured", measure=Measure.PROJECTED_JOINT_FORCE),
}


def _of_actuators(member: str, *rules: Rule, needs: Feature | None = None) -> TensorSpec:
    return TensorSpec("actuator", Watch.ACTUATORS, rules, member=member, needs=needs)


MECHANISM_SPECS = {
    _T.ACTUATOR_CONTROL: TensorSpec("actuator_control", Watch.ACTUATORS),
    _T.ACTUATOR_FORCE: TensorSpec("actuator_force", is_sensed=True),
    _T.ACTUATOR_ACTIVATION: TensorSpec("actuator_state", Watch.ACTUATORS, (validity.FINITE,), member="activation"),
    _T.ACTUATOR_GEAR: _of_actuators("gear", validity.FINITE),
    _T.ACTUATOR_GAIN: _of_actuators("gain", validity.FINITE),
    _T.ACTUATOR_BIAS: _of_actuators("bias", validity.FINITE),
    _T.ACTUATOR_DYNAMICS: _of_actuators("dynamics", *_AMOUNT),
    _T.ACTUATOR_CONTROL_RANGE: _of_actuators("control_range", validity.INTERVAL),
    _T.ACTUATOR_FORCE_RANGE: _of_actuators("force_range", validity.INTERVAL),
    _T.ACTUATOR_DELAY: _of_actuators("delay", validity.DELAY, needs=Feature.DELAYS),
    _T.SENSOR_DATA: TensorSpec("sensor_data", is_sensed=True),
    _T.EQUALITY_ACTIVE: TensorSpec("equality_active", _DIRECT),
}

_MATERIAL_RULES = {
    **dict.fromkeys(("static_friction", "dynamic_friction", "youngs_modulus", "bending_stiffness"), _AMOUNT),
    **dict.fromkeys(("elasticity_damping", "deformation_damping", "linear_damping"), _AMOUNT),
    "poissons_ratio": (validity.POISSONS_RATIO,),
}

DEFORMABLE_SPECS = {
    _T.DEFORMABLE_SIM_NODAL_POSITION: TensorSpec("nodal_position", Watch.PARTICLES),
    _T.DEFORMABLE_SIM_NODAL_VELOCITY: TensorSpec("nodal_velocity", Watch.PARTICLES),
    _T.DEFORMABLE_SIM_KINEMATIC_TARGET: TensorSpec("nodal_target", Watch.PARTICLES),
    _T.DEFORMABLE_REST_NODAL_POSITION: TensorSpec("rest_particle", constant="rest"),
    _T.DEFORMABLE_SIM_ELEMENT_INDICES: TensorSpec("element_run", constant="elements"),
    _T.DEFORMABLE_COLLISION_ELEMENT_INDICES: TensorSpec("facet", constant="surface"),
    _T.DEFORMABLE_NODAL_MASS: TensorSpec("rest_particle", constant="masses"),
    **{
        _T.__members__[f"DEFORMABLE_MATERIAL_{member.upper()}"]: TensorSpec(
            "deformable_material", Watch.DEFORMABLE_MATERIAL, rules, member=member
        )
        for member, rules in _MATERIAL_RULES.items()
    },
}
