"""Authors deformables, their materials and their attachments, in the `Physics…` spelling of the schemas."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pxr import Usd, UsdShade, Vt

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.authoring.prims import add_child, apply, mesh_values, relate, set_values
from ovphysx.usd.deformables.materials import bound_prim

_PRIMS, _APIS = ("Points", "BasisCurves", "Mesh", "TetMesh"), ("Points", "Curves", "Surface", "Volume")


def add_deformable(parent: Usd.Prim, name: str, points: Floats, elements: Indices, is_filled: bool = False) -> Usd.Prim:
    """The corners of an element tell its kind. `is_filled` makes triangles the boundary of a volume."""
    prim, api = add_geometry(parent, name, points, elements), _APIS[elements.shape[1] - 1 + is_filled]
    apply(prim, "PhysicsDeformableBodyAPI", f"Physics{api}DeformableSimAPI", "PhysicsCollisionAPI")
    return prim


def add_geometry(parent: Usd.Prim, name: str, points: Floats, elements: Indices) -> Usd.Prim:
    dimension = elements.shape[1] - 1
    values: dict[str, Any] = {"points": Vt.Vec3fArray.FromNumpy(np.asarray(points, np.float32))}
    if dimension == 1:
        values |= _curve_values(name, len(points), elements)
    elif dimension == 2:
        values = mesh_values(points, elements)
    elif dimension == 3:
        values["tetVertexIndices"] = Vt.Vec4iArray.FromNumpy(np.asarray(elements, np.int32))
    set_values(prim := add_child(parent, name, _PRIMS[dimension]), values)
    return prim


def _curve_values(name: str, count: int, segments: Indices) -> dict[str, Any]:
    """USD knows only curves whose points are in a row."""
    low, high = np.sort(segments, axis=1).T
    is_closing = high - low > 1
    ends = np.setdiff1d(np.arange(count), low[~is_closing])
    firsts = np.append(0, ends[:-1] + 1)
    if is_closing.any() and sorted(zip(low[is_closing], high[is_closing], strict=True)) != [
        *zip(firsts, ends, strict=True)
    ]:
        raise PhysXValueError(f"{name}: the segments of a rope must join its points in their order, with no branch")
    return {
        "curveVertexCounts": (ends + 1 - firsts).tolist(),
        "type": "linear",
        "wrap": "periodic" if is_closing.any() else None,
    }


def bind_material(prim: Usd.Prim, dimension: int, values: Mapping[str, Any]) -> Usd.Prim:
    material = add_child(prim, "material", "Material", "PhysicsMaterialAPI")
    apply(material, f"Physics{_APIS[dimension]}DeformableMaterialAPI")
    set_values(material, values)
    UsdShade.MaterialBindingAPI.Apply(prim).Bind(UsdShade.Material(material), materialPurpose="physics")
    return material


def overlay_material(
    prim: Usd.Prim, body: Usd.Prim, dimension: int, values: Mapping[str, Any], outranked: Iterable[str]
) -> None:
    """Clears what says the same in another spelling or on a prim that comes first, and what ends as `outranked`."""
    material = bound_prim(prim) or bind_material(prim, dimension, {})
    endings = tuple(name.rpartition(":")[2].lower() for name in (*values, *outranked))
    for holder in (prim, body, material):
        for attribute in holder.GetAuthoredAttributes():
            if attribute.GetNamespace() and attribute.GetBaseName().lower().endswith(endings):
                attribute.Clear()
    set_values(material, values)


def attach(prim: Usd.Prim, nodes: ArrayLike, target: str | None, other_nodes: ArrayLike | None = None) -> None:
    """Holds nodes where they are, in the frame of a prim or of the world, or else on another deformable's nodes."""
    attachment = add_child(prim, "attachment", "PhysicsAttachment")
    relate(attachment, "physics:src0", [prim])
    if target:
        attachment.CreateRelationship("physics:src1", custom=False).SetTargets([target])
    for side, indices in enumerate((nodes, other_nodes)):
        if indices is not None:
            set_values(
                attachment, {f"physics:type{side}": "point", f"physics:indices{side}": np.ravel(indices).tolist()}
            )
