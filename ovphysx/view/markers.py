"""Debug markers and gizmos. Both are in the frame of the tensors, and are drawn with one world."""

from typing import Any

import numpy as np

from ovphysx import arguments
from ovphysx.description import Floats
from ovphysx.geometry.poses import IDENTITY
from ovphysx.geometry.round import Round
from ovphysx.geometry.skins import round_skin
from ovphysx.tensors import foreign
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.storage import Memory


class Markers:
    """Spheres that are drawn over the scene. Make them with `Viewer.add_markers`."""

    def __init__(self, scene: Any, name: str, memory: Memory, positions: Any, radius: float, color: Any) -> None:
        rgb, ball = arguments.vector(color, "color", memory), round_skin(Round(0, radius, radius, capped=True))
        if not ((rgb >= 0) & (rgb <= 1)).all():
            raise PhysXValueError(f"color must be three numbers from 0 to 1, not {rgb.tolist()}")
        self._memory = memory
        self._handle = scene.add_batched_meshes_simple(
            name,
            ball.points.astype(np.float32),
            ball.triangles.astype(np.uint32),
            *self._placed(positions),
            batched_colors=(255 * rgb).round().astype(np.uint8),
        )

    def move(self, positions: Any) -> None:
        """Move them to [N, 3] positions, given as any DLPack tensor or list. N may change."""
        self._handle.batched_wxyzs, self._handle.batched_positions = self._placed(positions)

    def remove(self) -> None:
        """Remove it from the view."""
        self._handle.remove()

    def _placed(self, positions: Any) -> tuple[Any, Any]:
        points = np.array(foreign.to_host(positions, self._memory, "positions"), np.float32)
        if points.ndim != 2 or points.shape[1] != 3:
            raise PhysXValueError(f"positions has shape {points.shape}, but must have shape (N, 3)")
        return np.tile(np.roll(IDENTITY[3:], 1).astype(np.float32), (len(points), 1)), points


class Gizmo:
    """Arrows and rings that the viewer's user drags. Make one with `Viewer.add_gizmo`."""

    def __init__(self, scene: Any, name: str, memory: Memory, pose: Any, size: float) -> None:
        self._memory = memory
        position, wxyz = self._placed(pose)
        self._handle = scene.add_transform_controls(name, size, depth_test=False, position=position, wxyz=wxyz)

    @property
    def pose(self) -> Floats:
        """Its position and xyzw quaternion, as [7] on the host. It can be set too."""
        return np.concatenate([self._handle.position, np.roll(self._handle.wxyz, -1)])

    @pose.setter
    def pose(self, pose: Any) -> None:
        self._handle.position, self._handle.wxyz = self._placed(pose)

    def remove(self) -> None:
        """Remove it from the view."""
        self._handle.remove()

    def _placed(self, pose: Any) -> tuple[Floats, Floats]:
        given = arguments.vector(pose, "pose", self._memory, 7)
        return given[:3], np.roll(arguments.unit_vector(given[3:], "pose's rotation", self._memory, 4), 1)
