"""Finds the colliders of a stage, and fills their table."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pxr import UsdGeom
from scipy.spatial.transform import Rotation

from ovphysx.description import COLLIDER, Hull, ShapeKind, Table
from ovphysx.geometry.solids import Solid
from ovphysx.usd import attributes
from ovphysx.usd.attributes import Attribute
from ovphysx.usd.frames import Frames, quaternions, rotate
from ovphysx.usd.materials import Material, read_materials
from ovphysx.usd.scene import Units
from ovphysx.usd.shapes import Shapes
from ovphysx.usd.tree import SHAPE_TYPES, Node, Tree


class Collider(NamedTuple):
    node: Node
    solid: Solid
    material: Material


def find_shapes(tree: Tree) -> list[Node]:
    """The prims that collide, each once however many prims above it have a CollisionAPI."""
    shapes = []
    for node in tree.nodes:
        if not node.collision or not _setting(node, attributes.COLLISION_ENABLED):
            continue
        if node.type in SHAPE_TYPES:
            if node.type == "Plane" and is_dynamic(node):
                tree.warn(node, "a plane cannot be on a dynamic body, and is left out")
            else:
                shapes.append(node)
        elif node.prim.IsA(UsdGeom.Gprim):
            tree.warn(node, f"a {node.type} prim cannot collide, and is left out")
        elif node.collision is node and not any(below.type in SHAPE_TYPES for below in tree.nodes[node.row : node.end]):
            tree.warn(node, "has a CollisionAPI but no shape below it")
    return shapes


def is_dynamic(node: Node) -> bool:
    return node.body is not None and not node.body[attributes.KINEMATIC]


def read_colliders(
    tree: Tree, nodes: Sequence[Node], frames: Frames, scene: Node | None, units: Units
) -> list[Collider]:
    shapes = Shapes(tree, units)
    colliders = []
    for node, material in zip(nodes, read_materials(tree, nodes, scene), strict=True):
        if solid := shapes.read(node, frames.stretch[node.row], _setting(node, attributes.APPROXIMATION)):
            colliders.append(Collider(node, solid, material))
    return colliders


def collider_table(
    colliders: Sequence[Collider], bodies: Sequence[Node], frames: Frames
) -> tuple[Table, tuple[Hull, ...]]:
    """The table, with every collider in group 0, and the hulls that it indexes."""
    table = np.zeros(len(colliders), COLLIDER)
    if not colliders:
        return table, ()
    nodes, solids, materials = zip(*colliders, strict=True)
    body_rows = {body: row for row, body in enumerate(bodies)}
    hulls = tuple(dict.fromkeys(solid.hull for solid in solids if solid.kind is ShapeKind.HULL))
    hull_rows = {hull: row for row, hull in enumerate(hulls)}

    table["path"] = [node.path for node in nodes]
    table["body"] = [body_rows.get(node.body, -1) for node in nodes]
    table["hull"] = [hull_rows.get(solid.hull, -1) for solid in solids]
    for field in ("kind", "half_extents", "radius"):
        table[field] = [getattr(solid, field) for solid in solids]
    for field in set(Material._fields) - {"density"}:
        table[field] = [getattr(material, field) for material in materials]
    table["rest_offset"], table["contact_offset"] = zip(*map(_offsets, nodes), strict=True)
    table["stretch"], table["mesh"] = 1.0, -1
    table["axis"] = [solid.rotation[2] != 0 or 2 * (solid.rotation[1] != 0) if solid.kind is ShapeKind.CAPSULE else 0 for solid in solids]
    table["center"] = [solid.position for solid in solids]

    position, rotation = frames.relative_to_bodies(nodes)
    table["pose"][:, :3] = position + rotate(rotation, np.array([solid.position for solid in solids]))
    turns = Rotation.from_quat(quaternions(rotation)) * Rotation.from_quat([solid.rotation for solid in solids])
    table["pose"][:, 3:] = turns.as_quat(canonical=True)
    return table, hulls


def _offsets(node: Node) -> tuple[float, float]:
    """The rest and the contact offset. Both start at the shape's surface, while Newton's gap starts at its margin."""
    rest, contact = _setting(node, attributes.REST_OFFSET), _setting(node, attributes.CONTACT_OFFSET)
    if rest == -math.inf:
        rest = _setting(node, attributes.CONTACT_MARGIN)
    if contact == -math.inf:
        gap = _setting(node, attributes.CONTACT_GAP)
        contact = math.nan if gap == -math.inf else max(rest + gap, 0.0)
    return rest, contact


def _setting(node: Node, attribute: Attribute) -> Any:
    """A shape's own value, or else that of the prim whose CollisionAPI reaches it."""
    return (node if attribute.name in node.authored else node.collision or node)[attribute]
