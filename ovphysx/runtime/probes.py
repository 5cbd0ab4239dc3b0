"""One ray, sweep or overlap: its geometry, and the kernels' answer to it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovphysx import arguments
from ovphysx.description import Floats, ShapeKind
from ovphysx.engine import Engine
from ovphysx.geometry import poses
from ovphysx.geometry.solids import CORNERS
from ovphysx.model.paths import within
from ovphysx.model.table import Column
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.storage import Memory, new_array

# As in kernels/queries/probes.cuh.
_FOUND = np.dtype([("distance", "f4"), ("position", "f4", 3), ("normal", "f4", 3), ("shape", "i4"), ("triangle", "i4")])
_FIRST_CAPACITY = 64


class Probe(NamedTuple):
    """A query shape: the hull of `points` grown by `radius`, or loaded `shapes`, or with neither a ray."""

    origin: Floats
    points: Floats = np.zeros((0, 3))
    radius: float = 0.0
    shapes: Column = np.zeros(0, np.int32)


def sphere_probe(memory: Memory, radius: Any, position: Any = (0, 0, 0)) -> Probe:
    size = arguments.length(arguments.number(radius, "radius"), "radius")
    if not size:
        raise PhysXValueError("radius must be greater than 0")
    return Probe(arguments.vector(position, "position", memory), np.zeros((1, 3)), size)


def box_probe(memory: Memory, half_extent: Any, position: Any = (0, 0, 0), rotation: Any = (0, 0, 0, 1)) -> Probe:
    half = arguments.vector(half_extent, "half_extent", memory)
    if half.min() < 0 or not half.any():
        raise PhysXValueError(f"half_extent must not be negative, or all 0, but is {half.tolist()}")
    corners = poses.rotate(arguments.unit_vector(rotation, "rotation", memory, 4), half * CORNERS)
    return Probe(arguments.vector(position, "position", memory), corners)


def loaded_probe(engine: Engine, path: str) -> Probe | None:
    """The colliders at or below a prim, if there are any."""
    shapes = np.flatnonzero(within(engine.layout.shape_paths, path))
    if np.isin(shapes, engine.layout.deformables.shapes).any():
        raise PhysXValueError(f"prim_path {path} holds a deformable, which cannot be the shape of a query")
    if (engine.structure.shapes["kind"][engine.layout.shape_order[shapes]] == ShapeKind.PLANE).any():
        raise PhysXValueError(f"prim_path {path} holds a plane, which is endless")
    return Probe(np.zeros(3), shapes=shapes) if len(shapes) else None


def found_by(
    engine: Engine, probe: Probe, direction: Floats, distance: float, worlds: range, both_sides: bool
) -> NDArray[np.void]:
    """Return the hits on the host, nearest first, with positions relative to the origins of their worlds."""
    memory, rounded = engine.storage.memory, probe.origin.astype(np.float32)
    numbers = np.array([*rounded, *(probe.origin - rounded), *direction, distance, probe.radius], np.float32)
    capacity, xp = _FIRST_CAPACITY, memory.xp
    with memory.active():
        engine.locate_shapes()
        points, shapes = (
            xp.asarray(np.ascontiguousarray(part, kind)) if len(part) else None
            for part, kind in ((probe.points, np.float32), (probe.shapes, np.int32))
        )
        while True:
            answer = new_array(memory, (1 + capacity * _FOUND.itemsize // 4,), np.dtype(np.int32))
            geometry = xp.asarray(numbers), points, len(probe.points), shapes, len(probe.shapes)
            engine.serve("probe", *geometry, worlds.start, len(worlds), both_sides, answer, answer[1:], capacity)
            words = memory.to_host(answer)
            if (count := int(words[0])) <= capacity:
                break
            capacity = count
    found = words[1:].view(_FOUND)[:count]
    if len(probe.shapes):
        found = found[~np.isin(found["shape"], probe.shapes)]
    return found[np.lexsort((*found["position"].T, found["shape"], found["distance"]))]
