"""Expands each `PhysxPhysicsJointInstancer` into joints between bodies or point instances, outside any articulation.

An instance has no prim, so it gets a stand-in for its prototype's node. The rest of loading then treats it as a prim.
"""

import copy
import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ovphysx import limits
from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.geometry.arrays import Indices
from ovphysx.tensors.errors import PhysXValueError, first_few
from ovphysx.usd.joints.frames import authored_frame
from ovphysx.usd.joints.prims import JOINT_INSTANCER, Joint, Side, is_joint, read_prototype, why_unjoinable
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Attribute, Role
from ovphysx.usd.stage.frames import Frames
from ovphysx.usd.stage.instancers import read_instances
from ovphysx.usd.stage.tree import Node, Tree

_NAMED = 4  # instances in one warning


class _End(NamedTuple):
    """One side of all the joints of an instancer."""

    targets: list[Node]  # one point instancer, or plain prims; none for the world
    indices: Indices  # of its instances, or into those prims
    frames: Floats  # [n, 7]


class _Instancer(NamedTuple):
    node: Node
    prototypes: list[Joint | None]  # None for one that is left out
    kinds: Indices  # into the prototypes
    ends: list[_End]


class JointInstancers:
    """Reads and checks them before the bodies have frames, and expands them afterwards."""

    def __init__(self, tree: Tree) -> None:
        self._tree, self._instancers, total = tree, [], 0
        self._prototypes: dict[str, Joint | None] = {}  # instancers may share them
        self._instances: dict[Node, dict[int, Side]] = {}  # and point instancers too
        for node in tree.of_type(JOINT_INSTANCER):
            if node.prototype:
                tree.warn(node, "a joint instancer in a point instancer's prototype is not supported yet")
                node.is_left_out = True
                continue
            node.roles |= Role.JOINT_INSTANCER
            total += _length(node, attributes.JOINT_PROTO_INDICES)
            limits.INSTANCED_JOINTS.check(total, f"{node.path}: brings the joint instancers to")
            self._instancers.append(self._read(node))

    @property
    def prototype_count(self) -> int:
        return len(self._prototypes)

    def frame_nodes(self) -> list[Node]:
        """The prims whose frames their joints need, besides the bodies."""
        return [node for each in self._instancers for end in each.ends for node in (each.node, *end.targets)]

    def joints(self, frames: Frames) -> list[Joint]:
        return [joint for instancer in self._instancers for joint in self._expand(instancer, frames)]

    def _read(self, node: Node) -> _Instancer:
        prototypes = [self._prototype(node, path) for path in node[attributes.JOINT_PROTOTYPES]]
        kinds = node.indices(attributes.JOINT_PROTO_INDICES.name, len(prototypes), "prototypes")
        ends = []
        for side in (0, 1):
            targets = self._targets(node, attributes.INSTANCE_BODIES[side])
            own = np.reshape(
                [authored_frame(each.node, side).row() if each else poses.IDENTITY for each in prototypes], (-1, 7)
            )
            frames = poses.compose(_frames(node, side, len(kinds)), own[kinds])
            ends.append(_End(targets, _indices(node, side, targets, len(kinds)), frames))
        return _Instancer(node, prototypes, kinds, ends)

    def _prototype(self, instancer: Node, path: str) -> Joint | None:
        if path not in self._prototypes:
            tree = self._tree
            node, prim = tree.by_path.get(path), tree.stage.GetPrimAtPath(path)
            if not node and prim and prim.IsActive():  # below an `over` or a class, where the traversal does not go
                tree.nodes.append(node := Node(prim, instancer, len(tree.nodes), tree.time))
            if not (node and is_joint(node)):
                raise PhysXValueError(
                    f"{instancer.path}: its prototype {path} is {'no joint' if node else 'not in the scene'}"
                )
            self._prototypes[path] = read_prototype(tree, node)
        return self._prototypes[path]

    def _targets(self, node: Node, relationship: Attribute) -> list[Node]:
        paths, known = node[relationship], self._tree.by_path
        for path in paths:
            if path not in known:
                where = "in a point instancer's prototype" if self._tree.named(path) else "not in the scene"
                raise PhysXValueError(f"{node.path}: {relationship.name} names {path}, which is {where}")
            if known[path].type == "PointInstancer" and len(paths) > 1:
                raise PhysXValueError(
                    f"{node.path}: {relationship.name} names the point instancer {path}, so it may name nothing else"
                )
        return [known[path] for path in paths]

    def _expand(self, instancer: _Instancer, frames: Frames) -> Iterator[Joint]:
        left_out: dict[str, list[str]] = {}
        firsts, seconds = (self._sides(end, frames) for end in instancer.ends)
        local = np.stack([end.frames for end in instancer.ends], 1).tolist()
        for number, (kind, first, second) in enumerate(zip(instancer.kinds.tolist(), firsts, seconds, strict=True)):
            if not (prototype := instancer.prototypes[kind]):
                continue
            if not (first and second):
                left_out.setdefault("it holds a point instance that is inactive or not one rigid body", []).append(
                    str(number)
                )
            elif reason := why_unjoinable([first, second]):
                left_out.setdefault(reason, []).append(str(number))
            else:
                yield dataclasses.replace(
                    prototype,
                    node=_joint_node(instancer.node, prototype.node, number, local[number]),
                    sides=(first, second),
                    dofs={place: dataclasses.replace(dof) for place, dof in prototype.dofs.items()},
                    mimics=[],
                    is_excluded=True,
                )
        for reason, numbers in left_out.items():
            self._tree.warn(instancer.node, f"a joint is left out if {reason}: {first_few(numbers, _NAMED)}")

    def _sides(self, end: _End, frames: Frames) -> list[Side | None]:
        sides = dict(enumerate([Side(target, target.body) for target in end.targets] or [Side(None, None)]))
        if _is_instanced(end.targets):
            points = end.targets[0]
            if points not in self._instances:
                self._instances[points] = self._bodies_of(points, frames)
            sides = self._instances[points]
        return [sides.get(index) for index in end.indices.tolist()]

    def _bodies_of(self, points: Node, frames: Frames) -> dict[int, Side]:
        """Returns the body of each active instance that has exactly one."""
        instances, sides = read_instances(points), {}
        for kind, root in enumerate(points.prototypes):
            below = self._tree.nodes[root.row : root.end] if root else []
            bodies = [node for node in below if node.body is node and node.prototype is root]
            if len(bodies) != 1:
                continue
            for number, frame in zip(instances.of(kind).number.tolist(), frames.of(bodies)[0].tolist(), strict=True):
                body = copy.copy(bodies[0])
                body.body, body.parent, body.path, body.row = body, points, frames.path[frame], frame
                sides[number] = Side(body, body)
        return sides


def instance_rows(joints: Sequence[Joint], body_frames: Indices) -> dict[Node, int]:
    """Returns the row among the bodies of each point instance that a joint holds. Its node has its frame for a row."""
    held = [side.body for joint in joints for side in joint.sides if side.body and side.body.prototype]
    rows = {frame: row for row, frame in enumerate(body_frames.tolist())} if held else {}
    return {body: rows[body.row] for body in held}


def _joint_node(instancer: Node, prototype: Node, number: int, frames: Sequence[Sequence[float]]) -> Node:
    """Has the prototype's values, and the instancer's place in the stage."""
    node = copy.copy(prototype)
    node.prim, node.parent, node.row = instancer.prim, instancer.parent, instancer.row
    node.path, node.authored = f"{instancer.path}[{number}]", dict(prototype.authored)
    for side, frame in enumerate(frames):
        for own, array, value in (
            (attributes.LOCAL_POSITIONS, attributes.INSTANCE_POSITIONS, frame[:3]),
            (attributes.LOCAL_ROTATIONS, attributes.INSTANCE_ROTATIONS, frame[3:]),
        ):
            # A frame that nobody authored stays so, since on the world's side that means "where the body is".
            if array[side].name in instancer.authored or prototype.has(own[side]):
                node.authored[own[side].name] = tuple(value)
    return node


def _is_instanced(targets: Sequence[Node]) -> bool:
    return bool(targets) and targets[0].type == "PointInstancer"


def _length(node: Node, attribute: Attribute) -> int:
    """An array's length, without converting it. Any other value is refused when it is read."""
    value = node.authored.get(attribute.name, ())
    return len(value) if hasattr(value, "__len__") else 0


def _check_length(node: Node, attribute: Attribute, length: int, count: int) -> None:
    if length != count:
        raise PhysXValueError(
            f"{node.path}: there are {count} {attributes.JOINT_PROTO_INDICES.name}, but {length} {attribute.name}"
        )


def _indices(node: Node, side: int, targets: Sequence[Node], count: int) -> Indices:
    attribute, relationship = attributes.INSTANCE_INDICES[side], attributes.INSTANCE_BODIES[side]
    if _is_instanced(targets):
        size = len(targets[0].integers("protoIndices"))
        indices = node.indices(attribute.name, size, f"instances in {targets[0].path}")
    elif not len(indices := node.indices(attribute.name, len(targets), f"prims in {relationship.name}")):
        if len(targets) <= 1:
            return np.zeros(count, np.intp)
        _check_length(node, relationship, len(targets), count)
        return np.arange(count)
    _check_length(node, attribute, len(indices), count)
    return indices


def _frames(node: Node, side: int, count: int) -> Floats:
    frames = np.tile(poses.IDENTITY, (count, 1))
    positions, rotations = attributes.INSTANCE_POSITIONS[side], attributes.INSTANCE_ROTATIONS[side]
    for attribute, columns in ((positions, frames[:, :3]), (rotations, frames[:, 3:])):
        if len(values := node.vectors(attribute.name, columns.shape[1])):
            _check_length(node, attribute, len(values), count)
            columns[:] = values
    lengths = np.linalg.norm(frames[:, 3:], axis=1, keepdims=True)
    if not lengths.all():
        raise PhysXValueError(f"{node.path}: {rotations.name} is all zero for instance {lengths.argmin()}")
    frames[:, 3:] /= lengths
    return frames
