"""Materials, authored in materials.usda and written as a tensor: bouncing, sagging and sliding."""

from pathlib import Path

import numpy as np

from ovphysx import PhysX, TensorType

DT = 1 / 120
RADIUS = 0.1  # m
FRICTIONS = [0.2, 0.4, 0.8]

with PhysX(device="cpu") as physx:  # so that a view is a NumPy array
    physx.add_usd(Path(__file__).with_name("materials.usda"))
    physx.clone("/World/puck", ["/World/puck_1", "/World/puck_2"])  # each into a world of its own

    # Every shape in every world has its own static friction, dynamic friction and restitution: [bodies, shapes, 3].
    materials = physx.create_tensor_binding(
        "/World/puck*", tensor_type=TensorType.RIGID_BODY_SHAPE_FRICTION_AND_RESTITUTION
    )
    materials.write(np.array([[[friction, friction, 0]] for friction in FRICTIONS]))

    rubber_ball, soft_ball = physx.create_tensor_binding("/World/*_ball").view()
    physx.step_n_sync(60, DT)  # past the first bounce
    peak = 0.0
    for _ in range(120):
        physx.step(DT)
        peak = max(peak, rubber_ball[2] - RADIUS)

    print(f"restitution 0.8, dropped from 1 m: rebound = {peak:.3f} m")  # 0.8² of the drop
    print(f"stiffness 500 N/m, under 1 kg: sag = {RADIUS - soft_ball[2]:.4f} m")  # weight over stiffness
    for friction, puck in zip(FRICTIONS, physx.create_tensor_binding("/World/puck*").read(), strict=True):
        print(f"friction {friction}, from 2 m/s: slide = {puck[0]:.3f} m")  # v² / 2μg
