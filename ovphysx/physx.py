"""The simulation, as its users see it."""

import functools
import weakref
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ovphysx import arguments
from ovphysx.config import PhysXConfig
from ovphysx.devices import open_device
from ovphysx.kernels.gpu.launcher import GpuLauncher
from ovphysx.kernels.native import interrupts_deferred
from ovphysx.runtime.bodies import Bodies
from ovphysx.runtime.contact_binding import ContactBinding
from ovphysx.runtime.contacts import Contacts
from ovphysx.runtime.core import Clock, Core
from ovphysx.runtime.internals import SceneInternals
from ovphysx.runtime.linear.linearizer import Linearizer
from ovphysx.runtime.queries import Queries
from ovphysx.runtime.registered_queries import RegisteredQueries, RegisteredQuery
from ovphysx.runtime.snapshots import Snapshots
from ovphysx.runtime.stages import Stages
from ovphysx.runtime.statistics import Statistics
from ovphysx.runtime.stepping import Stepper
from ovphysx.runtime.tracking import ChangeTracker
from ovphysx.runtime.worlds import Worlds
from ovphysx.tensors.binding import TensorBinding
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError
from ovphysx.tensors.guard import Guard, exclusive
from ovphysx.tensors.types import DEFORMABLE_SPECS, MECHANISM_SPECS, ROBOT_SPECS, TensorType
from ovphysx.torch_compile import opaque

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _forward(
    part: str, method: Callable[Concatenate[Any, _Arguments], _Result]
) -> Callable[Concatenate[Any, _Arguments], _Result]:
    """Make a method of `PhysX` that takes the scene's lock and calls a part's. It has that signature and docstring."""
    part_of = attrgetter(part)

    @functools.wraps(method)
    def forwarded(physx: Any, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        return method(part_of(physx), *args, **kwargs)

    forwarded.__module__, forwarded.__qualname__ = __name__, f"PhysX.{method.__name__}"
    return exclusive(forwarded)


class PhysX:
    """One scene of any number of worlds, on `device`: "auto", "cpu", "gpu", "cuda:N", a `DeviceType` or None.

    `active_cuda_gpus`, such as "1" or "0,1", lists the cards that may be used; the scene takes the first.
    Lengths and masses are in the stage's units, angles in radians, and quaternions xyzw.
    """

    def __init__(
        self,
        config: PhysXConfig | None = None,
        *,
        device: str | int | None = "auto",
        active_cuda_gpus: str | None = None,
    ) -> None:
        if not isinstance(config, PhysXConfig | None):
            raise PhysXTypeError(f"config must be a PhysXConfig, not {config!r}; the device goes in device=")
        config = config or PhysXConfig()
        self._launcher, self._guard = open_device(device, config.num_threads, active_cuda_gpus), Guard()
        # A part refers only to those made before it. A cycle would keep a dropped scene until the next collection.
        self._core = core = Core(config, self._launcher, self._guard)
        self._stages = stages = Stages(core)
        self._tracker = ChangeTracker(core, stages)
        self._registered = RegisteredQueries(core, weakref.ref(self))
        self._stepper = Stepper(core, self._tracker, self._registered)
        self._worlds, self._bodies = Worlds(core), Bodies(core)
        self._queries, self._contacts = Queries(core, stages), Contacts(core, stages)
        self._snapshots, self._statistics = Snapshots(core), Statistics(core)
        self._linearizer = Linearizer(core)
        self._internals = SceneInternals(core, stages, self._stepper, self._registered)

    add_usd = _forward("_stages", Stages.add_usd)
    remove_usd = _forward("_stages", Stages.remove_usd)
    reset = _forward("_stages", Stages.reset)
    get_stage = _forward("_stages", Stages.get_stage)
    get_stage_id = _forward("_stages", Stages.get_stage_id)
    write_to_stage = _forward("_stages", Stages.write_to_stage)
    revert_stage = _forward("_stages", Stages.revert_stage)

    pause_change_tracking = _forward("_tracker", ChangeTracker.pause_change_tracking)
    is_change_tracking_paused = _forward("_tracker", ChangeTracker.is_change_tracking_paused)
    flush_changes = _forward("_tracker", ChangeTracker.flush_changes)

    clone = _forward("_worlds", Worlds.clone)
    assign_worlds = _forward("_worlds", Worlds.assign_worlds)
    world_status = _forward("_worlds", Worlds.world_status)
    reset_worlds = _forward("_worlds", Worlds.reset_worlds)

    subscribe_step = _forward("_stepper", Stepper.subscribe_step)
    wait_op = _forward("_stepper", Stepper.wait_op)
    wait_all = _forward("_stepper", Stepper.wait_all)
    warmup = _forward("_stepper", Stepper.warmup)
    warmup_gpu = warmup

    is_sleeping = _forward("_bodies", Bodies.is_sleeping)
    wake_up = _forward("_bodies", Bodies.wake_up)
    put_to_sleep = _forward("_bodies", Bodies.put_to_sleep)
    add_force_at_pos = _forward("_bodies", Bodies.add_force_at_pos)
    add_torque = _forward("_bodies", Bodies.add_torque)

    raycast = _forward("_queries", Queries.raycast)
    raycast_batch = _forward("_queries", Queries.raycast_batch)
    sweep = _forward("_queries", Queries.sweep)
    overlap = _forward("_queries", Queries.overlap)

    create_contact_binding = _forward("_contacts", Contacts.create_contact_binding)
    get_contact_report = _forward("_contacts", Contacts.get_contact_report)

    capture_state = _forward("_snapshots", Snapshots.capture_state)
    restore_state = _forward("_snapshots", Snapshots.restore_state)
    linearize = _forward("_linearizer", Linearizer.linearize)

    get_solver_stats = _forward("_statistics", Statistics.get_solver_stats)
    get_performance_stats = _forward("_statistics", Statistics.get_performance_stats)

    @property
    def device(self) -> str:
        """Where the simulation and its tensors live: "cpu" or "cuda:N"."""
        return self._launcher.name

    @property
    @exclusive
    def keyframe_names(self) -> list[str]:
        """The keyframes of all loaded files, each name once, for `reset_worlds`."""
        return self._worlds.keyframe_names()

    @property
    def solver(self) -> str:
        """The name of the solver that steps this scene. Unless the config names one, it follows the loaded stages."""
        return self._core.solver.name

    @property
    def stream(self) -> Any:
        """The CUDA stream that work is queued on. Takes a CuPy or PyTorch stream, or a handle. None on the CPU."""
        return self._launcher.stream if isinstance(self._launcher, GpuLauncher) else None

    @stream.setter
    @exclusive
    def stream(self, stream: Any) -> None:
        if isinstance(self._launcher, GpuLauncher):
            self._launcher.use_stream(stream)
        elif stream is not None:
            raise PhysXValueError("stream can only be set on a GPU, and this simulation is on the CPU")

    @property
    def world_count(self) -> int:
        """The number of worlds, W. Until `clone` or `assign_worlds` is called, everything is in world 0."""
        return self._core.require_alive().world_count

    @property
    def world_origins(self) -> NDArray[np.float32]:
        """[W, 3] on the host: where the root of each world's subtree is."""
        return self._core.require_alive().origins[:-1].copy()

    @property
    @exclusive
    def gravity(self) -> Any:
        """[W, 3] on the host. Set it to a [3] for all worlds or a [W, 3], which wakes the worlds that it changes."""
        return self._worlds.gravity()

    @gravity.setter
    @exclusive
    def gravity(self, gravity: Any) -> None:
        self._worlds.set_gravity(gravity)

    @property
    def force_single_island(self) -> bool:
        """A debugging aid. While it is set, the bodies of a world fall asleep and wake only all together."""
        self._core.require_alive()
        return self._core.single_island

    @force_single_island.setter
    @exclusive
    def force_single_island(self, single: bool) -> None:
        self._worlds.set_single_island(single)

    @property
    def track_changes(self) -> bool:
        """Whether edits to the loaded stages take effect at the next step. Turning it on catches up with them."""
        self._core.require_alive()
        return self._tracker.enabled

    @track_changes.setter
    @exclusive
    def track_changes(self, track: bool) -> None:
        self._tracker.enable(track)

    @property
    def simulation_time(self) -> float:
        """The sum of the steps taken, in seconds. A masked step counts."""
        return self._settled_clock().time

    @property
    def step_count(self) -> int:
        """The number of steps that advanced time."""
        return self._settled_clock().steps

    @property
    def last_time_step(self) -> float:
        """The size of the last step that advanced time, or 0 before the first."""
        return self._settled_clock().last_step

    @property
    @exclusive
    def shape_paths(self) -> list[str]:
        """The collider prim of each shape, until the structure changes. A prim of several shapes is repeated."""
        return list(self._core.ensure_engine().layout.shape_paths)

    @exclusive
    def step(self, dt: float, sim_time: float | None = None, *, worlds: Any = None) -> int:
        """Advance by `dt` seconds. `sim_time` is accepted, but has no effect. Returns an op.

        On a GPU this queues the work, and waits at most for its broad phase, if contact storage could run out.

        `worlds`, a bool mask or indices, names those that advance; the others stay exactly as they are. A `dt` of 0
        applies pending writes, refreshes the registered queries and runs the callbacks.
        """
        return self._stepper.advance(1, dt, sim_time, False, worlds)

    @exclusive
    def step_sync(self, dt: float, sim_time: float | None = None, *, worlds: Any = None) -> None:
        """Take a step as `step` does, and wait for it."""
        self._stepper.advance(1, dt, sim_time, True, worlds)

    @exclusive
    def step_n_sync(self, n: int, dt: float, current_time: float | None = None, *, worlds: Any = None) -> None:
        """Take `n` steps of `dt` seconds and wait for them. A written force acts in the first.

        Ctrl-C, or an error, stops it between two steps. `step_count` then says how far it came.
        """
        self._stepper.advance(arguments.count(n, "n"), dt, current_time, True, worlds)

    @exclusive
    def register_query(
        self,
        query: Callable[Concatenate["PhysX", _Arguments], _Result],
        /,
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> RegisteredQuery[_Result]:
        """Evaluate `query(physx, *args, **kwargs)` now, and again in every step, before the post-step callbacks.

        `query` is a method such as `PhysX.raycast`, or any function that reads the scene. If it raises now, nothing is
        registered. If it raises in a step, the step goes on, and reading the result raises the error.
        """
        arguments.callback(query, "query")
        if isinstance(getattr(query, "__self__", None), PhysX | TensorBinding | ContactBinding):
            raise PhysXTypeError(
                f"query is given the scene as its first argument, so it cannot be the bound method {query.__name__}: "
                "pass a function such as PhysX.raycast, or `lambda physx: binding.read()`"
            )
        return self._registered.register(lambda physx: query(physx, *args, **kwargs))

    @exclusive
    def create_tensor_binding(
        self,
        pattern: str | None = None,
        prim_paths: Sequence[str] | None = None,
        tensor_type: TensorType = TensorType.RIGID_BODY_POSE,
        *,
        raise_if_empty: bool = False,
    ) -> TensorBinding:
        """Bind what `pattern` matches, by world and then in stage order, or `prim_paths` in their order.

        The `ARTICULATION_` types bind articulations, which match through their root prim or any link. The
        `ACTUATOR_`, `SENSOR_` and `EQUALITY_` types have a row for each copy of a file, which matches through its root
        prim or one of its articulations. A deformable matches through its simulated prim or any above it.
        """
        kind = arguments.member(tensor_type, "tensor_type", TensorType)
        if (pattern is None) == (prim_paths is None):
            raise PhysXValueError("give exactly one of pattern and prim_paths")
        engine = self._core.ensure_engine()
        subject, find = "rigid body", engine.directory.bodies
        if kind in ROBOT_SPECS:
            subject, find = "articulation", engine.directory.robots
        elif kind in MECHANISM_SPECS:
            subject, find = "mechanism", engine.directory.mechanisms
        elif kind in DEFORMABLE_SPECS:
            subject, find = "deformable", engine.directory.deformables
        rows = find(pattern, prim_paths)
        if raise_if_empty and not len(rows):
            raise PhysXValueError(f"no {subject} matches {pattern or prim_paths!r}")
        return TensorBinding(engine, engine.layout, rows, kind)

    @exclusive
    def update_articulations_kinematic(self) -> None:
        """Bring live views of links up to date after a write to joints or roots. `read` and `step` do so themselves."""
        engine = self._core.ensure_engine()
        with self._launcher.active():
            engine.accept_writes()

    @exclusive
    def release(self) -> None:
        """Free the scene. Exported arrays stay valid memory. Safe to call twice."""
        if not self._core.is_released:
            with interrupts_deferred():
                self._stages.release("release")
                self._registered.cancel_all()

    destroy = release

    def _settled_clock(self) -> Clock:
        self._guard.catch_up()
        self._core.require_alive()
        return self._core.clock

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


opaque(PhysX.step)  # and with it every `exclusive` method, since their wrappers share one code object


def internals(physx: PhysX) -> SceneInternals:
    """Return the internal interface of a scene, which is all that the layers above may use besides its API."""
    return physx._internals
