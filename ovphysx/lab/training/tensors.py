"""An environment's results as PyTorch's tensors."""

from typing import Any

import torch

from ovphysx.tensors.foreign import to_host


def as_tensor(array: Any) -> torch.Tensor:
    """A copy, as learners change rewards in place and an environment may use its buffers again.

    A PyTorch without CUDA learns on the host, also from an environment on a GPU.
    """
    return torch.from_dlpack(array if torch.cuda.is_available() else to_host(array)).clone()
