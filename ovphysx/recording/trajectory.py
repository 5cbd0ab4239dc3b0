"""Writes a recording as an `.npz` file."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from ovphysx.recording.spool import Spool

_VERSION = 1


def write_trajectory(path: Path, spool: Spool, labels: Mapping[str, Any]) -> None:
    """Block by block, where `np.savez` would need each array whole."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in {"version": _VERSION, **labels}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(value), allow_pickle=False)
        for name in spool.dtype.names or ():
            kind = spool.dtype[name]
            header = {"descr": kind.base.str, "fortran_order": False, "shape": (spool.count, *kind.shape)}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array_header_1_0(member, header)
                for block in spool.blocks(name):
                    member.write(block.tobytes())
