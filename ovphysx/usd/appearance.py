"""Reads how a prim looks: its colour, its texture, and what a mesh holds for each corner of its faces."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from pxr import Ar, Sdf, Usd, UsdGeom, UsdShade

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices
from ovphysx.geometry.poses import float3
from ovphysx.geometry.textures import Image, Texture, decoded

Color = tuple[float, float, float]
WHITE = (1.0, 1.0, 1.0)
# On a texture's shader: a file's bytes in place of its name, and how many faces of a cube are stacked in it.
EMBEDDED_IMAGE, IMAGE_FACES = "image:content", "image:faces"
_DIFFUSE_INPUTS = ("diffuseColor", "diffuse_color_constant", "base_color")  # preview surface, OmniPBR, MaterialX
_COORDINATES = ("st", "st0", "st_0", "UVMap", "uv", "map1")
_TIME = Usd.TimeCode.EarliestTime()


class Look(NamedTuple):
    color: Color | None = None  # times the texture and the mesh's own colours
    texture: Texture | None = None
    coordinates: tuple[str, ...] = _COORDINATES  # the primvars that may hold the texture's
    placement: tuple[float, ...] = (1.0, 1.0, 0.0, 0.0, 0.0)  # their scale, turn in degrees, and shift

    def placed(self, uvs: Floats) -> Floats:
        *scale, degrees, x, y = self.placement
        moved = (uvs * scale) @ (1, 1j) * np.exp(1j * np.radians(degrees)) + complex(x, y)
        return np.stack([moved.real, moved.imag], -1)


class Materials:
    """The looks of one stage's materials. Each image is read once, and one that cannot be is named in `warnings`."""

    def __init__(self, warnings: list[str]) -> None:
        self._warnings, self._images, self._looks = warnings, dict[Any, Image | None](), dict[Sdf.Path, Look]()

    def look_of(self, prim: Usd.Prim) -> Look:
        """Only what its material says."""
        if not (material := _material_of(prim)):
            return Look()
        if material.GetPath() not in self._looks:
            self._looks[material.GetPath()] = self._textured(material) or Look(_color_of(material))
        return self._looks[material.GetPath()]

    def _textured(self, material: UsdShade.Material) -> Look | None:
        for shader in _shaders(material):
            if _value(shader, "diffuse_texture"):  # OmniPBR
                look = Look(
                    _mean(_value(shader, "diffuse_tint")) or WHITE, placement=_placement(shader, "texture_scale")
                )
                return self._with_image(look, shader, "diffuse_texture")
            for sampler in filter(None, (_source(shader, name) for name in _DIFFUSE_INPUTS)):
                if sampler.GetInput("file"):
                    scale, reader = _value(sampler, "scale"), _source(sampler, "st")
                    look = Look(_mean(scale and np.array(scale, ndmin=1)[:3]) or WHITE)
                    if reader and reader.GetInput("in"):
                        look, reader = look._replace(placement=_placement(reader, "scale")), _source(reader, "in")
                    if name := reader and _value(reader, "varname"):
                        look = look._replace(coordinates=(str(name), *_COORDINATES))
                    return self._with_image(look, sampler, "file")
        return None

    def _with_image(self, look: Look, shader: UsdShade.Shader, name: str) -> Look | None:
        prim, file = shader.GetPrim(), _value(shader, name)
        embedded, faces = (prim.GetAttribute(each).Get() for each in (EMBEDDED_IMAGE, IMAGE_FACES))
        file = file if isinstance(file, Sdf.AssetPath) else Sdf.AssetPath()
        key = bytes(embedded) if embedded else file.resolvedPath or file.path, 6 if faces == 6 else 1
        if key not in self._images:
            try:
                self._images[key] = decoded(key[0] if embedded else _content_of(file), key[1])
            except ValueError as error:
                self._images[key] = None
                self._warnings.append(f"{prim.GetPath()}: the texture {file.path} is left out, since {error}")
        image = self._images[key]
        return look._replace(texture=Texture(image)) if image else None


def own_color(prim: Usd.Prim) -> Color | None:
    """That of its material, or else its `displayColor`."""
    material = _material_of(prim)
    return (material and _color_of(material)) or _mean(_display(prim, "displayColor"))


def is_transparent(prim: Usd.Prim) -> bool:
    material = _material_of(prim)
    given = (_value(shader, "opacity") for shader in (_shaders(material) if material else ()))
    opacity = np.asarray(next((it for it in given if isinstance(it, float)), _display(prim, "displayOpacity")))
    return opacity.dtype.kind == "f" and opacity.size > 0 and not opacity.any()


class Corners(NamedTuple):
    """[triangles, 3] each: which of a mesh's corners, points and faces those of its triangles are."""

    corners: Indices
    points: Indices
    faces: Indices

    def values(self, prim: Usd.Prim, names: tuple[str, ...], width: int) -> Floats | None:
        """[triangles, 3, width], from the first of these primvars that varies. Raises a ValueError if that is unfit."""
        for name in names:
            primvar = UsdGeom.PrimvarsAPI(prim).GetPrimvar(name)
            values, kind = primvar and primvar.ComputeFlattened(_TIME), primvar and primvar.GetInterpolation()
            if not values and name == "normals":
                values, kind = (
                    UsdGeom.Mesh(prim).GetNormalsAttr().Get(_TIME),
                    UsdGeom.Mesh(prim).GetNormalsInterpolation(),
                )
            if values and kind != "constant":
                rows = {"faceVarying": self.corners, "uniform": self.faces}.get(kind, self.points)
                found = np.asarray(values)
                if (
                    found.dtype.kind != "f"
                    or found.ndim != 2
                    or found.shape[1] < width
                    or len(found) <= rows.max(initial=0)
                ):
                    raise ValueError(f"its {name} do not fit its faces")
                return np.asarray(np.nan_to_num(found[rows, :width], posinf=0, neginf=0), float)
        return None


def _material_of(prim: Usd.Prim) -> UsdShade.Material:
    return UsdShade.MaterialBindingAPI(prim).ComputeBoundMaterial(UsdShade.Tokens.preview)[0]


def _shaders(material: UsdShade.Material) -> Iterator[UsdShade.Shader]:
    return filter(None, map(UsdShade.Shader, Usd.PrimRange(material.GetPrim(), Usd.TraverseInstanceProxies())))


def _color_of(material: UsdShade.Material) -> Color | None:
    """An input that a texture feeds may also have a value of its own."""
    inputs = ((shader, name) for shader in _shaders(material) for name in _DIFFUSE_INPUTS if shader.GetInput(name))
    colors = (_mean(_value(shader, name)) or _mean(shader.GetInput(name).Get(_TIME)) for shader, name in inputs)
    tints = (_mean(_value(shader, "diffuse_tint")) for shader in _shaders(material))  # OmniPBR
    color, tint = (next(filter(None, each), None) for each in (colors, tints))
    return _mean(np.multiply(color, tint)) if color and tint else color


def _display(prim: Usd.Prim, name: str) -> Any:
    primvar = UsdGeom.PrimvarsAPI(prim).FindPrimvarWithInheritance(name)
    return primvar.Get(_TIME) if primvar else None


def _value(shader: UsdShade.Shader, name: str) -> Any:
    """None for one that another shader computes."""
    sources = given.GetValueProducingAttributes() if (given := shader.GetInput(name)) else ()
    return sources[0].Get(_TIME) if sources else None


def _source(shader: UsdShade.Shader, name: str) -> UsdShade.Shader | None:
    sources = given.GetValueProducingAttributes(True) if (given := shader.GetInput(name)) else ()
    return UsdShade.Shader(sources[0].GetPrim()) if sources else None


def _placement(shader: UsdShade.Shader, scale: str) -> tuple[float, ...]:
    numbers: list[float] = []
    for name, default in ((scale, (1.0, 1.0)), ("rotation", (0.0,)), ("translation", (0.0, 0.0))):
        value = np.array(_value(shader, name), ndmin=1)
        is_fit = value.dtype.kind == "f" and value.shape == (len(default),) and np.isfinite(value).all()
        numbers += value.tolist() if is_fit else default
    return tuple(numbers)


def _content_of(file: Sdf.AssetPath) -> bytes:
    """The resolver also opens what is inside a .usdz file."""
    is_file = os.path.isfile(Ar.SplitPackageRelativePathOuter(file.resolvedPath)[0])
    if not (asset := is_file and Ar.GetResolver().OpenAsset(Ar.ResolvedPath(file.resolvedPath))):
        raise ValueError("it is missing")
    return bytes(asset.GetBuffer() or b"")


def _mean(value: object) -> Color | None:
    colors = np.asarray(value)
    if colors.dtype.kind != "f" or not colors.size or colors.shape[-1:] != (3,) or not np.isfinite(colors).all():
        return None
    return float3(colors.reshape(-1, 3).mean(axis=0).clip(0, 1))
