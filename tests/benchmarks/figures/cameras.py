"""Camera frames a second."""

from itertools import product

import numpy as np

from ovphysx import lab
from tests.benchmarks.figures.timing import in_turns

OUTPUTS = (["depth"], ["color"], ["color", "depth", "normals", "segmentation"])


def cluttered(arenas, count=16):
    """Boxes, balls, capsules and cylinders on the ground, ahead of a rover."""
    sim, rng = lab.SimulationManager(lab.SimulationManagerCfg(num_envs=arenas, device="cpu")), np.random.default_rng(0)
    shapes = lab.BoxCfg((0.3, 0.3, 0.4)), lab.SphereCfg(0.2), lab.CapsuleCfg(0.1, 0.2), lab.CylinderCfg(0.15, 0.4)
    for index in range(count):
        place = (*rng.uniform((1.5, -1.5), (4, 1.5)), 0.2)
        sim.add_rigid_object(lab.RigidObjectCfg(uid=f"thing_{index}", shape=shapes[index % 4], init_pos=place))
    sim.add_rigid_object(lab.RigidObjectCfg(uid="rover", shape=shapes[0], init_pos=(0, 0, 0.2)))
    return sim


def cameras(sized):
    for (arenas, side), outputs in product(((256, 64), (64, 128), (4, 512)), OUTPUTS):
        with cluttered(sized(arenas)) as sim:
            view = {"parent": "rover", "offset_pos": (0, 0, 0.8), "look_at": (2.5, 0, 0), "outputs": outputs}
            camera = sim.add_sensor(lab.CameraCfg(uid="camera", width=side, height=side, **view))
            sim.prepare()
            (seconds,) = in_turns(camera.read, repeats=2)
            yield (
                f"{sim.num_envs} arenas of {side} x {side}, {', '.join(outputs)}: {sim.num_envs / seconds:,.0f} frames "
                f"a second ({sim.num_envs * side**2 / seconds / 1e6:.0f} million pixels)"
            )
