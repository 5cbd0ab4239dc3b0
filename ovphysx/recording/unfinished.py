"""The folder that holds a recording until its file is written. It has all that this takes, so it outlives a crash."""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from ovphysx import files
from ovphysx.recording.destination import Destination
from ovphysx.recording.spool import Spool
from ovphysx.tensors.errors import PhysXFileNotFoundError, PhysXValueError

FRAMES, LABELS, SCENE = "frames.npy", "labels.npz", "scene.usdc"
_VERSION_KEY, _VERSION = "ovphysx_unfinished_version", 2
_TRAJECTORY_VERSION = 1


@contextmanager
def new_folder(destination: Destination) -> Iterator[Path]:
    """Create a folder that is removed if the block raises. Its name is unique, so a crashed run's is kept."""
    with destination.errors():
        folder = Path(tempfile.mkdtemp(prefix=files.prefix_of(destination.path, "unfinished"), dir=destination.folder))
        try:
            yield folder
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise


def write_labels(folder: Path, labels: Mapping[str, Any]) -> None:
    arrays: dict[str, Any] = {_VERSION_KEY: _VERSION, **labels}
    np.savez(folder / LABELS, **arrays)


def finish(source: str | os.PathLike[str], destination: Destination) -> int:
    """Writes the frames that the folder holds, and gives their number. The folder is only read."""
    name = files.name_of(source)
    folder = files.absolute(name)
    labels, spool = _read(name, folder)
    is_usd = "body_rows" in labels
    if is_usd == (destination.suffix == ".npz"):
        raise PhysXValueError(f"{name} was recorded for {'USD' if is_usd else 'an .npz file'}, not {destination.name}")
    with destination.draft() as draft:
        if is_usd:
            from ovphysx.usd.recording.motion import write_motion  # it loads scipy.spatial

            times, failure = np.concatenate(list(spool.blocks("times"))), f"{destination.name}: cannot be written"
            write_motion(folder / SCENE, labels, draft, times, spool.blocks, failure)
        else:
            write_trajectory(draft, spool, labels)
    return spool.count


def _read(name: str, folder: Path) -> tuple[dict[str, Any], Spool]:
    try:
        with (folder / LABELS).open("rb") as file, np.load(file) as archive:
            labels = dict(archive)
        version = int(labels.pop(_VERSION_KEY))
        spool = Spool(folder / FRAMES) if 0 < version <= _VERSION else None
    except (FileNotFoundError, NotADirectoryError) as error:
        lacking = Path(error.filename).name
        raise PhysXFileNotFoundError(f"{name}: is no folder of an unfinished recording: it has no {lacking}") from None
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise PhysXValueError(f"{name}: is damaged, or no unfinished recording: {error}") from None
    if spool is None:
        raise PhysXValueError(f"{name}: is of version {version}, and this ovphysx reads up to {_VERSION}: upgrade it")
    if not spool.count:
        raise PhysXValueError(f"{name}: holds no frame")
    return labels, spool


def write_trajectory(path: Path, spool: Spool, labels: Mapping[str, Any]) -> None:
    """Write an `.npz` file block by block, where `np.savez` would need each array in memory."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in {"version": _TRAJECTORY_VERSION, **labels}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(value), allow_pickle=False)
        for name in spool.dtype.names or ():
            kind = spool.dtype[name]
            header = {"descr": kind.base.str, "fortran_order": False, "shape": (spool.count, *kind.shape)}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array_header_1_0(member, header)
                for block in spool.blocks(name):
                    member.write(block.tobytes())
