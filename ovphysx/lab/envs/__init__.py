"""Gymnasium's vector environments. Importing this registers our own tasks, if Gymnasium is installed."""

from contextlib import suppress

__all__: list[str] = []

# Each with its class, and the steps of an episode.
_TASKS = {
    "ovphysx/Ant-v0": ("ant:Ant", 1000),
    "ovphysx/Cartpole-v0": ("cartpole:Cartpole", 1000),
    "ovphysx/InHand-v0": ("in_hand:InHand", 300),
    "ovphysx/Lift-v0": ("lift:Lift", 1000),
    "ovphysx/Reach-v0": ("reach:Reach", 360),
    "ovphysx/Velocity-v0": ("velocity:Velocity", 1000),
}

with suppress(ImportError):  # `TaskEnv` names the extra, once it is used
    import gymnasium

    for _name, (_place, _steps) in _TASKS.items():
        if _name not in gymnasium.registry:
            gymnasium.register(_name, vector_entry_point=f"{__name__}.{_place}", max_episode_steps=_steps)
