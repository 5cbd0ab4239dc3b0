"""Reads an XML file strictly. yourdfpy would mend a truncated one in silence, and load half a robot."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ovphysx.tensors.errors import PhysXFileNotFoundError, PhysXTypeError, PhysXValueError
from ovphysx.usd.text import encoding_of

_FORMATS = {"robot": "URDF", "mujoco": "MJCF"}
_DECLARATION = re.compile(r"<\?xml\s.*?\?>")


class Document(NamedTuple):
    name: str  # as the user gave it
    path: Path
    text: str
    root: Element

    def error(self, message: str) -> PhysXValueError:
        return PhysXValueError(f"{self.name}: {message}")


def read_document(source: str | os.PathLike[str], *roots: str) -> Document:
    """`roots` are the tags that its root element may have."""
    if not isinstance(source, str | os.PathLike):
        raise PhysXTypeError(f"path must be the path of a file, not {type(source).__name__}")
    name = os.fsdecode(source)
    path = Path(os.path.abspath(os.path.expanduser(name)))
    if not name or not os.path.exists(path):
        raise PhysXFileNotFoundError(f"{name or repr(name)}: no such file")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise PhysXValueError(f"{name}: {error.strerror}") from None

    # The declaration is often not first, or names another encoding than the file was saved in.
    text = _DECLARATION.sub("", content.decode(encoding_of(content), errors="replace"), count=1)
    if not text.strip():
        raise PhysXValueError(f"{name}: the file is empty")
    if text.startswith("version https://git-lfs"):
        raise PhysXValueError(f"{name}: is a Git LFS pointer; fetch the file itself with `git lfs pull`")
    root = _parse(name, text)
    if root.tag not in roots:
        formats, tags = " or ".join(_FORMATS[tag] for tag in roots), " or ".join(f"<{tag}>" for tag in roots)
        raise PhysXValueError(f"{name}: is not {formats}: its root element is <{root.tag}>, not {tags}")
    return Document(name, path, text, root)


def _parse(name: str, text: str) -> Element:
    """Without namespaces, since real files use prefixes such as `sensor:` that they never declare."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    try:
        parser.Parse(text, False)
    except expat.ExpatError as error:
        raise PhysXValueError(f"{name}: is not well-formed XML: {error}") from None
    try:
        parser.Parse("", True)
    except expat.ExpatError as error:
        raise PhysXValueError(f"{name}: is truncated: the XML is unfinished at line {error.lineno}") from None
    return builder.close()
