"""Names what an MJCF model sets, and the simulation does not use: once for each kind."""

import numpy as np

from ovphysx.importing.blueprint import Blueprint, listed
from ovphysx.importing.mjcf.model import Compiled
from ovphysx.usd.diagnostics import one_line

_COUNTS = {"tendon": "ntendon", "flex": "nflex", "plugin": "nplugin", "sensor": "nsensor", "key": "nkey"}
_KINDS = {"geom": "geom", "pair": "pair", "jnt": "joint", "dof": "joint", "eq": "equality", "actuator": "actuator"}
_RIGID = "is left out, since contacts, limits and equalities are rigid"
# What is said of the rows of MuJoCo's arrays that differ from its default.
_ARRAYS = {
    f"solref {_RIGID}": "geom_solref pair_solref pair_solreffriction jnt_solref dof_solref eq_solref",
    f"solimp {_RIGID}": "geom_solimp pair_solimp jnt_solimp dof_solimp eq_solimp",
    "margin is left out": "geom_margin pair_margin jnt_margin",
    "gap is left out": "geom_gap pair_gap",
    "adhesion is left out": "geom_adhesion pair_adhesion",
    "surface velocity is left out": "geom_surfacevel",
    "fluidshape is left out": "geom_fluid",
    "nonlinear stiffness is left out": "jnt_stiffnesspoly",
    "nonlinear damping is left out": "dof_dampingpoly actuator_dampingpoly",
    "yielding of springs is left out": "jnt_springyield",
    "actuatorgravcomp is left out": "jnt_actgravcomp",
    "actuators' own armature is left out": "actuator_armature",
    "actuators' own damping is left out": "actuator_damping",
    "delay is left out": "actuator_delay",
}
_DEFAULTS = {"solref": (0.02, 1), "solimp": (0.9, 0.95, 0.001, 0.5, 2)}  # all others are zero
_USED_OPTIONS = {"timestep", "gravity", "disableactuator", "disableflags", "enableflags"}
_FLUID = ("density", "viscosity", "wind")
_USED_FLAGS = {
    *("actuation", "constraint", "contact", "damper", "equality", "filterparent"),
    *("frictionloss", "gravity", "limit", "sensor", "spring"),
}


def note_unused(compiled: Compiled, blueprint: Blueprint) -> None:
    for kind, count in _COUNTS.items():
        if names := [compiled.name(kind, index) for index in range(getattr(compiled.model, count))]:
            blueprint.note(None, f"each <{kind}> is left out: {listed(names)}")
    for text, arrays in _ARRAYS.items():
        if names := [name for array in arrays.split() for name in _changed(compiled, array)]:
            blueprint.note(None, f"{text}: {listed(names)}")
    if any(np.any(getattr(compiled.model.opt, name)) for name in _FLUID):
        blueprint.note(None, "the fluid's density, viscosity and wind are left out")
    if options := _unused_options(compiled):
        blueprint.note(None, f"these options are left out: {', '.join(options)}")
    for warning in compiled.warnings:
        blueprint.note(None, f"MuJoCo warns: {one_line(warning)}")


def _changed(compiled: Compiled, array: str) -> list[str]:
    """Nothing if this version of MuJoCo has no such array."""
    prefix, _, attribute = array.partition("_")
    if (values := getattr(compiled.model, array, None)) is None:
        return []
    rows = np.nonzero(values != _DEFAULTS.get(attribute, 0))[0]
    rows = compiled.model.dof_jntid[rows] if prefix == "dof" else rows
    return [compiled.name(_KINDS[prefix], row) for row in np.unique(rows).tolist()]


def _unused_options(compiled: Compiled) -> list[str]:
    """From MuJoCo's own list, so that those of a newer version are named too."""
    options = compiled.model.opt
    defaults = type(options)()
    names = [name for name in dir(options) if not name.startswith("_") and name not in (*_USED_OPTIONS, *_FLUID)]
    flags = [*compiled.flags("Disable", options.disableflags), *compiled.flags("Enable", options.enableflags)]
    return [
        *(name for name in names if np.any(getattr(options, name) != getattr(defaults, name))),
        *(f"flag {flag}" for flag in flags if flag not in _USED_FLAGS),
    ]
