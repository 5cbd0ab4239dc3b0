"""What objects and articulations have in common: tensors by arena."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from ovphysx import TensorBinding, TensorType
from ovphysx.lab.arenas import Arenas, Array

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

    def __init__(self, uid: str, arenas: Callable[[str], Arenas], paths: Sequence[str], is_group: bool = False) -> None:
        self.uid = uid
        self._current_arenas, self._paths, self._is_group = arenas, list(paths), is_group
        self._bound: tuple[Arenas, dict[TensorType, TensorBinding]] | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.uid!r}>"

    def binding(self, tensor_type: TensorType) -> TensorBinding:
        """Return this asset's `TensorBinding` of any type, with rows arena by arena and poses in the world frame."""
        arenas = self._arenas
        if self._bound is None or self._bound[0] is not arenas:
            self._bound = arenas, {}
        kept = self._bound[1].get(tensor_type)
        if kept is None or kept._source is None:  # the caller may have destroyed it, as a `with` block does
            self._bound[1][tensor_type] = arenas.bind(self._paths, tensor_type)
        return self._bound[1][tensor_type]

    @property
    def _arenas(self) -> Arenas:
        return self._current_arenas(self.uid)

    def _shape(self, binding: TensorBinding) -> tuple[int, ...]:
        return (self._arenas.count, len(self._paths), *binding.shape[1:]) if self._is_group else binding.shape

    @on_device
    def _get(self, tensor_type: TensorType) -> Array:
        binding = self.binding(tensor_type)
        return binding.read().reshape(self._shape(binding))

    @on_device
    def _set(self, tensor_type: TensorType, values: Any, env_ids: Any, name: str) -> None:
        self._write(tensor_type, *self._arenas.broadcast(values, self._shape(self.binding(tensor_type)), env_ids, name))

    def _write(self, tensor_type: TensorType, values: Array, mask: Array | None) -> None:
        binding = self.binding(tensor_type)
        rows = mask.repeat(len(self._paths)) if mask is not None and self._is_group else mask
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
