"""Reads MuJoCo's geoms, and its collision filters: contype and conaffinity, pairs, and excluded bodies."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ovphysx.geometry.poses import Pose, Vector, float3
from ovphysx.importing.blueprint import Blueprint, Color, Friction, Group, Link, Paint, Pair, Shape, Triangles
from ovphysx.importing.mjcf.contacts import geom_law, pair_law
from ovphysx.importing.mjcf.model import Compiled, pose_of
from ovphysx.importing.mjcf.parts import Parts
from ovphysx.importing.mjcf.textures import Textures

_DEFAULT_COLOR = (0.5, 0.5, 0.5, 1.0)  # which gives way to a material's
_LAST_DRAWN_GROUP = 2  # as in MuJoCo's viewer
_ENDLESS_PLANE = 100.0  # m: how wide one is drawn


def read_shapes(compiled: Compiled, blueprint: Blueprint, links: Sequence[Link]) -> list[Shape]:
    """Returns a shape for each geom."""
    model, shapes, textures = compiled.model, [], Textures(compiled)
    paired = {*model.pair_geom1.tolist(), *model.pair_geom2.tolist()}
    for geom in range(model.ngeom):
        link, shape = links[model.geom_bodyid[geom]], _shape(compiled, geom)
        can_touch = bool(model.geom_contype[geom] or model.geom_conaffinity[geom]) or geom in paired
        shape.collides = can_touch and compiled.is_on("contact", "constraint")
        shape.is_drawn = model.geom_group[geom] <= _LAST_DRAWN_GROUP
        shape.paint = Paint(color_of(model, model.geom_rgba[geom], model.geom_matid[geom]), textures.of(geom))
        if shape.collides:
            shape.law = geom_law(compiled, geom, link)
            if shape.kind == "Plane" and link.motion == "dynamic":  # a base that is welded to the world
                shape.pose, link = link.pose @ shape.pose, links[0]
            # Saved states identify a static shape by its material, so one without friction of its own keeps none.
            dimension = shape.law.dimension if link.motion == "static" else max(shape.law.dimension, 3)
            shape.friction = friction_of(dimension, *shape.law.friction)
        link.shapes.append(shape)
        shapes.append(shape)
    return shapes


def color_of(model: Any, rgba: Any, material: int) -> Color:
    own = tuple(rgba.tolist())
    return tuple(model.mat_rgba[material].tolist()) if material >= 0 and own == _DEFAULT_COLOR else own


def friction_of(dimensions: int, sliding: float, torsional: float, rolling: float) -> Friction:
    return Friction(sliding * bool(dimensions >= 3), torsional * bool(dimensions >= 4), rolling * bool(dimensions >= 6))


def primitive(name: str, kind: str, pose: Pose, size: Vector) -> Shape | None:
    """The shape of a geom or a site, unless that has triangles."""
    x, y, _ = size
    match kind:
        case "plane":
            return Shape(name, "Plane", pose, {"width": 2 * x or _ENDLESS_PLANE, "length": 2 * y or _ENDLESS_PLANE})
        case "sphere":
            return Shape(name, "Sphere", pose, {"radius": x})
        case "ellipsoid":
            return Shape(name, "Sphere", pose, {"radius": 1.0}, size)
        case "capsule":
            return Shape(name, "Capsule", pose, {"radius": x, "height": 2 * y})
        case "cylinder":
            return Shape(name, "Cylinder", pose, {"radius": x, "height": 2 * y})
        case "box":
            return Shape(name, "Cube", pose, {"size": 2.0}, size)
    return None


def _shape(compiled: Compiled, geom: int) -> Shape:
    model, kind = compiled.model, compiled.word("Geom", compiled.model.geom_type[geom])
    name, pose = compiled.name("geom", geom), pose_of(model.geom_pos[geom], model.geom_quat[geom])
    if shape := primitive(name, kind, pose, float3(model.geom_size[geom])):
        return shape
    if kind == "hfield":
        field = model.geom_dataid[geom]
        top, base = _height_field(model, field), float(model.hfield_size[field, 3])
        return Shape(name, "Mesh", pose, triangles=top, approximation="none", base=base)
    mesh = model.geom_dataid[geom]
    points = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    corners = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    uvs = None
    if model.mesh_texcoordadr[mesh] >= 0 and model.geom_matid[geom] >= 0:
        rows = model.mesh_texcoordadr[mesh] + model.mesh_facetexcoord[model.mesh_faceadr[mesh] :][: len(corners)]
        uvs = (0, 1) + (1, -1) * model.mesh_texcoord[rows]  # its v runs down
    approximation = "sdf" if kind == "sdf" else "convexHull"
    return Shape(name, "Mesh", pose, triangles=Triangles(points, corners, uvs), approximation=approximation)


def _height_field(model: Any, field: int) -> Triangles:
    """Returns a height field's top surface, with each cell cut along the same diagonal as in MuJoCo."""
    rows, columns = model.hfield_nrow[field], model.hfield_ncol[field]
    half_x, half_y, height, _ = model.hfield_size[field]
    x, y = np.meshgrid(np.linspace(-half_x, half_x, columns), np.linspace(-half_y, half_y, rows))
    z = height * model.hfield_data[model.hfield_adr[field] :][: rows * columns]
    first = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    corners = first + np.array([0, 1, columns + 1, 0, columns + 1, columns])
    return Triangles(np.column_stack([x.ravel(), y.ravel(), z]), corners.reshape(-1, 3))


class _Class(NamedTuple):
    """The collision filter of geoms that all collide with the same others."""

    contype: int
    conaffinity: int
    is_fixed: bool
    paired: int  # the geom itself if a <pair> names it, else -1


def read_filters(parts: Parts) -> None:
    compiled, blueprint, links, shapes, model = (
        parts.compiled,
        parts.blueprint,
        parts.links,
        parts.shapes,
        parts.compiled.model,
    )
    pairs = [frozenset(pair) for pair in zip(model.pair_geom1.tolist(), model.pair_geom2.tolist(), strict=True)]
    _read_masks(parts, set(pairs))
    apart = _bodies_apart(compiled)
    # The loader itself filters the links that a joint connects.
    jointed = {(joint.parent, joint.child) for joint in blueprint.joints if not joint.collides}
    for one, other in map(sorted, sorted(apart, key=sorted)):
        if (links[one], links[other]) not in jointed and all(
            any(shape.collides for shape in links[end].shapes) for end in (one, other)
        ):
            links[one].avoids.append(links[other])

    for index, (one, other) in enumerate(map(sorted, pairs)):
        if not shapes[one].collides:
            continue
        law, subject = pair_law(compiled, index), f"the <pair> of {shapes[one].name} and {shapes[other].name}"
        blueprint.pairs.append(Pair(compiled.name("pair", index), (shapes[one], shapes[other]), law))
        _, across, torsional, _, rolling_across = model.pair_friction[index].tolist()
        if friction_of(law.dimension, *law.friction) != friction_of(law.dimension, across, torsional, rolling_across):
            blueprint.note(None, f"{subject} has its first sliding and rolling friction in every direction")


def _read_masks(parts: Parts, pairs: set[frozenset[int]]) -> None:
    model, paired = parts.compiled.model, frozenset[int]().union(*pairs)
    groups: dict[_Class, Group] = defaultdict(lambda: Group([]))
    for geom, shape in enumerate(parts.shapes):
        if shape.collides:
            masks = int(model.geom_contype[geom]), int(model.geom_conaffinity[geom])
            is_fixed = not model.body_weldid[model.geom_bodyid[geom]]
            groups[_Class(*masks, is_fixed, geom if geom in paired else -1)].shapes.append(shape)
    for index, flex in enumerate(parts.flexes):
        if flex.collides:
            groups[_Class(int(model.flex_contype[index]), int(model.flex_conaffinity[index]), False, -1)].shapes.append(
                flex
            )
    for one, other in itertools.combinations_with_replacement(groups, 2):
        may_touch = one.contype & other.conaffinity or other.contype & one.conaffinity
        is_paired = frozenset((one.paired, other.paired)) in pairs
        if (one.is_fixed and other.is_fixed) or not (may_touch or is_paired):
            groups[one].avoids.append(groups[other])
    parts.blueprint.groups = list(groups.values())


def _bodies_apart(compiled: Compiled) -> set[frozenset[int]]:
    """Returns the pairs of bodies that are excluded, or whose weld groups are parent and child."""
    model = compiled.model
    apart = {frozenset(divmod(signature, 1 << 16)) for signature in model.exclude_signature.tolist()}
    weld_groups = defaultdict(list)
    for body, weld_root in enumerate(model.body_weldid.tolist()):
        weld_groups[weld_root].append(body)
    for weld_root, bodies in weld_groups.items():
        if (above := model.body_weldid[model.body_parentid[weld_root]]) and compiled.is_on("filterparent"):
            apart.update(map(frozenset, itertools.product(bodies, weld_groups[above])))
    return {pair for pair in apart if len(pair) == 2}
