"""The "mujoco" engine: our parsed scene, simulated by MuJoCo."""

from ovphysx.extras import missing, require
from ovphysx.umbrella.engines.wiring import simulation_of
from ovphysx.umbrella.functions import Simulation

__all__ = ["create"]

_LEAST_VERSION = (4, 2)
_FEATURE = 'the "mujoco" engine'


def create() -> Simulation:
    version = require("mujoco", "mujoco", _FEATURE).__version__
    if tuple(map(int, version.split(".")[:2])) < _LEAST_VERSION:
        raise missing("mujoco", _FEATURE, f"MuJoCo {version} is too old")
    from ovphysx.umbrella.engines.mujoco.backend import MujocoBackend

    return simulation_of(MujocoBackend())
