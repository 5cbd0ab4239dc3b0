"""A contact binding: the forces that chosen bodies felt in the last step."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ovphysx.engine import Engine
from ovphysx.runtime.sensors import POINT, Sensors
from ovphysx.tensors import foreign
from ovphysx.tensors.errors import PhysXError, PhysXTypeError, PhysXValueError
from ovphysx.tensors.guard import exclusive
from ovphysx.tensors.storage import Array, new_array


class ContactBinding:
    """S sensor bodies, each with F filters. Make one with `PhysX.create_contact_binding`.

    Forces act on the sensor, in the world frame, and are means over the last step. Each `read_` call fills the DLPack
    tensors that it is given; those with one `output` return it, or a new array on the device.
    """

    def __init__(self, engine: Engine, sensors: Sensors, most_points: int) -> None:
        self._engine: Engine | None = engine
        self._guard, self._memory = engine.guard, engine.storage.memory
        self._sensors, self._most_points = sensors, most_points

    @property
    def sensor_count(self) -> int:
        """The number of sensors in all worlds, S."""
        return len(self._sensors.paths)

    @property
    def filter_count(self) -> int:
        """The number of filters of each sensor, F."""
        return self._sensors.columns

    @property
    def max_contact_data_count(self) -> int:
        """The most contact points that a read may list, or 0 if only the buffers limit that."""
        return self._most_points

    @property
    def sensor_paths(self) -> list[str]:
        """The [S] body paths of the sensors, pattern by pattern and then by world."""
        return list(self._sensors.paths)

    @property
    def filter_paths(self) -> list[list[str]]:
        """[S][F]: the body or static collider that each filter matches, or its pattern if that is not just one."""
        return self._sensors.filter_paths()

    @exclusive
    def read_net_forces(self, output: Any = None) -> Any:
        """Read the [S, 3] sums of the normal forces on each sensor."""
        return self._read_sums(output, of_friction=False, by_filter=False)

    @exclusive
    def read_force_matrix(self, output: Any = None) -> Any:
        """Read the [S, F, 3] normal forces on each sensor from each filter."""
        return self._read_sums(output, of_friction=False, by_filter=True)

    @exclusive
    def read_net_friction_forces(self, output: Any = None) -> Any:
        """Read the [S, 3] sums of the friction forces on each sensor."""
        return self._read_sums(output, of_friction=True, by_filter=False)

    @exclusive
    def read_friction_force_matrix(self, output: Any = None) -> Any:
        """Read the [S, F, 3] friction forces on each sensor from each filter."""
        return self._read_sums(output, of_friction=True, by_filter=True)

    @exclusive
    def read_contact_data(
        self, contact_forces: Any, positions: Any, normals: Any, separations: Any, counts: Any, start_indices: Any
    ) -> None:
        """Read each contact point's normal force [C, 1], position [C, 3], normal [C, 3] and separation [C, 1].

        Those of sensor s and filter f are `counts[s, f]` rows from `start_indices[s, f]`. Further rows are zeroed.
        """
        buffers = {
            "contact_forces": contact_forces,
            "positions": positions,
            "normals": normals,
            "separations": separations,
        }
        self._read_points(buffers, ("force", "position", "normal", "separation"), counts, start_indices)

    @exclusive
    def read_friction_data(self, friction_forces: Any, friction_points: Any, counts: Any, start_indices: Any) -> None:
        """Read the friction forces [C, 3] and their points [C, 3], in the rows of `read_contact_data`."""
        buffers = {"friction_forces": friction_forces, "friction_points": friction_points}
        self._read_points(buffers, ("friction", "position"), counts, start_indices)

    def destroy(self) -> None:
        """Release its reference to the simulation. It is safe to call this twice."""
        self._engine = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def __repr__(self) -> str:
        return f"<ContactBinding of {self.sensor_count} sensors and {self.filter_count} filters on {self._memory.name}>"

    def _live_engine(self) -> Engine:
        if self._engine is None:
            raise PhysXError("this contact binding was destroyed")
        if self._engine.retired:
            raise PhysXError(f"this contact binding was made before {self._engine.retired}: create a new one")
        return self._engine

    def _output(self, tensor: Any, name: str, shape: Sequence[int | None], kinds: str = "f") -> Array:
        """Check an output tensor. None in `shape` accepts any length."""
        target = foreign.as_output(tensor, self._memory)
        if target.ndim != len(shape) or any(n not in (None, m) for n, m in zip(shape, target.shape, strict=True)):
            wanted = ", ".join("C" if length is None else str(length) for length in shape)
            raise PhysXValueError(f"{name} has shape {tuple(target.shape)}, but must have shape ({wanted})")
        if target.dtype.kind not in kinds or (kinds != "f" and target.dtype.itemsize < 4):
            wanted = "real numbers" if kinds == "f" else "integers of 32 bits or more"
            raise PhysXTypeError(f"{name} holds {target.dtype}, but must hold {wanted}")
        return target

    def _read_sums(self, output: Any, of_friction: bool, by_filter: bool) -> Any:
        engine, memory = self._live_engine(), self._memory
        shape = (self.sensor_count, self.filter_count, 3) if by_filter else (self.sensor_count, 3)
        with memory.active():
            target = None if output is None else self._output(output, "output", shape)
            sums = new_array(memory, shape, np.dtype(np.float32))
            self._sensors.sum_forces(engine, of_friction, None if by_filter else sums, sums if by_filter else None)
            if target is None:
                return sums
            foreign.fill(target, sums, memory)
        return output

    def _read_points(self, buffers: dict[str, Any], members: Sequence[str], counts: Any, starts: Any) -> None:
        engine, memory, cells = self._live_engine(), self._memory, (self.sensor_count, self.filter_count)
        if not self.filter_count:
            raise PhysXValueError('points are listed by filter, and this binding has none: "/**" takes everything')
        with memory.active():
            spans = [_words_of(member) for member in members]
            targets = [
                self._output(tensor, name, (None, span.stop - span.start))
                for (name, tensor), span in zip(buffers.items(), spans, strict=True)
            ]
            tables = self._output(counts, "counts", cells, "iu"), self._output(starts, "start_indices", cells, "iu")
            listing = self._sensors.list_points(engine)
            needed = len(listing.points)
            limits = dict(zip(buffers, map(len, targets), strict=True))
            for name, limit in (limits | {"max_contact_data_count": self._most_points or needed}).items():
                if limit < needed:
                    raise PhysXValueError(f"{name} has room for {limit} contact points, but {needed} are needed")
            for target, span in zip(targets, spans, strict=True):
                foreign.fill(target[:needed], listing.points[:, span], memory)
                target[needed:] = 0
            for table, values in zip(tables, (listing.counts, listing.starts), strict=True):
                foreign.fill(table, values.reshape(cells), memory)


def _words_of(member: str) -> slice:
    kind, offset = POINT.fields[member][:2]  # type: ignore[index]
    return slice(offset // 4, (offset + kind.itemsize) // 4)
