"""Steps of scenes and of tasks that run in program order inside `jax.jit` and `lax.scan`."""

from ovphysx.extras import require

require("jax", "jax", "ovphysx.jax")

from ovphysx.jax.scenes import step  # noqa: E402
from ovphysx.jax.tasks import reset_env, step_env  # noqa: E402

__all__ = ["reset_env", "step", "step_env"]
