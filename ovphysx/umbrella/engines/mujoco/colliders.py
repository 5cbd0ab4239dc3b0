"""Geoms, and which of them may touch."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from ovphysx.description import Floats, SceneDescription
from ovphysx.geometry import poses
from ovphysx.geometry.poses import Pose
from ovphysx.umbrella.engines.mujoco.builder import HARD, WORLD, SpecBuilder, placement
from ovphysx.umbrella.engines.mujoco.shapes import pieces

_BITS = 30  # groups with a bit of their own in a geom's masks. All later ones share the next
_IMPEDANCE = (0.99, 0.99, 0.001, 0.5, 2.0)  # softer than a joint's, as contacts are often redundant


def add_colliders(builder: SpecBuilder) -> list[tuple[Any, int]]:
    """Each geom, with the row of its collider."""
    scene, geoms, meshes = builder.scene, [], dict[bytes, str]()
    groups = np.arange(len(scene.groups_collide))
    bits = 1 << np.minimum(groups, _BITS)
    masks = [int(np.bitwise_or.reduce(bits[scene.groups_collide[group, groups]])) for group in groups]
    for row, (collider, holder) in enumerate(zip(scene.colliders, _geom_bodies(builder), strict=True)):
        pose = builder.center(collider["body"]).inverse() @ Pose.of(collider["pose"].tolist())
        for piece in pieces(builder, collider):
            geom = holder.add_geom(
                name=builder.name(collider["path"]),
                type=piece.kind,
                size=piece.size,
                contype=int(bits[collider["group"]]),
                conaffinity=masks[collider["group"]],
                condim=6 if collider["rolling_friction"] else 4 if collider["torsional_friction"] else 3,
                friction=[collider[f"{kind}_friction"] for kind in ("dynamic", "torsional", "rolling")],
                margin=max(collider["rest_offset"], 0.0),
                solref=HARD["solref"],
                solimp=_IMPEDANCE,
                **placement(pose @ piece.pose),
            )
            if piece.points is not None:
                geom.meshname = _mesh(builder, meshes, collider["path"], piece.points)
            geoms.append((geom, row))
    return geoms


def _mesh(builder: SpecBuilder, meshes: dict[bytes, str], path: str, points: Floats) -> str:
    if (key := points.tobytes()) not in meshes:
        meshes[key] = builder.name(path)
        # A shell, because MuJoCo refuses to weigh a tiny volume, even where the mass is given.
        builder.spec.add_mesh(
            name=meshes[key], uservert=points.ravel().tolist(), inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
        )
    return meshes[key]


def _geom_bodies(builder: SpecBuilder) -> list[Any]:
    """The MuJoCo body of each collider.

    MuJoCo excludes pairs of bodies, not of geoms, so colliders that avoid different things get welded bodies.
    """
    scene, avoided = builder.scene, defaultdict[int, set[int]](set)
    for one, other in _filtered(scene):
        avoided[one].add(other)
        avoided[other].add(one)
    made: dict[int, dict[frozenset[int], Any]] = defaultdict(dict)
    holders = []
    for row, owner in enumerate(scene.colliders["body"].tolist()):
        own, key, body = made[owner], frozenset(avoided[row]), builder.bodies[owner]
        if key not in own:
            own[key] = body.add_body(name=builder.name("holder"), pos=poses.ZERO) if own else body
        holders.append(own[key])
    names = [holder.name for holder in holders]
    for first, second in sorted({(names[one], names[other]) for one in avoided for other in avoided[one]}):
        if first < second:
            builder.spec.add_exclude(bodyname1=first, bodyname2=second)
    return holders


def _filtered(scene: SceneDescription) -> Iterator[tuple[int, int]]:
    """Pairs of colliders that the masks would let touch, but that must not."""
    owned: dict[int, list[int]] = defaultdict(list)
    for row, owner in enumerate(scene.colliders["body"].tolist()):
        owned[owner].append(row)
    yield from scene.filtered_pairs.tolist()
    for robot in scene.articulations:
        for one, other in itertools.combinations(() if robot.self_collision else robot.links.tolist(), 2):
            yield from itertools.product(owned[one], owned[other])
    for joint in scene.joints[~scene.joints["collides"]]:
        anchors = [row for row in range(*joint["anchor_colliders"]) if scene.colliders["body"][row] == WORLD]
        first, second = (anchors if body == WORLD else owned[body] for body in joint["bodies"].tolist())
        yield from itertools.product(first, second)
    groups = scene.colliders["group"]
    for row in np.flatnonzero(groups >= _BITS).tolist():
        yield from ((row, other) for other in np.flatnonzero(~scene.groups_collide[groups[row], groups]).tolist())
