"""Walk at a commanded velocity, on any robot with legs."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ovphysx.geometry import poses
from ovphysx.lab.anatomy.legs import Legs, find_legs
from ovphysx.lab.anatomy.skeleton import Skeleton, selectors
from ovphysx.lab.cfg import JointDriveCfg, RobotCfg, TerrainCfg
from ovphysx.lab.envs.robots import QUADRUPED
from ovphysx.lab.sensors import HeightScanCfg
from ovphysx.lab.tasks.cfg import (
    ActionTermCfg,
    CommandTermCfg,
    CurriculumTermCfg,
    EventTermCfg,
    FrameCfg,
    MetricTermCfg,
    ObservationTermCfg,
    RewardTermCfg,
    TaskCfg,
    TerminationTermCfg,
)
from ovphysx.lab.tasks.env import ManagedEnv
from ovphysx.lab.terms import actions, commands, curriculum, events, metrics, observations, rewards, terminations
from ovphysx.lab.terrain import GeneratedTerrainCfg, usual_tiles
from ovphysx.lab.training.cfg import PpoCfg

__all__ = ["Velocity"]

_USUAL_LEG = 0.3  # m from a hip to the ground, for which the terrain and the noise are sized
_CLEARANCE = 0.05  # of a leg's length, under the feet at a reset
_UPRIGHT = 0.9  # the cosine of a tilt
_GRAVITY = 9.81
_DAMPING_TIME = 0.025  # s: a drive's damping over its stiffness, where the file has none


class Velocity(ManagedEnv):
    """Track a velocity along the root's X and Y and about its Z. It takes the arguments of `make_cfg`."""

    @classmethod
    def make_cfg(
        cls,
        robot: Any = QUADRUPED,
        terrain: Literal["flat", "rough"] | GeneratedTerrainCfg = "flat",
        feet: str | Sequence[str] | None = None,
        stance: Mapping[str, float] | str | None = None,
        drive: JointDriveCfg | None = None,
        randomize: bool = True,
    ) -> TaskCfg:
        """`robot` is a USD, URDF or MJCF file, with X ahead. What else is None is found from that.

        `feet` are regular expressions of links, and `stance` is joint positions or the name of a keyframe. `drive` goes
        over the file's gains. `randomize` turns on noise, pushes and random properties.
        """
        skeleton = Skeleton(robot, fix_base=False)
        legs = find_legs(skeleton, feet, stance)
        joints = selectors("robot", skeleton.joint_names, skeleton.free)
        height = round(float(skeleton.tree.base_pose[2]) - legs.floor, 4)
        place = -skeleton.tree.base_pose[:3] * (1, 1, 0) + (0, 0, _CLEARANCE * legs.length - legs.floor)
        scene: list[Any] = [
            RobotCfg(
                uid="robot",
                fpath=os.fspath(robot) if isinstance(robot, os.PathLike) else robot,
                surroundings=False,
                tendon_actuators=False,
                fix_base=skeleton.fix_base,
                init_pos=tuple(np.round(place, 4).tolist()),
                init_qpos=skeleton.by_joint(legs.stance, skeleton.free),
                drive=_drive(skeleton, legs, drive or JointDriveCfg()),
            )
        ]
        seen = {
            "linear_velocity": ObservationTermCfg(observations.linear_velocity, noise=0.1),
            "angular_velocity": ObservationTermCfg(observations.angular_velocity, noise=0.2),
            "gravity": ObservationTermCfg(observations.projected_gravity, noise=0.05),
            "command": ObservationTermCfg(observations.command, {"name": "velocity"}),
            "joint_position": ObservationTermCfg(observations.joint_position, {"joints": joints}, noise=0.01),
            "joint_velocity": ObservationTermCfg(observations.joint_velocity, {"joints": joints}, noise=1.5),
            "last_action": ObservationTermCfg(observations.last_action),
        }
        if is_rough := terrain != "flat":
            size = round(legs.length / _USUAL_LEG, 1) if len(legs.feet) > 2 else 1.0
            shape = GeneratedTerrainCfg(tiles=usual_tiles(min(size, 1.5))) if isinstance(terrain, str) else terrain
            scan = HeightScanCfg(uid="scan", parent="robot", offset_pos=(0, 0, 1), max_distance=2 + height)
            scene += [TerrainCfg(uid="ground", shape=shape), scan]
            scanning = {"sensor": "scan", "offset": height}
            seen["height_scan"] = ObservationTermCfg(observations.height_scan, scanning, noise=0.02)
        exact = {name: replace(term, noise=0.0) for name, term in seen.items()}
        soles = selectors("robot", skeleton.link_names, legs.feet)
        return TaskCfg(
            scene=scene,
            ground_plane=not is_rough,
            frames=_level_frame(skeleton),
            actions={"joints": ActionTermCfg(actions.joint_position, {"joints": joints, "scale": 0.4}, range=(-4, 4))},
            observations={
                "policy": seen if randomize else exact,
                "critic": exact | {"feet": ObservationTermCfg(observations.contacts, {"links": soles})},
            },
            commands={"velocity": CommandTermCfg(commands.velocity, interval=(5, 10))},
            rewards=_rewards(skeleton, legs, is_rough),
            terminations=_terminations(skeleton, legs, height, is_rough),
            events=_resets(joints, is_rough) | (_randomization(skeleton) if randomize else {}),
            curriculum={"terrain": CurriculumTermCfg(curriculum.terrain_levels)} if is_rough else {},
            metrics={
                "velocity_error": MetricTermCfg(metrics.velocity_error),
                "yaw_rate_error": MetricTermCfg(metrics.yaw_rate_error),
            }
            | ({"terrain_level": MetricTermCfg(metrics.terrain_level)} if is_rough else {}),
            training_steps=20_000_000 if is_rough or len(legs.feet) == 2 else 6_000_000,
            ppo=PpoCfg(
                hidden=(256, 128, 128) if is_rough else (128, 128),
                activation="elu",
                initial_deviation=0.7,
                envs=512,
                rollout=16,
                epochs=5,
                gae_lambda=0.9,
                discount=0.97,
                entropy=0.006,
                desired_kl=0.02,
                threads=2,
            ),
        )


def _level_frame(skeleton: Skeleton) -> dict[str, FrameCfg]:
    """If the root's own Z is not up as it stands, the terms get a frame on it that has the arena's axes then."""
    back = poses.conjugate(skeleton.tree.base_pose[3:])
    if poses.rotate(back, np.eye(3)[2])[2] > _UPRIGHT:
        return {}
    x, y, z, w = (round(float(part), 6) for part in back)
    return {"robot": FrameCfg(parent="robot", offset_rot=(x, y, z, w))}


def _holding_torque(skeleton: Skeleton, legs: Legs) -> float:
    """The robot's weight at the end of a leg. Drives and penalties are sized by it."""
    return float(skeleton.masses.sum()) * _GRAVITY * legs.length


def _drive(skeleton: Skeleton, legs: Legs, given: JointDriveCfg) -> JointDriveCfg:
    """A joint without a servo gets one. That of an arm or a waist is a third as stiff as a leg's."""
    dofs, free = skeleton.dofs, skeleton.free
    stiffness = _holding_torque(skeleton, legs) * np.where(np.isin(np.arange(len(dofs)), legs.joints), 1, 1 / 3)
    final = np.where(dofs["stiffness"] > 0, dofs["stiffness"], stiffness)
    theirs = given.stiffness if isinstance(given.stiffness, Mapping | None) else {".*": given.stiffness}
    for pattern, value in (theirs or {}).items():
        final[skeleton.joints_matching(pattern, "drive.stiffness")] = value
    damping = _DAMPING_TIME * final
    limp = [dof for dof in free if not dofs["stiffness"][dof]]
    undamped = [dof for dof in free if dof in limp or not dofs["damping"][dof] + dofs["spring_damping"][dof]]
    ours = {"stiffness": skeleton.by_joint(stiffness, limp), "damping": skeleton.by_joint(damping, undamped)}
    return skeleton.drive_under(given, ours)


def _rewards(skeleton: Skeleton, legs: Legs, is_rough: bool) -> dict[str, RewardTermCfg]:
    names, feet = skeleton.link_names, {"feet": selectors("robot", skeleton.link_names, legs.feet)}
    per_joint = 12 / len(skeleton.free)
    terms = {
        "velocity": RewardTermCfg(rewards.track_velocity, {"width": 0.35}, weight=1.0),
        # The narrow term alone is flat where a robot only stands, so it would never find out how to walk.
        "coarse_velocity": RewardTermCfg(rewards.track_velocity, {"width": 1.0}, weight=2.0),
        "yaw_rate": RewardTermCfg(rewards.track_yaw_rate, weight=0.75),
        "vertical_speed": RewardTermCfg(rewards.vertical_speed, weight=-1.0),
        "roll_pitch_rate": RewardTermCfg(rewards.roll_pitch_rate, weight=-0.05),
        "tilt": RewardTermCfg(rewards.tilt, weight=-0.5 if is_rough and len(legs.feet) > 2 else -2.5),
        "effort": RewardTermCfg(rewards.joint_effort, weight=-0.4 / _holding_torque(skeleton, legs) ** 2),
        "action_rate": RewardTermCfg(rewards.action_rate, weight=-0.01 * per_joint),
        "posture": RewardTermCfg(rewards.joint_deviation, weight=-0.1 * per_joint),
        "joint_limits": RewardTermCfg(rewards.joint_limits, weight=-2.0),
        "air_time": RewardTermCfg(rewards.feet_air_time, feet | {"least": 0.1}, weight=0.06),
        "slip": RewardTermCfg(rewards.feet_slip, feet, weight=-0.05),
        "fall": RewardTermCfg(rewards.terminated, weight=-30.0),
    }
    if others := [link for link, points in enumerate(skeleton.points) if len(points) and link not in legs.on_ground]:
        terms["contacts"] = RewardTermCfg(rewards.contacts, {"links": selectors("robot", names, others)}, weight=-0.5)
    return terms


def _terminations(skeleton: Skeleton, legs: Legs, height: float, is_rough: bool) -> dict[str, TerminationTermCfg]:
    terms = {"tilted": TerminationTermCfg(terminations.tilted)}
    if is_rough:
        terms["off_terrain"] = TerminationTermCfg(terminations.off_terrain, time_out=True)
    trunk = [link for link, chain in enumerate(skeleton.chains) if not chain and len(skeleton.points[link])]
    if len(legs.feet) == 2:  # its own arms may touch its trunk, and it may kneel with its trunk upright
        soles = selectors("robot", skeleton.link_names, legs.feet)
        terms["collapsed"] = TerminationTermCfg(terminations.collapsed, {"feet": soles, "height": 0.6 * height})
    elif trunk:
        terms["trunk"] = TerminationTermCfg(
            terminations.contact, {"links": selectors("robot", skeleton.link_names, trunk)}
        )
    return terms


def _resets(joints: list[str], is_rough: bool) -> dict[str, EventTermCfg]:
    place = {"x": (-0.3, 0.3), "y": (-0.3, 0.3), "yaw": (-math.pi, math.pi), "terrain": "ground" if is_rough else None}
    first = {"tile": EventTermCfg(events.choose_tile, {"hardest": 2}, mode="startup")} if is_rough else {}
    return first | {
        "pose": EventTermCfg(events.reset_pose, place),
        "joints": EventTermCfg(events.reset_joints, {"joints": joints, "position": (-0.05, 0.05)}),
    }


def _randomization(skeleton: Skeleton) -> dict[str, EventTermCfg]:
    trunk = selectors("robot", skeleton.link_names, [int(skeleton.masses.argmax())])
    build: dict[str, tuple[Any, dict[str, Any]]] = {
        "mass": (events.randomize_mass, {"factors": (0.85, 1.15)}),
        "center_of_mass": (events.randomize_center_of_mass, {"offsets": (-0.02, 0.02), "links": trunk}),
        "armature": (events.randomize_armature, {"factors": (0.7, 1.3)}),
    }
    # Hundreds of environments are sample enough of how a robot may be built.
    return {name: EventTermCfg(*term, mode="startup") for name, term in build.items()} | {
        "friction": EventTermCfg(events.randomize_friction, {"factors": (0.5, 1.5)}),
        "gains": EventTermCfg(events.randomize_gains, {"factors": (0.85, 1.15)}),
        "push": EventTermCfg(events.push, mode="interval", interval=(4, 10)),
    }
