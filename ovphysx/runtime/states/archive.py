"""Named arrays in an `.npz` file: written atomically, and read without trusting a byte."""

import io
import math
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ovphysx import files
from ovphysx.files import one_line
from ovphysx.model.table import Column
from ovphysx.tensors.errors import PhysXValueError

_VERSION = "ovphysx_{}_version"
_COUNT = np.dtype("i8")


class Damage(Exception):
    """What is wrong with the file that is open."""


class Archive:
    version = 0

    def __init__(self, members: zipfile.ZipFile, size: int) -> None:
        self._members, self._bytes_left = members, size
        self.unread = {name.removesuffix(".npy") for name in members.namelist()}

    def read(self, name: str, dtype: np.dtype[Any], shape: tuple[int | None, ...]) -> Column:
        """None in `shape` stands for any length. `np.load` would allocate whatever size a header declares."""
        if name not in self.unread:
            raise Damage(f"it lacks the array {name}")
        self.unread.remove(name)
        with _as_damage(f"{name} cannot be read"):
            member = self._members.getinfo(f"{name}.npy")
            if member.compress_type != zipfile.ZIP_STORED:
                raise Damage(f"{name} is compressed")
            self._bytes_left -= max(member.file_size, member.compress_size)
            if self._bytes_left < 0:
                raise Damage(f"{name} claims more bytes than the file has")
            data = self._members.read(member)  # this checks the CRC
            stream = io.BytesIO(data)
            if np.lib.format.read_magic(stream) != (1, 0):
                raise Damage(f"{name} has an unknown kind of header")
            found, by_columns, kind = np.lib.format.read_array_header_1_0(stream)
        if kind.hasobject:
            raise Damage(f"{name} holds pickled objects, which are never loaded")
        if kind != dtype.newbyteorder("<"):
            raise Damage(f"{name} holds {kind}, not {dtype}")
        if len(found) != len(shape) or any(want not in (None, has) for has, want in zip(found, shape, strict=True)):
            raise Damage(f"{name} has shape {found}, not {shape}")
        if math.prod(found) * dtype.itemsize != len(data) - stream.tell():
            raise Damage(f"{name} declares shape {found}, but has {len(data) - stream.tell()} bytes")
        with _as_damage(f"{name} has shape {found}"):  # no bytes bound the other lengths of an empty array
            return np.ndarray(found, kind, data, stream.tell(), order="F" if by_columns else "C")


@contextmanager
def opened(source: Any, kind: str, newest: int) -> Iterator[Archive]:
    """A "state", a "policy" or a "checkpoint" of a version up to `newest`, all of which must be read.

    Turns any `Damage` within into an error that names the file.
    """
    name = files.name_of(source)
    try:
        with files.reading(name) as file:
            with _as_damage("it is cut short, or no .npz file"):
                members = zipfile.ZipFile(file)
            archive = Archive(members, os.fstat(file.fileno()).st_size)
            for other in {"state", "policy", "checkpoint"} - {kind}:
                if _VERSION.format(other) in archive.unread:
                    raise PhysXValueError(f"{name} is not a {kind}, but a {other}")
            version = archive.version = int(archive.read(_VERSION.format(kind), _COUNT, ()))
            if version > newest:
                raise PhysXValueError(
                    f"{name} is a {kind} of the newer version {version}, and this ovphysx reads up to {newest}: "
                    "upgrade it"
                )
            require(version >= 1, f"there is no version {version}")
            yield archive
            require(not archive.unread, f"it has the unknown array {min(archive.unread, default='')}")
    except Damage as damage:
        raise PhysXValueError(f"{name} is damaged or not a {kind}: {one_line(str(damage))}") from damage.__cause__


def write(target: Any, kind: str, version: int, arrays: Mapping[str, Any]) -> None:
    """The file gets its name only once all of it is on the disk."""
    name = files.name_of(target)
    named: dict[str, Any] = {_VERSION.format(kind): np.array(version, _COUNT), **arrays}
    path = files.destination(name)
    with files.write_errors(name), files.draft_of(path) as draft, draft.open("xb") as file:
        np.savez(file, **named)


def require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise Damage(otherwise)


@contextmanager
def _as_damage(what: str) -> Iterator[None]:
    try:
        yield
    except (Damage, MemoryError):
        raise
    except Exception as error:  # the parsers of zip files and array headers fail in a dozen unrelated ways
        raise Damage(f"{what} ({error})") from error
