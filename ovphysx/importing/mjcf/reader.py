"""Reads an MJCF model into a blueprint, and notes once for each kind what the simulation does not use."""

from itertools import compress

import numpy as np

from ovphysx.files import one_line
from ovphysx.geometry.poses import ZERO, float3
from ovphysx.importing.blueprint import Blueprint, Element, Inertial, Link, Scene, Site, listed
from ovphysx.importing.documents import Document
from ovphysx.importing.mjcf.actuators import read_actuators
from ovphysx.importing.mjcf.equalities import read_equalities
from ovphysx.importing.mjcf.flexes import read_flexes
from ovphysx.importing.mjcf.geoms import primitive, read_filters, read_shapes
from ovphysx.importing.mjcf.joints import read_joints, soften_limits
from ovphysx.importing.mjcf.model import Compiled, pose_of
from ovphysx.importing.mjcf.parts import Parts
from ovphysx.importing.mjcf.sensors import read_sensors
from ovphysx.importing.mjcf.tendons import read_tendons

_KINDS = {"geom": "geom", "pair": "pair", "jnt": "joint", "dof": "joint", "tendon": "tendon", "actuator": "actuator"}
# What is said of the rows of MuJoCo's arrays that differ from its default.
_ARRAYS = {
    "solreffriction is left out": "pair_solreffriction",
    "adhesion is left out": "geom_adhesion pair_adhesion",
    "a joint's friction holds it still, whatever its solreffriction and solimpfriction": "dof_solref dof_solimp",
    "nonlinear stiffness is left out": "jnt_stiffnesspoly tendon_stiffnesspoly",
    "nonlinear damping is left out": "dof_dampingpoly tendon_dampingpoly actuator_dampingpoly",
    "yielding of springs is left out": "jnt_springyield tendon_springyield",
    "a tendon's friction on what it wraps is left out": "tendon_capnum",
}
_DEFAULTS = {"solref": (0.02, 1), "solimp": (0.9, 0.95, 0.001, 0.5, 2)}  # all others are zero
_USED_OPTIONS = {
    *("timestep", "gravity", "magnetic", "density", "viscosity", "wind", "cone", "impratio"),
    *("disableactuator", "disableflags", "enableflags"),
}
_USED_FLAGS = {
    *("actuation", "constraint", "contact", "damper", "equality", "filterparent"),
    *("frictionloss", "gravity", "limit", "sensor", "spring", "clampctrl", "refsafe"),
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
    parts = Parts(compiled, blueprint, links, shapes, _read_sites(compiled, links))
    read_joints(parts)
    blueprint.check_size(document.name)
    for read in (
        read_flexes,
        read_tendons,
        read_actuators,
        soften_limits,
        read_equalities,
        _read_fluid,
        read_sensors,
        _read_keyframes,
        read_filters,
    ):
        read(parts)
    note_unused(compiled, blueprint)
    return blueprint


def _read_bodies(compiled: Compiled, blueprint: Blueprint) -> list[Link]:
    """One link for each of MuJoCo's bodies, the world too."""
    model = compiled.model
    # A body that is welded to the world is a robot's base if a joint is below it, and else mere scenery.
    jointed = model.jnt_bodyid[~compiled.carriers[model.jnt_bodyid]]
    moving = {*model.body_rootid[jointed].tolist(), *model.body_rootid[model.body_mocapid >= 0].tolist()}
    links = [Link("world", motion="static")]
    for body in range(1, model.nbody):
        pose = links[model.body_parentid[body]].pose @ pose_of(model.body_pos[body], model.body_quat[body])
        link = Link(compiled.name("body", body), pose, inertial=compiled.frame_inertial)
        links.append(link)
        if model.body_mocapid[body] >= 0:
            link.motion = "kinematic"
        elif model.body_rootid[body] not in moving or compiled.carriers[body]:
            link.motion = "static"

        mass, moments = float(model.body_mass[body]), model.body_inertia[body]
        if mass > 0:
            frame = pose_of(model.body_ipos[body], model.body_iquat[body])
            # MuJoCo allows a point mass on a body that has no joint of its own.
            link.inertial = Inertial(mass, frame, float3(moments) if moments.all() else compiled.frame_inertial.moments)
        link.has_gravity = bool(model.body_gravcomp[body] != 1)
        if model.body_gravcomp[body] not in (0, 1) and link.motion == "dynamic":
            blueprint.set(link, {"mjc:gravcomp": float(model.body_gravcomp[body])})
    blueprint.links = list(compress(links, ~compiled.carriers))
    return links


def _read_sites(compiled: Compiled, links: list[Link]) -> list[Site]:
    model = compiled.model
    sites = [
        Site(compiled.name("site", at), pose_of(model.site_pos[at], model.site_quat[at])) for at in range(model.nsite)
    ]
    for site, body in zip(sites, model.site_bodyid, strict=True):
        links[body].sites.append(site)
    return sites


def _read_fluid(parts: Parts) -> None:
    """It goes on the root prim, so that a reference to the model brings it along. So does the time step."""
    model, blueprint, options = parts.compiled.model, parts.blueprint, parts.compiled.model.opt
    is_passive = parts.compiled.is_on("spring") or parts.compiled.is_on("damper")
    has_fluid = is_passive and (options.density > 0 or options.viscosity > 0)
    if has_fluid or any(each.values["mjc:gainType"] == "muscle" for each in parts.actuators.values()):
        blueprint.set(blueprint, {"mjc:option:timestep": float(options.timestep)})
    if not has_fluid:
        return
    values = {
        "density": max(options.density, 0.0),
        "viscosity": max(options.viscosity, 0.0),
        "wind": float3(options.wind),
    }
    blueprint.set(blueprint, {f"mjc:option:{name}": value for name, value in values.items()})
    for link in blueprint.links:
        if link.inertial is parts.compiled.frame_inertial and link.motion == "dynamic":
            blueprint.set(link, {"ovphysx:fluid:enabled": False})
    for geom in np.flatnonzero(model.geom_fluid[:, 0] > 0):
        shape, link = parts.shapes[geom], parts.links[model.geom_bodyid[geom]]
        if link.motion != "dynamic":
            continue
        if shape.kind == "Mesh":  # MuJoCo takes its bounding box
            pose, size = pose_of(model.geom_pos[geom], model.geom_quat[geom]), float3(model.geom_size[geom])
            shape = primitive(f"{shape.name}_fluid", "box", pose, size) or shape
            shape.is_drawn = False
            link.shapes.append(shape)
        blueprint.set(shape, {"ovphysx:fluid:coefficients": model.geom_fluid[geom].tolist()})


def _read_keyframes(parts: Parts) -> None:
    model = parts.compiled.model
    activations = [model.actuator_actadr[index] for index in parts.actuators if model.actuator_actnum[index]]
    is_node = parts.compiled.carriers[model.jnt_bodyid]
    if model.nkey and is_node.any():
        parts.blueprint.note(None, "keyframes leave flexes as they were loaded")
    for index in range(model.nkey):
        values = {name: getattr(model, f"key_{name}")[index] for name in ("qpos", "qvel", "ctrl", "mpos", "mquat")}
        for name, columns in (("qpos", model.jnt_qposadr), ("qvel", model.jnt_dofadr)):
            values[name] = np.delete(values[name], columns[is_node])
        values["act"] = model.key_act[index, activations]
        given = {f"mjc:{name}": each.tolist() for name, each in values.items() if len(each)}
        parts.blueprint.add(Element(parts.compiled.name("key", index), "MjcKeyframe", given))


def note_unused(compiled: Compiled, blueprint: Blueprint) -> None:
    used = compiled.model.geom_plugin  # MuJoCo has made a mesh of such a field
    if names := [compiled.name("plugin", at) for at in range(compiled.model.nplugin) if at not in used]:
        blueprint.note(None, f"each <plugin> is left out: {listed(names)}")
    for text, arrays in _ARRAYS.items():
        if names := [name for array in arrays.split() for name in _changed(compiled, array)]:
            blueprint.note(None, f"{text}: {listed(names)}")
    model, options = compiled.model, _unused_options(compiled)
    if bounded := [
        compiled.name("joint", at) for at in np.flatnonzero(model.jnt_actgravcomp & model.jnt_actfrclimited).tolist()
    ]:
        blueprint.note(None, f"gravity compensation does not count towards actuatorfrcrange: {listed(bounded)}")
    if "flag override" in options:
        blueprint.note(None, "the flag override is left out, so contacts keep their own parameters")
    remarks = [f"these options mean nothing here: {', '.join(options)}"] if options else []
    remarks += [f"MuJoCo warns: {one_line(warning)}" for warning in compiled.warnings]
    blueprint.set(blueprint, {"ovphysx:remark": "; ".join(remarks) or None})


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
    names = [name for name in dir(options) if not name.startswith("_") and name not in _USED_OPTIONS]
    flags = [*compiled.flags("Disable", options.disableflags), *compiled.flags("Enable", options.enableflags)]
    return [
        *(name for name in names if np.any(getattr(options, name) != getattr(defaults, name))),
        *(f"flag {flag}" for flag in flags if flag not in _USED_FLAGS),
    ]
