"""Shards on a Ray instance that these tests start, on loopback only."""

import fcntl
import os
import signal
import tempfile
from contextlib import closing, nullcontext

import gymnasium
import numpy as np
import pytest

from ovphysx import PhysXError, PhysXWarning
from ovphysx.lab import GeneratedTerrainCfg, RandomizationCfg, ShardedEnv
from ovphysx.lab.envs.cartpole import Cartpole

TASK, ENVS = "ovphysx/Cartpole-v0", 7
OPTIONS = {"max_episode_steps": 12, "randomization": RandomizationCfg(mass=(0.5, 2))}


@pytest.fixture(scope="module")
def ray(tmp_path_factory):
    """Left to itself, Ray asks cloud metadata addresses and an outside host where it is."""
    home = tmp_path_factory.getbasetemp() / "home"  # one for the process: a second start needs the first one's token
    home.mkdir(exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    settings = {"HOME": str(home), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    # A short path, since Ray puts sockets there.
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(prefix="ray") as folder:
        for name, value in settings.items():
            patch.setenv(name, value)
        ray = pytest.importorskip("ray")
        local = {"address": "local", "_node_ip_address": "127.0.0.1", "include_dashboard": False, "_temp_dir": folder}
        with (tmp_path_factory.getbasetemp().parent / "ray.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # two test workers that start Ray at once can leave one waiting for ever
            ray.init(num_cpus=2, num_gpus=0, object_store_memory=100_000_000, log_to_driver=False, **local)
        try:
            yield ray
        finally:
            ray.shutdown()


def kill(ray, env, shard):
    os.kill(ray.get(env._actors[shard].__ray_call__.remote(lambda _: os.getpid())), signal.SIGKILL)


def assert_same(found, expected):
    *arrays, info = found
    np.testing.assert_equal([*arrays, info], list(expected))
    assert [array.dtype for array in arrays] == [array.dtype for array in expected[:-1]]


def test_a_sharded_run_equals_an_unsharded_one_also_when_workers_are_lost(ray):
    whole = gymnasium.make_vec(TASK, num_envs=ENVS, device="cpu", **OPTIONS)
    sharded, rng = ShardedEnv(TASK, ENVS, 2, snapshot_every=10, max_restarts=2, **OPTIONS), np.random.default_rng(0)
    try:
        assert sharded.observation_space == whole.observation_space
        assert sharded.metadata == whole.metadata | {"render_modes": []}
        assert_same(sharded.reset(seed=5), whole.reset(seed=5))
        for step in range(45):
            actions = rng.uniform(-1, 1, whole.action_space.shape)
            if step == 20:
                with pytest.raises(ValueError, match="environment 6 holds nan"):
                    sharded.step(np.where(np.arange(ENVS)[:, None] == 6, np.nan, actions))
            if step == 36:
                some = {"seed": 9, "options": {"reset_mask": np.arange(ENVS) > 4}}
                assert_same(sharded.reset(**some), whole.reset(**some))
            if step in (17, 36):
                kill(ray, sharded, step % 2)
                with pytest.warns(PhysXWarning, match=f"shard {step % 2} .* of {step % 36 % 10} steps ago"):
                    found = sharded.step(actions)
            else:
                found = sharded.step(actions)
            assert_same(found, whole.step(actions))

        kill(ray, sharded, 1)
        with pytest.raises(PhysXError, match=r"shard 1 \(environments 3 to 6\) was lost"):
            sharded.step(actions)
        with pytest.raises(PhysXError, match=r"call reset\(\) first"):
            sharded.step(actions)
    finally:
        sharded.close()


def test_what_a_users_own_task_raises_names_its_shard(ray):
    class Fragile(Cartpole):
        def act(self, actions):
            raise KeyError("no such motor")

    env = ShardedEnv(Fragile, 2, 1)
    env.reset()
    with pytest.raises(PhysXError, match=r"shard 0 .* failed: KeyError: 'no such motor'"):
        env.step(np.zeros((2, 1)))
    env.close()
    with pytest.raises(PhysXError, match="closed"):
        env.reset()


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((TASK, 8, 3), {}, "need 3 CPUs, but Ray has 2"),
        ((TASK, 8, 1), {"device": "gpu"}, "need 1 GPUs, but Ray has 0"),
        ((TASK, 1, 2), {}, "only 1 environments"),
        (("ovphysx/Nothing-v0", 8, 2), {}, "no vector environment"),
        ((TASK, 8, 1), {"colour": "red"}, "colour"),
    ],
)
def test_what_cannot_be_sharded_is_refused(ray, arguments, options, cause):
    with pytest.raises(PhysXError, match=cause):
        ShardedEnv(*arguments, **options)


def test_a_task_of_terms_is_sharded_with_its_dicts_and_same_step_resets(ray):
    terrain = GeneratedTerrainCfg(levels=2, tile_size=3, platform_size=1.6, cell_size=0.2)
    options = {"terrain": terrain, "max_episode_steps": 4, "autoreset_mode": "same_step"}
    whole = gymnasium.make_vec("ovphysx/Velocity-v0", num_envs=3, device="cpu", **options)
    with closing(ShardedEnv("ovphysx/Velocity-v0", 3, 2, snapshot_every=5, **options)) as sharded:
        np.testing.assert_equal(sharded.reset(seed=5), whole.reset(seed=5))
        for step, actions in enumerate(np.random.default_rng(0).uniform(-1, 1, (9, 3, 12))):
            if step == 7:
                kill(ray, sharded, 1)
            with pytest.warns(PhysXWarning, match="shard 1") if step == 7 else nullcontext():
                np.testing.assert_equal(sharded.step(actions), whole.step(actions))
        assert (sharded.describe(), sharded.ppo) == (whole.describe(), whole.ppo)
