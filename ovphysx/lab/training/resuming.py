"""What a run remembers of its task, and how it goes on when the task or the settings have changed."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import is_dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from ovphysx import PhysXError
from ovphysx.lab.envs.captures import packed
from ovphysx.lab.envs.task import TaskEnv
from ovphysx.lab.sharding import ShardedEnv
from ovphysx.lab.tasks.conforming import as_mapping, conformed
from ovphysx.lab.tasks.files import with_absolute_paths
from ovphysx.lab.training.cfg import PpoCfg
from ovphysx.lab.training.checkpoint import Checkpoint
from ovphysx.lab.training.evaluation import name_of
from ovphysx.tensors.errors import PhysXValueError, warn

_OF_THE_OBJECT = "num_envs", "vectorization_mode", "device", "num_threads", "first_env", "render_mode", "graph"
# A change of these leaves the episodes that are under way as they are. Another solver shows in the state itself.
_JUDGING = "rewards", "metrics", "terminations", "max_episode_steps", "training_steps", "ppo", "physics_cfg"


def planned(env: Any, earlier: Checkpoint | None, name: str | None, origin: Mapping[str, Any], ppo: Any) -> Checkpoint:
    """The run as it is about to start. What it says of the task is always true of `env`, and not of an earlier one.

    `origin` is how to make the task again, where its spec does not say. `ppo` is a config, changes to one, or None.
    """
    task, own = env.unwrapped, getattr(env.unwrapped, "ppo", PpoCfg())
    description = task.describe() if isinstance(task, TaskEnv | ShardedEnv) else {}
    metadata = _plain({"arguments": _arguments_of(env), **origin, "description": description, "ppo": as_mapping(own)})
    metadata["arguments"], settings = with_absolute_paths(metadata["arguments"], Path()), as_mapping(own)
    if earlier:  # its settings hold, but for those that the task itself has changed since
        before = earlier.metadata.get("ppo")
        changed = [key for key, it in metadata["ppo"].items() if isinstance(before, dict) and before.get(key, it) != it]
        settings = as_mapping(earlier.ppo) | {key: settings[key] for key in changed}
    cfg = ppo if isinstance(ppo, PpoCfg) else conformed(settings | dict(ppo or {}), PpoCfg, "ppo")
    if not earlier:
        return Checkpoint(name or name_of(env), 0, cfg, metadata, env.num_envs)
    return replace(earlier, task=name or name_of(env), ppo=cfg, metadata=metadata, learnt=_learnt_for(earlier, cfg))


def fingerprint(env: Any) -> str:
    """Of all that a capture would put back as it was: the scene and its properties, and what draws on them."""
    if not isinstance(env, TaskEnv) or env._declared is None:
        return ""
    cfg = as_mapping(env.cfg) if is_dataclass(getattr(env, "cfg", None)) else {}  # type: ignore[attr-defined]
    parts = [{name: it for name, it in cfg.items() if name not in _JUDGING}, env.randomization, type(env).__name__]
    text = json.dumps(with_absolute_paths(_plain(parts), Path()))
    return sha256(text.encode() + packed(env._declared).tobytes()).hexdigest()


def go_on(learner: Any, env: Any, state: Checkpoint, out: str) -> bool:
    """Give the learner what was learnt, and the environment its episodes. Returns whether those still fit."""
    ours = learner.learnt()
    for name in sorted(ours.keys() | state.learnt.keys()):
        shapes = [getattr(arrays.get(name), "shape", "nothing") for arrays in (state.learnt, ours)]
        if shapes[0] != shapes[1]:
            raise PhysXValueError(
                f"the run in {out} is of another task or network: for {name} it has {shapes[0]}, and this {shapes[1]}"
            )
    learner.continue_from(state.learnt, state.updates)
    if not (state.env and isinstance(env, TaskEnv)):
        return False
    if cause := _restored(env, state):
        warn(f"the run in {out} {cause}, so its episodes and its curriculum start anew")
    elif state.progress.keys() == learner.progress().keys():
        learner.continue_episodes(state.progress)
    else:
        learner.start_episodes(env.reset()[0])
    return not cause


def _restored(env: TaskEnv, state: Checkpoint) -> str:
    """Why not, if not."""
    if state.envs != env.num_envs:
        return f"had {state.envs} environments"
    if state.fingerprint != fingerprint(env):
        return "had another scene or other terms"
    try:
        env.restore(state.env)
    except PhysXError as error:
        return f"had another task ({error})"
    return ""


def _learnt_for(earlier: Checkpoint, cfg: PpoCfg) -> dict[str, Any]:
    """Two settings are only the first values of what is then learnt. New ones start there again."""
    if cfg.activation != earlier.ppo.activation:
        raise PhysXValueError(f"the run has the activation {earlier.ppo.activation!r}, which cannot change")
    learnt = dict(earlier.learnt)
    if cfg.learning_rate != earlier.ppo.learning_rate:
        learnt["learning_rate"] = np.array(cfg.learning_rate, float)
    if cfg.initial_deviation != earlier.ppo.initial_deviation and (name := "policy.log_deviation") in learnt:
        learnt[name] = np.full_like(learnt[name], math.log(cfg.initial_deviation))
    return learnt


def _arguments_of(env: Any) -> dict[str, Any]:
    """Without those that its id was registered with."""
    if env.spec is None:
        return {}
    from gymnasium import registry

    usual = _plain(registry[env.spec.id].kwargs) if env.spec.id in registry else {}
    given = _plain({name: value for name, value in env.spec.kwargs.items() if name not in _OF_THE_OBJECT})
    return {name: value for name, value in given.items() if name not in usual or usual[name] != value}


def _plain(data: Any) -> Any:
    """As JSON has it. A config becomes the mapping that a task's file would have for it."""

    def converted(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.path.abspath(value)
        if is_dataclass(value) and not isinstance(value, type):
            return {"type": type(value).__name__} | as_mapping(value)
        if callable(value) and hasattr(value, "__name__"):
            return f"{value.__module__}:{value.__name__}"
        return value.tolist() if hasattr(value, "tolist") else f"<{type(value).__name__}>"

    return json.loads(json.dumps(data, default=converted, skipkeys=True))
