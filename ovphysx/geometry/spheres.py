"""Fills a mesh with inscribed spheres, greedily: each is the one that adds the most volume to those before it."""

from importlib.metadata import version

import numpy as np
import scipy

from ovphysx.description import Floats, ShapeKind
from ovphysx.geometry.boundary import SKIN, Boundary, proper_part
from ovphysx.geometry.cache import Arrays, cached
from ovphysx.geometry.mass import MassProperties, from_moments, surface_mass, voxel_moments
from ovphysx.geometry.solids import NOTHING, Shape, Solid
from ovphysx.geometry.surface import Surface

_METHOD = 1  # as in distance_field.py
_NODES = 2**18  # in the grid over the mesh's box
_MOST_CELLS = 256  # along its longest side
_SEEDS, _WITNESSES = 6000, 6000  # the centres that are tried, and the points that measure volume


def spheres_shape(surface: Surface, most: int) -> Shape:
    if not len((surface := proper_part(surface)).triangles):
        return NOTHING
    low, size = surface.vertices.min(axis=0), np.ptp(surface.vertices, axis=0)
    cell = max(float(np.cbrt(size.prod() / _NODES)), size.max() / _MOST_CELLS)
    in_cells = surface._replace(vertices=(surface.vertices - low) / cell)
    content = f"spheres {_METHOD} {most} libigl {version('libigl')}".encode(), *(a.tobytes() for a in in_cells[:2])
    centres, radii, moments, is_clean = cached(content, lambda: _fill(in_cells, most))
    spheres = zip(low + cell * centres, (cell * radii).tolist(), strict=True)

    def mass_properties() -> MassProperties:
        exact = surface_mass(surface) if is_clean else None
        return exact or from_moments(moments).transformed(cell * np.eye(3)).moved(low)

    solids = tuple(Solid(ShapeKind.SPHERE, radius=radius, position=centre) for centre, radius in spheres)
    return Shape(solids, mass_properties)


def _fill(surface: Surface, most: int) -> Arrays:
    size, boundary = surface.vertices.max(axis=0), Boundary(surface)
    counts = 2 * np.ceil(size / 2 + SKIN).astype(int) + 1
    nodes = size / 2 + (np.indices(counts).reshape(3, -1).T - counts // 2)
    depths = -boundary.signed_distances(nodes)
    moments, is_clean = voxel_moments(nodes, np.clip(depths + 0.5, 0, 1)), np.array(boundary.is_clean)
    nodes, depths = nodes[depths > 0], depths[depths > 0]
    if not len(nodes):  # a wire that passes between them
        centres = surface.vertices[:: -(-len(surface.vertices) // most)]
        return [centres, np.full(len(centres), SKIN), voxel_moments(centres, 1.0), is_clean]

    # A sphere that lies nearly inside a neighbour's is not worth trying. The rest are on the medial axis.
    gaps, neighbours = scipy.spatial.KDTree(nodes).query(nodes, min(27, len(nodes)), distance_upper_bound=1.8)
    gains = np.append(depths, -np.inf)[neighbours] - depths[:, None]
    seeds = np.flatnonzero((gains <= 0.7 * gaps).reshape(len(nodes), -1).all(axis=1))
    rng = np.random.default_rng(0)
    # In a random order, or the ties on a sheet would all go to one side of it.
    seeds = np.append(depths.argmax(), rng.permutation(seeds)[:_SEEDS])
    witnesses: Floats = rng.permutation(nodes)[:_WITNESSES]
    covers = scipy.spatial.distance.cdist(nodes[seeds], witnesses) <= depths[seeds, None]
    gains, bare, chosen = covers.sum(axis=1), np.ones(len(witnesses), bool), list[int]()
    while len(chosen) < most and gains.max() > 0:
        chosen.append(int(gains.argmax()))
        gains = gains - covers[:, covers[chosen[-1]] & bare].sum(axis=1)
        bare &= ~covers[chosen[-1]]
    return [nodes[seeds[chosen]], depths[seeds[chosen]], moments, is_clean]
