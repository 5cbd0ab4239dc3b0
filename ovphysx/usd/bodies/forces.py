"""Reads `PhysxForceAPI`: forces that act on a body in every step."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ovphysx.description import FORCE, Table
from ovphysx.geometry.arrays import Indices, distinct_rows
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.frames import Frames
from ovphysx.usd.stage.tree import Node, Tree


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
    """One for each frame of the node."""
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
