"""Single prims and attributes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pxr import Gf, Sdf, Usd, UsdGeom, Vt

_TYPES = {bool: "Bool", int: "Int", float: "Float", str: "Token", tuple: "Float3"}


def new_stage() -> Usd.Stage:
    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageUpAxis(stage, "Z")
    UsdGeom.SetStageMetersPerUnit(stage, 1.0)
    return stage


def set_values(prim: Usd.Prim, values: Mapping[str, Any]) -> None:
    """Skips those that are None. An attribute that the prim lacks takes its type from the value."""
    for name, value in values.items():
        if value is None:
            continue
        if not (attribute := prim.GetAttribute(name)):
            attribute = prim.CreateAttribute(name, getattr(Sdf.ValueTypeNames, _TYPES[type(value)]))
        attribute.Clear()  # time samples would hide the value
        attribute.Set(Gf.Vec3f(*map(float, value)) if isinstance(value, tuple) else value)


def quaternion(xyzw: ArrayLike) -> Gf.Quatd:
    x, y, z, w = np.asarray(xyzw, float).tolist()
    return Gf.Quatd(w, x, y, z).GetNormalized()


def define(
    stage: Usd.Stage,
    path: str,
    kind: str = "Xform",
    position: ArrayLike = (0, 0, 0),
    rotation: ArrayLike = (0, 0, 0, 1),
    scale: ArrayLike | None = None,
) -> Usd.Prim:
    xform = UsdGeom.Xformable(stage.DefinePrim(path, kind))
    xform.AddTranslateOp().Set(Gf.Vec3d(*np.asarray(position, float).tolist()))
    xform.AddOrientOp(UsdGeom.XformOp.PrecisionDouble).Set(quaternion(rotation))
    if scale is not None:
        xform.AddScaleOp(UsdGeom.XformOp.PrecisionDouble).Set(Gf.Vec3d(*np.asarray(scale, float).tolist()))
    return xform.GetPrim()


def mesh_values(vertices: ArrayLike, triangles: ArrayLike) -> dict[str, Any]:
    corners = np.asarray(triangles, np.int32)
    return {
        "points": Vt.Vec3fArray.FromNumpy(np.asarray(vertices, np.float32)),
        "faceVertexCounts": Vt.IntArray.FromNumpy(np.full(len(corners), 3, np.int32)),
        "faceVertexIndices": Vt.IntArray.FromNumpy(corners.ravel()),
        "subdivisionScheme": "none",
    }
