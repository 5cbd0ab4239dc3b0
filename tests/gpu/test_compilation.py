"""The GPU's source, through NVRTC, which needs no GPU."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from ovphysx.kernels.cpu.launcher import usable_cores
from ovphysx.kernels.gpu.modules import SET_LAUNCH
from tests.gpu.cache import cached
from tools import gpu_compiler
from tools.gpu_kernels import VARIANTS

ARCHITECTURES = os.environ.get("OVPHYSX_TEST_ARCHITECTURES", "sm_90").split()

# Registers end at 255, and what does not fit is spilled. The driver reserves the greatest stack for every thread that
# the GPU can hold, about 270 MB for each KB on an H100.
MOST_STACK_BYTES, MOST_SPILLED_BYTES = 1024, 512
STACK_EXCEPTIONS = {"collide_hulls": 8192, "collide_fields": 8192, "solve_swept": 8192}  # EPA's polytope
STACK_EXCEPTIONS |= {"solve, xpbd": 1536, "solve, padmm": 1536}  # the rows of a joint with any number of axes
STACK_EXCEPTIONS |= {"place_tool": 2048}  # arrays for all the joints that a chain may have, as in the next
STACK_EXCEPTIONS |= dict.fromkeys(("solve_inverse", "check_clearance", "plan_path"), 8192)
MOST_REGISTERS = {"solve": 168, "broad_phase": 128, "color_contacts": 128}  # these wait for memory: 3 or 4 blocks fit
HOT = ("solve", "solve_general", "prepare_nodes", "prepare_rows", "collide_primitives")


@pytest.fixture(scope="module", params=ARCHITECTURES)
def compiled(request):
    if reason := gpu_compiler.why_no_compiler():
        pytest.skip(reason)
    version = gpu_compiler.nvrtc().getVersion()

    def report(module):
        def build(path):
            path.write_text(json.dumps(gpu_compiler.compiled(module.source, module.options, request.param)))

        path = cached(f"{module.kernel.name}-{request.param}.json", (module.source, module.options, version), build)
        return gpu_compiler.Compiled(*json.loads(path.read_text()))

    modules = {**VARIANTS, "set_launch": SET_LAUNCH}
    with ThreadPoolExecutor(usable_cores()) as pool:
        return dict(zip(modules, pool.map(report, modules.values()), strict=True))


@pytest.mark.parametrize("name", VARIANTS)
def test_a_kernel_stays_within_its_registers_and_stack(compiled, name):
    report = compiled[name]
    assert report.stack <= STACK_EXCEPTIONS.get(name, MOST_STACK_BYTES)
    assert max(report.spills.values()) <= MOST_SPILLED_BYTES
    assert report.registers <= MOST_REGISTERS.get(name, 255)
    if VARIANTS[name].kernel.name in HOT:
        assert sum(report.spills.values()) == 0


def test_arithmetic_is_rounded_as_on_the_cpu(compiled):
    ptx = "".join(report.ptx for report in compiled.values())
    operations = set(re.findall(r"\b(?:add|sub|mul|div|rcp|sqrt|rsqrt|fma|mad|sin|cos|ex2|lg2)\.\S*f(?:32|64)", ptx))
    exact = {f"{name}.rn.ftz.f32" for name in ("add", "sub", "mul", "div", "rcp", "sqrt")}
    exact |= {"add.rn.f64", "mul.rn.f64"}  # the sums of joint positions in mechanisms
    assert {"mul.rn.ftz.f32", "sqrt.rn.ftz.f32"} <= operations <= exact


def test_the_solver_stores_whole_words(compiled):
    assert not re.search(r"\bst\.global\.[ub]8", compiled["solve"].ptx)


@pytest.mark.parametrize(("registers", "share"), [(32, 1), (33, 3 / 4), (128, 1 / 4), (168, 3 / 16), (169, 1 / 8)])
def test_occupancy_follows_from_registers(registers, share):
    assert gpu_compiler.occupancy(registers, "sm_90") == share
