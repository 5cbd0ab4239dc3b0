"""Control a thousand arms from PyTorch by their joint torques: each hand reaches for a target of its own."""

from pathlib import Path

import torch

from ovphysx import PhysX, TensorBinding, TensorType

WORLDS = 1024
DT = 1 / 120
STIFFNESS, DAMPING = 36.0, 12.0  # 1/s², 1/s: critically damped
REGULARISATION = 1e-3  # m²; keeps an arm calm where it is stretched out

with PhysX(device="auto" if torch.cuda.is_available() else "cpu") as physx:
    physx.add_usd(Path(__file__).with_name("arm.usda"))
    physx.clone("/World/envs/env_0", [f"/World/envs/env_{i}" for i in range(1, WORLDS)])

    def bind(tensor_type: TensorType) -> TensorBinding:
        return physx.create_tensor_binding("/World/envs/*/arm", tensor_type=tensor_type)

    # State and commands are live views, with a row for each arm.
    links = bind(TensorType.ARTICULATION_LINK_POSE)
    hand = links.body_names.index("hand")
    position = torch.from_dlpack(links)[:, hand, :3]
    speeds = torch.from_dlpack(bind(TensorType.ARTICULATION_DOF_VELOCITY))
    torques = torch.from_dlpack(bind(TensorType.ARTICULATION_DOF_ACTUATION_FORCE))

    # Dynamics are worked out when they are read, so they have no views.
    jacobians = bind(TensorType.ARTICULATION_JACOBIAN)
    masses = bind(TensorType.ARTICULATION_MASS_MATRIX)
    gravity = bind(TensorType.ARTICULATION_GRAVITY_FORCE)
    coriolis = bind(TensorType.ARTICULATION_CORIOLIS_AND_CENTRIFUGAL_FORCE)
    first_row = 6 * (hand - 1)  # each link but a fixed base has six rows, the linear ones first

    def read(binding: TensorBinding) -> torch.Tensor:
        return torch.from_dlpack(binding.read())

    torch.manual_seed(0)
    low, high = position.new_tensor([[0.3, -0.4, 0.15], [0.55, 0.4, 0.6]])
    target = low + (high - low) * torch.rand_like(position)
    regulariser = REGULARISATION * torch.eye(links.dof_count, device=position.device)

    for step in range(361):
        if step % 120 == 0:
            print(f"t = {step * DT:.0f} s   farthest from its target = {(target - position).norm(dim=1).max():.4f} m")

        # By least squares, the turn of each joint that would take the hand to its target.
        jacobian = read(jacobians)[:, first_row : first_row + 3]
        turns = torch.linalg.solve(jacobian.mT @ jacobian + regulariser, jacobian.mT @ (target - position)[..., None])

        # The torques that accelerate the joints that way, and those that cancel the arm's weight and its swing.
        accelerations = STIFFNESS * turns - DAMPING * speeds[..., None]
        torques[:] = (read(masses) @ accelerations)[..., 0] + read(gravity) + read(coriolis)
        physx.step(DT)
