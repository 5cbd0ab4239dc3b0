"""Reads surface velocities: straight, turning, and along a curve."""

from collections.abc import Sequence

import numpy as np
from pxr import UsdGeom

from ovphysx.description import Floats, Table
from ovphysx.geometry.arrays import distinct_rows
from ovphysx.geometry.curves import BASES, WRAPS, sample_cubic
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.frames import Frames
from ovphysx.usd.stage.transforms import check_finite, read_matrix, rotate
from ovphysx.usd.stage.tree import Node, Tree


def fill_surface_velocities(table: Table, tree: Tree, bodies: Sequence[Node], frames: Frames) -> None:
    """Runs after the animations are known."""
    frame, which = frames.of(bodies)
    authored = np.array([_surface_velocity(body) for body in bodies]).reshape(-1, 6)[which]
    linear, angular = authored[:, :3], np.radians(authored[:, 3:])
    is_local = np.array([body[attributes.SURFACE_IS_LOCAL] for body in bodies], bool)[which]
    inverse = frames.rotation[frame].swapaxes(1, 2)
    table["surface_velocity"] = np.where(
        is_local[:, None],
        np.hstack([rotate(frames.stretch[frame], linear), angular]),  # scaled with the prim, as PhysX does
        np.hstack([rotate(inverse, linear), rotate(inverse, angular)]),
    )
    may_turn = ~table["kinematic"] | (table["animation"] >= 0)
    for row in np.unique(which[may_turn & ~is_local & authored.any(axis=1)]).tolist():
        tree.warn(bodies[row], "its surface velocity is in world space only at the start, and turns with the body")


def fill_belts(table: Table, tree: Tree, bodies: Sequence[Node], frames: Frames) -> tuple[Floats, ...]:
    frame, which = frames.of(bodies)
    table["belt"] = -1
    belts: list[Floats] = []
    for number, body in enumerate(bodies):
        if (points := _belt(tree, body)) is not None:
            rows = np.flatnonzero(which == number)
            stretches = frames.stretch[frame[rows]]
            first, kinds = distinct_rows(*stretches.reshape(-1, 9).T)
            table["belt"][rows], table["belt_speed"][rows] = len(belts) + kinds, body[attributes.BELT_SPEED]
            belts.extend(points @ stretches[first].swapaxes(1, 2))
    return tuple(belts)


def _surface_velocity(body: Node) -> tuple[float, ...]:
    if not body[attributes.SURFACE_ENABLED]:
        return (0.0,) * 6
    return *body[attributes.SURFACE_VELOCITY], *body[attributes.SURFACE_ANGULAR_VELOCITY]


def _belt(tree: Tree, body: Node) -> Floats | None:
    """The polyline in the body's own coordinates, before its scale."""
    targets = body[attributes.BELT_CURVE]
    if not (body[attributes.BELT_ENABLED] and (targets or body[attributes.BELT_SPEED])):
        return None
    curve = next(iter(tree.named(targets[0])), None) if targets else None
    if curve is None or curve.type != "BasisCurves":
        tree.warn(body, f"{attributes.BELT_CURVE.name} names no BasisCurves prim, so its surface follows no curve")
        return None
    if len(targets) > 1:
        tree.warn(body, f"its surface follows only the first of its curves, {curve.path}")

    cache = UsdGeom.XformCache(tree.time)
    matrix, to_world = read_matrix(cache, curve), read_matrix(cache, body)
    check_finite(np.array([matrix, to_world]), [curve.path, body.path])
    points = _polyline(tree, curve) @ matrix[:3, :3] + (matrix[3, :3] - to_world[3, :3])
    points = points @ np.linalg.pinv(to_world[:3, :3])
    points = points[np.diff(points, axis=0, prepend=np.nan).any(axis=1)]
    if len(points) < 2:
        tree.warn(curve, "has no length, so no surface follows it")
        return None
    return points


def _polyline(tree: Tree, curve: Node) -> Floats:
    points, counts = curve.vectors("points"), curve.integers("curveVertexCounts")
    if (counts < 0).any() or counts.sum() != len(points):
        raise PhysXValueError(f"{curve.path}: curveVertexCounts must add up to the {len(points)} points")
    if len(counts) > 1:
        tree.warn(curve, "holds several curves; a surface follows only the first")
        points = points[: counts[0]]
    wrap = curve.token("wrap", WRAPS)
    if curve.token("type", ("linear", "cubic")) == "cubic" and len(points) > 1:
        basis = curve.token("basis", tuple(BASES))
        if (samples := sample_cubic(points, basis, wrap)) is not None:
            return samples
        tree.warn(curve, f"{len(points)} points do not make a {wrap} {basis} curve; straight lines join them")
    return np.vstack([points, points[:1]]) if wrap == "periodic" else points
