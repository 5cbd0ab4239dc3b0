"""Forward, differential and inverse kinematics for all arenas at once. Nothing here writes to the simulation."""

from ovphysx.lab.motion.chain import IKResult, KinematicChain

__all__ = ["IKResult", "KinematicChain"]
