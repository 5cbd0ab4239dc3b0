"""skrl's PPO on a vector environment. skrl's own trainer would take the step that resets a world for experience."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from numpy.typing import NDArray
from skrl.agents.torch.ppo import PPO
from skrl.memories.torch import Memory
from skrl.models.torch import DeterministicMixin, GaussianMixin, Model
from skrl.resources.preprocessors.torch import RunningStandardScaler
from skrl.resources.schedulers.torch import KLAdaptiveLR

from ovphysx.kernels.cpu.launcher import usable_cores
from ovphysx.lab.training.cfg import PpoCfg
from ovphysx.lab.training.policy import OBSERVATION_CLIP, Floats, Inputs, Policy
from ovphysx.lab.training.tensors import as_tensor

_ACTIVATIONS = {"tanh": torch.nn.Tanh, "elu": torch.nn.ELU, "relu": torch.nn.ReLU}
_LEAST_RATE, _MOST_RATE = 0.1, 3.0  # of the first learning rate
_LOSSES = {
    "Loss / Policy loss": "ppo/policy_loss",
    "Loss / Value loss": "ppo/value_loss",
    "Policy / Standard deviation": "ppo/action_deviation",
    "Learning / Learning rate": "ppo/learning_rate",
}
_ADAM = "step", "exp_avg", "exp_avg_sq"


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


def _network(widths: tuple[int, ...], activation: str) -> torch.nn.Sequential:
    layers = [torch.nn.Linear(*sizes) for sizes in pairwise(widths)]
    hidden = (part for layer in layers[:-1] for part in (layer, _ACTIVATIONS[activation]()))
    return torch.nn.Sequential(*hidden, layers[-1])


class _Actor(GaussianMixin, Model):  # type: ignore[misc]
    def __init__(self, cfg: PpoCfg, **setting: Any) -> None:
        Model.__init__(self, **setting)
        GaussianMixin.__init__(self)
        self.network = _network((self.num_observations, *cfg.hidden, self.num_actions), cfg.activation)
        self.log_deviation = torch.nn.Parameter(torch.full((self.num_actions,), math.log(cfg.initial_deviation)))

    def compute(self, inputs: dict[str, Any], role: str = "") -> tuple[torch.Tensor, dict[str, Any]]:
        return self.network(inputs["observations"]), {"log_std": self.log_deviation}


class _Critic(DeterministicMixin, Model):  # type: ignore[misc]
    """It sees skrl's "states", which are the privileged observations, if there are any."""

    def __init__(self, cfg: PpoCfg, **setting: Any) -> None:
        Model.__init__(self, **setting)
        DeterministicMixin.__init__(self)
        hidden = cfg.hidden if cfg.critic_hidden is None else cfg.critic_hidden
        self.network = _network((self.num_states or self.num_observations, *hidden, 1), cfg.activation)

    def compute(self, inputs: dict[str, Any], role: str = "") -> tuple[torch.Tensor, dict[str, Any]]:
        return self.network(inputs["states" if self.num_states else "observations"]), {}


class _Rollout(Memory):  # type: ignore[misc]
    """Never samples a step that only reset its world, since its action did nothing."""

    def __init__(self, steps: int, num_envs: int, device: torch.device) -> None:
        super().__init__(memory_size=steps, num_envs=num_envs, device=device)
        self.is_reset = torch.zeros((steps, num_envs, 1), dtype=torch.bool, device=device)
        self.ended = self.is_reset[0].clone()

    def add_samples(self, **step: torch.Tensor) -> None:
        is_reset, self.ended = self.ended, step["terminated"] | step["truncated"]
        self.is_reset[self.memory_index] = is_reset
        # An advantage of zero, as skrl normalises by those of all steps.
        step["rewards"] = torch.where(is_reset, step["values"], step["rewards"])
        step["terminated"] = step["terminated"] | is_reset
        super().add_samples(**step)

    def sample(self, names: list[str], *, mini_batches: int = 1, **_: Any) -> list[list[torch.Tensor | None]]:
        rows = torch.nonzero(~self.is_reset.flatten())[:, 0]
        count = min(mini_batches, len(rows) // 2)  # the scalers take the variance of each
        batches = rows[torch.randperm(len(rows), device=rows.device)].tensor_split(count)
        columns = [self.tensors_view.get(name) for name in names]
        return [[None if c is None else c.index_select(0, batch) for c in columns] for batch in batches]


class Learner:
    """The actor sees all observations side by side, except those called "critic", which the critic sees instead."""

    def __init__(self, env: Any, task: str, seed: int, cfg: PpoCfg) -> None:
        self._env, self._task, self._seed, self._cfg = env, task, seed, cfg
        self.updates = 0
        space = env.single_observation_space
        boxes = dict(getattr(space, "spaces", {"observations": space}))
        critic = boxes.pop("critic", None)
        self._inputs: Inputs = {
            key: (it.shape, "uint8" if it.dtype == np.uint8 else "float32") for key, it in boxes.items()
        }
        self._is_vector = isinstance(space, Box) and len(space.shape) == 1
        # Gymnasium gives environment i the seed plus i, so runs of neighbouring seeds would share their episodes.
        self._seen = self._split(env.reset(seed=int(np.random.SeedSequence(seed).generate_state(1)[0]))[0])
        device = self._seen["observations"].device
        spaces = {"observation_space": _flat(*boxes.values()), "state_space": _flat(critic) if critic else None}
        setting = spaces | {"action_space": env.single_action_space, "device": device}
        with _seeded(self._next_seed(), device):
            models = {"policy": _Actor(cfg, **setting), "value": _Critic(cfg, **setting)}
        self._rollout = _Rollout(cfg.rollout, env.num_envs, device)
        self._agent = PPO(models=models, memory=self._rollout, cfg=_skrl_settings(cfg, spaces, device), **setting)
        self._agent.init()
        self._agent.enable_training_mode(True)
        self.episodes = Episodes(env.num_envs)

    def improve(self) -> dict[str, float]:
        """One rollout, and the update that follows it. Gives the losses, and the means of the rewards and the infos."""
        agent, steps, sums = self._agent, [], dict[str, Any]()
        self.updates += 1
        with _seeded(self._next_seed(), self._rollout.device):
            with _threads(1), torch.no_grad():
                for _ in range(self._cfg.rollout):
                    outcome, info = self._take_step()
                    steps.append(outcome)
                    for name, values in info.items():
                        if not name.startswith("_") and getattr(values, "shape", ()) == (self._env.num_envs,):
                            sums[name] = sums.get(name, 0) + values * info.get(f"_{name}", 1) * 1.0
            with _threads(min(self._cfg.threads, usable_cores())):
                agent.enable_models_training_mode(True)
                agent.update(timestep=0, timesteps=0)
                agent.enable_models_training_mode(False)
        for step in (outcomes := torch.stack(steps).cpu().numpy()):
            self.episodes.add(step[:, 0], step[:, 1] != 0)
        running = max(int((~self._rollout.is_reset).sum()), 1)
        figures = {name if "/" in name else f"metric/{name}": float(it.sum()) / running for name, it in sums.items()}
        figures |= {
            name: float(agent.tracking_data[key][-1]) for key, name in _LOSSES.items() if key in agent.tracking_data
        }
        agent.tracking_data.clear()
        return figures | {"train/step_reward": float(outcomes[..., 0].mean())}

    def policy(self, metadata: Mapping[str, Any] | None = None) -> Policy:
        scaler, actions = self._agent.checkpoint_modules["observation_preprocessor"], self._env.single_action_space
        deviation = scaler.running_variance.float().sqrt() + scaler.epsilon
        layers = [(_floats(layer.weight.T), _floats(layer.bias)) for layer in self._agent.policy.network[::2]]
        scaling, inputs = (_floats(scaler.running_mean), _floats(deviation)), None if self._is_vector else self._inputs
        return Policy(self._task, *scaling, layers, self._cfg.activation, (actions.low, actions.high), inputs, metadata)

    def learnt(self) -> dict[str, NDArray[Any]]:
        """Copies of the networks, the scalers and the optimiser, under names that a checkpoint keeps."""
        rate = np.array(self._agent.optimizer.param_groups[0]["lr"], np.float64)
        return {name: np.array(it.cpu().numpy()) for name, it in self._tensors().items()} | {"learning_rate": rate}

    def continue_from(self, learnt: Mapping[str, NDArray[Any]], updates: int) -> None:
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.from_numpy(np.array(learnt[name])))
        self._agent.optimizer.param_groups[0]["lr"], self.updates = float(learnt["learning_rate"]), updates

    def progress(self) -> dict[str, NDArray[Any]]:
        """Copies of what belongs to the episodes that are under way."""
        seen = {name: np.array(it.cpu().numpy()) for name, it in self._seen.items() if it is not None}
        return seen | {name.lstrip("_"): it.copy() for name, it in vars(self.episodes).items()}

    def start_episodes(self, observations: Any) -> None:
        self._seen = self._split(observations)

    def continue_episodes(self, progress: Mapping[str, NDArray[Any]]) -> None:
        for name, values in vars(self.episodes).items():
            values[...] = progress[name.lstrip("_")]
        for name, tensor in (self._seen | {"ended": self._rollout.ended}).items():
            if tensor is not None:
                tensor.copy_(torch.from_numpy(np.array(progress[name])).reshape(tensor.shape))

    def _tensors(self) -> dict[str, torch.Tensor]:
        modules, found = self._agent.checkpoint_modules, dict[str, torch.Tensor]()
        for owner in ("policy", "value", "observation_preprocessor", "state_preprocessor", "value_preprocessor"):
            if owner in modules:
                found |= {f"{owner}.{name}": tensor for name, tensor in modules[owner].state_dict().items()}
                for name, weights in modules[owner].named_parameters():
                    state = self._agent.optimizer.state[weights]  # Adam would make it in its first step
                    for key in _ADAM:
                        blank = torch.zeros(()) if key == "step" else torch.zeros_like(weights)
                        found[f"{owner}.{name}.{key}"] = state.setdefault(key, blank)
        return found

    def _take_step(self) -> tuple[torch.Tensor, Mapping[str, Any]]:
        before, clock = self._seen, {"timestep": 0, "timesteps": 0}
        actions, _ = self._agent.act(before["observations"], before["states"], **clock)
        observations, *outcome, info = self._env.step(actions.numpy() if actions.device.type == "cpu" else actions)
        rewards, terminated, truncated = (as_tensor(values)[:, None] for values in outcome)
        summary, self._seen = torch.cat([rewards.float(), terminated | truncated], 1), self._split(observations)
        self._agent.record_transition(
            **before,
            **{f"next_{name}": values for name, values in self._seen.items()},
            actions=actions,
            rewards=rewards.float(),
            terminated=terminated,
            truncated=truncated & ~terminated,  # else skrl would add the value of what follows
            infos=info,
            **clock,
        )
        return summary, info

    def _split(self, observations: Any) -> dict[str, Any]:
        groups = observations if isinstance(observations, Mapping) else {"observations": observations}
        flat = {key: as_tensor(values).flatten(1).float() for key, values in groups.items()}
        return {"observations": torch.cat([flat[key] for key in self._inputs], 1), "states": flat.get("critic")}

    def _next_seed(self) -> int:
        return int(np.random.SeedSequence([self._seed, self.updates]).generate_state(1)[0])


def _flat(*boxes: Any) -> Box:
    return Box(-np.inf, np.inf, (sum(math.prod(box.shape) for box in boxes),), np.float32)


def _skrl_settings(cfg: PpoCfg, spaces: Mapping[str, Any], device: torch.device) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "rollouts": cfg.rollout,
        "learning_epochs": cfg.epochs,
        "mini_batches": cfg.mini_batches,
        "discount_factor": cfg.discount,
        "gae_lambda": cfg.gae_lambda,
        "learning_rate": cfg.learning_rate,
        "ratio_clip": cfg.clip,
        "entropy_loss_scale": cfg.entropy,
        "grad_norm_clip": cfg.max_gradient_norm,
        "value_preprocessor": RunningStandardScaler,
        "value_preprocessor_kwargs": {"size": 1, "device": device},
        "value_loss_scale": 1.0,
        "value_clip": 0.0,
        "time_limit_bootstrap": True,
        "experiment": {"write_interval": 0, "checkpoint_interval": 0},
    }
    for name in ("observation", "state"):
        if (space := spaces[f"{name}_space"]) is not None:
            scaling = {"size": space, "clip_threshold": OBSERVATION_CLIP, "device": device}
            settings |= {f"{name}_preprocessor": RunningStandardScaler, f"{name}_preprocessor_kwargs": scaling}
    if cfg.desired_kl is not None:
        bounds = {"min_lr": _LEAST_RATE * cfg.learning_rate, "max_lr": _MOST_RATE * cfg.learning_rate}
        settings["learning_rate_scheduler"] = KLAdaptiveLR
        settings["learning_rate_scheduler_kwargs"] = {"kl_threshold": cfg.desired_kl} | bounds
    return settings


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """skrl draws from PyTorch's global generator. This seeds it, and restores the user's state afterwards."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu.index] for gpu in gpus)):
            generator.manual_seed(seed)
        yield


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """PyTorch's idle threads spin on the cores that the simulation needs, and their number changes its sums."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _floats(tensor: torch.Tensor) -> Floats:
    return np.array(tensor.detach().cpu().numpy(), np.float32, order="C")
