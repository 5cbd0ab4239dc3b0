"""Finds the unit of the angles that a converter copied from MJCF."""

import math
from collections.abc import Iterator

from pxr import Sdf

from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.node import Node
from ovphysx.usd.stage.values import checked_token

_UNITS = {"degree": math.pi / 180, "radian": 1.0}


def spring_unit(joint: Node) -> float:
    """Radians for each unit of `mjc:springref`.

    The physics scene says which. A reference to a robot leaves its scene behind, so the layers that the joint comes
    from are asked before those of the stage.
    """
    own = [spec.layer for spec in joint.prim.GetPrimStack()]
    for layer in dict.fromkeys([*own, *joint.prim.GetStage().GetLayerStack()]):
        for scene in _scenes(layer):
            if unit := scene.attributes.get(attributes.MJC_ANGLE.name):
                return _UNITS[checked_token(scene.path.pathString, unit.name, unit.default, list(_UNITS))]
            if layer in own and "MjcSceneAPI" in scene.GetInfo("apiSchemas").GetAppliedItems():
                return _UNITS[attributes.MJC_ANGLE.default]
    return _UNITS[attributes.MJC_ANGLE.default]


def _scenes(layer: Sdf.Layer) -> Iterator[Sdf.PrimSpec]:
    """Scenes are kept near the top, and a whole layer is too much to search for each joint."""
    tops = list(layer.rootPrims)
    yield from (spec for spec in tops if spec.typeName in ("PhysicsScene", ""))
    yield from (spec for top in tops for spec in top.nameChildren if spec.typeName == "PhysicsScene")
