"""Samples cubic curves into polylines."""

import numpy as np

from ovphysx.description import Floats

_SAMPLES = 32  # of each segment: a quarter circle then turns by less than three degrees at a time
# The weights of a segment's four control points are (t³, t², t, 1) times its basis.
BASES = {
    "bezier": np.array([[-1, 3, -3, 1], [3, -6, 3, 0], [-3, 3, 0, 0], [1, 0, 0, 0]]) / 1,
    "bspline": np.array([[-1, 3, -3, 1], [3, -6, 3, 0], [-3, 0, 3, 0], [1, 4, 1, 0]]) / 6,
    "catmullRom": np.array([[-1, 3, -3, 1], [2, -5, 4, -1], [-1, 0, 1, 0], [0, 2, 0, 0]]) / 2,
}
WRAPS = ("nonperiodic", "periodic", "pinned")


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
