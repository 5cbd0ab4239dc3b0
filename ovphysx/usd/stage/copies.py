"""Repeats the prims of point instancers' prototypes, once for each instance."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices
from ovphysx.geometry.poses import nearest_rotations
from ovphysx.usd.stage.instancers import Instances, read_instances
from ovphysx.usd.stage.sizes import check_copy_counts
from ovphysx.usd.stage.tree import Node


class Copies(NamedTuple):
    """One node in each of its instances. Those inside one copy of an ancestor are side by side."""

    matrices: Floats  # [n, 4, 4], to the world
    paths: NDArray[Any]
    velocity: Floats  # [n, 6], in the world; NaN where no instancer authors one
    place: Indices  # [n, 2 * depth]: each instancer's row and the instance's index, the outermost first


def copy_nodes(nodes: Sequence[Node], matrices: Floats) -> dict[Node, Copies]:
    """`nodes` are in prototypes, parents first. `matrices` lead from each to its parent, from others to the world."""
    instances_of = functools.cache(read_instances)
    check_copy_counts(nodes, instances_of)
    copies: dict[Node, Copies] = {}
    for node in nodes:
        assert node.parent
        above = copies.get(node.parent) or _only(node.parent, matrices)
        if node.prototype is node:
            instances = instances_of(node.parent).of(node.parent.prototypes.index(node))
            above = _instanced(above, node.parent, instances)
        else:
            above = above._replace(paths=np.strings.add(above.paths, f"/{node.prim.GetName()}"))
        copies[node] = above._replace(matrices=matrices[node.row] @ above.matrices)
    return copies


def _only(node: Node, matrices: Floats) -> Copies:
    paths = np.array([node.path], np.dtypes.StringDType())
    return Copies(matrices[node.row, None], paths, np.full((1, 6), np.nan), np.zeros((1, 0), np.intp))


def _instanced(above: Copies, instancer: Node, instances: Instances) -> Copies:
    outer, inner = np.indices((len(above.paths), len(instances.number))).reshape(2, -1)
    names = np.strings.add(np.strings.add("[", instances.number.astype(above.paths.dtype)), "]")

    # Velocities are in the instancer's frame, as positions are. Its scale changes no spin, but a mirror reverses it.
    linear = above.matrices[:, :3, :3]
    velocity = np.dstack(
        [instances.velocity[:, :3] @ linear, instances.velocity[:, 3:] @ nearest_rotations(linear)]
    ).reshape(-1, 6)

    return Copies(
        instances.matrices[inner] @ above.matrices[outer],
        np.strings.add(above.paths[outer], names[inner]),
        np.where(np.isnan(velocity), above.velocity[outer], velocity),
        np.column_stack([above.place[outer], np.full(len(outer), instancer.row), instances.number[inner]]),
    )
