"""Finds all that belongs in mechanisms, groups it by file, and builds a mechanism of each group.

Elements are in one group if they act on one body or articulation. Those of MuJoCo's schema are also in one if they have
the same scope: the nearest prim above them and all that they name. For an imported file that is its root prim.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ovphysx.mechanisms import Mechanism
from ovphysx.usd.joints.actuators import ACTUATOR
from ovphysx.usd.joints.frames import place_joints
from ovphysx.usd.joints.kinematics import Tolerance
from ovphysx.usd.joints.prims import JOINT_EQUALITY, Joint, is_equality, is_joint, read_joint
from ovphysx.usd.joints.topology import UnionFind
from ovphysx.usd.mechanisms.actuators import add_actuator, bound_joints
from ovphysx.usd.mechanisms.builder import Builder, Scene
from ovphysx.usd.mechanisms.equalities import (
    EQUALITY,
    add_connection,
    add_coupling,
    add_mimic,
    add_soft_limit,
    soften_axis,
)
from ovphysx.usd.mechanisms.keyframes import KEYFRAME, add_keyframe, bodies_below
from ovphysx.usd.mechanisms.passive import add_passive_forces, has_fluid, has_own_forces, is_fluid_geom
from ovphysx.usd.mechanisms.sensors import SENSOR, add_sensor
from ovphysx.usd.mechanisms.tendons import TENDON, add_mjc_tendon, add_physx_tendon, find_physx_tendons
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Role
from ovphysx.usd.stage.frames import with_ancestors
from ovphysx.usd.stage.tree import Node, Tree

_TYPES = (TENDON, EQUALITY, ACTUATOR, SENSOR, KEYFRAME)


class _Element(NamedTuple):
    prims: Sequence[Node]  # its own, and those that it acts on
    add: Callable[[Builder], None]
    scope: Node | None = None
    is_stepped: bool = True


def frame_nodes(tree: Tree) -> Iterator[Node]:
    """The prims whose frames `read_mechanisms` needs, besides those of bodies and joints."""
    for node in tree.nodes:
        if node.type in _TYPES or is_equality(node):
            yield from (node, *_named(tree, node))
        elif is_fluid_geom(node) or has_fluid(node) or any(name.startswith("PhysxTendon") for name in node.schemas):
            yield node


def read_mechanisms(scene: Scene, physics_scene: Node | None, tolerance: Tolerance) -> tuple[Mechanism, ...]:
    """In the order of their first bodies. It marks the bodies and the axes that they act on."""
    elements, sets = list(_elements(scene, physics_scene, tolerance)), UnionFind()
    tops = {link: topology.top for topology in scene.robots.topologies for link in topology.children}
    bodies = [_bodies(scene.tree, element.prims) for element in elements]
    keys = [element.scope or element.prims[0] for element in elements]
    for key, own in zip(keys, bodies, strict=True):
        for body in filter(Node.is_dynamic, own):
            sets.join(key, tops.get(body, body))
    groups = defaultdict(list)
    for number, key in enumerate(keys):
        groups[sets.find(key)].append(number)

    mechanisms = []
    for numbers in groups.values():
        members = [body for number in numbers for body in bodies[number]]
        root = _above([*members, *(keys[number] for number in numbers)])
        if not (members := members or bodies_below(scene, root)):
            for node in (elements[number].prims[0] for number in numbers):
                scene.tree.warn(node, "acts on no body, so it is left out")
                node.is_left_out = True
            continue
        builder = Builder(scene, root, scene.row_of(min(members, key=lambda body: (not body.is_dynamic(), body.row))))
        for is_stepped in (True, False):
            for element in (elements[number] for number in numbers if elements[number].is_stepped == is_stepped):
                element.add(builder)
            if is_stepped:
                bound_joints(builder)
                builder.end_stepped()
        mechanisms.append(builder.finish())
    return tuple(sorted(mechanisms, key=lambda mechanism: int(mechanism.members[1])))


def _elements(scene: Scene, physics_scene: Node | None, tolerance: Tolerance) -> Iterator[_Element]:
    """Those that others refer to come first."""
    tree, typed = scene.tree, defaultdict(list)
    for node in tree.nodes:
        if node.type in _TYPES and not node.prototype:
            typed[node.type].append(node)

    above_bodies = set(with_ancestors(node for node in scene.robots.rows if not node.prototype))

    def scope_of(node: Node) -> Node:
        node.roles |= Role.MECHANISM
        return next((each for each in _above([node, *_named(tree, node)]).lineage() if each in above_bodies), node)

    def scoped(node: Node, add: Callable[[Builder], None], is_stepped: bool = True) -> _Element:
        return _Element([node], add, scope_of(node), is_stepped)

    yield from (scoped(node, partial(add_mjc_tendon, node=node)) for node in typed[TENDON])
    yield from (_Element(each.nodes(), partial(add_physx_tendon, tendon=each)) for each in find_physx_tendons(scene))
    yield from _couplings(scene)
    limit_sensors = (node for node in typed[SENSOR] if node[attributes.SENSOR_TYPE].startswith("limit"))
    sensed = {each for node in limit_sensors for each in _named(tree, node)}
    for joint in (each for each in scene.joints.values() if any(dof.has_soft_limits for dof in each.dofs.values())):
        if joint.node[attributes.INVERSE_WEIGHT] and joint.node not in sensed:
            soften_axis(scene, joint)
        else:
            yield scoped(joint.node, partial(add_soft_limit, joint=joint))
    yield from (scoped(*each) for each in _equalities(scene, typed[EQUALITY], tolerance))
    yield from _passive_forces(scene, physics_scene)
    yield from (scoped(node, partial(add_actuator, node=node)) for node in typed[ACTUATOR])
    yield from (scoped(node, partial(add_sensor, node=node), False) for node in typed[SENSOR])
    for node in typed[KEYFRAME]:
        scope = scope_of(node)
        yield _Element([node, *bodies_below(scene, scope)], partial(add_keyframe, node=node, scope=scope), scope, False)


def _couplings(scene: Scene) -> Iterator[_Element]:
    for joint in scene.joints.values():
        for mimic in joint.mimics:
            if mimic.follower not in scene.dofs or mimic.leader not in scene.dofs:
                why = "one of the two closes a loop, or is otherwise in no tree of joints"
                scene.tree.warn(
                    joint.node, f"is coupled to {mimic.joint.node.path}, but {why}; the coupling is left out"
                )
            elif scene.dofs[mimic.follower][0] is not scene.dofs[mimic.leader][0] and not mimic.is_soft:
                yield _Element([joint.node, mimic.joint.node], partial(add_mimic, mimic=mimic))


def _equalities(
    scene: Scene, own_prims: list[Node], tolerance: Tolerance
) -> list[tuple[Node, Callable[[Builder], None]]]:
    """In their file's order."""
    tree = scene.tree
    connections = [
        joint for joint, row in zip(scene.robots.general, scene.robots.joints, strict=True) if row["is_soft"]
    ]
    inactive = (
        node for node in tree.nodes if is_joint(node) and is_equality(node) and not node[attributes.JOINT_ENABLED]
    )
    if waiting := [joint for node in inactive if (joint := read_joint(tree, node))]:
        place_joints(tree, waiting, scene.frames, scene.robots.rows, tolerance)

    def is_coupled(joint: Joint) -> bool:
        leaders = [mimic.leader for mimic in joint.mimics if mimic.is_soft]
        return JOINT_EQUALITY in joint.node.schemas and all(
            dof in scene.dofs for dof in (*joint.dofs.values(), *leaders)
        )

    couplings = [*own_prims, *(joint.node for joint in scene.joints.values() if is_coupled(joint))]
    found: list[tuple[Node, Callable[[Builder], None]]] = [
        *((joint.node, partial(add_connection, joint=joint)) for joint in connections + waiting),
        *((node, partial(add_coupling, node=node)) for node in couplings),
    ]
    return sorted(found, key=lambda each: (each[0][attributes.EQUALITY_ORDER], each[0].row))


def _passive_forces(scene: Scene, physics_scene: Node | None) -> Iterator[_Element]:
    """A fluid is set on a prim above its bodies, so that a reference brings it along, or else on the physics scene."""
    fluids = {node for node in scene.tree.nodes if node.authored and has_fluid(node)}
    everywhere = physics_scene if physics_scene in fluids else None
    for body in scene.robots.rows:
        if body.prototype or not ((fluids or has_own_forces(body)) and body.is_dynamic()):
            continue
        above = next((node for node in body.lineage() if node in fluids), None)
        fluid = (above or everywhere) if body[attributes.FEELS_FLUID] else None
        if fluid or has_own_forces(body):
            scope = above or (body.parent if has_own_forces(body) else None)
            yield _Element([body], partial(add_passive_forces, body=body, fluid=fluid), scope)


def _named(tree: Tree, node: Node) -> list[Node]:
    """The prims that its relationships name, as far as they exist."""
    paths = (path for value in node.authored.values() if type(value) is list for path in value)
    return [tree.by_path[path] for path in paths if path in tree.by_path]


def _bodies(tree: Tree, prims: Iterable[Node]) -> list[Node]:
    """Those that carry the prims, or that they join, or that the tendons and actuators among them act on."""
    seen = dict.fromkeys(prims)
    waiting, bodies = list(seen), []
    for node in waiting:
        if node.type in _TYPES or is_joint(node):
            new = [each for each in _named(tree, node) if each not in seen]
            seen |= dict.fromkeys(new)
            waiting += new
        elif node.body:
            bodies.append(node.body)
    return bodies


def _above(nodes: Sequence[Node]) -> Node:
    first, last = min(node.row for node in nodes), max(node.row for node in nodes)
    return next(each for each in nodes[0].lineage() if each.row <= first and last < each.end)
