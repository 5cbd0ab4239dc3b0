"""Named arrays in an `.npz` file: written atomically, and read without trusting a byte."""

import io
import math
import os
import secrets
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ovphysx.model.table import Column
from ovphysx.tensors.errors import PhysXFileNotFoundError, PhysXOSError, PhysXTypeError, PhysXValueError


class Damage(Exception):
    """What is wrong with the file that is open."""


class Archive:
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
        return np.frombuffer(data, kind, offset=stream.tell()).reshape(found, order="F" if by_columns else "C")


@contextmanager
def opened(source: Any, kind: str = "state") -> Iterator[Archive]:
    """Turns any `Damage` within into an error that names the file."""
    path = _path(source)
    try:
        if path.exists() and not path.is_file():
            raise PhysXValueError(f"{path} is not a file")
        with path.open("rb") as file:
            with _as_damage("it is cut short, or no .npz file"):
                members = zipfile.ZipFile(file)
            yield Archive(members, os.fstat(file.fileno()).st_size)
    except Damage as damage:
        raise PhysXValueError(f"{path} is damaged or not a {kind}: {damage}") from damage.__cause__
    except OSError as error:
        raise _os_error(f"cannot read {path}", error) from error


def write(target: Any, arrays: Mapping[str, Any]) -> None:
    """The file gets its name only once all of it is on the disk."""
    given = _path(target)
    try:
        path = Path(os.path.realpath(given))  # a link stays one
        if path.exists() and not path.is_file():
            raise PhysXValueError(f"cannot write {given}: it is not a file")
        draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
        try:
            with draft.open("xb") as file:
                if path.exists():
                    draft.chmod(path.stat().st_mode)
                np.savez(file, **arrays)
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, path)
        finally:
            with suppress(OSError):
                draft.unlink()
    except OSError as error:
        raise _os_error(f"cannot write {given}", error) from error


def _path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise PhysXTypeError(f"path must be a string or a path, not {path!r}")
    if "\0" in os.fsdecode(path):
        raise PhysXValueError(f"path {path!r} holds a null character")
    return Path(os.fsdecode(path))


def _os_error(action: str, error: OSError) -> Exception:
    kind = PhysXFileNotFoundError if isinstance(error, FileNotFoundError) else PhysXOSError
    return kind(f"{action}: {error.strerror or error}")


@contextmanager
def _as_damage(what: str) -> Iterator[None]:
    try:
        yield
    except (Damage, MemoryError):
        raise
    except Exception as error:  # the parsers of zip files and array headers fail in a dozen unrelated ways
        raise Damage(f"{what} ({error})") from error
