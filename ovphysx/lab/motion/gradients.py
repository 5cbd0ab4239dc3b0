"""Kinematics that PyTorch can differentiate, by the chain's Jacobian. This module imports PyTorch."""

from typing import Any

from ovphysx.extras import require
from ovphysx.lab.motion.solvers import KinematicChain

torch = require("torch", "train", "gradients of kinematics")

__all__ = ["forward", "inverse"]


def forward(chain: KinematicChain, qpos: Any) -> Any:
    """Return the tool's [B, 7] pose for a [B, J] tensor, with its first derivatives."""
    pose, jacobian = (torch.from_dlpack(call(qpos.detach())).to(qpos) for call in (chain.forward, chain.jacobian))
    twist = (jacobian @ (qpos - qpos.detach())[..., None])[..., 0]  # zero, but for its gradient
    (vector, scalar), spin = pose[:, 3:].split(3, 1), twist[:, 3:] / 2
    turn = scalar * spin + torch.linalg.cross(spin, vector), -(spin * vector).sum(1, keepdim=True)
    return pose + torch.cat([twist[:, :3], *turn], 1)


def inverse(chain: KinematicChain, target: Any, qpos: Any = None, **options: Any) -> tuple[Any, Any]:
    """Return the [B, J] solution for a [B, 3] or [B, 7] tensor, and [B] bools of success. See `chain.inverse`.

    Its derivatives are those of the least motion that keeps the tool on the target, and zero where it failed.
    """
    found = chain.inverse(target.detach(), qpos, **options)
    solution, success = torch.from_dlpack(found.qpos).to(target), torch.from_dlpack(found.success).to(target.device)
    twist = target[:, :3] - target[:, :3].detach()
    if target.shape[1] == 7:
        turn = torch.nn.functional.normalize(target[:, 3:], dim=1)
        (vector, scalar), (moved, grown) = turn.detach().split(3, 1), (turn - turn.detach()).split(3, 1)
        twist = torch.cat([twist, 2 * (scalar * moved - grown * vector + torch.linalg.cross(vector, moved))], 1)
    jacobian = torch.from_dlpack(chain.jacobian(found.qpos)).to(target)[:, : twist.shape[1]]
    return solution + success[:, None] * (torch.linalg.pinv(jacobian, rtol=1e-5) @ twist[..., None])[..., 0], success
