"""Loads an edited model into a running engine's own buffers, so that bindings and views stay valid."""

import numpy as np

from ovphysx.engine import Engine
from ovphysx.kernels.launcher import Call
from ovphysx.model.buffers import model_buffers, without_state
from ovphysx.model.layout import Layout
from ovphysx.model.model import Model
from ovphysx.tensors.flags import Feature
from ovphysx.tensors.storage import FIELD_BY_NAME

_CONTACT_FIELDS = ("contact", "first_contact")  # they stay where they are, with the forces that sensors read


def refit(engine: Engine, model: Model, substeps: int) -> bool:
    """`model` is the engine's current one, edited without a change of rows. False if it needs another schedule."""
    layout, old = Layout(model), engine.layout
    same_designs = np.array_equal(layout.robots.design_index, old.robots.design_index)
    same_designs = same_designs and np.array_equal(layout.robots.design_words(), old.robots.design_words())
    if not (same_designs and np.array_equal(layout.joints.colors, old.joints.colors)):
        return False
    storage, launcher, tiling = engine.storage, engine._launcher, engine._tiling
    buffers = model_buffers(model, layout, tiling, engine._capacities, substeps)
    for name in (*_CONTACT_FIELDS, *tiling.buffers):
        del buffers[name]
    buffers["scene"]["features"] |= int(engine._features)
    sizes = {FIELD_BY_NAME[name].domain: len(rows) for name, rows in buffers.items()}

    launcher.wait()
    with launcher.active():
        # Only what no binding reaches can differ in size: hulls, meshes, forces and the like.
        storage.resize({domain: size for domain, size in sizes.items() if size != storage.sizes[domain]})
        for name, rows in buffers.items():
            storage.upload(name, rows)
        engine.layout, engine.structure = layout, without_state(model)
        engine._features, engine._shared_shapes_are_placed = Feature(int(buffers["scene"]["features"][0])), False
        engine._reported &= model.status
        engine._runner = launcher.bind(storage, tiling)
        engine._runner.run(Call("start", "start"))
        engine._finish_run()
    return True
