"""From the config of an asset to its part of the stage."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ovphysx import files
from ovphysx.description import SceneDescription
from ovphysx.importing.blueprint import Paint, TextureFile
from ovphysx.lab.cfg import (
    ArticulationCfg,
    JointDriveCfg,
    MaterialCfg,
    PerJoint,
    RigidBodyAttributesCfg,
    RigidObjectCfg,
    TerrainCfg,
)
from ovphysx.lab.contents import joint_names, link_names
from ovphysx.lab.shapes import ShapeCfg
from ovphysx.tensors.errors import PhysXValueError, warn
from ovphysx.usd.authoring import joints
from ovphysx.usd.authoring.looks import Wardrobe
from ovphysx.usd.authoring.part import Part, is_deformable

_Axes = dict[str, list[tuple[str, int]]]  # by name: the path of a joint, and numbers of its free axes
# The greater of 0 and the other side's value is that value, and "max" outranks whatever mode that side has.
_NEUTRAL = MaterialCfg(static_friction=0.0, friction_combine_mode="max", restitution_combine_mode="max")


def matching(names: Sequence[str], pattern: str, owner: str) -> list[str]:
    """Return the names that match with or without their ancestors in front, so "hip" matches every hip."""
    try:
        found = [name for name in names if any(re.fullmatch(pattern, it) for it in (name, name.rpartition("/")[2]))]
    except (re.error, TypeError) as error:
        raise PhysXValueError(f"{owner}: {pattern!r} is no regular expression: {error}") from None
    if not found:
        raise PhysXValueError(f"{owner}: {pattern!r} matches none of {', '.join(names)}")
    return found


def terrain_part(path: str, cfg: TerrainCfg, material: MaterialCfg | None) -> Part:
    part = Part(path, cfg.init_pos, cfg.init_rot)
    _add_shape(part, cfg.shape, "none")
    _set_material(part, material or _NEUTRAL)
    return part


def object_part(path: str, cfg: RigidObjectCfg, material: MaterialCfg | None) -> tuple[Part, SceneDescription]:
    part, kinematic = Part(path, cfg.init_pos, cfg.init_rot), cfg.body_type and cfg.body_type != "dynamic"
    if cfg.shape:
        _add_shape(part, cfg.shape, "none" if kinematic else None)
    else:
        _add_source(part, cfg)
        if not part.has_geometry:
            raise PhysXValueError(f"{cfg.uid}: its file has neither a body nor a shape")
        if part.prims(is_deformable):
            raise PhysXValueError(f"{cfg.uid}: its file has a deformable, which takes a DeformableObjectCfg")
    ground = part.remove_ground(only_planes=False)
    part.make_body(kinematic)
    if cfg.shape or _overlays(cfg, material):
        _set_physics(part, cfg.attrs, material)
    description = part.describe()
    if len(description.bodies) != 1:
        raise PhysXValueError(f"{cfg.uid}: a rigid object is one body, but its file has {len(description.bodies)}")
    warn_of_losses(cfg.uid, part, ground)
    return part, description


def articulation_part(path: str, cfg: ArticulationCfg, material: MaterialCfg | None) -> tuple[Part, SceneDescription]:
    part = Part(path, cfg.init_pos, cfg.init_rot)
    _add_source(part, cfg)
    ground = part.remove_ground(only_planes=cfg.surroundings)  # a rail or a pedestal belongs to a robot
    if not cfg.tendon_actuators:
        joints.remove_tendon_actuators(part)
    description = _with_trees(cfg.uid, part)
    if not cfg.surroundings:
        ground = []  # it was asked for
        if part.remove_bodies(_loose_bodies(description)) | part.remove_loose_deformables(description):
            description = _with_trees(cfg.uid, part)
    if cfg.self_collision is not None:
        joints.set_self_collision(part, {tree.path for tree in description.articulations}, bool(cfg.self_collision))
    _fix_bases(part, description, cfg)
    names = joint_names(part)
    movable: _Axes = {}
    for joint, count in joints.joints_of(part).items():
        movable |= {names[joint]: [(joint, number) for number in range(count)]} if count else {}
        movable |= {f"{names[joint]}:{number}": [(joint, number)] for number in range(count) if count > 1}
    if _overlays(cfg, material):
        _set_physics(part, cfg.attrs, material)
        for setting, values in vars(cfg.drive).items():
            joints.set_on_joints(part, setting, _by_joint(values, movable, f"{cfg.uid}: {setting}"))
    if positions := _by_joint(cfg.init_qpos, movable, f"{cfg.uid}: init_qpos"):
        _start_at(part, positions, is_posed=any(tree.dofs["position"].any() for tree in description.articulations))
    warn_of_losses(cfg.uid, part, ground)
    return part, _with_trees(cfg.uid, part)


def _with_trees(uid: str, part: Part) -> SceneDescription:
    if not (description := part.describe()).articulations:
        raise PhysXValueError(f"{uid}: its file must have at least one articulation, but has none")
    return description


def _loose_bodies(description: SceneDescription) -> list[str]:
    held = {row for tree in description.articulations for row in (*tree.links.tolist(), tree.kinematic_base)}
    held |= set(description.joints["bodies"].ravel().tolist())
    return [path for row, path in enumerate(description.bodies["path"]) if row not in held]


def _fix_bases(part: Part, description: SceneDescription, cfg: ArticulationCfg) -> None:
    """One flag is for the first tree alone. The others are mostly the robot's surroundings, such as a door."""
    names = link_names(description)
    trees = {names[tree.links[0]]: tree for tree in description.articulations}
    if isinstance(cfg.fix_base, Mapping):
        owner = f"{cfg.uid}: fix_base"
        wanted = {name: flag for form, flag in cfg.fix_base.items() for name in matching(list(trees), form, owner)}
    else:
        wanted = {} if cfg.fix_base is None else {next(iter(trees)): cfg.fix_base}
    for name, is_fixed in wanted.items():
        if is_fixed != trees[name].is_fixed_base:
            change = joints.weld_to_world if is_fixed else joints.free_from_world
            change(part, description.bodies["path"][trees[name].links[0]])


def _add_source(part: Part, cfg: RigidObjectCfg | ArticulationCfg) -> None:
    part.add_source(cfg.fpath)
    if cfg.asset_physics_mode != "preserve":
        part.average_mjcf_friction()


def _start_at(part: Part, positions: Mapping[tuple[str, int], float], is_posed: bool) -> None:
    """Set the initial joint positions. `is_posed` says that the file has its own, and may place its links there."""
    joints.set_on_joints(part, "position", positions)
    description = part.describe()
    for tree in description.articulations:
        # A follower starts where its leader puts it, and its own drive must not pull both away from there.
        paths = dict(zip(tree.joint_names, tree.joint_paths, strict=True))
        starts = {paths.get(tree.dof_names[dof]): float(tree.dofs["position"][dof]) for dof in tree.mimics["follower"]}
        followers = {(path, 0): at for path, at in starts.items() if path and (path, 0) not in positions}
        joints.set_on_joints(part, "position", followers)
        if is_posed:
            links = description.bodies[tree.links]
            part.place(dict(zip(links["path"], links["pose"], strict=True)))


def warn_of_losses(uid: str, part: Part, ground: Sequence[str]) -> None:
    paths: dict[str, list[str]] = {}
    for path, _, text in (note.partition(": ") for note in part.notes):
        paths.setdefault(text, []).append(path)
    for text, alike in paths.items():
        warn(f"{uid}: {', '.join(alike)}: {text}")
    if ground:
        warn(f"{uid}: its file's ground is left out ({', '.join(ground)}), as it would be placed along with the asset")


def _by_joint(values: PerJoint, axes: _Axes, owner: str) -> dict[tuple[str, int], float]:
    """Resolve per-joint values to the joints' axes."""
    if values is None:
        return {}
    by_form = values if isinstance(values, Mapping) else {".*": values} if axes else {}
    found = ((name, value) for form, value in by_form.items() for name in matching(list(axes), form, owner))
    return {axis: float(value) for name, value in found for axis in axes[name]}


def _overlays(cfg: RigidObjectCfg | ArticulationCfg, material: MaterialCfg | None) -> bool:
    if cfg.asset_physics_mode == "overlay":
        return True
    given = {
        "attrs": cfg.attrs != RigidBodyAttributesCfg(),
        "material": material is not None,
        "drive": isinstance(cfg, ArticulationCfg) and cfg.drive != JointDriveCfg(),
    }
    if unused := [name for name, is_given in given.items() if is_given]:
        warn(f'{cfg.uid}: asset_physics_mode "preserve" leaves {" and ".join(unused)} unused')
    return False


def _add_shape(part: Part, shape: ShapeCfg, approximation: str | None) -> None:
    kind, values, scale, asked, resolution, looks = shape._geometry()
    prim = part.add_collider(kind, values, scale, asked or approximation, resolution)
    if looks:
        Wardrobe(part.root).dress_mesh(prim, *looks)


def _float(value: Any) -> float | None:
    return None if value is None else float(value)


def _set_physics(part: Part, attrs: RigidBodyAttributesCfg, material: MaterialCfg | None) -> None:
    part.set_mass(_float(attrs.mass), _float(attrs.density))
    part.set_on_bodies(
        {
            "physxRigidBody:linearDamping": _float(attrs.linear_damping),
            "physxRigidBody:angularDamping": _float(attrs.angular_damping),
            "physxRigidBody:sleepThreshold": _float(attrs.sleep_threshold),
            "physxRigidBody:disableGravity": None if attrs.enable_gravity is None else not attrs.enable_gravity,
            "physxRigidBody:enableCCD": None if attrs.enable_ccd is None else bool(attrs.enable_ccd),
        }
    )
    _set_material(part, material)


def _set_material(part: Part, material: MaterialCfg | None) -> None:
    if material:
        part.set_material(material_values(material), paint_of(material))


def paint_of(material: MaterialCfg) -> Paint:
    color, repeat = material.color, tuple(map(float, material.texture_repeat))
    texture = None if material.texture is None else TextureFile(str(files.absolute(material.texture)), repeat=repeat)
    return Paint(None if color is None else tuple(map(float, color)), texture)


def material_values(material: MaterialCfg) -> dict[str, Any]:
    dynamic = material.static_friction if material.dynamic_friction is None else material.dynamic_friction
    return {
        "physics:staticFriction": float(material.static_friction),
        "physics:dynamicFriction": float(dynamic),
        "physics:restitution": float(material.restitution),
        "physxMaterial:frictionCombineMode": material.friction_combine_mode,
        "physxMaterial:restitutionCombineMode": material.restitution_combine_mode,
    }
