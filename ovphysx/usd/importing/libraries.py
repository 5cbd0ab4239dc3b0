"""The optional libraries, which are imported only when a file needs them."""

import importlib
from typing import Any

from ovphysx.tensors.errors import PhysXError

_EXTRAS = {"yourdfpy": "lab", "trimesh": "lab", "collada": "lab", "mujoco": "mujoco"}


def require(library: str) -> Any:
    try:
        return importlib.import_module(library)
    except ImportError as error:
        extra = _EXTRAS[library]
        raise PhysXError(
            f"this file needs {library}, from the extra `{extra}`: pip install 'ovphysx-open[{extra}]' ({error})"
        ) from None
