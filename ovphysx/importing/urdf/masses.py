"""Gives every link of a URDF mass properties that can be simulated."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from ovphysx.geometry.mass import is_impossible, made_possible
from ovphysx.geometry.poses import Pose
from ovphysx.importing.blueprint import Blueprint, Inertial, Link, frame_inertial, vector
from ovphysx.importing.urdf.shapes import pose_of

_WATER = 1000.0  # kg/m³
_NO_MOMENT = 1e-9  # a moment below this share of the greatest is an eigensolver's zero


def fill_inertials(blueprint: Blueprint, sources: Mapping[Link, Any]) -> None:
    bodies = [link for link in blueprint.links if link.motion == "dynamic"]
    for link in bodies:
        if sources[link] and sources[link].mass:
            link.inertial = _inertial(blueprint, link, sources[link])
    frame = frame_inertial([link.inertial.mass for link in bodies if link.inertial])

    # Links that fixed joints weld together need mass only as a whole, and none if they are welded to the world.
    above = {joint.child: joint for joint in blueprint.joints}
    wholes: dict[Link | None, list[Link]] = defaultdict(list)
    carrying: set[Link] = set()
    for link in bodies:
        top: Link | None = link
        while top in above and above[top].kind == "fixed":
            top = above[top].parent
        wholes[top].append(link)
        bearer = link if link.inertial or _is_solid(link) else None
        while bearer and bearer not in carrying:
            carrying.add(bearer)
            bearer = above[bearer].parent if bearer in above else None

    for top, links in wholes.items():
        needs_mass = top is not None and not any(link.inertial for link in links)
        for link in links:
            if needs_mass and _is_solid(link):
                blueprint.note(link, "moves but has no mass, so it weighs what its colliders would in water's density")
            else:
                link.inertial = link.inertial or frame
        if top and top not in carrying:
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
        ball = vector(np.full(3, 0.4 * source.mass * radius**2))
        return Inertial(source.mass, Pose(origin.position), None if _is_solid(link) else ball)

    if least <= _NO_MOMENT * greatest or is_impossible(moments):
        blueprint.note(link, "no body can have its inertia; the two lesser principal moments are raised until one can")
        moments = made_possible(moments)
    elif not np.triu(tensor, 1).any():  # keeps the file's own axes and order
        return Inertial(source.mass, origin, vector(tensor.diagonal()))
    turn = np.eye(4)
    turn[:3, :3] = axes * np.sign(np.linalg.det(axes))
    return Inertial(source.mass, origin @ pose_of(turn), vector(moments))
