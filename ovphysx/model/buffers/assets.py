"""Hulls, meshes, forces, animations and belts, each stored once however many bodies or shapes use it."""

from functools import reduce
from typing import Any

import numpy as np

from ovphysx.description import FORCE, Hull, Mesh
from ovphysx.model.buffers.layout import TREE_FANOUT
from ovphysx.model.buffers.mesh_grids import mesh_grids
from ovphysx.model.buffers.support_map import support_map
from ovphysx.model.table import Column, Table, distinct, starts
from ovphysx.tensors.fields import RIDGE_RUN
from ovphysx.tensors.storage import host_rows


def shape_assets(shapes: Table) -> tuple[Column, dict[str, Column]]:
    """Each shape's index into its kind of asset, and the buffers of those."""
    (hull, hulls), (mesh, meshes) = distinct(shapes["hull"]), distinct(shapes["mesh"])
    return np.maximum(hull, mesh), _hulls(hulls) | _meshes(meshes)


def body_assets(bodies: Table) -> dict[str, Column]:
    extras = host_rows("extras", len(bodies))
    extras["belt_speed"] = bodies["belt_speed"]

    def joined(column: str, item: str, empty: Column) -> Column:
        index, runs = distinct(bodies[column])
        counts = np.array([*map(len, runs), 0])
        extras[f"first_{item}"], extras[f"{item}_count"] = starts(counts)[:-1][index], counts[index]
        return np.concatenate([empty, *runs])

    authored, samples = joined("forces", "force", np.zeros(0, FORCE)), joined("animation", "keyframe", np.zeros((0, 8)))
    force, keyframe = host_rows("authored_force", len(authored)), host_rows("keyframe", len(samples))
    for name in FORCE.names or ():
        force[name] = authored[name]
    force["at_center"] = np.isnan(authored["point"]).any(axis=1)
    keyframe["time"], keyframe["position"], keyframe["rotation"] = samples[:, 0], samples[:, 1:4], samples[:, 4:]
    belt = _vertices([joined("belt", "belt_point", np.zeros((0, 3)))])
    return {"extras": extras, "authored_force": force, "keyframe": keyframe, "belt_point": belt}


def _vertices(runs: list[Any]) -> Column:
    positions = np.concatenate([np.zeros((0, 3), np.float32), *runs])
    rows = host_rows("hull_vertex", len(positions))
    rows["position"] = positions
    return rows


def _hulls(hulls: list[Hull]) -> dict[str, Column]:
    faces = [face for hull in hulls for face in hull.faces]
    spans, face = host_rows("hull", len(hulls)), host_rows("hull_face", len(faces))
    spans["vertex_count"], spans["face_count"] = [len(h.vertices) for h in hulls], [len(h.faces) for h in hulls]
    spans["first_vertex"], spans["first_face"] = starts(spans["vertex_count"])[:-1], starts(spans["face_count"])[:-1]
    face["normal"] = np.concatenate([np.zeros((0, 3)), *(hull.normals for hull in hulls)])
    face["corner_count"] = [len(corners) for corners in faces]
    face["first_corner"] = starts(face["corner_count"])[:-1]
    corners = np.concatenate([np.zeros(0, int), *faces])
    vertex = _vertices([hull.vertices for hull in hulls])
    support_maps = _support_maps(hulls, spans, vertex["position"])
    buffers = {"hull": spans, "hull_face": face, "hull_vertex": vertex, "hull_corner": corners}
    return buffers | support_maps | _vertex_faces(spans, face, corners)


def _vertex_faces(spans: Column, face: Column, corners: Column) -> dict[str, Column]:
    """The faces that meet at each vertex, with its place among their corners."""
    faces = np.repeat(np.arange(len(face)), face["corner_count"])
    first_vertices = np.repeat(spans["first_vertex"], spans["face_count"])[faces]
    vertices = corners + first_vertices
    order = np.argsort(vertices, kind="stable")
    incident, fan = host_rows("vertex_face", len(order)), host_rows("vertex_faces", int(spans["vertex_count"].sum()))
    for name in ("normal", "first_corner", "corner_count"):
        incident[name] = face[name][faces[order]]
    incident["corner"], incident["first_vertex"] = order - incident["first_corner"], first_vertices[order]
    fan["count"] = np.bincount(vertices, minlength=len(fan))
    fan["first"] = starts(fan["count"])[:-1]
    return {"vertex_face": incident, "vertex_faces": fan}


def _support_maps(hulls: list[Hull], spans: Column, positions: Column) -> dict[str, Column]:
    """Fills in where each hull's map is. A cell holds its vertices' x, then their y, their z and their numbers."""
    maps, none = [support_map(hull) for hull in hulls], np.zeros(0, int)
    spans["cells_per_side"] = [each.side for each in maps]
    spans["first_cell"] = starts(np.array([len(each.counts) for each in maps], int))[:-1]
    counts = np.concatenate([none, *(each.counts for each in maps)])
    vertices = np.concatenate([none, *map(np.add, (each.vertices for each in maps), spans["first_vertex"])])
    cell, words = host_rows("support_cell", len(counts)), np.zeros(4 * len(vertices), np.float32)
    cell["first"], cell["count"] = 4 * starts(counts)[:-1], counts
    places = np.arange(len(vertices)) + np.repeat(3 * starts(counts)[:-1], counts)
    for part, values in enumerate((*positions[vertices].T, vertices.astype(np.int32).view(np.float32))):
        words[places + part * np.repeat(counts, counts)] = values
    return {"support_cell": cell, "support_word": words}


def _meshes(meshes: list[Mesh]) -> dict[str, Column]:
    spans, trees = host_rows("mesh", len(meshes)), [_tree_bounds(mesh.vertices[mesh.triangles]) for mesh in meshes]
    spans["triangle_count"] = [len(mesh.triangles) for mesh in meshes]
    spans["first_triangle"] = starts(spans["triangle_count"])[:-1]
    spans["vertex_count"] = [len(mesh.vertices) for mesh in meshes]
    spans["first_vertex"] = starts(spans["vertex_count"])[:-1]
    spans["solid_up"] = [mesh.solid_up for mesh in meshes]
    spans["first_node"] = starts(np.array([len(tree) for tree in trees]))[:-1]
    triangle, none = host_rows("triangle", int(spans["triangle_count"].sum())), np.zeros((0, 3), np.int32)
    triangle["corners"] = np.concatenate([none, *(mesh.triangles for mesh in meshes)])
    triangle["wings"] = np.concatenate([none, *(mesh.wings for mesh in meshes)])
    fields, ridge_trees = _distance_fields(meshes, sum(map(len, trees)))
    bounds = np.concatenate([np.zeros((0, 6), np.float32), *trees, *ridge_trees])
    return {
        "mesh": spans,
        "mesh_vertex": _vertices([mesh.vertices for mesh in meshes]),
        "triangle": triangle,
        "triangle_has_back": np.concatenate([np.zeros(0, bool), *(mesh.both_sides for mesh in meshes)]),
        "mesh_bounds": bounds.T.reshape(-1, 6),  # as six planes
        **mesh_grids(meshes, trees),
        **fields,
    }


def _distance_fields(meshes: list[Mesh], first_bound: int) -> tuple[dict[str, Column], list[Column]]:
    """Their buffers, and the tree over each one's runs of ridges."""
    rows, trees = host_rows("distance_field", len(meshes)), list[Column]()
    nodes, bricks, runs = ([host_rows(name, 0)] for name in ("coarse_node", "brick", "ridge_run"))
    for index, field in ((index, mesh.field) for index, mesh in enumerate(meshes) if mesh.field):
        first_node, first_brick, first_run = (sum(map(len, each)) for each in (nodes, bricks, runs))
        nodes.append(host_rows("coarse_node", field.coarse.size))
        nodes[-1]["distance"], nodes[-1]["brick"] = field.coarse.ravel(), -1
        nodes[-1]["brick"][field.places] = first_brick + np.arange(len(field.places))
        bricks.append(field.bricks)
        count = -(-len(field.ridges) // RIDGE_RUN)
        ridges = field.ridges[np.minimum(np.arange(count * RIDGE_RUN), len(field.ridges) - 1)].reshape(count, -1)
        runs.append(ridges.view(np.float32).reshape(count, RIDGE_RUN, -1).swapaxes(1, 2).reshape(count, -1))
        bound = first_bound + sum(map(len, trees))
        rows[index] = field.corner, field.cell, field.coarse.shape, first_node, first_run, count, bound
        trees.append(_tree_bounds(np.hstack([ridges["middle"] - ridges["half"], ridges["middle"] + ridges["half"]])))
    buffers = {"coarse_node": nodes, "brick": bricks, "ridge_run": runs}
    return {"distance_field": rows} | {name: np.concatenate(parts) for name, parts in buffers.items()}, trees


def _tree_bounds(leaves: Column) -> Column:
    """[nodes, 6]: the bounds of the points of each leaf, then those of each run of them, level by level."""
    points = leaves.swapaxes(0, 1)  # NumPy is slow to reduce a short axis
    levels = [np.hstack([reduce(np.minimum, points), reduce(np.maximum, points)])]
    while len(below := levels[-1]) > TREE_FANOUT:
        runs = np.arange(0, len(below), TREE_FANOUT)
        levels.append(np.hstack([np.minimum.reduceat(below[:, :3], runs), np.maximum.reduceat(below[:, 3:], runs)]))
    return np.concatenate(levels)
