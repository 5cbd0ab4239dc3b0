"""Films of a simulation as it steps, which PyAV encodes."""

import math
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np

from ovphysx import PhysX, TensorType, files
from ovphysx.description import Floats
from ovphysx.extras import require
from ovphysx.geometry import poses
from ovphysx.physx import internals
from ovphysx.rendering.images import Mipmaps
from ovphysx.rendering.lights import DEFAULT_LIGHTS, light_words
from ovphysx.rendering.looks import Nodes
from ovphysx.rendering.pieces import Framing
from ovphysx.rendering.renderer import Lens, Renderer
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.foreign import to_host
from ovphysx.tensors.storage import Array

MOST_WORLDS = 9
RATE = 30  # frames in a simulated second
_WIDTH, _HEIGHT, _FOV = 960, 720, math.radians(50)
_VIEWPOINT = np.array([1.6, -2.3, 1.3])  # in radii of what moves, with Z up
_Z_TO_Y = np.array([-(0.5**0.5), 0, 0, 0.5**0.5])
_FOLLOWING_SECONDS, _MOST_LAG, _MOST_ZOOM = 0.15, 0.3, 4.0  # the last two in radii
_ROUNDING = 1e-6


def check_destination(path: str | os.PathLike[str]) -> Path:
    """Refuses early what would fail only once the worlds are made."""
    if (target := files.destination(name := files.name_of(path))).suffix.lower() != ".mp4":
        raise PhysXValueError(f"{name}: the name of a film must end in .mp4")
    require("av", "video", "a film")
    with files.write_errors(name):
        files.scratch_folder(target).cleanup()
    return target


class Film:
    """Shows the first worlds side by side, each from a camera that follows what moves in it."""

    def __init__(
        self,
        physx: PhysX,
        path: str | os.PathLike[str],
        renderer: Renderer | None = None,
        lights: Callable[[], Array] | None = None,
    ) -> None:
        self._name, target, scene = files.name_of(path), check_destination(path), internals(physx)
        self._av, self._memory = require("av", "video", "a film"), scene.launcher
        self._renderer = renderer = renderer or Renderer(scene, Mipmaps())
        self.worlds, layout = min(physx.world_count, MOST_WORLDS), scene.engine().layout
        self._columns = math.ceil(math.sqrt(self.worlds))
        self._upright = _Z_TO_Y if renderer.structure.settings.units.up_axis == "Y" else poses.IDENTITY[3:]
        turned = [
            each._replace(place=poses.rotate(self._upright, np.array(each.place))) for each in DEFAULT_LIGHTS.values()
        ]
        self._lights = lights or (lambda: light_words(self._memory.xp, self.worlds, turned))
        bodies = renderer.bodies[: self.worlds]
        rows, self._places = np.unique(bodies, return_inverse=True)
        self._origins = renderer.structure.origins[: self.worlds, None]
        self._framing, self._spheres = Framing(renderer.pieces), np.zeros((0, 4))
        self._nodes = Nodes(scene.engine(), np.arange(self.worlds))
        self._clock, self.frames = 0.0, 0
        with ExitStack() as stack, files.write_errors(self._name):
            kind = TensorType.RIGID_BODY_POSE
            self._poses = stack.enter_context(physx.create_tensor_binding(None, layout.paths[rows].tolist(), kind))
            self._file = stack.enter_context(self._av.open(str(stack.enter_context(files.draft_of(target))), "w"))
            self._stream = self._file.add_stream("libx264", RATE, {"crf": "20", "preset": "veryfast"})
            self._stream.width, self._stream.pix_fmt = _WIDTH, "yuv420p"
            self._stream.height = _HEIGHT // self._columns * math.ceil(self.worlds / self._columns)
            stack.callback(lambda: self._file.mux(self._stream.encode()))
            self._after_step(0.0)
            stack.enter_context(scene.subscribe_last(self._after_step))
            self._open = stack.pop_all()

    def close(self) -> None:
        """Writes the file, with the frames so far."""
        with files.write_errors(self._name):
            self._open.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _after_step(self, dt: float) -> None:
        self._clock += dt
        if (due := math.floor(self._clock * RATE + _ROUNDING) + 1) > self.frames:
            frame = self._av.VideoFrame.from_ndarray(self._picture(), "rgb24")
            with files.write_errors(self._name):
                for frame.pts in range(self.frames, due):
                    self._file.mux(self._stream.encode(frame))
            self.frames = due

    def _picture(self) -> Any:
        cameras, columns = self._cameras(), self._columns
        width, height = _WIDTH // columns, _HEIGHT // columns
        focal, reach = width / 2 / math.tan(_FOV / 2), 1000 * float(self._spheres[:, 3].max())
        lens = Lens(width, height, (focal, focal, (width - 1) / 2, (height - 1) / 2), reach, samples=2)
        with self._memory.active():
            seen = self._renderer.render(lens, self._memory.xp.asarray(cameras), self._lights(), ["color"])["color"]
            tiles = np.pad(self._memory.to_host(seen), ((0, -self.worlds % columns), (0, 0), (0, 0), (0, 0)))
        tiles[columns:, 0] = tiles[np.arange(len(tiles)) % columns > 0, :, 0] = 0  # lines between the worlds
        return tiles.reshape(-1, columns, height, width, 3).swapaxes(1, 2).reshape(-1, _WIDTH, 3)

    def _cameras(self) -> Floats:
        places = to_host(self._poses).astype(float)[self._places].reshape(self.worlds, -1, 7)
        places[..., :3] -= self._origins
        nodes = self._nodes.points().reshape(self.worlds, -1, 3) - self._origins
        wanted = np.array([self._framing.sphere(*own) for own in zip(places, nodes, strict=True)])
        if not len(self._spheres):
            self._spheres, self._first_radii = wanted, wanted[:, 3].copy()
        wanted[:, 3] = wanted[:, 3].clip(self._first_radii, _MOST_ZOOM * self._first_radii)
        lag, most = (self._spheres - wanted) / (1 + 1 / (RATE * _FOLLOWING_SECONDS)), _MOST_LAG * wanted[:, 3:]
        self._spheres = wanted + lag.clip(-most, most)
        aim = poses.multiply(self._upright, poses.aimed_along(-_VIEWPOINT))
        positions = self._spheres[:, :3] + self._spheres[:, 3:] * poses.rotate(self._upright, _VIEWPOINT)
        return np.hstack([positions, np.tile(aim, (self.worlds, 1))])
