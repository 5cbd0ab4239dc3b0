"""Tasks as other libraries' learners want them. Each module imports its own library."""

from typing import Any

from ovphysx.lab.envs.task import TaskEnv
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError

__all__: list[str] = []


def with_same_step_resets(env: Any) -> Any:
    """Those learners would take the step that resets an environment for experience."""
    if not hasattr(env, "single_observation_space"):
        raise PhysXTypeError(f"env must be a vector environment, as from gymnasium.make_vec, not {env!r}")
    if isinstance(env, TaskEnv):
        env.autoreset_mode = "same_step"
    if getattr(env.metadata.get("autoreset_mode"), "name", "") != "SAME_STEP":
        raise PhysXValueError('env must reset in the same step: make it with autoreset_mode="same_step"')
    return env
