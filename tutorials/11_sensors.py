"""Give a box two sensors: a ray that looks down, and the force with which the ground carries it."""

from pathlib import Path

import numpy as np

from ovphysx import PhysX, TensorType

WORLDS = 256
DT = 1 / 120

with PhysX(device="cpu") as physx:
    physx.add_usd(Path(__file__).with_name("box.usda"))
    physx.clone("/World/envs/env_0", [f"/World/envs/env_{i}" for i in range(1, WORLDS)])
    position = physx.create_tensor_binding("/World/envs/*/box").view()[:, :3]
    masses = physx.create_tensor_binding("/World/envs/*/box", tensor_type=TensorType.RIGID_BODY_MASS)
    masses.write(np.linspace(1, 5, WORLDS))

    # One sensor for each box, with one filter: the ground.
    scales = physx.create_contact_binding("/World/envs/*/box", "/World/ground")

    # A fan of rays, the same in every world. The middle one points straight down.
    fan = np.column_stack([np.linspace(-1, 1, 9), np.zeros(9), np.full(9, -1)])

    for step in range(97):
        if step % 24 == 0:
            # The rays start inside the boxes, and would otherwise hit them at once.
            hits = physx.raycast_batch(position[:, None], fan, 10.0, ignore_inside=True)
            weight = scales.read_force_matrix()[:, 0, 2]
            print(f"t = {step * DT:.1f} s   weight {weight.max():5.2f} N   height = {hits.distance[0, 4]:.3f} m")
        physx.step(DT)

    # A single query names what it finds.
    (hit,) = physx.raycast(origin=(0, 0, 5), direction=(0, 0, -1), distance=10.0, world=7)
    print(f"from above, the first thing in world 7 is {hit['rigid_body']}, at z = {hit['position'][2]:.3f} m")
    print(f"the heaviest box has {weight[-1] / 9.81:.3f} kg")
