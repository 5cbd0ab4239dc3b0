"""Reads the XML of a URDF or MJCF file, and finds the files that it names.

Parsing is strict, because yourdfpy would repair a truncated file in silence and load half a robot.
"""

import codecs
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, NoReturn
from unicodedata import normalize
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ovphysx import files
from ovphysx.files import one_line
from ovphysx.limits import NESTING
from ovphysx.tensors.errors import PhysXValueError

_FORMATS = {"robot": "URDF", "mujoco": "MJCF"}
# ROS and MuJoCo accept what XML forbids: a declaration that is not first, and a comment with a row of dashes in it.
_SKIPPED = re.compile(rb"(<\?xml\s.*?(?:\?>|\Z))|<!--.*?(?:-->|\Z)", re.DOTALL)
_SAVE_AS_UTF8 = 'save it as UTF-8, with encoding="UTF-8" in its XML declaration'
_ADVICE = {
    expat.errors.XML_ERROR_INCORRECT_ENCODING: f"; {_SAVE_AS_UTF8}",
    expat.errors.XML_ERROR_UNKNOWN_ENCODING: f"; {_SAVE_AS_UTF8}",
    expat.errors.XML_ERROR_INVALID_TOKEN: f"; if the character there looks right, {_SAVE_AS_UTF8}",
}


class Document(NamedTuple):
    name: str  # as the user gave it
    path: Path
    root: Element

    def error(self, message: str) -> PhysXValueError:
        return PhysXValueError(f"{self.name}: {one_line(message)}")


def read_document(source: str | os.PathLike[str], *roots: str) -> Document:
    """`roots` are the tags that its root element may have, if that matters."""
    name = files.name_of(source)
    with files.reading(name) as file:
        content = file.read().removeprefix(codecs.BOM_UTF8)
    if not content.strip():
        raise PhysXValueError(f"{name}: the file is empty")
    declaration = b" ".join(next(filter(None, _SKIPPED.findall(content)), b"").split())
    root = _Parser(name).parse(declaration + _SKIPPED.sub(lambda found: b"\n" * found[0].count(b"\n"), content))
    if roots and root.tag not in roots:
        formats, tags = " or ".join(_FORMATS[tag] for tag in roots), " or ".join(f"<{tag}>" for tag in roots)
        raise PhysXValueError(f"{name}: is not {formats}: its root element is <{root.tag}>, not {tags}")
    return Document(name, files.absolute(name), root)


class _Parser:
    """An XML parser without namespaces, since real files use prefixes such as `sensor:` that they never declare.

    It keeps the line breaks between elements, so that a tree that is written out has the file's line numbers.
    """

    def __init__(self, name: str) -> None:
        self._name, self._builder, self._depth, self._line = name, TreeBuilder(), 0, 1
        self._expat = expat.ParserCreate()  # which has a bound of its own on the expansion of entities
        self._expat.StartElementHandler, self._expat.EndElementHandler = self._start, self._end
        self._expat.ExternalEntityRefHandler = self._refuse_entity

    def parse(self, content: bytes) -> Element:
        try:
            self._expat.Parse(content, False)
        except expat.ExpatError as error:
            advice = _ADVICE.get(expat.ErrorString(error.code), "")
            raise PhysXValueError(f"{self._name}: is not well-formed XML: {error}{advice}") from None
        except PhysXValueError:
            raise
        except (LookupError, ValueError) as error:  # an encoding that Python or expat lacks
            raise PhysXValueError(f"{self._name}: its encoding cannot be read ({error}); {_SAVE_AS_UTF8}") from None
        try:
            self._expat.Parse(b"", True)
        except expat.ExpatError as error:
            raise PhysXValueError(f"{self._name}: is truncated: the XML is unfinished at line {error.lineno}") from None
        return self._builder.close()

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        line, self._depth = self._expat.CurrentLineNumber, self._depth + 1
        NESTING.check(self._depth, f"{self._name}: <{tag}> at line {line} has")
        if self._depth > 1:
            self._builder.data("\n" * (line - self._line))
            self._line = line
        self._builder.start(tag, attributes)

    def _end(self, tag: str) -> None:
        self._depth -= 1
        self._builder.end(tag)

    def _refuse_entity(self, _context: str, _base: str | None, system: str | None, _public: str | None) -> NoReturn:
        raise PhysXValueError(f"{self._name}: uses the external entity {system!r}, and those are never read")


def with_slashes(filename: str) -> str:
    return filename.strip().replace("\\", "/")


def first_file(paths: Iterable[Path]) -> Path | None:
    """Returns the first path that exists, or else the first that does on a case-insensitive file system."""
    missing = []
    for path in paths:
        if os.path.isfile(path):
            return path
        missing.append(path)
    return next(filter(os.path.isfile, map(_respelled, missing)), None)


def _respelled(path: Path) -> Path:
    found = Path()
    for part in path.parts:
        if not os.path.exists(found / part) and os.path.isdir(found) and os.access(found, os.R_OK):
            alike = [name for name in os.listdir(found) if _folded(name) == _folded(part)]
            part = alike[0] if len(alike) == 1 else part
        found /= part
    return found


def _folded(name: str) -> str:
    return normalize("NFC", name).casefold()
