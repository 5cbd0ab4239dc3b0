"""Reads a URDF's links: their collision and visual geometry, and mass properties that can be simulated."""

import functools
import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ovphysx.description import Floats
from ovphysx.geometry.mass import is_impossible, made_possible
from ovphysx.geometry.poses import Pose, float3, quaternions_of
from ovphysx.importing.blueprint import Blueprint, Inertial, Link, Paint, Shape, ShapeKind, TextureFile, frame_inertial
from ovphysx.importing.documents import Document
from ovphysx.importing.mesh_files import Part, joined, read_mesh
from ovphysx.importing.urdf.packages import Packages
from ovphysx.tensors.errors import PhysXError, PhysXFileNotFoundError, PhysXOSError, PhysXValueError

_GREY = (0.7, 0.7, 0.7, 1.0)
_WITHOUT_VISUALS = "; import_urdf(..., visuals=False) needs no visual meshes"
_WATER = 1000.0  # kg/m³
_NO_MOMENT = 1e-9  # a moment below this share of the greatest is an eigensolver's zero


def pose_of(origin: Floats | None) -> Pose:
    if origin is None:
        return Pose()
    return Pose.of([*origin[:3, 3].tolist(), *quaternions_of(origin[None, :3, :3])[0].tolist()])


class Shapes:
    def __init__(self, document: Document, robot: Any, packages: Packages) -> None:
        self._document, self._packages = document, packages
        self._read = functools.cache(read_mesh)
        # A material that one link defines may be used by name in any other.
        materials = [*(visual.material for link in robot.links for visual in link.visuals), *robot.materials]
        self._materials = {each.name: each for each in materials if each and each.name and (each.color or each.texture)}

    def of(self, link: Any, is_static: bool) -> list[Shape]:
        """Reads a link's own lists of shapes, since yourdfpy's collision scene loses those whose names repeat."""
        colliders = []
        for collision in link.collisions:
            for shape in self._shapes(link, collision, "collision"):
                shape.collides, shape.is_drawn = True, not link.visuals
                if collision.sdf is not None:
                    resolution = collision.sdf.get("resolution")
                    shape.approximation, shape.resolution = "sdf", resolution and int(float(resolution))
                elif is_static:
                    shape.approximation = "none"
                colliders.append(shape)
        drawn = []
        for visual in link.visuals:
            for shape in self._shapes(link, visual, "visual"):
                color, texture = self._paint(visual.material)
                if texture or not shape.paint.texture:  # as in RViz, a mesh keeps its own texture
                    shape.paint = Paint(color or (None if texture else shape.paint.color or _GREY), texture)
                drawn.append(shape)
        return colliders + drawn

    def _paint(self, material: Any) -> Paint:
        if not (material and (material.color or material.texture)):
            material = material and self._materials.get(material.name)
        color, name = material and material.color, material and material.texture and material.texture.filename
        with suppress(PhysXError):  # it is then missing, which a camera or the viewer says
            name = name and str(self._packages.find(name) or name)
        return Paint((*color.rgba.tolist(), 1.0)[:4] if color else None, TextureFile(name) if name else None)

    def _shapes(self, link: Any, element: Any, role: str) -> list[Shape]:
        name, pose, geometry = element.name or role, pose_of(element.origin), element.geometry
        if geometry.box:
            return [Shape(name, "Cube", pose, {"size": 1.0}, float3(geometry.box.size))]
        if geometry.sphere:
            return [Shape(name, "Sphere", pose, {"radius": geometry.sphere.radius})]
        if rod := geometry.cylinder:
            kind: ShapeKind = "Capsule" if math.copysign(1, rod.radius) < 0 else "Cylinder"
            return [Shape(name, kind, pose, {"radius": abs(rod.radius), "height": rod.length})]
        scale = float3(np.broadcast_to(1.0 if geometry.mesh.scale is None else geometry.mesh.scale, 3))
        parts = self._parts(link, geometry.mesh.filename, role)
        # A convex decomposition is commonly kept as the objects of one OBJ file. Other formats part by material.
        if role == "collision" and (element.sdf is not None or not geometry.mesh.filename.lower().endswith(".obj")):
            parts = [Part(joined(parts), parts[0].paint)]
        return [Shape(name, "Mesh", pose, scale=scale, triangles=triangles, paint=paint) for triangles, paint in parts]

    def _parts(self, link: Any, filename: str, role: str) -> list[Part]:
        try:
            if not (path := self._packages.find(filename)):
                is_xacro = "$(" in filename or "${" in filename
                advice = "it is xacro that was not expanded" if is_xacro else self._packages.advice(filename)
                raise PhysXFileNotFoundError(f"{filename} is missing ({advice})")
            parts = self._read(path, role == "visual")
        except (PhysXValueError, PhysXFileNotFoundError, PhysXOSError) as error:
            way_out = _WITHOUT_VISUALS if role == "visual" else ""
            cause = " ".join(f"link {link.name}: its {role} mesh {error}{way_out}".splitlines())
            raise type(error)(f"{self._document.name}: {cause}") from None
        return parts


def fill_inertials(blueprint: Blueprint, sources: Mapping[Link, Any]) -> None:
    bodies = [link for link in blueprint.links if link.motion == "dynamic"]
    for link in bodies:
        if sources[link] and sources[link].mass:
            link.inertial = _inertial(blueprint, link, sources[link])
    frame = frame_inertial([link.inertial.mass for link in bodies if link.inertial])

    # Links that fixed joints weld together need mass only as a whole, and none if they are welded to the world.
    above = {joint.child: joint for joint in blueprint.joints}
    weld_groups: dict[Link | None, list[Link]] = defaultdict(list)
    with_mass_below: set[Link] = set()
    for link in bodies:
        top: Link | None = link
        while top in above and above[top].kind == "fixed":
            top = above[top].parent
        weld_groups[top].append(link)
        ancestor = link if link.inertial or _is_solid(link) else None
        while ancestor and ancestor not in with_mass_below:
            with_mass_below.add(ancestor)
            ancestor = above[ancestor].parent if ancestor in above else None

    for top, links in weld_groups.items():
        needs_mass = top is not None and not any(link.inertial for link in links)
        for link in links:
            if needs_mass and _is_solid(link):
                blueprint.note(link, "moves but has no mass, so it weighs what its colliders would in water's density")
            else:
                link.inertial = link.inertial or frame
        if top and top not in with_mass_below:
            blueprint.note(top, "moves, but neither it nor any link below it has mass; it is given almost none")


def _is_solid(link: Link) -> bool:
    return any(shape.collides for shape in link.shapes)


def _inertial(blueprint: Blueprint, link: Link, source: Any) -> Inertial:
    origin = pose_of(source.origin)
    tensor = np.zeros((3, 3)) if source.inertia is None else source.inertia
    moments, axes = np.linalg.eigh(tensor)
    least, _, greatest = moments
    if greatest <= 0:
        like = "its colliders" if _is_solid(link) else "a ball as dense as water"
        blueprint.note(link, f"has mass but no positive inertia, so it gets that of {like}")
        radius = math.cbrt(source.mass / _WATER * 3 / (4 * math.pi))
        ball = float3(np.full(3, 0.4 * source.mass * radius**2))
        return Inertial(source.mass, Pose(origin.position), None if _is_solid(link) else ball)

    if least <= _NO_MOMENT * greatest or is_impossible(moments):
        blueprint.note(link, "no body can have its inertia; the two lesser principal moments are raised until one can")
        moments = made_possible(moments)
    elif not np.triu(tensor, 1).any():  # keeps the file's own axes and order
        return Inertial(source.mass, origin, float3(tensor.diagonal()))
    turn = np.eye(4)
    turn[:3, :3] = axes * np.sign(np.linalg.det(axes))
    return Inertial(source.mass, origin @ pose_of(turn), float3(moments))
