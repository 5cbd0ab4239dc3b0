"""What objects and articulations have in common: tensors by arena."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from ovphysx import TensorBinding, TensorType
from ovphysx.geometry import poses as pose_math
from ovphysx.lab.arenas import Arenas, Array
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.transfers import read_rows
from ovphysx.usd.authoring.frames import Frame

_Asset = TypeVar("_Asset", bound="Asset")
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def on_device(
    method: Callable[Concatenate[_Asset, _Arguments], _Result],
) -> Callable[Concatenate[_Asset, _Arguments], _Result]:
    """Puts a method's array operations on the simulation's device and stream, whichever are current."""

    @wraps(method)
    def call(asset: _Asset, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        with asset._arenas.active():
            return method(asset, *args, **kwargs)

    return call


class Asset:
    """B is the number of arenas. Poses are relative to the arena, and results are new arrays on the device.

    A setter takes any tensor that broadcasts. Its `env_ids` is a bool mask, with values for all arenas, or indices,
    with values for those.
    """

    def __init__(
        self,
        uid: str,
        arenas: Callable[[str], Arenas],
        paths: Sequence[str],
        sites: Mapping[str, Frame],
        frames: Mapping[str, Frame],
        is_group: bool = False,
    ) -> None:
        self.uid = uid
        self._current_arenas, self._paths, self._is_group = arenas, list(paths), is_group
        self._sites, self._frames = sites, frames
        self._kept: tuple[Arenas, dict[object, Any]] | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.uid!r}>"

    def binding(self, tensor_type: TensorType) -> TensorBinding:
        """Return this asset's `TensorBinding` of any type, with rows arena by arena and poses in the world frame."""
        return self._binding(tensor_type, self._paths)

    @property
    def site_names(self) -> list[str]:
        """The names of the S sites of its file."""
        return list(self._sites)

    def get_site_pose(self, site: str | None = None) -> Array:
        """Return the [B, S, 7] poses of all sites, or the [B, 7] pose of one."""
        return self._frame_poses(*self._sites.values()) if site is None else self._frame_poses(self._site(site))[:, 0]

    def get_site_velocity(self, site: str | None = None) -> Array:
        """Return the [B, S, 6] or [B, 6] velocities at the sites: linear, then angular, in the arena's axes."""
        if site is None:
            return self._frame_velocities(*self._sites.values())
        return self._frame_velocities(self._site(site))[:, 0]

    @property
    def _arenas(self) -> Arenas:
        return self._current_arenas(self.uid)

    @property
    def _cache(self) -> dict[object, Any]:
        """Bindings and arrays on the device, which last as long as the prepared scene."""
        arenas = self._arenas
        if self._kept is None or self._kept[0] is not arenas:
            self._kept = arenas, {}
        return self._kept[1]

    def _binding(self, tensor_type: TensorType, paths: Sequence[str]) -> TensorBinding:
        cache, key = self._cache, (tensor_type, *paths)
        kept: TensorBinding | None = cache.get(key)
        if kept is None or kept._source is None:  # the caller may have destroyed it, as a `with` block does
            kept = cache[key] = self._arenas.bind(paths, tensor_type)
        return kept

    def _site(self, name: str) -> Frame:
        if not isinstance(name, str) or not (frame := self._sites.get(name) or self._frames.get(name)):
            raise PhysXValueError(f"{self.uid} has no site {name!r}: it has {', '.join(self._sites) or 'none'}")
        return frame

    def _of_carriers(self, tensor_type: TensorType, frames: Sequence[Frame]) -> Array:
        """Return [B, F, n]: a tensor of the body that carries each frame. The arena is a body at rest."""
        arenas, is_pose = self._arenas, tensor_type is not TensorType.RIGID_BODY_VELOCITY
        carriers = tuple(frame.body for frame in frames)
        paths = [path for path in dict.fromkeys(carriers) if path]
        if carriers not in self._cache:
            rows = {path: row for row, path in enumerate([*paths, None])}
            self._cache[carriers] = arenas.xp.asarray(np.array([rows[path] for path in carriers], np.int64))
        values = arenas.xp.zeros((arenas.count, len(paths) + 1, 7 if is_pose else 6), np.float32)
        values[..., 6:] = 1
        if paths:
            values[:, :-1] = self._binding(tensor_type, paths).read().reshape(arenas.count, len(paths), -1)
        if tensor_type is TensorType.RIGID_BODY_POSE:
            self._offset_by_origins(values[:, :-1], -1)
        return values[:, self._cache[carriers]]

    def _local_poses(self, frames: Sequence[Frame]) -> Array:
        local = np.reshape([frame.pose for frame in frames], (-1, 7))
        if (key := local.tobytes()) not in self._cache:
            self._cache[key] = self._arenas.floats(local)
        return self._cache[key]

    @on_device
    def _frame_poses(self, *frames: Frame) -> Array:
        bodies = self._of_carriers(TensorType.RIGID_BODY_POSE, frames)
        return pose_math.compose(bodies, self._local_poses(frames), self._arenas.xp)

    @on_device
    def _frame_velocities(self, *frames: Frame) -> Array:
        """v + omega x r, with v at the centre of mass and r from there."""
        kinds = TensorType.RIGID_BODY_POSE, TensorType.RIGID_BODY_COM_POSE, TensorType.RIGID_BODY_VELOCITY
        xp, (bodies, centers, velocities) = self._arenas.xp, (self._of_carriers(kind, frames) for kind in kinds)
        levers = pose_math.rotate(bodies[..., 3:], self._local_poses(frames)[:, :3] - centers[..., :3], xp)
        velocities[..., :3] += xp.cross(velocities[..., 3:], levers)
        return velocities

    def _shape(self, binding: TensorBinding) -> tuple[int, ...]:
        return (self._arenas.count, len(self._paths), *binding.shape[1:]) if self._is_group else binding.shape

    @on_device
    def _get(self, tensor_type: TensorType) -> Array:
        binding = self.binding(tensor_type)
        return binding.read().reshape(self._shape(binding))

    @on_device
    def _set(self, tensor_type: TensorType, values: Any, env_ids: Any, name: str) -> None:
        shape = self._shape(self.binding(tensor_type))
        self._write(tensor_type, *self._arenas.broadcast(values, shape, env_ids, name, is_padded=False))

    def _get_rows(self, tensor_type: TensorType, env_ids: Array) -> Array:
        """Of a stored tensor: the listed arenas' rows on the CPU, and all for a mask on a GPU."""
        if self._arenas.xp is not np:
            return self._get(tensor_type)
        if len(self._paths) > 1 or self._is_group:
            return self._get(tensor_type)[env_ids]
        return read_rows(self.binding(tensor_type), env_ids)

    def _write(self, tensor_type: TensorType, values: Array, mask: Array | None) -> None:
        binding = self.binding(tensor_type)
        rows = mask.repeat(len(self._paths)) if mask is not None and len(self._paths) > 1 else mask
        binding.write(values.reshape(binding.shape), mask=rows)

    @on_device
    def _offset_by_origins(self, poses: Array, sign: int) -> Array:
        """Add or subtract the arenas' origins, in place."""
        if (arenas := self._arenas).has_offsets:
            poses[..., :3] += sign * arenas.origins.reshape(-1, *(poses.ndim - 2) * (1,), 3)
        return poses

    @on_device
    def _set_pose(self, tensor_type: TensorType, pose: Any, env_ids: Any) -> None:
        values, mask = self._arenas.broadcast(pose, self._shape(self.binding(tensor_type)), env_ids, "pose")
        self._write(tensor_type, self._offset_by_origins(values, 1), mask)

    @on_device
    def _set_masses(self, mass_type: TensorType, inertia_type: TensorType, mass: Any, env_ids: Any) -> None:
        old = self._get(mass_type)
        new, mask = self._arenas.broadcast(mass, old.shape, env_ids, "mass")
        inertia = self._get(inertia_type) * (new / old)[..., None]
        self._write(mass_type, new, mask)
        self._write(inertia_type, inertia, mask)

    @on_device
    def _set_friction(self, tensor_type: TensorType, friction: Any, env_ids: Any) -> None:
        materials = self._get(tensor_type)
        values, mask = self._arenas.broadcast(friction, materials.shape[:-2], env_ids, "friction")
        materials[..., :2] = values[..., None, None]
        self._write(tensor_type, materials, mask)
