"""The chosen worlds of one structure of a scene."""

from functools import cached_property

import numpy as np
import scipy

from ovphysx import PhysX, TensorBinding, TensorType
from ovphysx.description import Floats
from ovphysx.model.table import Column
from ovphysx.physx import internals
from ovphysx.rendering.looks import Looks
from ovphysx.rendering.pieces import EVERY_WORLD, Piece
from ovphysx.tensors.foreign import to_host
from ovphysx.view.grid import Grid


class VisibleWorlds:
    """The worlds that can be drawn. A body's `place` is its index in `rows`."""

    def __init__(self, physx: PhysX, worlds: Column, spacing: float | None) -> None:
        self.physx, self.engine = physx, internals(physx).engine()
        layout, model = self.engine.layout, self.engine.structure
        self.worlds: Column = worlds[worlds < model.world_count]
        self.rows = np.flatnonzero(np.isin(layout.worlds, self.worlds) | layout.shared)
        self.owners: Column = np.where(layout.shared[self.rows], EVERY_WORLD, layout.worlds[self.rows])
        self.paths: list[str] = layout.paths[self.rows].tolist()
        self.robots = np.flatnonzero(np.isin(layout.robots.worlds, self.worlds))
        self.looks, units = Looks(internals(physx), self.worlds, self.rows), model.settings.units
        self.grid = Grid(self.worlds, model.origins[self.worlds], units.up_axis, spacing)
        is_metric = units.meters_per_unit == 1
        self.length = "m" if is_metric else {0.01: "cm", 0.001: "mm"}.get(round(units.meters_per_unit, 6), "units")
        self.mass = "kg" if units.kilograms_per_unit == 1 else "units"
        self.force = "N" if is_metric and self.mass == "kg" else f"{self.mass} {self.length}/s²"
        self._bindings: dict[tuple[TensorType, str | None], TensorBinding] = {}

    def binding(self, tensor_type: TensorType, path: str | None = None) -> TensorBinding:
        """Of one prim, or else of the visible bodies."""
        if (key := (tensor_type, path)) not in self._bindings:
            self._bindings[key] = self.physx.create_tensor_binding(None, [path] if path else self.paths, tensor_type)
        return self._bindings[key]

    def read(self, tensor_type: TensorType, path: str | None = None) -> Floats:
        """Download the tensor of the visible bodies, or one prim's row."""
        values = to_host(self.binding(tensor_type, path)).astype(float)
        return np.asarray(values[0]) if path else values

    def write(self, tensor_type: TensorType, path: str, values: Floats) -> None:
        self.binding(tensor_type, path).write(values[None])

    def poses(self) -> Floats:
        return self.read(TensorType.RIGID_BODY_POSE)

    def scales(self) -> Floats | None:
        """Of all shapes, once any may have been scaled."""
        return self.looks.sizes(np.s_[:])["factor"] if "shape_scale" in self.engine.storage.bound_fields else None

    def links_of(self, robot: int) -> Column:
        """Their places."""
        links = self.engine.layout.robots.links[robot]
        return np.asarray(np.searchsorted(self.rows, links[links >= 0]))

    def robot_of(self, place: int) -> int | None:
        owners = self.robots[(self.engine.layout.robots.links[self.robots] == self.rows[place]).any(axis=1)]
        return int(owners[0]) if len(owners) else None

    def assembly_of(self, place: int) -> Column:
        """The places of all bodies that joints join it to."""
        return np.flatnonzero(self._assemblies == self._assemblies[place])

    @cached_property
    def _assemblies(self) -> Column:
        joints, count = self.engine.layout.joints, len(self.rows)
        joined = joints.bodies[np.isin(joints.worlds, self.worlds) & joints.dynamic.all(axis=1)]
        trees = (np.column_stack([links, np.roll(links, 1)]) for links in map(self.links_of, self.robots.tolist()))
        ends = np.vstack([np.searchsorted(self.rows, joined), *trees]).T
        graph = scipy.sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (count, count))
        return np.asarray(scipy.sparse.csgraph.connected_components(graph, directed=False)[1])

    def pieces(self, as_colliders: bool) -> list[Piece]:
        return self.looks.colliders(self.worlds) if as_colliders else self.looks.visuals()
