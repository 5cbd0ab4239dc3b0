"""Reads mesh files through trimesh."""

import codecs
import io
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from ovphysx import files
from ovphysx.description import Floats
from ovphysx.extras import require
from ovphysx.files import one_line
from ovphysx.geometry.textures import encoded
from ovphysx.importing.blueprint import Paint, TextureFile, Triangles
from ovphysx.importing.documents import first_file, with_slashes
from ovphysx.limits import TRIANGLES
from ovphysx.tensors.errors import PhysXError, PhysXValueError, warn

_STL_HEADER, _STL_TRIANGLE = 84, 50  # bytes; the header ends with the count
_UNFINISHED = re.compile(r"[vf](\s+\S+){0,2}\s*")
_INDEX_ZERO = re.compile(r"^f\b[^#\n]*[ \t]0\b", re.MULTILINE)
_NUMBER_LINE = re.compile(r"^[ \t]*(?:v|vertex|[-+]?\d+)\b[^#\n]*", re.MULTILINE | re.IGNORECASE)
_COMMA = re.compile(r"(?<!\S)[-+]?\d*,\d\S*")
_TEXTURE = re.compile(
    r"^[ \t]*map_Kd(?P<options>(?:[ \t]+-\w+(?:[ \t]+(?:on|off|[-+.\d]+)(?=[ \t]))+)*)"
    r'[ \t]+"?(?P<name>[^"\n]*[^"\s]).*',
    re.MULTILINE | re.IGNORECASE,
)
_PLACEMENT = re.compile(r"-([so])((?:\s+[-+]?[.\d]+)+)")
_TEXT_PLY = re.compile(rb"ply\s+format\s+ascii")
_NUMBERS = {"float_array", "matrix", "translate", "rotate", "scale"}  # the COLLADA elements that place points
_OPTIONS = {".obj": {"split_objects": True}, ".dae": {"ignore_broken": False}}
_UNREAD = "ovphysx_unread"  # in the `info` of an image that stands for one that cannot be read: its path
_LOOKS = {"bind_material", "instance_camera", "instance_light"} | {
    f"library_{kind}" for kind in ("images", "effects", "materials", "cameras", "lights", "animations")
}


class Part(NamedTuple):
    triangles: Triangles
    paint: Paint


def read_mesh(path: Path, by_material: bool = True) -> list[Part]:
    """Returns a part for each material, and each object of an OBJ file. Errors start with the path."""
    trimesh, suffix = require("trimesh", "lab", "a mesh file"), path.suffix.lower()
    if suffix == ".dae":
        require("collada", "lab", "a COLLADA file")
    with files.reading(str(path)) as file:
        try:
            scene = _load(trimesh, file, path, suffix, by_material)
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


def joined(parts: list[Part]) -> Triangles:
    points, corners, uvs, colors = zip(*(part.triangles for part in parts), strict=True)

    def filled(values: tuple[Any, ...], default: tuple[float, ...]) -> Floats | None:
        blanks = (np.broadcast_to(default, (len(each), 3, len(default))) for each in corners)
        whole = [blank if given is None else given for given, blank in zip(values, blanks, strict=True)]
        return None if all(each is None for each in values) else np.concatenate(whole)

    all_points, all_corners = require("trimesh", "lab", "a mesh file").util.append_faces(points, corners)
    return Triangles(all_points, all_corners, filled(uvs, (0.0, 0.0)), filled(colors, (0.7, 0.7, 0.7)))


def plain_content(file: BinaryIO, suffix: str) -> bytes:
    """A mesh in the form that both trimesh and MuJoCo read. It refuses what they would misread without a word."""
    if suffix == ".stl":
        return _plain_stl(file)
    content = file.read()
    if suffix == ".off" or (suffix == ".ply" and _TEXT_PLY.match(content)):
        return _plain_text(content).encode()
    return _plain_obj(content) if suffix == ".obj" else content


def _plain_obj(content: bytes) -> bytes:
    text = _plain_text(content)
    if _UNFINISHED.fullmatch(text.rstrip().rpartition("\n")[2]):
        raise ValueError("it is truncated: its last line is unfinished")
    if _INDEX_ZERO.search(text):
        raise ValueError("a face has the corner 0, but an OBJ file counts from 1")
    return f"{text}\n".encode()


def _plain_stl(file: BinaryIO) -> bytes:
    """Returns a binary STL without the padding that some exporters and transfers add, or a text one in UTF-8."""
    size, _ = file.seek(0, io.SEEK_END), file.seek(0)
    header = file.read(_STL_HEADER)
    count = int.from_bytes(header[-4:], "little")
    room = (size - _STL_HEADER) // _STL_TRIANGLE
    if room < count:  # any text reads as a count of many millions
        content = header + file.read()
        if b"\0" in content and room >= 0 and not content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise ValueError(f"it is truncated: its header counts {count:,} triangles, but it holds {room:,}")
        return _plain_text(content).encode()
    TRIANGLES.check(count, "it has")
    content = header + file.read(count * _STL_TRIANGLE)
    if room > count and file.read().strip(b"\0"):
        raise ValueError(f"its header counts {count:,} triangles, but it holds {room:,}")
    return content


def _decode(content: bytes) -> str:
    """A mesh's numbers are ASCII. A byte that is not UTF-8 is escaped, which keeps a name distinct and a number bad."""
    if b"\0" in content[:4]:
        raise ValueError("it is not UTF-8 text, and may be UTF-16; save it as UTF-8")
    return content.decode("utf-8-sig", "backslashreplace")


def _plain_text(content: bytes) -> str:
    """The text with LF line ends. It refuses a decimal comma, at which readers would end the number."""
    text = "\n".join(_decode(content).splitlines())
    for line in _NUMBER_LINE.finditer(text) if "," in text else ():
        if found := _COMMA.search(line[0]):
            number = text.count("\n", 0, line.start()) + 1
            raise ValueError(f"line {number} has {found[0]}, but numbers need a decimal point, not a comma")
    return text


def _check_collada(root: ElementTree.Element) -> None:
    """pycollada takes a unit that it cannot read for a metre."""
    for unit in root.iterfind("{*}asset/{*}unit"):
        text = unit.get("meter", "1")
        with suppress(ValueError):
            if 0 < float(text) < math.inf:
                continue
        advice = ", with a decimal point, not a comma" if "," in text else ""
        raise ValueError(f'<unit meter="{text}"> must be a positive number{advice}')
    for element in root.iter():
        if (tag := element.tag.rpartition("}")[2]) in _NUMBERS and (found := _COMMA.search(element.text or "")):
            raise ValueError(f"a <{tag}> has {found[0]}, but numbers need a decimal point, not a comma")


class _Neighbours:
    """Gives trimesh the files that a mesh names. It would drop a missing image in silence, or all of the materials."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._images = folder, set[str]()

    def get(self, name: str) -> bytes:
        named = self._folder / with_slashes(unquote(name)).removeprefix("file://")
        path = first_file([named, self._folder / named.name]) or named
        if path.suffix.lower() == ".mtl":
            return self._materials(path)
        if name not in self._images and path.suffix.lower() not in Image.registered_extensions():
            with files.reading(str(path)) as file:
                return file.read()
        with suppress(OSError, SyntaxError, PhysXError, Image.DecompressionBombError), files.reading(str(path)) as file:
            Image.open(io.BytesIO(content := file.read())).load()
            return content
        (note := PngInfo()).add_text(_UNREAD, str(files.absolute(path)))
        Image.new("RGB", (1, 1)).save(blank := io.BytesIO(), "PNG", pnginfo=note)
        return blank.getvalue()

    __getitem__ = get

    def _materials(self, path: Path) -> bytes:
        def plain(line: re.Match[str]) -> str:
            for option, numbers in _PLACEMENT.findall(line["options"]):
                if set(map(float, numbers.split())) != {float(option == "s")}:
                    warn(f"{path}: the -{option} of the texture {line['name']} is left out")
            self._images.add(line["name"])
            return f"map_Kd {line['name']}"

        try:
            with files.reading(str(path)) as file:
                return _TEXTURE.sub(plain, "\n".join(_decode(file.read()).splitlines())).encode()
        except (PhysXError, ValueError) as error:
            warn(f"the materials of {path.name} are left out: {error}")
            return b""


def _load(trimesh: Any, file: BinaryIO, path: Path, suffix: str, by_material: bool) -> Any:
    file = io.BytesIO(content := plain_content(file, suffix))
    if suffix == ".dae":
        _check_collada(root := ElementTree.fromstring(_decode(content).strip()))
    options = {"file_type": suffix[1:], "process": False, **_OPTIONS.get(suffix, {})}
    if suffix == ".obj":
        options |= {"group_material": by_material, "skip_materials": not by_material}
    try:
        return trimesh.load_scene(file, resolver=_Neighbours(path.parent), **options)
    except Exception:
        if suffix != ".dae":
            raise
    # Materials are often broken, and a lenient reading would drop the geometry that uses them without a word.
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
    corners, visual = corners[:, ::-1] if np.linalg.det(matrix) < 0 else corners, mesh.visual
    paint, uvs, colors = _paint(visual), None, None
    if visual.kind == "texture" and visual.uv is not None and len(visual.uv) == len(points):
        uvs = np.asarray(visual.uv)[corners]
    elif visual.kind in ("vertex", "face"):
        given = visual.vertex_colors[corners] if visual.kind == "vertex" else visual.face_colors[:, None].repeat(3, 1)
        colors = given[..., :3] / 255 if np.ptp(given, axis=(0, 1)).any() else None
    return Part(Triangles(points[first], merged[corners], uvs, colors), paint)


def _paint(visual: Any) -> Paint:
    material = visual.material if visual.kind == "texture" else visual
    color, texture = getattr(material, "main_color", None) if visual.defined else None, None
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    # Where there is no material, trimesh makes up an image, which has no format.
    if image and _UNREAD in image.info:
        texture = TextureFile(image.info[_UNREAD])
    elif image and image.format:
        # Only glTF means its colour to tint its texture.
        color, texture = getattr(material, "baseColorFactor", None), TextureFile("embedded.png", encoded(image))
    return Paint(None if color is None else tuple((np.asarray(color) / 255).tolist()), texture)
