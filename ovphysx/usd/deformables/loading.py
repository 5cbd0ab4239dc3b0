"""Finds the deformables of a stage, and describes them."""

import re
from dataclasses import replace

import numpy as np

from ovphysx.deformables import Deformable, DeformableType
from ovphysx.deformables.rest_shapes import rest_rate, volumes
from ovphysx.usd.deformables.attachments import Ties, read_ties
from ovphysx.usd.deformables.materials import bound_material, read_constants
from ovphysx.usd.deformables.meshes import Geometry
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Role
from ovphysx.usd.stage.frames import Frames
from ovphysx.usd.stage.scene import Units
from ovphysx.usd.stage.tree import SIMULATED, Node, Tree

_DIMENSIONS = {"Points": 0, "Curves": 1, "Surface": 2, "Volume": 3}
_PRIM_TYPES = (("Points",), ("BasisCurves",), ("Mesh",), ("TetMesh", "Mesh"))


def find_deformables(tree: Tree) -> dict[Node, int]:
    """The prims that are simulated, each with its dimension. The other prims of a body are only its looks."""
    found, bodies = {}, {}
    for node in tree.nodes:
        if (dimension := _dimension(tree, node)) is None:
            continue
        body = node.deformable = node.deformable or node
        node.roles, body.roles = node.roles | Role.DEFORMABLE, body.roles | Role.DEFORMABLE
        if node.type not in _PRIM_TYPES[dimension]:
            tree.warn(node, f"must be a {' or a '.join(_PRIM_TYPES[dimension])} to deform so, and is left out")
        elif node.prototype:
            tree.warn(node, "a deformable cannot be in a point instancer, and is left out")
        elif all(body[each] for each in attributes.DEFORMABLE_ENABLED):
            found[node] = dimension
        node.is_left_out, bodies[body] = node not in found, True
    for node in tree.nodes:
        if node.deformable is node and node not in bodies:
            tree.warn(node, "has no prim with a DeformableSimAPI at or below it, so it is left out")
    return found


def _dimension(tree: Tree, node: Node) -> int | None:
    """Without an API that says so, a body's own type does, and so does a TetMesh's elastic material."""
    for schema in node.schemas:
        if found := re.fullmatch(SIMULATED, schema):
            return _DIMENSIONS[found[1]]
    is_body = node.deformable is node and not any(
        re.fullmatch(SIMULATED, api) for below in tree.nodes[node.row : node.end] for api in below.schemas
    )
    if node.type == "TetMesh" and not node.deformable and (material := bound_material(tree, node)):
        is_body = any(each.name in material.authored for each in attributes.YOUNGS_MODULUS)
    return {"Points": 0, "BasisCurves": 1, "Mesh": 3, "TetMesh": 3}.get(node.type) if is_body else None


def read_deformables(tree: Tree, dimensions: dict[Node, int], frames: Frames, units: Units) -> tuple[Deformable, ...]:
    geometries = {
        node: Geometry(tree, node, dimension, frames.stretch[node.row]) for node, dimension in dimensions.items()
    }
    ties = read_ties(tree, frames, geometries)
    return tuple(_described(tree, node, geometry, ties[node], frames, units) for node, geometry in geometries.items())


def _described(tree: Tree, node: Node, geometry: Geometry, ties: Ties, frames: Frames, units: Units) -> Deformable:
    body, dimension = node.deformable or node, geometry.elements.shape[1] - 1
    scale = float(np.abs(np.linalg.det(frames.stretch[node.row])) ** (1 / 3))
    constants = read_constants(tree, node, body, dimension, scale, units)
    kind = DeformableType(
        rest=geometry.rest,
        elements=geometry.elements,
        section=constants.section,
        radius=constants.radius + max(node.setting(attributes.REST_OFFSET), 0.0),
        density=constants.density,
        most_rate=body[attributes.MOST_MICROSTEP_RATE],
        self_collision=body[attributes.DEFORMABLE_SELF_COLLISION],
        collides=node.setting(attributes.COLLISION_ENABLED),
        has_gravity=not body[attributes.DEFORMABLE_DISABLE_GRAVITY],
        depth=node.depth - body.depth,
    )
    if mass := body.first(attributes.MASS, attributes.OMNI_MASS):
        kind = replace(kind, density=mass / volumes(kind).sum())
    if (rate := rest_rate(kind, constants.material)) > kind.most_rate:
        name = attributes.MOST_MICROSTEP_RATE.name
        tree.warn(
            node,
            f"its stiffest element needs {rate:,.0f} microsteps a second, and {name} is {kind.most_rate:,.0f}: "
            "such elements are softened",
        )
    is_pinned = np.bincount(geometry.elements.ravel(), minlength=len(geometry.points)) == 0
    if is_pinned.any():
        tree.warn(node, f"no element has {is_pinned.sum():,} of its points, which are pinned")
    is_pinned |= any(body[each] for each in (attributes.KINEMATIC, attributes.OMNI_KINEMATIC))
    rotation = frames.rotation[node.row].T
    positions = frames.position[node.row] + geometry.points @ rotation
    targets = positions.copy()
    for pinned, place in ties.pins.items():
        targets[pinned], is_pinned[pinned] = place, True
    return Deformable(
        node.path,
        kind,
        constants.material,
        positions,
        geometry.velocities @ rotation,
        targets,
        is_pinned,
        tuple(ties.attachments),
    )
