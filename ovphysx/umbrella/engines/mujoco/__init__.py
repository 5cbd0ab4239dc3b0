"""The "mujoco" engine: our parsed scene, simulated by MuJoCo."""

from importlib import import_module

from ovphysx.tensors.errors import PhysXError
from ovphysx.umbrella.engines.wiring import simulation_of
from ovphysx.umbrella.functions import Simulation

__all__ = ["create"]

_LEAST_VERSION = (4, 2)
_ADVICE = 'the "mujoco" engine needs MuJoCo 4.2 or later: pip install "ovphysx-open[mujoco]"'


def create() -> Simulation:
    try:
        version = import_module("mujoco").__version__
    except ImportError as error:
        raise PhysXError(f"{_ADVICE} ({error})") from error
    if tuple(map(int, version.split(".")[:2])) < _LEAST_VERSION:
        raise PhysXError(f"{_ADVICE} (found {version})")
    from ovphysx.umbrella.engines.mujoco.backend import MujocoBackend

    return simulation_of(MujocoBackend())
