"""A scene file, and a batch of copies of it."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ovphysx import PhysX, PhysXConfig, Recorder, TensorType
from ovphysx.cli import output
from ovphysx.description import Floats
from ovphysx.geometry.arrays import grid
from ovphysx.geometry.poses import IDENTITY
from ovphysx.model.solver_choice import choose, unmet_wishes
from ovphysx.model.structure.sources import settings_of
from ovphysx.recording.destination import Destination
from ovphysx.rendering.pieces import with_copies
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.foreign import to_host
from ovphysx.usd import describe, open_stage
from ovphysx.usd.importing import formats
from ovphysx.usd.opening import files_of
from ovphysx.view.shown import VisibleWorlds

DEMO_SCENE = Path(__file__).with_name("demo.usda")
ROBOT_SCENE = Path(__file__).with_name("quadruped.usda")
_DEFAULT_RATE = 60  # Hz


class Scene:
    def __init__(self, path: str | Path, fixed_base: bool = False, solver: str | None = None) -> None:
        if fixed_base and not str(path).lower().endswith(formats.SUFFIXES):
            raise PhysXValueError(f"{path}: --fixed-base is only for a URDF")
        self.stage = formats.import_file(path, fixed_base=True) if fixed_base else open_stage(path)
        self.path, self.description = path, describe(self.stage)
        self.body_paths: list[str] = self.description.bodies["path"].tolist()
        self.default_dt = 1 / (self.description.steps_per_second or _DEFAULT_RATE)
        self.config, stages = PhysXConfig(solver=solver), {1: settings_of(self.description)}
        self.choice = choose(self.config, stages)
        self.warnings = [*self.description.warnings, *unmet_wishes(self.config, stages)]

    def check_destination(self, out: Path | None) -> None:
        """Refuses a bad output file before the worlds are made, which can take long."""
        if out is not None:
            Destination(out).refuse_overwriting(files_of(self.stage))


def _places(physx: PhysX, worlds: int, chosen: Sequence[int]) -> Floats:
    """Returns [worlds, 7] poses that put the chosen worlds on the viewer's grid. `physx` has only world 0 so far."""
    shown, places = VisibleWorlds(physx, np.arange(1), None), np.tile(IDENTITY, (worlds, 1))
    shown.grid.fit(with_copies(shown.pieces(False), [0]), shown.poses())
    places[list(chosen), :3] = grid(len(chosen), shown.grid.spacing, shown.grid.up_axis)
    return places


class Batch:
    """Copies of a scene. World 0 keeps the scene's own prim paths. All overlap, except those `side_by_side`."""

    def __init__(
        self, scene: Scene, worlds: int, device: str, side_by_side: Sequence[int] = (), threads: int | None = None
    ) -> None:
        self.physx = PhysX(replace(scene.config, num_threads=threads), device=device)
        self.physx.add_usd(scene.stage)
        copies = "/copies"
        while copies in scene.description.frames:
            copies += "_"
        places = _places(self.physx, worlds, side_by_side)[1:] if len(side_by_side) > 1 else None
        self.physx.clone("/", [f"{copies}/world_{world}" for world in range(1, worlds)], places)
        self.physx.warmup()
        self._body_paths, self._path = scene.body_paths, scene.path

    def first_world(self, tensor_type: TensorType) -> NDArray[np.float32]:
        """The rows of world 0, on the host."""
        with self.physx.create_tensor_binding(prim_paths=self._body_paths, tensor_type=tensor_type) as binding:
            return to_host(binding)

    def all_worlds(self, tensor_type: TensorType) -> NDArray[np.float32]:
        """[worlds, bodies, ...], on the host."""
        with self.physx.create_tensor_binding("/**", tensor_type=tensor_type) as binding:
            return to_host(binding).reshape(self.physx.world_count, len(self._body_paths), *binding.shape[1:])

    def flagged_worlds(self) -> int:
        return int((self.physx.world_status() != 0).sum())

    def recording(self, out: Path | None, worlds: Sequence[int] = (0,)) -> AbstractContextManager[object]:
        return nullcontext() if out is None else Recorder(self.physx, out, worlds=worlds, scene=self._path)

    def advance(self, steps: int, dt: float) -> float:
        """Returns the seconds that the steps themselves took."""
        seconds = 0.0

        def stop_the_clock(_: float) -> None:
            nonlocal seconds
            seconds += time.perf_counter() - start

        with self.physx.subscribe_step(stop_the_clock):  # ahead of a recorder's callback
            for _ in output.progress(f"Stepping {output.counted(self.physx.world_count, 'world')}", steps):
                start = time.perf_counter()
                self.physx.step_sync(dt)
        return seconds

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.physx.release()
