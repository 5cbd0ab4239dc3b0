"""Finds the meshes that `PhysxMeshMergeCollisionAPI` makes one collider of."""

import numpy as np
from pxr import Usd, UsdGeom

from ovphysx.description import Floats
from ovphysx.usd.stage.transforms import check_finite, read_matrix
from ovphysx.usd.stage.tree import Node, Tree

_COLLECTION = "collection:collisionmeshes"


def is_merged(node: Node) -> bool:
    return node.collision is node and "PhysxMeshMergeCollisionAPI" in node.schemas


def merged_meshes(tree: Tree, node: Node) -> list[Node]:
    """Those in its collection, or those below it if that includes nothing. A mesh on another body is left out."""
    includes, excludes = (_targets(tree, node, f"{_COLLECTION}:{name}") for name in ("includes", "excludes"))
    is_explicit = node.value(f"{_COLLECTION}:expansionRule") == Usd.Tokens.explicitOnly
    rules = dict.fromkeys(includes or [node], True) | dict.fromkeys(excludes, False)
    reached = {below for top in rules for below in ([top] if is_explicit else tree.nodes[top.row : top.end])}
    return [
        mesh
        for mesh in sorted(reached, key=lambda mesh: mesh.row)
        if mesh.type == "Mesh" and mesh.body is node.body and next(rules[a] for a in mesh.lineage() if a in rules)
    ]


def named_meshes(node: Node) -> list[str]:
    """The paths that its collection includes."""
    relationship = node.prim.GetRelationship(f"{_COLLECTION}:includes")
    return [path.pathString for path in relationship.GetForwardedTargets()] if relationship else []


def relative_matrix(cache: UsdGeom.XformCache, mesh: Node, node: Node) -> Floats:
    """For row vectors. Equal copies of a robot get equal bits, wherever they stand, and so share one shape."""
    matrix = np.eye(4)
    if node.row <= mesh.row < node.end and not cache.ComputeRelativeTransform(mesh.prim, node.prim)[1]:
        for below in mesh.lineage():
            if below is node:
                break
            matrix = matrix @ read_matrix(cache, below, in_world=False)
    else:
        matrix = read_matrix(cache, mesh) @ np.linalg.pinv(read_matrix(cache, node))
    check_finite(matrix[None], [mesh.path])
    return matrix


def _targets(tree: Tree, node: Node, name: str) -> list[Node]:
    relationship, targets = node.prim.GetRelationship(name), []
    for path in relationship.GetForwardedTargets() if relationship else ():
        named = [target for target in tree.named(path.pathString) if target.prototype is node.prototype]
        if not named:
            tree.warn(node, f"{name} names {path}, which is not in the scene")
        targets += named
    return targets
