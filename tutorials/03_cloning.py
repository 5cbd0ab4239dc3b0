"""Clone a scene into worlds that never touch, give each its own gravity, and reset one of them."""

from pathlib import Path

import numpy as np

from ovphysx import PhysX

GRAVITIES = {"Earth": 9.81, "Mars": 3.71, "Moon": 1.62}  # m/s²

with PhysX() as physx:
    physx.add_usd(Path(__file__).with_name("box.usda"))

    # The source is world 0, and each copy is the next. They may all lie in one place. The ground is outside the
    # source, so they share it.
    physx.clone("/World/envs/env_0", ["/World/envs/env_1", "/World/envs/env_2"])
    physx.gravity = np.array([(0, 0, -gravity) for gravity in GRAVITIES.values()])

    # Bind after cloning, which retires older bindings. Copies have no prims, but their paths match patterns.
    boxes = physx.create_tensor_binding("/World/envs/*/box")

    def report(when: str) -> None:
        for world, place, pose in zip(boxes.worlds, GRAVITIES, boxes.read(np.empty(boxes.shape)), strict=True):
            print(f"{when}: world {world} ({place})   height = {pose[2]:.3f} m")

    physx.step_n_sync(24, 1 / 60)
    report("after 0.4 s")

    physx.reset_worlds([1])  # its box is as it was loaded, and its gravity stays; the others go on
    physx.step_n_sync(24, 1 / 60)
    report("0.4 s after the reset")
