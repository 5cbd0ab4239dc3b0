"""The one table of physics attributes. It drives reading, warnings and docs/reference/usd-attributes.md."""

import functools
import math
import re
from enum import Enum, Flag, auto
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from ovphysx import description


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
    ARTICULATION = auto()
    ACTUATOR = auto()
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
    is_array: bool = False  # of numbers; a short one is padded with zeros to the length of the default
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
NEWTON_MAX_ITERATIONS = _scene("newton:maxSolverIterations", -1, least=-1)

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
JOINT_FORCE_LIMITED = _joint("mjc:actuatorfrclimited", "auto")
JOINT_FORCE_RANGE = [_joint(f"mjc:actuatorfrcrange:{end}", 0.0) for end in ("min", "max")]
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

_actuator = functools.partial(_add, Status.HONOURED, Role.ACTUATOR)
ACTUATOR_TARGET = _actuator("mjc:target", [])
GEAR = _actuator("mjc:gear", (1.0,), is_array=True)
BIAS_TYPE = _actuator("mjc:biasType", "none")
BIAS = _actuator("mjc:biasPrm", _ZERO, is_array=True)
FORCE_LIMITED = _actuator("mjc:forceLimited", "auto")
FORCE_RANGE = [_actuator(f"mjc:forceRange:{end}", 0.0) for end in ("min", "max")]

REPORT_THRESHOLD = _add(Status.HONOURED, Role.REPORTER, "physxContactReport:threshold", 0.0, least=0)

_anywhere = functools.partial(_add, Status.HONOURED, Role.ANY)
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
_soft_limit("mjc:sol*limit")
_not_yet("physxMimicJoint:*:naturalFrequency", 0.0, instead="couplings stay rigid")
_not_yet("physxMimicJoint:*:dampingRatio", 0.0, instead="couplings stay rigid")
_not_yet("physxTendon:*", instead="tendons are left out")
_not_yet("newton:jointsAddMobility", True)
_not_yet("mjc:ref", 0.0)
_not_yet("mjc:dynType", "none")
_not_yet("mjc:gainType", "fixed")
_not_yet("newton:xpbd:*")
_not_yet("newton:kamino:*")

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
_no_meaning("physxConvexHullCollision:minThickness")
_no_meaning("physxConvexDecompositionCollision:*")
_no_meaning("physxSDFMeshCollision:*")
_no_meaning("physxTriangleMesh*Collision:*")
_no_meaning("physxJoint:enableProjection")
_no_meaning("physxLimit:*:bounceThreshold")
_no_meaning("physxLimit:*:contactDistance")
_no_meaning("state:*:physics:appliedForce")
_no_meaning("physics:JointEquivalentInertia")
_no_meaning("physics:engine")
_no_meaning("physics:tensor:*")
_no_meaning("physics:newton:articulation_index")
# Tensors are in joint units, so there is no control signal to scale or to clamp.
_no_meaning("mjc:ctrl*")
_no_meaning("mjc:gainPrm")
_no_meaning("mjc:inheritRange")
_no_meaning("mjc:compiler:*")
_no_meaning("mjc:group")

# Everything else in a physics namespace.
_not_yet("*")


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
