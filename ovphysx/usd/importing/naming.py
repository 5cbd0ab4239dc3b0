"""Defines prims under the nearest names that USD accepts."""

import itertools
from collections.abc import Mapping
from typing import TypeVar

from pxr import Sdf, Usd

from ovphysx.usd.authoring.prims import apply

_Key = TypeVar("_Key")


def valid_name(name: str) -> str:
    """USD takes the letters of every script."""
    if Sdf.Path.IsValidIdentifier(name):
        return name
    plain = "".join(character if Sdf.Path.IsValidIdentifier(f"_{character}") else "_" for character in name)
    return plain if Sdf.Path.IsValidIdentifier(plain) else f"_{plain}"


def add_child(parent: Usd.Prim, name: str, kind: str, *schemas: str) -> Usd.Prim:
    """It is numbered if its name is taken."""
    name = valid_name(name)
    candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(1)))
    free = next(candidate for candidate in candidates if not parent.GetChild(candidate))
    prim = parent.GetStage().DefinePrim(parent.GetPath().AppendChild(free), kind)
    apply(prim, *schemas)
    return prim


def add_children(parent: Usd.Prim, children: Mapping[_Key, tuple[str, str]]) -> dict[_Key, Usd.Prim]:
    """Each child is a name and a type. A name that is valid as it stands is never lost to one that had to change."""
    order = sorted(children, key=lambda key: not Sdf.Path.IsValidIdentifier(children[key][0]))
    prims = {key: add_child(parent, *children[key]) for key in order}
    if order != list(children):
        parent.SetChildrenReorder([prims[key].GetName() for key in children])
    return prims
