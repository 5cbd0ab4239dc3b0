"""The scene, its bindings and the log, under the module name that NVIDIA's ovphysx has for them."""

from ovphysx.log import (
    disable_python_logging,
    enable_default_log_output,
    enable_python_logging,
    get_log_level,
    set_log_level,
)
from ovphysx.physx import PhysX
from ovphysx.runtime.contact_binding import ContactBinding
from ovphysx.tensors.binding import TensorBinding
from ovphysx.types import OP_INDEX_ALL

__all__ = [
    "OP_INDEX_ALL",
    "ContactBinding",
    "PhysX",
    "TensorBinding",
    "disable_python_logging",
    "enable_default_log_output",
    "enable_python_logging",
    "get_log_level",
    "set_log_level",
]
