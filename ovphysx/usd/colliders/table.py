"""Finds the colliders of a stage, and fills their table."""

import math
import re
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from pxr import UsdGeom

from ovphysx import limits
from ovphysx.description import COLLIDER, Floats, Hull, Mesh, ShapeKind, Table
from ovphysx.geometry.arrays import Indices, runs, starts_of
from ovphysx.geometry.mass import NO_MASS
from ovphysx.geometry.poses import matrices_of, quaternions_of
from ovphysx.geometry.solids import Shape, Solid
from ovphysx.usd.colliders.cooking import Cooked, Recipe, cook, is_uniform
from ovphysx.usd.colliders.materials import Material, Materials
from ovphysx.usd.colliders.meshes import Meshes, is_merged
from ovphysx.usd.colliders.primitives import primitive_recipe
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Role
from ovphysx.usd.stage.frames import Frames, apply_matrices
from ovphysx.usd.stage.scene import Units
from ovphysx.usd.stage.tree import SHAPE_TYPES, Node, Tree

_SHEET_THICKNESS = 1e-3  # metres; only for the mass of a flat collider
_SIZED_ALONG_EACH_AXIS = (ShapeKind.BOX, ShapeKind.CYLINDER, ShapeKind.CONE, ShapeKind.PLANE)
_NON_RIGID = re.compile(r"Physx(Deformable(Body|Surface)|ParticleCloth|Trigger)API")
_Shared = TypeVar("_Shared", Hull, Mesh)
_API = "PhysxContactReportAPI"


class Colliders(NamedTuple):
    """The prims that collide, and the shape that each has in each of its frames."""

    nodes: Sequence[Node]
    materials: Sequence[Materials]  # of each node
    frame: Indices  # [n], in stage order
    which: Indices  # [n]: an index into `nodes`
    cooked: Cooked  # [n]


class ColliderTable(NamedTuple):
    rows: Table  # all in group 0
    owner: Indices  # for each row, the one of the n colliders that it is a piece of
    hulls: tuple[Hull, ...]
    meshes: tuple[Mesh, ...]


def find_shapes(tree: Tree, deformables: Container[Node] = ()) -> list[Node]:
    """The prims that collide, each once however many prims above it have a CollisionAPI."""
    shapes, non_rigid = [], _non_rigid(tree)
    for node in tree.nodes:
        if node in deformables:
            shapes.append(node)
        if node.deformable or not node.collision or not node.setting(attributes.COLLISION_ENABLED):
            continue
        if node in non_rigid:
            if node.prim.IsA(UsdGeom.Gprim):
                tree.warn(node, f"is no rigid solid, having {non_rigid[node]}, so it is left out")
        elif is_merged(node):
            shapes.append(node)
        elif node.type == "Mesh" and is_merged(node.collision):
            continue
        elif node.type in SHAPE_TYPES:
            if node.type == "Plane" and node.is_dynamic():
                tree.warn(node, "a plane cannot be on a dynamic body, and is left out")
            else:
                shapes.append(node)
        elif node.prim.IsA(UsdGeom.Gprim):
            tree.warn(node, f"a {node.type} prim cannot collide, and is left out")
        elif node.collision is node and not any(below.type in SHAPE_TYPES for below in tree.nodes[node.row : node.end]):
            tree.warn(node, "has a CollisionAPI but no shape below it")
    return shapes


def _non_rigid(tree: Tree) -> dict[Node, str]:
    """Returns the prims of triggers and of PhysX's retired deformables, each with its API. They are no walls."""
    return {
        below: schema
        for node in tree.nodes
        for schema in filter(_NON_RIGID.fullmatch, node.schemas)
        for below in tree.nodes[node.row : node.end]
        if below.body is node.body
    }


def read_colliders(
    tree: Tree, nodes: Sequence[Node], materials: Sequence[Materials], frames: Frames, units: Units
) -> Colliders:
    thickness = units.length(_SHEET_THICKNESS)
    meshes = Meshes(tree, thickness)
    recipes = [
        _stand_in(node, thickness)
        if node.deformable
        else meshes.recipe(node, list(parts)[1:])
        if node.type == "Mesh" or is_merged(node)
        else primitive_recipe(node, thickness)
        for node, parts in zip(nodes, materials, strict=True)
    ]
    frame, which = frames.of(nodes)
    return Colliders(nodes, materials, frame, which, cook(tree, nodes, recipes, which, frames.stretch[frame]))


def _stand_in(node: Node, size: float) -> Recipe:
    return Recipe(node, lambda _: Shape((Solid(ShapeKind.DEFORMABLE, np.full(3, size)),), lambda: NO_MASS))


def collider_table(colliders: Colliders, bodies: Sequence[Node], frames: Frames) -> ColliderTable:
    shapes, shape, scale = colliders.cooked
    solids = [solid for shape in shapes for solid in shape.solids]
    counts = np.array([len(shape.solids) for shape in shapes], int)
    if len(pieces := np.bincount(colliders.which, counts[shape])):
        limits.SHAPES.check(int(pieces.sum()), f"{colliders.nodes[int(pieces.argmax())].path}: brings the stage to")
    owner, piece = runs(counts[shape])
    if not solids:
        return ColliderTable(np.zeros(0, COLLIDER), owner, (), ())
    solid, frame, which = starts_of(counts)[shape[owner]] + piece, colliders.frame[owner], colliders.which[owner]

    unscaled, hulls, meshes = _solid_table(solids)
    table = unscaled[solid]
    _scale(table, scale[owner])
    _place(table, frames, frame)
    body_rows = np.full(len(frames.node), -1)
    body_frames = frames.of(bodies)[0]
    body_rows[body_frames] = np.arange(len(body_frames))
    table["body"] = body_rows[frames.body[frame]]
    table["rest_offset"], table["contact_offset"] = np.array([_offsets(node) for node in colliders.nodes])[which].T

    parts = [part for materials in colliders.materials for part in materials.items()]
    part = starts_of(np.array([len(materials) for materials in colliders.materials]))[which]
    part += np.array([solid.part for solid in solids])[solid]
    table["path"] = frames.path[frames.matching(frame, np.array([node.row for node, _ in parts])[part])]
    table["material"] = np.array([material.path for _, material in parts], object)[part]
    for field in set(Material._fields) - {"density", "path", "geom_friction", "has_friction_mode"}:
        table[field] = np.array([getattr(material, field) for _, material in parts])[part]
    return ColliderTable(table, owner, hulls, meshes)


def _solid_table(solids: Sequence[Solid]) -> tuple[Table, tuple[Hull, ...], tuple[Mesh, ...]]:
    """Returns a collider row for each solid, posed in the frame of its prim, with the hulls and meshes."""
    table = np.zeros(len(solids), COLLIDER)
    for field in ("kind", "half_extents", "radius", "stretch", "axis"):
        table[field] = [getattr(solid, field) for solid in solids]
    table["pose"] = [(*solid.position, *solid.rotation) for solid in solids]
    table["hull"], hulls = _numbered([solid.hull for solid in solids])
    table["mesh"], meshes = _numbered([solid.mesh for solid in solids])
    return table, hulls, meshes


def _numbered(items: Sequence[_Shared | None]) -> tuple[list[int], tuple[_Shared, ...]]:
    numbers: dict[_Shared, int] = {}
    return [numbers.setdefault(item, len(numbers)) if item else -1 for item in items], tuple(numbers)


def _scale(table: Table, scale: Floats) -> None:
    """Bakes a scale into the sizes of the shapes that can express it. For the others it becomes the stretch."""
    table["pose"][:, :3] *= scale
    stretch = table["stretch"] * np.take_along_axis(scale, (table["axis"][:, None] + np.arange(3)) % 3, axis=1)
    stays_round = (table["radius"] > 0) & is_uniform(stretch)
    stretch[stays_round] = stretch[stays_round].max(axis=1, keepdims=True)
    sized = stays_round | np.isin(table["kind"], _SIZED_ALONG_EACH_AXIS)
    table["half_extents"][sized] *= stretch[sized]
    table["radius"][sized] *= stretch[sized, 0]
    table["stretch"] = np.where(sized[:, None], 1.0, stretch)


def _place(table: Table, frames: Frames, frame: Indices) -> None:
    """Takes each row's pose from the frame of its prim into that of its body."""
    position, rotation = frames.relative_to_bodies(frame)
    turns = matrices_of(table["pose"][:, 3:])
    table["center"] = apply_matrices(turns.swapaxes(1, 2), table["pose"][:, :3])
    table["pose"][:, :3] = position + apply_matrices(rotation, table["pose"][:, :3])
    turned = (rotation != np.eye(3)).any(axis=(1, 2))  # the others stay free of rounding
    table["pose"][turned, 3:] = quaternions_of(rotation[turned] @ turns[turned])


def _offsets(node: Node) -> tuple[float, float]:
    """The rest and the contact offset. Both start at the shape's surface, while Newton's gap starts at its margin."""
    rest, contact = node.setting(attributes.REST_OFFSET), node.setting(attributes.CONTACT_OFFSET)
    if rest == -math.inf:
        rest = node.setting(attributes.CONTACT_MARGIN)
    if contact == -math.inf:
        gap = node.setting(attributes.CONTACT_GAP)
        contact = math.nan if gap == -math.inf else max(rest + gap, 0.0)
    return rest, contact


def report_thresholds(tree: Tree, shapes: Sequence[Node], links_of_roots: Mapping[Node, Sequence[Node]]) -> Floats:
    """For each shape the threshold of the nearest prim that asks for its contacts, or NaN."""
    asking = {}
    for node in tree.nodes:
        if _API in node.schemas:
            node.roles |= Role.REPORTER
            if node.body is node or Role.COLLIDER in node.roles or node in links_of_roots:
                asking[node] = node[attributes.REPORT_THRESHOLD]
            else:
                tree.warn(node, f"{_API} reports nothing here: put it on a collider, a body or an articulation's root")
    if not asking:
        return np.full(len(shapes), math.nan)
    # In stage order, so that of two nested roots the inner one wins.
    root_of = {link: root for root in asking for link in links_of_roots.get(root, ())}

    def threshold(shape: Node) -> float:
        nearest_first = shape, shape.collision, shape.body, shape.body and root_of.get(shape.body)
        return next((asking[node] for node in nearest_first if node in asking), math.nan)

    return np.array([threshold(shape) for shape in shapes], float)
