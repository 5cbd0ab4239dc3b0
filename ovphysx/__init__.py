"""Batched rigid-body physics: USD in, thousands of worlds stepped at once, zero-copy tensors out."""

from ovphysx.config import PhysXConfig
from ovphysx.physx import PhysX
from ovphysx.runtime.states.state import State
from ovphysx.tensors.binding import TensorBinding
from ovphysx.tensors.errors import PhysXError, PhysXWarning
from ovphysx.types import TensorType, WorldStatus

__all__ = ["PhysX", "PhysXConfig", "PhysXError", "PhysXWarning", "State", "TensorBinding", "TensorType", "WorldStatus"]
