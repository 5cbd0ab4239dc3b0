"""What a step of an environment adds to the physics in it, and what a reset costs."""

import time
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np

from ovphysx import lab

_VARIED = lab.RandomizationCfg(mass=(0.8, 1.2), friction=(0.5, 1.5), gains=(0.8, 1.2))
_GO2 = Path(__file__).parents[4] / "shared/bench/robots/go2.xml"
_ROUGH = {"terrain": "rough"} | ({"robot": _GO2} if _GO2.exists() else {})


def _timed(owner, name):
    """The list that gets the seconds of each call of a method."""
    method, seconds = getattr(owner, name), []

    def call(*arguments):
        start = time.perf_counter()
        result = method(*arguments)
        seconds.append(time.perf_counter() - start)
        return result

    setattr(owner, name, call)
    return seconds


def _step_and_physics(env):
    """Mean seconds of each in the same steps, of random actions. Episodes end at all times, as they do in training."""
    actions = np.random.default_rng(0).uniform(-1, 1, (64, *env.action_space.shape)).astype(np.float32)
    physics, steps, resetting = _timed(env.sim, "update"), _timed(env, "step"), []
    env.reset(seed=0)
    env.episode_steps = np.arange(env.num_envs) * env.max_episode_steps // env.num_envs
    for index in range(320):
        _, _, terminated, truncated, _ = env.step(actions[index % len(actions)])
        resetting.append((terminated | truncated).any())
    return np.mean(steps[20:]), np.mean(physics[20:]), np.mean(resetting[20:])


def environments(sized):
    legged = f"of {_ROUGH.get('robot', Path('our quadruped')).stem} on rough terrain"
    for what, task, count, settings in (
        *(("ants", "Ant", count, {}) for count in (256, 1024, 4096)),
        ("ants, randomised", "Ant", 1024, {"randomization": _VARIED}),
        (legged, "Velocity", 1024, _ROUGH),
        (f"{legged}, same-step resets", "Velocity", 1024, _ROUGH | {"autoreset_mode": "same_step"}),
    ):
        with closing(gymnasium.make_vec(f"ovphysx/{task}-v0", sized(count), device="cpu", **settings)) as env:
            step, physics, resetting = _step_and_physics(env)
        yield (
            f"{env.num_envs:,} {what}: a step takes {step / physics:.2f} times its physics ({1e3 * step:.2f} against "
            f"{1e3 * physics:.2f} ms; {resetting:.0%} of steps reset some), {env.num_envs / step:,.0f} steps a second"
        )


def resets(sized):
    for count in map(sized, (256, 1024, 4096)):
        with closing(gymnasium.make_vec("ovphysx/Velocity-v0", count, device="cpu", **_ROUGH)) as env:
            env.reset(seed=0)
            seconds, random, costs = _timed(env, "_begin"), np.random.default_rng(0), []
            for some in (1, 16, 256):
                for _ in range(15):
                    env.step(np.zeros(env.action_space.shape))
                    env.reset(options={"reset_mask": random.permutation(count) < some})
                costs.append(f"{min(some, count)} in {1e3 * np.median(seconds[-15:]):.2f} ms")
        yield f"of {count:,} randomised quadrupeds, a step resets {', '.join(costs)}"
