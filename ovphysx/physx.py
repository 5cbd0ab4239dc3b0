"""The simulation, as its users see it."""

from collections.abc import Sequence
from typing import Any, Self

from ovphysx import arguments
from ovphysx.config import PhysXConfig
from ovphysx.devices import open_device
from ovphysx.kernels.gpu.launcher import GpuLauncher
from ovphysx.kernels.native import interrupts_deferred
from ovphysx.runtime.bodies import Bodies
from ovphysx.runtime.contacts import Contacts
from ovphysx.runtime.queries import Queries
from ovphysx.runtime.snapshots import Snapshots
from ovphysx.runtime.statistics import Statistics
from ovphysx.runtime.stepping import Stepping
from ovphysx.runtime.worlds import Worlds
from ovphysx.tensors.binding import TensorBinding
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError
from ovphysx.tensors.guard import exclusive
from ovphysx.tensors.types import ROBOT_SPECS, TensorType


class PhysX(Queries, Contacts, Worlds, Bodies, Snapshots, Statistics, Stepping):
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
        super().__init__(config, open_device(device, config.num_threads, active_cuda_gpus))

    @property
    def device(self) -> str:
        """Where the simulation and its tensors live: "cpu" or "cuda:N"."""
        return self._launcher.name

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

        The `ARTICULATION_` types bind articulations, which match through their root prim or any link.
        """
        kind = arguments.tensor_type(tensor_type)
        if (pattern is None) == (prim_paths is None):
            raise PhysXValueError("give exactly one of pattern and prim_paths")
        engine, of_robots = self._running(), kind in ROBOT_SPECS
        rows = (engine.directory.robots if of_robots else engine.directory.bodies)(pattern, prim_paths)
        if raise_if_empty and not len(rows):
            raise PhysXValueError(
                f"no {'articulation' if of_robots else 'rigid body'} matches {pattern or prim_paths!r}"
            )
        return TensorBinding(engine, engine.layout, rows, kind)

    @exclusive
    def update_articulations_kinematic(self) -> None:
        """Bring live views of links up to date after a write to joints or roots. `read` and `step` do so themselves."""
        engine = self._running()
        with self._launcher.active():
            engine.accept_writes()

    @exclusive
    def release(self) -> None:
        """Free the scene. Exported arrays stay valid memory. Safe to call twice."""
        if self._model is not None:
            with interrupts_deferred():
                self._adopt(None, "release")

    destroy = release

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
