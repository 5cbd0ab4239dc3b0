"""Collision groups and filtered pairs."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
from pxr import Usd, UsdPhysics

from ovphysx.geometry.arrays import Indices, Mask, distinct_rows, runs, starts_of
from ovphysx.groups import GroupTable, table_of_sets
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Attribute
from ovphysx.usd.stage.frames import Frames
from ovphysx.usd.stage.tree import SHAPE_TYPES, Node, Tree


class Filters:
    """Says which rows of the collider table may not touch. Row i is of the prim `shapes[which[i]]` in `frame[i]`."""

    def __init__(
        self,
        tree: Tree,
        frames: Frames,
        shapes: Sequence[Node],
        which: Indices,
        frame: Indices,
        links: Mapping[Node, Sequence[Node]],  # of each articulation root
    ) -> None:
        self._links = links
        self._tree, self._frames, self._shapes, self._which, self._frame = tree, frames, shapes, which, frame
        self._bodies = np.array([shape.body.row if shape.body else 0 for shape in shapes], int)
        self._holders = np.array([(shape.collision or shape).row for shape in shapes], int)
        self._is_instanced = np.array([shape.prototype is not None for shape in shapes], bool)
        # Stage order puts the shapes below a prim side by side; this maps a node's row to the first of them.
        self._first = np.searchsorted([shape.row for shape in shapes], np.arange(len(tree.nodes) + 1))
        self._by_shape, self._counts = np.argsort(which, kind="stable"), np.bincount(which, minlength=len(shapes))
        self._starts = starts_of(self._counts)

        # Each filtered pair, as the shapes at its two ends. Between instances it becomes two groups, because their
        # pairs would be too many to list; but between two prims of one prototype it holds within each instance.
        self._listed: list[tuple[Indices, Indices, Node]] = []
        self._grouped: list[tuple[Indices, Indices]] = []
        for node in tree.nodes:
            for target in self._targets(node, attributes.FILTERED_PAIRS):
                ends = self._end(node, target), self._end(target, node)
                if node.prototype and node.prototype is target.prototype and node is not target:
                    self._listed.append((*ends, node.prototype))
                elif all(self._is_instanced[end].any() for end in ends):
                    self._grouped.append(ends)
                else:
                    self._listed.append((*ends, tree.nodes[0]))

    def groups(self) -> tuple[Indices, GroupTable]:
        """Each row's set of memberships, as a row of the table that says which sets collide."""
        prims = self._tree.of_type("PhysicsCollisionGroup")
        if not (prims or self._grouped):
            return np.zeros(len(self._which), np.intp), GroupTable()
        merged: dict[str | Node, int] = {}
        rows = {prim: merged.setdefault(prim[attributes.MERGE_GROUP] or prim, len(merged)) for prim in prims}
        count = len(merged) + 2 * len(self._grouped)

        members: list[tuple[int, Indices]] = []
        avoids: list[tuple[int, int]] = []
        allows: list[tuple[int, int]] = []
        inverted = np.zeros(count, bool)
        for prim, row in rows.items():
            prim.roles |= attributes.Role.GROUP
            members.append((row, self._members(prim)))
            inverts = prim[attributes.INVERT_FILTERED_GROUPS]
            inverted[row] |= inverts
            for target in self._targets(prim, attributes.FILTERED_GROUPS):
                if target in rows:
                    (allows if inverts else avoids).append((row, rows[target]))
                else:
                    self._tree.warn(prim, f"filters {target.path}, which is not a collision group")
        for row, (one, other) in zip(range(len(merged), count, 2), self._grouped, strict=True):
            members += [(row, one), (row + 1, other)]
            avoids.append((row, row + 1))

        memberships: defaultdict[int, set[int]] = defaultdict(set)
        for row, shapes in members:
            for shape in shapes.tolist():
                memberships[shape].add(row)
        sets = {frozenset[int](): 0}
        set_rows = [sets.setdefault(frozenset(memberships[shape]), len(sets)) for shape in range(len(self._shapes))]
        return np.array(set_rows, np.intp)[self._which], table_of_sets(list(sets), avoids, allows, inverted)

    def pairs(self, others: Indices) -> Indices:
        """The authored pairs of rows and some others: distinct, on different bodies, and the lower row first."""
        found = [others, *(self._pairs_within(*listed) for listed in self._listed)]
        pairs = np.sort(np.concatenate(found), axis=1)
        pairs = pairs[distinct_rows(*pairs.T)[0]]
        bodies = self._frames.body[self._frame[pairs]]
        deforms = np.array([shape.deformable is not None for shape in self._shapes], bool)[self._which[pairs]]
        apart: Mask = (bodies[:, 0] != bodies[:, 1]) | (deforms.any(axis=1) & (pairs[:, 0] != pairs[:, 1]))
        return pairs[apart]

    def anchored(self, anchor: Node) -> Indices:
        """Returns the collider rows that a joint is attached to when it names a static prim.

        A prim with bodies below it, such as the top of a converted robot, is just a place: the floor may be there too.
        """
        owners = (node for node in anchor.lineage() if attributes.Role.BODY in node.roles)
        holder = next(owners, None) or anchor.collision
        if not holder and any(node.body for node in self._tree.nodes[anchor.row : anchor.end]):
            return np.empty(0, np.intp)
        below = self._below(anchor if anchor.type in SHAPE_TYPES or not holder else holder)
        return self._rows_of(np.arange(below.start, below.stop)[self._bodies[below] == 0])

    def _end(self, node: Node, other: Node) -> Indices:
        """Returns the shapes at one end of a pair. An articulation root means all links, unless paired with one."""
        links = self._links.get(node, ())
        if not links or (node.body is node and other.body in links):
            return self._meant_by(node)
        return np.concatenate([self._meant_by(part) for part in (*links, node) if part.body or part.end > part.row + 1])

    def _pairs_within(self, one: Indices, other: Indices, scope: Node) -> Indices:
        """Each row of some shapes with each row of the others that is in the same instance of `scope`."""
        left, right = self._rows_of(one), self._rows_of(other)
        left_scopes, right_scopes = (self._frames.matching(self._frame[rows], scope.row) for rows in (left, right))
        order = np.argsort(right_scopes)
        first, end = np.searchsorted(right_scopes[order], [left_scopes, left_scopes + 1])
        pair, place = runs(end - first)
        return np.column_stack([left[pair], right[order[first[pair] + place]]])

    def _rows_of(self, shapes: Indices) -> Indices:
        shape, place = runs(self._counts[shapes])
        rows: Indices = self._by_shape[self._starts[shapes[shape]] + place]
        return rows

    def _below(self, node: Node) -> slice:
        return slice(self._first[node.row], self._first[node.end])

    def _meant_by(self, node: Node) -> Indices:
        """The shapes that one end of a filtered pair stands for. A body's do not include nested bodies'."""
        below = self._below(node)
        shapes = np.arange(below.start, below.stop)
        if node.body and node.type != "PointInstancer":
            shapes = shapes[self._bodies[below] == node.body.row]
        elif not len(shapes) and attributes.Role.COLLIDER not in node.roles:
            self._tree.warn(node, "is in a filtered pair, but has no collider below it")
        return shapes

    def _targets(self, node: Node, relationship: Attribute) -> list[Node]:
        targets = []
        for path in node[relationship]:
            if not (named := self._tree.named(path)):
                self._tree.warn(node, f"{relationship.name} names {path}, which is not in the scene")
            targets += [target for target in named if target.prototype is node.prototype] or named
        return targets

    def _members(self, group: Node) -> Indices:
        """Returns a group's shapes. It searches only below the collection's paths, as groups may be many."""
        query = UsdPhysics.CollisionGroup(group.prim).GetCollidersCollectionAPI().ComputeMembershipQuery()
        members: set[int] = set()
        if not query.UsesPathExpansionRuleMap():
            included = Usd.CollectionAPI.ComputeIncludedPaths(query, self._tree.stage, Usd.TraverseInstanceProxies())
            for node in (node for path in included for node in self._tree.named(path.pathString)):
                members.update(range(self._first[node.row], self._first[node.end]))
            return np.fromiter(members, np.intp)

        # A prototype may be kept anywhere, so a rule above it need not be above its instancer.
        rules = query.GetAsPathExpansionRuleMap().items()
        for path, _ in rules:
            members.update(
                row for row in self._instanced_from(path.pathString) if query.IsPathIncluded(self._shapes[row].path)
            )
        # The rules apply from the top down.
        named = [(node, rule) for path, rule in rules for node in self._tree.named(path.pathString)]
        for node, rule in sorted(named, key=lambda pair: pair[0].row):
            below = range(self._first[node.row], self._first[node.end])
            if rule == Usd.Tokens.explicitOnly and node.type != "PointInstancer":
                members.update(row for row in below if self._holders[row] == node.row or self._shapes[row] is node)
            elif rule == Usd.Tokens.exclude:
                members.difference_update(below)
            else:
                members.update(below)
        return np.fromiter(members, np.intp)

    @cached_property
    def _instanced_by_path(self) -> list[tuple[str, int]]:
        return sorted((f"{shape.path}/", row) for row, shape in enumerate(self._shapes) if shape.prototype)

    def _instanced_from(self, path: str) -> Iterator[int]:
        """The shapes in prototypes whose prims are at or below a path. "0" is the character after "/"."""
        first, end = (bisect_left(self._instanced_by_path, (path.rstrip("/") + last,)) for last in "/0")
        return (row for _, row in self._instanced_by_path[first:end])
