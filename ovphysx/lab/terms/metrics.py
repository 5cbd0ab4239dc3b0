"""Metric terms: `func(env, **params)` gives [B] values for `info`."""

from ovphysx.lab.arenas import Array
from ovphysx.lab.tasks.conforming import Positive
from ovphysx.lab.tasks.env import ManagedEnv
from ovphysx.lab.terms import observations
from ovphysx.lab.terms.events import tiles
from ovphysx.lab.terms.maths import length

__all__ = [
    "distance",
    "height",
    "is_held",
    "is_near",
    "is_turned",
    "position_error",
    "rotation_error",
    "terrain_level",
    "velocity_error",
    "yaw_rate_error",
]


def height(env: ManagedEnv, body: str = "robot") -> Array:
    """The body's z in the arena."""
    return env.scene.body(body).position[:, 2]


def distance(env: ManagedEnv, body: str, target: str) -> Array:
    """Between two bodies."""
    return env.scene.once(("distance", body, target), lambda: length(observations.offset(env, body, target)))


def velocity_error(env: ManagedEnv, command: str = "velocity", body: str = "robot") -> Array:
    """In m/s, between the body's velocity along its X and Y and the commanded one."""
    return length(observations.command_of(env, command, 3)[:, :2] - env.scene.body(body).local_velocity[:, :2])


def yaw_rate_error(env: ManagedEnv, command: str = "velocity", body: str = "robot") -> Array:
    """In rad/s, about the body's Z."""
    return abs(observations.command_of(env, command, 3)[:, 2] - env.scene.body(body).local_velocity[:, 5])


def position_error(env: ManagedEnv, body: str, command: str) -> Array:
    """The metres from a body to a commanded position."""
    return length(observations.offset_to_command(env, body, command))


def rotation_error(env: ManagedEnv, body: str, command: str) -> Array:
    """The radians from a body's orientation to a commanded one."""
    turn = observations.rotation_to_command(env, body, command)
    return 2 * env.xp.arctan2(length(turn[:, :3]), turn[:, 3])


def is_near(env: ManagedEnv, body: str, command: str, within: Positive = 0.02) -> Array:
    """Whether the `position_error` is below `within`."""
    return position_error(env, body, command) < within


def is_turned(env: ManagedEnv, body: str, command: str, within: Positive = 0.2) -> Array:
    """Whether the `rotation_error` is below `within`."""
    return rotation_error(env, body, command) < within


def is_held(
    env: ManagedEnv, body: str, hand: str, height: float, within: Positive = 0.03, speed: Positive = 0.1
) -> Array:
    """Whether a body is above `height`, near the hand and slower than `speed`: one that was thrown does not count."""
    own = env.scene.body(body)
    return (own.position[:, 2] > height) & (distance(env, hand, body) < within) & (length(own.velocity[:, :3]) < speed)


def terrain_level(env: ManagedEnv) -> Array:
    """The row of the generated terrain that the episode started in."""
    return tiles(env)[:, 0]
