"""Swing a pole up with snapshots: before each move, fork the real world into a batch and try many plans on it."""

from pathlib import Path

import numpy as np

from ovphysx import PhysX, TensorType

SAMPLES, HORIZON = 512, 16  # plans, and the moves in each
DT, STEPS_PER_MOVE = 1 / 60, 3
MOST_FORCE, POLE_LENGTH = 15.0, 0.6  # N, m


def cartpoles(count: int) -> tuple[PhysX, np.ndarray, np.ndarray, np.ndarray]:
    """A scene, and live views of its joints' positions, speeds and forces: the cart's first, then the pole's."""
    physx = PhysX(device="cpu")
    physx.add_usd(Path(__file__).with_name("cartpole.usda"))
    physx.assign_worlds(["/World/envs/env_0"])
    physx.clone("/World/envs/env_0", [f"/World/envs/env_{i}" for i in range(1, count)])

    def view(name: str) -> np.ndarray:
        return np.from_dlpack(physx.create_tensor_binding("/**", tensor_type=TensorType[f"ARTICULATION_DOF_{name}"]))

    return physx, view("POSITION"), view("VELOCITY"), view("ACTUATION_FORCE")


real, position, _, force = cartpoles(1)
batch, positions, speeds, forces = cartpoles(SAMPLES)
rng, plan = np.random.default_rng(0), np.zeros(HORIZON)

with real, batch:
    for move in range(81):
        if move % 10 == 0:
            height = -POLE_LENGTH * np.cos(position[0, 1])
            print(f"t = {real.simulation_time:.1f} s   tip above the cart = {height:.3f} m")

        # Variations of the best plan so far, from none at all to bold ones.
        spread = MOST_FORCE * np.linspace(0, 1, SAMPLES)[:, None] ** 2
        plans = np.clip(plan + spread * rng.normal(size=(SAMPLES, HORIZON)), -MOST_FORCE, MOST_FORCE)

        # Every world of the batch becomes the real one, and plays one plan.
        batch.restore_state(real.capture_state())
        costs = np.zeros(SAMPLES)
        for pushes in plans.T:
            forces[:, 0] = pushes
            batch.step_n_sync(STEPS_PER_MOVE, DT)
            costs += 1 + np.cos(positions[:, 1]) + 0.2 * positions[:, 0] ** 2 + 0.005 * (speeds**2).sum(axis=1)

        # The real world makes the best plan's first move, with the very outcome that its copy had.
        best = plans[costs.argmin()]
        force[0, 0], plan = best[0], np.append(best[1:], 0)
        real.step_n_sync(STEPS_PER_MOVE, DT)
