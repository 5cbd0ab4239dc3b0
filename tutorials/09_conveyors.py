"""A conveyor, authored in conveyor.usda, that runs at another speed in each world."""

from pathlib import Path

import numpy as np

from ovphysx import PhysX, TensorType

with PhysX() as physx:
    physx.add_usd(Path(__file__).with_name("conveyor.usda"))
    physx.clone("/World/line_0", ["/World/line_1", "/World/line_2"])

    # [belts, 6]: linear, then angular, in each belt's own frame. Unlike a force, it lasts until it is written again.
    belts = physx.create_tensor_binding("/World/*/belt", tensor_type=TensorType.RIGID_BODY_SURFACE_VELOCITY)
    velocities = belts.read(np.empty(belts.shape))
    velocities[1:, 0] = 1.0, -1.0
    belts.write(velocities)

    # Friction drags each parcel up to its belt's speed, so it lags the belt by v² / 2μg.
    physx.step_n_sync(240, 1 / 120)
    parcels = physx.create_tensor_binding("/World/*/parcel")
    for speed, pose in zip(velocities[:, 0], parcels.read(np.empty(parcels.shape)), strict=True):
        print(f"after 2 s at {speed:+.1f} m/s: x = {pose[0]:+.3f} m")
