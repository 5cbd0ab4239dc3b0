"""Reads point instancers, and repeats the prims of their prototypes once for each instance.

Instances are counted before they are expanded, so that a scene that they multiply past a limit is refused at once.
"""

import functools
import graphlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pxr import Usd, UsdGeom

from ovphysx import limits
from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices
from ovphysx.geometry.poses import NO_ROTATION, matrices_of, nearest_rotations
from ovphysx.tensors.errors import PhysXValueError, warn
from ovphysx.usd.diagnostics import stage_name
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
    """Returns the orientations of all instances, in a new array."""
    turns = node.vectors(_orientations_name(node), 4)
    return turns if len(turns) else np.tile(NO_ROTATION, (count, 1))


def instance_matrices(instancer: Usd.Prim, cache: UsdGeom.XformCache) -> Floats:
    """Returns each instance's world transform at the cache's time, for row vectors, with inactive ones."""
    time, kind = cache.GetTime(), UsdGeom.PointInstancer
    local = kind(instancer).ComputeInstanceTransformsAtTime(time, time, kind.IncludeProtoXform, kind.IgnoreMask)
    return np.asarray(np.array(local).reshape(-1, 4, 4) @ np.array(cache.GetLocalToWorldTransform(instancer)))


def warn_of_lost_motion(node: Node, to_world: Floats, further_bodies: int, where: str) -> None:
    """Warns of motion that the arrays cannot express. `further_bodies` counts those after an instance's first."""
    if further_bodies:
        warn(f"{node.path}: an instance has only one pose, so {where} all its bodies move with its first")
    factors = np.linalg.svdvals(to_world[:3, :3])
    if np.ptp(factors) > _EVEN_SCALE * factors.max():
        warn(f"{node.path}: is scaled unevenly, so {where} its instances change shape as they turn")


def _orientations_name(node: Node) -> str:
    return "orientationsf" if node.value("orientationsf") else "orientations"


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


def check_prim_count(stage: Usd.Stage) -> None:
    """Each scenegraph instance counts as all of its prototype, and each point instancer as its prototypes, once."""
    top = stage.GetPseudoRoot()
    counts: dict[Usd.Prim, int] = {}
    uses: dict[Usd.Prim, Counter[Usd.Prim]] = {}
    waiting = [top]
    while waiting:
        if (root := waiting.pop()) not in counts:
            counts[root], uses[root] = _contents(root)
            waiting += uses[root]
    try:
        order = list(graphlib.TopologicalSorter(uses).static_order())
    except graphlib.CycleError as error:
        instancer = next(prim for prim in error.args[1] if prim.GetTypeName() == "PointInstancer")
        raise PhysXValueError(f"{instancer.GetPath()}: is inside its own prototype") from None
    for root in order:
        counts[root] += sum(times * counts[used] for used, times in uses[root].items())
    limits.PRIMS.check(counts[top] - 1, f"{stage_name(stage)}: has")


def check_copy_counts(nodes: Sequence[Node], instances_of: Callable[[Node], Instances]) -> None:
    """Refuses too many instances. `nodes` are in point instancers' prototypes, parents first."""
    copies: dict[Node, int] = {}
    for node in nodes:
        assert node.parent
        copies[node] = copies.get(node.parent, 1)
        if node.prototype is node:
            copies[node] *= int((instances_of(node.parent).prototype == node.parent.prototypes.index(node)).sum())
    for limit, counted in (
        (limits.BODIES, [node for node in nodes if node.body is node]),
        (limits.SHAPES, [node for node in nodes if node.is_shape()]),
        (limits.COPIES, nodes),
    ):
        if counted:
            instancer = next(above for above in max(counted, key=copies.__getitem__).lineage() if not above.prototype)
            limit.check(sum(map(copies.__getitem__, counted)), f"{instancer.path}: brings the point instances to")


def _contents(root: Usd.Prim) -> tuple[int, Counter[Usd.Prim]]:
    """The number of its own prims, and how often it uses each prototype and point instancer, which have theirs."""
    if root.GetTypeName() == "PointInstancer":
        prototypes = map(root.GetStage().GetPrimAtPath, prototypes_of(root))
        return 1, Counter(prim for prim in prototypes if prim and prim.IsActive())
    # As in the tree: a point instancer's prototype need not be defined.
    prims = iter(Usd.PrimRange(root, Usd.PrimDefaultPredicate if root.IsPseudoRoot() else Usd.PrimIsActive))
    count, uses = 0, Counter[Usd.Prim]()
    for prim in prims:
        if prim.GetTypeName() == "PointInstancer":
            prims.PruneChildren()
            uses[prim] += 1
        elif prim.IsInstance():
            uses[prim.GetPrototype()] += 1  # whose root stands for the instance itself
        else:
            count += 1
    return count, uses
