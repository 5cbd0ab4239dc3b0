"""Plays trajectories through a robot's drives."""

import math

import numpy as np

from ovphysx import arguments
from ovphysx.lab.articulations import Articulation, Joints
from ovphysx.lab.manager import SimulationManager
from ovphysx.lab.motion.planners import Trajectory
from ovphysx.tensors.errors import PhysXValueError

_ROUNDING = 1e-6


def play_joint_trajectory(
    sim: SimulationManager,
    robot: Articulation,
    trajectory: Trajectory,
    joints: Joints = None,
    period: float | None = None,
) -> int:
    """Set the position targets of `joints` every `period` seconds, and step. Return the number of physics steps.

    The period is a whole number of physics steps, by default one. Each arena's trajectory is slowed just so that it
    takes whole periods. The targets of an arena whose plan failed stay as they are.
    """
    arguments.instance(trajectory, "trajectory", Trajectory, "a Trajectory")
    period = sim.physics_dt if period is None else period
    arguments.positive(period, "period")
    if (steps := round(period / sim.physics_dt)) < 1 or abs(period / sim.physics_dt - steps) > _ROUNDING:
        raise PhysXValueError(f"period must be a whole number of physics steps of {sim.physics_dt:g} s, not {period:g}")
    if (shape := trajectory.positions.shape[::2]) != (wanted := (sim.num_envs, len(robot.get_joint_ids(joints)))):
        raise PhysXValueError(f"the trajectory has {shape[0]} arenas and {shape[1]} joints, but needs {wanted}")
    counts = np.array([math.ceil(duration / period - _ROUNDING) for duration in trajectory.duration])
    times, rows = np.cumsum(trajectory.intervals, axis=1), np.arange(sim.num_envs)
    for command in range(1, counts.max() + 1):
        now = times[:, -1] * np.minimum(command / np.maximum(counts, 1), 1)
        after = np.maximum((times < now[:, None]).sum(axis=1), 1)
        share = 1 - (times[rows, after] - now) / np.maximum(trajectory.intervals[rows, after], 1e-30)
        first, last = trajectory.positions[rows, after - 1], trajectory.positions[rows, after]
        robot.set_qpos_target(first + share[:, None] * (last - first), joints, trajectory.success)
        sim.update(steps)
    return int(counts.max()) * steps
