"""Reads mesh files through trimesh."""

import io
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.diagnostics import one_line
from ovphysx.usd.importing.blueprint import Color, Triangles
from ovphysx.usd.importing.libraries import require

_LFS = b"version https://git-lfs"
_OPTIONS = {".obj": {"split_objects": True, "group_material": False}, ".dae": {"ignore_broken": False}}
_LOOKS = {"bind_material", "instance_camera", "instance_light"} | {
    f"library_{kind}" for kind in ("images", "effects", "materials", "cameras", "lights", "animations")
}


class Part(NamedTuple):
    triangles: Triangles
    color: Color | None


def read_mesh(path: Path) -> list[Part]:
    """Each object of an OBJ file, and each material of others. Raises an error that starts with the path."""
    trimesh, suffix = require("trimesh"), path.suffix.lower()
    if suffix == ".dae":
        require("collada")
    try:
        with path.open("rb") as file:
            if file.read(len(_LFS)) == _LFS:
                raise ValueError("it is a Git LFS pointer; fetch the file itself with `git lfs pull`")
        scene = _load(trimesh, path, suffix)
        placed = [(scene.geometry[name], matrix) for matrix, name in map(scene.graph.get, scene.graph.nodes_geometry)]
        parts = [_part(trimesh, mesh, matrix, suffix) for mesh, matrix in placed if len(getattr(mesh, "faces", ()))]
    except MemoryError:
        raise
    except Exception as error:  # each of trimesh's readers fails in ways of its own
        raise PhysXValueError(f"{path}: cannot be read as a mesh: {one_line(str(error) or repr(error))}") from None
    if not parts:
        raise PhysXValueError(f"{path}: has no triangles; it may be empty or truncated")
    return parts


def joined(parts: list[Part]) -> Part:
    points, corners = zip(*(part.triangles for part in parts), strict=True)
    starts = np.cumsum([0, *map(len, points[:-1])])
    shifted = [each + start for each, start in zip(corners, starts, strict=True)]
    return Part(Triangles(np.concatenate(points), np.concatenate(shifted)), parts[0].color)


def _load(trimesh: Any, path: Path, suffix: str) -> Any:
    options = {"file_type": suffix[1:], "process": False, **_OPTIONS.get(suffix, {})}
    try:
        return trimesh.load_scene(str(path), **options)
    except Exception:
        if suffix != ".dae":
            raise
    # Materials are often broken, and a lenient reading would drop the geometry that uses them without a word.
    root = ElementTree.parse(path).getroot()
    for element in list(root.iter()):
        element[:] = [child for child in element if child.tag.rpartition("}")[2] not in _LOOKS]
    return trimesh.load_scene(io.BytesIO(ElementTree.tostring(root)), **options)


def _part(trimesh: Any, mesh: Any, matrix: Any, suffix: str) -> Part:
    points, corners = np.asarray(mesh.vertices) @ matrix[:3, :3].T + matrix[:3, 3], np.asarray(mesh.faces)
    if not np.isfinite(points).all():
        raise ValueError("some of its points are not finite")
    if suffix == ".dae" and mesh.units:  # ROS applies a COLLADA file's unit, though not its up axis
        points *= trimesh.units.unit_conversion(mesh.units, "meters")
    # STL repeats each point for every triangle at it.
    rows = np.ascontiguousarray(points).view(f"V{3 * points.itemsize}").ravel()
    _, first, merged = np.unique(rows, return_index=True, return_inverse=True)
    corners = merged[corners[:, ::-1] if np.linalg.det(matrix) < 0 else corners]
    return Part(Triangles(points[first], corners), _color(mesh.visual))


def _color(visual: Any) -> Color | None:
    color = getattr(visual.material if visual.kind == "texture" else visual, "main_color", None)
    return tuple((np.asarray(color) / 255).tolist()) if visual.defined and color is not None else None
