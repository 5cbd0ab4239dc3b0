"""Termination terms: `func(env, **params)` gives [B] bools."""

import math

from ovphysx.lab.arenas import Array
from ovphysx.lab.tasks.conforming import NotNegative, Positive
from ovphysx.lab.tasks.env import ManagedEnv
from ovphysx.lab.tasks.scene import Names
from ovphysx.lab.terms import metrics

__all__ = ["apart", "below", "collapsed", "contact", "joints_beyond", "off_terrain", "tilted"]


def contact(env: ManagedEnv, links: Names, threshold: NotNegative = 1.0) -> Array:
    """Whether any of the links is pressed by more than `threshold` newtons."""
    return env.scene.links(links).in_contact(threshold).any(axis=1)


def tilted(env: ManagedEnv, body: str = "robot", angle: Positive = 1.0) -> Array:
    """Whether the body's Z is more than `angle` radians from the vertical."""
    return env.scene.body(body).axes[:, 2, 2] < math.cos(min(angle, math.pi))


def below(env: ManagedEnv, height: float, body: str = "robot") -> Array:
    """Whether the body's z is below `height`."""
    return env.scene.body(body).position[:, 2] < height


def collapsed(env: ManagedEnv, feet: Names, height: Positive, body: str = "robot") -> Array:
    """Whether the body is less than `height` above the lowest of the feet."""
    return env.scene.body(body).position[:, 2] - env.scene.links(feet).pose[..., 2].min(axis=1) < height


def apart(env: ManagedEnv, body: str, target: str, distance: Positive) -> Array:
    """Whether two bodies are further apart than `distance`."""
    return metrics.distance(env, body, target) > distance


def joints_beyond(env: ManagedEnv, most: Positive, joints: Names = "robot") -> Array:
    """Whether any joint is further than `most` from its default position."""
    own = env.scene.joints(joints)
    return (abs(own.position - own.default) > most).any(axis=1)


def off_terrain(env: ManagedEnv, terrain: str = "ground", body: str = "robot", margin: NotNegative = 1.0) -> Array:
    """Whether the body is within `margin` of the edge of a generated terrain. Make it a `time_out`."""
    cfg, shape = env.scene.terrain(terrain)
    reach = tuple(shape.cell_size * (points - 1) / 2 - margin for points in shape.heights.shape)
    places = env.scene.body(body).position[:, :2] - env.scene.constant(tuple(cfg.init_pos[:2]))
    return (abs(places) > env.scene.constant(reach)).any(axis=1)
