"""Control a thousand worlds from PyTorch, with no copies: each box is flown to a target of its own."""

from pathlib import Path

import torch

from ovphysx import PhysX, TensorType

WORLDS = 1024
DT = 1 / 60
STIFFNESS, DAMPING, WEIGHT = 25.0, 10.0, 9.81  # N/m, N·s/m, N

with PhysX(device="auto" if torch.cuda.is_available() else "cpu") as physx:
    physx.add_usd(Path(__file__).with_name("box.usda"))
    physx.clone("/World/envs/env_0", [f"/World/envs/env_{i}" for i in range(1, WORLDS)])

    def view(tensor_type: TensorType) -> torch.Tensor:
        """The simulator's own memory: a step changes it, and what is written there acts in the next step."""
        return torch.from_dlpack(physx.create_tensor_binding("/World/envs/*/box", tensor_type=tensor_type))

    position = view(TensorType.RIGID_BODY_POSE)[:, :3]
    velocity = view(TensorType.RIGID_BODY_VELOCITY)[:, :3]
    force = view(TensorType.RIGID_BODY_FORCE)

    torch.manual_seed(0)
    target = 0.5 + 2 * torch.rand_like(position)
    for step in range(181):
        if step % 60 == 0:
            print(f"t = {step * DT:.0f} s   farthest from its target = {(target - position).norm(dim=1).max():.4f} m")
        force[:] = STIFFNESS * (target - position) - DAMPING * velocity  # a force lasts for one step
        force[:, 2] += WEIGHT
        physx.step(DT)
