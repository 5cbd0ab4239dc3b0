"""Bit sets that Python and the kernels share."""

from enum import IntEnum, IntFlag, auto


class WorldStatus(IntFlag):
    """Why a world was flagged. `PhysX.world_status()` holds 0 for a healthy one."""

    NON_FINITE = 1
    """Its state turned NaN or infinite. It is frozen until finite state is written or it is reset."""
    OVERFLOW = 2
    """It missed a step because its contact storage had to grow and memory ran out."""
    BAD_INPUT = 4
    """An impossible value, written through a view or from a GPU, was skipped."""


class BodyFlag(IntFlag):
    KINEMATIC = auto()
    SHARED = auto()  # kinematic, and seen by every world
    GYROSCOPIC = auto()
    NO_GRAVITY = auto()
    DISABLED = auto()
    EDITED = auto()  # written since the last step
    DISPLACED = auto()  # and moved or reshaped by that, so its contacts start afresh
    SWEPT = auto()
    SPECULATIVE = auto()
    RETAINS_FORCES = auto()
    BELT = auto()  # its surface moves
    ASLEEP = auto()
    STARTS_ASLEEP = auto()
    MOVING = auto()  # kinematic, and disturbing what it touches in this step
    LOCKED_X = auto()
    LOCKED_Y = auto()
    LOCKED_Z = auto()
    LOCKED_ABOUT_X = auto()
    LOCKED_ABOUT_Y = auto()
    LOCKED_ABOUT_Z = auto()
    LINK = auto()  # of an articulation
    FOLLOWER = auto()  # a link whose state follows from joints: every one but a base
    ANCHORED = auto()  # a link that no degree of freedom moves
    NO_SELF_COLLISION = auto()
    JOINTED = auto()  # held by a joint that is in no articulation's tree
    COUPLED = auto()  # pushed by a mechanism


class Population(IntEnum):
    """What moves in a world. That decides its least rate of substeps."""

    BODIES = 0  # and no robots; or anything, with a joint outside an articulation
    ROBOTS_AND_BODIES = 1
    ROBOTS = 2


class Ccd(IntFlag):
    """What a world's fast shapes need in this step."""

    REQUESTED = auto()  # sweeps of the bodies that ask for CCD
    FAST = auto()  # sweeps of all free bodies
    TURNING = auto()  # contacts that foresee turning


class AxisKind(IntEnum):
    """How a frame of an articulation moves in its parent."""

    FIXED = 0
    SLIDE = 1
    HINGE = 2
    BALL = 3  # turns by the rotation vector whose components are its coordinate and those of the next two axes
    BALL_REST = 4  # those two, whose frames are the same as its own


class Coordinate(IntEnum):
    """Of a joint's second frame in its first. The rotation is a twist about X, and then a swing of that axis."""

    X = 0
    Y = 1
    Z = 2
    TWIST = 3
    SWING_Y = 4  # components of the swing's rotation vector
    SWING_Z = 5
    CONE = 6  # how far the swing is outside an ellipse; negative inside
    DISTANCE = 7


class LengthKind(IntEnum):
    """What a scalar coordinate of a mechanism measures."""

    JOINTS = 0  # a weighted sum of joint coordinates
    PATH = 1  # through sites and round spheres and cylinders
    FRAME = 2  # one site's pose in another, along a gear
    SLIDER_CRANK = 3
    # These have a speed but no value. Their gears are along the axes of:
    THRUST = 4  # a site
    FREE_JOINT = 5  # the mechanism for the force, and the site for the torque
    FREE_JOINT_IN_PARENT = 6  # the mechanism


class RowKind(IntEnum):
    SPRING = 0  # a tendon's, with its damping and armature
    TENDON_LIMIT = 1
    JOINT_LIMIT = 2
    FRICTION = 3
    EQUALITY = 4
    ACTUATOR = 5


class SiteShape(IntEnum):
    """Sizes are half extents. A capsule and a cylinder lie along X, and the first one's leave out its caps."""

    POINT = 0
    ELLIPSOID = 1
    CAPSULE = 2
    CYLINDER = 3
    BOX = 4
    PLANE = 5  # z = 0


class Dynamics(IntEnum):
    """How an actuator's activation follows its control."""

    NONE = 0
    INTEGRATOR = 1
    FILTER = 2
    FILTEREXACT = 3
    MUSCLE = 4


class Servo(IntEnum):
    """Which target of its joint's drive an actuator sets."""

    NONE = 0
    POSITION = 1
    VELOCITY = 2


class SensorKind(IntEnum):
    """MJCF's names, except where several are one here. From TOUCH on, a sensor has a site."""

    NONE = 0
    CLOCK = auto()
    LENGTH = auto()
    SPEED = auto()
    ACTUATION = auto()  # of all actuators on a length
    ACTUATORPOS = auto()
    ACTUATORVEL = auto()
    ACTUATORFRC = auto()
    BALLQUAT = auto()
    BALLANGVEL = auto()
    LIMITPOS = auto()
    LIMITVEL = auto()
    LIMITFRC = auto()
    TOUCH = auto()
    ACCELEROMETER = auto()
    VELOCIMETER = auto()
    GYRO = auto()
    FORCE = auto()
    TORQUE = auto()
    MAGNETOMETER = auto()
    RANGEFINDER = auto()
    INSIDESITE = auto()
    FRAMEPOS = auto()
    FRAMEQUAT = auto()
    FRAMEXAXIS = auto()
    FRAMEYAXIS = auto()
    FRAMEZAXIS = auto()
    FRAMELINVEL = auto()
    FRAMEANGVEL = auto()
    FRAMELINACC = auto()
    FRAMEANGACC = auto()
    SUBTREECOM = auto()
    SUBTREELINVEL = auto()
    SUBTREEANGMOM = auto()


class KeyKind(IntEnum):
    """What a value of a keyframe is for."""

    BODY = 0
    FREEDOM = 1
    ACTUATOR = 2


class Measure(IntEnum):
    """What the program of that name works out for every articulation."""

    MASS_CENTER_WORLD = 0
    MASS_CENTER_LOCAL = 1
    JACOBIAN = 2
    MASS_MATRIX = 3
    CORIOLIS_FORCE = 4
    GRAVITY_FORCE = 5
    JOINT_FORCE = 6
    PROJECTED_JOINT_FORCE = 7


class Feature(IntFlag):
    """What a scene uses anywhere. A scene without a feature skips its work and its fields."""

    ARTICULATIONS = auto()
    JOINTS = auto()  # outside their trees
    COMPLIANCE = auto()
    ROLLING_FRICTION = auto()  # or torsional
    SURFACE_VELOCITY = auto()
    LOCKED_AXES = auto()
    CCD = auto()  # that a body asks for
    FORCES = auto()
    ANIMATION = auto()
    SLEEP = auto()
    FILTERS = auto()
    SENSING = auto()  # of contact forces
    QUERIES = auto()
    SINGLE_ISLAND = auto()  # each world sleeps and wakes as one
    MECHANISMS = auto()  # tendons, equalities, actuators and fluid forces
    MOTOR_CURVES = auto()
    DELAYS = auto()  # of commands
    ADHESION = auto()
    CONTACT_LAWS = auto()  # MuJoCo's, where they go beyond materials
    DYNAMIC_MESHES = auto()
    DEFORMABLES = auto()


class Watch(IntFlag):
    """The public buffers that may hold something that the kernels have not seen."""

    POSE = auto()
    VELOCITY = auto()
    FORCE = auto()
    WRENCH = auto()
    MASS = auto()
    INERTIA = auto()
    COM_POSE = auto()
    SWITCHES = auto()
    MATERIAL = auto()
    SHAPE_SIZE = auto()  # offsets and scale
    SURFACE_VELOCITY = auto()
    ROOT_POSE = auto()
    ROOT_VELOCITY = auto()
    DOF_STATE = auto()
    DOF_GAINS = auto()  # stiffness and damping
    DOF_LIMITS = auto()  # of position, velocity and force
    DOF_PASSIVE = auto()  # armature and friction
    ACTUATORS = auto()  # their controls and parameters
    DOF_DELAY = auto()
    UNOBSERVED = auto()  # no buffer: another step follows at once, so robots need not publish this one
    MASKED_WORLDS = auto()
    PARTICLES = auto()  # their positions, velocities and targets
    DEFORMABLE_MATERIAL = auto()


class WorldEdit(IntFlag):
    FINITE = auto()
    NON_FINITE = auto()
    BAD_INDEX = auto()
    RESET = auto()
    ROBOT = auto()  # one of its robots was written to


class Attempt(IntEnum):
    """What a step does about worlds whose contacts do not fit."""

    FIRST = 0  # hold them back, for a retry
    RETRY = 1  # advance only those that were held back
    ONLY = 2  # there is room for every pair, so nobody waits to retry; flag them if that was wrong


class Teamwork(IntEnum):
    """Which of a GPU's threads work on a tile together."""

    BLOCK = 0
    GRID = 1
    LOOSE_GRID = 2  # without barriers between its blocks, so it need not be resident


class Event(IntEnum):
    """Slots of the `events` field, which the host can poll without waiting for the device."""

    OVERFLOWED = 0
    STATUS_CHANGED = 1
    TRAPPED = 2  # a link stays in an overlap that its joints cannot undo


ENUMS = (
    WorldStatus,
    BodyFlag,
    Population,
    Ccd,
    AxisKind,
    Coordinate,
    LengthKind,
    RowKind,
    SiteShape,
    Dynamics,
    Servo,
    SensorKind,
    KeyKind,
    Measure,
    Feature,
    Watch,
    WorldEdit,
    Attempt,
    Teamwork,
    Event,
)
