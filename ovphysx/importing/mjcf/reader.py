"""The stages of reading an MJCF model, and its bodies."""

from ovphysx.geometry.poses import ZERO
from ovphysx.importing.blueprint import Blueprint, Inertial, Link, Scene, vector
from ovphysx.importing.documents import Document
from ovphysx.importing.mjcf.actuators import read_actuators
from ovphysx.importing.mjcf.equalities import read_equalities
from ovphysx.importing.mjcf.filters import read_filters
from ovphysx.importing.mjcf.joints import read_joints
from ovphysx.importing.mjcf.model import Compiled, pose_of
from ovphysx.importing.mjcf.shapes import read_shapes
from ovphysx.importing.mjcf.unused import note_unused


def read_mjcf(document: Document) -> Blueprint:
    compiled = Compiled(document)
    options = compiled.model.opt
    if not 0 < options.timestep <= 1:
        raise document.error(f"its timestep must be above 0 and at most 1 s, not {options.timestep:g}")
    scene = Scene(vector(options.gravity) if compiled.is_on("gravity") else ZERO, options.timestep)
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
    moving = set(model.body_rootid[model.jnt_bodyid].tolist()) | set(
        model.body_rootid[model.body_mocapid >= 0].tolist()
    )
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
            link.inertial = Inertial(mass, frame, vector(moments) if moments.all() else compiled.frame_inertial.moments)
        link.has_gravity = bool(model.body_gravcomp[body] != 1)
        if model.body_gravcomp[body] not in (0, 1):
            blueprint.note(link, "a gravcomp other than 0 or 1 is left out")

    for site in range(model.nsite):
        place = pose_of(model.site_pos[site], model.site_quat[site])
        links[model.site_bodyid[site]].sites.append((compiled.name("site", site), place))
    blueprint.links = list(links)
    return links
