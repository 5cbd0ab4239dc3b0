"""Spheres, capsules, cylinders and cones, all as one solid of revolution about X."""

import math
from typing import NamedTuple

import numpy as np

from ovphysx.description import Floats
from ovphysx.geometry.mass import MassProperties

_SIDES = 32  # of a sampled cylinder or cone
_CAPPED_SIDES = 16  # fewer, because caps multiply them by their rings
_RINGS_PER_CAP = 4

# Three-point Gauss quadrature on [0, 1]. It is exact here: no integrand is above the fourth degree.
_GAUSS = ((0.5 - math.sqrt(0.15), 5 / 18), (0.5, 8 / 18), (0.5 + math.sqrt(0.15), 5 / 18))


class Round(NamedTuple):
    """The convex hull of two discs, or of two balls if `capped`, centred at -`half_height` and +`half_height`."""

    half_height: float
    bottom_radius: float
    top_radius: float
    capped: bool

    def mass_properties(self) -> MassProperties:
        """Exact mass properties, from discs of area π r², whose mean y² is r² / 4."""
        volume = first = along = across = 0.0
        for x, radius_squared, width in self._slices():
            disc = math.pi * radius_squared * width
            volume += disc
            first += disc * x
            along += disc * x * x
            across += disc * radius_squared / 4
        centre = first / volume
        covariance = np.diag([along / volume - centre**2, across / volume, across / volume])
        return MassProperties(volume, np.array([centre, 0.0, 0.0]), covariance)

    def surface_points(self, fineness: int = 0) -> Floats:
        """Samples the surface. With a `fineness`, neighbours are at most 360° / `fineness` apart."""
        ends = np.array([[-self.half_height, self.bottom_radius], [self.half_height, self.top_radius]])
        sides = fineness or _SIDES
        if self.capped:
            # Latitudes from each pole to where the side wall touches the ball.
            touch = math.asin(self._taper())
            rings = math.ceil(fineness * (0.25 + abs(touch) / math.tau)) or _RINGS_PER_CAP
            latitudes = np.linspace([-math.pi / 2, math.pi / 2], touch, rings + 1)
            x, radius = ends[:, 0] + ends[:, 1] * np.sin(latitudes), ends[:, 1] * np.cos(latitudes)
            radius[0] = 0.0
            ends, sides = np.stack([x.ravel(), radius.ravel()], axis=1), fineness or _CAPPED_SIDES
        x, radius = np.repeat(ends, sides, axis=0).T
        angle = np.tile(np.arange(sides) * (math.tau / sides), len(ends))
        return np.stack([x, radius * np.cos(angle), radius * np.sin(angle)], axis=1)

    def _taper(self) -> float:
        """The sine of the latitude at which the side wall touches both caps: ±1 if one cap holds the other."""
        difference = self.bottom_radius - self.top_radius
        return difference / max(2 * self.half_height, abs(difference)) if difference else 0.0

    def _slices(self) -> list[tuple[float, float, float]]:
        """Quadrature points along the axis, as position, squared radius and width."""
        h, bottom, top = self.half_height, self.bottom_radius, self.top_radius
        start, end, slices = -h, h, []
        if self.capped:
            taper = self._taper()
            start, end = -h + bottom * taper, h + top * taper
            for centre, radius, low, high in ((-h, bottom, -h - bottom, start), (h, top, end, h + top)):
                for t, weight in _GAUSS:
                    x = low + t * (high - low)
                    slices.append((x, radius**2 - (x - centre) ** 2, weight * (high - low)))
            bottom, top = bottom * math.sqrt(1 - taper**2), top * math.sqrt(1 - taper**2)
        for t, weight in _GAUSS:
            slices.append((start + t * (end - start), (bottom + t * (top - bottom)) ** 2, weight * (end - start)))
        return slices
