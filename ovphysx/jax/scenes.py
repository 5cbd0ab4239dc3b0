"""A scene's step, with the writes before it and the reads after it, as one JAX operation."""

import ctypes
import math
import weakref
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import Any

import jax
import numpy as np

from ovphysx import arguments
from ovphysx.jax import tapes
from ovphysx.jax.loans import Loan
from ovphysx.jax.primitive import Host, Operation, checked_array
from ovphysx.kernels.native import native
from ovphysx.physx import PhysX, internals
from ovphysx.tensors import transfers
from ovphysx.tensors.binding import TensorBinding
from ovphysx.tensors.errors import PhysXTypeError
from ovphysx.tensors.storage import aligned_bytes


def step(
    physx: PhysX,
    dt: float,
    writes: Iterable[tuple[TensorBinding, Any]] = (),
    reads: Iterable[TensorBinding] = (),
) -> tuple[jax.Array, ...]:
    """Write each `(binding, array)` of `writes` in order, step by `dt`, and return an array for each of `reads`.

    It gives the bits of `write`, `step` and `read`, and runs once and in program order under `jax.jit`, `lax.scan` and
    the other control flow. `dt` must be a Python number. With 0, it writes and reads without advancing time.
    """
    arguments.instance(physx, "physx", PhysX, "a PhysX")
    if isinstance(dt, jax.core.Tracer):
        raise PhysXTypeError("the step size dt must be a Python number, not a traced value: make it a static argument")
    arguments.instance(writes, "writes", Iterable, "a list of (binding, array) pairs")
    arguments.instance(reads, "reads", Iterable, "a list of bindings")
    pairs = list(writes)
    for index, pair in enumerate(pairs):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise PhysXTypeError(f"writes[{index}] must be a pair (binding, array), not a {type(pair).__name__}")
    operation = _Step(physx, arguments.step_size(dt), [binding for binding, _ in pairs], list(reads))
    inputs = []
    for index, (binding, values) in enumerate(pairs):
        array = checked_array(values, binding.shape, f"writes[{index}]", f"its {binding.tensor_type.name} binding")
        inputs.append((array != 0 if binding.dtype.kind == "u" else array).astype(binding.dtype))
    return tuple(operation(*inputs))


class _Step(Operation):
    name = "ovphysx.jax.step"

    def __init__(self, physx: PhysX, dt: float, written: list[TensorBinding], read: list[TensorBinding]) -> None:
        self._physx, self._scene, self._dt, self._written, self._read = physx, internals(physx), dt, written, read
        self._check_bindings()
        self.results = [jax.ShapeDtypeStruct(binding.shape, binding.dtype) for binding in read]
        self._loan = Loan.of(self._scene)
        self._tape: Any = None
        self._copies: tapes.Copies | None = None
        self._progress: list[tapes.Progress] = []

    def run(self, *inputs: Host) -> list[Host]:
        outputs = [_shaped(aligned_bytes(_size(binding)), binding) for binding in self._read]
        self._serve(inputs, outputs, None, may_lend=False)
        return outputs

    def native(self) -> tuple[int, int] | None:
        if self._physx.device != "cpu":
            return None
        if self._tape is None:
            self._check_bindings()
            self._copies = tapes.Copies.of(self._written, self._read) if self._dt else None
            finish = weakref.WeakMethod(self._finish)
            self._callback = lambda *given: finish()(*given)  # type: ignore[misc]
            self._tape = native.Tape(self._loan.native, self._dt, self._callback, len(self._written), len(self._read))
        serve, tape = self._tape.addresses()
        return serve, tape

    def _check_bindings(self) -> None:
        self._scene.require_alive()
        for name, bindings in (("writes", self._written), ("reads", self._read)):
            for index, binding in enumerate(bindings):
                transfers.check_use(binding, self._scene.guard, f"{name}[{index}]", name == "writes")

    def _finish(self, entry: int, inputs: list[int], outputs: list[int]) -> str:
        """Do what the tape has not done, which stopped after `entry` or never started. Return the text of an error."""
        try:
            progress = self._progress[entry] if entry >= 0 else None
            may_lend = not self._scene.guard.is_held_here()  # a caller that holds it goes on using the scene
            self._serve(_arrays(inputs, self._written), _arrays(outputs, self._read), progress, may_lend)
        except BaseException as error:
            return f"{type(error).__name__} in {self.name}: {error}"
        return ""

    def _serve(
        self, inputs: Sequence[Host], outputs: Sequence[Host], progress: tapes.Progress | None, may_lend: bool
    ) -> None:
        scene, loan = self._scene, self._loan
        with loan.serving(scene):
            term = loan.term
            if progress:
                scene.engine().resume(self._dt if progress.has_stepped else 0.0)
            else:
                self._check(inputs)
            engine, copies = scene.engine(), self._copies if may_lend and not scene.steps_need_python() else None
            before = engine.routine() if copies and not progress else None
            record: list[Any] = []
            with before[0].recording(record) if before else nullcontext():
                self._perform(inputs, outputs, progress or tapes.Progress(), copies if before else None, record)
            if not may_lend or not (after := scene.engine().routine()):
                return
            runner, mirrors, routine = after
            term = loan.lend(scene, routine, term, self._physx.simulation_time)
            if term and copies and before and before[2] == routine and None not in record:
                self._progress = tapes.load(self._tape, term, engine, runner, record + copies.refreshing(mirrors))

    def _check(self, inputs: Sequence[Host]) -> None:
        """Before anything is written. The first write checks itself."""
        self._check_bindings()
        self._scene.refuse_in_callback(self.name)
        for binding, values in zip(self._written[1:], inputs[1:], strict=True):
            transfers.check_values(binding, values)

    def _perform(
        self,
        inputs: Sequence[Host],
        outputs: Sequence[Host],
        done: tapes.Progress,
        copies: tapes.Copies | None,
        record: list[Any],
    ) -> None:
        """Make the ordinary calls. With `copies`, note each in `record`, among the runs that the runner notes there."""
        for index in range(done.writes, len(inputs)):
            if copies:
                self._scene.engine().prepare_write(copies.watches[index])  # what `write` would run before its copy
                record += copies.writes[index]
            self._written[index].write(inputs[index])
        if not done.has_stepped:
            self._physx.step(self._dt)
        for index, output in enumerate(outputs):
            self._read[index].read(output)
            if copies:
                record.append(copies.reads[index])


def _size(binding: TensorBinding) -> int:
    return math.prod(binding.shape) * binding.dtype.itemsize


def _shaped(memory: Any, binding: TensorBinding) -> Host:
    return np.ndarray(binding.shape, binding.dtype, memory)


def _arrays(addresses: list[int], bindings: list[TensorBinding]) -> list[Host]:
    """Over XLA's buffers."""
    return [
        _shaped((ctypes.c_char * _size(binding)).from_address(address), binding)
        for address, binding in zip(addresses, bindings, strict=True)
    ]
