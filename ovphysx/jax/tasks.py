"""A Gymnasium vector environment's `step` and `reset` as JAX operations. A task is Python, so they are callbacks."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ovphysx import arguments
from ovphysx.jax.primitive import Host, Operation, checked_array
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError


def step_env(env: Any, actions: Any) -> tuple[Any, jax.Array, jax.Array, jax.Array, dict[str, Any]]:
    """Return what `env.step(actions)` does, as JAX arrays, in program order under `jax.jit` and `lax.scan`.

    `info` has the entries that `env.info_spec()` declares, or none if the environment has no such method.
    """
    observations, count = _observations_of(env), env.num_envs
    declaring = env if hasattr(env, "info_spec") else getattr(env, "unwrapped", env)  # wrappers do not forward it
    info = _declared(declaring.info_spec()) if hasattr(declaring, "info_spec") else {}
    results = {"observations": observations, "rewards": _struct((count,), np.float32), "info": info}
    results |= dict.fromkeys(("terminated", "truncated"), _struct((count,), bool))
    names = "observations", "rewards", "terminated", "truncated", "info"
    array = checked_array(actions, tuple(env.action_space.shape), "actions", "the environment's action space")
    call = _Call("ovphysx.jax.step_env", lambda given: dict(zip(names, env.step(given), strict=True)), results)
    found = call.tree(array.astype(jax.dtypes.canonicalize_dtype(env.action_space.dtype)))
    return found["observations"], found["rewards"], found["terminated"], found["truncated"], found["info"]


def reset_env(env: Any, seed: Any = None, mask: Any = None) -> Any:
    """Reset all environments, or those of a [B] bool `mask`, and return the observations of all.

    `seed` is an integer or None. It and `mask` may be traced.
    """
    results, given = {"observations": _observations_of(env)}, {}
    if isinstance(seed, jax.Array):
        given["seed"] = checked_array(seed, (), "seed", "an integer")
        if not jnp.issubdtype(seed.dtype, jnp.integer):
            raise PhysXTypeError(f"seed must be an integer, not {seed.dtype}")
    elif seed is not None:
        seed = arguments.count(seed, "seed", np.inf)
    if mask is not None:
        given["mask"] = checked_array(mask, (env.num_envs,), "mask", "the batch")
        if given["mask"].dtype != bool:
            raise PhysXTypeError(f"mask must hold bools, not {given['mask'].dtype}")
    names, fixed_seed = list(given), None if "seed" in given else seed  # a callback must not hold on to a tracer

    def reset(*inputs: Host) -> dict[str, Any]:
        values = dict(zip(names, inputs, strict=True))
        options = {"reset_mask": values["mask"]} if "mask" in values else None
        chosen_seed = int(values["seed"]) if "seed" in values else fixed_seed
        return {"observations": env.reset(seed=chosen_seed, options=options)[0]}

    return _Call("ovphysx.jax.reset_env", reset, results).tree(*given.values())["observations"]


class _Call(Operation):
    """Of a function that returns nested dicts of arrays. What `declared` does not name is left out."""

    def __init__(self, name: str, function: Callable[..., dict[str, Any]], declared: dict[str, Any]) -> None:
        leaves, self._structure = jax.tree.flatten_with_path(declared)
        self.name, self._function, self.results = name, function, [leaf for _, leaf in leaves]
        self._paths = [[part.key for part in path] for path, _ in leaves]

    def tree(self, *inputs: jax.Array) -> Any:
        return jax.tree.unflatten(self._structure, self(*inputs))

    def run(self, *inputs: Host) -> list[Host]:
        found = self._function(*map(np.array, inputs))  # the task may keep them, and XLA reuses its buffers
        return [self._leaf(found, path, result) for path, result in zip(self._paths, self.results, strict=True)]

    def _leaf(self, value: Any, path: list[str], declared: jax.ShapeDtypeStruct) -> Host:
        for key in path:
            if not isinstance(value, Mapping) or key not in value:
                raise PhysXValueError(f"{self.name}: the environment declares {_named(path)}, but did not return it")
            value = value[key]
        array = np.array(value.get() if hasattr(value, "__cuda_array_interface__") else value, declared.dtype)
        if array.shape != declared.shape:
            raise PhysXValueError(
                f"{self.name}: {_named(path)} has shape {array.shape}, but the environment declares {declared.shape}"
            )
        return array


def _named(path: list[str]) -> str:
    return path[0] + "".join(f"[{key!r}]" for key in path[1:])


def _struct(shape: Any, dtype: Any) -> Any:
    return jax.ShapeDtypeStruct(tuple(shape), jax.dtypes.canonicalize_dtype(dtype))


def _declared(spec: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _declared(leaf) if isinstance(leaf, Mapping) else _struct(*leaf) for name, leaf in spec.items()}


def _observations_of(env: Any) -> Any:
    if not all(hasattr(env, name) for name in ("num_envs", "observation_space", "action_space")):
        raise PhysXTypeError(f"env must be a Gymnasium vector environment, not a {type(env).__name__}")
    return _of_space(env.observation_space)


def _of_space(space: Any) -> Any:
    if isinstance(space, Mapping):
        return {name: _of_space(part) for name, part in space.items()}
    if space.shape is None:
        raise PhysXTypeError(f"observations must be a Box or a Dict of them, not a {type(space).__name__}")
    return _struct(space.shape, space.dtype)
