"""Checks the files of an MJCF model, and has MuJoCo compile them.

MuJoCo reads only UTF-8, names no file when one is damaged, and takes whatever memory a model asks for. So it gets
checked copies from memory. It looks those up without their folders, which is why each copy has a unique name.
"""

import hashlib
import io
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from PIL import Image

from ovphysx import files
from ovphysx.description import Floats
from ovphysx.extras import require
from ovphysx.files import one_line
from ovphysx.geometry.arrays import Mask
from ovphysx.geometry.poses import Pose
from ovphysx.geometry.textures import encoded
from ovphysx.importing.blueprint import Inertial, frame_inertial
from ovphysx.importing.documents import Document, first_file, read_document, with_slashes
from ovphysx.importing.mesh_files import plain_content
from ovphysx.limits import BODIES, NESTING, SHAPES, TRIANGLES
from ovphysx.tensors.errors import PhysXError, PhysXFileNotFoundError, PhysXValueError

_NESTING = replace(NESTING, most=500)  # that of MuJoCo's parser
_MODEL_NESTING = replace(NESTING, most=100)  # each level takes some of Python's stack
_FOLDERS = {"mesh": "meshdir", "hfield": "meshdir", "skin": "meshdir", "flexcomp": "meshdir", "texture": "texturedir"}
_BLANK = {"builtin": "flat", "width": "1", "height": "1"}
_STAND_IN = re.compile(r"(?:(?<=')[^'\n]*[/\\])?([0-9a-f]{64}\.\w+)")  # with its folder, if it is quoted
_PLACES = {"pos", "quat", "euler", "axisangle", "xyaxes", "zaxis", "fromto", "axis", "anchor", "relpose", "offset"}
_FINITE = _PLACES | {"size", "scale", "mass", "density", "diaginertia", "fullinertia", "gravity", "ref", "springref"}


class Compiled:
    def __init__(self, document: Document) -> None:
        self._mujoco = require("mujoco", "mujoco", "an MJCF file")
        files = ModelFiles(document)
        self.unread_textures = files.unread_textures
        # Without a handler, MuJoCo prints its warnings and leaves a log file in the working directory.
        self.warnings: list[str] = []
        handler = self._mujoco.get_mju_user_warning()
        self._mujoco.set_mju_user_warning(self.warnings.append)
        try:
            self.model: Any = self._mujoco.MjModel.from_xml_path(files.main, files.contents)
            # The compiled model has only stiffness matrices, and not the constants that they came from.
            self._spec = self.model.nflex and self._mujoco.MjSpec.from_file(files.main, files.contents)
            self.flexes: list[Any] = self._spec.flexes if self._spec else []
        except (ValueError, self._mujoco.FatalError) as error:
            raise document.error(f"MuJoCo cannot compile it: {files.with_real_names(str(error))}") from None
        finally:
            self._mujoco.set_mju_user_warning(handler)

    def name(self, kind: str, index: int) -> str:
        """`kind` is "body", "joint" and so on. What has no name is numbered."""
        code = getattr(self._mujoco.mjtObj, f"mjOBJ_{kind.upper()}")
        return str(self._mujoco.mj_id2name(self.model, code, index) or f"{kind}_{index}")

    def word(self, enumeration: str, value: int) -> str:
        """`word("Geom", 0)` is "plane"."""
        return str(getattr(self._mujoco, f"mjt{enumeration}")(int(value)).name.partition("_")[2].lower())

    def flags(self, enumeration: str, bits: int) -> list[str]:
        """`flags("Disable", 1)` is ["constraint"]."""
        return [self.word(f"{enumeration}Bit", 1 << bit) for bit in range(bits.bit_length()) if bits >> bit & 1]

    def is_on(self, *flags: str) -> bool:
        """Returns whether none of these flags is disabled."""
        return set(flags).isdisjoint(self.flags("Disable", self.model.opt.disableflags))

    @cached_property
    def frame_inertial(self) -> Inertial:
        return frame_inertial(self.model.body_mass[(self.model.body_mass > 0) & ~self.carriers].tolist())

    @cached_property
    def start(self) -> Any:
        """An `MjData` with the places of the flexes' vertices."""
        data = self._mujoco.MjData(self.model)
        for stage in (self._mujoco.mj_kinematics, self._mujoco.mj_comPos, self._mujoco.mj_flex):
            stage(self.model, data)
        return data

    @cached_property
    def carriers(self) -> Mask:
        """Which bodies are nothing but a vertex of a flex, a node of its lattice, or the twist of a rope's segment."""
        model, bodies = self.model, np.arange(self.model.nbody)
        found = np.isin(bodies, [*model.flex_vertbodyid, *model.flex_nodebodyid]) & (model.body_jntnum > 0)
        found[model.jnt_bodyid[model.jnt_type != self._mujoco.mjtJoint.mjJNT_SLIDE]] = False
        ropes = "|".join(re.escape(flex.name) for flex in self.flexes if flex.dim == 1)
        for body in bodies[~found].tolist() if ropes else ():
            found[body] = re.fullmatch(rf"({ropes})_twist(_\d+)?", self.name("body", body)) is not None
        found[np.concatenate([model.body_parentid, model.geom_bodyid, model.site_bodyid, model.cam_bodyid])] = False
        return np.asarray(found)


def pose_of(position: Floats, wxyz: Floats) -> Pose:
    return Pose.of([*position.tolist(), *wxyz[1:].tolist(), float(wxyz[0])])


class ModelFiles:
    def __init__(self, document: Document) -> None:
        self.contents: dict[str, bytes] = {}
        self.unread_textures: dict[str, str] = {}  # the file of each, by its name
        self._real_names: dict[str, str] = {}
        self._bodies = self._geoms = 0
        self.main = self._model(document, ())

    def with_real_names(self, message: str) -> str:
        return _STAND_IN.sub(lambda found: self._real_names.get(found[1], found[0]), message)

    def _model(self, model: Document, users: tuple[Path, ...]) -> str:
        """`users` are the models that are being read, and have this one among their assets."""
        if model.path in users:
            raise model.error("is among its own assets")
        _MODEL_NESTING.check(len(users), f"{model.name}: its models have")
        included: dict[Element, Document] = {}
        elements = list(self._walk(model, included))
        settings: dict[str, str] = {}
        for _, element in elements:
            if element.tag == "compiler":
                settings |= {
                    key: element.attrib["assetdir"] for key in _FOLDERS.values() if "assetdir" in element.attrib
                }
                settings |= element.attrib
        for document, element in elements:
            with _within(document, element):
                if element.tag == "texture":
                    self._texture(model, document, element, settings)
                elif element.tag in _FOLDERS and "file" in element.attrib:
                    self._asset(model, document, element, settings)
                elif element.tag == "model" and element.get("file", "").lower().endswith((".xml", ".mjcf")):
                    part = _named_document(element, model, document)
                    element.set("file", self._model(part, (*users, model.path)))
        for element, document in reversed(included.items()):  # the innermost first
            element.set("file", self._copy(document))
        return self._copy(model)

    def _walk(self, model: Document, included: dict[Element, Document]) -> Iterator[tuple[Document, Element]]:
        """Checks each element in MuJoCo's order, with those of included files."""
        pending, seen = [(model, model.root, 1, 1)], {model.path}
        while pending:
            document, element, depth, copies = pending.pop()
            _NESTING.check(depth, f"{document.name}: <{element.tag}> has")
            children = list(element)
            yield document, element
            with _within(document, element):
                _check_numbers(element)
                copies = self._count(element, copies)
                if element.tag == "include" and "file" in element.attrib:
                    document = included[element] = _named_document(element, model, document)
                    if document.path in seen:
                        raise document.error("is included more than once, or by itself")
                    seen.add(document.path)
                    children = list(document.root)
            pending += [(document, child, depth + 1, copies) for child in reversed(children)]

    def _count(self, element: Element, copies: int) -> int:
        """Takes how often the element is made, and gives how often its children are."""
        if element.tag in ("replicate", "composite", "flexcomp"):
            copies *= _product(element.get("count", ""))
        self._bodies += copies * (element.tag in ("body", "composite", "flexcomp"))
        self._geoms += copies * (element.tag == "geom")
        BODIES.check(self._bodies, "with it, the model has")
        SHAPES.check(self._geoms, "with it, the model has")
        if element.tag == "hfield":
            TRIANGLES.check(2 * _product(f"{element.get('nrow')} {element.get('ncol')}", less=1), "it has")
        return copies

    def _texture(self, model: Document, document: Document, element: Element, settings: dict[str, str]) -> None:
        """One that cannot be read is no reason to refuse the model, so it becomes a blank."""
        for key, filename in [(key, value) for key, value in element.items() if key.startswith("file")]:
            name, path = element.get("name") or PurePosixPath(with_slashes(filename)).stem, None
            try:
                path = _asset_path(model, document, element, key, settings)
                with files.reading(str(path or "")) as file:
                    content, suffix = file.read(), Path(filename.strip()).suffix.lower()
                if suffix in Image.registered_extensions():  # MuJoCo has formats of its own, but reads no JPEG
                    picture = Image.open(io.BytesIO(content))
                    picture.load()
                    content, suffix = content if picture.format == "PNG" else encoded(picture), ".png"
                    element.attrib.pop("content_type", None)
            except (PhysXError, OSError, SyntaxError, Image.DecompressionBombError):
                self.unread_textures[name] = str(path or model.path.parent / with_slashes(filename))
                element.attrib = {"name": name, "type": element.get("type", "cube"), **_BLANK}
                return
            element.attrib |= {"name": name, key: self._stand_in(str(path), suffix, content)}

    def _asset(self, model: Document, document: Document, element: Element, settings: dict[str, str]) -> None:
        written = PurePosixPath(with_slashes(element.attrib["file"]))
        if not (path := _asset_path(model, document, element, "file", settings)):
            return  # MuJoCo names it, if it needs it
        with files.reading(str(path)) as file:
            try:
                content = plain_content(file, path.suffix.lower())
            except ValueError as error:
                raise PhysXValueError(f"{path}: {error}") from None
        element.attrib.setdefault("name", written.stem)
        element.set("file", self._stand_in(str(path), path.suffix.lower(), content))

    def _copy(self, document: Document) -> str:
        """Stores a document under a name beside the real file, so that its remaining relative paths resolve."""
        content = ElementTree.tostring(document.root, "unicode").encode()
        folder = os.fsencode(document.path.parent).decode(errors="backslashreplace")
        return os.path.join(folder, self._stand_in(document.name, ".xml", content))

    def _stand_in(self, name: str, suffix: str, content: bytes) -> str:
        # MuJoCo keeps assets by their names, so random ones would fill its cache.
        stand_in = hashlib.sha256(os.fsencode(name) + content).hexdigest() + suffix
        self.contents[stand_in], self._real_names[stand_in] = content, name
        return stand_in


def _asset_path(
    model: Document, document: Document, element: Element, key: str, settings: dict[str, str]
) -> Path | None:
    filename = element.attrib[key]
    filename = PurePosixPath(with_slashes(filename)).name if settings.get("strippath") == "true" else filename
    return _find(filename, model, document, settings.get(_FOLDERS[element.tag], ""))


def _named_document(element: Element, model: Document, document: Document) -> Document:
    if path := _find(element.attrib["file"], model, document):
        return read_document(path)
    raise PhysXFileNotFoundError(f"{element.get('file')} is missing (a relative path starts from {model.path.parent})")


def _find(filename: str, model: Document, document: Document, folder: str = "") -> Path | None:
    """Searches as MuJoCo does: from the model's main file, and else from the included file that names it."""
    files.refuse_url(filename.strip())
    written, folder = with_slashes(filename), with_slashes(folder)
    places = [model.path.parent / folder, document.path.parent, document.path.parent / folder]
    return first_file(place / written for place in places)


@contextmanager
def _within(document: Document, element: Element) -> Iterator[None]:
    try:
        yield
    except PhysXError as error:
        name = f' name="{element.get("name")}"' if "name" in element.attrib else ""
        raise type(error)(f"{document.name}: {one_line(f'<{element.tag}{name}>: {error}')}") from None


def _check_numbers(element: Element) -> None:
    """Refuses numbers that are not finite, because MuJoCo takes NaN for a value that is not given."""
    for name, text in element.items():
        if name in _FINITE and any(word.lstrip("+-").startswith(("nan", "inf")) for word in text.lower().split()):
            raise PhysXValueError(f'{name}="{text}" must be finite')


def _product(counts: str, less: int = 0) -> int:
    """Multiplies up to three counts. Other words are skipped, since MuJoCo refuses them itself."""
    words = (word.removeprefix("+") for word in counts.split()[:3])
    return math.prod(int(word[:20]) - less for word in words if word.isdecimal())
