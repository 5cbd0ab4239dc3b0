"""Authors single prims and attributes, under the nearest names that USD accepts."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from pxr import Gf, Sdf, Usd, UsdGeom, Vt

_TYPES = {bool: "Bool", int: "Int", float: "Float", str: "Token", tuple: "Float3", list: "DoubleArray"}
_Key = TypeVar("_Key")


def new_stage() -> Usd.Stage:
    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageUpAxis(stage, "Z")
    UsdGeom.SetStageMetersPerUnit(stage, 1.0)
    return stage


def set_values(prim: Usd.Prim, values: Mapping[str, Any]) -> None:
    """Sets the values that are not None. PhysX's and Newton's schemas are absent, so theirs take the value's type."""
    for name, value in values.items():
        if value is None:
            continue
        if not (attribute := prim.GetAttribute(name)):
            kind = next(kind for python, kind in _TYPES.items() if isinstance(value, python))
            kind = "IntArray" if kind == "DoubleArray" and value and isinstance(value[0], int) else kind
            attribute = prim.CreateAttribute(name, getattr(Sdf.ValueTypeNames, kind), custom=False)
        attribute.Clear()  # time samples would hide the value
        attribute.Set(Gf.Vec3f(*map(float, value)) if isinstance(value, tuple) else value)


def apply(prim: Usd.Prim, *schemas: str) -> None:
    for schema in schemas:
        prim.AddAppliedSchema(schema)


def set_approximation(prim: Usd.Prim, approximation: str, resolution: int | None = None) -> None:
    apply(prim, "PhysicsMeshCollisionAPI", *(["PhysxSDFMeshCollisionAPI"] if approximation == "sdf" else []))
    set_values(prim, {"physics:approximation": approximation, "physxSDFMeshCollision:sdfResolution": resolution})


def set_color(prim: Usd.Prim, color: ArrayLike) -> None:
    UsdGeom.Gprim(prim).CreateDisplayColorPrimvar("constant").Set([Gf.Vec3f(*np.asarray(color, float).tolist())])


def relate(prim: Usd.Prim, name: str, targets: Iterable[Usd.Prim]) -> None:
    prim.CreateRelationship(name, custom=False).SetTargets([target.GetPath() for target in targets])


def quaternion(xyzw: ArrayLike) -> Gf.Quatd:
    x, y, z, w = np.asarray(xyzw, float).tolist()
    return Gf.Quatd(w, x, y, z).GetNormalized()


def place(
    prim: Usd.Prim, position: ArrayLike = (0, 0, 0), rotation: ArrayLike = (0, 0, 0, 1), scale: ArrayLike | None = None
) -> Usd.Prim:
    xform = UsdGeom.Xformable(prim)
    xform.AddTranslateOp().Set(Gf.Vec3d(*np.asarray(position, float).tolist()))
    xform.AddOrientOp(UsdGeom.XformOp.PrecisionDouble).Set(quaternion(rotation))
    if scale is not None:
        xform.AddScaleOp(UsdGeom.XformOp.PrecisionDouble).Set(Gf.Vec3d(*np.asarray(scale, float).tolist()))
    return prim


def mesh_values(vertices: ArrayLike, triangles: ArrayLike) -> dict[str, Any]:
    corners = np.asarray(triangles, np.int32)
    return {
        "points": Vt.Vec3fArray.FromNumpy(np.asarray(vertices, np.float32)),
        "faceVertexCounts": Vt.IntArray.FromNumpy(np.full(len(corners), 3, np.int32)),
        "faceVertexIndices": Vt.IntArray.FromNumpy(corners.ravel()),
        "subdivisionScheme": "none",
    }


def valid_name(name: str) -> str:
    """Replaces the characters that USD refuses in a prim's name. Letters of every script are kept."""
    if Sdf.Path.IsValidIdentifier(name):
        return name
    plain = "".join(character if Sdf.Path.IsValidIdentifier(f"_{character}") else "_" for character in name)
    return plain if Sdf.Path.IsValidIdentifier(plain) else f"_{plain}"


def add_child(parent: Usd.Prim, name: str, kind: str, *schemas: str) -> Usd.Prim:
    """Defines a child prim, with a number after its name if that is taken."""
    name = valid_name(name)
    candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(1)))
    free = next(candidate for candidate in candidates if not parent.GetChild(candidate))
    prim = parent.GetStage().DefinePrim(parent.GetPath().AppendChild(free), kind)
    apply(prim, *schemas)
    return prim


def add_children(parent: Usd.Prim, children: Mapping[_Key, tuple[str, str]]) -> dict[_Key, Usd.Prim]:
    """Each child is a name and a type. A name that is valid as it stands is never lost to one that had to change."""
    order = sorted(children, key=lambda key: not Sdf.Path.IsValidIdentifier(children[key][0]))
    prims = {key: add_child(parent, *children[key]) for key in order}
    if order != list(children):
        parent.SetChildrenReorder([prims[key].GetName() for key in children])
    return prims
