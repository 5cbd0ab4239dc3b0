"""Kinematics, collision checks, planning and timing for all arenas at once. Only playing steps the scene."""

from ovphysx.lab.motion.collisions import CollisionChecker
from ovphysx.lab.motion.execution import play_joint_trajectory
from ovphysx.lab.motion.expansion import Expansion, expand
from ovphysx.lab.motion.motion_generator import MotionGenerator
from ovphysx.lab.motion.planners import (
    LimitsCfg,
    Path,
    Trajectory,
    cartesian_path,
    collision_free_path,
    joint_path,
    timed,
)
from ovphysx.lab.motion.solvers import IKResult, KinematicChain
from ovphysx.lab.motion.workspace import Workspace

__all__ = [
    "CollisionChecker",
    "Expansion",
    "IKResult",
    "KinematicChain",
    "LimitsCfg",
    "MotionGenerator",
    "Path",
    "Trajectory",
    "Workspace",
    "cartesian_path",
    "collision_free_path",
    "expand",
    "joint_path",
    "play_joint_trajectory",
    "timed",
]
