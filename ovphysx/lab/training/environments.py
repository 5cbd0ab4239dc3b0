"""What training and replay need of an environment. Wrappers and others' vector environments may have it too."""

from typing import Any

from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError


def check_environment(env: Any) -> None:
    if not hasattr(env, "single_observation_space"):
        raise PhysXTypeError(f"env must be a vector environment, as from gymnasium.make_vec, not {env!r}")
    from gymnasium.spaces import Box
    from gymnasium.vector import AutoresetMode

    if (mode := env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)) != AutoresetMode.NEXT_STEP:
        raise PhysXValueError(f"env must reset in the next step, but its autoreset_mode is {mode}")
    for name, space in (("observations", env.single_observation_space), ("actions", env.single_action_space)):
        if not isinstance(space, Box) or len(space.shape) != 1:
            raise PhysXValueError(f"env's {name} must be a Box of one dimension, not {space}")
    if (env.single_action_space.low != -1).any() or (env.single_action_space.high != 1).any():
        raise PhysXValueError(f"env's actions must be from -1 to 1, not {env.single_action_space}")


def name_of(env: Any) -> str:
    return type(env.unwrapped).__name__ if env.spec is None else str(env.spec.id)
