"""Keeps what a compiler made under build/, for as long as its inputs stay the same."""

import hashlib
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def cached(name, inputs, make):
    """The file that `make(path)` writes. Test runs may share the folder, so it appears whole or not at all."""
    folder = ROOT / "build" / "gpu"
    path = folder / f"{hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]}-{name}"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            make(Path(scratch, name))
            Path(scratch, name).replace(path)
    return path
