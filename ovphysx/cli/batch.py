"""A scene file, and a batch of copies of it."""

import time
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ovphysx import PhysX, TensorBinding, TensorType
from ovphysx.cli import output
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd import describe, open_stage
from ovphysx.usd.importing import formats
from ovphysx.usd.recording import Recording

DEMO_SCENE = Path(__file__).with_name("demo.usda")
ROBOT_SCENE = Path(__file__).with_name("quadruped.usda")
_DEFAULT_RATE = 60  # Hz


class Scene:
    def __init__(self, path: str | Path, fixed_base: bool = False) -> None:
        if fixed_base and not str(path).lower().endswith(formats.SUFFIXES):
            raise PhysXValueError(f"{path}: --fixed-base is only for a URDF")
        self.stage = formats.import_file(path, fixed_base=True) if fixed_base else open_stage(path)
        self.description = describe(self.stage)
        self.body_paths: list[str] = self.description.bodies["path"].tolist()
        self.default_dt = 1 / (self.description.steps_per_second or _DEFAULT_RATE)

    def recording(self, out: Path | None, dt: float) -> Recording | None:
        return None if out is None else Recording(self.stage, self.description, out, dt)


class Batch:
    """World 0 is the scene itself, under its own prim paths."""

    def __init__(self, scene: Scene, worlds: int, device: str) -> None:
        self.physx = PhysX(device=device)
        self.physx.add_usd(scene.stage)
        copies = "/copies"
        while copies in scene.description.frames:
            copies += "_"
        self.physx.clone("/", [f"{copies}/world_{world}" for world in range(1, worlds)])
        self.physx.warmup()
        self._body_paths = scene.body_paths

    def first_world(self, tensor_type: TensorType) -> NDArray[np.float32]:
        """The rows of world 0, on the host."""
        with self.physx.create_tensor_binding(prim_paths=self._body_paths, tensor_type=tensor_type) as binding:
            return _on_host(binding)

    def all_worlds(self, tensor_type: TensorType) -> NDArray[np.float32]:
        """[worlds, bodies, ...], on the host."""
        with self.physx.create_tensor_binding("/**", tensor_type=tensor_type) as binding:
            return _on_host(binding).reshape(self.physx.world_count, len(self._body_paths), *binding.shape[1:])

    def flagged_worlds(self) -> int:
        return int((self.physx.world_status() != 0).sum())

    def advance(self, steps: int, dt: float, recording: Recording | None = None) -> float:
        """Returns the seconds that the steps themselves took."""
        pose = self.physx.create_tensor_binding(prim_paths=self._body_paths)
        seconds = 0.0
        if recording:
            recording.add(_on_host(pose))
        for _ in output.progress(f"Stepping {output.counted(self.physx.world_count, 'world')}", steps):
            start = time.perf_counter()
            self.physx.step_sync(dt)
            seconds += time.perf_counter() - start
            if recording:
                recording.add(_on_host(pose))
        return seconds

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.physx.release()


def _on_host(binding: TensorBinding) -> NDArray[np.float32]:
    rows = np.empty(binding.shape, np.float32)
    binding.read(rows)
    return rows
