"""The enums of the public API."""

from ovphysx.tensors.flags import WorldStatus
from ovphysx.tensors.types import TensorType

__all__ = ["TensorType", "WorldStatus"]
