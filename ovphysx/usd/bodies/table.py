"""Fills the table of rigid bodies with their poses, velocities and settings, and reads their `PhysxForceAPI`."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ovphysx.description import BODY, FORCE, Table
from ovphysx.geometry.arrays import Indices, distinct_rows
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


def find_forces(tree: Tree) -> list[Node]:
    """The prims that push the dynamic body at or above them."""
    found = []
    for node in tree.nodes:
        if node.body and (node.has(attributes.FORCE) or node.has(attributes.TORQUE)):
            if not (node[attributes.FORCE_ENABLED] and any(node[attributes.FORCE] + node[attributes.TORQUE])):
                continue
            if node.is_dynamic():
                found.append(node)
            else:
                tree.warn(node, "a force cannot move a kinematic body, and is ignored")
    return found


def read_forces(nodes: Sequence[Node], frames: Frames) -> tuple[Indices, tuple[Table, ...]]:
    """For each frame an index into the tables, or -1; and the tables."""
    on_body: dict[Node, list[Node]] = defaultdict(list)
    for node in nodes:
        on_body[node.body or node].append(node)

    numbers = np.full(len(frames.node), -1)
    tables: list[Table] = []
    for body, sources in on_body.items():
        bodies = frames.of([body])[0]
        if len(bodies):
            forces = np.hstack([_forces(node, frames).reshape(len(bodies), -1) for node in sources])
            # Instances share their forces, unless their scales move the points that are pushed.
            first, kinds = distinct_rows(*frames.stretch[bodies].reshape(-1, 9).T)
            numbers[bodies] = len(tables) + kinds
            tables.extend(forces[first])
    return numbers, tuple(tables)


def _forces(node: Node, frames: Frames) -> Table:
    """Returns a row of FORCE for each frame of the node."""
    position, rotation = frames.relative_to_bodies(frames.of([node])[0])
    in_world = node[attributes.FORCE_IN_WORLD]
    is_acceleration = node.choice(attributes.FORCE_MODE, ("force", "acceleration")) == "acceleration"
    force, torque = np.array(node[attributes.FORCE]), np.array(node[attributes.TORQUE])
    torque = np.radians(torque) if is_acceleration else torque

    table = np.zeros(len(position), FORCE)
    table["force"], table["torque"] = (force, torque) if in_world else (rotation @ force, rotation @ torque)
    table["point"] = np.nan if node.body is node else position
    table["in_world_frame"], table["is_acceleration"] = in_world, is_acceleration
    return table
