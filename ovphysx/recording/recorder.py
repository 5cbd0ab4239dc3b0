"""The recorder, which appends a frame to a file on disk after the steps of a scene."""

import atexit
import os
import shlex
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ovphysx import arguments, files
from ovphysx.engine import Engine
from ovphysx.model import paths
from ovphysx.model.table import Column
from ovphysx.physx import PhysX, internals
from ovphysx.recording import unfinished
from ovphysx.recording.destination import Destination
from ovphysx.recording.parts import find_parts
from ovphysx.recording.spool import Spool
from ovphysx.recording.unfinished import FRAMES, SCENE
from ovphysx.runtime.internals import SceneInternals
from ovphysx.tensors.binding import TensorBinding
from ovphysx.tensors.errors import PhysXError, PhysXTypeError, PhysXValueError, warn
from ovphysx.tensors.guard import exclusive
from ovphysx.tensors.types import TensorType
from ovphysx.usd.opening import files_of
from ovphysx.usd.recording.parts import RecordedStage

if TYPE_CHECKING:
    from ovphysx.usd.recording.scene import StaticScene

_LAST = 1e300  # the order of a callback that sees what all the others have written


class Recorder:
    """Records `worlds` of a `PhysX` or a `SimulationManager`: now, and then after every `every` steps.

    `path` ends in .usda, .usdc, .usd or .usdz for time-sampled USD, or in .npz for arrays. The file is written by
    `close()` or at the end of a `with` block, also one that an exception ends. Until then the frames are in a folder
    beside it, which `recover` reads if it never comes to that. A forked child records nothing into it.

    `scene` is a file of one world. An .npz recording names it, so that `ovphysx view` can draw it.
    """

    def __init__(
        self,
        simulation: Any,
        path: str | os.PathLike[str],
        *,
        worlds: Iterable[int] = (0,),
        every: int = 1,
        scene: str | os.PathLike[str] | None = None,
    ) -> None:
        physx = getattr(simulation, "physx", simulation)
        if not isinstance(physx, PhysX):
            raise PhysXTypeError(f"a Recorder needs a PhysX or a SimulationManager, not {simulation!r}")
        self._every = arguments.count(every, "every", least=1)
        self._destination, self._guard = Destination(path), internals(physx).guard
        self._steps, self._seconds = 0, 0.0  # its own clock, since restoring a state turns the scene's back
        self._lock, self._closed = threading.RLock(), False  # an AsyncScene steps on another thread
        self._process = os.getpid()
        self._named = (
            {}
            if scene is None
            else {"scene": os.path.relpath(files.destination(files.name_of(scene)), self._destination.folder)}
        )
        self._start(physx, worlds)
        self._subscription = physx.subscribe_step(self._after_step, order=_LAST)
        atexit.register(self.close)

    @property
    def frame_count(self) -> int:
        """The number of frames so far, including the initial one."""
        return self._spool.count

    def close(self) -> None:
        """Stop recording and write the file. Safe to call twice, and after the scene was released."""
        self._finish(save=True)

    @staticmethod
    def recover(folder: str | os.PathLike[str], path: str | os.PathLike[str]) -> int:
        """Write the frames in the folder `NAME.unfinished-...` to `path`, and return their number. The folder stays."""
        return unfinished.finish(folder, Destination(path))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._finish(save=error is None or self.frame_count > 1)  # a failed start is not worth an older recording

    @exclusive
    def _start(self, physx: PhysX, worlds: Iterable[int]) -> None:
        chosen = arguments.world_list(worlds, physx.world_count)
        engine = internals(physx).engine()
        layout = engine.layout
        bodies = np.flatnonzero(np.isin(layout.worlds, chosen) | layout.shared)
        self._engine = engine
        self._bindings = {"poses": TensorBinding(engine, layout, bodies, TensorType.RIGID_BODY_POSE)}
        shapes = {"poses": self._bindings["poses"].shape}
        placed, scene = layout.deformables, None
        deformables = np.flatnonzero(np.isin(placed.worlds, chosen))
        counts, self._unpadded = placed.particle_counts[deformables], dict[str, Column]()
        if len(deformables):
            kind, shapes["nodal_positions"] = TensorType.DEFORMABLE_SIM_NODAL_POSITION, (int(counts.sum()), 3)
            self._bindings["nodal_positions"] = TensorBinding(engine, layout, deformables, kind)
            self._unpadded["nodal_positions"] = np.arange(counts.max()) < counts[:, None]
        if self._destination.suffix == ".npz":
            robots = np.flatnonzero(np.isin(layout.robots.worlds, chosen))
            self._bindings["velocities"] = TensorBinding(engine, layout, bodies, TensorType.RIGID_BODY_VELOCITY)
            shapes |= {
                "velocities": (len(bodies), 6),
                "joint_positions": (int(layout.robots.dof_counts[robots].sum()),),
            }
            if shapes["joint_positions"][0]:
                joints = TensorBinding(engine, layout, robots, TensorType.ARTICULATION_DOF_POSITION)
                self._bindings["joint_positions"] = joints
                self._unpadded["joint_positions"] = np.arange(joints.shape[1]) < layout.robots.dof_counts[robots, None]
        else:
            scene = _still_scene(internals(physx), self._destination, chosen, layout.body_order[bodies])
        with unfinished.new_folder(self._destination) as self._folder:
            labels: dict[str, Any] = {
                "deformable_paths": placed.paths[deformables].astype(str),
                "deformable_worlds": placed.worlds[deformables],
                "node_counts": counts,
            }
            if scene:
                kinds = {placed.paths[row]: placed.type_of(row) for row in deformables.tolist()}
                labels |= scene.save(self._folder / SCENE, kinds)
            else:
                labels = _labels(engine, chosen, bodies, robots) | self._named | (labels if len(deformables) else {})
            unfinished.write_labels(self._folder, labels)
            self._spool = Spool.create(self._folder / FRAMES, shapes)
            self._add_frame()

    def _is_forked(self) -> bool:
        """Call this before taking the lock, which a thread of the parent may have held at the fork."""
        return os.getpid() != self._process

    def _after_step(self, dt: float) -> None:
        if self._is_forked():
            return
        with self._lock:
            if self._closed or not dt:
                return
            if cause := self._engine.retired:
                self.close()
                return warn(
                    f"{self._destination.name}: the structure has changed ({cause}), so the recording ends there; "
                    "its frames so far are written, and a new Recorder can record the rest"
                )
            self._steps, self._seconds = self._steps + 1, self._seconds + dt
            if self._steps % self._every == 0:
                with self._keeping_frames(), self._destination.errors():
                    self._add_frame()

    def _add_frame(self) -> None:
        arrays = {name: binding.read(np.empty(binding.shape, np.float32)) for name, binding in self._bindings.items()}
        self._spool.add(self._seconds, arrays | {name: arrays[name][mask] for name, mask in self._unpadded.items()})

    @contextmanager
    def _keeping_frames(self) -> Iterator[None]:
        try:
            yield
        except PhysXError as error:
            if not self._folder.is_dir():
                raise
            raise type(error)(f"{error}; {self._recovery_hint()}") from error

    def _recovery_hint(self) -> str:
        command = shlex.join(["ovphysx", "recover", str(self._folder), self._destination.name])
        return f"its {self.frame_count} frames so far are kept, and `{command}` writes them"

    def _finish(self, save: bool) -> None:
        if self._is_forked():
            return
        with self._lock:
            if self._closed:
                return
            self._closed = True
            self._subscription.unsubscribe()
            atexit.unregister(self.close)
            del self._bindings, self._engine  # they hold the scene's buffers
            try:
                if save:
                    with self._keeping_frames():
                        unfinished.finish(self._folder, self._destination)
            except KeyboardInterrupt:
                warn(f"{self._destination.name}: was not written; {self._recovery_hint()}")
                raise
            shutil.rmtree(self._folder, ignore_errors=True)


def _labels(engine: Engine, worlds: list[int], bodies: Column, robots: Column) -> dict[str, Any]:
    layout, units = engine.layout, engine.structure.settings.units
    outlines = (layout.robots.outlines[index] for index in layout.robots.outline_index[robots])
    owners = np.repeat(robots, layout.robots.dof_counts[robots])
    return {
        "meters_per_unit": units.meters_per_unit,
        "up_axis": units.up_axis,
        "worlds": np.array(worlds, np.int32),
        "world_origins": engine.structure.origins[worlds],
        "body_paths": layout.paths[bodies].astype(str),
        "body_worlds": layout.worlds[bodies],
        "joint_names": np.array([name for outline in outlines for name in outline.dof_names], str),
        "joint_articulations": layout.robots.paths[owners].astype(str),
        "joint_worlds": layout.robots.worlds[owners],
    }


def _still_scene(scene: SceneInternals, destination: Destination, worlds: list[int], bodies: Column) -> "StaticScene":
    from ovphysx.usd.recording.scene import StaticScene  # it loads scipy.spatial, which simulating does not need

    model, stages = scene.engine().structure, {}
    failure = f"{destination.name}: cannot be written"
    for handle, source in scene.sources.items():
        stage = scene.open_stage(source)
        destination.refuse_overwriting(files_of(stage))
        with scene.as_authored(stage):
            stages[handle] = RecordedStage(stage, source.description, source.prefix, failure)
    if not stages:
        raise PhysXValueError(f"{destination.name}: there is no stage to record: call add_usd first")

    def in_other_worlds(prims: list[str]) -> Column:
        return np.asarray(~np.isin(paths.owners(np.array(prims, object), model.roots), [*worlds, -1]))

    parts = find_parts(model, {handle: stage.prefix for handle, stage in stages.items()}, bodies, worlds)
    still = StaticScene(stages, parts, in_other_worlds, failure)
    still.name_worlds(dict(zip(worlds, model.origins[worlds].tolist(), strict=True)), model.roots)
    return still
