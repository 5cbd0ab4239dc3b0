"""Observation terms: `func(env, **params)` gives [B, ...] values."""

from typing import Any, Literal

from ovphysx.geometry import poses
from ovphysx.lab.arenas import Array
from ovphysx.lab.tasks.conforming import NotNegative, Positive
from ovphysx.lab.tasks.env import ManagedEnv
from ovphysx.lab.tasks.scene import Names
from ovphysx.tensors.errors import PhysXValueError

__all__ = [
    "angular_velocity",
    "axes",
    "command",
    "contacts",
    "height_scan",
    "image",
    "joint_effort",
    "joint_position",
    "joint_velocity",
    "last_action",
    "linear_velocity",
    "offset",
    "offset_to_command",
    "pose",
    "position",
    "projected_gravity",
    "rotation_to_command",
    "sensor_reading",
    "velocity",
]


def joint_position(env: ManagedEnv, joints: Names = "robot", relative: bool = True) -> Array:
    """The positions, less the default ones if `relative`."""
    own = env.scene.joints(joints)
    return own.position - own.default if relative else own.position


def joint_velocity(env: ManagedEnv, joints: Names = "robot") -> Array:
    """The joints' speeds."""
    return env.scene.joints(joints).velocity


def joint_effort(env: ManagedEnv, joints: Names = "robot") -> Array:
    """What the drives applied."""
    return env.scene.joints(joints).effort


def last_action(env: ManagedEnv) -> Array:
    """All actions of the last step, after clipping."""
    return env.actions


def command(env: ManagedEnv, name: str) -> Array:
    """The command of this name."""
    return env.command(name)


def linear_velocity(env: ManagedEnv, body: str = "robot") -> Array:
    """In the body's own axes."""
    return env.scene.body(body).local_velocity[:, :3]


def angular_velocity(env: ManagedEnv, body: str = "robot") -> Array:
    """In the body's own axes."""
    return env.scene.body(body).local_velocity[:, 3:]


def projected_gravity(env: ManagedEnv, body: str = "robot") -> Array:
    """The unit vector down, in the body's own axes."""
    return -env.scene.body(body).axes[:, 2]


def position(env: ManagedEnv, body: str) -> Array:
    """In the arena."""
    return env.scene.body(body).position


def pose(env: ManagedEnv, body: str) -> Array:
    """The position and the xyzw quaternion in the arena."""
    return env.scene.body(body).pose


def axes(env: ManagedEnv, body: str) -> Array:
    """The body's rotation matrix, which unlike a quaternion never jumps."""
    return env.scene.body(body).axes


def velocity(env: ManagedEnv, body: str) -> Array:
    """Linear and then angular, in the arena's axes."""
    return env.scene.body(body).velocity


def offset(env: ManagedEnv, body: str, target: str) -> Array:
    """The vector from one body to another, in the arena's axes."""
    return env.scene.body(target).position - env.scene.body(body).position


def offset_to_command(env: ManagedEnv, body: str, command: str) -> Array:
    """The vector from a body to a commanded position."""
    return command_of(env, command, 3) - env.scene.body(body).position


def rotation_to_command(env: ManagedEnv, body: str, command: str) -> Array:
    """The quaternion that would turn a body to a commanded one, the shorter way round."""
    turn = poses.multiply(command_of(env, command, 4), poses.conjugate(env.scene.body(body).rotation, env.xp), env.xp)
    return env.xp.where(turn[:, 3:] < 0, -turn, turn)


def contacts(env: ManagedEnv, links: Names, threshold: NotNegative = 1.0) -> Array:
    """1 for each link that is pressed by more than `threshold` newtons, and otherwise 0."""
    return env.scene.links(links).in_contact(threshold)


def height_scan(env: ManagedEnv, sensor: str, body: str = "robot", offset: float = 0.0, most: Positive = 1.0) -> Array:
    """How far the body is above each point of a `HeightScan`, less `offset`, within ± `most` metres."""

    def scan() -> Array:
        heights = sensor_reading(env, sensor, "height").reshape(env.num_envs, -1)
        return env.xp.clip((env.scene.body(body).position[:, 2:] - offset) - heights, -most, most)

    return env.scene.once(("height_scan", sensor, body, offset, most), scan)


def image(env: ManagedEnv, sensor: str, output: Literal["color", "depth"] = "color", far: Positive = 5.0) -> Array:
    """A camera's [H, W, 3] colours, or its [H, W, 1] depths with 255 for `far` metres and beyond. Both are uint8."""
    values = sensor_reading(env, sensor, output)
    if output == "color":
        return values
    return (env.xp.minimum(values / far, 1) * 255 + 0.5).astype(env.xp.uint8)[..., None]


def sensor_reading(env: ManagedEnv, sensor: str, field: str) -> Array:
    """One field of any sensor's reading, such as an IMU's `specific_force`."""
    reading: Any = env.scene.reading(sensor)
    known = [name for name, values in reading._asdict().items() if hasattr(values, "shape")]
    if field not in known:
        raise PhysXValueError(f"{sensor} does not read {field!r}: it reads {', '.join(known)}")
    return getattr(reading, field)


def command_of(env: ManagedEnv, name: str, size: int) -> Array:
    if (values := env.command(name)).shape[1] != size:
        with env.scene.seeking(name):
            raise PhysXValueError(f"the command {name!r} must have {size} numbers, not {values.shape[1]}")
    return values
