"""Fast bodies, with and without the CCD flags of shots.usda: shots that go 1.7 m in a step meet a wall of 5 mm."""

from pathlib import Path

import numpy as np

from ovphysx import PhysX

with PhysX() as physx:
    physx.add_usd(Path(__file__).with_name("shots.usda"))
    physx.step_n_sync(6, 1 / 60)

    # A hit keeps its bounce and the rest of its step, so the shots end where they would with tiny steps.
    shots = physx.create_tensor_binding("/World/*")
    for path, pose in zip(shots.prim_paths, shots.read(np.empty(shots.shape)), strict=True):
        outcome = "went through the wall" if pose[0] > 1 else "bounced back"
        print(f"{path} {outcome}: x = {pose[0]:.3f} m")
