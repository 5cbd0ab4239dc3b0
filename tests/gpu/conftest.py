import importlib

import pytest

from ovphysx.kernels.gpu.launcher import why_no_gpu
from tests.gpu.emulator import hooks


@pytest.fixture(params=["emulated", "hardware"])
def cupy(request):
    """The module behind `device="gpu"`. A test that takes this runs on the emulator or on a real GPU."""
    if request.param == "emulated":
        return request.getfixturevalue("emulated_gpu")
    if hooks.is_chosen():
        pytest.skip("this process has the emulator: OVPHYSX_TEST_GPU=hardware chooses a real GPU")
    if reason := why_no_gpu():
        pytest.skip(reason)
    return importlib.import_module("cupy")
