"""Defining prims, with names that USD accepts, and setting their values."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from pxr import Gf, Sdf, Usd, UsdGeom

from ovphysx.geometry.poses import Pose, Quaternion, Vector

_Key = TypeVar("_Key")
_TYPES = {bool: Sdf.ValueTypeNames.Bool, float: Sdf.ValueTypeNames.Float, str: Sdf.ValueTypeNames.Token}


def valid_name(name: str) -> str:
    if Sdf.Path.IsValidIdentifier(name):
        return name
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)
    return plain if Sdf.Path.IsValidIdentifier(plain) else f"_{plain}"


def define(parent: Usd.Prim, name: str, kind: str, *schemas: str) -> Usd.Prim:
    """A new child, numbered if its name is taken."""
    name = valid_name(name)
    candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(1)))
    free = next(candidate for candidate in candidates if not parent.GetChild(candidate))
    prim = parent.GetStage().DefinePrim(parent.GetPath().AppendChild(free), kind)
    apply(prim, *schemas)
    return prim


def define_all(parent: Usd.Prim, children: Mapping[_Key, tuple[str, str]]) -> dict[_Key, Usd.Prim]:
    """Each child is a name and a type. A name that is valid as it stands is never lost to one that had to change."""
    order = sorted(children, key=lambda key: not Sdf.Path.IsValidIdentifier(children[key][0]))
    prims = {key: define(parent, *children[key]) for key in order}
    if order != list(children):
        parent.SetChildrenReorder([prims[key].GetName() for key in children])
    return prims


def apply(prim: Usd.Prim, *schemas: str) -> None:
    for schema in schemas:
        prim.AddAppliedSchema(schema)


def put(prim: Usd.Prim, values: Mapping[str, Any]) -> None:
    """The PhysX and Newton schemas are not installed, so their attributes take the type of the value."""
    for name, value in values.items():
        kind = None if prim.HasAttribute(name) else _TYPES[float if isinstance(value, float) else type(value)]
        (prim.CreateAttribute(name, kind, custom=False) if kind else prim.GetAttribute(name)).Set(value)


def relate(prim: Usd.Prim, name: str, targets: Iterable[Usd.Prim]) -> None:
    prim.CreateRelationship(name, custom=False).SetTargets([target.GetPath() for target in targets])


def place(prim: Usd.Prim, pose: Pose, scale: Sequence[float] = (1.0, 1.0, 1.0)) -> None:
    xform = UsdGeom.Xformable(prim)
    xform.AddTranslateOp().Set(Gf.Vec3d(*pose.position))
    xform.AddOrientOp(UsdGeom.XformOp.PrecisionDouble).Set(Gf.Quatd(pose.rotation[3], *pose.rotation[:3]))
    if tuple(scale) != (1, 1, 1):
        xform.AddScaleOp(UsdGeom.XformOp.PrecisionDouble).Set(Gf.Vec3d(*scale))


def point(position: Vector) -> Gf.Vec3f:
    return Gf.Vec3f(*position)


def quaternion(rotation: Quaternion) -> Gf.Quatf:
    return Gf.Quatf(rotation[3], *rotation[:3])
