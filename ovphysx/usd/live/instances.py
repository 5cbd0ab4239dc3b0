"""Writes the state of point instances into their instancer's arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pxr import Sdf, Vt

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices, Mask
from ovphysx.geometry.poses import matrices_of, nearest_rotations, quaternions_of
from ovphysx.usd.live.overrides import Override, Overrides
from ovphysx.usd.live.transforms import Spaces, rigid_frames, rigid_matrices
from ovphysx.usd.stage.frames import Frames
from ovphysx.usd.stage.instancers import read_orientations, warn_of_lost_motion
from ovphysx.usd.stage.tree import Node, Tree

_Types = Sdf.ValueTypeNames
# Each with the part of the state that it holds. `orientations` has only half precision, but older readers need it.
_ARRAYS = {
    "positions": ("position", _Types.Point3fArray, Vt.Vec3fArray, np.float32),
    "orientationsf": ("rotation", _Types.QuatfArray, Vt.QuatfArray, np.float32),
    "orientations": ("rotation", _Types.QuathArray, Vt.QuathArray, np.float16),
    "velocities": ("linear", _Types.Vector3fArray, Vt.Vec3fArray, np.float32),
    "angularVelocities": ("angular", _Types.Vector3fArray, Vt.Vec3fArray, np.float32),
}


class Instances:
    """Moves each point instance with its body. Instances without a body stay as they are."""

    def __init__(
        self,
        tree: Tree,
        node: Node,
        members: Mapping[str, tuple[int, int]],
        rows: Mapping[Node, int],
        frames: Frames,
        overrides: Overrides,
    ) -> None:
        """`members` has the row and the frame of each body in it, by path."""
        numbers = [int(path[len(node.path) + 1 :].partition("]")[0]) for path in members]
        self._numbers, leaders = np.unique(numbers, return_index=True)
        self._rows, frame = np.array(list(members.values()), np.intp)[leaders].T
        self._space = Spaces(tree, [node], rows, frames)
        warn_of_lost_motion(node, self._space.authored[0], len(members) - len(leaders), "on the stage")

        positions = node.vectors("positions")
        self._values = {"position": positions.copy(), "rotation": read_orientations(node, len(positions))}
        for part, name in (("linear", "velocities"), ("angular", "angularVelocities")):
            self._values[part] = authored.copy() if len(authored := node.vectors(name)) else np.zeros_like(positions)

        # In the frames of their bodies, instances stand still.
        to_body, to_world = np.linalg.inv(rigid_frames(frames, frame)), self._space.authored[0]
        origins = np.column_stack([positions[self._numbers], np.ones(len(leaders))]) @ to_world.T
        self._origins = to_body @ origins[:, :, None]
        self._turns = (
            to_body[:, :3, :3]
            @ nearest_rotations(to_world[:3, :3])
            @ matrices_of(self._values["rotation"][self._numbers])
        )

        def related(part: str) -> list[str]:
            return ["protoIndices", *(name for name, (other, *_) in _ARRAYS.items() if other == part)]

        self.overrides = [
            overrides.claim(node.prim, name, kind, related(of)) for name, (of, kind, *_) in _ARRAYS.items()
        ]

    def write(self, poses: Floats, velocities: Floats, changed: Mask) -> None:
        if not (changed[self._rows].any() or np.append(changed, False)[self._space.parent_bodies[0]]):
            return
        from_world, bodies = self._space.from_world(poses)[0], rigid_matrices(poses[self._rows])
        back, twists = nearest_rotations(from_world[:3, :3]), velocities[self._rows]
        self._values["position"][self._numbers] = (from_world @ bodies @ self._origins)[:, :3, 0]
        self._values["rotation"][self._numbers] = quaternions_of(back @ bodies[:, :3, :3] @ self._turns)
        self._values["linear"][self._numbers] = twists[:, :3] @ from_world[:3, :3].T
        self._values["angular"][self._numbers] = np.degrees(twists[:, 3:] @ back.T)
        for override, (part, _, array, precision) in zip(self.overrides, _ARRAYS.values(), strict=True):
            override.set(array.FromNumpy(self._values[part].astype(precision)))


def echoes(override: Override, value: Any) -> tuple[str, Indices] | None:
    """For an instancer's array that a user has rewritten, returns its part of the state and the unchanged rows."""
    if override.name not in _ARRAYS or not (override.written and value):
        return None
    count = min(len(value), len(override.written))
    is_ours = (np.asarray(value)[:count] == np.asarray(override.written)[:count]).all(axis=1)
    return _ARRAYS[override.name][0], np.flatnonzero(is_ours)
