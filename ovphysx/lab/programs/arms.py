"""An arm as its skill profile has it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ovphysx.description import Floats
from ovphysx.lab.envs.manipulator import Manipulator
from ovphysx.lab.envs.robots import ARM
from ovphysx.lab.manager import SimulationManager
from ovphysx.lab.motion import CollisionChecker, KinematicChain
from ovphysx.lab.programs.objects import poses_of
from ovphysx.lab.programs.program import SkillProfileCfg
from ovphysx.lab.tasks.conforming import suggestion
from ovphysx.tensors.errors import PhysXValueError

_NEAREST, _FARTHEST = 0.25, 0.85  # of its length


class Arm:
    """Adds its robot to a scene. Its commands start at the column `first`: its joints', and then its gripper's."""

    def __init__(self, sim: SimulationManager, name: str, profile: SkillProfileCfg, first: int) -> None:
        found = Manipulator(profile.robot or ARM, profile.tool, profile.gripper, profile.home)
        skeleton, arm, grip = found.skeleton, found.arm, found.arm.gripper
        if not grip:
            raise PhysXValueError("its robot has no gripper with two fingers: set gripper to the joints of one")
        self.name, self.profile, self._skeleton, self._dofs = name, profile, skeleton, arm.joints
        cfg = replace(found.robot_cfg(profile.drive), uid=name, init_pos=profile.init_pos, init_rot=profile.init_rot)
        self.robot, self.base = sim.add_robot(cfg), np.array(profile.init_pos)
        self._reach = arm.reach
        self.joint_names = [skeleton.joint_names[dof] for dof in (*arm.joints, *grip.joints)]
        self.columns = slice(first, first + len(self.joint_names))
        self.joints = slice(first, first + len(arm.joints))
        self.fingers = slice(self.joints.stop, self.columns.stop)
        self.home, self.limits = arm.home[arm.joints].round(4), profile.limits._of(len(arm.joints))
        self.open, self.closed, self.opening = grip.open[grip.joints].round(4), grip.closed[grip.joints], grip.opening

        def in_hand(qpos: Floats, links: list[int]) -> Floats:
            at = skeleton.place(qpos)
            return np.asarray((skeleton.outline(at, links) - at.positions[arm.hand]) @ at.rotations[arm.hand])

        closing = np.subtract(*(in_hand(arm.home, [finger]).mean(axis=0) for finger in grip.fingers[:2]))
        closing -= (closing @ arm.approach) * arm.approach
        closing = np.round(closing / np.linalg.norm(closing), 3)
        tool = np.column_stack([np.cross(closing, arm.approach), closing, arm.approach, arm.tool])
        shut = np.where(np.isin(np.arange(len(arm.home)), grip.joints), grip.closed, arm.home)
        tips = in_hand(skeleton.settled(shut, [*arm.joints, *grip.joints]), grip.fingers)
        self.tip = round(float(((tips - arm.tool) @ arm.approach).max()), 4)  # of the closed fingers, beyond the tool
        self.chain = KinematicChain(self.robot, skeleton.link_names[arm.hand], "arm", offset=poses_of(tool).tolist())
        self.checker = CollisionChecker(sim, self.chain, clearance=profile.clearance)
        for command in profile.commands:
            self.positions(command)

    def is_about(self, point: Floats) -> bool:
        """Whether a point is roughly where it can work, as seen from above."""
        return bool(_NEAREST < np.linalg.norm((point - self.base)[:2]) / self._reach < _FARTHEST)

    def positions(self, given: str | Mapping[str, float]) -> Floats:
        """Of its joints, for a command."""
        commands = {"home": {}, **self.profile.commands}
        if isinstance(given, str) and given not in commands:
            raise PhysXValueError(f"{self.name} has no command {given!r}: {suggestion(given, list(commands))}")
        values, qpos = commands[given] if isinstance(given, str) else given, self.home.copy()
        for pattern, value in values.items():
            for dof in self._skeleton.joints_matching(pattern, self.name):
                joint, (lower, upper) = self._skeleton.joint_names[dof], self._skeleton.dofs[["lower", "upper"]][dof]
                if dof not in self._dofs:
                    raise PhysXValueError(f"{joint} is none of the joints that move the hand of {self.name}")
                if not lower <= value <= upper:
                    raise PhysXValueError(f"{joint} goes from {lower:.4g} to {upper:.4g}, not to {value:g}")
                qpos[self._dofs.index(dof)] = value
        return qpos
