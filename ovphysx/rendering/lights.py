"""Lights, as the kernels read them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ovphysx.tensors.render_records import LightKind
from ovphysx.tensors.storage import Array


class Light(NamedTuple):
    """Its values are the same in all worlds, or have a row for each."""

    kind: LightKind
    intensity: Any  # [1]
    place: Any = (0.0, 0.0, 0.0)  # or the direction that it shines in
    casts_shadows: bool = False
    color: Any = (1.0, 1.0, 1.0)


# From two sides, so that the faces of a box differ from wherever it is seen. Z is up.
DEFAULT_LIGHTS = {
    "sky": Light(LightKind.AMBIENT, 0.35),
    "key": Light(LightKind.DIRECTIONAL, 0.65, (0.3, 0.5, -0.8), casts_shadows=True),
    "fill": Light(LightKind.DIRECTIONAL, 0.25, (-0.8, -0.3, -0.2)),
}


def light_words(xp: Any, worlds: int, lights: Sequence[Light]) -> Array:
    """[worlds, lights, 8]: the words of a `LIGHT`."""
    words = xp.empty((worlds, len(lights), 8), np.float32)
    for own, (kind, intensity, place, casts_shadows, color) in zip(words.swapaxes(0, 1), lights, strict=True):
        own.view(np.int32)[:, 0], own.view(np.int32)[:, 7] = int(kind), int(casts_shadows)
        own[:, 1:4] = xp.asarray(intensity) * xp.asarray(color)
        own[:, 4:7] = xp.asarray(place) * (1 if kind is LightKind.POINT else -1)
    return words
