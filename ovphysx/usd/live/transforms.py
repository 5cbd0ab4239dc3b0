"""Writes bodies' poses into their own transform ops. Matrices here are for column vectors."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from pxr import Gf, Sdf, UsdGeom, Vt

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Mask
from ovphysx.geometry.poses import euler_degrees, matrices_of, quaternions_of
from ovphysx.usd.live.overrides import Override, Overrides
from ovphysx.usd.stage.frames import Frames
from ovphysx.usd.stage.tree import Node, Tree

_Op, _Types = UsdGeom.XformOp, Sdf.ValueTypeNames
_EULER = {getattr(_Op, f"TypeRotate{axes}"): axes for axes in ("XYZ", "XZY", "YXZ", "YZX", "ZXY", "ZYX")}
_ADDED = {"translate": _Types.Double3, "orient": _Types.Quatd, "transform": _Types.Matrix4d}
_UNIFORM = 1e-9  # how far from a multiple of a rotation a parent may be
_SINGULAR = 1e-12  # of a matrix's greatest singular value


def rigid_matrices(poses: Floats) -> Floats:
    matrices = np.tile(np.eye(4), (len(poses), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = matrices_of(poses[:, 3:]), poses[:, :3]
    return matrices


def rigid_frames(frames: Frames, rows: Any) -> Floats:
    """Returns the matrices of these frames, without their scale."""
    matrices = np.tile(np.eye(4), (len(rows), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = frames.rotation[rows], frames.position[rows]
    return matrices


class Spaces:
    """Some prims' transforms to the world, as the bodies that carry them move. None stands for the world itself."""

    def __init__(self, tree: Tree, nodes: Sequence[Node | None], rows: Mapping[Node, int], frames: Frames) -> None:
        cache = UsdGeom.XformCache(tree.time)
        bodies = [_parent_body(cache, node, rows) for node in nodes]
        self.parent_bodies = np.array([rows[body] if body else -1 for body in bodies], np.intp)
        matrices = [cache.GetLocalToWorldTransform(node.prim) if node else np.eye(4) for node in nodes]
        self.authored: Floats = np.reshape(np.array(matrices), (-1, 4, 4)).swapaxes(1, 2)
        self._on_body = np.flatnonzero(self.parent_bodies >= 0)
        at_start = rigid_frames(frames, [body.row for body in bodies if body])
        self._to_body = np.linalg.inv(at_start) @ self.authored[self._on_body]
        self._inverse, self._from_body = np.linalg.pinv(self.authored), np.linalg.pinv(self._to_body)

    def from_world(self, poses: Floats) -> Floats:
        inverse = self._inverse.copy()
        parent_bodies = rigid_matrices(poses[self.parent_bodies[self._on_body]])
        inverse[self._on_body] = self._from_body @ np.linalg.inv(parent_bodies)
        return np.asarray(inverse, float)


class Transforms:
    """A pose goes into the prim's leading translation and its rotation op, which are added if it has none.

    Below a parent that is scaled unevenly no rotation can express it, and a matrix op comes before the others.
    """

    def __init__(
        self, tree: Tree, bodies: Sequence[Node], rows: Mapping[Node, int], frames: Frames, overrides: Overrides
    ) -> None:
        self._rows = np.array([rows[body] for body in bodies], np.intp)
        parents = [None if UsdGeom.Xformable(body.prim).GetResetXformStack() else body.parent for body in bodies]
        self._parents = Spaces(tree, parents, rows, frames)
        even = is_uniform(self._parents.authored).tolist()
        self._stacks = [_Stack(body, tree, each, overrides) for body, each in zip(bodies, even, strict=True)]
        self.overrides = [override for stack in self._stacks for override in stack.overrides]

        # The ops that we write make a `head`, so that parent @ head @ tail stays fixed in the body's pose.
        heads = np.reshape([stack.head for stack in self._stacks], (-1, 4, 4))
        at_start = rigid_frames(frames, [body.row for body in bodies])
        self._head_in_body = np.linalg.inv(at_start) @ self._parents.authored @ heads
        self._pivots = np.reshape([stack.pivot for stack in self._stacks], (-1, 3))

    def write(self, poses: Floats, changed: Mask) -> None:
        due = np.flatnonzero(changed[self._rows] | np.append(changed, False)[self._parents.parent_bodies])
        heads = self._parents.from_world(poses)[due] @ rigid_matrices(poses[self._rows[due]]) @ self._head_in_body[due]
        positions, quaternions = heads[:, :3, 3] - self._pivots[due], quaternions_of(heads[:, :3, :3])
        for row, head, position, quaternion in zip(
            due.tolist(), heads, positions.tolist(), quaternions.tolist(), strict=True
        ):
            self._stacks[row].write(head, position, quaternion)


def is_uniform(matrices: Floats) -> Mask:
    factors = np.linalg.svdvals(matrices[:, :3, :3])
    return np.asarray(np.ptp(factors, axis=1) <= _UNIFORM * factors.max(axis=1))


def is_singular(matrices: Floats) -> Mask:
    factors = np.linalg.svdvals(matrices[:, :3, :3])
    return np.asarray(factors.min(axis=1) <= _SINGULAR * factors.max(axis=1))


class _Stack:
    """The xformOp stack of one prim."""

    def __init__(self, body: Node, tree: Tree, has_uniform_parent: bool, overrides: Overrides) -> None:
        xformable = UsdGeom.Xformable(body.prim)
        ops = xformable.GetOrderedXformOps()
        names = [op.GetOpName() for op in ops]

        def own(index: int, *kinds: Any) -> bool:
            """Tests whether we can write an op: it is not a pivot, which is used twice, and not of half precision."""
            if index >= len(ops) or ops[index].GetOpType() not in kinds or ops[index].IsInverseOp():
                return False
            return f"!invert!{names[index]}" not in names and ops[index].GetPrecision() != _Op.PrecisionHalf

        def unused(kind: str) -> str:
            name = f"xformOp:{kind}"
            while name in names or body.prim.GetAttribute(name).HasAuthoredValue():
                name += ":simulated"
            return name

        def product(factors: Sequence[Any]) -> Floats:
            matrix = Gf.Matrix4d(1)
            for op in factors:
                matrix = op.GetOpTransform(tree.time) * matrix
            return np.array(matrix).T

        order, self.pivot, self._axes = list(names), np.zeros(3), ""
        if own(0, _Op.TypeTransform) or not has_uniform_parent:
            self.head = product(ops[: own(0, _Op.TypeTransform)])
            if not own(0, _Op.TypeTransform):
                order.insert(0, unused("transform"))
            written = {order[0]: "transform"}
        else:
            turn = next((index for index, op in enumerate(ops) if op.GetOpType() != _Op.TypeTranslate), len(ops))
            moves, turns = own(0, _Op.TypeTranslate), own(turn, _Op.TypeOrient, *_EULER)
            self.head, self.pivot = product(ops[: turn + turns]), product(ops[moves:turn])[:3, 3]
            if turns:
                self._axes = _EULER.get(ops[turn].GetOpType(), "")
            else:
                order.insert(turn, unused("orient"))
            if not moves:
                order.insert(0, unused("translate"))
            written = {order[0]: "translate", order[turn + (not moves)]: "orient"}

        others = [op.GetName() for op in ops if op.GetOpType() != _Op.TypeScale and op.GetName() not in written]
        related = ["xformOpOrder", *others]
        self.overrides = [overrides.claim(body.prim, name, _ADDED[kind], related) for name, kind in written.items()]
        self._ops = [(override, _maker(body, override, _ADDED[written[override.name]])) for override in self.overrides]
        if order != names:
            listing = overrides.claim(body.prim, "xformOpOrder", _Types.TokenArray, others)
            listing.written = Vt.TokenArray(["!resetXformStack!"] * xformable.GetResetXformStack() + order)
            self.overrides.append(listing)

    def write(self, head: Floats, position: list[float], quaternion: list[float]) -> None:
        first, make_first = self._ops[0]
        if len(self._ops) == 1:
            return first.set(make_first(*head.T.ravel().tolist()))
        first.set(make_first(*position))
        turn, make_turn = self._ops[1]
        x, y, z, w = quaternion
        turn.set(make_turn(*euler_degrees(head, self._axes)) if self._axes else make_turn(w, x, y, z))


def _maker(body: Node, override: Override, added: Sdf.ValueTypeName) -> Callable[..., Any]:
    """Returns the Gf type of an op's value, so that the op keeps the precision that it was authored with."""
    maker: Callable[..., Any] = (body.prim.GetAttribute(override.name).GetTypeName() or added).type.pythonClass
    return maker


def _parent_body(cache: UsdGeom.XformCache, node: Node | None, rows: Mapping[Node, int]) -> Node | None:
    """The nearest body at or above a prim, as far as USD hands transforms down."""
    for above in node.lineage() if node and any(each in rows for each in node.lineage()) else ():
        if above in rows:
            return above
        if cache.GetLocalTransformation(above.prim)[1]:
            break
    return None
