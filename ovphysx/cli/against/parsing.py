"""One MJCF or URDF file, as our importer and MuJoCo's parser each read it."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import mujoco
import numpy as np

from ovphysx.geometry.poses import rotate
from ovphysx.importing.blueprint import Blueprint, Inertial, Joint, Triangles
from ovphysx.importing.documents import Document, read_document
from ovphysx.importing.mjcf.model import ModelFiles
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.importing.formats import read_blueprint

# Our importer accepts an inertia that is tiny or rounded, and links are looked up by their names.
_URDF_SETTINGS = {"balanceinertia": "true", "boundinertia": "1e-12", "fusestatic": "false"}


class ParsedModel(NamedTuple):
    document: Document
    blueprint: Blueprint
    spec: Any  # an MjSpec
    changes: list[str]  # what both engines simulate otherwise than the file says, for the user

    def compiled(self) -> Any:
        with _blaming_mujoco(self.document):
            return self.spec.compile()


def parse_for_both(path: str, fixed_base: bool) -> ParsedModel:
    document = read_document(path, "robot", "mujoco")
    blueprint = read_blueprint(document, fixed_base or None, visuals=False)
    with _blaming_mujoco(document):
        if document.root.tag == "robot":
            changes = ["self-collision is off"]
            if any(joint.max_speed < math.inf for joint in blueprint.joints):
                changes.append("joints have no speed limits, since MuJoCo has none")
            for joint in blueprint.joints:
                joint.max_speed = math.inf
            return ParsedModel(document, blueprint, _urdf_spec(document, blueprint), changes)
        files = ModelFiles(read_document(path))  # anew, since each ModelFiles renames what its document refers to
        return ParsedModel(document, blueprint, mujoco.MjSpec.from_file(files.main, files.contents, files.contents), [])


@contextmanager
def _blaming_mujoco(document: Document) -> Iterator[None]:
    try:
        yield
    except PhysXValueError:
        raise
    except (ValueError, mujoco.FatalError) as error:
        raise document.error(f"MuJoCo cannot read it: {error}") from None


def _urdf_spec(document: Document, blueprint: Blueprint) -> Any:
    """A URDF does not say whether its base is fixed or its links collide, so MuJoCo gets our importer's choices."""
    robot, meshes = _without_mesh_files(document.root, blueprint)
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, "unicode"))
    for mesh in spec.meshes:
        points, corners, *_ = meshes[mesh.name]
        mesh.file, mesh.uservert, mesh.userface = "", points.ravel().tolist(), corners.ravel().tolist()
    for geom in spec.geoms:
        geom.conaffinity = int(geom.parent.name == "world")
    held = {joint.child for joint in blueprint.joints}
    for link in blueprint.links:
        if link.motion == "dynamic":
            body = spec.body(link.name)
            if link not in held and not body.joints:
                body.add_freejoint()
            if link.inertial:
                _set_inertia(body, link.inertial)
    coupled = {equality.name1 for equality in spec.equalities}
    for joint in blueprint.joints:
        if joint.mimic and joint.name not in coupled:
            _couple(spec, joint, *joint.mimic)
    return spec


def _set_inertia(body: Any, inertial: Inertial) -> None:
    """Gives MuJoCo our importer's inertia, since it would refuse the massless or impossible ones in the file."""
    mass, (position, (x, y, z, w)), moments = inertial
    if moments:
        body.mass, body.ipos, body.iquat, body.inertia = mass, position, (w, x, y, z), moments
        body.explicitinertial = True
    else:
        for geom in body.geoms:
            geom.mass = mass / len(body.geoms)


def _couple(spec: Any, follower: Joint, leader: Joint, ratio: float, offset: float) -> None:
    equality = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=follower.name, name2=leader.name)
    equality.data[:5] = offset, ratio, 0, 0, 0


def _without_mesh_files(source: Element, blueprint: Blueprint) -> tuple[Element, Mapping[str, Triangles]]:
    """MuJoCo neither finds ROS packages nor reads COLLADA, so it gets the triangles that our importer has read."""
    robot, meshes = Element("robot", name=blueprint.name), dict[str, Triangles]()
    SubElement(SubElement(robot, "mujoco"), "compiler", _URDF_SETTINGS)
    links = {link.name: link for link in blueprint.links}
    for element in source.iterfind("link"):
        link = SubElement(robot, "link", name=element.attrib["name"])
        for primitive in element.iterfind("collision"):
            if primitive.find("geometry/mesh") is None:
                SubElement(link, "collision").extend(primitive)  # without its name, which need not be unique
        for shape in links[link.attrib["name"]].shapes:
            if shape.collides and shape.triangles:
                # The pose and scale go into the points, since MuJoCo centres every mesh anyway.
                name, (points, corners, *_), (position, rotation) = f"mesh_{len(meshes)}", shape.triangles, shape.pose
                meshes[name] = Triangles(rotate(np.array([rotation]), points * shape.scale) + position, corners)
                SubElement(SubElement(SubElement(link, "collision"), "geometry"), "mesh", filename=f"{name}.obj")
    robot.extend(source.iterfind("joint"))
    return robot, meshes
