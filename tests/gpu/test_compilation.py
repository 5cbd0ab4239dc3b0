"""The GPU's source, through NVRTC, which needs no GPU."""

import json
import os
import re

import pytest

from ovphysx.kernels.codegen import kernels_of
from ovphysx.kernels.gpu_launcher import COMPILE_OPTIONS, gpu_source
from ovphysx.step import PROGRAMS
from tests.gpu.cache import cached

ARCHITECTURES = os.environ.get("OVPHYSX_TEST_ARCHITECTURES", "sm_90").split()
CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")  # which it adds to every compilation

# Registers end at 255, and what does not fit is spilled. The driver reserves the greatest stack for every thread that
# the GPU can hold, about 270 MB for each KB on an H100.
MOST_STACK_BYTES, MOST_SPILLED_BYTES = 1024, 512
STACK_EXCEPTIONS = {"collide_hulls": 8192, "solve_general": 8192}  # the polytope of EPA
MOST_REGISTERS = {"solve": 168, "broad_phase": 128, "color_contacts": 128}  # these wait for memory: 3 or 4 blocks fit


@pytest.fixture(scope="module", params=ARCHITECTURES)
def compiled(request):
    pytest.importorskip("cupy")
    from cupy_backends.cuda.libs import nvrtc

    try:
        version = nvrtc.getVersion()
    except (RuntimeError, OSError) as error:
        pytest.skip(f"NVRTC is not installed: {error}")
    source, options = gpu_source(PROGRAMS), [*COMPILE_OPTIONS, *CUPY_OPTIONS, f"-arch={request.param}", "-Xptxas=-v"]

    def build(path):
        program = nvrtc.createProgram(source, "ovphysx.cu", (), ())
        try:
            nvrtc.compileProgram(program, options)
            path.write_text(json.dumps({"log": nvrtc.getProgramLog(program), "ptx": nvrtc.getPTX(program).decode()}))
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(program), pytrace=False)
        finally:
            nvrtc.destroyProgram(program)

    return json.loads(cached(f"{request.param}.json", (source, options, version), build).read_text())


@pytest.mark.parametrize("name", [kernel.name for kernel in kernels_of(PROGRAMS)])
def test_a_kernel_stays_within_its_registers_and_stack(compiled, name):
    report = compiled["log"].split(f"entry function 'ovphysx_{name}'")[1].split("entry function")[0]

    def figures(label):
        return [int(number) for number in re.findall(rf"(\d+) {label}", report)]

    assert max(figures("bytes (?:stack frame|cumulative stack)")) <= STACK_EXCEPTIONS.get(name, MOST_STACK_BYTES)
    assert max(figures("bytes spill stores")) <= MOST_SPILLED_BYTES
    if name in MOST_REGISTERS:
        assert figures("registers")[0] <= MOST_REGISTERS[name]


def test_arithmetic_is_rounded_as_on_the_cpu(compiled):
    operations = set(
        re.findall(r"\b(?:add|sub|mul|div|rcp|sqrt|rsqrt|fma|mad|sin|cos|ex2|lg2)\.\S*f(?:32|64)", compiled["ptx"])
    )
    exact = {f"{name}.rn.ftz.f32" for name in ("add", "sub", "mul", "div", "rcp", "sqrt")}
    assert {"mul.rn.ftz.f32", "sqrt.rn.ftz.f32"} <= operations <= exact
