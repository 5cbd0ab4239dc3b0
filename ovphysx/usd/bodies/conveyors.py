"""Reads the surface velocities of conveyors: linear, angular, and along a curve."""

from collections.abc import Sequence

import numpy as np
from pxr import UsdGeom

from ovphysx.description import Floats, Table
from ovphysx.geometry.arrays import distinct_rows
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.frames import Frames, apply_matrices, check_finite, read_matrix
from ovphysx.usd.stage.tree import Node, Tree

_SAMPLES = 32  # of each segment: a quarter circle then turns by less than three degrees at a time
# The weights of a segment's four control points are (t³, t², t, 1) times its basis.
BASES = {
    "bezier": np.array([[-1, 3, -3, 1], [3, -6, 3, 0], [-3, 3, 0, 0], [1, 0, 0, 0]]) / 1,
    "bspline": np.array([[-1, 3, -3, 1], [3, -6, 3, 0], [-3, 0, 3, 0], [1, 4, 1, 0]]) / 6,
    "catmullRom": np.array([[-1, 3, -3, 1], [2, -5, 4, -1], [-1, 0, 1, 0], [0, 2, 0, 0]]) / 2,
}
WRAPS = ("nonperiodic", "periodic", "pinned")


def fill_surface_velocities(table: Table, tree: Tree, bodies: Sequence[Node], frames: Frames) -> None:
    """Fills in the surface velocities. The table must already have its animations."""
    frame, which = frames.of(bodies)
    authored = np.array([_surface_velocity(body) for body in bodies]).reshape(-1, 6)[which]
    linear, angular = authored[:, :3], np.radians(authored[:, 3:])
    is_local = np.array([body[attributes.SURFACE_IS_LOCAL] for body in bodies], bool)[which]
    inverse = frames.rotation[frame].swapaxes(1, 2)
    table["surface_velocity"] = np.where(
        is_local[:, None],
        np.hstack([apply_matrices(frames.stretch[frame], linear), angular]),  # scaled with the prim, as PhysX does
        np.hstack([apply_matrices(inverse, linear), apply_matrices(inverse, angular)]),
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


def sample_cubic(points: Floats, basis: str, wrap: str) -> Floats | None:
    """A periodic curve ends at its first point again. None if the points do not make whole segments."""
    stride = 3 if basis == "bezier" else 1
    if wrap == "periodic":
        points = np.resize(points, (len(points) + 4 - stride, 3))
    elif wrap == "pinned" and stride == 1:  # mirrored neighbours make the curve start and end at its end points
        points = np.vstack([2 * points[0] - points[1], points, 2 * points[-1] - points[-2]])
    if len(points) < 4 or (len(points) - 4) % stride:
        return None
    segments = points[np.arange(0, len(points) - 3, stride)[:, None] + np.arange(4)]
    samples = np.vander(np.linspace(0, 1, _SAMPLES + 1), 4) @ BASES[basis] @ segments
    return np.vstack([*samples[:, :-1], samples[0, 0] if wrap == "periodic" else samples[-1, -1]])
