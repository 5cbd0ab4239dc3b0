"""Event terms: `func(env, rows, **params)` changes the environments of a `Subset`."""

import math
from collections.abc import Sequence

import numpy as np

from ovphysx.geometry import poses
from ovphysx.lab.arenas import Array
from ovphysx.lab.envs.subset import Subset
from ovphysx.lab.motion.linkage import first_leader
from ovphysx.lab.sensors.cameras import Camera, StereoCamera
from ovphysx.lab.tasks.conforming import Factors, NotNegative, PositiveRange, Range
from ovphysx.lab.tasks.env import ManagedEnv
from ovphysx.lab.tasks.scene import Names
from ovphysx.lab.terms.maths import turn_about
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.render_records import LightKind

__all__ = [
    "choose_tile",
    "push",
    "randomize_armature",
    "randomize_camera",
    "randomize_center_of_mass",
    "randomize_color",
    "randomize_friction",
    "randomize_gains",
    "randomize_light",
    "randomize_mass",
    "randomize_texture",
    "reset_joints",
    "reset_pose",
    "reset_velocity",
]

_NONE = (0.0, 0.0)


def reset_pose(
    env: ManagedEnv,
    rows: Subset,
    asset: str = "robot",
    x: Range = _NONE,
    y: Range = _NONE,
    z: Range = _NONE,
    yaw: Range = _NONE,
    terrain: str | None = None,
) -> None:
    """Move an object or a robot's root from its declared pose, and turn it about the vertical.

    With a generated `terrain`, the declared pose counts from the platform of the environment's tile.
    """
    own, declared = env.scene.asset(asset), env.scene.declared_pose(asset)
    pose = env.xp.empty((len(rows), 7), np.float32)
    pose[:, :3] = declared[:3] + drawn(env, rows, x, y, z)
    angles = rows.uniform(*yaw)
    if max(map(abs, yaw)) > math.pi:
        angles = (angles + math.pi) % (2 * math.pi) - math.pi
    pose[:, 3:] = poses.multiply(turn_about(env.xp, 2, angles), declared[None, 3:], env.xp)
    if terrain is not None:
        pose[:, :3] += tile_origins(env, rows, terrain)
    own.set_local_pose(pose, rows.ids)


def reset_velocity(
    env: ManagedEnv, rows: Subset, asset: str = "robot", linear: NotNegative = 0.0, angular: NotNegative = 0.0
) -> None:
    """Give an object or a robot's root up to these speeds along and about each axis."""
    bounds = *3 * [(-linear, linear)], *3 * [(-angular, angular)]
    env.scene.asset(asset).set_velocity(drawn(env, rows, *bounds), rows.ids)


def reset_joints(
    env: ManagedEnv, rows: Subset, joints: Names = "robot", position: Range = _NONE, velocity: Range = _NONE
) -> None:
    """Add to the default positions, within the limits, and set speeds. Joints that mimic these follow."""
    own, xp = env.scene.joints(joints), env.xp
    columns, leaders, ratios, offsets = env.scene.kept((own, "followers"), lambda: _with_followers(env, joints))
    places = xp.minimum(xp.maximum(own.default + rows.uniform(*position, len(own.names)), own.lower), own.upper)
    own.asset.set_qpos(offsets + ratios * places[:, leaders], columns, rows.ids)
    if velocity != _NONE:
        own.asset.set_qvel(ratios * rows.uniform(*velocity, len(own.names))[:, leaders], columns, rows.ids)


def push(env: ManagedEnv, rows: Subset, asset: str = "robot", speed: NotNegative = 0.5) -> None:
    """Add up to `speed` along X and Y to the velocity of an object or a robot's root."""
    own = env.scene.asset(asset)
    velocity = rows.take(own.get_velocity())
    velocity[..., :2] += rows.uniform(-speed, speed, (*velocity.shape[1:-1], 2))
    own.set_velocity(velocity, rows.ids)


def randomize_mass(env: ManagedEnv, rows: Subset, factors: PositiveRange, links: Names = "robot") -> None:
    """Scale each link's declared mass and inertia."""
    own = env.scene.links(links)
    env.randomize(rows, own.asset, "mass", factors, own.columns)


def randomize_center_of_mass(env: ManagedEnv, rows: Subset, offsets: Range, links: Names = "robot") -> None:
    """Move each link's declared centre of mass along its three axes, in metres."""
    own = env.scene.links(links)
    env.randomize(rows, own.asset, "center_of_mass", offsets, own.columns)


def randomize_friction(env: ManagedEnv, rows: Subset, factors: Factors, asset: str = "robot") -> None:
    """Scale the declared friction of all its shapes by one factor."""
    env.randomize(rows, env.scene.asset(asset), "friction", factors)


def randomize_gains(env: ManagedEnv, rows: Subset, factors: Factors, joints: Names = "robot") -> None:
    """Scale each drive's declared stiffness and damping, by separate factors."""
    own = env.scene.joints(joints)
    env.randomize(rows, own.asset, "stiffness", factors, own.columns)
    env.randomize(rows, own.asset, "damping", factors, own.columns)


def randomize_armature(env: ManagedEnv, rows: Subset, factors: Factors, joints: Names = "robot") -> None:
    """Scale each joint's declared armature."""
    own = env.scene.joints(joints)
    env.randomize(rows, own.asset, "armature", factors, own.columns)


for _term in (randomize_mass, randomize_center_of_mass, randomize_friction, randomize_gains, randomize_armature):
    vars(_term).update(draws_properties=True)  # a `randomization` replaces these in a built-in task


def randomize_color(
    env: ManagedEnv,
    rows: Subset,
    name: str,
    red: Range = (0.0, 1.0),
    green: Range = (0.0, 1.0),
    blue: Range = (0.0, 1.0),
) -> None:
    """Draw a colour for an asset, a link or terrain."""
    env.sim.appearance.set_color(name, drawn(env, rows, red, green, blue), rows.ids)


def randomize_texture(
    env: ManagedEnv, rows: Subset, name: str, textures: Sequence[str], repeat: PositiveRange = (1.0, 1.0)
) -> None:
    """Draw one of these image files, and how often it repeats."""
    choice, repeats = rows.integers(0, len(textures) - 1), rows.uniform(*repeat, 1)
    env.sim.appearance.set_texture(name, textures, choice, repeats, rows.ids)


def randomize_light(
    env: ManagedEnv,
    rows: Subset,
    light: str = "key",
    factors: PositiveRange = (0.5, 1.5),
    tint: NotNegative = 0.0,
    shift: NotNegative = 0.0,
) -> None:
    """Scale a light's declared intensity, take up to `tint` of each channel away, and move it.

    Along each axis, up to `shift` is added to its position, or to its direction at unit length.
    """
    appearance = env.sim.appearance
    own = appearance._declared_light(light)
    color = env.scene.constant(tuple(own.color)) * (1 - rows.uniform(0, min(tint, 1), 3))
    scale = 1 / np.linalg.norm(own.place) if own.kind is LightKind.DIRECTIONAL else 1
    place = env.scene.constant(poses.scaled(own.place, scale)) + rows.uniform(-shift, shift, 3)
    moved = {"position" if own.kind is LightKind.POINT else "direction": place} if shift else {}
    appearance.set_light(
        light, intensity=own.intensity * rows.uniform(*factors), color=color, env_ids=rows.ids, **moved
    )


def randomize_camera(
    env: ManagedEnv, rows: Subset, sensor: str, shift: NotNegative = 0.0, turn: NotNegative = 0.0
) -> None:
    """Move a camera from its declared mount by up to `shift` along each axis, and about `turn` radians about each."""
    if not isinstance(camera := env.scene.sensor(sensor), Camera | StereoCamera):
        raise PhysXValueError(f"{sensor} is no camera")
    declared = env.scene.constant(tuple(camera.cfg._offset().tolist()))
    halves = rows.uniform(-turn / 2, turn / 2, 4)
    halves[:, 3] = 1
    rotation = poses.multiply(declared[None, 3:], halves, env.xp)
    camera.set_offset(declared[:3] + rows.uniform(-shift, shift, 3), rotation, env_ids=rows.ids)


def choose_tile(env: ManagedEnv, rows: Subset, terrain: str = "ground", hardest: int | None = None) -> None:
    """Draw a column of a generated terrain, and a level up to `hardest`. Put it before the `reset_pose`."""
    shape = env.scene.terrain(terrain)[1]
    top = shape.levels - 1 if hardest is None else min(max(hardest, 0), shape.levels - 1)
    rows.put(tiles(env), env.xp.stack([rows.integers(0, top), rows.integers(0, len(shape.tiles) - 1)], 1))


def tiles(env: ManagedEnv) -> Array:
    """[B, 2]: each environment's level and column."""
    return env.buffer("terrain_tile", 2, np.int64, lasts=True)


def tile_origins(env: ManagedEnv, rows: Subset, terrain: str) -> Array:
    (cfg, shape), chosen = env.scene.terrain(terrain), rows.take(tiles(env))
    origins = env.scene.kept(("origins", terrain), lambda: env.xp.asarray(shape.origins + cfg.init_pos, np.float32))
    return origins[chosen[:, 0], chosen[:, 1]]


def drawn(env: ManagedEnv, rows: Subset, *ranges: tuple[float, float]) -> Array:
    """[n, one for each range]."""
    low, high = (env.scene.constant(bounds) for bounds in zip(*ranges, strict=True))
    return rows.uniform(low, high, len(ranges))


def _with_followers(env: ManagedEnv, joints: Names) -> tuple[list[int] | None, Array, Array, Array]:
    """The columns that these joints move, and for each its leader's place among them, its ratio and its offset."""
    own = env.scene.joints(joints)
    ids, found = own.asset.get_joint_ids(own.names), {}
    for dof in range(own.asset.dof):
        leader, ratio, offset = (dof, 1.0, 0.0) if dof in ids else first_leader(own.asset._tree, dof)
        if leader in ids:
            found[dof] = ids.index(leader), ratio, offset
    leaders, ratios, offsets = np.array(list(found.values())).T
    numbers = leaders.astype(np.int64), ratios.astype(np.float32), offsets.astype(np.float32)
    first, second, third = map(env.xp.asarray, numbers)
    return None if len(found) == own.asset.dof else list(found), first, second, third
