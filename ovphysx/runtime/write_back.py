"""Showing the state of the simulation on its stages."""

import numpy as np

from ovphysx.model.table import Column
from ovphysx.runtime.sources import Source, Sources
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.guard import exclusive
from ovphysx.usd.live.writer import StageWriter


class WriteBack(Sources):
    @exclusive
    def write_to_stage(self) -> None:
        """Put poses, velocities, joint states and instancer arrays into each stage's session layer.

        Clones have no prims, and are left out. The root layer is never touched.
        """
        self._running()
        oldest = {self._open(source): (handle, source) for handle, source in reversed(self._sources.items())}
        states = {stage: self._state_of(handle, source) for stage, (handle, source) in oldest.items()}
        for stage, (_, source) in oldest.items():
            if stage not in self._writers:
                self._writers[stage] = StageWriter(stage, source.description)
            elif self._writers[stage].description is not source.description:
                self._writers[stage].settle(source.description)
            spared = None if source.listener is None else source.listener.edits().moved_prims()
            self._writers[stage].write(*states[stage], spared=spared)

    @exclusive
    def revert_stage(self) -> None:
        """Take out of the stages exactly what `write_to_stage` has put in. The simulation stays as it is."""
        self._structure()
        for writer in self._writers.values():
            writer.revert()

    def _state_of(self, handle: int, source: Source) -> tuple[Column, Column, Column, Column]:
        """In the order of its description. Only these rows are fetched, however many clones there are."""
        engine, description = self._running(), source.description
        model, layout, storage, launcher = engine.structure, engine.layout, engine.storage, self._launcher
        first = np.append(model.bodies["handle"] >= handle, True).argmax()  # its clones come after it
        rows = layout.body_rows[first : first + len(description.bodies)]
        robots = np.argsort(layout.robots.order)[
            model.bodies["robot"][[first + r.links[0] for r in description.articulations]]
        ]
        in_use = np.arange(storage.sizes["dof_slot"]) < layout.robots.dof_counts[robots, None]

        with launcher.active():
            engine.accept_writes()

            def fetched(values: Column, chosen: Column) -> Column:
                return launcher.to_host(values[launcher.xp.asarray(chosen)]).astype(float)

            position, residual, rotation, linear, angular = np.split(
                fetched(storage["state"], rows), [3, 6, 10, 13], axis=1
            )
            dofs = [fetched(storage[name], robots)[in_use] for name in ("dof_position", "dof_velocity")]
        poses = np.hstack([position + residual + model.origins[layout.worlds[rows]], rotation])
        velocities = np.hstack([linear, angular])
        if not (is_finite := np.isfinite(np.hstack([poses, velocities])).all(axis=1)).all():
            path = layout.paths[rows[is_finite.argmin()]]
            raise PhysXValueError(f"{path}: its state is not finite, so it cannot be written; mend or reset its world")
        return poses, velocities, dofs[0], dofs[1]
