"""Time a control loop of your own against the number of worlds. For stepping alone there is `ovphysx bench SCENE`."""

import statistics
import time
from pathlib import Path

import numpy as np

from ovphysx import PhysX, TensorType

STEPS, ROUNDS = 60, 3
DT = 1 / 120
PUSH = 7.0  # N, against a friction of 4.9 N


def measure(worlds: int) -> None:
    with PhysX() as physx:
        physx.add_usd(Path(__file__).with_name("box.usda"))
        physx.clone("/World/envs/env_0", [f"/World/envs/env_{i}" for i in range(1, worlds)])
        pose = physx.create_tensor_binding("/World/envs/*/box")
        force = physx.create_tensor_binding("/World/envs/*/box", tensor_type=TensorType.RIGID_BODY_FORCE)
        actions = np.tile(np.array([PUSH, 0, 0], force.dtype), (worlds, 1))
        poses = np.empty(pose.shape, pose.dtype)

        # Leave loading, compiling and the growth of storage out of the timing, and start each round from one state.
        physx.step_n_sync(90, DT)
        landed = physx.capture_state()

        seconds = []
        for _ in range(ROUNDS):
            physx.restore_state(landed)
            physx.wait_all()
            start = time.perf_counter()
            for _ in range(STEPS):
                force.write(actions)
                physx.step(DT)
                pose.read(poses)
            physx.wait_all()  # on a GPU, `step` only queues its work
            seconds.append(time.perf_counter() - start)

        # Sleeping and frozen worlds are skipped, which flatters a rate. So check that the work was done.
        assert physx.get_solver_stats().sleeping_bodies == 0 and not physx.world_status().any()
        rate = worlds * STEPS / statistics.median(seconds)
        print(f"{worlds:5} worlds on {physx.device}: {rate:12,.0f} world steps/s   slid = {poses[:, 0].min():.3f} m")


for count in (1, 32, 1024):
    measure(count)
