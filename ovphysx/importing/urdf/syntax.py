"""Checks a URDF's elements, and has yourdfpy parse them. Its own errors would name neither the link nor the cause."""

import io
import math
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ovphysx.extras import require
from ovphysx.importing.documents import Document

_INERTIA = ("ixx", "iyy", "izz", "ixy", "ixz", "iyz")
# The elements that are read below each.
_CHILDREN = {
    "robot": ("link", "joint", "material"),
    "link": ("inertial", "visual", "collision"),
    "inertial": ("origin", "mass", "inertia"),
    "visual": ("origin", "geometry", "material"),
    "collision": ("origin", "geometry", "sdf"),
    "geometry": ("box", "sphere", "cylinder", "capsule", "mesh"),
    "material": ("color", "texture"),
    "joint": ("parent", "child", "origin", "axis", "limit", "dynamics", "mimic"),
}
_REPEATED = ("link", "joint", "material", "visual", "collision")  # of any other, only the first is read
_LOOKS = ("visual", "material")
_NEEDED_CHILDREN = {"visual": ("geometry",), "collision": ("geometry",), "joint": ("parent", "child")}
_NEEDED = {
    "link": ("name",),
    "joint": ("name", "type"),
    "parent": ("link",),
    "child": ("link",),
    "mimic": ("joint",),
    "mass": ("value",),
    "box": ("size",),
    "sphere": ("radius",),
    "cylinder": ("radius", "length"),
    "capsule": ("radius", "length"),
    "mesh": ("filename",),
}
_WORDS = ("name", "type", "link", "joint", "filename")
# How many numbers an attribute may hold.
_COUNTS = {
    "xyz": (3,),
    "rpy": (3,),
    "quat_xyzw": (4,),
    "size": (3,),
    "scale": (3, 1),
    "rgba": (4, 3),
    **dict.fromkeys((*_INERTIA, "value", "radius", "length", "damping", "friction", "multiplier", "offset"), (1,)),
    **dict.fromkeys(("lower", "upper", "effort", "velocity", "resolution"), (1,)),
}
_LARGEST = 3.4e38
_NOT_NEGATIVE = ("value", "size", "radius", "length", "damping", "friction")


def parse_robot(document: Document, visuals: bool) -> Any:
    """yourdfpy's `Robot`. It knows no capsules, so each comes as a cylinder with a negative radius.

    Each collision also gets `sdf`: Isaac Gym's element of that name, or None.
    """
    for element in document.root.iter():
        is_macro = element.tag.startswith("xacro:")
        if is_macro or any("${" in value or "$(" in value for key, value in element.items() if key in _COUNTS):
            raise document.error(f"is xacro that was not expanded (see <{element.tag}>); run `xacro FILE > robot.urdf`")

    robot = Element("robot", name=document.root.get("name") or document.path.stem)
    for element in document.root:
        if element.tag in _CHILDREN["robot"]:
            try:
                robot.append(_checked(element, visuals))
            except ValueError as error:
                raise document.error(f"{element.tag} {element.get('name') or 'without a name'}: {error}") from None
    content = io.BytesIO(ElementTree.tostring(robot))
    yourdfpy = require("yourdfpy", "lab", "a URDF file")
    parsed = yourdfpy.URDF.load(content, build_scene_graph=False, load_meshes=False).robot
    collisions = (collision for link in parsed.links for collision in link.collisions)
    for collision, element in zip(collisions, robot.iterfind("link/collision"), strict=True):
        collision.sdf = element.find("sdf")
    return parsed


def unread_parts(element: Element) -> Iterator[str]:
    """The elements and attributes below it that have no effect, but for those that only say how things look."""
    seen = set()
    for child in element:
        if child.tag not in _CHILDREN.get(element.tag, ()):
            yield f"<{child.tag}>"
        elif child.tag in seen and child.tag not in _REPEATED:
            yield f"a second <{child.tag}> in a <{element.tag}>"
        elif child.tag not in _LOOKS:
            unread = (name for name in child.attrib if name not in (*_WORDS, *_COUNTS) and not name.startswith("xmlns"))
            yield from (f"<{child.tag} {name}>" for name in unread)
            yield from unread_parts(child)
        seen.add(child.tag)


def _checked(element: Element, visuals: bool) -> Element:
    """A copy with only what is read, and with numbers spelled in one way."""
    tag = element.tag
    for name in _NEEDED.get(tag, ()):
        if not element.get(name, "").strip():
            raise ValueError(f"<{tag}> has no {name}")
    for name in _NEEDED_CHILDREN.get(tag, ()):
        if element.find(name) is None:
            raise ValueError(f"<{tag}> has no <{name}>")

    copy = Element(tag, {name: value for name, value in element.items() if name in _WORDS})
    numbers = {name: _numbers(tag, name, value) for name, value in element.items() if name in _COUNTS}
    if tag == "inertia":  # yourdfpy would take a missing moment for 1
        numbers = {name: [0.0] for name in _INERTIA} | numbers
    if tag == "capsule":
        copy.tag, numbers["radius"] = "cylinder", [-numbers["radius"][0]]
    if turn := numbers.pop("quat_xyzw", None):
        trimesh = require("trimesh", "lab", "a URDF file")
        numbers["rpy"] = trimesh.transformations.euler_from_quaternion([turn[3], *turn[:3]])
    copy.attrib |= {name: " ".join(map(str, values)) for name, values in numbers.items()}

    read = [child for child in element if child.tag in _CHILDREN.get(tag, ()) and (visuals or child.tag != "visual")]
    if tag == "geometry" and len(read) != 1:
        found = ", ".join(f"<{child.tag}>" for child in element) or "nothing"
        raise ValueError(f"<geometry> must hold one box, sphere, cylinder, capsule or mesh, but holds {found}")
    copy.extend([_checked(child, visuals) for child in read])
    return copy


def _numbers(tag: str, name: str, text: str) -> list[float]:
    counts, written = _COUNTS[name], f'<{tag} {name}="{text}">'
    try:
        # A comma without a space after it may be a decimal one, so it is refused.
        values = [float(word) for word in text.replace(", ", " ").split()]
    except ValueError:
        values = []
    if len(values) not in counts:
        wanted = "one number" if counts == (1,) else f"{counts[0]} numbers with spaces between them"
        raise ValueError(f"{written} must be {wanted}{', and with a decimal point' if ',' in text else ''}")
    if any(math.isnan(value) or (abs(value) > _LARGEST and tag != "limit") for value in values):
        raise ValueError(f"{written} must be finite, and within the range of a float32")
    if name == "resolution" and not (values[0].is_integer() and 0 < values[0] < 2**31):
        raise ValueError(f"{written} must be a positive whole number")
    if name == "quat_xyzw" and not any(values):
        raise ValueError(f"{written} must not be zero")
    if name in _NOT_NEGATIVE and min(values) < 0:
        raise ValueError(f"{written} must not be negative")
    return values
