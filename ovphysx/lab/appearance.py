"""What cameras see in each arena: colours, textures and lights."""

import colorsys
import hashlib
import os
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ovphysx import arguments, files
from ovphysx.geometry.textures import Image, decoded
from ovphysx.lab.arenas import Arenas, Array
from ovphysx.lab.cfg import LightCfg, TerrainCfg
from ovphysx.lab.registry import Registry
from ovphysx.rendering.images import Mipmaps
from ovphysx.rendering.lights import DEFAULT_LIGHTS, Light, light_words
from ovphysx.rendering.pieces import Piece
from ovphysx.rendering.renderer import Renderer
from ovphysx.tensors import foreign
from ovphysx.tensors.errors import PhysXError, PhysXIndexError, PhysXTypeError, PhysXValueError, warn
from ovphysx.tensors.render_records import LightKind

_TERRAIN_COLOR = (0.6, 0.6, 0.6)
_COLOR, _PAINT_WORDS = slice(3), 6  # a piece's copy starts with its colour, its image and how that repeats


class Appearance:
    """A manager's `appearance`. Its setters take `env_ids` as those of assets do. No reset or state changes it.

    A `name` is one of a camera's `labels`. The uid of an articulation or a group stands for all of its bodies.
    """

    def __init__(self, registry: Registry) -> None:
        self._registry, self._mipmaps = registry, Mipmaps()
        self._renderers: dict[bool, Renderer] = {}
        self._paints: dict[str, tuple[Array, Array]] = {}  # by name: [B, 6] words, and which of them were set
        self._lights: dict[tuple[str, bool], Light] = {}  # by uid, and whether it is a default one
        self._images: dict[Hashable, int] = {}

    def set_color(self, name: str, colors: Any, env_ids: Any = None) -> None:
        """Give it [B, 3] colours from 0 to 1, which tint its texture if it has one."""
        with (arenas := self._arenas()).active():
            values, mask = _checked(arenas, colors, 3, env_ids, "colors", 0, 1)
            self._paint(self._names(name), _COLOR, values, mask)

    def set_texture(
        self, name: str, textures: Sequence[Any], choice: Any = 0, repeat: Any = 1.0, env_ids: Any = None
    ) -> None:
        """Give it one of `textures` in each arena, by a [B] `choice`, and the colour white.

        Each is an image file or [H, W, 3] bytes, and is read only once. It is repeated [B, 2] times.
        """
        arguments.instance(textures, "textures", of=list | tuple, text="a list of image files or arrays")
        with (arenas := self._arenas()).active():
            names, xp = self._names(name), arenas.xp
            chosen, mask = arenas.broadcast(choice, (arenas.count,), env_ids, "choice")
            if not textures or (xp is np and not np.isin(chosen, np.arange(len(textures))).all()):
                raise PhysXIndexError(f"choice must hold indices into the {len(textures)} textures")
            repeats, _ = _checked(arenas, repeat, 2, env_ids, "repeat", 0)
            numbers = arenas.memory.constant(np.array([self._image_number(each) for each in textures], np.int32))
            images = numbers[chosen.astype(np.int64) % len(textures), None].view(np.float32)
            words = xp.concatenate([xp.ones((arenas.count, 3), np.float32), images, repeats], 1)
            self._paint(names, slice(_PAINT_WORDS), words, mask)

    def set_light(
        self,
        uid: str,
        *,
        color: Any = None,
        intensity: Any = None,
        direction: Any = None,
        position: Any = None,
        env_ids: Any = None,
    ) -> None:
        """Change [B, 3] colours, directions or positions, or [B] intensities.

        Without a `LightCfg`, the lights are the ambient "sky", the "key" that casts shadows, and the "fill".
        """
        with (arenas := self._arenas()).active():
            light, changes = self._light(uid), []
            for text, value, kind in (("direction", direction, "DIRECTIONAL"), ("position", position, "POINT")):
                if value is not None and light.kind.name != kind:
                    raise PhysXValueError(f"{uid} has no {text}, as its light_type is {light.kind.name.lower()}")
                if value is not None:
                    changes.append((light.place, *_checked(arenas, value, 3, env_ids, text)))
            if color is not None:
                changes.append((light.color, *_checked(arenas, color, 3, env_ids, "color", 0, 1)))
            if intensity is not None:
                changes.append((light.intensity[:, 0], *_checked(arenas, intensity, 0, env_ids, "intensity", 0)))
            for target, values, mask in changes:
                target.T[...] = values.T if mask is None else arenas.xp.where(mask, values.T, target.T)

    def _arenas(self) -> Arenas:
        return self._registry.arenas_of_all("appearance")

    def _renderer(self, as_colliders: bool = False) -> Renderer:
        arenas, found = self._registry.arenas, self._renderers.get(as_colliders)
        if found is None or found.structure is not arenas.internals.engine().structure:
            found = Renderer(arenas.internals, self._mipmaps, as_colliders, self._dressed)
            self._renderers[as_colliders] = found
            self._apply(found, list(self._paints))
        return found

    def _forget_scene(self) -> None:
        self._renderers.clear()

    def _light_words(self) -> Array:
        arenas = self._registry.arenas
        return light_words(arenas.xp, arenas.count, [self._light(uid) for uid in self._declared_lights()])

    def _declared_lights(self) -> dict[str, Light]:
        return {cfg.uid: _light_of(cfg) for cfg in self._registry.all(LightCfg)} or DEFAULT_LIGHTS

    def _declared_light(self, uid: str) -> Light:
        if uid not in (lights := self._declared_lights()):
            raise PhysXValueError(f"there is no light {uid!r}: there are {', '.join(lights)}")
        return lights[uid]

    def _light(self, uid: str) -> Light:
        """With a row of each value for each arena."""
        light, arenas = self._declared_light(uid), self._registry.arenas
        if (key := (uid, light is DEFAULT_LIGHTS.get(uid))) not in self._lights:
            rows = {name: np.tile(getattr(light, name), (arenas.count, 1)) for name in ("intensity", "place", "color")}
            self._lights[key] = light._replace(**{name: arenas.floats(values) for name, values in rows.items()})
        return self._lights[key]

    def _dressed(self, pieces: list[Piece]) -> tuple[list[Piece], list[int]]:
        names = self._registry.owners([piece.path for piece in pieces])
        numbers = {name: number for number, name in enumerate(self._registry.labels())}
        colors = (
            piece.color or _default_color(self._registry, name) for piece, name in zip(pieces, names, strict=True)
        )
        return [it._replace(color=color) for it, color in zip(pieces, colors, strict=True)], [
            *map(numbers.__getitem__, names)
        ]

    def _names(self, name: str) -> list[str]:
        self._registry.check_labels([name])
        return [each for each in self._registry.labels() if each == name or each.startswith(f"{name}/")]

    def _paint(self, names: list[str], columns: slice, words: Array, mask: Array | None) -> None:
        xp = self._registry.arenas.xp
        chosen = (xp.ones(len(words), bool) if mask is None else mask)[:, None]
        blank = partial(xp.zeros, (len(words), _PAINT_WORDS))
        for name in names:
            kept, is_set = self._paints[name] = self._paints.get(name) or (blank(np.int32), blank(bool))
            kept[:, columns] = xp.where(chosen, words.view(np.int32), kept[:, columns])
            is_set[:, columns] |= chosen
        for renderer in self._renderers.values():
            self._apply(renderer, names)

    def _apply(self, renderer: Renderer, names: list[str]) -> None:
        xp, labels, words = self._registry.arenas.xp, self._registry.labels(), renderer.copies.view(np.int32)
        for number, label in enumerate(renderer.labels):
            if labels[label] in names:
                kept, is_set = self._paints[labels[label]]
                words[:, number, :_PAINT_WORDS] = xp.where(is_set, kept, words[:, number, :_PAINT_WORDS])

    def _image_number(self, texture: Any) -> int:
        if isinstance(texture, str | os.PathLike):
            if (path := files.absolute(files.name_of(texture))) not in self._images:
                self._images[path] = self._mipmaps.number_of(_read(str(texture)))
            return self._images[path]
        pixels = np.asarray(foreign.to_host(texture, self._registry.arenas.memory, "a texture"))
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
            raise PhysXTypeError(f"a texture must be a file or [H, W, 3] uint8, not {pixels.shape} {pixels.dtype}")
        if (key := (pixels.shape, hashlib.sha256(pixels.tobytes()).digest())) not in self._images:
            self._images[key] = self._mipmaps.number_of(Image(pixels[None].copy()))
        return self._images[key]


def _read(name: str) -> Image | None:
    try:
        with files.reading(name) as file:
            return decoded(file.read())
    except (PhysXError, ValueError) as error:
        warn(f"the texture {name} is left out: {str(error).removeprefix(f'{name}: ')}")
        return None


def _checked(
    arenas: Arenas, values: Any, width: int, env_ids: Any, name: str, least: float = -np.inf, most: float = np.inf
) -> tuple[Array, Array | None]:
    """On a GPU they are clipped, since a check would wait for it."""
    full, mask = arenas.broadcast(values, (arenas.count, width) if width else (arenas.count,), env_ids, name)
    own = full if mask is None or arenas.xp is not np else full[mask]
    if arenas.xp is np and not (np.isfinite(own) & (own >= least) & (own <= most)).all():
        raise PhysXValueError(f"{name} must be finite numbers from {least:g} to {most:g}")
    return full.clip(least, most), mask


def _light_of(cfg: LightCfg) -> Light:
    kind = LightKind[cfg.light_type.upper()]
    return Light(
        kind, cfg.intensity, cfg.init_pos if kind is LightKind.POINT else cfg.direction, cfg.cast_shadows, cfg.color
    )


def _default_color(registry: Registry, name: str) -> Any:
    """It depends on the name alone, and so is the same in every scene and run."""
    if isinstance(registry.items.get(name), TerrainCfg):
        return _TERRAIN_COLOR
    return colorsys.hsv_to_rgb(hashlib.sha256(name.encode()).digest()[0] / 256, 0.55, 0.9)
