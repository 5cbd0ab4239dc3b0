"""Reads keyframes, whose values come in MuJoCo's order: that of the bodies in the stage, and of each one's joints."""

from collections.abc import Iterator

import numpy as np

from ovphysx.geometry.poses import ZERO, Pose, float3
from ovphysx.tensors.flags import KeyKind
from ovphysx.usd.joints.prims import Joint
from ovphysx.usd.mechanisms.builder import Builder, Scene
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.tree import Node

KEYFRAME = "MjcKeyframe"


def bodies_below(scene: Scene, scope: Node) -> list[Node]:
    return [node for node in scene.tree.nodes[scope.row : scope.end] if node.body is node and not node.prototype]


def add_keyframe(builder: Builder, node: Node, scope: Node) -> None:
    """What the keyframe does not give stays as it was loaded."""
    bodies, to_own = bodies_below(builder.scene, scope), builder.to_own @ builder.scene.pose(scope)
    movers, mocaps = list(_movers(builder.scene, bodies)), [body for body in bodies if not body.is_dynamic()]
    sizes = [
        (7, 6) if isinstance(each, Node) else (4, 3) if each.is_ball() else (len(each.dofs),) * 2 for each in movers
    ]
    stateful = [number for number, own in enumerate(builder.rows["transmission"]) if own["dynamics"]]
    needed = {
        "qpos": sum(size for size, _ in sizes),
        "qvel": sum(size for _, size in sizes),
        "ctrl": len(builder.actuators),
        "act": len(stateful),
        "mpos": 3 * len(mocaps),
        "mquat": 4 * len(mocaps),
    }
    given = {name: node[attribute] for name, attribute in attributes.KEY_VALUES.items()}
    if wrong := [name for name, values in given.items() if values and len(values) != needed[name]]:
        fault = f"its mjc:{wrong[0]} has {len(given[wrong[0]])} values, and {scope.path} needs {needed[wrong[0]]}"
        return builder.scene.tree.warn(node, f"{fault}, so it is left out")
    values = {name: iter(each or [0.0] * needed[name]) for name, each in given.items()}
    number = len(builder.names["key"])
    builder.names["key"].append(node.display_name)

    def take(name: str, count: int) -> list[float]:
        return [next(values[name]) for _ in range(count)]

    def add(kind: KeyKind, item: int, *numbers: float) -> None:
        builder.add("key_value", name=number, kind=kind, item=item, values=np.pad(numbers, (0, 13 - len(numbers))))

    def add_body(body: Node, pose: Pose, velocity: list[float]) -> None:
        linear, spin = to_own.rotate(float3(velocity[:3])), pose.rotate(float3(velocity[3:]))
        add(KeyKind.BODY, builder.member(builder.scene.row_of(body)), *pose.row(), *linear, *spin)

    def loaded(body: Node) -> Pose:
        return builder.to_own @ Pose.of(builder.scene.bodies["pose"][builder.scene.row_of(body)].tolist())

    for mover, size in zip(movers, sizes, strict=True):
        positions, speeds = take("qpos", size[0]), take("qvel", size[1])
        if isinstance(mover, Node):
            add_body(mover, to_own @ _pose(positions[:3], positions[3:]) if given["qpos"] else loaded(mover), speeds)
            continue
        positions = list(_pose(ZERO, positions).rotation_vector()) if mover.is_ball() else positions
        for dof, position, speed in zip(mover.dofs.values(), positions, speeds, strict=False):
            add(KeyKind.FREEDOM, builder.joint_freedom(dof), position if given["qpos"] else dof.position, speed)
    for body in mocaps if given["mpos"] or given["mquat"] else ():
        pose, start = to_own @ _pose(take("mpos", 3), take("mquat", 4)), loaded(body)
        add_body(
            body,
            Pose((pose if given["mpos"] else start).position, (pose if given["mquat"] else start).rotation),
            6 * [0.0],
        )
    activations = dict(zip(stateful, values["act"], strict=True))
    for actuator, control in enumerate(values["ctrl"]):
        add(KeyKind.ACTUATOR, actuator, control, activations.get(actuator, 0.0))
    return None


def _movers(scene: Scene, bodies: list[Node]) -> Iterator[Node | Joint]:
    """Each joint that has coordinates, and each body that is on a free joint."""
    holding = {edge.child: edge.joints for topology in scene.robots.topologies for edge in topology.edges()}
    welded = {side.body for joint in scene.robots.general if not joint.is_excluded for side in joint.sides}
    for body in bodies:
        if body in holding:
            yield from (joint for joint in holding[body] if joint.dofs)
        elif body.is_dynamic() and body not in welded:
            yield body


def _pose(position: tuple[float, ...] | list[float], wxyz: list[float]) -> Pose:
    """As in MuJoCo, a quaternion of zeros is no rotation."""
    turn = np.roll(wxyz, -1) / np.linalg.norm(wxyz) if any(wxyz) else (0.0, 0.0, 0.0, 1.0)
    return Pose.of([*position, *map(float, turn)])
