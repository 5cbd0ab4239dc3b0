"""`Recorder`"""

import atexit
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np

from ovphysx import arguments
from ovphysx.model import paths
from ovphysx.model.table import Column
from ovphysx.runtime.recording.destination import Destination
from ovphysx.runtime.recording.parts import find_parts
from ovphysx.runtime.recording.spool import Spool
from ovphysx.runtime.recording.trajectory import write_trajectory
from ovphysx.runtime.sources import Sources
from ovphysx.runtime.stepping import Stepping
from ovphysx.tensors.binding import TensorBinding
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError, warn
from ovphysx.tensors.guard import exclusive
from ovphysx.tensors.types import TensorType
from ovphysx.usd.opening import files_of
from ovphysx.usd.recording.parts import RecordedStage

_LAST = 1e300  # the order of a callback that sees what all the others have written


class Recorder:
    """Records `worlds` of a `PhysX` or a `SimulationManager`: now, and then after every `every` steps.

    `path` ends in .usda, .usdc, .usd or .usdz for time-sampled USD, or in .npz for arrays. Frames wait on disk, and
    the file is written by `close()` or at the end of a `with` block, also one that an exception ends.
    """

    def __init__(
        self, simulation: Any, path: str | os.PathLike[str], *, worlds: Iterable[int] = (0,), every: int = 1
    ) -> None:
        physx = getattr(simulation, "physx", simulation)
        if not (isinstance(physx, Sources) and isinstance(physx, Stepping)):
            raise PhysXTypeError(f"a Recorder needs a PhysX or a SimulationManager, not {simulation!r}")
        self._every = arguments.count(every, "every")
        if not self._every:
            raise PhysXValueError("every must be at least 1, not 0")
        self._destination, self._guard = Destination(path), physx._guard
        self._steps, self._seconds = 0, 0.0  # its own clock, since restoring a state turns the scene's back
        self._lock, self._closed = threading.RLock(), False  # an AsyncScene steps on another thread
        self._start(physx, worlds)
        self._subscription = physx.subscribe_step(self._after_step, order=_LAST)
        atexit.register(self.close)

    @property
    def frame_count(self) -> int:
        """The frames so far, the first included."""
        return self._spool.count

    def close(self) -> None:
        """Stop recording and write the file. Safe to call twice, and after the scene was released."""
        self._finish(save=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._finish(save=error is None or self.frame_count > 1)  # a failed start is not worth an older recording

    @exclusive
    def _start(self, physx: Sources, worlds: Iterable[int]) -> None:
        chosen = arguments.world_list(worlds, physx._structure().world_count)
        engine = physx._running()
        layout = engine.layout
        bodies = np.flatnonzero(np.isin(layout.worlds, chosen) | layout.shared)
        self._engine = engine
        self._bindings = {"poses": TensorBinding(engine, layout, bodies, TensorType.RIGID_BODY_POSE)}
        shapes = {"poses": self._bindings["poses"].shape}
        self._write: Callable[[Path, Spool], None]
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
                self._is_joint = np.arange(joints.shape[1]) < layout.robots.dof_counts[robots, None]
            self._write = partial(write_trajectory, labels=_labels(physx, chosen, bodies, robots))
        else:
            self._write = _usd_writer(physx, self._destination, chosen, layout.body_order[bodies])
        with self._destination.errors():
            self._spool = Spool(self._destination.folder, shapes)
        self._add_frame()

    def _after_step(self, dt: float) -> None:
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
                self._add_frame()

    def _add_frame(self) -> None:
        arrays = {name: binding.read(np.empty(binding.shape, np.float32)) for name, binding in self._bindings.items()}
        if "joint_positions" in arrays:
            arrays["joint_positions"] = arrays["joint_positions"][self._is_joint]
        with self._destination.errors():
            self._spool.add(self._seconds, arrays)

    def _finish(self, save: bool) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
            self._subscription.unsubscribe()
            atexit.unregister(self.close)
            try:
                if save:
                    with self._destination.draft() as draft:
                        self._write(draft, self._spool)
            finally:
                self._spool.close()
                del self._bindings, self._engine, self._write  # they hold the scene's buffers and a copy of its stage


def _labels(physx: Sources, worlds: list[int], bodies: Column, robots: Column) -> dict[str, Any]:
    layout, units = physx._running().layout, physx._structure().settings.units
    outlines = (layout.robots.outlines[index] for index in layout.robots.outline_index[robots])
    owners = np.repeat(robots, layout.robots.dof_counts[robots])
    return {
        "meters_per_unit": units.meters_per_unit,
        "up_axis": units.up_axis,
        "worlds": np.array(worlds, np.int32),
        "body_paths": layout.paths[bodies].astype(str),
        "body_worlds": layout.worlds[bodies],
        "joint_names": np.array([name for outline in outlines for name in outline.dof_names], str),
        "joint_articulations": layout.robots.paths[owners].astype(str),
        "joint_worlds": layout.robots.worlds[owners],
    }


def _usd_writer(
    physx: Sources, destination: Destination, worlds: list[int], bodies: Column
) -> Callable[[Path, Spool], None]:
    from ovphysx.usd.recording.motion import Recording  # it loads scipy.spatial, which simulating does not need

    model, stages = physx._structure(), {}
    failure = f"{destination.name}: cannot be written"
    for handle, source in physx._sources.items():
        stage = physx._open(source)
        destination.spare(files_of(stage))
        with physx._writers[stage].lifted() if stage in physx._writers else nullcontext():
            stages[handle] = RecordedStage(stage, source.description, source.prefix, failure)
    if not stages:
        raise PhysXValueError(f"{destination.name}: there is no stage to record: call add_usd first")

    def in_other_worlds(prims: list[str]) -> Column:
        return np.asarray(~np.isin(paths.owners(np.array(prims, object), model.roots), [*worlds, -1]))

    parts = find_parts(model, {handle: stage.prefix for handle, stage in stages.items()}, bodies, worlds)
    recording = Recording(stages, parts, in_other_worlds, failure)
    return lambda path, spool: recording.save(
        path, np.concatenate(list(spool.blocks("times"))), partial(spool.blocks, "poses")
    )
