"""Imports a robot's file as a stage, through the reader of its format."""

import os
from collections import defaultdict
from collections.abc import Mapping
from typing import get_args

from pxr import Usd

from ovphysx.description import Approximation
from ovphysx.importing.blueprint import Blueprint
from ovphysx.importing.documents import Document, read_document
from ovphysx.importing.mjcf.reader import read_mjcf
from ovphysx.importing.urdf.packages import PackageDirs
from ovphysx.importing.urdf.reader import read_urdf
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError, warn
from ovphysx.usd.diagnostics import keep_notes
from ovphysx.usd.importing.stage import author

SUFFIXES = (".urdf", ".xml", ".mjcf", ".xacro")  # xacro only to say what must be done with it


def import_urdf(
    path: str | os.PathLike[str],
    *,
    fixed_base: bool | None = None,
    package_dirs: PackageDirs | None = None,
    visuals: bool = True,
    approximation: Approximation | Mapping[str, Approximation] | None = None,
) -> Usd.Stage:
    """A URDF robot as a stage in memory, in metres with Z up, all below its default prim.

    By default the base is fixed if the root link is named `world`. `package_dirs` has folders that hold or are
    packages, or maps packages' names to their folders. With `visuals=False` no visual mesh is needed.
    `approximation` is how the meshes of all dynamic links collide, or those of some links by their names.
    """
    if not isinstance(fixed_base, bool | None):
        raise PhysXTypeError(f"fixed_base must be True, False or None, not {fixed_base!r}")
    return _with_warnings(read_urdf(read_document(path, "robot"), fixed_base, package_dirs, visuals), approximation)


def import_mjcf(
    path: str | os.PathLike[str], *, approximation: Approximation | Mapping[str, Approximation] | None = None
) -> Usd.Stage:
    """An MJCF model as a stage in memory. Only its physics scene is outside its default prim.

    `approximation` is how the meshes of all dynamic bodies collide, or those of some bodies by their names.
    """
    return _with_warnings(read_mjcf(read_document(path, "mujoco")), approximation)


def import_file(path: str | os.PathLike[str], fixed_base: bool | None = None) -> Usd.Stage:
    """Imports URDF or MJCF. Warnings are left for the loader, so that strict loading and `inspect` see them."""
    stage, notes, _ = author(read_blueprint(read_document(path, "robot", "mujoco"), fixed_base))
    keep_notes(stage, notes)
    return stage


def read_blueprint(document: Document, fixed_base: bool | None, visuals: bool = True) -> Blueprint:
    """Reads URDF or MJCF. `visuals=False` applies only to a URDF."""
    if document.root.tag == "robot":
        return read_urdf(document, fixed_base, None, visuals)
    if fixed_base is not None:
        raise PhysXValueError(f"{document.name}: only a URDF's base can be chosen; in MJCF a free joint decides")
    return read_mjcf(document)


def _with_warnings(blueprint: Blueprint, approximation: str | Mapping[str, str] | None) -> Usd.Stage:
    if approximation is not None:
        for each in approximation.values() if isinstance(approximation, Mapping) else [approximation]:
            if each not in (known := get_args(Approximation)):
                raise PhysXValueError(f"approximation must be one of {', '.join(known)}, not {each!r}")
        blueprint.approximate(approximation)
    stage, notes, _ = author(blueprint)
    prims = defaultdict(list)
    for path, text in notes:
        prims[text].append(path)
    for text, paths in prims.items():
        warn(f"{', '.join(paths)}: {text}")
    return stage
