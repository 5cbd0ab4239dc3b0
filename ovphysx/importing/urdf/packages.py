"""Finds the files that a URDF names."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

from ovphysx import files
from ovphysx.importing.documents import first_file, with_slashes
from ovphysx.tensors.errors import PhysXFileNotFoundError, PhysXTypeError

_Folder = str | os.PathLike[str]
PackageDirs = _Folder | Iterable[_Folder] | Mapping[str, _Folder]

_VARIABLES = ("ROS_PACKAGE_PATH", "AMENT_PREFIX_PATH")
_SCHEMES = ("package", "model")


class Packages:
    def __init__(self, urdf: Path, package_dirs: PackageDirs | None) -> None:
        self._beside, self._above = urdf.parent, list(dict.fromkeys([*urdf.parents, *urdf.resolve().parents]))
        self._named: dict[str, Path] = {}
        self._roots: list[Path] = []
        if isinstance(package_dirs, Mapping):
            self._named = {name: _folder(folder) for name, folder in package_dirs.items()}
        elif isinstance(package_dirs, Iterable) and not isinstance(package_dirs, str):
            self._roots = [_folder(folder) for folder in package_dirs]
        elif package_dirs is not None:
            self._roots = [_folder(package_dirs)]
        self._roots += [Path(part) for name in _VARIABLES for part in os.getenv(name, "").split(os.pathsep) if part]

    def find(self, filename: str) -> Path | None:
        written = with_slashes(filename)
        paths = (path for spelling in dict.fromkeys([written, unquote(written)]) for path in self._places(spelling))
        return first_file(paths)

    def advice(self, filename: str) -> str:
        """Where a file that was not found was looked for."""
        scheme, _, rest = with_slashes(filename).partition("://")
        if scheme not in _SCHEMES:
            return f"a relative path starts from {self._beside}"
        package = rest.lstrip("/").partition("/")[0]
        if folder := next(filter(os.path.isdir, self._folders(package)), None):
            return f"the package {package} is at {folder}"
        return f"the package {package} is not in package_dirs, {', '.join(_VARIABLES)} or a folder above the file"

    def _places(self, filename: str) -> Iterator[Path]:
        scheme, _, rest = filename.partition("://")
        if scheme in _SCHEMES:
            package, _, inner = rest.lstrip("/").partition("/")
            yield from (folder / inner.lstrip("/") for folder in self._folders(package))
        else:
            files.refuse_url(filename)
            yield self._beside / filename.removeprefix("file://")

    def _folders(self, package: str) -> Iterator[Path]:
        """Yields only folders of this package, since two packages often both have a `meshes/base.stl`."""
        if package in self._named:
            yield self._named[package]
            return
        for root in (*self._roots, *self._above):
            if root.name == package or _declared_name(root) == package:
                yield root
            yield from (root / package, root / "share" / package)
            if root in self._roots:  # a workspace keeps its packages in the folders of their repositories
                manifests = sorted([*root.glob("*/package.xml"), *root.glob("*/*/package.xml")])
                yield from (each.parent for each in manifests if _declared_name(each.parent) == package)


def _folder(folder: object) -> Path:
    if not isinstance(folder, str | os.PathLike):
        raise PhysXTypeError(f"package_dirs must hold the paths of folders, not {type(folder).__name__}")
    path = files.absolute(folder)
    if not os.path.isdir(path):
        raise PhysXFileNotFoundError(f"{folder}: no such folder, but it is in package_dirs")
    return path


def _declared_name(folder: Path) -> str:
    try:
        return ElementTree.parse(folder / "package.xml").findtext("name", "").strip()
    except (OSError, ElementTree.ParseError, LookupError, ValueError):
        return ""  # the last two are for encodings that expat lacks
