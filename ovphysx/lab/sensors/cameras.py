"""Cameras that cast a ray for each pixel. They see colliders, not visual meshes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ovphysx import arguments
from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.geometry.poses import Vector
from ovphysx.lab.arenas import Arenas, Array
from ovphysx.lab.registry import Registry
from ovphysx.lab.sensors.sensor import MountedCfg, MountedSensor, SensorT, cast_rays, for_each_arena, rotate_rays
from ovphysx.lab.sensors.shading import Shader
from ovphysx.runtime.queries import check_ray_count
from ovphysx.tensors.errors import PhysXValueError

Output = Literal["color", "depth", "normals", "segmentation"]
_DEFAULT_FOV = math.pi / 3
_TILE = 4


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
    background: Vector = (0.7, 0.8, 0.9)
    """The colour where nothing is hit."""

    def __post_init__(self) -> None:
        super().__post_init__()
        name = type(self).__name__
        arguments.fields(self, arguments.count, "width", "height", least=1)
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
        x, y, z = np.subtract(self.look_at, self.offset_pos) + 0.0  # the sum turns -0 into 0
        yaw, pitch = math.atan2(y, x) / 2, math.atan2(-z, math.hypot(x, y)) / 2
        turns = np.array([(0, 0, math.sin(yaw), math.cos(yaw)), (0, math.sin(pitch), 0, math.cos(pitch))])
        return np.array([*self.offset_pos, *poses.multiply(*turns)])

    def _intrinsics(self) -> tuple[float, float, float, float]:
        focal = self.width / 2 / math.tan((self.fov or _DEFAULT_FOV) / 2)
        centred = focal, focal, (self.width - 1) / 2, (self.height - 1) / 2
        fx, fy, cx, cy = map(float, centred if self.intrinsics is None else self.intrinsics)
        return fx, fy, cx, cy

    def _rays(self) -> tuple[Floats, NDArray[np.intp]]:
        """Unit directions [R, 3], and which run of them each run of pixels in a row has: [H, runs].

        They come in square tiles: neighbours share SIMD lanes, and a compact bundle passes fewer shapes than a row.
        """
        (fx, fy, cx, cy), (v, u) = self._intrinsics(), np.indices((self.height, self.width)).reshape(2, -1)
        order = np.lexsort((u, v, u // _TILE, v // _TILE))
        ways = np.stack([np.ones(len(u)), (cx - u) / fx, (cy - v) / fy], -1)[order]
        run = math.gcd(self.width, _TILE)
        runs = np.argsort(order).reshape(self.height, self.width)[:, ::run] // run
        return ways / np.linalg.norm(ways, axis=1, keepdims=True), runs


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
        check_ray_count(registry.arenas.count, cfg.width * cfg.height, cfg.uid)

    @property
    def intrinsics(self) -> tuple[float, float, float, float]:
        """fx, fy, cx and cy, in pixels. Column u and row v look along (1, (cx - u) / fx, (cy - v) / fy)."""
        return self.cfg._intrinsics()

    @property
    def labels(self) -> list[str]:
        """The "uid" or "uid/link" of each segmentation id, the same in all arenas and cameras. Id 0 is ""."""
        return ["", *self._registry.named_prims()]

    def _render(self, arenas: Arenas, pose: Array, outputs: set[str]) -> CameraReading:
        own, runs, cosines = self._cached("rays", lambda: self._rays(arenas))
        if not outputs:
            return CameraReading(for_each_arena(arenas, pose))
        starts, directions = pose[:, None, :3], rotate_rays(arenas.xp, pose[:, 3:], own)
        hits, images = cast_rays(arenas, starts, directions, self.cfg.max_distance), {}
        if "color" in outputs:
            shader = self._cached("shader", lambda: Shader(self._registry, arenas, self.cfg.background))
            images["color"] = _image(shader.shade(hits, starts, directions), runs)
        if "depth" in outputs:
            images["depth"] = _image(hits.distance, runs)
            images["depth"] *= cosines
        if "normals" in outputs:
            images["normals"] = _image(hits.normal, runs)
        if "segmentation" in outputs:
            images["segmentation"] = self._cached("ids", lambda: self._ids(arenas))[_image(hits.shape, runs)]
        return CameraReading(for_each_arena(arenas, pose), **images)

    def _rays(self, arenas: Arenas) -> tuple[Array, Array, Array]:
        directions, runs = self.cfg._rays()
        return arenas.floats(directions), arenas.xp.asarray(runs), arenas.floats(_image(directions[None, :, 0], runs))

    def _ids(self, arenas: Arenas) -> Array:
        """Return the segmentation id of each shape, and last that of a miss, whose shape index is -1."""
        paths, of_shapes = self._registry.colliders()
        numbers = {name: number for number, name in enumerate(self.labels)}
        ids = np.array([numbers[name] for name in self._registry.owners(paths)], np.int32)
        return arenas.xp.asarray(np.append(ids[of_shapes], np.int32(0)))


class Camera(_Pinhole):
    """A ray-cast camera, which sees colliders and not visual meshes. Make one with `add_sensor(CameraCfg(...))`."""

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


def _image(values: Array, runs: Array) -> Array:
    """[B, H, W, ...] from [B, R, ...] in the order of the rays."""
    count, _, *channels = values.shape
    return values.reshape(count, runs.size, -1).take(runs, 1).reshape(count, len(runs), -1, *channels)
