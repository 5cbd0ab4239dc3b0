"""Contact reports, and rays against every collider. MuJoCo's own `mj_ray` gives only the nearest hit."""

from collections import defaultdict
from typing import Any

import mujoco
import numpy as np

from ovphysx.description import Floats, Mesh, ShapeKind
from ovphysx.geometry.poses import Pose, float3
from ovphysx.runtime.queries import instance_in
from ovphysx.umbrella.engines.backend import ContactPair
from ovphysx.umbrella.engines.mujoco.world import World
from ovphysx.umbrella.types import NO_INDEX, ContactData, Float3, FrictionAnchor, RaycastHit

_Pair = tuple[str, str, str, str]
_Hit = tuple[float, Floats, int]  # distance, normal and face
_EDGE = 1e-9  # of a triangle's size: how far it reaches over its edges, so that no ray slips between two


def contact_pairs(world: World) -> list[ContactPair]:
    scene, model, data = world.scene, world.built.model, world.built.data
    rows, dt = world.built.collider_rows[data.contact.geom].reshape(-1, 2), model.opt.timestep
    thresholds = np.fmin.reduce(scene.colliders["report_threshold"][rows], axis=1)
    found: dict[_Pair, list[tuple[ContactData, FrictionAnchor]]] = defaultdict(list)
    missing: dict[_Pair, float] = {}  # of the force that earns a report
    force = np.zeros(6)
    for index in np.flatnonzero(~np.isnan(thresholds) & (data.contact.efc_address >= 0)).tolist():
        contact, (first, second) = data.contact[index], scene.colliders[np.sort(rows[index])]
        actors = [scene.bodies["path"][end["body"]] if end["body"] >= 0 else end["path"] for end in (first, second)]
        pair = actors[0], actors[1], first["path"], second["path"]
        mujoco.mj_contactForce(model, data, index, force)
        # MuJoCo's force acts on its second geom.
        frame = contact.frame.reshape(3, 3) * (1 if rows[index, 1] < rows[index, 0] else -1)
        position, separation = float3(contact.pos), float(contact.dist)
        point = ContactData(position, float3(frame[0]), separation, float3(dt * force[0] * frame[0]))
        found[pair].append((point, FrictionAnchor(position, float3(dt * force[1:3] @ frame[1:]))))
        missing[pair] = missing.get(pair, thresholds[index]) - force[0]
    return [
        ContactPair(*pair, [point for point, _ in own], [anchor for _, anchor in own])
        for pair, own in sorted(found.items())
        if missing[pair] <= 0
    ]


def raycast(world: World, origin: Float3, direction: Float3, distance: float, both_sides: bool) -> list[RaycastHit]:
    world.update()
    scene, built, start, way = world.scene, world.built, np.array(origin), np.array(direction)
    offsets, radii = built.data.geom_xpos - start, built.model.geom_rbound
    nearest = np.clip(offsets @ way, 0, distance)[:, None] * way
    near = np.flatnonzero((radii == 0) | (np.linalg.norm(offsets - nearest, axis=1) <= radii))  # a plane's is 0

    hits = []
    # Only a triangle mesh has several geoms. It is tested as authored, not as the prisms that stand in for it.
    for row, geom in dict(zip(built.collider_rows[near].tolist(), near.tolist(), strict=True)).items():
        collider = scene.colliders[row]
        body, path = collider["body"], collider["path"]
        if collider["kind"] == ShapeKind.MESH:
            pose = (Pose.of(world.poses()[body].tolist()) if body >= 0 else Pose()) @ Pose.of(collider["pose"].tolist())
            hit = _hit_mesh(scene.meshes[collider["mesh"]], collider["stretch"], pose, origin, direction, both_sides)
        else:
            hit = _hit_solid(built.model, built.data, geom, start, way)
        if hit and hit[0] <= distance:
            owner = path, scene.bodies["path"][body] if body >= 0 else "", instance_in(path, NO_INDEX)
            place = float3(hit[1]), float3(start + hit[0] * way), hit[0]
            hits.append(RaycastHit(*owner, *place, hit[2], collider["material"]))
    firsts = {hit.collision: hit for hit in sorted(hits, key=lambda hit: -hit.distance)}  # of a prim's several hulls
    return sorted(firsts.values(), key=lambda hit: hit.distance)


def _hit_solid(model: Any, data: Any, geom: int, start: Floats, way: Floats) -> _Hit | None:
    kind, position, axes = int(model.geom_type[geom]), data.geom_xpos[geom], data.geom_xmat[geom]
    normal = np.zeros(3)
    if kind == mujoco.mjtGeom.mjGEOM_PLANE.value and (start - position) @ axes[2::3] <= 0:
        return 0.0, -way, NO_INDEX
    if kind == mujoco.mjtGeom.mjGEOM_MESH.value:
        distance = mujoco.mj_rayMesh(model, data, geom, start, way, normal)
    else:
        distance = mujoco.mju_rayGeom(position, axes, model.geom_size[geom], start, way, kind, normal)
    if distance < 0:
        return None
    is_leaving = normal @ way > 0
    return (0.0, -way, NO_INDEX) if is_leaving else (distance, normal, NO_INDEX)


def _hit_mesh(
    mesh: Mesh, stretch: Floats, pose: Pose, origin: Float3, direction: Float3, both_sides: bool
) -> _Hit | None:
    """Solves start + t way = a + u ab + v ac for each triangle, by Cramer's rule."""
    back = pose.inverse()
    start, way = np.array(back.apply(origin)), np.array(back.rotate(direction))
    a, b, c = (mesh.vertices * stretch)[mesh.triangles.T]
    normals, moments = np.cross(b - a, c - a), np.cross(start - a, way)
    facing = -normals @ way
    with np.errstate(divide="ignore", invalid="ignore"):
        t, u, v = np.sum([(start - a) * normals, (c - a) * moments, (a - b) * moments], axis=2) / facing
        inside = (t >= 0) & (u >= -_EDGE) & (v >= -_EDGE) & (u + v <= 1 + _EDGE)
    met = np.flatnonzero(inside & ((facing > 0) | mesh.both_sides | both_sides))
    if not len(met):
        return None
    first = met[t[met].argmin()]
    normal = normals[first] * np.sign(facing[first]) / np.linalg.norm(normals[first])
    return float(t[first]), np.array(pose.rotate(float3(normal))), int(mesh.faces[first])
