"""The simulation, as its users see it."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from types import TracebackType
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ovphysx import arguments
from ovphysx.config import PhysXConfig
from ovphysx.devices import open_device
from ovphysx.engine import Engine
from ovphysx.kernels.gpu_launcher import GpuLauncher
from ovphysx.model.cloning import with_clones
from ovphysx.model.matching import matching_bodies, matching_robots
from ovphysx.model.model import Model
from ovphysx.model.paths import checked_path, checked_roots
from ovphysx.model.sources import conflicts, with_source, without_source
from ovphysx.model.worlds import with_assigned_worlds
from ovphysx.tensors import foreign
from ovphysx.tensors.binding import TensorBinding
from ovphysx.tensors.errors import PhysXError, PhysXTimeoutError, PhysXTypeError, PhysXValueError, warn
from ovphysx.tensors.types import ROBOT_SPECS, TensorType
from ovphysx.usd import describe, open_stage

_NAMED_PRIMS = 20


class PhysX:
    """One scene of any number of worlds, on `device`: "auto", "cpu", "gpu" or "cuda:N".

    Lengths and masses are in the stage's units, angles in radians, and quaternions xyzw.
    """

    def __init__(self, config: PhysXConfig | None = None, *, device: str = "auto") -> None:
        if not isinstance(config, PhysXConfig | None):
            raise PhysXTypeError(f"config must be a PhysXConfig, not {config!r}; the device goes in device=")
        self._config = config or PhysXConfig()
        self._launcher = open_device(device, self._config.num_threads)
        self._model: Model | None = Model()  # None once released
        self._engine: Engine | None = None  # built when it is first needed; from then on it holds the state
        self._last_op = self._last_handle = 0

    @property
    def device(self) -> str:
        """Where the simulation and its tensors live: "cpu" or "cuda:N"."""
        return self._launcher.name

    @property
    def stream(self) -> Any:
        """The CUDA stream that work is queued on. Takes a CuPy or PyTorch stream, or a handle. None on the CPU."""
        return self._launcher.stream if isinstance(self._launcher, GpuLauncher) else None

    @stream.setter
    def stream(self, stream: Any) -> None:
        if isinstance(self._launcher, GpuLauncher):
            self._launcher.use_stream(stream)
        elif stream is not None:
            raise PhysXValueError("stream can only be set on a GPU, and this simulation is on the CPU")

    @property
    def world_count(self) -> int:
        return self._structure().world_count

    @property
    def world_origins(self) -> NDArray[np.float32]:
        """[W, 3] on the host: where the root of each world's subtree is."""
        return self._structure().origins[:-1].copy()

    def add_usd(self, source: "str | os.PathLike[str] | Any", path_prefix: str = "") -> tuple[int, int]:
        """Load a USD file or a `Usd.Stage`, with its prim paths below `path_prefix`. Returns a handle and an op."""
        model = self._structure()
        prefix = "" if path_prefix == "" else checked_path(path_prefix, "path_prefix").rstrip("/")
        description = describe(open_stage(source))
        messages = _grouped([*description.warnings, *conflicts(model, description)], prefix)
        if messages and self._config.strict:
            raise PhysXValueError("strict loading refuses this stage: " + "; ".join(messages))
        for message in messages:
            warn(message)
        handle = self._last_handle + 1
        op = self._restructure("add_usd", lambda model: with_source(model, description, prefix, handle))
        self._last_handle = handle
        return handle, op

    def remove_usd(self, handle: int) -> int:
        """Take out what `add_usd` loaded, and its clones."""
        if arguments.count(handle, "handle") not in self._structure().stages:
            raise PhysXValueError(f"handle {handle} is not that of a loaded stage")
        return self._restructure("remove_usd", lambda model: without_source(model, handle))

    def reset(self) -> int:
        """Empty the scene."""
        self._structure()
        return self._adopt(Model(), "reset")

    def clone(
        self, source_path: str, target_paths: Sequence[str], parent_transforms: Any = None, *, env_ids: Any = None
    ) -> int:
        """Copy a subtree ("/" for everything) once for each target path, each into a world of its own.

        `parent_transforms` is [n, 7], the world pose of each target's root; None leaves the copies where the source
        is. `env_ids` names each target's world, new or existing, instead of the next unused one.
        """
        source, targets = checked_path(source_path, "source_path"), checked_roots(target_paths, "target_paths")
        places = (
            None if parent_transforms is None else arguments.placements(parent_transforms, len(targets), self._launcher)
        )
        worlds = None if env_ids is None else arguments.world_ids(env_ids, len(targets), self._launcher)
        return self._restructure("clone", lambda model: with_clones(model, source, targets, places, worlds))

    def assign_worlds(self, paths: Sequence[str]) -> int:
        """Make worlds 0 to n - 1 of subtrees that are already loaded."""
        roots = checked_roots(paths, "paths")
        return self._restructure("assign_worlds", lambda model: with_assigned_worlds(model, roots))

    def step(self, dt: float, sim_time: float | None = None) -> int:
        """Advance by `dt` seconds. On a GPU this only queues the work. Nothing depends on the caller's clock."""
        return self._advance(1, dt, sim_time, wait=False)

    def step_sync(self, dt: float, sim_time: float | None = None) -> None:
        """Advance by `dt` seconds and wait for it."""
        self._advance(1, dt, sim_time, wait=True)

    def step_n_sync(self, n: int, dt: float, current_time: float | None = None) -> None:
        """Take `n` steps of `dt` seconds and wait for them. A written force acts in the first."""
        self._advance(arguments.count(n, "n"), dt, current_time, wait=True)

    def wait_op(self, op: int, timeout_ns: int | None = None) -> None:
        """Wait for the call that returned `op`."""
        if not 0 < arguments.count(op, "op", np.inf) <= self._last_op:
            raise PhysXValueError(f"op {op} was not returned by this simulation")
        self.wait_all(timeout_ns)

    def wait_all(self, timeout_ns: int | None = None) -> None:
        """Wait for all queued work, or raise a `TimeoutError`."""
        self._structure()
        timeout = None if timeout_ns is None else arguments.count(timeout_ns, "timeout_ns", np.inf) / 1e9
        if not self._launcher.wait(timeout):
            raise PhysXTimeoutError(f"queued work did not finish within timeout_ns={timeout_ns}")
        if self._engine:
            with self._launcher.active():
                self._engine.handle_events()

    def warmup(self) -> None:
        """Allocate and compile now, not in the first step. Time does not advance."""
        self._running().warm_up()

    warmup_gpu = warmup

    def create_tensor_binding(
        self,
        pattern: str | None = None,
        prim_paths: Sequence[str] | None = None,
        tensor_type: TensorType = TensorType.RIGID_BODY_POSE,
        *,
        raise_if_empty: bool = False,
    ) -> TensorBinding:
        """Bind what `pattern` matches, by world and then in stage order, or `prim_paths` in their order.

        The `ARTICULATION_` types bind articulations, which match through their root prim or any link.
        """
        kind = arguments.tensor_type(tensor_type)
        if (pattern is None) == (prim_paths is None):
            raise PhysXValueError("give exactly one of pattern and prim_paths")
        engine, of_robots = self._running(), kind in ROBOT_SPECS
        rows = (matching_robots if of_robots else matching_bodies)(engine.layout, pattern, prim_paths)
        if raise_if_empty and not len(rows):
            raise PhysXValueError(
                f"no {'articulation' if of_robots else 'rigid body'} matches {pattern or prim_paths!r}"
            )
        return TensorBinding(engine, engine.layout, rows, kind)

    def update_articulations_kinematic(self) -> None:
        """Bring live views of links up to date after a write to joints or roots. `read` and `step` do so themselves."""
        engine = self._running()
        with self._launcher.active():
            engine.accept_writes()

    def world_status(self) -> Any:
        """[W] int32 on the device: 0 for a healthy world, else its `WorldStatus` flags."""
        engine = self._running()
        with self._launcher.active():
            engine.accept_writes()
            return engine.storage["status"][:-1].copy()

    def reset_worlds(self, worlds: Any) -> None:
        """Put worlds, given as indices or a bool mask, back as they were loaded. Written properties stay."""
        engine, count = self._running(), self.world_count
        with self._launcher.active():
            picked = foreign.as_input(worlds, self._launcher, "worlds")
            if picked.dtype == bool:
                engine.reset(foreign.row_mask(picked, count, self._launcher, "worlds"), None)
            else:
                engine.reset(*foreign.mask_of_indices(picked, count, self._launcher, "worlds"))

    def release(self) -> None:
        """Free the scene. Exported arrays stay valid memory. Safe to call twice."""
        if self._model is not None:
            self._adopt(None, "release")

    destroy = release

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.release()

    def _structure(self) -> Model:
        """The model, which lacks its state while there is an engine."""
        if self._model is None:
            raise PhysXError("this PhysX was released")
        return self._model

    def _running(self) -> Engine:
        if self._engine is None:
            self._engine = Engine(self._structure(), self._launcher, self._config)
            self._model = self._engine.structure
        return self._engine

    def _restructure(self, call: str, edit: Callable[[Model], Model]) -> int:
        return self._adopt(edit(self._engine.current_model() if self._engine else self._structure()), call)

    def _adopt(self, model: Model | None, call: str) -> int:
        if self._engine:
            self._launcher.wait()
            self._engine.retired = f"{call}()"
        self._model, self._engine = model, None
        self._last_op += 1
        return self._last_op

    def _advance(self, steps: int, dt: float, clock: float | None, wait: bool) -> int:
        seconds = arguments.step_size(dt)
        if clock is not None:
            arguments.number(clock, "the time")
        self._running().step(seconds, steps if seconds else 0, wait)
        self._last_op += 1
        return self._last_op


def _grouped(lines: Iterable[str], prefix: str) -> list[str]:
    """One message for all the prims that have the same thing to say."""
    prims = defaultdict(list)
    for line in lines:
        path, _, text = line.partition(": ")
        prims[text].append((prefix + path).rstrip("/") or "/")
    return [
        ", ".join(names[:_NAMED_PRIMS])
        + (f" and {len(names) - _NAMED_PRIMS} more (`ovphysx inspect` lists all)" if len(names) > _NAMED_PRIMS else "")
        + f": {text}"
        for text, names in prims.items()
    ]
