"""Work is ordered by streams alone: no test here waits for the device before its last read."""

from types import SimpleNamespace

import numpy as np
import pytest

from ovphysx import PhysXError
from tests.gpu.emulator import hooks
from tests.gpu.emulator.machine import machine
from tests.scenes import DT, Scene, bind, jumble, read, sphere

WORLDS, MASS = 8, 2.0
SLOW_FILL = """extern "C" __global__ void fill(float* values, float value) {
  for (const long long start = clock64(); clock64() - start < 50000000;) {}
  values[threadIdx.x] = value;
}"""


def fill_slowly(cupy, array, value):
    """On the current stream. The array keeps its old values for long enough that unordered work sees them."""
    cupy.RawKernel(SLOW_FILL, "fill")((1,), (array.size,), (array, np.float32(value)))


def free_balls():
    scene = Scene(gravity=(0, 0, 0), ground=False)
    scene.body("ball", sphere(0.1), mass=MASS)
    physx = scene.simulate(WORLDS, device="gpu")
    physx.warmup()
    return physx


def assert_pushed_by(total_force, velocity):
    np.testing.assert_allclose(velocity[:, :3], total_force * DT / MASS, rtol=1e-5)


class OtherLibrarysTensor:
    """Exports from its own stream, whichever is current in CuPy."""

    def __init__(self, array, stream):
        self._array, self._stream = array, stream

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self, **options):
        with self._stream:
            return self._array.__dlpack__(**options)


@pytest.fixture(params=["default stream", "own stream"])
def physx(request, cupy):
    physx = free_balls()
    if request.param == "own stream":
        physx.stream = cupy.cuda.Stream(non_blocking=True)
    return physx


@pytest.fixture
def side(cupy):
    return cupy.cuda.Stream(non_blocking=True)


def test_a_write_waits_for_the_stream_of_another_librarys_tensor(cupy, physx, side):
    force = bind(physx, "FORCE")
    for count in range(1, 4):
        with side:
            values = cupy.zeros(force.shape, np.float32)
            fill_slowly(cupy, values, 3.0)
        force.write(OtherLibrarysTensor(values, side))
        physx.step(DT)
        assert_pushed_by(3.0 * count, read(physx, "VELOCITY"))


def test_a_read_waits_for_the_stream_of_the_tensor_that_it_fills(cupy, physx, side):
    force, velocity = bind(physx, "FORCE"), bind(physx, "VELOCITY")
    for count in range(1, 4):
        force.write(np.full(force.shape, 3.0))
        physx.step(DT)
        with side:
            target = cupy.zeros(velocity.shape, np.float32)
            fill_slowly(cupy, target, -1.0)
        velocity.read(OtherLibrarysTensor(target, side))
        side.wait_event(physx.stream.record())
        with side:
            assert_pushed_by(3.0 * count, target.get())


def test_calls_are_ordered_with_cupys_current_stream(cupy, physx, side):
    force, velocity = bind(physx, "FORCE"), bind(physx, "VELOCITY")
    live = velocity.view()
    with side:
        values = cupy.zeros(force.shape, np.float32)
        for count in range(1, 4):
            fill_slowly(cupy, values, count)
            force.write(values)
            physx.step(DT)
            assert_pushed_by(sum(range(count + 1)), live.get())


def test_work_on_a_live_view_is_ordered_with_steps(cupy, physx):
    force, velocity = bind(physx, "FORCE").view(), bind(physx, "VELOCITY").view()
    with physx.stream:
        for _ in range(3):
            fill_slowly(cupy, force, 3.0)
            physx.step(DT)
        assert_pushed_by(9.0, velocity.get())


@pytest.mark.parametrize("consumer", [None, -1, 1, 2, "handle"])
def test_an_export_is_ready_on_the_consumers_stream(cupy, physx, side, consumer):
    force, velocity = bind(physx, "FORCE").view(), bind(physx, "VELOCITY")
    with physx.stream:
        fill_slowly(cupy, force, 3.0)
    physx.step(DT)
    exported = cupy.from_dlpack(velocity.__dlpack__(stream=side.ptr if consumer == "handle" else consumer))
    streams = {-1: physx.stream, 2: cupy.cuda.Stream.ptds, "handle": side}  # -1 asks for no order
    with streams.get(consumer, cupy.cuda.Stream.null):
        assert_pushed_by(3.0, exported.get())


def test_pytorch_needs_no_manual_synchronization(cupy):
    torch = pytest.importorskip("torch")
    if hooks.is_chosen() or not torch.cuda.is_available():
        pytest.skip("it takes a real GPU, and a PyTorch with CUDA")
    physx = free_balls()
    force, velocity = bind(physx, "FORCE"), bind(physx, "VELOCITY")
    live_force, live_velocity = torch.from_dlpack(force), torch.from_dlpack(velocity)
    for count in range(3):
        with torch.cuda.stream(torch.cuda.Stream()):
            values = torch.zeros(force.shape, device="cuda")
            torch.cuda._sleep(50_000_000)
            force.write(values.fill_(3.0))
        physx.step(DT)
        assert_pushed_by(6.0 * count + 3.0, velocity.read(torch.empty(velocity.shape, device="cuda")).cpu().numpy())
        torch.cuda._sleep(50_000_000)
        live_force.fill_(3.0)
        physx.step(DT)
        assert_pushed_by(6.0 * count + 6.0, live_velocity.cpu().numpy())


@pytest.mark.parametrize(
    "spell", [lambda s: s, lambda s: s.ptr, lambda s: SimpleNamespace(cuda_stream=s.ptr)], ids=["cupy", "int", "torch"]
)
def test_a_new_stream_takes_up_where_the_last_left_off(cupy, side, spell):
    physx = free_balls()
    fill_slowly(cupy, bind(physx, "FORCE").view(), 3.0)
    physx.step(DT)
    physx.stream = spell(side)
    assert physx.stream.ptr == side.ptr
    assert_pushed_by(3.0, read(physx, "VELOCITY"))
    physx.stream = None
    assert physx.stream.ptr == 0


@pytest.mark.parametrize("stream", ["default", -1, True, 1.5])
def test_what_is_no_stream_is_refused(cupy, stream):
    with pytest.raises(PhysXError, match="stream must be"):
        free_balls().stream = stream


def test_waiting_may_time_out(emulated_gpu):
    physx = free_balls()
    physx.step(DT)
    with pytest.raises(TimeoutError):
        physx.wait_all(timeout_ns=0)
    physx.wait_all()
    physx.wait_all(timeout_ns=0)


def test_a_training_loop_never_makes_the_host_wait(emulated_gpu):
    physx = jumble(4).simulate(WORLDS, device="gpu")
    force, pose, mass, inverse = (bind(physx, name) for name in ("FORCE", "POSE", "MASS", "INV_INERTIA"))
    actions, rows = emulated_gpu.asarray(np.ones(force.shape)), emulated_gpu.asarray([1, 5])
    start = pose.read()
    waits = machine.host_waits
    for _ in range(3):
        force.write(actions)
        physx.step(DT)
        fallen = pose.read()[:, 2] < 0.09
        pose.write(start, mask=fallen)
        mass.write(mass.read() * 2, indices=rows)
        inverse.read()
        physx.reset_worlds(fallen[::4] | (physx.world_status() != 0))
        physx.reset_worlds(rows)
    assert machine.host_waits == waits
