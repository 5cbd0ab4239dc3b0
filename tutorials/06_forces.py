"""Apply forces, and randomise: the same thrust lifts boxes whose masses are drawn anew for each episode."""

from pathlib import Path

import numpy as np

from ovphysx import PhysX, TensorBinding, TensorType

WORLDS = 256
DT = 1 / 60
THRUST = 20.0  # N

with PhysX(device="cpu") as physx:  # so that what is read is a NumPy array
    physx.add_usd(Path(__file__).with_name("box.usda"))
    physx.clone("/World/envs/env_0", [f"/World/envs/env_{i}" for i in range(1, WORLDS)])

    def bind(tensor_type: TensorType) -> TensorBinding:
        return physx.create_tensor_binding("/World/envs/*/box", tensor_type=tensor_type)

    pose = bind(TensorType.RIGID_BODY_POSE)
    mass, inertia = bind(TensorType.RIGID_BODY_MASS), bind(TensorType.RIGID_BODY_INERTIA)
    loaded_mass, loaded_inertia = mass.read(), inertia.read()

    # In the world frame, at the centre of mass. RIGID_BODY_WRENCH also takes a torque and a point of application.
    force = bind(TensorType.RIGID_BODY_FORCE).view()

    def begin_episode(worlds: np.ndarray, factors: np.ndarray) -> None:
        physx.reset_worlds(worlds)
        # A write is always of full size, and the mask picks the rows. A new mass leaves the inertia as it is.
        mass.write(factors * loaded_mass, mask=worlds)
        inertia.write(factors[:, None] * loaded_inertia, mask=worlds)

    def fly(steps: int) -> None:
        for _ in range(steps):
            force[:, 2] = THRUST  # a force lasts for one step
            physx.step(DT)
        for world, (kilograms, height) in enumerate(zip(mass.read()[:2], pose.read()[:2, 2], strict=True)):
            print(f"world {world}: {kilograms:.3f} kg   height = {height:.3f} m")  # 1 + (F / m - g) t² / 2

    rng = np.random.default_rng(0)
    begin_episode(np.ones(WORLDS, bool), rng.uniform(0.5, 1.5, WORLDS))
    fly(30)
    begin_episode(np.arange(WORLDS) % 2 == 1, rng.uniform(0.5, 1.5, WORLDS))  # the even worlds fly on
    fly(30)
