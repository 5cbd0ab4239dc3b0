"""Reads mesh files through trimesh."""

import io
import os
import re
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from xml.etree import ElementTree

import numpy as np

from ovphysx.extras import require
from ovphysx.limits import TRIANGLES
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd import files
from ovphysx.usd.diagnostics import one_line
from ovphysx.usd.importing.blueprint import Color, Triangles
from ovphysx.usd.text import encoding_of

_STL_HEADER, _STL_TRIANGLE = 84, 50  # bytes; the header ends with the count
_UNFINISHED = re.compile(r"[vf](\s+\S+){0,2}\s*")
_INDEX_ZERO = re.compile(r"^f\b[^#\n]*[ \t]0\b", re.MULTILINE)
_OPTIONS = {".obj": {"split_objects": True, "group_material": False}, ".dae": {"ignore_broken": False}}
_LOOKS = {"bind_material", "instance_camera", "instance_light"} | {
    f"library_{kind}" for kind in ("images", "effects", "materials", "cameras", "lights", "animations")
}


class Part(NamedTuple):
    triangles: Triangles
    color: Color | None


def read_mesh(path: Path) -> list[Part]:
    """Each object of an OBJ file, and each material of others. Raises an error that starts with the path."""
    trimesh, suffix = require("trimesh", "lab", "a mesh file"), path.suffix.lower()
    if suffix == ".dae":
        require("collada", "lab", "a COLLADA file")
    with files.reading(str(path)) as file:
        try:
            scene = _load(trimesh, file, path, suffix)
            nodes = map(scene.graph.get, scene.graph.nodes_geometry)
            meshes = [(scene.geometry[name], matrix) for matrix, name in nodes]
            meshes = [(mesh, matrix) for mesh, matrix in meshes if len(getattr(mesh, "faces", ()))]
            TRIANGLES.check(sum(len(mesh.faces) for mesh, _ in meshes), "it has")  # a file may repeat one many times
            parts = [_part(trimesh, mesh, matrix, suffix) for mesh, matrix in meshes]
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


def plain_obj(content: bytes) -> bytes:
    """In UTF-8. It refuses what trimesh or MuJoCo would misread without a word."""
    text = "\n".join(content.decode(encoding_of(content), errors="replace").splitlines())
    if _UNFINISHED.fullmatch(text.rstrip().rpartition("\n")[2]):
        raise ValueError("it is truncated: its last line is unfinished")
    if _INDEX_ZERO.search(text):
        raise ValueError("a face has the corner 0, but an OBJ file counts from 1")
    return f"{text}\n".encode()


def _load(trimesh: Any, file: BinaryIO, path: Path, suffix: str) -> Any:
    if suffix == ".obj":
        file = io.BytesIO(plain_obj(file.read()))
    elif suffix == ".stl":
        count = int.from_bytes(file.read(_STL_HEADER)[-4:], "little")
        if os.path.getsize(path) == _STL_HEADER + count * _STL_TRIANGLE:  # else it is text
            TRIANGLES.check(count, "it has")
        file.seek(0)
    options = {"file_type": suffix[1:], "process": False, **_OPTIONS.get(suffix, {})}
    try:
        return trimesh.load_scene(file, resolver=trimesh.resolvers.FilePathResolver(str(path)), **options)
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
    if not (np.abs(points) <= np.finfo(np.float32).max).all():
        raise ValueError("some of its points are not finite")
    if corners.min() < 0 or corners.max() >= len(points):
        raise ValueError(f"a face has a corner that is not among its {len(points)} points")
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
