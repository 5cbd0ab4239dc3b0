"""Turns the time samples that move kinematic bodies into poses, and names those that move nothing."""

from collections.abc import Callable, Sequence

import numpy as np
from pxr import UsdGeom

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices, Mask, dots
from ovphysx.geometry.poses import angles_between, quaternions_of
from ovphysx.usd.stage.frames import Frames, check_finite, factor, read_matrix, with_ancestors
from ovphysx.usd.stage.scene import Units
from ovphysx.usd.stage.tree import Node, Tree

# How far a blend of two poses may stray from what USD has between them:
_DISTANCE = 1e-4  # m
_ANGLE = 2e-5  # rad
# Where that is checked. These shares are irrational, so that no number of whole turns looks like standing still.
_PROBES = (0.5 - 12**-0.5, (5**0.5 - 1) / 2)
_SHORTEST = 1e-3  # s: no shorter interval is halved, as a jump would be for ever
_MOST_ADDED = 20_000  # poses of one body, beyond its authored times
_SAME_SCALE = 1e-3  # as a share


def read_animations(
    tree: Tree, bodies: Sequence[Node], shapes: Sequence[Node], frames: Frames, units: Units
) -> tuple[Indices, tuple[Floats, ...]]:
    """For each frame an index into the animations, or -1; and the animations."""
    movers = _movers(with_ancestors([*bodies, *shapes]))
    for shape in shapes:
        if not set(movers[shape]).issubset(movers[shape.body] if shape.body else ()):
            tree.warn(shape, "time samples move only kinematic bodies; this collider stays as it is at the start time")

    numbers = np.full(len(frames.node), -1)
    animations: list[Floats] = []
    for body in filter(movers.get, bodies):
        if body.is_dynamic():
            tree.warn(body, "time samples move only kinematic bodies; this one takes its pose at the start time")
        elif body.prototype:
            tree.warn(body, "time samples do not move instances; they stay as they are at the start time")
        elif (animation := _sample(tree, body, movers[body], frames, units)) is not None:
            numbers[body.row] = len(animations)
            animations.append(animation)
    return numbers, tuple(animations)


def _movers(nodes: Sequence[Node]) -> dict[Node, tuple[Node, ...]]:
    """Returns, for each node, the prims at or above it whose time samples move it. Parents must come first."""
    movers: dict[Node, tuple[Node, ...]] = {}
    for node in nodes:
        xformable = UsdGeom.Xformable(node.prim)
        above = movers[node.parent] if node.parent and not (xformable and xformable.GetResetXformStack()) else ()
        movers[node] = (node, *above) if xformable and xformable.TransformMightBeTimeVarying() else above
    return movers


def _sample(tree: Tree, body: Node, movers: Sequence[Node], frames: Frames, units: Units) -> Floats | None:
    """Returns the body's keyframes, or None if it stands still from the start time on."""
    start, rate = tree.time.GetValue(), tree.stage.GetTimeCodesPerSecond()
    position, rotation, stretch = frames.position[body.row], frames.rotation[body.row], frames.stretch[body.row]
    mirror = np.where(stretch.diagonal() < 0, -1.0, 1.0)  # undone first, or `factor` might choose another axis for it

    def poses_at(seconds: Floats) -> Floats:
        matrices = np.array([read_matrix(UsdGeom.XformCache(start + time * rate), body) for time in seconds.tolist()])
        check_finite(matrices, [body.path] * len(matrices))
        rotations, stretches, _ = factor(matrices[:, :3, :3].swapaxes(1, 2) * mirror)
        if np.abs(stretches * mirror - stretch).max() > _SAME_SCALE * np.abs(stretch).max():
            tree.warn(body, "its scale changes with time; its shapes keep the size that they have at the start")
        moves = (matrices[:, 3, :3] - position) @ rotation
        return np.column_stack([seconds, moves, quaternions_of(rotation.T @ rotations)])

    seconds = (np.array([time for mover in movers for time in _key_times(mover)]) - start) / rate
    poses, is_complete = _refine(poses_at(np.union1d(0.0, seconds[seconds > 0])), poses_at, units.length(_DISTANCE))
    if not is_complete:
        tree.warn(body, f"its motion needs over {_MOST_ADDED} poses between its time samples, and is played roughly")
    poses[0, 1:] = 0, 0, 0, 0, 0, 0, 1
    poses[1:, 4:] *= np.cumprod(np.where(dots(poses[1:, 4:], poses[:-1, 4:]) < 0, -1, 1))[:, None]
    return None if np.allclose(poses[:, 1:], poses[0, 1:], rtol=0, atol=1e-12) else poses


def _key_times(mover: Node) -> list[float]:
    xformable = UsdGeom.Xformable(mover.prim)
    splines = (op.GetAttr().GetSpline() for op in xformable.GetOrderedXformOps() if op.GetAttr().HasSpline())
    return [*xformable.GetTimeSamples(), *(time for spline in splines for time in spline.GetKnots())]


def _refine(poses: Floats, poses_at: Callable[[Floats], Floats], distance: float) -> tuple[Floats, bool]:
    """Bisects each interval until interpolation is accurate. Also returns whether the limit on poses sufficed."""
    found, added = [poses], 0
    before, after = poses[:-1], poses[1:]
    while len(before):
        wrong = np.any([_strays(before, after, share, poses_at, distance) for share in _PROBES], axis=0)
        wrong &= after[:, 0] - before[:, 0] > _SHORTEST
        added += int(wrong.sum())
        if not wrong.any() or added > _MOST_ADDED:
            break
        found.append(middle := poses_at((before[wrong, 0] + after[wrong, 0]) / 2))
        before, after = np.vstack([before[wrong], middle]), np.vstack([middle, after[wrong]])
    poses = np.vstack(found)
    return poses[poses[:, 0].argsort()], added <= _MOST_ADDED


def _strays(before: Floats, after: Floats, share: float, poses_at: Callable[[Floats], Floats], distance: float) -> Mask:
    after = after.copy()
    after[dots(before[:, 4:], after[:, 4:]) < 0, 4:] *= -1
    blend = before + share * (after - before)
    true = poses_at(blend[:, 0])
    angles = angles_between(blend[:, 4:], true[:, 4:])
    strays: Mask = (np.linalg.norm(blend[:, 1:4] - true[:, 1:4], axis=1) > distance) | (angles > _ANGLE)
    return strays
