"""One flat colour for each collider, for cameras."""

from collections.abc import Sequence

import numpy as np
from pxr import Usd, UsdGeom, UsdPhysics, UsdShade

from ovphysx.usd.diagnostics import stage_name, usd_errors

Color = tuple[float, float, float]
_DIFFUSE_INPUTS = ("diffuseColor", "diffuse_color_constant", "base_color")  # preview surface, OmniPBR, MaterialX


def collider_colors(stage: Usd.Stage, paths: Sequence[str]) -> list[Color | None]:
    """Its own, or else the first on its body: a robot's colliders are mostly hidden behind coloured visual meshes."""
    prims = [stage.GetPrimAtPath(path) for path in paths]
    with usd_errors(stage_name(stage)):
        return [(own_color(prim) or _color_of_body(prim)) if prim else None for prim in prims]


def own_color(prim: Usd.Prim) -> Color | None:
    display = UsdGeom.PrimvarsAPI(prim).FindPrimvarWithInheritance("displayColor")
    if display and (color := _mean(display.Get(Usd.TimeCode.EarliestTime()))):
        return color
    material, _ = UsdShade.MaterialBindingAPI(prim).ComputeBoundMaterial()
    for shader in map(UsdShade.Shader, Usd.PrimRange(material.GetPrim())) if material else ():
        for given in filter(None, map(shader.GetInput, _DIFFUSE_INPUTS)) if shader else ():
            for source in given.GetValueProducingAttributes():
                if color := _mean(source.Get()):  # a texture has no value
                    return color
    return None


def _color_of_body(collider: Usd.Prim) -> Color | None:
    body = collider
    while body and not body.HasAPI(UsdPhysics.RigidBodyAPI):
        body = body.GetParent()
    below = iter(Usd.PrimRange(body or collider))
    for prim in below:
        if prim != body and prim.HasAPI(UsdPhysics.RigidBodyAPI):
            below.PruneChildren()
        elif (prim.IsA(UsdGeom.Gprim) or prim.IsA(UsdGeom.Subset)) and (color := own_color(prim)):
            return color
    return None


def _mean(value: object) -> Color | None:
    colors = np.asarray(value)
    if colors.dtype.kind != "f" or not colors.size or colors.shape[-1:] != (3,) or not np.isfinite(colors).all():
        return None
    red, green, blue = colors.reshape(-1, 3).mean(axis=0).clip(0, 1).tolist()
    return red, green, blue
