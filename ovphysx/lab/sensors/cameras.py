"""Pinhole cameras, which cast a ray for each pixel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from ovphysx import arguments
from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.geometry.poses import Vector
from ovphysx.lab.arenas import Arenas, Array
from ovphysx.lab.registry import Registry
from ovphysx.lab.sensors.sensor import MountedCfg, MountedSensor, SensorT
from ovphysx.rendering.renderer import SKY, Lens
from ovphysx.tensors.errors import PhysXValueError

Output = Literal["color", "depth", "normals", "segmentation"]
_DEFAULT_FOV = math.pi / 3
_MOST_SAMPLES, _FARTHEST = 8, 1e30


@dataclass(frozen=True, kw_only=True)
class PinholeCfg(MountedCfg[SensorT]):
    width: int = 128
    height: int = 128
    outputs: Sequence[Output] = ("color", "depth")
    """The images to render. The others are not computed."""
    look_at: Vector | None = None
    """A point in the parent's frame to aim at with a level horizon, in place of `offset_rot`."""
    fov: float | None = None
    """The horizontal field of view in radians, with square pixels. By default 60 degrees."""
    intrinsics: tuple[float, float, float, float] | None = None
    """fx, fy, cx and cy in pixels, in place of `fov`. The centre of the top left pixel is (0, 0), as in OpenCV."""
    max_distance: float = 100.0
    """The far limit along each ray, in metres."""
    background: Vector = SKY
    """The colour where nothing is hit."""
    shadows: bool = True
    antialiasing: int = 1
    """From 1 to 8. A pixel's colour is the mean of this many by this many rays. Other images keep its central ray."""
    colliders_only: bool = False
    """Show what the physics sees, in place of the visual shapes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        name = type(self).__name__
        arguments.fields(self, arguments.count, "width", "height", least=1)
        arguments.fields(self, arguments.count, "antialiasing", least=1, limit=_MOST_SAMPLES + 1)
        arguments.fields(self, arguments.flag, "shadows", "colliders_only")
        arguments.fields(self, arguments.positive, "max_distance")
        arguments.fields(self, arguments.numbers, "background", least=0, most=1, length=3)
        arguments.fields(self, arguments.instance, "outputs", of=list | tuple, text='a list such as ["depth"]')
        if unknown := [output for output in self.outputs if output not in get_args(Output)]:
            raise PhysXValueError(f"{name}.outputs may hold {', '.join(get_args(Output))}, but not {unknown[0]!r}")
        arguments.fields(self, arguments.positive, "fov")
        if self.fov is not None and self.fov >= math.pi:
            raise PhysXValueError(f"{name}.fov must be less than pi, as it is in radians, not {self.fov!r}")
        if self.intrinsics is not None:
            arguments.fields(self, arguments.numbers, "intrinsics", length=4)
            if self.fov is not None:
                raise PhysXValueError(f"{name} takes fov or intrinsics, not both")
            if min(self.intrinsics[:2]) <= 0:
                raise PhysXValueError(f"{name}.intrinsics must have fx and fy above 0, not {self.intrinsics!r}")
        if self.look_at is not None:
            arguments.fields(self, arguments.numbers, "look_at", length=3)
            if np.any(self.offset_rot[:3]):
                raise PhysXValueError(f"{name} takes look_at or offset_rot, not both")
            if np.array_equal(self.look_at, self.offset_pos):
                raise PhysXValueError(f"{name}.look_at must differ from offset_pos")

    def _offset(self) -> Floats:
        if self.look_at is None:
            return super()._offset()
        return np.array([*self.offset_pos, *poses.aimed_along(np.subtract(self.look_at, self.offset_pos))])

    def _intrinsics(self) -> tuple[float, float, float, float]:
        focal = self.width / 2 / math.tan((self.fov or _DEFAULT_FOV) / 2)
        centred = focal, focal, (self.width - 1) / 2, (self.height - 1) / 2
        fx, fy, cx, cy = map(float, centred if self.intrinsics is None else self.intrinsics)
        return fx, fy, cx, cy

    def _lens(self) -> Lens:
        size, far = (int(self.width), int(self.height)), float(min(self.max_distance, _FARTHEST))
        return Lens(*size, self._intrinsics(), far, self.background, int(self.antialiasing), self.shadows)


class CameraReading(NamedTuple):
    """Images of H rows, top first, and W columns in each of B arenas. An image not in `outputs` is None."""

    pose: Array
    """[B, 7]: the camera's position and xyzw quaternion in its arena. It looks along X, and Z is up in the image."""
    color: Array = None
    """[B, H, W, 3] uint8: red, green and blue."""
    depth: Array = None
    """[B, H, W]: metres along the optical axis, and inf where nothing is hit."""
    normals: Array = None
    """[B, H, W, 3]: unit vectors along the arena's axes, and zero where nothing is hit."""
    segmentation: Array = None
    """[B, H, W] int32: indices into the camera's `labels`, and 0 where nothing is hit."""


class StereoReading(NamedTuple):
    """Two views with parallel axes."""

    left: CameraReading
    right: CameraReading
    disparity: Array
    """[B, H, W]: how many pixels further left the right eye has each point of the left image; 0 where none is hit."""


class _Pinhole(MountedSensor):
    def __init__(self, cfg: PinholeCfg[Any], registry: Registry) -> None:
        super().__init__(cfg, registry)
        self.cfg = cfg
        self._mounts: Array = None
        cfg._lens().check_size(registry.arenas.count, cfg.uid)

    @property
    def intrinsics(self) -> tuple[float, float, float, float]:
        """fx, fy, cx and cy, in pixels. Column u and row v look along (1, (cx - u) / fx, (cy - v) / fy)."""
        return self.cfg._intrinsics()

    @property
    def labels(self) -> list[str]:
        """The "uid" or "uid/link" of each segmentation id, the same in all arenas and cameras. Id 0 is ""."""
        return self._registry.labels()

    def set_offset(
        self, position: Any = None, rotation: Any = None, *, look_at: Any = None, env_ids: Any = None
    ) -> None:
        """Mount it anew in each arena, as `offset_pos` [B, 3] and `offset_rot` [B, 4] or `look_at` [B, 3] do."""
        if rotation is not None and look_at is not None:
            raise PhysXValueError(f"{self.uid}: set_offset takes a rotation or look_at, not both")
        with self._reading() as arenas:
            xp, offsets = arenas.xp, self._offsets(arenas).copy()
            if position is not None:
                offsets[:, :3], _ = arenas.broadcast(position, (arenas.count, 3), env_ids, "position")
            if rotation is not None:
                offsets[:, 3:], _ = arenas.broadcast(rotation, (arenas.count, 4), env_ids, "rotation")
            if look_at is not None:
                targets, _ = arenas.broadcast(look_at, (arenas.count, 3), env_ids, "look_at")
                offsets[:, 3:] = poses.aimed_along(targets - offsets[:, :3], xp)
            if env_ids is not None:
                offsets = xp.where(arenas.mask(env_ids)[:, None], offsets, self._offsets(arenas))
            lengths = xp.sqrt((offsets[:, 3:] ** 2).sum(1, keepdims=True))
            if xp is np and not (np.isfinite(offsets).all() and lengths.all()):
                raise PhysXValueError(f"{self.uid}: an offset must be finite, and its rotation must not be zero")
            offsets[:, 3:] /= lengths
            self._offsets(arenas)[...] = offsets

    def _offsets(self, arenas: Arenas) -> Array:
        """[B, 7] in the parent's frame. They outlast a further `prepare`."""
        if self._mounts is None:
            self._mounts = arenas.floats(np.tile(self.cfg._offset(), (arenas.count, 1)))
        return self._mounts

    def _pose_on(self, arenas: Arenas, parent: Array) -> Array:
        site = poses.compose(parent, self._cached("site", lambda: arenas.floats(self._site)), arenas.xp)
        return poses.compose(site, self._offsets(arenas), arenas.xp)

    def _render(self, arenas: Arenas, pose: Array, outputs: set[str]) -> CameraReading:
        if not outputs:
            return CameraReading(pose)
        appearance, rows = self._registry.appearance, arenas.internals.engine().layout.paths
        carrier = self._cached("carrier", lambda: int(np.append(np.flatnonzero(rows == self._body), -1)[0]))
        renderer = appearance._renderer(bool(self.cfg.colliders_only))
        return CameraReading(
            pose, **renderer.render(self.cfg._lens(), pose, appearance._light_words(), outputs, carrier)
        )


class Camera(_Pinhole):
    """A camera in each arena. Make one with `add_sensor(CameraCfg(...))`."""

    def read(self) -> CameraReading:
        """Renders the scene as it is now."""
        with self._reading() as arenas:
            return self._render(arenas, self._pose(arenas), set(self.cfg.outputs))


class StereoCamera(_Pinhole):
    """Two cameras side by side. Make one with `add_sensor(StereoCameraCfg(...))`."""

    cfg: "StereoCameraCfg"

    def read(self) -> StereoReading:
        """Renders the scene as it is now. The disparity is exact, also where the right eye's view is blocked."""
        with self._reading() as arenas:
            pose, outputs, baseline = self._pose(arenas), set[str](self.cfg.outputs), float(self.cfg.baseline)
            beside = pose.copy()
            beside[:, :3] -= baseline * poses.to_matrix(pose[:, 3:], arenas.xp)[..., 1]
            left, right = self._render(arenas, pose, outputs | {"depth"}), self._render(arenas, beside, outputs)
            with np.errstate(divide="ignore"):
                disparity = self.intrinsics[0] * baseline / left.depth
            return StereoReading(left if "depth" in outputs else left._replace(depth=None), right, disparity)


@dataclass(frozen=True, kw_only=True)
class CameraCfg(PinholeCfg[Camera]):
    """A pinhole `Camera`, which looks along the X axis of its frame with Z up."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.outputs:
            raise PhysXValueError("CameraCfg.outputs must name at least one image")

    def _create(self, registry: Registry) -> Camera:
        return Camera(self, registry)


@dataclass(frozen=True, kw_only=True)
class StereoCameraCfg(PinholeCfg[StereoCamera]):
    """As `CameraCfg`, which describes the left eye. With no `outputs` it gives only the disparity."""

    baseline: float = 0.05
    """How far the right eye is to the right, in metres."""

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.fields(self, arguments.positive, "baseline")

    def _create(self, registry: Registry) -> StereoCamera:
        return StereoCamera(self, registry)
