"""The registered tasks, for `train` and `play`. The lab is imported only here and then, as it takes a while."""

from typing import Any

from ovphysx import PhysXError
from ovphysx.extras import require


def task_id(name: str) -> str:
    """From an id, or its name alone in any case. Gymnasium is not asked, as it would import a module named in one."""
    gymnasium = require("gymnasium", "lab", "a task")
    import ovphysx.lab  # noqa: F401

    specs = [spec for spec in gymnasium.registry.values() if spec.namespace == "ovphysx"]
    for spec in sorted(specs, key=lambda spec: -(spec.version or 0)):
        if name.lower() in (spec.id.lower(), spec.id.lower().removeprefix("ovphysx/"), spec.name.lower()):
            return str(spec.id)
    raise PhysXError(f"there is no task {name!r}: there are {', '.join(spec.id for spec in specs)}")


def make(task: str, envs: int, device: str) -> Any:
    import gymnasium

    return gymnasium.make_vec(task, num_envs=envs, device=device)
