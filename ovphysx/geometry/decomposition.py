"""Convex decomposition with CoACD. It is slow, so results are cached on disk."""

from importlib.metadata import version

import numpy as np
import scipy

from ovphysx.description import Floats
from ovphysx.geometry.arrays import box_centre
from ovphysx.geometry.cache import cached
from ovphysx.geometry.mass import surface_mass
from ovphysx.geometry.surface import Surface

_CONVEX = 0.999  # the share of its hull that a convex shell fills
_SKIN = 0.005  # of its size: how far an open surface grows on each side
# A narrower search than CoACD's own 20 nodes, 150 iterations and 3 levels, to keep cooking to seconds.
_SETTINGS = {
    "threshold": 0.05,
    "resolution": 1000,
    "mcts_nodes": 8,
    "mcts_iterations": 30,
    "mcts_max_depth": 2,
    "seed": 1,
}


def decompose(surface: Surface, most_pieces: int) -> list[Floats]:
    """Returns the points of each convex piece. The surface must not be flat."""
    if most_pieces == 1:
        return [surface.vertices]
    shells = surface.shells(most_pieces)
    if shells and all(map(_is_convex, shells)):
        return [shell.vertices for shell in shells]

    centre, size = box_centre(surface.vertices), np.ptp(surface.vertices, axis=0).max()
    if not surface.is_closed():  # CoACD would close it with voxels, and then take minutes over all their triangles
        surface = surface.thickened(_SKIN * size)
    vertices = (surface.vertices - centre) / size
    settings = {**_SETTINGS, "max_convex_hull": most_pieces}
    content = f"CoACD {version('coacd')} {settings}".encode(), vertices.tobytes(), surface.triangles.tobytes()

    def run() -> list[Floats]:
        import coacd  # here, as it loads a large library that few scenes need

        coacd.set_log_level("off")
        return [points for points, _ in coacd.run_coacd(coacd.Mesh(vertices, surface.triangles), **settings)]

    return [points * size + centre for points in cached(content, run)]


def _is_convex(shell: Surface) -> bool:
    try:
        enclosed = surface_mass(shell)
        return enclosed is not None and enclosed.volume > _CONVEX * scipy.spatial.ConvexHull(shell.vertices).volume
    except scipy.spatial.QhullError:
        return False
