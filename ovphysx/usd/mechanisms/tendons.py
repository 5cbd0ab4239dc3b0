"""Reads fixed and spatial tendons, in MuJoCo's schema and in PhysX's."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ovphysx.geometry.poses import Pose, float3
from ovphysx.mechanisms import UNBOUNDED
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.flags import LengthKind, RowKind
from ovphysx.usd.joints.dofs import Dof, bound
from ovphysx.usd.joints.prims import COORDINATE_NAMES
from ovphysx.usd.mechanisms.builder import Builder, Scene, Values, softness
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Attribute
from ovphysx.usd.stage.node import checked_token
from ovphysx.usd.stage.tree import Node

TENDON = "MjcTendon"
_PROPORTIONAL = 1e-3


def add_mjc_tendon(builder: Builder, node: Node) -> None:
    kind, path = node.choice(attributes.TENDON_TYPE, ("spatial", "fixed")), builder.scene.targets(node, attributes.PATH)
    order = _indices(node, attributes.PATH_INDICES, len(path)) or range(len(path))
    least, most = node.range(*attributes.ACTUATION_RANGE)
    if kind == "fixed":
        coefficients: dict[Dof, float] = defaultdict(float)
        for place, value in zip(order, _each(node, attributes.PATH_COEFFICIENTS, len(order), 1.0), strict=True):
            coefficients[_coordinate(builder.scene, node, path[place])] += value
        length = builder.joint_length(coefficients, least_force=least, most_force=most)
        start = sum(value * dof.spring_position for dof, value in coefficients.items())
    else:
        terms = _path_terms(builder, node, path, order)
        length, start = (
            builder.length(LengthKind.PATH, terms, least_force=least, most_force=most),
            _start(builder, terms),
        )

    rest = node[attributes.SPRING_LENGTH][:2]
    gains = {name: node[getattr(attributes, f"MJC_{name.upper()}")] for name in ("stiffness", "damping", "armature")}
    if set(rest) <= {-1.0}:
        rest = (start,)
        if kind == "spatial" and gains["stiffness"] and any(term["wraps"] for term in terms):
            builder.scene.tree.warn(
                node, f"has no {attributes.SPRING_LENGTH.name}, so it rests at its length unwrapped"
            )
    limit, weight = node.range(*attributes.TENDON_RANGE), node[attributes.INVERSE_WEIGHT]
    tendon = builder.tendon(node.display_name, kind, length, rest_length=rest[0], limit=limit, **gains)
    builder.lengths[node] = length
    builder.row(RowKind.SPRING, length, item=tendon, upper=max(rest[-1] - rest[0], 0.0))
    soft, rate = softness(node, attributes.LIMIT_SOFTNESS, weight), builder.substep_rate
    builder.limits[node] = builder.row(
        RowKind.TENDON_LIMIT, length, item=tendon, margin=node[attributes.MJC_MARGIN], **soft
    )
    if limit == UNBOUNDED:
        builder.substep_rate = rate
    soft = softness(node, attributes.FRICTION_SOFTNESS, weight)
    if friction := node[attributes.MJC_FRICTION]:
        builder.row(RowKind.FRICTION, length, scale=friction, **soft)


def _indices(node: Node, attribute: Attribute, count: int, least: int = 0) -> list[int]:
    indices = [int(index) for index in node[attribute]]
    if stray := [index for index in indices if not least <= index < count]:
        raise PhysXValueError(f"{node.path}: {attribute.name} holds {stray[0]}, but there are {count} to choose from")
    return indices


def _each(node: Node, attribute: Attribute, count: int, default: Any) -> Sequence[Any]:
    values: Sequence[Any] = node[attribute] or [default] * count
    if len(values) != count:
        raise PhysXValueError(f"{node.path}: {attribute.name} has {len(values)} values, but needs {count}")
    return values


def _coordinate(scene: Scene, tendon: Node, target: Node) -> Dof:
    if len(dofs := scene.in_trees(scene.joints.get(target.path))) != 1:
        raise PhysXValueError(
            f"{tendon.path}: names {target.path}, which is no revolute or prismatic joint in an articulation's tree"
        )
    return dofs[0]


def _path_terms(builder: Builder, node: Node, path: Sequence[Node], order: Sequence[int]) -> list[Values]:
    """A pulley starts a new segment, whose first stretch has no weight."""
    sides = builder.scene.targets(node, attributes.SIDE_SITES)
    _indices(node, attributes.SIDE_SITE_INDICES, len(sides), -1)
    side_of = _each(node, attributes.SIDE_SITE_INDICES, len(order), -1)
    segments, divisors = _each(node, attributes.PATH_SEGMENTS, len(order), 0), node[attributes.PATH_DIVISORS]
    if divisors:
        _indices(node, attributes.PATH_SEGMENTS, len(divisors))
    terms: list[Values] = []
    for segment, places in itertools.groupby(range(len(order)), segments.__getitem__):
        run = [(path[order[place]], int(side_of[place])) for place in places]
        wraps = [each.type in ("Sphere", "Cylinder") and "MjcSiteAPI" not in each.schemas for each, _ in run]
        if len(run) < 2 or wraps[0] or wraps[-1] or any(map(all, itertools.pairwise(wraps))):
            raise PhysXValueError(
                f"{node.path}: each segment of its path needs two sites, and one on each side of a shape"
            )
        for place, ((target, side), is_wrapped) in enumerate(zip(run, wraps, strict=True)):
            site = builder.shape(target) if is_wrapped else builder.site(target)
            weight = bool(place) / (divisors[int(segment)] if divisors else 1)
            side_site = builder.site(sides[side]) if side >= 0 else -1
            terms.append({"site": site, "coefficient": weight, "wraps": is_wrapped, "side_site": side_site})
    if not terms:
        raise PhysXValueError(f"{node.path}: its {attributes.PATH.name} is empty")
    return terms


def _start(builder: Builder, terms: Sequence[Values]) -> float:
    """A path's length at the start, if it wraps nothing."""
    points = [(builder.position_of(term["site"]), term["coefficient"]) for term in terms if not term.get("wraps")]
    return sum(weight * math.dist(a, b) for (a, _), (b, weight) in itertools.pairwise(points))


class Instance(NamedTuple):
    """One application of a tendon's API to a prim."""

    node: Node
    name: str

    def __call__(self, attribute: Attribute) -> Any:
        return self.node[self.named(attribute)]

    def named(self, attribute: Attribute) -> Attribute:
        return attributes.instance(attribute.name, self.name)

    def gains(self) -> Values:
        stiffness, damping, limit_stiffness = (self(each) for each in attributes.TENDON_GAINS)
        offset = self(attributes.TENDON_OFFSET)
        return {"stiffness": stiffness, "damping": damping, "limit_stiffness": limit_stiffness, "offset": offset}

    def limits(self) -> tuple[float, float]:
        lower, upper = (bound(self(end)) for end in attributes.TENDON_LIMITS)
        if lower > upper:
            raise PhysXValueError(f"{self.node.path}: the tendon {self.name} has a lower limit above its upper one")
        return lower, upper


class PhysxTendon(NamedTuple):
    root: Instance
    axes: list[Instance]  # of a fixed one
    branches: list[list[Instance]]  # of a spatial one, each from the root to a leaf

    def nodes(self) -> list[Node]:
        return [each.node for each in (self.root, *self.axes, *itertools.chain(*self.branches))]


def find_physx_tendons(scene: Scene) -> Iterator[PhysxTendon]:
    applied: dict[str, list[Instance]] = defaultdict(list)
    for node in scene.tree.nodes:
        for schema in node.schemas if not node.prototype and not node.is_left_out else ():
            if schema.startswith("PhysxTendon"):
                kind, _, name = schema.removeprefix("PhysxTendon").partition("API:")
                applied[kind].append(Instance(node, name))
    found = [*_fixed_tendons(scene, applied), *_spatial_tendons(scene, applied)]
    for tendon in found:
        if tendon.root(attributes.TENDON_ENABLED):
            yield tendon
        else:
            for each in (tendon.root, *tendon.axes, *itertools.chain(*tendon.branches)):
                each.node.used.update(
                    name for name in each.node.authored if name.startswith(f"physxTendon:{each.name}:")
                )


def _fixed_tendons(scene: Scene, applied: dict[str, list[Instance]]) -> Iterator[PhysxTendon]:
    """An axis belongs to the root of its name that is nearest above it in its articulation, or else to any there."""

    def lineage(instance: Instance) -> list[tuple[int, int, str]]:
        if not (dofs := scene.in_trees(scene.joints.get(instance.node.path))):
            raise PhysXValueError(
                f"{instance.node.path}: has the tendon {instance.name}, but is no joint that moves in a tree"
            )
        robot, axis = scene.dofs[dofs[0]]
        axes = itertools.takewhile(
            bool, itertools.accumulate(robot.axes, lambda at, _: robot.axes["parent"][at], initial=axis)
        )
        return [(id(robot), int(each), instance.name) for each in (*axes, 0)]

    tendons, roots = [PhysxTendon(root, [root], []) for root in applied["AxisRoot"]], {}
    for tendon in reversed(tendons):
        own, *_, whole = lineage(tendon.root)
        roots[own] = roots[whole] = tendon
    for axis in set(applied["Axis"]).difference(applied["AxisRoot"]):
        if not (owner := next(filter(None, map(roots.get, lineage(axis))), None)):
            raise PhysXValueError(
                f"{axis.node.path}: no joint of its articulation is the root of its tendon {axis.name}"
            )
        owner.axes.append(axis)
    return (tendon._replace(axes=sorted(tendon.axes, key=lambda each: each.node.row)) for tendon in tendons)


def _spatial_tendons(scene: Scene, applied: dict[str, list[Instance]]) -> Iterator[PhysxTendon]:
    tendons = {root: PhysxTendon(root, [], []) for root in applied["AttachmentRoot"]}
    known = {*tendons, *applied["Attachment"]}
    for leaf in applied["AttachmentLeaf"]:
        branch = [leaf]
        while (last := branch[-1]) not in tendons:
            links = scene.targets(last.node, last.named(attributes.ATTACHMENT_PARENT_LINK))
            parent = Instance(links[0] if links else last.node, last(attributes.ATTACHMENT_PARENT))
            if parent not in known or parent in branch:
                fault = "leads round in a circle" if parent in branch else f"is not on {parent.node.path}"
                raise PhysXValueError(
                    f"{last.node.path}: the parent {parent.name!r} of its attachment {last.name} {fault}"
                )
            branch.append(parent)
        tendons[last].branches.append(branch[::-1])
    used = {each for tendon in tendons.values() for branch in tendon.branches for each in branch}
    for each in applied["Attachment"]:
        if each not in used:
            scene.tree.warn(each.node, f"its PhysxTendonAttachmentAPI:{each.name} leads to no leaf, so it is left out")
    for root, tendon in tendons.items():
        if tendon.branches:
            yield tendon
        else:
            scene.tree.warn(root.node, f"its tendon {root.name} has no leaf, so it is left out")


def add_physx_tendon(builder: Builder, tendon: PhysxTendon) -> None:
    root = tendon.root
    if tendon.axes:
        coefficients, scale = _gearings(builder.scene, tendon)
        length, rest = builder.joint_length(coefficients), root(attributes.TENDON_REST_LENGTH)
        item = builder.tendon(root.name, "fixed", length, rest_length=rest, limit=root.limits(), **root.gains())
        for kind in (RowKind.SPRING, RowKind.TENDON_LIMIT):
            builder.row(kind, length, item=item, scale=scale)
    for number, branch in enumerate(tendon.branches):
        terms, leaf = [_attachment(builder, each) for each in branch], branch[-1]
        length, (lower, upper) = builder.length(LengthKind.PATH, terms), leaf.limits()
        if not number:  # each leaf has its own rest length and limits, which its rows add to these
            item = builder.tendon(root.name, "spatial", length, limit=(0.0, 0.0), **root.gains())
        rest = leaf.node.first(leaf.named(attributes.TENDON_REST_LENGTH))
        if rest is None or rest < 0:
            rest = _start(builder, terms) + root(attributes.TENDON_OFFSET)
        builder.row(RowKind.SPRING, length, item=item, lower=rest, upper=rest)
        builder.row(RowKind.TENDON_LIMIT, length, item=item, lower=lower, upper=upper)


def _attachment(builder: Builder, attachment: Instance) -> Values:
    scene, node = builder.scene, attachment.node
    point = scene.pose(node).apply(float3(scene.frames.stretch[node.row] @ attachment(attributes.ATTACHMENT_POSITION)))
    in_body = scene.pose(node.body).inverse().apply(point) if node.body else point
    site = builder.site_at(scene.row_of(node), Pose(in_body))
    return {"site": site, "coefficient": (attachment(attributes.TENDON_GEARING) or (1.0,))[0]}


def _gearings(scene: Scene, tendon: PhysxTendon) -> tuple[dict[Dof, float], float]:
    """The coefficients of its length, and by how much its force coefficients scale its force."""
    coefficients, shares = {}, []
    for axis in tendon.axes:
        dofs, gearings = scene.joints[axis.node.path].dofs, axis(attributes.TENDON_GEARING) or (1.0,)
        names = axis.node.authored.get(name := axis.named(attributes.TENDON_AXES).name, COORDINATE_NAMES[:1])
        axis.node.used.add(name)
        places = [COORDINATE_NAMES.index(checked_token(axis.node.path, name, each, COORDINATE_NAMES)) for each in names]
        places = list(dofs) if len(dofs) == 1 else places
        if len(places) > len(gearings) or not set(places) <= set(dofs):
            raise PhysXValueError(f"{axis.node.path}: {name} must name axes that are free, each with a gearing")
        forces = axis(attributes.TENDON_FORCE_COEFFICIENT)
        for place, gearing, force in zip(places, gearings, (*forces, *[None] * len(places)), strict=False):
            coefficients[dofs[place]] = value = gearing / dofs[place].unit
            shares += [1.0 if force is None else force / value] if value else []
    if not shares or (min(shares) > 0 and np.ptp(shares) <= _PROPORTIONAL * shares[0]):
        return coefficients, shares[0] if shares else 1.0
    scene.tree.warn(
        tendon.root.node,
        f"the force coefficients of its tendon {tendon.root.name} are ignored: they are unlike its gearings",
    )
    return coefficients, 1.0
