"""Attachment prims, which tie points of a deformable to a body, to the world or to another deformable."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ovphysx.deformables import Attachment, Floats
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.deformables.meshes import Geometry, read_array
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Role
from ovphysx.usd.stage.frames import Frames
from ovphysx.usd.stage.tree import Node, Tree

ATTACHMENT_TYPE = re.compile(r"PhysicsAttachment|OmniPhysics(Vtx|Tri|Tet)(Vtx|Tri|Tet|Xform)Attachment")
_SITES = {"point": 1, "segment": 2, "face": 3, "tetrahedron": 4, "xform": 0}  # and their corners
_OMNI_SITES = {"Vtx": "point", "Tri": "face", "Tet": "tetrahedron", "Xform": "xform"}
_MOST_NODES = 5
_ON_A_NODE = 1e-5  # a smaller weight is rounding

Site = tuple[tuple[int, ...], tuple[float, ...]]  # nodes and their weights


class Ties(NamedTuple):
    """Of one deformable."""

    attachments: list[Attachment]
    pins: dict[int, Floats]  # the nodes' targets, in the world


def frame_nodes(tree: Tree) -> list[Node]:
    return [target for node in _prims(tree) for side in (0, 1) if (target := _source(tree, node, side))]


def _prims(tree: Tree) -> list[Node]:
    return [node for node in tree.by_path.values() if ATTACHMENT_TYPE.fullmatch(node.type)]


def _source(tree: Tree, node: Node, side: int) -> Node | None:
    targets = [path for each in attributes.ATTACHED[side].source for path in node[each]]
    if targets and targets[0] not in tree.by_path and tree.stage.GetPrimAtPath(targets[0]):
        return None
    return tree.by_path.get(targets[0]) if targets else tree.nodes[0]


def read_ties(tree: Tree, frames: Frames, geometries: Mapping[Node, Geometry]) -> dict[Node, Ties]:
    ties = {node: Ties([], {}) for node in geometries}
    named = {name: node for node in geometries for name in (node.deformable, node)}
    for prim in _prims(tree):
        prim.roles |= Role.DEFORMABLE
        sources = [_source(tree, prim, side) for side in (0, 1)]
        if (
            False in [prim[each] for each in attributes.ATTACHMENT_ENABLED]
            or None in sources
            or sources[0] not in named
        ):
            if all(prim[each] for each in attributes.ATTACHMENT_ENABLED):
                tree.warn(
                    prim, "its first source is no deformable, or its second is not in the scene, so it is left out"
                )
            prim.is_left_out = True
            continue
        node, other = named[sources[0]], sources[1]
        assert other
        kinds = _kinds(prim)
        sites = _sites(prim, 0, kinds[0], geometries[node])
        if kinds[1] == "xform":
            _tie_to_frame(prim, frames, node, geometries[node], sites, other, ties[node])
            continue
        if other not in named:
            raise PhysXValueError(f"{prim.path}: its second source {other.path} is no deformable")
        others = _sites(prim, 1, kinds[1], geometries[named[other]])
        if len(others) != len(sites):
            raise PhysXValueError(
                f"{prim.path}: has {len(sites):,} points on one side, and {len(others):,} on the other"
            )
        if any(len(a[0]) + len(b[0]) > _MOST_NODES for a, b in zip(sites, others, strict=True)):
            raise PhysXValueError(f"{prim.path}: a point may tie at most {_MOST_NODES} nodes: put one side on a node")
        ties[node].attachments.extend(
            Attachment(*a, named[other].path, (0, 0, 0), *b) for a, b in zip(sites, others, strict=True)
        )
    return ties


def _kinds(prim: Node) -> list[str]:
    found = ATTACHMENT_TYPE.fullmatch(prim.type)
    if found and found[1]:
        return [_OMNI_SITES[name] for name in found.groups()]
    allowed = [name for name in _SITES if name != "xform"], list(_SITES)
    return [prim.choice(attributes.ATTACHED[side].kind, allowed[side]) for side in (0, 1)]


def _sites(prim: Node, side: int, kind: str, geometry: Geometry) -> list[Site]:
    """Coordinates are the weights of an element's corners but its last."""
    own, corners = attributes.ATTACHED[side], _SITES[kind]
    items = np.arange(len(geometry.authored_points))[:, None] if corners == 1 else geometry.authored_elements
    indices = read_array(prim, own.indices, None).astype(np.intp)
    if items.shape[1] != corners or (geometry.is_filled and corners > 1):
        raise PhysXValueError(f"{prim.path}: its source {side} has no {kind} to attach")
    if len(stray := indices[(indices < 0) | (indices >= len(items))]):
        raise PhysXValueError(f"{prim.path}: names {kind} {stray[0]}, but its source {side} has {len(items):,}")
    if geometry.is_filled:
        return [_embedded(geometry, point) for point in geometry.authored_points[indices]]
    coordinates = read_array(prim, own.coordinates)[:, : corners - 1] if corners > 1 else np.zeros((len(indices), 0))
    if len(coordinates) != len(indices):
        raise PhysXValueError(
            f"{prim.path}: has {len(indices):,} indices on side {side}, but {len(coordinates):,} coordinates"
        )
    return list(map(_site, items[indices], np.column_stack([coordinates, 1 - coordinates.sum(axis=1)])))


def _site(nodes: np.ndarray, weights: Floats) -> Site:
    counts = np.abs(weights) > _ON_A_NODE
    return tuple(nodes[counts].tolist()), tuple((weights[counts] / weights[counts].sum()).tolist())


def _embedded(geometry: Geometry, point: Floats) -> Site:
    """In the tetrahedron that it is least outside of, among those round the nearest node."""
    nearest = np.linalg.norm(geometry.points - point, axis=1).argmin()
    elements = geometry.elements[(geometry.elements == nearest).any(axis=1)]
    corners = np.concatenate([geometry.points[elements] - point, np.ones((len(elements), 4, 1))], axis=2)
    weights = np.linalg.inv(corners)[:, 3]
    best = weights.min(axis=1).argmax()
    return _site(elements[best], weights[best])


def _tie_to_frame(
    prim: Node, frames: Frames, node: Node, geometry: Geometry, sites: list[Site], frame: Node, ties: Ties
) -> None:
    """Without positions, the points are held where they are. A node that is tied to the world is pinned."""
    local = read_array(prim, attributes.ATTACHED_POSITIONS)
    if len(local) not in (0, len(sites)):
        raise PhysXValueError(f"{prim.path}: has {len(sites):,} points, but {len(local):,} positions")
    places = frames.position[frame.row] + local @ (frames.rotation[frame.row] @ frames.stretch[frame.row]).T
    if not len(local):
        own = np.reshape([np.dot(weights, geometry.points[list(nodes)]) for nodes, weights in sites], (-1, 3))
        places = frames.position[node.row] + own @ frames.rotation[node.row].T
    holder = (frame.body or node).row
    for site, place in zip(sites, places, strict=True):
        if frame.body or len(site[0]) > 1:
            point = (place - frames.position[holder]) @ frames.rotation[holder]
            ties.attachments.append(Attachment(*site, frame.body.path if frame.body else "", tuple(point.tolist())))
        else:
            ties.pins[site[0][0]] = place
