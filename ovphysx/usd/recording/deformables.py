"""A recorded deformable is a plain prim with time-sampled points, beside the simulated one, which is hidden."""

from pxr import Sdf, Usd, UsdGeom

from ovphysx.deformables import DeformableType
from ovphysx.deformables.tables import tables_of
from ovphysx.usd.appearance import own_color
from ovphysx.usd.authoring.deformables import add_geometry
from ovphysx.usd.authoring.prims import set_color
from ovphysx.usd.visuals import RECORDED_DEFORMABLE


def add_stand_in(stage: Usd.Stage, path: str, kind: DeformableType) -> str:
    for above in Sdf.Path(kind.body_above(path)).GetPrefixes()[:-1]:
        if (holder := stage.GetPrimAtPath(above)).IsInstance():
            holder.SetInstanceable(False)
    prim, body = stage.GetPrimAtPath(path), stage.GetPrimAtPath(kind.body_above(path))
    color = next(filter(None, map(own_color, [prim, *Usd.PrimRange(body)])), None)
    UsdGeom.Imageable(body).MakeInvisible()
    shown = add_geometry(body.GetParent(), f"{body.GetName()}_recorded", kind.rest, tables_of(kind).surface)
    shown.SetCustomDataByKey(RECORDED_DEFORMABLE, path)
    gprim = UsdGeom.Gprim(shown)
    gprim.SetResetXformStack(True)
    gprim.CreateDoubleSidedAttr(True)
    if color:
        set_color(shown, color)
    if kind.dimension < 2:
        shown.GetAttribute("widths").Set([2 * kind.radius] * len(kind.rest))
    return str(shown.GetPath())
