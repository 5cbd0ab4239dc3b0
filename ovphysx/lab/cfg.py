"""What a scene is declared with. Units are metres, kilograms and radians, Z is up, and quaternions are xyzw.

A property that is None is left as the source has it, or at its default.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from ovphysx import PhysXConfig, arguments
from ovphysx.geometry.poses import Quaternion, Vector
from ovphysx.lab.shapes import PlaneCfg, ShapeCfg
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError

CombineMode = Literal["average", "min", "multiply", "max"]
PerJoint = float | Mapping[str, float] | None
"""One value for all joints, or values by regular expressions that match whole joint names; the last match wins.

"name:1" is one axis of a joint that has several.
"""


@dataclass(frozen=True, kw_only=True)
class PhysicsCfg:
    """The solver and its settings, which mean what they do in `PhysXConfig`."""

    solver: str | None = None
    """The solver: "soft_step", "xpbd" or "padmm". None is "soft_step", whatever an asset's file asks for."""
    iterations: int | None = None
    solver_options: Mapping[str, float | bool | str] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        checked = PhysXConfig(solver=self.solver, iterations=self.iterations, solver_options=self.solver_options)
        if checked.solver_options is not None:  # as a dict, which a checkpoint can write as JSON
            vars(self)["solver_options"] = dict(checked.solver_options)


@dataclass(frozen=True, kw_only=True)
class SimulationManagerCfg:
    """`num_envs` arenas with Z up. `physics_dt` is in seconds, `gravity` in m/s² and `arena_space` in metres."""

    num_envs: int = 1
    physics_dt: float = 1 / 120
    num_substeps: int | None = None
    """None lets each arena choose from its own loads."""
    device: str = "auto"
    num_threads: int | None = None
    gravity: Vector = (0.0, 0.0, -9.81)
    arena_space: float = 0.0
    """The spacing of a square grid of arenas. They never touch, so 0 is best unless they are to meet other terrain."""
    ground_plane: bool = True
    physics_cfg: PhysicsCfg = field(default_factory=PhysicsCfg)

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.instance, "physics_cfg", of=PhysicsCfg, text="a PhysicsCfg")
        arguments.fields(self, arguments.count, "num_envs", least=1)
        arguments.fields(self, arguments.instance, "physics_dt", of=int | float, text="a number")
        arguments.fields(self, arguments.flag, "ground_plane", or_bit=True)
        arguments.fields(self, arguments.positive, "physics_dt")
        arguments.fields(self, arguments.numbers, "arena_space", least=0)
        arguments.fields(self, arguments.numbers, "gravity", length=3)


@dataclass(frozen=True, kw_only=True)
class MaterialCfg:
    """Coefficients of friction, a restitution from 0 to 1, and for cameras an RGB `color` from 0 to 1."""

    uid: str = "material"
    """It matters only for `add_material`, after which assets may name it."""
    static_friction: float = 0.5
    dynamic_friction: float | None = None
    """By default it equals `static_friction`."""
    restitution: float = 0.0
    friction_combine_mode: CombineMode = "average"
    """How it mixes with the material that it touches. Of two modes, the later in average, min, multiply, max wins."""
    restitution_combine_mode: CombineMode = "average"
    color: Vector | None = None
    texture: str | os.PathLike[str] | None = None
    """An image file, which `color` tints. A shape without texture coordinates shows it on each side of its bounds."""
    texture_repeat: tuple[float, float] = (1.0, 1.0)
    """How often the image repeats across a shape, or on a plane in each metre."""

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.identifier, "uid")
        arguments.fields(self, arguments.numbers, "static_friction", "dynamic_friction", least=0)
        arguments.fields(self, arguments.numbers, "restitution", least=0, most=1)
        modes = "friction_combine_mode", "restitution_combine_mode"
        arguments.fields(self, arguments.choice, *modes, among=get_args(CombineMode))
        arguments.fields(self, arguments.numbers, "color", least=0, most=1, length=3)
        arguments.fields(self, arguments.instance, "texture", of=str | os.PathLike | None, text="a path")
        arguments.fields(self, arguments.positive, "texture_repeat", length=2)


@dataclass(frozen=True, kw_only=True)
class RigidBodyAttributesCfg:
    """Mass, damping, gravity, CCD and sleep settings of a rigid body, or of each link of an articulation."""

    mass: float | None = None
    density: float | None = None
    linear_damping: float | None = None
    angular_damping: float | None = None
    enable_gravity: bool | None = None
    enable_ccd: bool | None = None
    sleep_threshold: float | None = None
    """The kinetic energy per unit mass below which a body sleeps. With 0 it never does."""

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.positive, "mass", "density")
        arguments.fields(self, arguments.numbers, "linear_damping", "angular_damping", "sleep_threshold", least=0)
        arguments.fields(self, arguments.flag, "enable_gravity", "enable_ccd", or_bit=True)
        if self.mass and self.density:
            raise PhysXValueError("RigidBodyAttributesCfg takes a mass or a density, not both")


@dataclass(frozen=True, kw_only=True)
class JointDriveCfg:
    """A drive pushes with stiffness x (target - position) + damping x (target speed - speed), up to `max_effort`."""

    stiffness: PerJoint = None
    damping: PerJoint = None
    max_effort: PerJoint = None
    max_velocity: PerJoint = None
    armature: PerJoint = None
    friction: PerJoint = None
    """The effort that it takes to move the joint."""

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.per_joint, *vars(self), least=0)


@dataclass(frozen=True, kw_only=True)
class PlacedCfg:
    uid: str
    init_pos: Vector = (0.0, 0.0, 0.0)
    """The initial position in its arena."""
    init_rot: Quaternion = (0.0, 0.0, 0.0, 1.0)
    material: MaterialCfg | str | None = None
    """A material, or the uid of one that was added."""

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.identifier, "uid")
        arguments.fields(self, arguments.numbers, "init_pos", length=3)
        arguments.fields(self, arguments.numbers, "init_rot", length=4, nonzero=True)
        arguments.fields(
            self, arguments.instance, "material", of=MaterialCfg | str | None, text="a MaterialCfg or its uid"
        )


@dataclass(frozen=True, kw_only=True)
class _AssetCfg(PlacedCfg):
    fpath: Any = None
    """A USD, URDF or MJCF file, or a `Usd.Stage`. All of it is taken, but for its physics scene and its ground."""
    attrs: RigidBodyAttributesCfg = field(default_factory=RigidBodyAttributesCfg)
    asset_physics_mode: Literal["preserve", "overlay"] = "overlay"
    """ "overlay" puts `attrs`, `material` and drives over the file's own. "preserve" keeps the file's, and warns."""

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.fields(self, arguments.instance, "attrs", of=RigidBodyAttributesCfg, text="a RigidBodyAttributesCfg")
        arguments.fields(self, arguments.choice, "asset_physics_mode", among=("preserve", "overlay"))


@dataclass(frozen=True, kw_only=True)
class RigidObjectCfg(_AssetCfg):
    """One body in each arena, from a `shape` or from `fpath`."""

    shape: ShapeCfg | None = None
    body_type: Literal["dynamic", "kinematic", "static"] | None = None
    """By default as the file has it, or dynamic. Nothing pushes the other two, but they can be given new poses."""

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.fields(self, arguments.instance, "shape", of=ShapeCfg | None, text="a shape such as BoxCfg")
        arguments.fields(self, arguments.choice, "body_type", among=("dynamic", "kinematic", "static", None))
        if (self.shape is None) == (self.fpath is None):
            raise PhysXValueError(f"RigidObjectCfg {self.uid!r} needs exactly one of shape and fpath")


@dataclass(frozen=True, kw_only=True)
class RigidObjectGroupCfg:
    """Several objects whose tensors are read and written together."""

    uid: str
    rigid_objects: Sequence[RigidObjectCfg]

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.identifier, "uid")
        arguments.fields(self, arguments.instance, "rigid_objects", of=Sequence, text="a list of RigidObjectCfg")
        if not self.rigid_objects or not all(isinstance(cfg, RigidObjectCfg) for cfg in self.rigid_objects):
            raise PhysXValueError(f"RigidObjectGroupCfg {self.uid!r} needs a list of at least one RigidObjectCfg")
        if len({cfg.uid for cfg in self.rigid_objects}) < len(self.rigid_objects):
            raise PhysXValueError(f"RigidObjectGroupCfg {self.uid!r} has two objects with one uid")


@dataclass(frozen=True, kw_only=True)
class ArticulationCfg(_AssetCfg):
    """The trees of links in `fpath`, and the bodies beside them, in each arena."""

    fix_base: bool | Mapping[str, bool] | None = None
    """One flag for the first tree, or flags by regular expressions that match the first links of trees."""
    self_collision: bool | None = None
    """Whether the links of one tree collide with each other."""
    init_qpos: PerJoint = None
    """Where joints start, and their first targets."""
    drive: JointDriveCfg = field(default_factory=JointDriveCfg)
    surroundings: bool = True
    """Whether the file's static shapes and loose bodies, such as a table and what lies on it, come along."""
    tendon_actuators: bool = True
    """Whether the file's actuators on tendons do. A servo there would pull against the joints' drives."""

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.fields(self, arguments.instance, "drive", of=JointDriveCfg, text="a JointDriveCfg")
        arguments.fields(self, arguments.per_joint, "init_qpos")
        arguments.fields(self, arguments.flag, "self_collision", "surroundings", "tendon_actuators", or_bit=True)
        if isinstance(self.fix_base, Mapping):
            for tree, is_fixed in self.fix_base.items():
                arguments.flag(is_fixed, f"{type(self).__name__}.fix_base[{tree!r}]", or_bit=True)
        else:
            arguments.fields(self, arguments.flag, "fix_base", or_bit=True)
        if self.fpath is None:
            raise PhysXValueError(f"{type(self).__name__} {self.uid!r} needs an fpath")


@dataclass(frozen=True, kw_only=True)
class RobotCfg(ArticulationCfg):
    """An articulation with named groups of joints."""

    control_parts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each name, such as "arm", regular expressions that match its joints, in the order that they are to have."""

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.fields(self, arguments.instance, "control_parts", of=Mapping, text="a dict of lists of joint names")
        if not all(isinstance(patterns, Iterable) for patterns in self.control_parts.values()):
            raise PhysXTypeError(f"RobotCfg.control_parts must hold lists of joint names, not {self.control_parts!r}")


@dataclass(frozen=True, kw_only=True)
class RigidConstraintCfg:
    """Joins two bodies of an arena as they are first placed. A body is an object's uid, or "uid/link"."""

    uid: str
    body0: str | None
    """None is the arena itself."""
    body1: str
    constraint_type: Literal["fixed", "revolute", "prismatic", "spherical"] = "fixed"
    anchor: Vector = (0.0, 0.0, 0.0)
    """The joint's position in the frame of `body1`, which is also the frame of `axis`."""
    axis: Literal["X", "Y", "Z"] = "Z"
    break_force: float | None = None
    break_torque: float | None = None

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.identifier, "uid")
        arguments.fields(
            self, arguments.choice, "constraint_type", among=("fixed", "revolute", "prismatic", "spherical")
        )
        arguments.fields(self, arguments.choice, "axis", among=("X", "Y", "Z"))
        arguments.fields(self, arguments.numbers, "anchor", length=3)
        arguments.fields(self, arguments.positive, "break_force", "break_torque")


@dataclass(frozen=True, kw_only=True)
class TerrainCfg(PlacedCfg):
    """Static geometry that is stored once and collides in all arenas. `init_pos` is in the world frame.

    Without a `material`, what touches it has its own friction and restitution.
    """

    shape: ShapeCfg = field(default_factory=PlaneCfg)

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.fields(self, arguments.instance, "shape", of=ShapeCfg, text="a shape such as HeightFieldCfg")


@dataclass(frozen=True, kw_only=True)
class LightCfg:
    """A light for the cameras. Each arena has its own copy."""

    uid: str
    light_type: Literal["directional", "point", "ambient"] = "directional"
    color: Vector = (1.0, 1.0, 1.0)
    intensity: float = 1.0
    """1 shows a surface that faces it in its own colour; for a point light, at a distance of 1 m."""
    init_pos: Vector = (0.0, 0.0, 2.0)
    direction: Vector = (0.0, 0.0, -1.0)
    """The direction that a directional light shines in."""
    cast_shadows: bool = True

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.identifier, "uid")
        arguments.fields(self, arguments.choice, "light_type", among=("directional", "point", "ambient"))
        arguments.fields(self, arguments.numbers, "color", least=0, most=1, length=3)
        arguments.fields(self, arguments.numbers, "intensity", least=0)
        arguments.fields(self, arguments.numbers, "init_pos", length=3)
        arguments.fields(self, arguments.numbers, "direction", length=3, nonzero=True)
        arguments.fields(self, arguments.flag, "cast_shadows")
