"""Reads the arrays of a point instancer."""

from typing import NamedTuple

import numpy as np

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices
from ovphysx.geometry.rotations import matrices_of
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.tree import Node, prototypes_of


class Instances(NamedTuple):
    """The active instances, in the instancer's own frame."""

    number: Indices  # into the authored arrays
    prototype: Indices
    matrices: Floats  # [n, 4, 4], for row vectors as USD's are
    velocity: Floats  # [n, 6], linear then angular; NaN where the instancer authors none

    def of(self, prototype: int) -> "Instances":
        rows = self.prototype == prototype
        return Instances(self.number[rows], self.prototype[rows], self.matrices[rows], self.velocity[rows])


def read_instances(node: Node) -> Instances:
    prototype = node.indices("protoIndices", len(prototypes_of(node.prim)), "prototypes")
    count = len(prototype)

    def check_length(name: str, length: int) -> None:
        if length != count:
            raise PhysXValueError(f"{node.path}: there are {count} protoIndices, but {length} {name}")

    def vectors(name: str, default: tuple[float, ...] | None) -> Floats:
        values = node.vectors(name, len(default) if default else 3)
        if default and not len(values):
            return np.tile(default, (count, 1))
        check_length(name, len(values))
        return values

    turns = vectors("orientationsf" if node.value("orientationsf") else "orientations", (0.0, 0.0, 0.0, 1.0))
    if not turns.any(axis=1).all():
        raise PhysXValueError(f"{node.path}: the orientation of instance {turns.any(axis=1).argmin()} is all zero")
    matrices = np.tile(np.eye(4), (count, 1, 1))
    if count:
        scales = vectors("scales", (1.0, 1.0, 1.0))
        matrices[:, :3, :3] = scales[:, :, None] * matrices_of(turns).swapaxes(1, 2)
    matrices[:, 3, :3] = vectors("positions", None)
    unset = (np.nan,) * 3
    velocity = np.hstack([vectors("velocities", unset), np.radians(vectors("angularVelocities", unset))])

    ids = node.integers("ids")
    ids = ids if len(ids) else np.arange(count)
    check_length("ids", len(ids))
    inactive = node.prim.GetMetadata("inactiveIds")
    active = np.flatnonzero(~np.isin(ids, inactive.GetAppliedItems() if inactive else []))
    return Instances(active, prototype[active], matrices[active], velocity[active])
