"""Fills the table of rigid bodies with their poses, velocities and settings."""

import itertools
from collections.abc import Sequence

import numpy as np

from ovphysx.description import BODY, Table
from ovphysx.geometry.poses import quaternions_of
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.frames import Frames
from ovphysx.usd.stage.scene import Units
from ovphysx.usd.stage.tree import Node, Tree

_FIELDS = {
    "kinematic": attributes.KINEMATIC,
    "linear_damping": attributes.LINEAR_DAMPING,
    "angular_damping": attributes.ANGULAR_DAMPING,
    "max_linear_speed": attributes.MAX_LINEAR_SPEED,
    "max_angular_speed": attributes.MAX_ANGULAR_SPEED,
    "disable_gravity": attributes.DISABLE_GRAVITY,
    "gyroscopic": attributes.GYROSCOPIC,
    "sweep_ccd": attributes.SWEEP_CCD,
    "speculative_ccd": attributes.SPECULATIVE_CCD,
    "retain_forces": attributes.RETAIN_FORCES,
    "starts_asleep": attributes.STARTS_ASLEEP,
}


def body_table(tree: Tree, bodies: Sequence[Node], frames: Frames, scene: Node | None, units: Units) -> Table:
    """A row for each frame of each body, so one for each instance of a prototype."""
    if not bodies:
        return np.zeros(0, BODY)
    settings = _settings(bodies, units)
    _limit_sweeps(settings, tree, bodies, scene)

    frame, which = frames.of(bodies)
    table = settings[which]
    table["path"] = frames.path[frame]
    table["pose"] = np.hstack([frames.position[frame], quaternions_of(frames.rotation[frame])])
    table["velocity"] = np.where(np.isnan(frames.velocity[frame]), table["velocity"], frames.velocity[frame])

    for row in np.unique(which[table["kinematic"] & table["velocity"].any(axis=1)]).tolist():
        tree.warn(bodies[row], "a kinematic body moves only by its pose; its authored velocity is ignored")
    table["velocity"][table["kinematic"]] = 0.0
    return table


def _settings(bodies: Sequence[Node], units: Units) -> Table:
    table = np.zeros(len(bodies), BODY)
    for field, attribute in _FIELDS.items():
        table[field] = [body[attribute] for body in bodies]
    table["max_angular_speed"] = np.radians(table["max_angular_speed"])
    table["max_depenetration_speed"] = [units.read(body, attributes.MAX_DEPENETRATION_SPEED) for body in bodies]
    table["sleep_threshold"] = [units.read(body, attributes.SLEEP_THRESHOLD) for body in bodies]
    table["locked_axes"] = [body[attributes.LOCKED_POSITION] | body[attributes.LOCKED_ROTATION] << 3 for body in bodies]
    table["velocity"][:, :3] = [body[attributes.VELOCITY] for body in bodies]
    table["velocity"][:, 3:] = np.radians([body[attributes.ANGULAR_VELOCITY] for body in bodies])
    return table


def _limit_sweeps(settings: Table, tree: Tree, bodies: Sequence[Node], scene: Node | None) -> None:
    for body in itertools.compress(bodies, settings["sweep_ccd"] & settings["kinematic"]):
        tree.warn(body, f"a kinematic body is not swept; use {attributes.SPECULATIVE_CCD.name}")
    settings["sweep_ccd"] &= ~settings["kinematic"]
    if not (scene and scene[attributes.SCENE_CCD]):
        for body in itertools.compress(bodies, settings["sweep_ccd"]):
            tree.warn(body, f"is not swept, because no physics scene sets {attributes.SCENE_CCD.name}")
        settings["sweep_ccd"] = False
