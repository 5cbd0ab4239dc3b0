"""Proposes grasps for two fingers from colliders. A tool points along its Z, and closes along its Y."""

from typing import NamedTuple

import numpy as np

from ovphysx.description import Floats, SceneDescription, ShapeKind
from ovphysx.geometry import poses
from ovphysx.lab.anatomy.skeleton import outline_of

_DEPTH, _MARGIN = 0.01, 0.02  # m, of the tool below the surface that it meets, and from the end of a long collider
_TURNS = np.arange(8) * np.pi / 4
_MOST_AXES, _MOST_COLLIDERS = 16, 64
_OPPOSED = 0.9  # the cosine between two faces that friction can hold


class Grasps(NamedTuple):
    frames: Floats  # [N, 4, 4], in the object
    widths: Floats


def proposed(description: SceneDescription, body: int) -> Grasps:
    """Across opposite sides of each collider, from eight directions, at its middle and near the ends of a long one."""
    frames, widths = [], []
    for shape in description.colliders[description.colliders["body"] == body][:_MOST_COLLIDERS]:
        points, axes = outline_of(description, shape), poses.to_matrix(shape["pose"][3:]).T
        for closing in _closing_axes(shape, axes, points):
            first = np.cross(closing, axes[np.abs(axes @ closing).argmin()])
            first /= np.linalg.norm(first)
            for way in np.outer(np.cos(_TURNS), first) + np.outer(np.sin(_TURNS), np.cross(closing, first)):
                turn = np.column_stack([np.cross(closing, way), closing, way])
                for centre, extent in _spots(points, np.array([first, closing, np.cross(closing, first)]), way):
                    for flip in ((1, 1, 1), (-1, -1, 1)):
                        frames.append(np.block([[turn * flip, centre[:, None]], [0, 0, 0, 1]]))
                        widths.append(extent)
    return Grasps(np.reshape(frames, (-1, 4, 4)), np.array(widths))


def _closing_axes(shape: np.void, axes: Floats, points: Floats) -> Floats:
    if shape["kind"] == ShapeKind.HULL:
        from scipy.spatial import ConvexHull

        normals = ConvexHull(points).equations[:, :3]
        normals = normals[np.argsort(np.ptp(points @ normals.T, axis=0), kind="stable")]
        kept: list[Floats] = []
        for normal in normals:
            if len(kept) < _MOST_AXES and all(abs(normal @ other) < _OPPOSED for other in kept):
                kept.append(normal)
        return np.array(kept)
    if shape["kind"] in (ShapeKind.SPHERE, ShapeKind.CAPSULE, ShapeKind.CYLINDER):  # they are round about X
        turns = _TURNS / 2
        return np.vstack([axes[0], np.outer(np.cos(turns), axes[1]) + np.outer(np.sin(turns), axes[2])])
    return axes


def _spots(points: Floats, axes: Floats, way: Floats) -> list[tuple[Floats, float]]:
    """In the bounds along `axes`, of which the second closes."""
    low, high = (points @ axes.T).min(axis=0), (points @ axes.T).max(axis=0)
    half, along, spots = (high - low) / 2, axes @ way, []
    shifts = [np.eye(3)[axis] * (half[axis] - _MARGIN) for axis in (0, 2) if half[axis] > 2 * _MARGIN]
    for shift in (np.zeros(3), *shifts, *np.negative(shifts)):
        room = ((half + np.sign(along) * shift) / np.maximum(np.abs(along), 1e-9)).min()
        spots.append((((low + high) / 2 + shift) @ axes - max(room - _DEPTH, 0) * way, 2 * float(half[1])))
    return spots
