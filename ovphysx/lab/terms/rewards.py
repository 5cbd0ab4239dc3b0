"""Reward terms: `func(env, **params)` gives [B] values, once in each step. A penalty needs a negative weight."""

import numpy as np

from ovphysx.geometry.poses import Vector
from ovphysx.lab.arenas import Array
from ovphysx.lab.tasks.conforming import NotNegative, Positive
from ovphysx.lab.tasks.env import ManagedEnv
from ovphysx.lab.tasks.scene import Names
from ovphysx.lab.terms import metrics
from ovphysx.lab.terms.maths import length, squared_length, total
from ovphysx.lab.terms.metrics import is_held, is_near, is_turned
from ovphysx.lab.terms.observations import command_of, rotation_to_command

__all__ = [
    "action_rate",
    "action_size",
    "alignment",
    "alive",
    "approach",
    "carrying",
    "contacts",
    "feet_air_time",
    "feet_slip",
    "grasp",
    "height_error",
    "is_held",
    "is_near",
    "is_turned",
    "joint_acceleration",
    "joint_deviation",
    "joint_effort",
    "joint_limits",
    "joint_velocity",
    "lift",
    "net_contact_force",
    "roll_pitch_rate",
    "rotation_progress",
    "speed",
    "steadiness",
    "terminated",
    "tilt",
    "track_position",
    "track_rotation",
    "track_velocity",
    "track_yaw_rate",
    "vertical_speed",
]

_LEAST_COMMAND = 0.1  # m/s and rad/s: below it, a robot is to stand
_LEAST_SINE = 0.05  # of half the angle: at the goal itself there is no way towards it
_OPPOSITE = 0.8  # the cosine within which two forces are a pinch, and not a finger that leans on something
_TOUCH = 1.0  # N


def alive(env: ManagedEnv) -> Array:
    """1, except in a step that ends in failure."""
    return ~env.terminated


def terminated(env: ManagedEnv) -> Array:
    """1 in a step that ends in failure."""
    return env.terminated


def action_size(env: ManagedEnv) -> Array:
    """The sum of the squared actions."""
    return squared_length(env.actions)


def action_rate(env: ManagedEnv) -> Array:
    """The sum of the squared changes of the actions."""
    return squared_length(_change(env, env.actions))


def joint_velocity(env: ManagedEnv, joints: Names = "robot") -> Array:
    """The sum of the squared speeds."""
    return squared_length(env.scene.joints(joints).velocity)


def joint_acceleration(env: ManagedEnv, joints: Names = "robot") -> Array:
    """The sum of the squared mean accelerations over a step."""
    return squared_length(_change(env, env.scene.joints(joints).velocity)) / env.step_dt**2


def joint_effort(env: ManagedEnv, joints: Names = "robot") -> Array:
    """The sum of the squared torques and forces of the drives."""
    return squared_length(env.scene.joints(joints).effort)


def joint_deviation(env: ManagedEnv, joints: Names = "robot") -> Array:
    """The sum of the distances from the default positions."""
    own = env.scene.joints(joints)
    return total(abs(own.position - own.default))


def joint_limits(env: ManagedEnv, joints: Names = "robot", margin: NotNegative = 0.05) -> Array:
    """The sum of how far joints are within `margin` of their limits."""
    own = env.scene.joints(joints)
    room = env.xp.minimum(own.position - own.lower, own.upper - own.position)
    return total(env.xp.maximum(margin - room, 0))


def track_velocity(env: ManagedEnv, command: str = "velocity", body: str = "robot", width: Positive = 0.5) -> Array:
    """exp(-(error / width)²) for the velocity along the body's X and Y."""
    return _bell(env, metrics.velocity_error(env, command, body) / width)


def track_yaw_rate(env: ManagedEnv, command: str = "velocity", body: str = "robot", width: Positive = 0.5) -> Array:
    """exp(-(error / width)²) for the rate of turning about the body's Z."""
    return _bell(env, metrics.yaw_rate_error(env, command, body) / width)


def track_position(env: ManagedEnv, body: str, command: str, width: Positive = 0.1) -> Array:
    """width / (width + distance) from a commanded position."""
    return width / (width + metrics.position_error(env, body, command))


def track_rotation(env: ManagedEnv, body: str, command: str, width: Positive = 0.5) -> Array:
    """width / (width + angle) from a commanded orientation."""
    return width / (width + metrics.rotation_error(env, body, command))


def rotation_progress(env: ManagedEnv, body: str, command: str, most: Positive = 3.0) -> Array:
    """The rad/s, up to ± `most`, at which a body is turning towards a commanded orientation."""
    way = rotation_to_command(env, body, command)[:, :3]
    rate = total(env.scene.body(body).velocity[:, 3:] * way) / (length(way) + _LEAST_SINE)
    return env.xp.clip(rate, -most, most)


def speed(env: ManagedEnv, body: str = "robot") -> Array:
    """The length of the linear velocity."""
    return length(env.scene.body(body).velocity[:, :3])


def vertical_speed(env: ManagedEnv, body: str = "robot") -> Array:
    """The square of the velocity along the body's Z."""
    return squared_length(env.scene.body(body).local_velocity[:, 2:3])


def roll_pitch_rate(env: ManagedEnv, body: str = "robot") -> Array:
    """The sum of the squared rates of turning about the body's X and Y."""
    return squared_length(env.scene.body(body).local_velocity[:, 3:5])


def tilt(env: ManagedEnv, body: str = "robot") -> Array:
    """The squared sine of the angle between the body's Z and the vertical."""
    return squared_length(env.scene.body(body).axes[:, 2, :2])


def height_error(env: ManagedEnv, height: float, body: str = "robot") -> Array:
    """The square of how far the body's z is from `height`."""
    return squared_length(env.scene.body(body).position[:, 2:] - height)


def contacts(env: ManagedEnv, links: Names, threshold: NotNegative = _TOUCH) -> Array:
    """How many of the links are pressed by more than `threshold` newtons."""
    return total(env.scene.links(links).in_contact(threshold))


def feet_air_time(
    env: ManagedEnv, feet: Names, command: str = "velocity", least: NotNegative = 0.2, most: Positive = 0.5
) -> Array:
    """For each foot that lands, its seconds in the air, up to `most`, less `least`. Zero under a command to stand.

    It is divided by `step_dt`, since it comes once for each stride and not in each step.
    """
    xp, is_down = env.xp, env.scene.links(feet).in_contact(_TOUCH)
    in_air = env.buffer(env.term, is_down.shape[1])
    strides = xp.where(is_down & (in_air > 0), xp.minimum(in_air, most) - least, np.float32(0))
    in_air[...] = xp.where(is_down, np.float32(0), in_air + env.step_dt)
    return total(strides) * (length(command_of(env, command, 3)) > _LEAST_COMMAND) / env.step_dt


def feet_slip(env: ManagedEnv, feet: Names) -> Array:
    """The sum of the squared horizontal speeds of the feet that are on the ground."""
    own = env.scene.links(feet)
    return total(squared_length(own.velocity[..., :2]) * own.in_contact(_TOUCH))


def approach(env: ManagedEnv, body: str, target: str, width: Positive = 0.1) -> Array:
    """width / (width + distance) between two bodies."""
    return width / (width + metrics.distance(env, body, target))


def alignment(env: ManagedEnv, body: str, axis: Vector, direction: Vector = (0.0, 0.0, -1.0)) -> Array:
    """The dot product of a vector in the body's frame with one in the arena's."""
    turned = total(env.scene.body(body).axes * env.scene.constant(tuple(axis)))
    return total(turned * env.scene.constant(tuple(direction)))


def grasp(env: ManagedEnv, body: str, hand: str, fingers: Names, within: Positive = 0.03) -> Array:
    """1 if a body is near the hand, and the first finger is pressed the other way than the rest, as in a pinch."""
    forces = env.scene.links(fingers).contact_force
    first, rest = forces[:, 0], total(forces[:, 1:].transpose(0, 2, 1))
    least = env.xp.maximum(_OPPOSITE * length(first) * length(rest), _TOUCH**2)
    return (-total(first * rest) > least) & (metrics.distance(env, hand, body) < within)


def net_contact_force(env: ManagedEnv, links: Names, most: Positive = 50.0) -> Array:
    """The length of the sum of the normal forces on links, over `most` newtons and up to 1. A pinch has none."""
    net = total(env.scene.links(links).contact_force.transpose(0, 2, 1))
    return env.xp.minimum(length(net) / most, 1)


def lift(
    env: ManagedEnv, body: str, hand: str, height: Positive, side: NotNegative = 0.0, within: Positive = 0.03
) -> Array:
    """From 0 on the ground to 1 at `height`, while the body is near the hand. It rises fastest at the start.

    What counts is the lowest corner of a cube of `side`, so that tipping it earns nothing.
    """
    own = env.scene.body(body)
    clearance = own.position[:, 2] - side / 2 * total(abs(own.axes[:, 2]))
    rise = env.xp.clip(clearance / height, 0, 1)
    return rise * (2 - rise) * (metrics.distance(env, hand, body) < within)


def steadiness(
    env: ManagedEnv, body: str, hand: str, height: float, width: Positive = 0.2, within: Positive = 0.03
) -> Array:
    """width / (width + speed), while a body is above `height` and near the hand."""
    return _is_up(env, body, hand, height, within) * (width / (width + speed(env, body)))


def carrying(
    env: ManagedEnv, body: str, hand: str, height: float, joints: Names = "robot", within: Positive = 0.03
) -> Array:
    """1 / (1 + `joint_deviation`), while a body is above `height` and near the hand."""
    return _is_up(env, body, hand, height, within) / (1 + joint_deviation(env, joints))


def _is_up(env: ManagedEnv, body: str, hand: str, height: float, within: float) -> Array:
    return (metrics.height(env, body) > height) & (metrics.distance(env, hand, body) < within)


def _bell(env: ManagedEnv, values: Array) -> Array:
    return env.xp.exp(-values * values)


def _change(env: ManagedEnv, values: Array) -> Array:
    """Since the last step, and none in the first."""
    last = env.buffer(env.term, values.shape[1])
    change = (values - last) * (env.episode_steps > 1)[:, None]
    last[...] = values
    return change
