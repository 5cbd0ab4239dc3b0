"""Batched rigid-body physics: USD in, thousands of worlds stepped at once, zero-copy tensors out."""

from importlib import import_module
from typing import TYPE_CHECKING

from ovphysx.async_scene import AsyncScene
from ovphysx.config import PhysXConfig
from ovphysx.contact_types import ContactEventHeader, ContactPoint, FrictionAnchor
from ovphysx.context import Context
from ovphysx.log import (
    disable_python_logging,
    enable_default_log_output,
    enable_python_logging,
    get_log_level,
    set_log_level,
)
from ovphysx.physx import PhysX
from ovphysx.recording.recorder import Recorder
from ovphysx.runtime.contact_binding import ContactBinding
from ovphysx.runtime.linear.linearizer import Linearization
from ovphysx.runtime.queries import RayHits
from ovphysx.runtime.registered_queries import QueryResult, RegisteredQuery
from ovphysx.runtime.solver_stats import SolverStats
from ovphysx.runtime.states.state import State
from ovphysx.runtime.statistics import PerformanceStats
from ovphysx.runtime.stepping import Subscription
from ovphysx.tensors.binding import TensorBinding
from ovphysx.tensors.errors import PhysXDeviceError, PhysXError, PhysXWarning
from ovphysx.types import (
    OP_INDEX_ALL,
    ContactEventType,
    DeviceType,
    LogLevel,
    SceneQueryGeometryType,
    SceneQueryMode,
    TensorType,
    WorldStatus,
)

__version__ = "0.1.0"

__all__ = [
    "OP_INDEX_ALL",
    "AsyncScene",
    "ContactBinding",
    "ContactEventHeader",
    "ContactEventType",
    "ContactPoint",
    "Context",
    "DeviceType",
    "FrictionAnchor",
    "Linearization",
    "LogLevel",
    "PerformanceStats",
    "PhysX",
    "PhysXConfig",
    "PhysXDeviceError",
    "PhysXError",
    "PhysXWarning",
    "QueryResult",
    "RayHits",
    "Recorder",
    "RegisteredQuery",
    "SceneQueryGeometryType",
    "SceneQueryMode",
    "SolverStats",
    "State",
    "Subscription",
    "TensorBinding",
    "TensorType",
    "WorldStatus",
    "disable_python_logging",
    "enable_default_log_output",
    "enable_python_logging",
    "get_log_level",
    "set_log_level",
]

if not TYPE_CHECKING:  # a type checker would take any name for an attribute

    def __getattr__(name: str) -> object:
        """`ovphysx.jax` is imported on first use, since it imports JAX."""
        if name == "jax":
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
