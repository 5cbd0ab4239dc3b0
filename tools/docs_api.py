"""A Griffe extension that prepares our docstrings and classes for the manual's API reference."""

import re
from pathlib import Path
from typing import Any

import griffe

_LISTING = (Path(__file__).parents[1] / "tests/public_surface.txt").read_text("utf-8")
_CONSTRUCTIBLE = set(re.findall(r"^class [\w.]+\.(\w+).*\n +__init__\(", _LISTING, re.MULTILINE))


class PublicSurface(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        """A shape such as `[S][F]` is not a Markdown link."""
        if obj.docstring:
            obj.docstring.value = obj.docstring.value.replace("][", r"]\[")

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        """A method that `PhysX` forwards to one of its parts has that part's signature and docstring."""
        physx = pkg["physx.PhysX"]
        for name, member in list(physx.members.items()):
            if str(getattr(member, "value", "")).startswith("_forward("):
                physx.set_member(name, griffe.Alias(name, member.value.arguments[1].canonical_path))

    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        """The constructor of what a call hands out, such as a binding, is internal."""
        if cls.name not in _CONSTRUCTIBLE and "__init__" in cls.members:
            cls.del_member("__init__")
