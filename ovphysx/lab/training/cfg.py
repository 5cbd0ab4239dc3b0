"""The settings of training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from ovphysx import arguments
from ovphysx.tensors.errors import PhysXValueError

Activation = Literal["tanh", "elu", "relu"]
_WIDEST_LAYER, _MOST_LAYERS = 8192, 16


@dataclass(frozen=True, kw_only=True)
class PpoCfg:
    """The networks and the settings of proximal policy optimisation."""

    hidden: Sequence[int] = (64, 64)
    """The widths of the actor's hidden layers."""
    critic_hidden: Sequence[int] | None = None
    """By default the same."""
    activation: Activation = "tanh"
    initial_deviation: float = 0.5
    """Of the noise on actions. It is learnt from there."""
    envs: int = 256
    """How many environments `ovphysx train` makes, unless told."""
    episode_steps: int | None = None
    """A shorter `max_episode_steps` for a task of ours, which holds only during training."""
    rollout: int = 32
    """The steps of each environment between two updates."""
    epochs: int = 4
    mini_batches: int = 4
    discount: float = 0.99
    gae_lambda: float = 0.95
    learning_rate: float = 1e-3
    """The first one, if it adapts."""
    desired_kl: float | None = 0.012
    """The learning rate adapts to this KL divergence, between a tenth and three times its first value."""
    clip: float = 0.2
    entropy: float = 0.0
    """The weight of the policy's entropy."""
    max_gradient_norm: float = 1.0
    threads: int = 1
    """PyTorch's threads in an update. Their number changes the last bits of its sums."""

    def __post_init__(self) -> None:
        for name in ("hidden", "critic_hidden"):
            arguments.fields(self, arguments.instance, name, of=list | tuple, text="a list of widths")
            if len(widths := getattr(self, name) or ()) > _MOST_LAYERS:
                raise PhysXValueError(f"PpoCfg.{name} may have {_MOST_LAYERS} layers, not {len(widths)}")
            for width in widths:
                arguments.count(width, f"a width of PpoCfg.{name}", _WIDEST_LAYER + 1, least=1)
        arguments.fields(self, arguments.choice, "activation", among=get_args(Activation))
        counts = "envs", "episode_steps", "rollout", "epochs", "mini_batches", "threads"
        arguments.fields(self, arguments.count, *counts, least=1)
        arguments.fields(self, arguments.numbers, "discount", "gae_lambda", least=0, most=1)
        arguments.fields(self, arguments.positive, "initial_deviation", "learning_rate", "clip", "max_gradient_norm")
        arguments.fields(self, arguments.numbers, "entropy", least=0)
        if self.desired_kl is not None:
            arguments.fields(self, arguments.positive, "desired_kl")
