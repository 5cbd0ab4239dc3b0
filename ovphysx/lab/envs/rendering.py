"""The camera of `render_mode="rgb_array"`."""

from dataclasses import dataclass

import numpy as np

from ovphysx.geometry import poses
from ovphysx.lab.arenas import Arenas, Array
from ovphysx.lab.asset import Asset
from ovphysx.lab.registry import Registry
from ovphysx.lab.sensors.cameras import Camera, CameraCfg

_DIRECTION = np.array([0.6, -0.7, 0.4])  # from what is seen to the camera
_LEAST_RADIUS, _DISTANCE = 0.2, 4.0  # m, and in radii of the scene


class _Follower(Camera):
    """Moves with its parent without turning, so that the horizon stays level."""

    def _body_pose(self, arenas: Arenas) -> Array:
        pose = super()._body_pose(arenas)
        pose[:, 3:6], pose[:, 6] = 0, 1
        return pose


@dataclass(frozen=True, kw_only=True)
class _FollowerCfg(CameraCfg):
    def _create(self, registry: Registry) -> Camera:
        return _Follower(self, registry)


def viewpoint(registry: Registry, uid: str, size: tuple[int, int]) -> CameraCfg:
    """A camera that follows the first body, from far enough to see all bodies as they were declared."""
    places = np.reshape([pose[:3] for _, pose in registry.bodies.values()] or [np.zeros(3)], (-1, 3))
    center = (places.min(0) + places.max(0)) / 2
    radius = max(float(np.linalg.norm(places - center, axis=1).max()), _LEAST_RADIUS)
    target = center - places[0]
    return _FollowerCfg(
        uid=uid,
        parent=next(iter(registry.bodies)) if registry.all(Asset) else None,
        offset_pos=poses.float3(target + _DISTANCE * radius * _DIRECTION),
        look_at=poses.float3(target),
        width=size[0],
        height=size[1],
        outputs=["color"],
    )
