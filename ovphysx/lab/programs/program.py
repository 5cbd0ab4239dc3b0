"""What a program declares, and its file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from ovphysx import arguments, files
from ovphysx.geometry.poses import Quaternion, Vector
from ovphysx.lab.cfg import JointDriveCfg, PhysicsCfg
from ovphysx.lab.motion import LimitsCfg
from ovphysx.lab.programs.steps import STEPS, Parallel, Step
from ovphysx.lab.tasks.cfg import SceneItem
from ovphysx.lab.tasks.conforming import (
    Count,
    Positive,
    Range,
    as_mapping,
    conformed,
    conformed_call,
    named,
    suggestion,
)
from ovphysx.lab.tasks.files import read_mapping, scene_items
from ovphysx.tensors.errors import PhysXValueError

_Retries = Annotated[int, lambda value, name: arguments.count(value, name, 100)]
_Pose = Annotated[
    tuple[float, float, float, float, float, float, float],
    lambda pose, name: arguments.numbers(pose[3:], f"the rotation of {name}", 4, nonzero=True),
]


@dataclass(frozen=True, kw_only=True)
class SkillProfileCfg:
    """An arm with a gripper, and how it works. `tool`, `gripper`, `home` and `drive` are as for the task Lift."""

    robot: Any = None
    """A USD, URDF or MJCF file. By default, our own arm."""
    init_pos: Vector = (0.0, 0.0, 0.0)
    init_rot: Quaternion = (0.0, 0.0, 0.0, 1.0)
    tool: str | None = None
    gripper: str | Sequence[str] | None = None
    home: Mapping[str, float] | str | None = None
    drive: JointDriveCfg | None = None
    commands: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """Named joint positions for `move_joints`. Joints that one leaves out are as at home."""
    limits: LimitsCfg = field(default_factory=LimitsCfg)
    clearance: Positive = 0.015
    """The metres that free motions keep from obstacles."""
    approach: Positive = 0.08
    """The metres of the straight way to a grasp or a place, and away from it."""
    retries: _Retries = 2
    """How often a step that fails is tried again."""


@dataclass(frozen=True, kw_only=True)
class ObjectCfg:
    """How an object's pose is drawn about its declared one in each episode, and where it may be grasped."""

    x: Range = (0.0, 0.0)
    y: Range = (0.0, 0.0)
    yaw: Range = (0.0, 0.0)
    follows: str | None = None
    """An object whose draw moves this one too. It may not follow another."""
    grasps: Sequence[_Pose] = ()
    """Poses of the tool in the object's frame. By default they are proposed from its colliders."""


@dataclass(frozen=True, kw_only=True)
class Program:
    """A scene, the arms in it, and what they are to do."""

    task: str
    """What is done, in words, for a dataset."""
    steps: Sequence[Step]
    scene: Sequence[SceneItem] = ()
    arms: Mapping[str, SkillProfileCfg] = field(default_factory=lambda: {"arm": SkillProfileCfg()})
    objects: Mapping[str, ObjectCfg] = field(default_factory=dict)
    fps: Count = 30
    """Commands, and frames of a dataset, in a second."""
    decimation: Count = 4
    """Physics steps for each command."""
    physics_cfg: PhysicsCfg = field(default_factory=PhysicsCfg)

    def __post_init__(self) -> None:
        vars(self).update(conformed_call(Program, as_mapping(self), ""))
        if empty := [name for name in ("steps", "arms") if not getattr(self, name)]:
            raise PhysXValueError(f"{empty[0]} must not be empty")


def load_program(path: str | os.PathLike[str], robot: str | os.PathLike[str] | None = None) -> Program:
    """Read a YAML or JSON file, which runs no code.

    `robot` replaces that of every arm: a robot's file, or a YAML or JSON file whose keys go over each profile.
    """
    tree, changes = read_mapping(path, "`task`, `scene` and `steps`"), dict[str, Any]()
    if robot is not None:
        is_profile = Path(robot).suffix.lower() in (".yaml", ".yml", ".json")
        changes = read_mapping(robot, "`robot`") if is_profile else {"robot": files.absolute(robot)}
    with named(files.name_of(path)):
        profiles = conformed(tree.get("arms", {"arm": {}}), Mapping[str, Mapping[str, Any]], "arms")
        tree["arms"] = {name: profile | changes for name, profile in profiles.items()}
        tree["scene"] = scene_items(tree.get("scene", {}))
        if "steps" in tree:
            tree["steps"] = _steps(tree["steps"], "steps")
        return Program(**conformed_call(Program, tree, ""))


def _steps(given: Any, where: str) -> list[Step]:
    return [_step(each, f"{where}[{index}]") for index, each in enumerate(conformed(given, list, where))]


def _step(given: Any, where: str) -> Step:
    if not isinstance(given := {given: {}} if isinstance(given, str) else given, dict) or len(given) != 1:
        raise PhysXValueError(f"{where} must be one step with its fields, such as `pick_up: {{object: cube}}`")
    [(key, values)] = given.items()
    if key not in STEPS:
        raise PhysXValueError(f"{where}: there is no step {key!r}: {suggestion(key, list(STEPS))}")
    where = f"{where}.{key}"
    if STEPS[key] is Parallel:
        branches = enumerate(conformed(values, list, where))
        return Parallel(branches=[_steps(branch, f"{where}[{index}]") for index, branch in branches])
    values = conformed_call(STEPS[key], conformed(values, Mapping[str, Any], where), where)
    with named(where):
        return STEPS[key](**values)
