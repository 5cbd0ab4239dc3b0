"""Writes small mechanisms as text, and works out what a description says of them."""

import numpy as np
from scipy.spatial.transform import Rotation

from ovphysx.tensors.flags import AxisKind, Coordinate
from tests.usd.authoring import BOTH, load, prim, xform

ROOT = "PhysicsArticulationRootAPI"


def link(name, translate=(0, 0, 0), *lines, schemas="", **transform):
    return prim("Cube", name, f"{BOTH} {schemas}", "double size = 0.2", xform(translate, **transform), *lines)


def joint(kind, name, body0, body1, *lines, at0=None, at1=None, turn0=None, turn1=None, axis=None, **values):
    """Bodies are siblings unless their paths are absolute. `values` are floats in the `physics` namespace."""
    authored = [f"float physics:{key} = {value}" for key, value in values.items()]
    for side, (body, position, turn) in enumerate([(body0, at0, turn0), (body1, at1, turn1)]):
        if body:
            authored.append(f"rel physics:body{side} = <{body if body.startswith('/') else '../' + body}>")
        if position is not None:
            authored.append(f"point3f physics:localPos{side} = {tuple(map(float, position))}")
        if turn is not None:
            authored.append(f"quatf physics:localRot{side} = {tuple(turn.as_quat(scalar_first=True).tolist())}")
    if axis:
        authored.append(f'token physics:axis = "{axis}"')
    return prim(f"Physics{kind}Joint", name, "", *authored, *lines)


def floats(values):
    return "\n".join(f"float {name} = {value}" for name, value in values.items())


def state(axis, position=0, velocity=0):
    return floats({f"state:{axis}:physics:position": position, f"state:{axis}:physics:velocity": velocity})


def limit(axis, low=1, high=-1):
    return floats({f"limit:{axis}:physics:low": low, f"limit:{axis}:physics:high": high})


def only(*free):
    """Locks the other axes of a D6."""
    return "\n".join(limit(axis) for axis in ("transX", "transY", "transZ", "rotX", "rotY", "rotZ") if axis not in free)


def robot(*lines):
    """The scene, and its one articulation."""
    scene = load(prim("Xform", "r", ROOT, *lines))
    (articulation,) = scene.articulations
    return scene, articulation


def hinge_dof(*lines, kind="Revolute", **values):
    """The one degree of freedom of a link on a joint to the world, and the warnings."""
    scene, articulation = robot(link("a"), joint(kind, "j", None, "a", *lines, **values))
    return articulation.dofs[0], scene.warnings


def matrix(position=(0, 0, 0), rotation=None):
    result = np.eye(4)
    result[:3, 3] = position
    if rotation is not None:
        result[:3, :3] = rotation.as_matrix()
    return result


def pose_matrix(pose):
    return matrix(pose[:3], Rotation.from_quat(pose[3:]))


def link_matrices(articulation, positions):
    """Forward kinematics, as the description's comments define it."""
    axes, frames, links = articulation.axes, [], {}
    moves = np.append(positions, 0)[axes["dof"], None] * axes["direction"]
    for row, axis in enumerate(axes):
        if row == 0:
            frame = pose_matrix(articulation.base_pose)
        else:
            frame = frames[axis["parent"]] @ matrix(axis["position"], Rotation.from_quat(axis["rotation"]))
        if axis["kind"] == AxisKind.SLIDE:
            frame = frame @ matrix(moves[row])
        elif axis["kind"] in (AxisKind.HINGE, AxisKind.BALL):
            vector = moves[row : row + (3 if axis["kind"] == AxisKind.BALL else 1)].sum(axis=0)
            frame = frame @ matrix(rotation=Rotation.from_rotvec(vector))
        frames.append(frame)
        links[axis["link"]] = frame @ matrix(axis["link_position"])
    return np.array([links[number] for number in range(len(articulation.links))])


def rows_of(scene, number=0):
    """The names of a general joint's locked coordinates, and its other rows by name."""
    first = scene.joints["row_count"][:number].sum()
    rows = scene.joint_rows[first : first + scene.joints["row_count"][number]]
    assert rows["locked"].tolist() == sorted(rows["locked"], reverse=True)
    names = [Coordinate(row["coordinate"]).name for row in rows]
    count = rows["locked"].sum()
    return " ".join(names[:count]), dict(zip(names[count:], rows[count:], strict=True))
