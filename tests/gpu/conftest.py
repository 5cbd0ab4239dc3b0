import importlib

import pytest

from ovphysx.kernels.gpu_launcher import why_no_gpu


@pytest.fixture(params=["emulated", "hardware"])
def cupy(request):
    """The module behind `device="gpu"`. A test that takes this runs on the emulator, and again on a real GPU."""
    if request.param == "emulated":
        return request.getfixturevalue("emulated_gpu")
    if reason := why_no_gpu():
        pytest.skip(reason)
    return importlib.import_module("cupy")
