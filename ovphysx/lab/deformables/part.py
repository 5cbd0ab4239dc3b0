"""From the config of a deformable to its part of the stage."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ovphysx.deformables import Deformable, Floats, Indices
from ovphysx.geometry.surface import Surface, weld
from ovphysx.geometry.tetrahedra import fill_with_tetrahedra
from ovphysx.lab.cfg import MaterialCfg
from ovphysx.lab.deformables.cfg import DeformableObjectCfg, Nodes, ShellCfg
from ovphysx.lab.parts import material_values, warn_of_losses
from ovphysx.lab.shapes import ShapeCfg
from ovphysx.tensors.errors import PhysXIndexError, PhysXValueError, warn
from ovphysx.usd.authoring.deformables import add_deformable, attach, overlay_material
from ovphysx.usd.authoring.part import Part
from ovphysx.usd.authoring.prims import set_color, set_values
from ovphysx.usd.visuals import shape_skin


def deformable_part(
    path: str, cfg: DeformableObjectCfg, material: MaterialCfg | None, bodies: Mapping[str, str]
) -> tuple[Part, Deformable]:
    """`bodies` has the prim of each one that it is attached to."""
    part = Part(path, cfg.init_pos, cfg.init_rot)
    if cfg.shape is None:
        part.add_source(cfg.fpath)
        found = _only_deformable(cfg.uid, part)
        warn_of_losses(cfg.uid, part, part.remove_ground(only_planes=False))
        prim, body = map(part.stage.GetPrimAtPath, (found.path, found.body_path))
        dimension = found.type.dimension
    else:
        points, elements = _mesh_of(cfg)
        prim = body = add_deformable(part.root, "shape", points, elements)
        dimension = elements.shape[1] - 1
    _set_constants(cfg, prim, body, dimension, material)
    found = _only_deformable(cfg.uid, part)
    held = {None: cfg.pins} if cfg.pins is not None else {}
    for target, nodes in [*held.items(), *((bodies[name], nodes) for name, nodes in cfg.attachments.items())]:
        if dimension == 3 and prim.GetTypeName() == "Mesh":
            raise PhysXValueError(f"{cfg.uid}: its file's mesh has no nodes until it is filled: give it as a MeshCfg")
        attach(prim, node_indices(nodes, found.positions, cfg.uid), target)
    return part, found


def node_indices(nodes: Nodes, positions: Floats, uid: str) -> Indices:
    chosen, count = nodes(positions.copy()) if callable(nodes) else nodes, len(positions)
    try:
        given = np.asarray(chosen)
    except ValueError:
        given = np.asarray(None)
    if given.dtype == bool and given.shape == (count,):
        given = np.flatnonzero(given)
    if not given.size:
        raise PhysXValueError(f"{uid}: none of its {count:,} nodes is chosen")
    if given.dtype.kind not in "iu" or given.ndim > 1:
        raise PhysXValueError(f"{uid}: nodes must be indices or a mask of {count:,}, not {given.dtype} {given.shape}")
    if len(stray := given[(given < -count) | (given >= count)]):
        raise PhysXIndexError(f"{uid}: has {count:,} nodes, so there is no node {stray[0]}")
    if len(np.unique(indices := given.ravel().astype(np.intp) % count)) < given.size:
        raise PhysXValueError(f"{uid}: a node is chosen twice")
    return indices


def _only_deformable(uid: str, part: Part) -> Deformable:
    description = part.describe()
    if len(description.deformables) != 1 or len(description.bodies):
        raise PhysXValueError(
            f"{uid}: a deformable object is one deformable and no body, but its file has "
            f"{len(description.deformables)} and {len(description.bodies)}"
        )
    return description.deformables[0]


def _mesh_of(cfg: DeformableObjectCfg) -> tuple[Floats, Indices]:
    if isinstance(cfg.shape, ShapeCfg):
        return fill_with_tetrahedra(_surface_of(cfg.uid, cfg.shape), cfg.resolution, f"{cfg.uid}: its shape")
    if isinstance(cfg.shape, ShellCfg):
        return _surface_of(cfg.uid, cfg.shape.shape)[:2]
    assert cfg.shape
    return cfg.shape._mesh()


def _surface_of(uid: str, shape: ShapeCfg) -> Surface:
    geometry = shape._geometry()
    if geometry.kind == "Plane":
        raise PhysXValueError(f"{uid}: a plane is endless and cannot deform: use a ClothCfg")
    skin = shape_skin(geometry.kind, geometry.values).stretched(np.diag(geometry.scale or (1, 1, 1)))
    return weld(skin.points, np.full(len(skin.triangles), 3), skin.triangles.ravel())


def _set_constants(
    cfg: DeformableObjectCfg, prim: Any, body: Any, dimension: int, material: MaterialCfg | None
) -> None:
    attrs, thin = cfg.attrs, ("", "curves", "surface", "")[dimension]
    numbers = {
        "physics:youngsModulus": attrs.youngs_modulus,
        "physics:poissonsRatio": attrs.poissons_ratio,
        "physics:density": attrs.density,
        f"physics:{thin}Thickness" if thin else "physics:thickness": getattr(cfg.shape, "thickness", None),
        f"physics:{thin}BendStiffness": attrs.bending_stiffness if thin else None,
        "physxDeformableMaterial:elasticityDamping": attrs.elasticity_damping,
        "ovphysx:deformationDamping": attrs.deformation_damping,
    }
    if attrs.bending_stiffness is not None and not thin:
        warn(f"{cfg.uid}: only a rope or a cloth has a bending_stiffness, so it is left unused")
    if material and material.restitution:
        warn(f"{cfg.uid}: a deformable bounces by its elasticity, so its material's restitution is left unused")
    if material and material.texture:
        warn(f"{cfg.uid}: a deformable is drawn in one colour, so its material's texture is left unused")
    values = {name: float(value) for name, value in numbers.items() if value is not None}
    values |= material_values(material) if material else {}
    outranked = [*["mass"] * bool(attrs.density or attrs.mass), *["stretchStiffness"] * bool(attrs.youngs_modulus)]
    overlay_material(prim, body, dimension, values, outranked)
    set_values(
        body,
        {
            "physics:mass": attrs.mass and float(attrs.mass),
            "physxDeformableBody:linearDamping": None if attrs.linear_damping is None else float(attrs.linear_damping),
            "physxDeformableBody:disableGravity": None if attrs.enable_gravity is None else not attrs.enable_gravity,
            "physxDeformableBody:selfCollision": None if attrs.self_collision is None else bool(attrs.self_collision),
        },
    )
    if material and material.color is not None:
        set_color(prim, material.color)
