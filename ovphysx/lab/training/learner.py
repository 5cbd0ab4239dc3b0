"""skrl's PPO on a vector environment. skrl's own trainer would take the step that resets a world for experience."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from skrl.agents.torch.ppo import PPO
from skrl.memories.torch import Memory
from skrl.models.torch import DeterministicMixin, GaussianMixin, Model
from skrl.resources.preprocessors.torch import RunningStandardScaler
from skrl.resources.schedulers.torch import KLAdaptiveLR

from ovphysx.lab.training.policy import OBSERVATION_CLIP, Floats, Policy
from ovphysx.tensors.foreign import to_host

ROLLOUT = 32  # steps of each environment between updates
_HIDDEN = 64, 64
_MINI_BATCHES = 4
_FIRST_LOG_DEVIATION = -0.7  # of actions: half their range, so that few are clipped


class Episodes:
    """Counts one episode for each environment.

    The few that end in any one rollout are a biased sample: once a policy is good, they are its rare failures.
    """

    def __init__(self, num_envs: int) -> None:
        self._running, self._latest = np.zeros((num_envs, 2)), np.full((num_envs, 2), np.nan)
        self._ended = np.zeros(num_envs, bool)

    def add(self, rewards: NDArray[np.floating], ended: NDArray[np.bool_]) -> None:
        self._running[:, 0] += rewards
        self._running[:, 1] += ~self._ended  # the step after an end only resets
        self._latest[ended], self._running[ended] = self._running[ended], 0
        self._ended = ended

    def means(self) -> tuple[float, float]:
        """The return and the length, each environment giving its last episode or its present one, if that is longer."""
        chosen = np.where(self._latest[:, 1:] >= self._running[:, 1:], self._latest, self._running)
        return float(chosen[:, 0].mean()), float(chosen[:, 1].mean())


def _network(inputs: int, outputs: int) -> torch.nn.Sequential:
    layers = [torch.nn.Linear(*sizes) for sizes in pairwise((inputs, *_HIDDEN, outputs))]
    return torch.nn.Sequential(*(part for layer in layers[:-1] for part in (layer, torch.nn.Tanh())), layers[-1])


class _Actor(GaussianMixin, Model):  # type: ignore[misc]
    def __init__(self, **setting: Any) -> None:
        Model.__init__(self, **setting)
        GaussianMixin.__init__(self)
        self.network = _network(self.num_observations, self.num_actions)
        self.log_deviation = torch.nn.Parameter(torch.full((self.num_actions,), _FIRST_LOG_DEVIATION))

    def compute(self, inputs: dict[str, Any], role: str = "") -> tuple[torch.Tensor, dict[str, Any]]:
        return self.network(inputs["observations"]), {"log_std": self.log_deviation}


class _Critic(DeterministicMixin, Model):  # type: ignore[misc]
    def __init__(self, **setting: Any) -> None:
        Model.__init__(self, **setting)
        DeterministicMixin.__init__(self)
        self.network = _network(self.num_observations, 1)

    def compute(self, inputs: dict[str, Any], role: str = "") -> tuple[torch.Tensor, dict[str, Any]]:
        return self.network(inputs["observations"]), {}


class _Rollout(Memory):  # type: ignore[misc]
    """Never samples a step that only reset its world, since its action did nothing."""

    def __init__(self, num_envs: int, device: torch.device) -> None:
        super().__init__(memory_size=ROLLOUT, num_envs=num_envs, device=device)
        self.is_reset = torch.zeros((ROLLOUT, num_envs, 1), dtype=torch.bool, device=device)
        self._ended = self.is_reset[0].clone()

    def add_samples(self, **step: torch.Tensor) -> None:
        is_reset, self._ended = self._ended, step["terminated"] | step["truncated"]
        self.is_reset[self.memory_index] = is_reset
        # An advantage of zero, as skrl normalises by those of all steps.
        step["rewards"] = torch.where(is_reset, step["values"], step["rewards"])
        step["terminated"] = step["terminated"] | is_reset
        super().add_samples(**step)

    def sample(self, names: list[str], *, mini_batches: int = 1, **_: Any) -> list[list[torch.Tensor | None]]:
        rows = torch.nonzero(~self.is_reset.flatten())[:, 0]
        batches = rows[torch.randperm(len(rows), device=rows.device)].tensor_split(mini_batches)
        columns = [self.tensors_view.get(name) for name in names]
        return [[None if c is None else c.index_select(0, batch) for c in columns] for batch in batches]


class Learner:
    def __init__(self, env: Any, task: str, seed: int) -> None:
        self._env, self._task = env, task
        # Gymnasium gives environment i the seed plus i, so runs of neighbouring seeds would share their episodes.
        self._observations = _tensor(env.reset(seed=int(np.random.SeedSequence(seed).generate_state(1)[0]))[0]).float()
        device = self._observations.device
        self._seeds = np.random.default_rng(seed)
        setting = {"observation_space": env.single_observation_space, "action_space": env.single_action_space}
        setting["device"] = device
        scaling = {"size": env.single_observation_space, "clip_threshold": OBSERVATION_CLIP, "device": device}
        cfg = {
            "rollouts": ROLLOUT,
            "learning_epochs": 4,
            "mini_batches": _MINI_BATCHES,
            "learning_rate": 1e-3,
            "learning_rate_scheduler": KLAdaptiveLR,
            "learning_rate_scheduler_kwargs": {"kl_threshold": 0.012, "min_lr": 1e-4, "max_lr": 3e-3},
            "observation_preprocessor": RunningStandardScaler,
            "observation_preprocessor_kwargs": scaling,
            "value_preprocessor": RunningStandardScaler,
            "value_preprocessor_kwargs": {"size": 1, "device": device},
            "grad_norm_clip": 1.0,
            "value_loss_scale": 1.0,
            "value_clip": 0.0,
            "time_limit_bootstrap": True,
            "experiment": {"write_interval": 0, "checkpoint_interval": 0},
        }
        with _seeded(self._seeds, device):
            models = {"policy": _Actor(**setting), "value": _Critic(**setting)}
        self._agent = PPO(models=models, memory=_Rollout(env.num_envs, device), cfg=cfg, **setting)
        self._agent.init()
        self._agent.enable_training_mode(True)
        self.episodes = Episodes(env.num_envs)

    def improve(self) -> float:
        """One rollout, and the update that follows it. Gives the mean reward of a step."""
        agent, clock, steps = self._agent, {"timestep": 0, "timesteps": 0}, []
        with _seeded(self._seeds, self._observations.device), _one_thread():
            for _ in range(ROLLOUT):
                with torch.no_grad():
                    actions, _ = agent.act(self._observations, None, **clock)
                    on_host = actions.device.type == "cpu"
                    observations, *outcome, info = self._env.step(actions.numpy() if on_host else actions)
                    rewards, terminated, truncated = (_tensor(values)[:, None] for values in outcome)
                    steps.append(torch.cat([rewards.float(), terminated | truncated], 1))
                    before, self._observations = self._observations, _tensor(observations).float()
                    agent.record_transition(
                        observations=before,
                        states=None,
                        actions=actions,
                        rewards=rewards.float(),
                        next_observations=self._observations,
                        next_states=None,
                        terminated=terminated,
                        truncated=truncated & ~terminated,  # else skrl would add the value of what follows
                        infos=info,
                        **clock,
                    )
                agent.post_interaction(**clock)
        for step in (outcomes := torch.stack(steps).cpu().numpy()):
            self.episodes.add(step[:, 0], step[:, 1] != 0)
        return float(outcomes[..., 0].mean())

    def policy(self) -> Policy:
        scaler = self._agent.checkpoint_modules["observation_preprocessor"]
        deviation = scaler.running_variance.float().sqrt() + scaler.epsilon
        layers = [(_floats(layer.weight.T), _floats(layer.bias)) for layer in self._agent.policy.network[::2]]
        return Policy(self._task, _floats(scaler.running_mean), _floats(deviation), layers)


@contextmanager
def _seeded(seeds: np.random.Generator, device: torch.device) -> Iterator[None]:
    """skrl draws from PyTorch's global generator. This seeds it from ours, and restores the user's state afterwards."""
    gpus, seed = [device] if device.type == "cuda" else [], int(seeds.integers(2**63))
    with torch.random.fork_rng(gpus):
        for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu.index] for gpu in gpus)):
            generator.manual_seed(seed)
        yield


@contextmanager
def _one_thread() -> Iterator[None]:
    """PyTorch's idle threads spin on the cores that the simulation needs, and their number changes its sums."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _tensor(array: Any) -> torch.Tensor:
    """A copy, as skrl changes rewards in place and an environment may use its buffers again.

    A PyTorch without CUDA learns on the host, also from an environment on a GPU.
    """
    return torch.from_dlpack(array if torch.cuda.is_available() else to_host(array)).clone()


def _floats(tensor: torch.Tensor) -> Floats:
    return np.array(tensor.detach().cpu().numpy(), np.float32, order="C")
