"""Pick a cube up from the ground with any arm that has a gripper, and hold it."""

import math
from typing import Any

from ovphysx.geometry import poses
from ovphysx.lab.anatomy.skeleton import selectors
from ovphysx.lab.cfg import JointDriveCfg, MaterialCfg, RigidBodyAttributesCfg, RigidObjectCfg
from ovphysx.lab.envs.manipulator import Control, Home, Manipulator, Patterns
from ovphysx.lab.envs.randomization import RandomizationCfg
from ovphysx.lab.envs.robots import ARM
from ovphysx.lab.manager import SimulationManager
from ovphysx.lab.shapes import BoxCfg
from ovphysx.lab.tasks.cfg import (
    ActionTermCfg,
    EventTermCfg,
    MetricTermCfg,
    ObservationTermCfg,
    RewardTermCfg,
    TaskCfg,
)
from ovphysx.lab.tasks.conforming import Range
from ovphysx.lab.tasks.env import ManagedEnv
from ovphysx.lab.terms import actions, events, metrics, observations, rewards
from ovphysx.lab.training.cfg import PpoCfg
from ovphysx.tensors.errors import PhysXValueError

__all__ = ["Lift"]

_SIDE, _DENSITY = 0.05, 1600.0  # m and kg/m³, of the cube
_SIDE_OF_OPENING = 0.6  # at the most, so that the cube fits between the fingers whichever way it is turned
_GOAL_HEIGHT = 0.2  # m, of the cube's centre


class Lift(ManagedEnv):
    """Actions are the arm's, and last the grip: -1 closes and 1 opens. It takes the arguments of `make_cfg`.

    The cube's mass and friction vary, unless a `randomization` is given.
    """

    action_size, observation_size = 7, 37
    decimation = 2
    joint_step = 0.1
    """The radians from a joint to its target, at an action of 1."""

    def build(self, sim: SimulationManager) -> None:
        """Also set `robot` and `cube`."""
        super().build(sim)
        self.robot, self.cube = sim.get_robot("arm"), sim.get_rigid_object("cube")

    def _read_settings(self) -> tuple[object, ...]:
        if "joint_step" in vars(self) and "scale" in (params := self.cfg.actions["arm"].params):
            params["scale"] = self.joint_step  # type: ignore[index]
        return super()._read_settings()

    @classmethod
    def make_cfg(
        cls,
        robot: Any = ARM,
        control: Control = "joints",
        tool: str | None = None,
        gripper: Patterns = None,
        home: Home = None,
        workspace: tuple[Range, Range] | None = None,
        drive: JointDriveCfg | None = None,
        randomize: bool = True,
    ) -> TaskCfg:
        """As for `Reach`. `workspace` is the ranges of the cube's x and y."""
        arm = Manipulator(robot, tool, gripper, home)
        if not (grip := arm.arm.gripper):
            raise PhysXValueError(
                "robot: no gripper was found, which is two fingers with collision shapes that limited joints close: "
                "set gripper=[...] to those joints"
            )
        side, top = round(min(_SIDE, _SIDE_OF_OPENING * grip.opening), 4), _GOAL_HEIGHT * min(arm.scale, 1)
        box = dict(zip("xy", workspace, strict=True)) if workspace else arm.box((0.3, 0.5), (-0.2, 0.2))
        spread = {axis: ((low - high) / 2, (high - low) / 2) for axis, (low, high) in box.items()}
        cube = RigidObjectCfg(
            uid="cube",
            shape=BoxCfg((side, side, side)),
            init_pos=(sum(box["x"]) / 2, sum(box["y"]) / 2, side / 2),
            attrs=RigidBodyAttributesCfg(mass=round(_DENSITY * side**3, 6)),
            material=MaterialCfg(static_friction=0.8),
        )
        names, fingers = arm.skeleton.joint_names, selectors("arm", arm.skeleton.link_names, grip.fingers)
        joints = {"joints": arm.joints + selectors("arm", names, grip.joints)}
        ends = {"closed": grip.closed[grip.joints].tolist(), "open": grip.open[grip.joints].tolist()}
        way, held = {"body": "tool", "target": "cube"}, {"body": "cube", "hand": "tool"}
        varied = RandomizationCfg(mass=(0.25, 2.5), friction=(0.5, 1.5), uids=["cube"])
        rate = 1 / (cls.physics_dt * cls.decimation)  # so that the weights below are for one step
        return TaskCfg(
            scene=[arm.robot_cfg(drive), cube],
            frames=arm.frames,
            physics_dt=cls.physics_dt,
            decimation=cls.decimation,
            ground_plane=cls.ground_plane,
            actions={
                "arm": arm.action(control, cls.joint_step),
                "grip": ActionTermCfg(actions.gripper, {"joints": selectors("arm", names, grip.joints)} | ends),
            },
            observations={
                "policy": {
                    "joint_position": ObservationTermCfg(observations.joint_position, joints | {"relative": False}),
                    "joint_velocity": ObservationTermCfg(observations.joint_velocity, joints),
                    "tool": ObservationTermCfg(observations.pose, {"body": "tool"}),
                    "cube": ObservationTermCfg(observations.pose, {"body": "cube"}),
                    "cube_velocity": ObservationTermCfg(observations.velocity, {"body": "cube"}),
                    "way": ObservationTermCfg(observations.offset, way),
                }
            },
            events={"cube": EventTermCfg(events.reset_pose, spread | {"asset": "cube", "yaw": (-math.pi, math.pi)})},
            randomization=varied if randomize else None,
            # Success does not end an episode: that would cost the rest of its rewards, and teach a policy to avoid it.
            rewards={
                "approach": RewardTermCfg(rewards.approach, way, weight=rate),
                "downwards": RewardTermCfg(
                    rewards.alignment, {"body": "tool", "axis": poses.float3(arm.arm.approach)}, weight=0.3 * rate
                ),
                "grasp": RewardTermCfg(rewards.grasp, held | {"fingers": fingers}, weight=0.5 * rate),
                "leaning": RewardTermCfg(rewards.net_contact_force, {"links": fingers}, weight=-0.1 * rate),
                "lift": RewardTermCfg(rewards.lift, held | {"side": side, "height": 1.25 * top}, weight=4 * rate),
                "steady": RewardTermCfg(rewards.steadiness, held | {"height": top}, weight=2 * rate),
                "held": RewardTermCfg(rewards.is_held, held | {"height": top}, weight=rate),
                # Actions add up, so without a pose to return to, the arm would drift until it dropped the cube. A
                # penalty from the start would do that too, but then it never tries to grasp.
                "carrying": RewardTermCfg(
                    rewards.carrying, held | {"height": top, "joints": arm.joints}, weight=2 * rate
                ),
                "action_size": RewardTermCfg(rewards.action_size, weight=-0.01 * rate),
            },
            metrics={
                "success": MetricTermCfg(metrics.is_held, held | {"height": top}),
                "cube_height": MetricTermCfg(metrics.height, {"body": "cube"}),
                "hand_distance": MetricTermCfg(metrics.distance, way),
            },
            training_steps=10_000_000,
            ppo=PpoCfg(
                hidden=(128, 128),
                activation="elu",
                envs=1024,
                episode_steps=150,
                rollout=16,
                mini_batches=8,
                discount=0.97,
                entropy=0.002,
                desired_kl=0.02,
                threads=2,
            ),
        )
