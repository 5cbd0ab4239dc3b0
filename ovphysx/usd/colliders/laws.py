"""Reads the contact settings of MuJoCo's geoms and pairs, which its converter and our importer both author."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ovphysx.description import CombineMode, ContactLaw, Table
from ovphysx.geometry.arrays import Indices
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.colliders.materials import Materials
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Role
from ovphysx.usd.stage.tree import Node, Tree

_NAMES = frozenset(row.name for row in attributes.TABLE if row.role is Role.GEOM)
_DIMENSIONS = (1, 3, 4, 6)


def fill_laws(table: Table, tree: Tree, shapes: Sequence[Node], materials: Sequence[Materials], which: Indices) -> None:
    """Row i of the collider table is of the prim `shapes[which[i]]`."""
    pairs = _read_pairs(tree, shapes)
    laws = np.full(len(shapes), None, object)
    for number, node in enumerate(shapes):
        if node in pairs or _is_geom(node) or (node.collision and _is_geom(node.collision)):
            laws[number] = _geom_law(node, materials[number], pairs.get(node, ()))
    table["law"] = laws[which]
    moves = np.array([law is not None and any(law.surface_velocity) for law in laws], bool)
    for row in np.flatnonzero(moves[which]):
        law, turn = table["law"][row], -table["axis"][row]
        linear, angular = (np.roll(part, turn) for part in np.reshape(law.surface_velocity, (2, 3)))
        linear += np.cross(angular, table["center"][row])
        table["law"][row] = law._replace(surface_velocity=(*linear.tolist(), *angular.tolist()))


def _is_geom(node: Node) -> bool:
    return "MjcCollisionAPI" in node.schemas or not _NAMES.isdisjoint(node.authored)


def _geom_law(node: Node, materials: Materials, pairs: Sequence[tuple[str, ContactLaw]]) -> ContactLaw:
    (node.collision or node).roles |= Role.GEOM
    material, law = materials[node], _common_law(node)
    # A converter that also authors PhysX's or Newton's offsets gives the same margin and gap there.
    has_margin = node.setting(attributes.REST_OFFSET) != -math.inf or node.setting(attributes.CONTACT_MARGIN)
    has_gap = node.setting(attributes.CONTACT_GAP) != -math.inf
    spin = map(math.radians, node.setting(attributes.GEOM_SURFACE_SPIN))
    return law._replace(
        priority=node.setting(attributes.PRIORITY),
        friction=material.geom_friction,
        loaded_friction=material.dynamic_friction,
        friction_mode=material.friction_mode if material.has_friction_mode else CombineMode.MAX,
        solmix=node.setting(attributes.SOLMIX),
        margin=0.0 if has_margin else law.margin,
        gap=0.0 if has_gap else law.gap,
        inverse_weight=node.setting(attributes.INVERSE_WEIGHT),
        surface_velocity=(*node.setting(attributes.GEOM_SURFACE_VELOCITY), *spin),
        path=node.path if pairs else "",
        pairs=tuple(pairs),
    )


def _common_law(node: Node) -> ContactLaw:
    """What both a geom and a pair have."""
    node.roles |= Role.GEOM
    dimension, solref = node.setting(attributes.CONDIM), node.setting(attributes.SOLREF)
    if dimension not in _DIMENSIONS:
        raise PhysXValueError(f"{node.path}: {attributes.CONDIM.name} must be 1, 3, 4 or 6, not {dimension}")
    return ContactLaw(
        dimension=dimension,
        # MuJoCo too takes its default for a time constant with a damping, or a stiffness with a damping ratio.
        solref=solref if (solref[0] > 0) == (solref[1] > 0) else attributes.SOLREF.default,
        solimp=node.setting(attributes.SOLIMP),
        margin=node.setting(attributes.MJC_MARGIN),
        gap=node.setting(attributes.MJC_GAP),
        least_time=node.setting(attributes.LEAST_TIME_CONSTANT),
        pyramid_ratio=node.setting(attributes.PYRAMID_RATIO),
    )


def _read_pairs(tree: Tree, shapes: Sequence[Node]) -> dict[Node, list[tuple[str, ContactLaw]]]:
    """For each shape in an explicit pair, its partners' paths and the pairs' laws."""
    pairs = defaultdict(list)
    prims = [node for node in tree.nodes if attributes.PAIR_COLLIDERS.name in node.authored]
    by_path = {shape.path: shape for shape in shapes} if prims else {}
    for node in prims:
        node.roles |= Role.PAIR
        paths = node[attributes.PAIR_COLLIDERS]
        law = _common_law(node)._replace(friction=node[attributes.PAIR_FRICTION])
        if len(paths) == 2 and all(path in by_path for path in paths):
            for own, other in (paths, paths[::-1]):
                pairs[by_path[own]].append((other, law))
        elif len(paths) != 2 or not all(map(tree.stage.GetPrimAtPath, paths)):  # one may just be switched off
            tree.warn(node, f"{attributes.PAIR_COLLIDERS.name} must name two colliders, so the pair is left out")
    return dict(pairs)
