"""Authors colours and textures as preview surfaces, which physics does not see."""

from collections.abc import Sequence

import numpy as np
from pxr import Gf, Sdf, Usd, UsdGeom, UsdShade, Vt

from ovphysx.importing.blueprint import Paint, TextureFile, Triangles
from ovphysx.usd.appearance import EMBEDDED_IMAGE, IMAGE_FACES, WHITE
from ovphysx.usd.authoring.prims import add_child, set_color

_TYPES = Sdf.ValueTypeNames


class Wardrobe:
    """Keeps materials below `parent`, each once."""

    def __init__(self, parent: Usd.Prim) -> None:
        self._parent, self._materials = parent, dict[Paint, UsdShade.Material]()

    def dress(self, prim: Usd.Prim, paint: Paint) -> None:
        if paint.color:
            set_color(prim, paint.color[:3])
            UsdGeom.Gprim(prim).CreateDisplayOpacityAttr([(*paint.color, 1.0)[3]])
        if paint.texture:
            self.bind(prim, paint)

    def dress_mesh(self, prim: Usd.Prim, triangles: Triangles, paints: Sequence[tuple[Paint, int]]) -> None:
        """Each paint comes with how many of the triangles it covers, in their order."""
        if len(paints) == 1:
            self.dress(prim, paints[0][0])
        for (paint, count), end in zip(paints, np.cumsum([count for _, count in paints]), strict=True):
            if len(paints) > 1 and any(paint):
                faces = Vt.IntArray.FromNumpy(np.arange(end - count, end, dtype=np.int32))
                subset = UsdShade.MaterialBindingAPI.Apply(prim).CreateMaterialBindSubset(f"faces_{end - count}", faces)
                self.bind(subset.GetPrim(), paint)
        for name, kind, array, values in (
            ("st", _TYPES.TexCoord2fArray, Vt.Vec2fArray, triangles.uvs),
            ("displayColor", _TYPES.Color3fArray, Vt.Vec3fArray, triangles.colors),
        ):
            if values is not None:
                primvar = UsdGeom.PrimvarsAPI(prim).CreatePrimvar(name, kind, "faceVarying")
                primvar.Set(array.FromNumpy(values.reshape(-1, values.shape[-1]).astype(np.float32)))

    def bind(self, prim: Usd.Prim, paint: Paint, overrides: bool = False) -> None:
        if paint not in self._materials:
            self._materials[paint] = _material(self._parent, paint)
        strength = UsdShade.Tokens.strongerThanDescendants if overrides else UsdShade.Tokens.fallbackStrength
        UsdShade.MaterialBindingAPI.Apply(prim).Bind(self._materials[paint], strength, UsdShade.Tokens.preview)


def _material(parent: Usd.Prim, paint: Paint) -> UsdShade.Material:
    material = UsdShade.Material(add_child(parent, "look", "Material"))
    surface, color = _shader(material, "surface", "UsdPreviewSurface"), (paint.color or WHITE)[:3]
    material.CreateSurfaceOutput().ConnectToSource(surface.CreateOutput("surface", _TYPES.Token))
    diffuse = surface.CreateInput("diffuseColor", _TYPES.Color3f)
    diffuse.Set(Gf.Vec3f(*map(float, color)))
    if paint.texture:
        sampler = _sampler(material, paint.texture)
        sampler.CreateInput("scale", _TYPES.Float4).Set(Gf.Vec4f(*map(float, color), 1))
        diffuse.ConnectToSource(sampler.CreateOutput("rgb", _TYPES.Float3))
    return material


def _sampler(material: UsdShade.Material, texture: TextureFile) -> UsdShade.Shader:
    reader, placement = (
        _shader(material, "st", "UsdPrimvarReader_float2"),
        _shader(material, "repeat", "UsdTransform2d"),
    )
    reader.CreateInput("varname", _TYPES.String).Set("st")
    placement.CreateInput("in", _TYPES.Float2).ConnectToSource(reader.CreateOutput("result", _TYPES.Float2))
    placement.CreateInput("scale", _TYPES.Float2).Set(Gf.Vec2f(*map(float, texture.repeat)))
    sampler = _shader(material, "texture", "UsdUVTexture")
    sampler.CreateInput("st", _TYPES.Float2).ConnectToSource(placement.CreateOutput("result", _TYPES.Float2))
    printable = "".join(character if character.isprintable() else "?" for character in texture.name)
    sampler.CreateInput("file", _TYPES.Asset).Set("" if texture.content else printable)
    for name in ("wrapS", "wrapT"):
        sampler.CreateInput(name, _TYPES.Token).Set("repeat")
    if texture.content:
        content = Vt.UCharArray.FromNumpy(np.frombuffer(texture.content, np.uint8))
        sampler.GetPrim().CreateAttribute(EMBEDDED_IMAGE, _TYPES.UCharArray).Set(content)
        sampler.GetPrim().CreateAttribute(IMAGE_FACES, _TYPES.Int).Set(texture.faces)
    return sampler


def _shader(material: UsdShade.Material, name: str, kind: str) -> UsdShade.Shader:
    shader = UsdShade.Shader(add_child(material.GetPrim(), name, "Shader"))
    shader.CreateIdAttr(kind)
    return shader
