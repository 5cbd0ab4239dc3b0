"""Puts each joint's frames into those of its bodies, or into the world, with scales and mirrors baked in."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ovphysx.geometry.poses import NO_ROTATION, Pose, Quaternion, Vector, quaternions_of
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.joints.kinematics import Tolerance, chain_motion, steps
from ovphysx.usd.joints.prims import WORLD, Joint
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.frames import Frames
from ovphysx.usd.stage.tree import Node, Tree

_HALF_TURNS: tuple[Quaternion, ...] = (NO_ROTATION, (1.0, 0.0, 0.0, 0.0), (0.0, 1.0, 0.0, 0.0), (0.0, 0.0, 1.0, 0.0))


class _Place(NamedTuple):
    """A prim's transform to the world."""

    pose: Pose
    stretch: list[list[float]]
    flip: Quaternion | None  # for a mirrored prim, the mirror times -1, which is a rotation

    def scale(self, frame: Pose) -> Pose:
        x, y, z = frame.position
        i, j, k = (a * x + b * y + c * z for a, b, c in self.stretch)
        return Pose((i, j, k), self.flip).rotated(frame.rotation) if self.flip else Pose((i, j, k), frame.rotation)


def frame_nodes(joints: Sequence[Joint]) -> list[Node]:
    """The prims whose frames `place_joints` needs."""
    return [side.target or joint.node for joint in joints for side in joint.sides]


def place_joints(
    tree: Tree, joints: Sequence[Joint], frames: Frames, body_rows: Mapping[Node, int], tolerance: Tolerance
) -> None:
    placer = _Placer(tree, frames, tolerance)
    for joint in joints:
        first, second = (body_rows[side.body] if side.body else WORLD for side in joint.sides)
        joint.bodies = first, second
        placer.place(joint)


class _Placer:
    def __init__(self, tree: Tree, frames: Frames, tolerance: Tolerance) -> None:
        self._tree, self._frames, self._tolerance = tree, frames, tolerance
        self._poses = np.hstack([frames.position, quaternions_of(frames.rotation)])
        self._place = functools.cache(self._find_place)

    def place(self, joint: Joint) -> None:
        authored = [authored_frame(joint.node, side) for side in (0, 1)]
        if WORLD not in joint.bodies:
            self._frame(joint, [side.target or joint.node for side in joint.sides], authored)
            return
        fixed = joint.bodies.index(WORLD)
        anchor, held = joint.sides[fixed].target, joint.sides[1 - fixed].target or joint.node
        readings = [[space, held][:: -1 if fixed else 1] for space in ([anchor] if anchor else _spaces(joint, held))]
        for fits in (self._meets, self._tolerance.holds):
            for targets in readings:
                if fits(joint, *self._frame(joint, targets, authored)):
                    return

        in_world = self._frame(joint, readings[0], authored)
        is_authored = any(map(joint.node.has, (attributes.LOCAL_POSITIONS[fixed], attributes.LOCAL_ROTATIONS[fixed])))
        is_blank = not is_authored if joint.dofs else self._tolerance.coincide(authored[fixed], Pose())
        if is_blank and not (anchor and anchor.collision):
            here = in_world[1 - fixed]
            joint.frames = (joint.frames[0], here) if fixed else (here, joint.frames[1])
            if joint.dofs:
                self._tree.warn(joint.node, "has no frame on the side of the world; it is anchored where its body is")

    def _meets(self, joint: Joint, first: Pose, second: Pose) -> bool:
        """Returns whether a joint's frames agree with zero coordinates or its state. A distance joint never does."""
        return joint.distance is None and (
            self._tolerance.coincide(first, second)
            or self._tolerance.coincide(first @ chain_motion(steps(joint, False), lambda dof: dof.position), second)
        )

    def _frame(self, joint: Joint, targets: Sequence[Node], authored: Sequence[Pose]) -> list[Pose]:
        """Sets the joint's frames from those in two prims, and returns them in the world."""
        places = [self._place(target) for target in targets]
        local = [place.scale(frame) for place, frame in zip(places, authored, strict=True)]
        mirrored = [place.flip is not None for place in places]
        joint.slide_sign = -1.0 if all(mirrored) else 1.0
        if mirrored[0] != mirrored[1]:
            # A left-handed frame cannot meet a right-handed one. Reverse the axes that bring the two closest.
            odd = mirrored.index(True)
            between = (places[odd].pose @ local[odd]).inverse() @ places[1 - odd].pose @ local[1 - odd]
            best = max(_HALF_TURNS, key=lambda turn: abs(np.dot(turn, between.rotation)))
            local[odd] = local[odd] @ Pose(rotation=best)

        in_world = [place.pose @ frame for place, frame in zip(places, local, strict=True)]
        for side, (target, (_, body)) in enumerate(zip(targets, joint.sides, strict=True)):
            if body is not target:
                local[side] = self._place(body).pose.inverse() @ in_world[side] if body else in_world[side]
        joint.frames = local[0], local[1]
        return in_world

    def _find_place(self, node: Node) -> _Place:
        stretch = self._frames.stretch[node.row].tolist()
        mirrors = [axis for axis in range(3) if stretch[axis][axis] < 0]
        flip = _HALF_TURNS[1 + mirrors[0] if len(mirrors) == 1 else 0] if mirrors else None
        return _Place(Pose.of(self._poses[node.row].tolist()), stretch, flip)


def authored_frame(node: Node, side: int) -> Pose:
    position: Vector = node[attributes.LOCAL_POSITIONS[side]]
    x, y, z, w = node[attributes.LOCAL_ROTATIONS[side]]
    if not (length := math.hypot(x, y, z, w)):
        raise PhysXValueError(f"{node.path}: {attributes.LOCAL_ROTATIONS[side].name} must be a rotation, not all zero")
    return Pose(position, (x / length, y / length, z / length, w / length))


def _spaces(joint: Joint, held: Node) -> list[Node]:
    """The prims that an empty side may stand for, the likeliest first.

    The schema says the world. But a robot that was authored at the origin is then moved by a prim above it, and its
    joint to the world is meant to come along.
    """
    above = {node for start in (joint.node, held) for node in start.lineage() if not node.body} - {joint.node}
    asset = _asset_root(joint.node)
    return sorted(above, key=lambda node: (node is not asset, node.row))


def _asset_root(node: Node) -> Node | None:
    """The prim whose reference brought this one into the stage, if any did."""
    source = node.prim.GetPrimStack()[-1].path.StripAllVariantSelections().pathString
    if source == node.prim.GetPath().pathString:  # an instanced joint's own path is no prim's
        return None
    for name in source.split("/")[:1:-1]:
        if not node.parent or node.prim.GetName() != name:
            break
        node = node.parent
    return node
