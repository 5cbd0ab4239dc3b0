"""The "mujoco" engine: our parsed scene, simulated by MuJoCo."""

from ovphysx.extras import missing, require
from ovphysx.umbrella.engines.wiring import simulation_of
from ovphysx.umbrella.functions import Simulation

__all__ = ["create"]

_LEAST_VERSION = (4, 2)


def require_mujoco(feature: str) -> None:
    version = require("mujoco", "mujoco", feature).__version__
    if tuple(map(int, version.split(".")[:2])) < _LEAST_VERSION:
        raise missing("mujoco", feature, f"MuJoCo {version} is too old")


def create() -> Simulation:
    require_mujoco('the "mujoco" engine')
    from ovphysx.umbrella.engines.mujoco.backend import MujocoBackend

    return simulation_of(MujocoBackend())
