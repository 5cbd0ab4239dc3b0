"""Authors the contact settings of MJCF's geoms and pairs, under the names of MuJoCo's own schema where it has them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from pxr import Sdf, Usd

from ovphysx.description import ContactLaw
from ovphysx.importing.blueprint import Pair, Shape
from ovphysx.usd.authoring.prims import add_child, relate, set_values
from ovphysx.usd.stage import attributes


def author_law(prim: Usd.Prim, law: ContactLaw) -> None:
    """The dimension marks the prim as a geom. The other settings are authored only if they are not the default."""
    set_values(prim, {attributes.CONDIM.name: law.dimension})
    values: dict[attributes.Attribute, Any] = {
        attributes.PRIORITY: law.priority,
        attributes.SOLMIX: law.solmix,
        attributes.SOLREF: law.solref,
        attributes.SOLIMP: law.solimp,
        attributes.MJC_MARGIN: law.margin,
        attributes.MJC_GAP: law.gap,
        attributes.LEAST_TIME_CONSTANT: law.least_time,
        attributes.PYRAMID_RATIO: law.pyramid_ratio,
        attributes.INVERSE_WEIGHT: law.inverse_weight,
        attributes.GEOM_SURFACE_VELOCITY: law.surface_velocity[:3],
        attributes.GEOM_SURFACE_SPIN: tuple(map(math.degrees, law.surface_velocity[3:])),
    }
    for attribute, value in values.items():
        if value == attribute.default:
            continue
        if attribute.is_array or isinstance(value, float):
            kind = Sdf.ValueTypeNames.DoubleArray if attribute.is_array else Sdf.ValueTypeNames.Double
            prim.CreateAttribute(attribute.name, kind, custom=False).Set(list(value) if attribute.is_array else value)
        else:
            set_values(prim, {attribute.name: value})


def author_pairs(top: Usd.Prim, pairs: Sequence[Pair], shapes: Mapping[Shape, Usd.Prim]) -> None:
    scope = add_child(top, "pairs", "Scope") if pairs else None
    for pair in pairs:
        prim = add_child(scope, pair.name, "Scope")
        relate(prim, attributes.PAIR_COLLIDERS.name, (shapes[shape] for shape in pair.shapes))
        set_values(prim, {attributes.PAIR_FRICTION.name: pair.law.friction})
        author_law(prim, pair.law)
