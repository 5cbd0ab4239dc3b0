"""Batched rigid-body physics: USD in, thousands of worlds stepped at once, zero-copy tensors out."""

from ovphysx.config import PhysXConfig
from ovphysx.physx import PhysX
from ovphysx.runtime.contact_binding import ContactBinding
from ovphysx.tensors.binding import TensorBinding
from ovphysx.tensors.errors import PhysXError, PhysXWarning
from ovphysx.types import ContactEventType, SceneQueryGeometryType, SceneQueryMode, TensorType, WorldStatus

__all__ = [
    "ContactBinding",
    "ContactEventType",
    "PhysX",
    "PhysXConfig",
    "PhysXError",
    "PhysXWarning",
    "SceneQueryGeometryType",
    "SceneQueryMode",
    "TensorBinding",
    "TensorType",
    "WorldStatus",
]
