"""Reads equalities and soft limits, and the mimics and gears that no one articulation can enforce."""

from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.flags import RowKind
from ovphysx.usd.joints.prims import Joint, Mimic
from ovphysx.usd.mechanisms.builder import RIGID, Builder, Scene, Values, softness
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.tree import Node

EQUALITY = "OvphysxEquality"


def _limit_law(node: Node) -> Values:
    soft = softness(node, attributes.LIMIT_SOFTNESS, node[attributes.INVERSE_WEIGHT])
    return soft | {"margin": node[attributes.MJC_MARGIN]}


def soften_axis(scene: Scene, joint: Joint) -> None:
    """Leaves a soft limit to its articulation. That is faster than a row, but needs a weight and keeps no force."""
    robot, axis = scene.dofs[next(iter(joint.dofs.values()))]
    for name, value in _limit_law(joint.node).items():
        robot.axes[name][axis] = value


def add_soft_limit(builder: Builder, joint: Joint) -> None:
    length, freedom = builder.coordinate(joint), builder.joint_freedom(*joint.dofs.values())
    builder.limits[joint.node] = builder.row(RowKind.JOINT_LIMIT, length, item=freedom, **_limit_law(joint.node))


def add_mimic(builder: Builder, mimic: Mimic) -> None:
    length = builder.joint_length({mimic.follower: 1.0, mimic.leader: -mimic.ratio}, offset=-mimic.offset)
    builder.row(RowKind.EQUALITY, length, item=-1, **RIGID)


def add_connection(builder: Builder, joint: Joint) -> None:
    """A weld's error in rotation is half the angle, as the vector part of a quaternion is."""
    node = joint.node
    base, site = (builder.site_at(body, frame) for body, frame in zip(joint.bodies, joint.frames, strict=True))
    lengths = builder.frame_lengths(site, base, 0.0 if joint.dofs else node[attributes.TORQUE_SCALE] / 2)
    item, weights = _add_equality(builder, node, node[attributes.JOINT_ENABLED]), node[attributes.EQUALITY_WEIGHTS]
    group = {"first_of_group": len(builder.rows["mechanism_row"]), "group_size": len(lengths)}
    for place, length in enumerate(lengths):
        builder.row(
            RowKind.EQUALITY,
            length,
            **item,
            **group,
            **softness(node, attributes.EQUALITY_SOFTNESS, weights[place // 3]),
        )


def add_coupling(builder: Builder, node: Node) -> None:
    """One joint or tendon as a polynomial of another. Unless the prim names its follower, it is that joint."""
    scene = builder.scene

    def length_of(target: Node) -> int:
        if target in builder.lengths:
            return builder.lengths[target]
        if len(scene.in_trees(joint := scene.joints.get(target.path))) != 1 or not joint:
            raise PhysXValueError(
                f"{node.path}: its equality is on {target.path}, which is no tendon and no joint in a tree"
            )
        return builder.coordinate(joint)

    (follower, *_), leaders = scene.targets(node, attributes.FOLLOWER) or [node], scene.targets(node, attributes.TARGET)
    polynomial, is_active = [node[each] for each in attributes.POLYNOMIAL], node[attributes.EQUALITY_ACTIVE]
    for mimic in (each for each in scene.joints[node.path].mimics if each.is_soft) if follower is node else ():
        leaders, polynomial[:2] = [mimic.joint.node], (mimic.offset, mimic.ratio)
    if follower is node and not leaders and (leaders := scene.targets(node, attributes.NEWTON_LEADER)):
        return  # a mimic that is switched off, or that locks it
    builder.row(
        RowKind.EQUALITY,
        length_of(follower),
        other_length=length_of(leaders[0]) if leaders else -1,
        polynomial=polynomial,
        **_add_equality(builder, node, is_active),
        **softness(node, attributes.EQUALITY_SOFTNESS, node[attributes.EQUALITY_WEIGHTS][0]),
    )


def _add_equality(builder: Builder, node: Node, is_active: bool) -> dict[str, int]:
    builder.names["equality"].append(node[attributes.EQUALITY_NAME] or node.display_name)
    builder.rows["equality_active"].append(is_active)
    return {"item": len(builder.rows["equality_active"]) - 1, "starts_active": is_active}
