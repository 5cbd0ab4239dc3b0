"""The contacts of the last step that `PhysxContactReportAPI` asks for."""

from collections import defaultdict

import mujoco
import numpy as np

from ovphysx.umbrella.engines.backend import Touch
from ovphysx.umbrella.engines.mujoco.world import World
from ovphysx.umbrella.types import ContactData, FrictionAnchor, float3

_Pair = tuple[str, str, str, str]


def touches(world: World) -> list[Touch]:
    scene, model, data = world.scene, world.built.model, world.built.data
    rows, dt = world.built.collider_rows[data.contact.geom].reshape(-1, 2), model.opt.timestep
    thresholds = np.fmin.reduce(scene.colliders["report_threshold"][rows], axis=1)
    found: dict[_Pair, list[tuple[ContactData, FrictionAnchor]]] = defaultdict(list)
    missing: dict[_Pair, float] = {}  # of the force that earns a report
    force = np.zeros(6)
    for index in np.flatnonzero(~np.isnan(thresholds) & (data.contact.efc_address >= 0)).tolist():
        contact, (first, second) = data.contact[index], scene.colliders[np.sort(rows[index])]
        actors = [scene.bodies["path"][end["body"]] if end["body"] >= 0 else end["path"] for end in (first, second)]
        pair = actors[0], actors[1], first["path"], second["path"]
        mujoco.mj_contactForce(model, data, index, force)
        # MuJoCo's force acts on its second geom.
        frame = contact.frame.reshape(3, 3) * (1 if rows[index, 1] < rows[index, 0] else -1)
        position, separation = float3(contact.pos), float(contact.dist)
        point = ContactData(position, float3(frame[0]), separation, float3(dt * force[0] * frame[0]))
        found[pair].append((point, FrictionAnchor(position, float3(dt * force[1:3] @ frame[1:]))))
        missing[pair] = missing.get(pair, thresholds[index]) - force[0]
    return [
        Touch(*pair, [point for point, _ in own], [anchor for _, anchor in own])
        for pair, own in sorted(found.items())
        if missing[pair] <= 0
    ]
