"""Refuses a scene that its instances multiply past a limit, by counting them before any is unfolded."""

import graphlib
from collections import Counter
from collections.abc import Callable, Sequence

from pxr import Usd

from ovphysx import limits
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.diagnostics import stage_name
from ovphysx.usd.stage.instancers import Instances, prototypes_of
from ovphysx.usd.stage.node import Node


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
    """`nodes` are in point instancers' prototypes, parents first."""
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
