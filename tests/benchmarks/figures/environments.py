"""What a step of an environment adds to the physics in it."""

import time
from contextlib import closing

import gymnasium
import numpy as np

from ovphysx import lab

_VARIED = lab.RandomizationCfg(mass=(0.8, 1.2), friction=(0.5, 1.5), gains=(0.8, 1.2))


def _step_and_physics(env):
    """Mean seconds of each in the same steps, of random actions. Episodes end at all times, as they do in training."""
    actions, update, physics = (
        np.random.default_rng(0).uniform(-1, 1, (64, *env.action_space.shape)),
        env.sim.update,
        [],
    )

    def timed_update(steps):
        start = time.perf_counter()
        update(steps)
        physics.append(time.perf_counter() - start)

    env.sim.update = timed_update
    env.reset(seed=0)
    env.episode_steps = np.arange(env.num_envs) * env.max_episode_steps // env.num_envs
    steps, resetting = [], []
    for index in range(320):
        start = time.perf_counter()
        _, _, terminated, truncated, _ = env.step(actions[index % len(actions)])
        steps.append(time.perf_counter() - start)
        resetting.append((terminated | truncated).any())
    return np.mean(steps[20:]), np.mean(physics[20:]), np.mean(resetting[20:])


def environments(sized):
    for count, varied in ((256, None), (1024, None), (4096, None), (1024, _VARIED)):
        with closing(gymnasium.make_vec("ovphysx/Ant-v0", sized(count), device="cpu", randomization=varied)) as env:
            step, physics, resetting = _step_and_physics(env)
        yield (
            f"{env.num_envs:,} ants{', randomised' if varied else ''}: a step takes {step / physics:.2f} times its "
            f"physics ({1e3 * step:.2f} against {1e3 * physics:.2f} ms; {resetting:.0%} of steps reset some)"
        )
