"""Load a USD scene, step it, and read a body's pose: a box falls to the ground."""

from pathlib import Path

import numpy as np

from ovphysx import PhysX, TensorType

DT = 1 / 60

with PhysX() as physx:  # on a GPU if there is one, else on the CPU
    physx.add_usd(Path(__file__).with_name("box.usda"))

    # A binding is one kind of tensor for the bodies that a pattern matches, with a row for each.
    binding = physx.create_tensor_binding("/World/envs/env_0/box", tensor_type=TensorType.RIGID_BODY_POSE)
    pose = np.empty(binding.shape, binding.dtype)  # [1, 7]: a position, then a quaternion xyzw

    for tenth in range(1, 11):
        physx.step_n_sync(6, DT)
        binding.read(pose)
        print(f"t = {tenth / 10:.1f} s   height = {pose[0, 2]:.3f} m")
