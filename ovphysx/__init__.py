"""Batched rigid-body physics: USD in, thousands of worlds stepped at once, zero-copy tensors out."""

from ovphysx.async_scene import AsyncScene
from ovphysx.config import PhysXConfig
from ovphysx.physx import PhysX
from ovphysx.runtime.contact_binding import ContactBinding
from ovphysx.runtime.queries import RayHits
from ovphysx.runtime.recording.recorder import Recorder
from ovphysx.runtime.solver_stats import SolverStats
from ovphysx.runtime.states.state import State
from ovphysx.runtime.statistics import PerformanceStats
from ovphysx.runtime.stepping import Subscription
from ovphysx.tensors.binding import TensorBinding
from ovphysx.tensors.errors import PhysXError, PhysXWarning
from ovphysx.types import ContactEventType, SceneQueryGeometryType, SceneQueryMode, TensorType, WorldStatus

__all__ = [
    "AsyncScene",
    "ContactBinding",
    "ContactEventType",
    "PerformanceStats",
    "PhysX",
    "PhysXConfig",
    "PhysXError",
    "PhysXWarning",
    "RayHits",
    "Recorder",
    "SceneQueryGeometryType",
    "SceneQueryMode",
    "SolverStats",
    "State",
    "Subscription",
    "TensorBinding",
    "TensorType",
    "WorldStatus",
]
