"""Lambert shading: colour = albedo x (ambient + the sum over lights of strength x max(normal . way to light, 0))."""

import colorsys
import hashlib
import math
from typing import Any

import numpy as np

from ovphysx.geometry.poses import Vector
from ovphysx.lab.arenas import Arenas, Array
from ovphysx.lab.cfg import LightCfg, TerrainCfg
from ovphysx.lab.registry import Registry
from ovphysx.runtime.queries import RayHits
from ovphysx.usd.visuals import collider_colors

# From two sides, so that the faces of a box differ from wherever it is seen.
_DEFAULT_LIGHTS = (
    LightCfg(uid="sky", light_type="ambient", intensity=0.35),
    LightCfg(uid="key", direction=(0.3, 0.5, -0.8), intensity=0.65),
    LightCfg(uid="fill", direction=(-0.8, -0.3, -0.2), intensity=0.25),
)
_TERRAIN_COLOR = (0.6, 0.6, 0.6)
_PIXELS_IN_CACHE = 2**15  # NumPy makes a pass over memory for each operation, so it gets a part at a time


class Shader:
    def __init__(self, registry: Registry, arenas: Arenas, background: Vector) -> None:
        self._xp, lights = arenas.xp, registry.all(LightCfg) or _DEFAULT_LIGHTS
        paths, of_shapes = registry.colliders()
        found = zip(collider_colors(registry.stage, paths), registry.owners(paths), strict=True)
        colors = np.array([color or _default_color(registry, name) for color, name in found]).reshape(-1, 3)
        self._albedo = arenas.floats(255 * np.vstack([background, colors[of_shapes]]).T)  # a miss is the first
        # Under white lights one brightness serves all three channels.
        channels = 1 if all(len(set(light.color)) == 1 for light in lights) else 3
        self._ambient, self._directional, self._points = np.zeros(channels), [], []
        for light in lights:
            strength = light.intensity * np.array(light.color[:channels], float)
            if light.light_type == "ambient":
                self._ambient += strength
            elif light.light_type == "point":
                self._points.append((arenas.floats(light.init_pos), strength.tolist()))
            else:
                way = -np.array(light.direction) / np.linalg.norm(light.direction)
                self._directional.append((arenas.floats(way), strength.tolist()))

    def shade(self, hits: RayHits, starts: Array, directions: Array) -> Array:
        """[B, R, 3] bytes. `starts` are in the arenas, and `directions` of unit length."""
        xp, normals, shapes = self._xp, hits.normal.reshape(-1, 3), hits.shape.reshape(-1)
        places = None
        if self._points:
            places = starts + directions * xp.where(hits.shape < 0, 0, hits.distance)[..., None]
            places = xp.where(places == places, places, 0).reshape(-1, 3)  # a frozen arena's may be NaN
        pixels = xp.zeros((len(shapes), 3), np.uint8)
        stride = _PIXELS_IN_CACHE if xp is np else len(shapes)
        for part in (slice(first, first + stride) for first in range(0, len(shapes), stride)):
            rows = shapes[part].astype(np.int64) + 1
            brightness = self._brightness(normals[part], None if places is None else places[part], rows == 0)
            for channel in range(3):
                value = self._albedo[channel].take(rows) * brightness[channel % len(brightness)]
                pixels[part, channel] = (value + 0.5).clip(0, 255)
        return pixels.reshape(*hits.shape.shape, 3)

    def _brightness(self, normals: Array, places: Array | None, is_miss: Array) -> list[Array]:
        xp = self._xp
        falling = [(_dot(xp, normals, way), strength) for way, strength in self._directional]
        falling += [(_from_point(position - places, normals), strength) for position, strength in self._points]
        unlit = is_miss.astype(np.float32)  # the background keeps its colour
        totals = [ambient + (1 - ambient) * unlit for ambient in self._ambient.tolist()]
        for amount, strength in falling:
            lit = amount.clip(0, math.inf)
            for total, share in zip(totals, strength, strict=True):
                total += share * lit
        return totals


def _dot(xp: Any, vectors: Array, other: Array) -> Array:
    """[...] from [..., 3] and [3]."""
    return vectors @ other if xp is np else sum(vectors[..., i] * other[i] for i in range(3))


def _from_point(ways: Array, normals: Array) -> Array:
    """The cosine over the square of the distance."""
    along, squared = (sum(ways[:, i] * other[:, i] for i in range(3)) for other in (normals, ways))
    return along / (squared * squared**0.5 + 1e-20)


def _default_color(registry: Registry, name: str) -> Any:
    """It depends on the name alone, and so is the same in every scene and run."""
    if isinstance(registry.items.get(name), TerrainCfg):
        return _TERRAIN_COLOR
    return colorsys.hsv_to_rgb(hashlib.sha256(name.encode()).digest()[0] / 256, 0.55, 0.9)
