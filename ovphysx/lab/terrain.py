"""Generated terrain: a grid of tiles whose difficulty rises along X, for a curriculum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ovphysx import arguments
from ovphysx.description import Floats
from ovphysx.lab.shapes import Geometry, HeightFieldCfg, ShapeCfg
from ovphysx.tensors.errors import PhysXValueError

_MOST_CELLS = 2**23


class TileCfg:
    """The base of the kinds of tile. Lengths are in metres, and are those of the hardest level."""

    def heights(self, x: Floats, y: Floats, inside: Floats, difficulty: float, random: np.random.Generator) -> Floats:
        """Return the heights at points from the tile's centre, for a difficulty above 0 and up to 1.

        `inside` is how far a point is from the tile's edge, and stops growing at the platform. At 0 the height is 0.
        """
        raise PhysXValueError(f"{type(self).__name__} is no tile: use SlopeCfg, StairsCfg, BoxesCfg or NoiseCfg")


@dataclass(frozen=True, kw_only=True)
class SlopeCfg(TileCfg):
    """A pyramid, or a pit if `slope` is negative."""

    slope: float = 0.4
    """The rise over the run."""

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.numbers, "slope")

    def heights(self, x: Floats, y: Floats, inside: Floats, difficulty: float, random: np.random.Generator) -> Floats:
        """Rise evenly from the edge."""
        return difficulty * self.slope * inside


@dataclass(frozen=True, kw_only=True)
class StairsCfg(TileCfg):
    """A stepped pyramid, or a pit if `step_height` is negative. A riser leans over one cell of the grid."""

    step_height: float = 0.15
    step_width: float = 0.3

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.numbers, "step_height")
        arguments.fields(self, arguments.positive, "step_width")

    def heights(self, x: Floats, y: Floats, inside: Floats, difficulty: float, random: np.random.Generator) -> Floats:
        """Rise in steps from the edge."""
        return difficulty * self.step_height * np.floor(np.round(inside / self.step_width, 6))


@dataclass(frozen=True, kw_only=True)
class BoxesCfg(TileCfg):
    """Squares of `width`, each up to `height` above or below the platform."""

    height: float = 0.08
    width: float = 0.5

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.positive, "height", "width")

    def heights(self, x: Floats, y: Floats, inside: Floats, difficulty: float, random: np.random.Generator) -> Floats:
        """Draw one height for each square."""
        i, j = (np.unique(np.floor(np.round(it / self.width, 6)), return_inverse=True)[1] for it in (x, y))
        drawn = random.uniform(-1, 1, (i.max() + 1, j.max() + 1))[i, j]
        return np.where((inside > 0) & (inside < inside.max()), difficulty * self.height * drawn, 0.0)


@dataclass(frozen=True, kw_only=True)
class NoiseCfg(TileCfg):
    """Every point of the grid is up to `height` above or below the platform."""

    height: float = 0.04

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.positive, "height")

    def heights(self, x: Floats, y: Floats, inside: Floats, difficulty: float, random: np.random.Generator) -> Floats:
        """Draw one height for each point."""
        drawn = random.uniform(-1, 1, x.shape)
        return np.where((inside > 0) & (inside < inside.max()), difficulty * self.height * drawn, 0.0)


def usual_tiles(scale: float = 1.0) -> list[TileCfg]:
    """Slopes and stairs both ways, boxes and noise. `scale` is a robot's leg length over 0.3 m."""
    stairs = [StairsCfg(step_height=sign * 0.15 * scale, step_width=0.3 * scale) for sign in (1, -1)]
    uneven = [BoxesCfg(height=0.08 * scale, width=0.5 * scale), NoiseCfg(height=0.04 * scale)]
    return [SlopeCfg(), SlopeCfg(slope=-0.4), *stairs, *uneven]


@dataclass(frozen=True, kw_only=True)
class GeneratedTerrainCfg(ShapeCfg):
    """A height field of `levels` rows of tiles along X, and a column for each of `tiles`, within a flat border.

    Row i has the difficulty (i + 1) / `levels`. Each tile has a level platform in its middle, for robots to start on.
    """

    tiles: Sequence[TileCfg] = field(default_factory=usual_tiles)
    levels: int = 8
    tile_size: float = 8.0
    platform_size: float = 2.0
    border: float = 2.0
    cell_size: float = 0.1
    """The other lengths are rounded to an even number of cells."""
    seed: int = 0

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.instance, "tiles", of=list | tuple, text="a list of tiles")
        if not self.tiles or not all(isinstance(tile, TileCfg) for tile in self.tiles):
            raise PhysXValueError(f"GeneratedTerrainCfg.tiles must hold tiles such as SlopeCfg, not {self.tiles!r}")
        arguments.fields(self, arguments.count, "levels", least=1)
        arguments.fields(self, arguments.count, "seed", limit=math.inf)
        arguments.fields(self, arguments.positive, "tile_size", "platform_size", "cell_size")
        arguments.fields(self, arguments.numbers, "border", least=0)
        cells = math.prod((n * self.tile_size + 2 * self.border) / self.cell_size for n in self._counts)
        if cells > _MOST_CELLS:
            raise PhysXValueError(f"GeneratedTerrainCfg would have {cells:,.0f} cells, but may have {_MOST_CELLS:,}")
        if not 0 < self._cells(self.platform_size) < self._cells(self.tile_size):
            raise PhysXValueError("GeneratedTerrainCfg.platform_size must be two cells or more, and below tile_size")

    @cached_property
    def heights(self) -> Floats:
        """[nx, ny]: those of its `HeightFieldCfg`."""
        side, border = self._cells(self.tile_size), self._cells(self.border)
        i, j = np.indices((side + 1, side + 1)) - side // 2
        inside = side // 2 - np.maximum(np.maximum(abs(i), abs(j)), self._cells(self.platform_size) // 2)
        points = [np.asarray(self.cell_size * cells, float) for cells in (i, j, inside)]
        heights = np.zeros([count * side + 2 * border + 1 for count in self._counts])
        for level, column in np.ndindex(*self._counts):
            random = np.random.default_rng([self.seed, level, column])
            tile = self.tiles[column].heights(points[0], points[1], points[2], (level + 1) / self.levels, random)
            x, y = border + level * side, border + column * side
            heights[x : x + side + 1, y : y + side + 1] = tile
        return heights

    @cached_property
    def origins(self) -> Floats:
        """[levels, tiles, 3]: the middle of each platform, in the terrain's frame."""
        side = self._cells(self.tile_size)
        cells = np.moveaxis(np.indices(self._counts), 0, -1) * side + side // 2 + self._cells(self.border)
        places = self.cell_size * (cells - (np.array(self.heights.shape) - 1) / 2)
        return np.dstack([places, self.heights[cells[..., 0], cells[..., 1]]])

    @property
    def _counts(self) -> tuple[int, int]:
        return self.levels, len(self.tiles)

    def _cells(self, length: float) -> int:
        return 2 * round(length / self.cell_size / 2)

    def _geometry(self) -> Geometry:
        return HeightFieldCfg(self.heights, self.cell_size)._geometry()
