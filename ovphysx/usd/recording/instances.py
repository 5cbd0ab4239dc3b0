"""Writes the motion of point instances into their instancers' arrays."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from pxr import Usd, UsdGeom, Vt
from scipy.spatial.transform import Rotation

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices
from ovphysx.geometry.poses import nearest_rotations
from ovphysx.usd.stage.instancers import read_orientations, warn_of_lost_motion
from ovphysx.usd.stage.tree import Node, Tree

# The simulation read these only at the start. With time samples, viewers would also extrapolate between frames.
_HELD_ARRAYS = ("protoIndices", "ids", "scales", "velocities", "angularVelocities", "accelerations")


class Instancer(NamedTuple):
    positions: Floats  # of all its instances, as loaded
    orientations: Floats
    instances: Indices  # those that hold a body
    bodies: Indices  # the row of the body that each follows
    loaded_poses: Floats  # of those bodies, in the node's own stage
    loaded_matrix: Floats  # of the node

    def write_motion(self, prim: Usd.Prim, frames: Iterable[tuple[float, Floats]]) -> Iterator[int]:
        """Moves the instances of `prim`, a copy of the node, with their bodies. Yields each frame's number of poses."""
        points = UsdGeom.PointInstancer(prim)
        positions, orientations = self.positions.copy(), self.orientations.copy()

        # In the frames of their bodies, instances stand still.
        start, matrix = self.loaded_poses, self.loaded_matrix
        to_body = Rotation.from_quat(start[:, 3:]).inv()
        arms = to_body.apply(_transformed(matrix, positions[self.instances]) - start[:, :3])
        turns = to_body * _rotation_of(matrix) * Rotation.from_quat(orientations[self.instances])
        pose = start
        for time, frame in frames:
            pose = np.where(np.isfinite(frame).all(axis=1, keepdims=True), frame, pose)
            turn, matrix = Rotation.from_quat(pose[:, 3:]), _to_world(prim, time)
            positions[self.instances] = _transformed(
                np.linalg.pinv(matrix).astype(float), pose[:, :3] + turn.apply(arms)
            )
            orientations[self.instances] = (_rotation_of(matrix).inv() * turn * turns).as_quat()
            points.GetPositionsAttr().Set(Vt.Vec3fArray.FromNumpy(positions), time)
            points.GetOrientationsfAttr().Set(Vt.QuatfArray.FromNumpy(orientations), time)
            yield len(positions)


def hold_arrays(node: Node, copy: Usd.Prim) -> None:
    """Leaves the copy of an instancer without any motion of its own."""
    for name in _HELD_ARRAYS:
        if (value := node.value(name)) is not None:
            copy.GetAttribute(name).Clear()
            copy.GetAttribute(name).Set(value)
    for name in ("positions", "orientations", "orientationsf", "extent"):
        copy.GetAttribute(name).Block()


def find_instancers(tree: Tree, bodies: Mapping[str, int], loaded_poses: Mapping[str, Floats]) -> dict[Node, Instancer]:
    """Returns the instancers that hold any of `bodies`, and warns of motion that their arrays cannot express."""
    text = np.dtypes.StringDType()
    body_paths, body_rows = np.array(list(bodies), text), np.array(list(bodies.values()), np.intp)
    prims, bracket, rest = np.strings.partition(body_paths, np.array("[", text))
    rows = np.flatnonzero(bracket != "")
    numbers = np.strings.partition(rest[rows], np.array("]", text))[0].astype(np.intp)
    instancers = {}
    for path in np.unique(prims[rows]).tolist():
        own = np.flatnonzero(prims[rows] == path)
        instances, leaders = np.unique(numbers[own], return_index=True)
        node, followed = tree.by_path[path], rows[own[leaders]]
        poses = np.array([loaded_poses[body] for body in body_paths[followed]])
        matrix = _to_world(node.prim, tree.time)
        positions = node.vectors("positions")
        orientations = read_orientations(node, len(positions))
        instancers[node] = Instancer(positions, orientations, instances, body_rows[followed], poses, matrix)
        warn_of_lost_motion(node, matrix, len(own) - len(instances), "in the recording")
    return instancers


def _to_world(prim: Usd.Prim, time: float | Usd.TimeCode) -> Floats:
    """Returns a prim's transform to the world, for row vectors."""
    return np.array(UsdGeom.Xformable(prim).ComputeLocalToWorldTransform(time))


def _transformed(matrix: Floats, points: Floats) -> Floats:
    return np.asarray(points @ matrix[:3, :3] + matrix[3, :3])


def _rotation_of(matrix: Floats) -> Rotation:
    return Rotation.from_matrix(nearest_rotations(matrix[:3, :3].T))
