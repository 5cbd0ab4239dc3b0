"""From the values of observation terms to observations: noise, clipping, scale, delay, history and joining."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ovphysx.lab.arenas import Array
from ovphysx.lab.envs import draws
from ovphysx.lab.envs.task import TaskEnv
from ovphysx.lab.tasks.cfg import ObservationTermCfg
from ovphysx.tensors.errors import PhysXValueError


def processed(env: TaskEnv, where: str, term: ObservationTermCfg, values: Array) -> Array:
    if values.dtype == np.uint8:
        if term.noise or term.clip or term.scale != 1:
            raise PhysXValueError(f"{where} is an image of uint8, which takes no noise, clip or scale")
    else:
        values = values.astype(np.float32, copy=False)
        if term.noise:
            values = values + _noise(env, where, term, values.shape[1:])
        if term.clip:
            values = env.xp.clip(values, *term.clip)
        if term.scale != 1:
            values = values * term.scale
    if term.history > 1:
        return remembered(env, where, values, term.delay[1], term.history)
    return remembered(env, where, values, term.delay[1])[:, 0] if term.delay[1] else values


def remembered(env: TaskEnv, where: str, values: Array, longest_delay: int, history: int = 1) -> Array:
    """Return [B, history, ...] from a ring that the episode's step indexes, so that a second call changes nothing."""
    xp, length = env.xp, history + longest_delay
    ring = env.buffer(f"{where}/ring", (length, *values.shape[1:]), values.dtype)
    envs, steps = xp.arange(env.num_envs), env.episode_steps
    ring[envs, steps % length] = values
    if longest_delay:
        steps = steps - delays(env, where)
    return ring[envs[:, None], xp.maximum(steps[:, None] + xp.arange(1 - history, 1), 0) % length]


def delays(env: TaskEnv, where: str) -> Array:
    return env.buffer(f"{where}/delay", dtype=np.int64)


def joined(xp: Any, group: str, parts: Mapping[str, Array]) -> Array:
    for name, values in parts.items():
        if values.dtype == np.uint8:
            if len(parts) > 1:
                raise PhysXValueError(f"observations.{group}.{name} is an image, so it needs a group to itself")
            return values
    # CuPy would upload a table of pointers to join more than eight arrays.
    flat, start = [values.reshape(len(values), -1) for values in parts.values()], 0
    whole = xp.empty((len(flat[0]), sum(values.shape[1] for values in flat)), np.float32)
    for values in flat:
        whole[:, start : start + values.shape[1]] = values
        start += values.shape[1]
    return whole


def _noise(env: TaskEnv, where: str, term: ObservationTermCfg, shape: tuple[int, ...]) -> Array:
    env._next_draw = draws.stream(f"{where}/noise")
    if term.noise_type == "uniform":
        return env._uniform(None, -term.noise, term.noise, shape, draws.coarse_uniform)
    size, turn = (env._uniform(None, 0, 1, shape, draws.coarse_uniform) for _ in range(2))  # Box and Muller
    return term.noise * env.xp.sqrt(-2 * env.xp.log(size)) * env.xp.cos(2 * math.pi * turn)
