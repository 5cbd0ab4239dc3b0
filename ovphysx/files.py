"""Files that users name: what can be wrong with one of any format, and replacing one only by a complete one."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ovphysx.tensors.errors import PhysXFileNotFoundError, PhysXOSError, PhysXTypeError, PhysXValueError

_LFS = b"version https://git-lfs"
_LONGEST_PREFIX = 50  # characters of up to four bytes, in a name of at most 255
_LONGEST_MESSAGE = 400  # a parse error may quote a whole line, which can be megabytes of points
_URL = re.compile(r"(?!file:)[a-z][a-z0-9+.-]+://", re.IGNORECASE)


def name_of(path: object) -> str:
    """Returns the file's name as the user gave it, for messages."""
    if not isinstance(path, str | os.PathLike):
        raise PhysXTypeError(f"path must be a file name, not {path!r}")
    name = os.fsdecode(path)
    if "\0" in name:
        raise PhysXValueError(f"path {name!r} holds a null character")
    return name


def one_line(message: str) -> str:
    """A library's complaint about a file, on one line of bounded length."""
    line, half = " ".join(message.split()), _LONGEST_MESSAGE // 2
    return line if len(line) <= _LONGEST_MESSAGE else f"{line[:half]} ... {line[-half:]}"


def absolute(name: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(os.path.expanduser(name)))


def refuse_url(name: str) -> None:
    if _URL.match(name):
        raise PhysXFileNotFoundError(f"{name}: is a URL, and nothing is ever downloaded: save the file and name that")


@contextmanager
def reading(name: str) -> Iterator[BinaryIO]:
    """Opens a regular file that is neither empty nor a Git LFS pointer. Each error starts with `name`."""
    refuse_url(name)
    path = os.path.expanduser(name)
    if os.path.exists(path) and not os.path.isfile(path):  # opening a pipe would wait for ever
        raise PhysXValueError(f"{name}: is not a file")
    try:
        with open(path, "rb") as file:
            head = file.read(len(_LFS))
            if not head:
                raise PhysXValueError(f"{name}: the file is empty")
            if head == _LFS:
                raise PhysXValueError(f"{name}: is a Git LFS pointer; fetch the file itself with `git lfs pull`")
            file.seek(0)
            yield file
    except FileNotFoundError:
        raise PhysXFileNotFoundError(f"{name or repr(name)}: no such file") from None
    except OSError as error:
        raise PhysXOSError(f"{name}: cannot be read: {error.strerror or error}") from None


def destination(name: str) -> Path:
    """Resolves the file that is to be written, so that a symbolic link is followed and not replaced."""
    path = Path(os.path.realpath(os.path.expanduser(name)))
    if os.path.exists(path) and not os.path.isfile(path):
        raise PhysXValueError(f"{name}: cannot be written: it exists, and is not a file")
    return path


@contextmanager
def write_errors(name: str | os.PathLike[str]) -> Iterator[None]:
    """Turns the system's refusal into an error that starts with `name`."""
    try:
        yield
    except OSError as error:
        failure = PhysXFileNotFoundError if isinstance(error, FileNotFoundError) else PhysXOSError
        raise failure(f"{name}: cannot be written: {error.strerror or error}") from error


def prefix_of(path: Path, purpose: str) -> str:
    """Names a temporary folder beside `path`. It is not hidden, since a killed process leaves it behind."""
    return f"{path.name[:_LONGEST_PREFIX]}.{purpose}-"


def scratch_folder(beside: Path) -> tempfile.TemporaryDirectory[str]:
    """Makes a temporary folder beside a file, since a rename is atomic only within one file system."""
    return tempfile.TemporaryDirectory(prefix=prefix_of(beside, "draft"), dir=beside.parent)


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """Yields a temporary file, which atomically replaces `path` if the block ends without an error."""
    with scratch_folder(path) as folder:
        draft = Path(folder, f"draft{path.suffix.lower()}")
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
