"""The folder that holds a recording until its file is written. It has all that this takes, so it outlives a crash."""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ovphysx import files
from ovphysx.recording.destination import Destination
from ovphysx.recording.spool import Spool
from ovphysx.recording.trajectory import write_trajectory
from ovphysx.tensors.errors import PhysXFileNotFoundError, PhysXValueError

FRAMES, LABELS, SCENE = "frames.npy", "labels.npz", "scene.usdc"
_VERSION_KEY, _VERSION = "ovphysx_unfinished_version", 1


@contextmanager
def new_folder(destination: Destination) -> Iterator[Path]:
    """It stays only if the block ends well. Its name is new, so that a rerun spares what a crash has left."""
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
            write_motion(folder / SCENE, labels, draft, times, partial(spool.blocks, "poses"), failure)
        else:
            write_trajectory(draft, spool, labels)
    return spool.count


def _read(name: str, folder: Path) -> tuple[dict[str, Any], Spool]:
    try:
        with (folder / LABELS).open("rb") as file, np.load(file) as archive:
            labels = dict(archive)
        version = int(labels.pop(_VERSION_KEY))
        spool = Spool(folder / FRAMES) if version == _VERSION else None
    except (FileNotFoundError, NotADirectoryError) as error:
        lacking = Path(error.filename).name
        raise PhysXFileNotFoundError(f"{name}: is no folder of an unfinished recording: it has no {lacking}") from None
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise PhysXValueError(f"{name}: is damaged, or no unfinished recording: {error}") from None
    if spool is None:
        raise PhysXValueError(f"{name}: is of version {version}, and this ovphysx reads only {_VERSION}: upgrade it")
    if not spool.count:
        raise PhysXValueError(f"{name}: holds no frame")
    return labels, spool
