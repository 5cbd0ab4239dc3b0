"""Reads how MuJoCo's geoms and explicit pairs behave in contact."""

from typing import Any

from ovphysx.description import ContactLaw
from ovphysx.importing.blueprint import Link
from ovphysx.importing.mjcf.model import Compiled


def geom_law(compiled: Compiled, geom: int, link: Link) -> ContactLaw:
    model = compiled.model
    mass = link.inertial.mass if link.inertial else 0.0
    velocities = getattr(model, "geom_surfacevel", None)  # like solmix, only some versions of MuJoCo have it
    return _common_law(compiled, "geom", geom)._replace(
        dimension=int(model.geom_condim[geom]),
        priority=int(model.geom_priority[geom]),
        friction=tuple(model.geom_friction[geom].tolist()),
        solmix=float(model.geom_solmix[geom]) if hasattr(model, "geom_solmix") else 1.0,
        inverse_weight=float(model.body_invweight0[model.geom_bodyid[geom], 0]) * mass,
        surface_velocity=(0.0,) * 6 if velocities is None else tuple(velocities[geom].tolist()),
    )


def pair_law(compiled: Compiled, pair: int) -> ContactLaw:
    sliding, _, torsional, rolling, _ = compiled.model.pair_friction[pair].tolist()
    dimension = int(compiled.model.pair_dim[pair])
    return _common_law(compiled, "pair", pair)._replace(dimension=dimension, friction=(sliding, torsional, rolling))


def _common_law(compiled: Compiled, kind: str, index: int) -> ContactLaw:
    def own(name: str) -> Any:
        return getattr(compiled.model, f"{kind}_{name}")[index].tolist()

    options = compiled.model.opt
    return ContactLaw(
        solref=tuple(own("solref")),
        solimp=tuple(own("solimp")),
        margin=own("margin"),
        gap=own("gap"),
        least_time=2 * options.timestep if compiled.is_on("refsafe") else 0.0,
        pyramid_ratio=options.impratio if compiled.word("Cone", options.cone) == "pyramidal" else 0.0,
    )
