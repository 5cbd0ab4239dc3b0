"""Collision groups and filtered pairs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pxr import Usd, UsdPhysics

from ovphysx.usd import attributes
from ovphysx.usd.attributes import Attribute
from ovphysx.usd.tree import Node, Tree

Mask = NDArray[np.bool_]
Rows = NDArray[np.int64]


class Filters:
    """Says which of some colliders, given in stage order, may not touch."""

    def __init__(self, tree: Tree, colliders: Sequence[Node]) -> None:
        self._tree = tree
        self._colliders = colliders
        self._bodies = np.array([collider.body.row if collider.body else 0 for collider in colliders], int)
        self._holders = np.array([(collider.collision or collider).row for collider in colliders], int)
        # Stage order puts the colliders below a prim side by side; this maps a node's row to the first of them.
        self._first = np.searchsorted([collider.row for collider in colliders], np.arange(len(tree.nodes) + 1))

    def groups(self) -> tuple[Rows, Mask]:
        """Each collider's set of memberships, as a row of the matrix that says which sets collide."""
        prims = self._tree.of_type("PhysicsCollisionGroup")
        if not prims:
            return np.zeros(len(self._colliders), np.int64), np.ones((1, 1), bool)
        merged: dict[str | Node, int] = {}
        rows = {prim: merged.setdefault(prim[attributes.MERGE_GROUP] or prim, len(merged)) for prim in prims}

        # An extra collider, in no group, comes first: that makes the empty set row 0.
        members = np.zeros((1 + len(self._colliders), len(merged)), bool)
        avoids, allows = np.zeros((2, len(merged), len(merged)), bool)
        inverted = np.zeros(len(merged), bool)
        for prim, row in rows.items():
            prim.roles |= attributes.Role.GROUP
            members[1:, row] |= self._members(prim)
            inverts = prim[attributes.INVERT_FILTERED_GROUPS]
            inverted[row] |= inverts
            for target in self._targets(prim, attributes.FILTERED_GROUPS):
                if target in rows:
                    (allows if inverts else avoids)[row, rows[target]] = True
                else:
                    self._tree.warn(prim, f"filters {target.path}, which is not a collision group")

        distinct: dict[bytes, int] = {}
        set_rows = np.array([distinct.setdefault(bits.tobytes(), len(distinct)) for bits in members])
        sets = members[np.unique(set_rows, return_index=True)[1]]
        refuses = _any_product(avoids, sets.T) | (inverted[:, None] & ~_any_product(allows, sets.T))  # [group, set]
        blocked = _any_product(sets, refuses)
        return set_rows[1:], ~(blocked | blocked.T)

    def pairs(self) -> Rows:
        """Distinct pairs of colliders on different bodies, the lower row first."""
        found = [np.empty((0, 2), np.int64)]
        for node in self._tree.nodes:
            for target in self._targets(node, attributes.FILTERED_PAIRS):
                found.append(np.stack(np.meshgrid(self._meant_by(node), self._meant_by(target)), -1).reshape(-1, 2))
        pairs = np.unique(np.sort(np.concatenate(found), axis=1), axis=0)
        apart: Mask = self._bodies[pairs[:, 0]] != self._bodies[pairs[:, 1]]
        return pairs[apart]

    def _below(self, node: Node) -> slice:
        return slice(self._first[node.row], self._first[node.end])

    def _meant_by(self, node: Node) -> Rows:
        """The colliders that one end of a filtered pair stands for. A body's do not include nested bodies'."""
        below = self._below(node)
        rows = np.arange(below.start, below.stop)
        if node.body:
            rows = rows[self._bodies[below] == node.body.row]
        elif not len(rows) and attributes.Role.COLLIDER not in node.roles:
            self._tree.warn(node, "is in a filtered pair, but has no collider below it")
        return rows

    def _targets(self, node: Node, relationship: Attribute) -> list[Node]:
        targets = []
        for path in node[relationship]:
            if target := self._tree.by_path.get(path):
                targets.append(target)
            else:
                self._tree.warn(node, f"{relationship.name} names {path}, which is not in the scene")
        return targets

    def _members(self, group: Node) -> Mask:
        query = UsdPhysics.CollisionGroup(group.prim).GetCollidersCollectionAPI().ComputeMembershipQuery()
        if not query.UsesPathExpansionRuleMap():
            included = Usd.CollectionAPI.ComputeIncludedPaths(query, self._tree.stage, Usd.TraverseInstanceProxies())
            paths = {path.pathString for path in included}
            return np.array([any(node.path in paths for node in shape.lineage()) for shape in self._colliders], bool)

        # Asking the query about each collider would be quadratic. Its rules apply from the top down instead.
        members = np.zeros(len(self._colliders), bool)
        for path, rule in sorted((path.pathString, rule) for path, rule in query.GetAsPathExpansionRuleMap().items()):
            if node := self._tree.by_path.get(path):
                below = self._below(node)
                if rule == Usd.Tokens.explicitOnly:
                    members[below] |= self._holders[below] == node.row
                    members[below.start : self._first[node.row + 1]] = True
                else:
                    members[below] = rule != Usd.Tokens.exclude
        return members


def _any_product(left: Mask, right: Mask) -> Mask:
    """The Boolean matrix product, through floats: NumPy's own does not use BLAS."""
    return (left.astype(np.float32) @ right.astype(np.float32)) > 0
