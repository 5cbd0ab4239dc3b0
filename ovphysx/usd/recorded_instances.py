"""Writes the motion of point instances into their instancers' arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pxr import Usd, UsdGeom, Vt
from scipy.spatial.transform import Rotation

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices
from ovphysx.tensors.errors import warn
from ovphysx.usd.tree import Node, Tree

_EVEN_SCALE = 1e-3  # how far an instancer's factors may differ, as a share of the greatest
# The simulation read these once. Left with samples, they would also carry an instance on between two frames.
_HELD_ARRAYS = ("protoIndices", "ids", "scales", "velocities", "angularVelocities", "accelerations")


class Instancer(NamedTuple):
    node: Node
    instances: Indices  # those that hold a body
    bodies: Indices  # the row of the body that each follows

    def write_motion(self, stage: Usd.Stage, times: Sequence[float], poses: NDArray[np.float32]) -> None:
        """Gives each instance the rigid motion that its body has made since the first of `poses`."""
        prim = stage.GetPrimAtPath(self.node.path)
        points = UsdGeom.PointInstancer(prim)
        positions, orientations = self._loaded_arrays()
        for name in _HELD_ARRAYS:
            if (value := self.node.value(name)) is not None:
                prim.GetAttribute(name).Clear()
                prim.GetAttribute(name).Set(value)
        for name in ("positions", "orientations", "orientationsf", "extent"):
            prim.GetAttribute(name).Block()

        # In the frames of their bodies, instances stand still.
        start, matrix = poses[0, self.bodies], _to_world(self.node.prim, times[0])
        to_body = Rotation.from_quat(start[:, 3:]).inv()
        arms = to_body.apply(_transformed(matrix, positions[self.instances]) - start[:, :3])
        turns = to_body * _rotation_of(matrix) * Rotation.from_quat(orientations[self.instances])
        for time, frame in zip(times, poses, strict=True):
            pose, matrix = frame[self.bodies], _to_world(prim, time)
            turn = Rotation.from_quat(pose[:, 3:])
            positions[self.instances] = _transformed(
                np.linalg.pinv(matrix).astype(float), pose[:, :3] + turn.apply(arms)
            )
            orientations[self.instances] = (_rotation_of(matrix).inv() * turn * turns).as_quat()
            points.GetPositionsAttr().Set(Vt.Vec3fArray.FromNumpy(positions), time)
            points.GetOrientationsfAttr().Set(Vt.QuatfArray.FromNumpy(orientations), time)

    def _loaded_arrays(self) -> tuple[Floats, Floats]:
        positions = self.node.vectors("positions").copy()
        authored = self.node.vectors("orientationsf" if self.node.value("orientationsf") else "orientations", 4)
        return positions, authored.copy() if len(authored) else np.tile([0.0, 0.0, 0.0, 1.0], (len(positions), 1))


def find_instancers(tree: Tree, body_paths: NDArray[Any]) -> list[Instancer]:
    """Those that hold bodies. Warns of motion that their arrays cannot express."""
    text = np.dtypes.StringDType()
    prims, bracket, rest = np.strings.partition(body_paths.astype(text), np.array("[", text))
    rows = np.flatnonzero(bracket != "")
    numbers = np.strings.partition(rest[rows], np.array("]", text))[0].astype(np.intp)
    instancers = []
    for path in np.unique(prims[rows]).tolist():
        own = np.flatnonzero(prims[rows] == path)
        instances, leaders = np.unique(numbers[own], return_index=True)
        instancers.append(Instancer(tree.by_path[path], instances, rows[own[leaders]]))
        if len(instances) < len(own):
            warn(f"{path}: an instance has only one pose, so in the recording all its bodies move with its first")
        factors = np.linalg.svdvals(_to_world(tree.by_path[path].prim, tree.time)[:3, :3])
        if np.ptp(factors) > _EVEN_SCALE * factors.max():
            warn(f"{path}: is scaled unevenly, so in the recording its instances change shape as they turn")
    return instancers


def _to_world(prim: Usd.Prim, time: float | Usd.TimeCode) -> Floats:
    """For row vectors."""
    return np.array(UsdGeom.Xformable(prim).ComputeLocalToWorldTransform(time))


def _transformed(matrix: Floats, points: Floats) -> Floats:
    return np.asarray(points @ matrix[:3, :3] + matrix[3, :3])


def _rotation_of(matrix: Floats) -> Rotation:
    """A mirror is a rotation times -1, and that factor commutes with every turn."""
    left, _, right = np.linalg.svd(matrix[:3, :3].T)
    return Rotation.from_matrix(left @ right * np.linalg.det(left @ right))
