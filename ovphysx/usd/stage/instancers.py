"""The arrays of a point instancer."""

from typing import NamedTuple

import numpy as np
from pxr import Usd, UsdGeom

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices
from ovphysx.geometry.poses import NO_ROTATION, matrices_of
from ovphysx.tensors.errors import PhysXValueError, warn
from ovphysx.usd.stage.node import Node

_EVEN_SCALE = 1e-3  # how far an instancer's factors may differ, as a share of the greatest


class Instances(NamedTuple):
    """The active instances, in the instancer's own frame."""

    number: Indices  # into the authored arrays
    prototype: Indices
    matrices: Floats  # [n, 4, 4], for row vectors as USD's are
    velocity: Floats  # [n, 6], linear then angular; NaN where the instancer authors none

    def of(self, prototype: int) -> "Instances":
        rows = self.prototype == prototype
        return Instances(self.number[rows], self.prototype[rows], self.matrices[rows], self.velocity[rows])


def prototypes_of(instancer: Usd.Prim) -> list[str]:
    return [path.pathString for path in UsdGeom.PointInstancer(instancer).GetPrototypesRel().GetForwardedTargets()]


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

    turns = vectors(_orientations_name(node), NO_ROTATION)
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


def read_orientations(node: Node, count: int) -> Floats:
    """Of all its instances, in a new array."""
    turns = node.vectors(_orientations_name(node), 4)
    return turns if len(turns) else np.tile(NO_ROTATION, (count, 1))


def instance_matrices(instancer: Usd.Prim, cache: UsdGeom.XformCache) -> Floats:
    """As USD draws them at the cache's time: to the world, for row vectors, and with the inactive ones."""
    time, kind = cache.GetTime(), UsdGeom.PointInstancer
    local = kind(instancer).ComputeInstanceTransformsAtTime(time, time, kind.IncludeProtoXform, kind.IgnoreMask)
    return np.asarray(np.array(local).reshape(-1, 4, 4) @ np.array(cache.GetLocalToWorldTransform(instancer)))


def warn_of_lost_motion(node: Node, to_world: Floats, further_bodies: int, where: str) -> None:
    """Of what the arrays cannot express. `further_bodies` are those that are not the first of their instance."""
    if further_bodies:
        warn(f"{node.path}: an instance has only one pose, so {where} all its bodies move with its first")
    factors = np.linalg.svdvals(to_world[:3, :3])
    if np.ptp(factors) > _EVEN_SCALE * factors.max():
        warn(f"{node.path}: is scaled unevenly, so {where} its instances change shape as they turn")


def _orientations_name(node: Node) -> str:
    return "orientationsf" if node.value("orientationsf") else "orientations"
