"""What all cameras are declared with, and the rays that follow from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from ovphysx import arguments
from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.lab.sensors.sensor import MountedCfg, SensorT
from ovphysx.lab.shapes import Vector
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
