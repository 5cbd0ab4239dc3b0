"""Places for worlds, side by side."""

import math

import numpy as np

from ovphysx.description import Floats


def grid(count: int, spacing: float, up_axis: str) -> Floats:
    """[count, 3]: a level square, row by row from the origin."""
    rows, columns = np.divmod(np.arange(count), math.ceil(math.sqrt(count)) or 1)
    places = np.zeros((count, 3))
    places[:, 0], places[:, 1 if up_axis == "Z" else 2] = spacing * columns, spacing * rows
    return places
