"""Reads an MJCF model into a blueprint, and notes once for each kind what the simulation does not use."""

import numpy as np

from ovphysx.files import one_line
from ovphysx.geometry.poses import ZERO, float3
from ovphysx.importing.blueprint import Blueprint, Inertial, Link, Scene, listed
from ovphysx.importing.documents import Document
from ovphysx.importing.mjcf.actuators import read_actuators
from ovphysx.importing.mjcf.geoms import read_filters, read_shapes
from ovphysx.importing.mjcf.joints import read_equalities, read_joints
from ovphysx.importing.mjcf.model import Compiled, pose_of

_COUNTS = {"tendon": "ntendon", "flex": "nflex", "plugin": "nplugin", "sensor": "nsensor", "key": "nkey"}
_KINDS = {"geom": "geom", "pair": "pair", "jnt": "joint", "dof": "joint", "eq": "equality", "actuator": "actuator"}
_RIGID = "is left out, since limits and equalities are rigid"
# What is said of the rows of MuJoCo's arrays that differ from its default.
_ARRAYS = {
    f"solref {_RIGID}": "jnt_solref dof_solref eq_solref",
    f"solimp {_RIGID}": "jnt_solimp dof_solimp eq_solimp",
    "margin is left out": "jnt_margin",
    "solreffriction is left out": "pair_solreffriction",
    "adhesion is left out": "geom_adhesion pair_adhesion",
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


def read_mjcf(document: Document) -> Blueprint:
    compiled = Compiled(document)
    options = compiled.model.opt
    if not 0 < options.timestep <= 1:
        raise document.error(f"its timestep must be above 0 and at most 1 s, not {options.timestep:g}")
    scene = Scene(float3(options.gravity) if compiled.is_on("gravity") else ZERO, options.timestep)
    blueprint = Blueprint(document.root.get("model") or document.path.stem, self_collision=True, scene=scene)

    links = _read_bodies(compiled, blueprint)
    shapes = read_shapes(compiled, blueprint, links)
    joints = read_joints(compiled, blueprint, links)
    blueprint.check_size(document.name)
    read_actuators(compiled, blueprint, joints)
    read_equalities(compiled, blueprint, links, joints)
    read_filters(compiled, blueprint, links, shapes)
    note_unused(compiled, blueprint)
    return blueprint


def _read_bodies(compiled: Compiled, blueprint: Blueprint) -> list[Link]:
    """One link for each of MuJoCo's bodies, the world too."""
    model = compiled.model
    # A body that is welded to the world is a robot's base if a joint is below it, and else mere scenery.
    moving = {*model.body_rootid[model.jnt_bodyid].tolist(), *model.body_rootid[model.body_mocapid >= 0].tolist()}
    links = [Link("world", motion="static")]
    for body in range(1, model.nbody):
        pose = links[model.body_parentid[body]].pose @ pose_of(model.body_pos[body], model.body_quat[body])
        link = Link(compiled.name("body", body), pose, inertial=compiled.frame_inertial)
        links.append(link)
        if model.body_mocapid[body] >= 0:
            link.motion = "kinematic"
        elif model.body_rootid[body] not in moving:
            link.motion = "static"

        mass, moments = float(model.body_mass[body]), model.body_inertia[body]
        if mass > 0:
            frame = pose_of(model.body_ipos[body], model.body_iquat[body])
            # MuJoCo allows a point mass on a body that has no joint of its own.
            link.inertial = Inertial(mass, frame, float3(moments) if moments.all() else compiled.frame_inertial.moments)
        link.has_gravity = bool(model.body_gravcomp[body] != 1)
        if model.body_gravcomp[body] not in (0, 1):
            blueprint.note(link, "a gravcomp other than 0 or 1 is left out")

    for site in range(model.nsite):
        place = pose_of(model.site_pos[site], model.site_quat[site])
        links[model.site_bodyid[site]].sites.append((compiled.name("site", site), place))
    blueprint.links = list(links)
    return links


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
    """Names the elements whose rows of an array differ from the default, if this MuJoCo has that array."""
    prefix, _, attribute = array.partition("_")
    if (values := getattr(compiled.model, array, None)) is None:
        return []
    rows = np.nonzero(values != _DEFAULTS.get(attribute, 0))[0]
    rows = compiled.model.dof_jntid[rows] if prefix == "dof" else rows
    return [compiled.name(_KINDS[prefix], row) for row in np.unique(rows).tolist()]


def _unused_options(compiled: Compiled) -> list[str]:
    """Names the ignored options, going by MuJoCo's own list, so that a newer version's are named too."""
    options = compiled.model.opt
    defaults = type(options)()
    names = [name for name in dir(options) if not name.startswith("_") and name not in (*_USED_OPTIONS, *_FLUID)]
    flags = [*compiled.flags("Disable", options.disableflags), *compiled.flags("Enable", options.enableflags)]
    return [
        *(name for name in names if np.any(getattr(options, name) != getattr(defaults, name))),
        *(f"flag {flag}" for flag in flags if flag not in _USED_FLAGS),
    ]
