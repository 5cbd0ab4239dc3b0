"""The triangles that a deformable is drawn with."""

from typing import NamedTuple

import numpy as np

from ovphysx.deformables import DeformableType, Floats, Indices
from ovphysx.deformables.tables import tables_of
from ovphysx.geometry.skins import Skin, convex_skin

_GOLDEN = (1 + 5**0.5) / 2
_RECTANGLE = np.array([(0, y, z * _GOLDEN) for y in (-1, 1) for z in (-1, 1)]) / np.hypot(1, _GOLDEN)
_ICOSAHEDRON = convex_skin(np.vstack([np.roll(_RECTANGLE, axis, axis=1) for axis in range(3)]))
_SIDES = 6  # of a rope
_RING = np.exp(2j * np.pi * np.arange(_SIDES) / _SIDES)
_NOW, _NEXT = np.arange(_SIDES), np.roll(np.arange(_SIDES), -1)
_TUBE = np.vstack([np.c_[_NOW, _NEXT, _NEXT + _SIDES], np.c_[_NOW, _NEXT + _SIDES, _NOW + _SIDES]])


class Drawing(NamedTuple):
    facets: Indices  # grains, segments or triangles
    radius: float

    @staticmethod
    def of(kind: DeformableType) -> "Drawing":
        return Drawing(tables_of(kind).surface, kind.radius)

    def skin(self, nodes: Floats) -> Skin:
        """Its triangles are the same wherever the nodes are."""
        nodes = np.nan_to_num(nodes, posinf=0, neginf=0)  # a frozen world may hold infinities
        if self.facets.shape[1] == 3:
            return Skin(nodes, self.facets)
        if self.facets.shape[1] == 1:
            points, triangles = nodes[:, None] + self.radius * _ICOSAHEDRON.points, _ICOSAHEDRON.triangles
        else:
            points, triangles = self._tubes(nodes[self.facets]), _TUBE
        firsts = points.shape[1] * np.arange(len(points))
        return Skin(points.reshape(-1, 3), (firsts[:, None, None] + triangles).reshape(-1, 3), is_smooth=True)

    def _tubes(self, ends: Floats) -> Floats:
        along = ends[:, 1] - ends[:, 0]
        along = along / np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-30)
        across = np.cross(along, np.eye(3)[np.abs(along).argmin(axis=1)])
        across /= np.maximum(np.linalg.norm(across, axis=1, keepdims=True), 1e-30)
        ring = _RING.real[:, None] * across[:, None] + _RING.imag[:, None] * np.cross(along, across)[:, None]
        overlap = np.array([-0.5, 0.5])[:, None] * along[:, None]  # which closes the outside of a bend
        return np.reshape(ends[:, :, None] + self.radius * (overlap[:, :, None] + ring[:, None]), (len(ends), -1, 3))
