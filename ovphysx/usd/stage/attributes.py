"""The one table of physics attributes. It drives reading, warnings and docs/reference/usd-attributes.md."""

import functools
import math
import re
from collections.abc import Iterable
from enum import Enum, Flag, auto
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from ovphysx import description
from ovphysx.solver_options import all_options
from ovphysx.tensors.mechanism_records import MOST_DELAY


class Status(Enum):
    HONOURED = "honoured"
    NO_MEANING = "no meaning here"
    NOT_YET = "not yet"


class Role(Flag):
    """What a prim is to the simulation, and so which attributes are read from it."""

    NONE = 0
    SCENE = auto()
    BODY = auto()
    MASS = auto()  # a body, one of its colliders, or a prim between them
    COLLIDER = auto()
    GEOM = auto()  # a collider with MuJoCo's contact settings, or an explicit pair
    PAIR = auto()
    MOVED = auto()  # a body, or any prim that it carries
    MATERIAL = auto()
    GROUP = auto()
    JOINT = auto()  # no prim has this role: what counts on a joint depends on its kind, and so on what was read
    JOINT_INSTANCER = auto()
    ARTICULATION = auto()
    MECHANISM = auto()  # as on a joint, what counts is what was read
    DEFORMABLE = auto()  # likewise, also on its material and its attachments
    REPORTER = auto()  # of contacts
    ANY = auto()


class Attribute(NamedTuple):
    name: str  # may be a pattern with `*`
    status: Status
    role: Role
    default: Any  # gives the type too. If NOT_YET, the value that equals what we do anyway; None if there is none
    least: float = -math.inf
    greatest: float = math.inf
    length_power: int = 0  # the default is in metres to this power
    is_array: bool = False  # of numbers; padded with zeros or cut to the length of the default, unless that is empty
    instead: str = ""  # if NOT_YET: what is done in its place


TABLE: list[Attribute] = []

_PHYSICS_NAME = re.compile(r"(physics|physx\w*|newton|mjc|omniphysics|ovphysx|(drive|limit|state):\w+:physics):")
_ZERO = (0.0, 0.0, 0.0)
_UNSET = -math.inf  # the schemas' way to say "choose for me"


def _add(status: Status, role: Role, name: str, default: Any = None, **limits: Any) -> Attribute:
    TABLE.append(Attribute(name, status, role, default, **limits))
    return TABLE[-1]


_scene = functools.partial(_add, Status.HONOURED, Role.SCENE)
GRAVITY_DIRECTION = _scene("physics:gravityDirection", _ZERO)
GRAVITY_MAGNITUDE = _scene("physics:gravityMagnitude", _UNSET)
GRAVITY_ENABLED = _scene("newton:gravityEnabled", True)
PHYSX_STEP_RATE = _scene("physxScene:timeStepsPerSecond", _UNSET, least=1)
NEWTON_STEP_RATE = _scene("newton:timeStepsPerSecond", _UNSET, least=1)
SCENE_CCD = _scene("physxScene:enableCCD", False)
BOUNCE_THRESHOLD = _scene("physxScene:bounceThreshold", 0.2, least=0, length_power=1)
MIN_ITERATIONS = _scene("physxScene:minPositionIterationCount", 1, least=0)
MAX_ITERATIONS = _scene("physxScene:maxPositionIterationCount", 255, least=0)
NEWTON_MAX_ITERATIONS = _scene("newton:maxSolverIterations", -1, least=-1, greatest=2**31 - 1)
for _option in all_options():  # each solver declares its own, with their ranges
    _scene(_option.attribute, _option.default)

_body = functools.partial(_add, Status.HONOURED, Role.BODY)
BODY_ENABLED = _body("physics:rigidBodyEnabled", True)
KINEMATIC = _body("physics:kinematicEnabled", False)
VELOCITY = _body("physics:velocity", _ZERO)
ANGULAR_VELOCITY = _body("physics:angularVelocity", _ZERO)
LINEAR_DAMPING = _body("physxRigidBody:linearDamping", 0.0, least=0)
ANGULAR_DAMPING = _body("physxRigidBody:angularDamping", 0.05, least=0)
MAX_LINEAR_SPEED = _body("physxRigidBody:maxLinearVelocity", math.inf, least=0)
MAX_ANGULAR_SPEED = _body("physxRigidBody:maxAngularVelocity", math.inf, least=0)
DISABLE_GRAVITY = _body("physxRigidBody:disableGravity", False)
GYROSCOPIC = _body("physxRigidBody:enableGyroscopicForces", True)
SWEEP_CCD = _body("physxRigidBody:enableCCD", False)
SPECULATIVE_CCD = _body("physxRigidBody:enableSpeculativeCCD", False)
RETAIN_FORCES = _body("physxRigidBody:retainAccelerations", False)
LOCKED_POSITION = _body("physxRigidBody:lockedPosAxis", 0, least=0, greatest=7)
LOCKED_ROTATION = _body("physxRigidBody:lockedRotAxis", 0, least=0, greatest=7)
MAX_DEPENETRATION_SPEED = _body("physxRigidBody:maxDepenetrationVelocity", 3.0, least=0, length_power=1)
SLEEP_THRESHOLD = _body("physxRigidBody:sleepThreshold", 5e-5, least=0, length_power=2)
STARTS_ASLEEP = _body("physics:startsAsleep", False)
SURFACE_ENABLED = _body("physxSurfaceVelocity:surfaceVelocityEnabled", True)
SURFACE_IS_LOCAL = _body("physxSurfaceVelocity:surfaceVelocityLocalSpace", True)
SURFACE_VELOCITY = _body("physxSurfaceVelocity:surfaceVelocity", _ZERO)
SURFACE_ANGULAR_VELOCITY = _body("physxSurfaceVelocity:surfaceAngularVelocity", _ZERO)
BELT_ENABLED = _body("physxSplinesSurfaceVelocity:surfaceVelocityEnabled", True)
BELT_SPEED = _body("physxSplinesSurfaceVelocity:surfaceVelocityMagnitude", 0.0)
BELT_CURVE = _body("physxSplinesSurfaceVelocity:surfaceVelocityCurve", [])

_moved = functools.partial(_add, Status.HONOURED, Role.MOVED)
FORCE_ENABLED = _moved("physxForce:forceEnabled", True)
FORCE_IN_WORLD = _moved("physxForce:worldFrameEnabled", False)
FORCE_MODE = _moved("physxForce:mode", "acceleration")
FORCE = _moved("physxForce:force", _ZERO)
TORQUE = _moved("physxForce:torque", _ZERO)

_mass = functools.partial(_add, Status.HONOURED, Role.MASS)
MASS = _mass("physics:mass", 0.0, least=0)
CENTER_OF_MASS = _mass("physics:centerOfMass", (_UNSET, _UNSET, _UNSET))
DIAGONAL_INERTIA = _mass("physics:diagonalInertia", _ZERO, least=0)
PRINCIPAL_AXES = _mass("physics:principalAxes", (0.0, 0.0, 0.0, 0.0))

_collider = functools.partial(_add, Status.HONOURED, Role.COLLIDER)
COLLISION_ENABLED = _collider("physics:collisionEnabled", True)
APPROXIMATION = _collider("physics:approximation", "none")
HULL_VERTEX_LIMIT = _collider("physxConvexHullCollision:hullVertexLimit", 64, least=0)
MAX_HULL_VERTICES = _collider("newton:maxHullVertices", -1, least=-1)
HEIGHT_FIELD_BASE = _collider("ovphysx:heightFieldBase", 0.0, least=0)
MAX_HULLS = _collider("physxConvexDecompositionCollision:maxConvexHulls", 32, least=1)
PIECE_VERTEX_LIMIT = _collider("physxConvexDecompositionCollision:hullVertexLimit", 64, least=0)
SDF_RESOLUTION = _collider("physxSDFMeshCollision:sdfResolution", 256, least=0)
MAX_SPHERES = _collider("physxSphereFillCollision:maxSpheres", 128, least=1)
CONTACT_OFFSET = _collider("physxCollision:contactOffset", _UNSET, least=0)
REST_OFFSET = _collider("physxCollision:restOffset", _UNSET)
CONTACT_GAP = _collider("newton:contactGap", _UNSET)
CONTACT_MARGIN = _collider("newton:contactMargin", 0.0, least=0)

_geom = functools.partial(_add, Status.HONOURED, Role.GEOM)
CONDIM = _geom("mjc:condim", 3)
PRIORITY = _geom("mjc:priority", 0, least=-(2**30), greatest=2**30 - 1)
SOLMIX = _geom("mjc:solmix", 1.0, least=0)
SOLREF = _geom("mjc:solref", description.SOLREF, is_array=True)
SOLIMP = _geom("mjc:solimp", description.SOLIMP, is_array=True)
MJC_MARGIN = _geom("mjc:margin", 0.0)
MJC_GAP = _geom("mjc:gap", 0.0)
LEAST_TIME_CONSTANT = _geom("ovphysx:leastTimeConstant", 0.0, least=0)
PYRAMID_RATIO = _geom("ovphysx:pyramidImpratio", 1.0, least=0)
INVERSE_WEIGHT = _geom("ovphysx:inverseWeight", 0.0, least=0)
GEOM_SURFACE_VELOCITY = _geom("ovphysx:surfaceVelocity", _ZERO)
GEOM_SURFACE_SPIN = _geom("ovphysx:surfaceAngularVelocity", _ZERO)
PAIR_COLLIDERS = _add(Status.HONOURED, Role.PAIR, "ovphysx:pairColliders", [])
PAIR_FRICTION = _add(Status.HONOURED, Role.PAIR, "ovphysx:pairFriction", (1.0, 0.005, 0.0001), least=0)

_material = functools.partial(_add, Status.HONOURED, Role.MATERIAL)
STATIC_FRICTION = _material("physics:staticFriction", 0.0, least=0)
DYNAMIC_FRICTION = _material("physics:dynamicFriction", 0.0, least=0)
RESTITUTION = _material("physics:restitution", 0.0, least=0, greatest=1)
FRICTION_MODE = _material("physxMaterial:frictionCombineMode", "average")
RESTITUTION_MODE = _material("physxMaterial:restitutionCombineMode", "average")
STIFFNESS = _material("physxMaterial:compliantContactStiffness", 0.0, least=0)
DAMPING = _material("physxMaterial:compliantContactDamping", 0.0, least=0)
DAMPING_MODE = _material("physxMaterial:dampingCombineMode", "average")
ACCELERATION_SPRING = _material("physxMaterial:compliantContactAccelerationSpring", False)
TORSIONAL_FRICTION = _material("newton:torsionalFriction", 0.0, least=0)
ROLLING_FRICTION = _material("newton:rollingFriction", 0.0, least=0)
MJC_TORSIONAL_FRICTION = _material("mjc:torsionalfriction", 0.005, least=0)
MJC_ROLLING_FRICTION = _material("mjc:rollingfriction", 0.0001, least=0)
DORMANT_FRICTION = _material("ovphysx:dormantFriction", 0.0, least=0)

_group = functools.partial(_add, Status.HONOURED, Role.GROUP)
FILTERED_GROUPS = _group("physics:filteredGroups", [])
INVERT_FILTERED_GROUPS = _group("physics:invertFilteredGroups", False)
MERGE_GROUP = _group("physics:mergeGroup", "")

_instancer = functools.partial(_add, Status.HONOURED, Role.JOINT_INSTANCER)
JOINT_PROTOTYPES = _instancer("physics:prototypes", [])
JOINT_PROTO_INDICES = _instancer("physics:protoIndices")
INSTANCE_BODIES = [_instancer(f"physics:body{side}s", []) for side in "01"]
INSTANCE_INDICES = [_instancer(f"physics:body{side}Indices") for side in "01"]
INSTANCE_POSITIONS = [_instancer(f"physics:localPos{side}s") for side in "01"]
INSTANCE_ROTATIONS = [_instancer(f"physics:localRot{side}s") for side in "01"]

_joint = functools.partial(_add, Status.HONOURED, Role.JOINT)
JOINT_COLLIDES = COLLISION_ENABLED._replace(default=False)
JOINT_BODIES = [_joint(f"physics:body{side}", []) for side in "01"]
LOCAL_POSITIONS = [_joint(f"physics:localPos{side}", _ZERO) for side in "01"]
LOCAL_ROTATIONS = [_joint(f"physics:localRot{side}", (0.0, 0.0, 0.0, 1.0)) for side in "01"]
JOINT_ENABLED = _joint("physics:jointEnabled", True)
EXCLUDED = _joint("physics:excludeFromArticulation", False)
BREAK_FORCE = _joint("physics:breakForce", math.inf, least=0)
BREAK_TORQUE = _joint("physics:breakTorque", math.inf, least=0)
JOINT_AXIS = _joint("physics:axis", "X")
LOWER_LIMIT = _joint("physics:lowerLimit", -math.inf)
UPPER_LIMIT = _joint("physics:upperLimit", math.inf)
CONE_ANGLES = [_joint(f"physics:coneAngle{number}Limit", -1.0) for number in "01"]
MIN_DISTANCE = _joint("physics:minDistance", -1.0)
MAX_DISTANCE = _joint("physics:maxDistance", -1.0)
AXIS_LIMITS = _joint("limit:*:physics:low", -math.inf), _joint("limit:*:physics:high", math.inf)
DRIVE_TYPE = _joint("drive:*:physics:type", "force")
TARGET_POSITION = _joint("drive:*:physics:targetPosition", 0.0)
TARGET_VELOCITY = _joint("drive:*:physics:targetVelocity", 0.0)
DRIVE_STIFFNESS = _joint("drive:*:physics:stiffness", 0.0, least=0)
DRIVE_DAMPING = _joint("drive:*:physics:damping", 0.0, least=0)
DRIVE_MAX_FORCE = _joint("drive:*:physics:maxForce", math.inf, least=0)
STATE_POSITION = _joint("state:*:physics:position", 0.0)
STATE_VELOCITY = _joint("state:*:physics:velocity", 0.0)
AXIS_ARMATURE = _joint("physxJointAxis:*:armature", 0.0, least=0)
AXIS_MAX_SPEED = _joint("physxJointAxis:*:maxJointVelocity", _UNSET, least=0)
STATIC_EFFORT = _joint("physxJointAxis:*:staticFrictionEffort", 0.0, least=0)
DYNAMIC_EFFORT = _joint("physxJointAxis:*:dynamicFrictionEffort", 0.0, least=0)
VISCOUS_FRICTION = _joint("physxJointAxis:*:viscousFrictionCoefficient", 0.0, least=0)
JOINT_ARMATURE = _joint("physxJoint:armature", 0.0, least=0)
JOINT_MAX_SPEED = _joint("physxJoint:maxJointVelocity", _UNSET, least=0)
NEWTON_ARMATURE = _joint("newton:armature", 0.0, least=0)
NEWTON_DAMPING = _joint("newton:damping", 0.0, least=0)
NEWTON_FRICTION = _joint("newton:friction", 0.0, least=0)
NEWTON_MAX_SPEED = _joint("newton:velocityLimit", _UNSET, least=0)
MJC_ARMATURE = _joint("mjc:armature", 0.0, least=0)
MJC_DAMPING = _joint("mjc:damping", 0.0, least=0)
MJC_FRICTION = _joint("mjc:frictionloss", 0.0, least=0)
MJC_STIFFNESS = _joint("mjc:stiffness", 0.0, least=0)
MJC_SPRING_POSITION = _joint("mjc:springref", 0.0)
MJC_ANGLE = _scene("mjc:compiler:angle", "degree")
PHYSX_LEADER = _joint("physxMimicJoint:*:referenceJoint", [])
PHYSX_LEADER_AXIS = _joint("physxMimicJoint:*:referenceJointAxis", "rotX")
PHYSX_GEARING = _joint("physxMimicJoint:*:gearing", 1.0)
PHYSX_OFFSET = _joint("physxMimicJoint:*:offset", 0.0)
MIMIC_ENABLED = _joint("newton:mimicEnabled", True)
NEWTON_LEADER = _joint("newton:mimicJoint", [])
NEWTON_OFFSET = _joint("newton:mimicCoef0", 0.0)
NEWTON_RATIO = _joint("newton:mimicCoef1", 1.0)

_articulation = functools.partial(_add, Status.HONOURED, Role.ARTICULATION)
ARTICULATION_ENABLED = _articulation("physxArticulation:articulationEnabled", True)
PHYSX_SELF_COLLISION = _articulation("physxArticulation:enabledSelfCollisions", True)
NEWTON_SELF_COLLISION = _articulation("newton:selfCollisionEnabled", True)

_mechanism = functools.partial(_add, Status.HONOURED, Role.MECHANISM)
_array = functools.partial(_mechanism, is_array=True)


def _range(switch: str, ends: str) -> tuple[Attribute, ...]:
    return _mechanism(switch, "auto"), _mechanism(f"{ends}:min", 0.0), _mechanism(f"{ends}:max", 0.0)


def _softness(kind: str) -> tuple[Attribute, Attribute]:
    return _array(f"mjc:solref{kind}", description.SOLREF), _array(f"mjc:solimp{kind}", description.SOLIMP)


TARGET = _mechanism("mjc:target", [])
REFERENCE_SITE = _mechanism("mjc:refSite", [])
SLIDER_SITE = _mechanism("mjc:sliderSite", [])
CRANK_LENGTH = _mechanism("mjc:crankLength", 0.0, least=0)
JOINT_IN_PARENT = _mechanism("mjc:jointInParent", False)
GEAR = _array("mjc:gear", (1.0, *_ZERO, 0.0, 0.0))
DYNAMICS_TYPE = _mechanism("mjc:dynType", "none")
GAIN_TYPE = _mechanism("mjc:gainType", "fixed")
BIAS_TYPE = _mechanism("mjc:biasType", "none")
DYNAMICS = _array("mjc:dynPrm", (1.0, 0.0, 0.0))
GAIN = _array("mjc:gainPrm", (1.0, 0.0, 0.0, *_ZERO, *_ZERO))
BIAS = _array("mjc:biasPrm", 3 * _ZERO)
ACTS_EARLY = _mechanism("mjc:actEarly", False)
CONTROL_RANGE = _range("mjc:ctrlLimited", "mjc:ctrlRange")
INHERIT_RANGE = _mechanism("mjc:inheritRange", 0.0, least=0)
FORCE_RANGE = _range("mjc:forceLimited", "mjc:forceRange")
ACTIVATION_RANGE = _range("mjc:actLimited", "mjc:actRange")
LENGTH_RANGE = [_mechanism(f"mjc:lengthRange:{end}", 0.0) for end in ("min", "max")]
ACTUATION_RANGE = _range("mjc:actuatorfrclimited", "mjc:actuatorfrcrange")
ON_FREE_JOINT = _mechanism("ovphysx:actuator:onFreeJoint", False)
ADHESION_REACH = _mechanism("ovphysx:actuator:reach", 0.0, least=0)
ACTUATOR_DELAY = _mechanism("ovphysx:actuator:delay", 0, least=0, greatest=MOST_DELAY)

TENDON_TYPE = _mechanism("mjc:type", "spatial")
PATH = _mechanism("mjc:path", [])
PATH_INDICES = _array("mjc:path:indices", ())
PATH_COEFFICIENTS = _array("mjc:path:coef", ())
PATH_SEGMENTS = _array("mjc:path:segments", ())
PATH_DIVISORS = _array("mjc:path:divisors", (), least=1e-6)
SIDE_SITES = _mechanism("mjc:sideSites", [])
SIDE_SITE_INDICES = _array("mjc:sideSites:indices", ())
SPRING_LENGTH = _array("mjc:springlength", ())
TENDON_RANGE = _range("mjc:limited", "mjc:range")
LIMIT_SOFTNESS = _softness("limit")
FRICTION_SOFTNESS = _softness("friction")

EQUALITY_SOFTNESS = SOLREF, SOLIMP
POLYNOMIAL = [_mechanism(f"mjc:coef{power}", float(power == 1)) for power in range(5)]
TORQUE_SCALE = _mechanism("mjc:torqueScale", 1.0, least=0)
FOLLOWER = _mechanism("ovphysx:equality:follower", [])
EQUALITY_NAME = _mechanism("ovphysx:equality:name", "")
EQUALITY_ORDER = _mechanism("ovphysx:equality:order", 0)
EQUALITY_ACTIVE = _mechanism("ovphysx:equality:active", True)
EQUALITY_WEIGHTS = _array("ovphysx:equality:inverseWeights", (0.0, 0.0), least=0)

SENSOR_TYPE = _mechanism("ovphysx:sensor:type", "none")
SENSOR_SIZE = _mechanism("ovphysx:sensor:size", 1, least=0, greatest=2**20)
SENSOR_CUTOFF = _mechanism("ovphysx:sensor:cutoff", 0.0, least=0)
SENSOR_FIELD = _mechanism("ovphysx:sensor:field", _ZERO)
SENSOR_OBJECTS = _mechanism("ovphysx:sensor:objects", [])
KEY_VALUES = {name: _array(f"mjc:{name}", ()) for name in ("qpos", "qvel", "act", "ctrl", "mpos", "mquat")}

FLUID_DENSITY = _mechanism("mjc:option:density", 0.0, least=0)
FLUID_VISCOSITY = _mechanism("mjc:option:viscosity", 0.0, least=0)
WIND = _mechanism("mjc:option:wind", _ZERO)
TIME_STEP = _mechanism("mjc:option:timestep", 0.002, least=1e-9)
FEELS_FLUID = _mechanism("ovphysx:fluid:enabled", True)
FLUID_COEFFICIENTS = _array("ovphysx:fluid:coefficients", 4 * _ZERO)
GRAVITY_COMPENSATION = _mechanism("mjc:gravcomp", 0.0)
FREE_JOINT = {
    name: _mechanism(f"ovphysx:freeJoint:{name}", 0.0, least=0)
    for name in ("stiffness", "damping", "armature", "friction")
}

GEAR_JOINTS = [_mechanism(f"physics:hinge{side}", []) for side in "01"]
RACK_JOINTS = [_mechanism(f"physics:{name}", []) for name in ("hinge", "prismatic")]
GEAR_RATIO = _mechanism("physics:gearRatio", 1.0)
RACK_RATIO = _mechanism("physics:ratio", 1.0)
TENDON_ENABLED = _mechanism("physxTendon:*:tendonEnabled", True)
TENDON_GAINS = [
    _mechanism(f"physxTendon:*:{name}", 0.0, least=0) for name in ("stiffness", "damping", "limitStiffness")
]
TENDON_OFFSET = _mechanism("physxTendon:*:offset", 0.0)
TENDON_REST_LENGTH = _mechanism("physxTendon:*:restLength", 0.0)
TENDON_LIMITS = _mechanism("physxTendon:*:lowerLimit", -math.inf), _mechanism("physxTendon:*:upperLimit", math.inf)
TENDON_GEARING = _array("physxTendon:*:gearing", ())
TENDON_FORCE_COEFFICIENT = _array("physxTendon:*:forceCoefficient", ())
TENDON_AXES = _mechanism("physxTendon:*:jointAxis")
ATTACHMENT_POSITION = _mechanism("physxTendon:*:localPos", _ZERO)
ATTACHMENT_PARENT = _mechanism("physxTendon:*:parentAttachment", "")
ATTACHMENT_PARENT_LINK = _mechanism("physxTendon:*:parentLink", [])

_deformable = functools.partial(_add, Status.HONOURED, Role.DEFORMABLE)


def _spelt(names: str, default: Any = _UNSET, **limits: Any) -> tuple[Attribute, ...]:
    """Attributes of deformables that say the same thing."""
    return tuple(_deformable(name, default, **limits) for name in names.split())


class Thin(NamedTuple):
    """The constants of a cloth or a rope. A stiffness is of its whole section, and a modulus of its material."""

    thickness: tuple[Attribute, ...]
    stretch: tuple[Attribute, ...]
    bend: tuple[Attribute, ...]
    stretch_modulus: tuple[Attribute, ...]
    bend_modulus: tuple[Attribute, ...]


class AttachedSide(NamedTuple):
    source: tuple[Attribute, ...]
    kind: Attribute
    indices: tuple[Attribute, ...]
    coordinates: tuple[Attribute, ...]


DEFORMABLE_ENABLED = _spelt("physics:bodyEnabled omniphysics:deformableBodyEnabled", True)
OMNI_KINEMATIC = _deformable("omniphysics:kinematicEnabled", False)
OMNI_MASS, OMNI_DENSITY = _spelt("omniphysics:mass omniphysics:density", 0.0, least=0)
OMNI_STATIC_FRICTION, OMNI_DYNAMIC_FRICTION = _spelt("omniphysics:staticFriction omniphysics:dynamicFriction", least=0)
DEFORMABLE_SELF_COLLISION = _deformable("physxDeformableBody:selfCollision", True)
DEFORMABLE_DISABLE_GRAVITY = _deformable("physxDeformableBody:disableGravity", False)
DEFORMABLE_LINEAR_DAMPING = _deformable("physxDeformableBody:linearDamping", 0.0, least=0)
ELASTICITY_DAMPING = _deformable("physxDeformableMaterial:elasticityDamping", _UNSET, least=0)
DEFORMATION_DAMPING = _deformable("ovphysx:deformationDamping", _UNSET, least=0)
MOST_MICROSTEP_RATE = _deformable("ovphysx:maxMicrostepRate", 122880.0, least=960, greatest=1e7)
FILL_RESOLUTION = _deformable("ovphysx:fillResolution", 8, least=1)
REST_POINTS = _spelt("physics:restShapePoints omniphysics:restShapePoints", ())
REST_ELEMENTS = _spelt("physics:restTetVertexIndices omniphysics:restTetVtxIndices omniphysics:restTriVtxIndices", ())
THICKNESSES = _deformable("physics:thicknesses", (), is_array=True)
YOUNGS_MODULUS = _spelt("physics:youngsModulus omniphysics:youngsModulus", least=0)
POISSONS_RATIO = _spelt("physics:poissonsRatio omniphysics:poissonsRatio", least=0)
_THICKNESS, _STRETCH, _BEND = _spelt("physics:thickness physics:stretchStiffness physics:bendStiffness", least=0)
SURFACE = Thin(
    (*_spelt("physics:surfaceThickness omniphysics:surfaceThickness", least=0), _THICKNESS),
    _spelt("physics:surfaceStretchStiffness", least=0),
    _spelt("physics:surfaceBendStiffness", least=0),
    (*_spelt("omniphysics:surfaceStretchStiffness", least=0), _STRETCH),
    (*_spelt("omniphysics:surfaceBendStiffness", least=0), _BEND),
)
CURVES = Thin(
    (*_spelt("physics:curvesThickness omniphysics:curveThickness", least=0), _THICKNESS),
    _spelt("physics:curvesStretchStiffness", least=0),
    _spelt("physics:curvesBendStiffness", least=0),
    (*_spelt("omniphysics:curveStretchStiffness", least=0), _STRETCH),
    (*_spelt("omniphysics:curveBendStiffness", least=0), _BEND),
)
ATTACHMENT_ENABLED = _spelt("physics:attachmentEnabled omniphysics:attachmentEnabled", True)
ATTACHED = [
    AttachedSide(
        _spelt(f"physics:src{side} omniphysics:src{side}", []),
        _deformable(f"physics:type{side}", ("point", "xform")[side]),
        _spelt(
            f"physics:indices{side} " + " ".join(f"omniphysics:{of}IndicesSrc{side}" for of in ("vtx", "tri", "tet")),
            (),
        ),
        _spelt(f"physics:coords{side} omniphysics:triCoordsSrc{side} omniphysics:tetCoordsSrc{side}", ()),
    )
    for side in (0, 1)
]
ATTACHED_POSITIONS = ATTACHED[1].coordinates[0], _deformable("omniphysics:localPositionsSrc1", ())

REPORT_THRESHOLD = _add(Status.HONOURED, Role.REPORTER, "physxContactReport:threshold", 0.0, least=0)

_anywhere = functools.partial(_add, Status.HONOURED, Role.ANY)
REMARK = _anywhere("ovphysx:remark", "")
DENSITY = _anywhere("physics:density", 0.0, least=0)
FILTERED_PAIRS = _anywhere("physics:filteredPairs", [])
SIMULATION_OWNER = _anywhere("physics:simulationOwner", [])

_not_yet = functools.partial(_add, Status.NOT_YET, Role.ANY)
_not_yet("physics:linearVelocity", _ZERO)  # in no schema, but some exporters write it
_not_yet("physxScene:invertCollisionGroupFilter", False)
_not_yet("physxRigidBody:maxContactImpulse", math.inf)
_not_yet("physxRigidBody:solveContact", True)
_not_yet("physxCollision:torsionalPatchRadius", 0.0)
_not_yet("physxCollision:minTorsionalPatchRadius", 0.0)
_not_yet("physxSplinesSurfaceVelocity:surfaceVelocityForceBased", False)
_not_yet("physxArticulation:sleepThreshold", 0.0)
_not_yet("physxContactReport:reportPairs", [], instead="contacts with every partner are reported")
_not_yet("physxJoint:jointFriction", 0.0, instead="joint friction is an effort, as in PhysxJointAxisAPI")
_soft_limit = functools.partial(_not_yet, instead="limits stay hard")
_soft_limit("physxLimit:*:stiffness", 0.0)
_soft_limit("physxLimit:*:damping", 0.0)
_soft_limit("physxLimit:*:restitution", 0.0)
_soft_limit("physxPhysicsDistanceJoint:spring*", 0.0)
_soft_limit("newton:limit*")
_not_yet("physxMimicJoint:*:naturalFrequency", 0.0, instead="couplings stay rigid")
_not_yet("physxMimicJoint:*:dampingRatio", 0.0, instead="couplings stay rigid")
_not_yet("newton:jointsAddMobility", True)
_not_yet("*physics:curve*TwistStiffness", 0.0, instead="a rope turns freely about itself")
_not_yet(
    "*physics:*ShearStiffness", 0.0, instead="a cloth's shear follows from its Poisson's ratio, and a rope has none"
)
_not_yet("physxDeformableMaterial:bendDamping", 0.0, instead="elasticityDamping damps bending too")
_not_yet("mjc:ref", 0.0)

_no_meaning = functools.partial(_add, Status.NO_MEANING, Role.ANY)
# These tune another engine's insides, or say what it should report or display.
_no_meaning("physxScene:gpu*")
_no_meaning("physxScene:enableGPUDynamics")
_no_meaning("physxScene:broadphaseType")
_no_meaning("physxScene:collisionSystem")
_no_meaning("physxScene:solverType")
_no_meaning("physxScene:friction*")
_no_meaning("physxScene:enableEnhancedDeterminism")
_no_meaning("physxScene:enableExternalForcesEveryIteration")
_no_meaning("physxScene:enableSceneQuerySupport")
_no_meaning("physxScene:enableStabilization")
_no_meaning("physxScene:report*")
_no_meaning("physxScene:updateType")
_no_meaning("physxScene:m*VelocityIterationCount")
_no_meaning("physx*:stabilizationThreshold")
_no_meaning("physx*:solver*IterationCount")
_no_meaning("physxCookedData:*")
_no_meaning("physxDeformableBody:selfCollisionFilterDistance")
_no_meaning("physxConvexHullCollision:minThickness")
_no_meaning("physxConvexDecompositionCollision:*")
_no_meaning("physxSDFMeshCollision:*")
_no_meaning("physxSphereFillCollision:*")
_no_meaning("physxTriangleMesh*Collision:*")
_no_meaning("physxJoint:enableProjection")
_no_meaning("physxLimit:*:bounceThreshold")
_no_meaning("physxLimit:*:contactDistance")
_no_meaning("state:*:physics:appliedForce")
_no_meaning("physics:JointEquivalentInertia")
_no_meaning("physics:engine")
_no_meaning("physics:tensor:*")
_no_meaning("physics:newton:articulation_index")
_no_meaning("mjc:actDim")
_no_meaning("mjc:rgba")
_no_meaning("mjc:width")
_no_meaning("mjc:option:integrator")
_no_meaning("mjc:option:solver")
_no_meaning("mjc:option:cone")
_no_meaning("mjc:option:impratio")
_no_meaning("mjc:option:jacobian")
_no_meaning("mjc:option:*iterations")
_no_meaning("mjc:option:*tolerance")
_no_meaning("mjc:compiler:*")
_no_meaning("mjc:group")

# Everything else in a physics namespace.
_not_yet("*")


# USD would supply these itself, but only with Newton's schemas registered. Each solver's API includes the scene's.
_FALLBACKS = {
    NEWTON_STEP_RATE.name: (r"Newton\w*SceneAPI", 1000.0),
    TORSIONAL_FRICTION.name: ("NewtonMaterialAPI", 0.005),
    ROLLING_FRICTION.name: ("NewtonMaterialAPI", 0.0001),
}


def fallback(attribute: Attribute, schemas: Iterable[str]) -> float:
    """The value of one of those attributes where it is not authored, on a prim that applies these APIs."""
    api, value = _FALLBACKS[attribute.name]
    return value if any(re.fullmatch(api, schema) for schema in schemas) else float(attribute.default)


@functools.cache
def find(name: str) -> Attribute | None:
    """The first row that matches a property, or None if the property has nothing to do with physics."""
    if not _PHYSICS_NAME.match(name):
        return None
    return next(attribute for attribute in TABLE if fnmatchcase(name, attribute.name))


@functools.cache
def instance(pattern: str, axis: str) -> Attribute:
    """The row of a per-axis attribute, named for one axis of a joint."""
    return next(row for row in TABLE if row.name == pattern)._replace(name=pattern.replace("*", axis))
