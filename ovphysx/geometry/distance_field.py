"""Bakes a mesh's sparse signed distance field: a coarse grid, with a brick of finer nodes in the cells at the surface.

The bake is in cells from the grid's first corner. Only the `DistanceField` has the mesh's own units.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from enum import IntEnum
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovphysx import limits
from ovphysx.description import DistanceField, Floats, ShapeKind
from ovphysx.geometry.arrays import Indices, box_centre
from ovphysx.geometry.boundary import SKIN, Boundary, area_vectors, proper_part
from ovphysx.geometry.cache import Arrays, cached
from ovphysx.geometry.mass import MassProperties, from_moments, sheet_mass, surface_mass, voxel_moments
from ovphysx.geometry.mesh import cook_meshes
from ovphysx.geometry.ridges import find_ridges
from ovphysx.geometry.solids import NOTHING, Shape, Solid
from ovphysx.geometry.surface import Surface
from ovphysx.tensors.fields import BRICK_CELLS, BRICK_STEPS

# Told the share of a bake that is done.
PROGRESS: ContextVar[Callable[[float], None]] = ContextVar("progress", default=lambda share: None)

_METHOD = 1  # a change of what is baked needs a new number, or the cache would give the old
_PADDING = 3  # cells round the mesh
_BAND = 1.0  # cells: all that is this near to the surface has fine nodes
_FLAT = 0.004  # cells: a brick that differs less from the coarse grid is left out
_CHUNK = 2**19  # nodes at a time
_SIDE = BRICK_CELLS + 1
_BRICK_NODES = np.indices((_SIDE,) * 3).reshape(3, -1).T
_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T
_FROM_CORNERS = np.abs(1 - _CORNERS[:, None] - _BRICK_NODES / BRICK_CELLS).prod(axis=-1)  # trilinear weights


class _Flaw(IntEnum):
    NONE = 0
    OPENING = 1
    SHEET = 2
    THIN = 3


_CAVEATS = {
    _Flaw.NONE: "",
    _Flaw.OPENING: "has an opening, which is taken for a missing face: if it is meant to be hollow, give it a wall",
    _Flaw.SHEET: "is wide open or has no inside, so other distance fields meet it as a sheet {:.2g} thick",
    _Flaw.THIN: "is too thin for its resolution, so other distance fields meet it as a sheet {:.2g} thick",
}


def field_shape(surface: Surface, resolution: int, sheet_thickness: float, subject: str) -> Shape:
    """A triangle mesh with a field. `subject` begins the message if that would be too large."""
    if not len((surface := proper_part(surface)).triangles):
        return NOTHING
    centre, size = box_centre(surface.vertices), np.ptp(surface.vertices, axis=0)
    cell = float(size.max()) / resolution
    counts = np.ceil((size / cell + 2 * _PADDING) / BRICK_CELLS).astype(np.intp)
    corner = -cell * BRICK_CELLS * counts / 2
    in_cells = surface._replace(vertices=(surface.vertices - centre - corner) / cell)
    content = f"field {_METHOD} libigl {version('libigl')}".encode(), *(each.tobytes() for each in in_cells[:2])
    triangles, coarse, places, bricks, ridges, moments, (thickness, flaw, is_clean) = cached(
        content, lambda: _bake(in_cells, counts, subject)
    )

    for name in ("middle", "half", "anchor"):
        ridges[name] *= cell
    ridges["middle"] += corner
    field = DistanceField(corner, cell, coarse, places, bricks, ridges, float(thickness) * cell)
    surface = surface._replace(triangles=triangles)
    [(mesh, _)] = cook_meshes(surface, np.zeros(surface.faces.max() + 1, np.intp)).values()

    def mass_properties() -> MassProperties:
        if (is_clean or flaw >= _Flaw.SHEET) and (exact := surface_mass(surface)):
            return exact
        if flaw >= _Flaw.SHEET:
            return sheet_mass(surface, sheet_thickness)
        return from_moments(moments).transformed(cell * np.eye(3)).moved(centre + corner)

    solid = Solid(ShapeKind.MESH, size / 2, position=centre, mesh=replace(mesh, field=field))
    return Shape((solid,), mass_properties, _CAVEATS[_Flaw(int(flaw))].format(2 * SKIN * cell))


def _bake(surface: Surface, counts: Indices, subject: str) -> Arrays:
    area = np.linalg.norm(area_vectors(surface.vertices[surface.triangles]), axis=1).sum()
    limits.FIELD_CELLS.check(int(area), subject)
    boundary = Boundary(surface)
    coarse = np.empty(counts + 1, np.float32)
    for first in range(0, coarse.size, _CHUNK):
        nodes = np.column_stack(np.unravel_index(np.arange(first, min(first + _CHUNK, coarse.size)), coarse.shape))
        coarse.flat[first : first + _CHUNK] = boundary.signed_distances(BRICK_CELLS * nodes.astype(float))
        PROGRESS.get()(0.2 * min((first + _CHUNK) / coarse.size, 1))

    reach = np.sqrt(3) * BRICK_CELLS / 2  # from a cell's centre to its corners
    near = np.argwhere(np.abs(_at_centres(coarse)) < 2 * reach + _BAND + SKIN)
    near = near[np.abs(boundary.signed_distances(BRICK_CELLS * (near + 0.5))) < reach + _BAND]
    inner = _at_centres(coarse) < 0
    inner[tuple(near.T)] = False
    moments = voxel_moments(BRICK_CELLS * (np.argwhere(inner) + 0.5), BRICK_CELLS**3)

    places, bricks, step = [], [], _CHUNK // len(_BRICK_NODES)
    for first in range(0, len(near), step):
        cells = near[first : first + step]
        fine = _sample_bricks(boundary, cells, counts)
        filled = np.clip(0.5 - _at_centres(fine.reshape(-1, _SIDE, _SIDE, _SIDE)), 0, 1)
        brick, *voxel = np.nonzero(filled)
        moments += voxel_moments(BRICK_CELLS * cells[brick] + np.column_stack(voxel) + 0.5, filled[filled > 0])
        bent = np.abs(fine - coarse[tuple((cells[:, None] + _CORNERS).T)].T @ _FROM_CORNERS).max(axis=1) > _FLAT
        places.append(np.ravel_multi_index(tuple(cells[bent].T), coarse.shape))
        bricks.append(np.rint(np.clip(BRICK_STEPS * fine[bent], -(2**15), 2**15 - 1)).astype(np.int16))
        PROGRESS.get()(0.2 + 0.8 * (first + len(cells)) / len(near))

    thickness = 2 * moments[3, 3] / np.linalg.norm(area_vectors(boundary.faces), axis=1).sum()
    flaws = {_Flaw.THIN: boundary.is_thin, _Flaw.SHEET: boundary.is_sheet.all(), _Flaw.OPENING: boundary.has_opening}
    facts = np.array([thickness, next(filter(flaws.get, flaws), _Flaw.NONE), boundary.is_clean])
    ridges = find_ridges(boundary, thickness)
    return [boundary.surface.triangles, coarse, np.concatenate(places), np.concatenate(bricks), ridges, moments, facts]


def _sample_bricks(boundary: Boundary, cells: Indices, counts: Indices) -> Floats:
    """[cells, nodes]. Bricks repeat the nodes on their faces, which are sampled only once."""
    shape = BRICK_CELLS * counts + 1
    keys = np.ravel_multi_index(tuple(BRICK_CELLS * cells.T), shape)[:, None]
    nodes, inverse = np.unique(keys + np.ravel_multi_index(tuple(_BRICK_NODES.T), shape), return_inverse=True)
    values = boundary.signed_distances(np.column_stack(np.unravel_index(nodes, shape)).astype(float))
    return values[inverse].reshape(len(cells), -1)


def _at_centres(nodes: NDArray[Any]) -> NDArray[Any]:
    """The values in the middle of the cells of the last three axes."""
    nodes = nodes[..., 1:] + nodes[..., :-1]
    nodes = nodes[..., 1:, :] + nodes[..., :-1, :]
    return np.asarray((nodes[..., 1:, :, :] + nodes[..., :-1, :, :]) / 8)
