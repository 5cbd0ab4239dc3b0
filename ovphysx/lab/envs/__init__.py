"""Gymnasium's vector environments. Importing this registers our own tasks, if Gymnasium is installed."""

from contextlib import suppress

__all__: list[str] = []

_TASKS = {
    "ovphysx/Ant-v0": "ant:Ant",
    "ovphysx/Cartpole-v0": "cartpole:Cartpole",
    "ovphysx/Lift-v0": "lift:Lift",
}

with suppress(ImportError):  # `TaskEnv` names the extra, once it is used
    import gymnasium

    for _name, _place in _TASKS.items():
        if _name not in gymnasium.registry:
            gymnasium.register(_name, vector_entry_point=f"{__name__}.{_place}", max_episode_steps=1000)
