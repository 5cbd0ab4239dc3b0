"""Run these with `make bench`. OVPHYSX_BENCH_DEVICE chooses the device."""

import os

import pytest


@pytest.fixture
def bench_device(benchmark):
    benchmark.extra_info["device"] = device = os.environ.get("OVPHYSX_BENCH_DEVICE", "cpu")
    return device
