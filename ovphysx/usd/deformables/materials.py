"""The constants of a deformable, from its material in either spelling of the schemas."""

import math
from typing import NamedTuple

import numpy as np
from pxr import Usd, UsdShade

from ovphysx.deformables import Material
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Attribute, Role
from ovphysx.usd.stage.scene import Units
from ovphysx.usd.stage.tree import Node, Tree

# In SI units, and by dimension where there are four.
_MODULUS, _POISSONS_RATIO, _DENSITY, _FRICTION = 1e6, 0.3, 1000.0, 0.5
_THICKNESS = (0.01, 0.01, 0.001, 0.0)
_DAMPING, _VISCOUS_TIME = 1.0, (0.0, 0.0, 0.0, 0.003)


class Constants(NamedTuple):
    material: Material
    section: float
    radius: float
    density: float


def bound_prim(prim: Usd.Prim) -> Usd.Prim:
    return UsdShade.MaterialBindingAPI(prim).ComputeBoundMaterial("physics")[0].GetPrim()


def bound_material(tree: Tree, node: Node) -> Node | None:
    prim = bound_prim(node.prim)
    return (tree.by_path.get(prim.GetPath().pathString) or Node(prim, None, 0, tree.time)) if prim else None


def read_constants(tree: Tree, node: Node, body: Node, dimension: int, scale: float, units: Units) -> Constants:
    """`scale` is that of the prim's `widths`."""
    holders = [each for each in (node, body, bound_material(tree, node)) if each]
    for holder in holders:
        holder.roles |= Role.DEFORMABLE

    def read(*spellings: Attribute) -> float | None:
        return next((value for each in holders if (value := each.first(*spellings)) is not None), None)

    def positive(name: str, *values: float | None) -> float:
        """PhysX writes 0 for what it leaves to the next source."""
        if not (value := next((each for each in values if each), 0.0)) < math.inf:
            raise PhysXValueError(f"{node.path}: its {name} must be finite")
        return value

    def given(value: float | None, otherwise: float) -> float:
        return otherwise if value is None else value

    if (modulus := read(*attributes.YOUNGS_MODULUS)) == 0:
        raise PhysXValueError(f"{node.path}: its youngsModulus must be greater than 0")
    modulus = given(modulus, units.mass(_MODULUS) * units.meters_per_unit)
    if not (ratio := given(read(*attributes.POISSONS_RATIO), _POISSONS_RATIO)) < 0.5:
        raise PhysXValueError(f"{node.path}: its poissonsRatio must be less than 0.5, not {ratio:g}")
    density = positive("density", read(attributes.DENSITY, attributes.OMNI_DENSITY), units.density(_DENSITY))
    thickness, section, bending = 0.0, 1.0, 0.0
    if dimension < 3:
        own = attributes.SURFACE if dimension == 2 else attributes.CURVES
        thickness = positive(
            "thickness",
            _thickness(tree, node, dimension, scale),
            read(*own.thickness),
            units.length(_THICKNESS[dimension]),
        )
        section = (math.pi / 6 * thickness**3, math.pi / 4 * thickness**2, thickness)[dimension]
    if dimension in (1, 2):
        moment = math.pi / 64 * thickness**4 if dimension == 1 else thickness**3
        stiffness = read(*own.stretch)
        modulus = positive("stretch stiffness", stiffness and stiffness / section, read(*own.stretch_modulus), modulus)
        plate = 1.0 if dimension == 1 else 1 / (12 * (1 - ratio**2))
        bending = given(read(*own.bend), moment * given(read(*own.bend_modulus), plate * modulus))
    friction = given(read(attributes.DYNAMIC_FRICTION, attributes.OMNI_DYNAMIC_FRICTION), _FRICTION)
    material = Material(
        modulus,
        ratio,
        bending,
        given(read(attributes.DEFORMATION_DAMPING), _DAMPING),
        given(read(attributes.DEFORMABLE_LINEAR_DAMPING), 0.0),
        given(read(attributes.ELASTICITY_DAMPING), _VISCOUS_TIME[dimension]),
        given(read(attributes.STATIC_FRICTION, attributes.OMNI_STATIC_FRICTION), friction),
        friction,
    )
    return Constants(material, section, thickness / 2, density)


def _thickness(tree: Tree, node: Node, dimension: int, scale: float) -> float | None:
    """What the prim itself says."""
    values = np.array(node[attributes.THICKNESSES])
    if not len(values) and dimension < 2 and (widths := node.value("widths")) is not None:
        values = scale * np.array(widths, float)
    if not len(values):
        return None
    if not (np.isfinite(values) & (values > 0)).all():
        raise PhysXValueError(f"{node.path}: its widths or thicknesses must be finite and greater than 0")
    if values.min() < values.max():
        tree.warn(node, "has several thicknesses; their mean is used throughout")
    return float(values.mean())
