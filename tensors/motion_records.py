"""The structs of kinematics and planning. They are in no field: their owners name them in their requests."""

from enum import IntEnum

from .schema import record

MOST_JOINTS = 64  # that move a chain
MOST_WAYPOINTS = 32  # of a planned path


class Verdict(IntEnum):
    FOUND = 0
    START_COLLIDES = 1
    GOAL_COLLIDES = 2
    NO_PATH = 3
    OUT_OF_REACH = 4


# Its coordinate is its arena's fixed one, plus `ratio` times that of the chosen joint `column`, unless that is -1.
CHAIN_AXIS = record(
    "ChainAxis", kind="int", column="int", ratio="float", position="Vec3", rotation="Quat", direction="Vec3"
)
# Shapes count from their world's first, and then the shared ones follow.
SHAPE_COUPLE = record("ShapeCouple", carried="int", other="int", is_own="int")
MOTION = record(
    "MotionJob",
    queries="int",
    axes="int",
    joints="int",
    count="int",  # of each query's configurations or targets
    own_shapes="int",
    shapes="int",
    couples="int",
    clearance="float",
    target_size="int",  # 3 or 7
    position_tolerance="float",
    rotation_tolerance="float",
    damping="float",  # 0 for one that falls with the error
    iterations="int",
    restarts="int",
    most_nodes="int",  # of a search's two trees
)
RECORDS = CHAIN_AXIS, SHAPE_COUPLE, MOTION
