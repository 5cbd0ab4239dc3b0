"""`step_env` and `reset_env` give what a task's own calls do."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict
from gymnasium.vector import VectorEnv, VectorWrapper
from jax import lax

from ovphysx import PhysXError
from ovphysx.jax import reset_env, step_env
from ovphysx.lab.envs.cartpole import Cartpole


class Counter(VectorEnv):
    """Declares no info."""

    num_envs, steps = 2, 0
    action_space = Box(-1, 1, (2, 1))
    observation_space = Dict(policy=Box(-9, 9, (2, 1)), image=Box(0, 255, (2, 4, 4, 3), np.uint8))

    def step(self, actions):
        self.steps += 1
        observations = {"policy": actions * 2, "image": np.full((2, 4, 4, 3), self.steps, np.uint8)}
        info = {"episode": {"length": np.full(2, self.steps)}, "height": np.ones(2)}
        return observations, np.ones(2), np.zeros(2, bool), np.ones(2, bool), info


def declaring(spec):
    env = Counter()
    env.info_spec = lambda: spec
    return env


def test_a_scanned_rollout_through_several_episodes_equals_the_eager_one():
    actions = np.random.default_rng(0).uniform(-1, 1, (30, 3, 1)).astype(np.float32)
    env, twin = (Cartpole(3, device="cpu", max_episode_steps=8) for _ in range(2))
    env.info_spec = lambda: {"non_finite": ((3,), bool)}

    @jax.jit
    def rollout(seed, mask):
        first = reset_env(env, seed)
        return (
            first,
            lax.scan(lambda _, given: (None, step_env(env, given)), None, actions)[1],
            reset_env(env, mask=mask),
        )

    mask = np.array([False, True, False])
    first, (*arrays, info), last = jax.tree.map(np.asarray, rollout(7, mask))
    np.testing.assert_array_equal(first, twin.reset(seed=7)[0])
    *expected, infos = zip(*(twin.step(given) for given in actions), strict=True)
    np.testing.assert_equal(arrays, [np.stack(each) for each in expected])
    np.testing.assert_equal(info, {"non_finite": np.stack([each["non_finite"] for each in infos])})
    np.testing.assert_array_equal(last, twin.reset(options={"reset_mask": mask})[0])
    assert arrays[3].any()


@pytest.mark.parametrize("wrap", [lambda env: env, VectorWrapper])
def test_dictionaries_keep_their_structure_and_unused_steps_run(wrap):
    env = wrap(declaring({"episode": {"length": ((2,), np.int64)}}))
    observations, *_, info = jax.jit(lambda actions: [step_env(env, actions) for _ in range(3)][-1])(jnp.ones((2, 1)))
    assert observations["policy"].tolist() == [[2], [2]]
    assert (observations["image"].dtype, int(observations["image"].max())) == (np.uint8, 3)
    assert jax.tree.map(lambda leaf: leaf.tolist(), info) == {"episode": {"length": [3, 3]}}


def test_info_is_empty_unless_it_is_declared():
    assert step_env(Counter(), np.ones((2, 1)))[4] == {}


def test_bad_calls_and_false_declarations_are_named():
    ones = np.ones((2, 1))
    calls = {
        "must be a Gymnasium vector environment": lambda: step_env(None, ones),
        r"actions has shape \(2,\)": lambda: step_env(Counter(), ones[:, 0]),
        r"declares info\['speed'\], but": lambda: step_env(declaring({"speed": ((2,), float)}), ones),
        r"info\['height'\] has shape \(2,\)": lambda: step_env(declaring({"height": ((3,), float)}), ones),
        "seed must be an integer": lambda: reset_env(Counter(), jax.random.key(0)),
        "mask must hold bools": lambda: reset_env(Counter(), mask=[0, 1]),
    }
    for message, call in calls.items():
        with pytest.raises(PhysXError, match=message):
            call()
