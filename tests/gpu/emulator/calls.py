"""The calls of CUDA that CuPy makes, under its names for them. Any other reaches the real CUDA, and fails."""

import ctypes
import sys

from .machine import CARDS, MEMORY, MULTIPROCESSORS, Graph, Stream, driver, machine
from .modules import Function

_NO_DEVICE, _INVALID_DEVICE, _INVALID_HANDLE, _NOT_READY, _NOT_CAPTURABLE = 100, 101, 400, 600, 900
_UNREGISTERED, _HOST, _DEVICE = range(3)
_MOST_THREADS, _WARP_SIZE, _MULTIPROCESSORS, _MAJOR, _MINOR = 1, 10, 16, 75, 76
_ATTRIBUTES = {_MOST_THREADS: 1024, _WARP_SIZE: 32, _MULTIPROCESSORS: MULTIPROCESSORS, _MAJOR: 9, _MINOR: 0}
_NON_BLOCKING = 1
# Every other call makes a context on the thread's current card, as in CUDA.
_WITHOUT_CONTEXT = {"getDevice", "getDeviceCount", "setDevice", "deviceGetAttribute", "getDeviceProperties"}
_WITHOUT_CONTEXT |= {"ctxGetCurrent", "driverGetVersion"}


def _runtime():
    return sys.modules["cupy_backends.cuda.api.runtime"]


def entered(name, function):
    """Leaves out the arguments that the emulator has no use for."""
    count = function.__code__.co_argcount

    def call(*arguments):
        if name in driver.faults:
            raise _runtime().CUDARuntimeError(driver.faults[name])
        if name not in _WITHOUT_CONTEXT:
            machine.enter(machine.card)
        return function(*arguments[:count])

    return call


def _on_this_card(stream):
    if machine.stream(stream).card != machine.card:
        raise _runtime().CUDARuntimeError(_INVALID_HANDLE)
    return stream


def _kind_of(address):
    block = driver.block_at(address)
    return _UNREGISTERED if block is None else _HOST if block.card is None else _DEVICE


class Runtime:
    def driverGetVersion():
        return 13000 * driver.is_plugged_in

    def getDeviceCount():
        if not driver.is_plugged_in:
            raise _runtime().CUDARuntimeError(_NO_DEVICE)
        return CARDS

    def getDevice():
        return machine.card

    def setDevice(card):
        if not 0 <= card < CARDS:
            raise _runtime().CUDARuntimeError(_INVALID_DEVICE)
        machine.enter(card)

    def _ensure_context():
        pass

    def getDeviceProperties():
        return {"name": b"Emulated GPU", "totalGlobalMem": MEMORY, "warpSize": _ATTRIBUTES[_WARP_SIZE]}

    def deviceGetAttribute(attribute):
        return _ATTRIBUTES.get(attribute, 1)

    def deviceCanAccessPeer():
        return 0

    def deviceSynchronize():
        machine.host_waits += 1
        driver.finish()

    def memGetInfo():
        return machine.free_bytes, MEMORY

    def malloc(size):
        return driver.allocate(size, machine.card)

    def hostAlloc(size):
        return driver.allocate(size, None)

    def free(address):
        driver.free(address)

    def freeHost(address):
        driver.free(address)

    def pointerGetMemoryType(address):
        return _kind_of(address)

    def pointerGetAttributes(address):
        kind = _kind_of(address)
        card = driver.block_at(address).card if kind == _DEVICE else 0
        return _runtime().PointerAttributes(card, address, address * (kind != _DEVICE), kind)

    def memsetAsync(address, value, size, stream):
        machine.submit(_on_this_card(stream), lambda: ctypes.memset(address, value, size))

    def memset(address, value, size):
        Runtime.memsetAsync(address, value, size, 0)

    def memcpyAsync(target, source, size, _, stream):
        """Only pinned memory is read or written after the call has returned."""
        to, origin = _kind_of(target), _kind_of(source)
        if machine.stream(stream).capture is not None and (to, origin) != (_DEVICE, _DEVICE):
            raise RuntimeError("a graph would repeat a copy of host memory that is no longer its own")
        machine.uploads += origin != _DEVICE
        values = ctypes.string_at(source, size) if origin == _UNREGISTERED else source
        machine.submit(stream, lambda: ctypes.memmove(target, values, size))
        if to == _UNREGISTERED:
            machine.wait(stream)

    def memcpy(target, source, size, kind):
        Runtime.memcpyAsync(target, source, size, kind, 0)
        if _HOST in (_kind_of(target), _kind_of(source)):
            machine.wait(0)

    def streamCreateWithFlags(flags):
        """A stream that waits for the default one shares its queue."""
        return driver.add(Stream(machine.card, None if flags & _NON_BLOCKING else machine.stream(0).queue))

    def streamCreate():
        return Runtime.streamCreateWithFlags(0)

    def streamCreateWithPriority(flags):
        return Runtime.streamCreateWithFlags(flags)

    def streamDestroy():
        pass  # its work goes on

    def streamQuery(stream):
        return 0 if machine.stream(stream).queue.mark().done else _NOT_READY

    def streamSynchronize(stream):
        if machine.stream(stream).capture is not None:
            raise _runtime().CUDARuntimeError(_NOT_CAPTURABLE)
        machine.wait(stream)

    def streamWaitEvent(stream, event):
        machine.submit(stream, driver.objects[event].reach)

    def eventCreateWithFlags():
        return driver.add(machine.stream(0).queue.mark()._replace(length=0))

    def eventCreate():
        return Runtime.eventCreateWithFlags()

    def eventDestroy(event):
        del driver.objects[event]

    def eventRecord(event, stream):
        driver.objects[event] = machine.stream(_on_this_card(stream)).queue.mark()

    def eventQuery(event):
        return 0 if driver.objects[event].done else _NOT_READY

    def eventSynchronize(event):
        machine.host_waits += 1
        driver.objects[event].reach()

    def streamIsCapturing(stream):
        return int(machine.stream(stream).capture is not None)

    def streamBeginCapture(stream):
        if stream not in driver.objects:
            raise _runtime().CUDARuntimeError(_NOT_CAPTURABLE)
        machine.stream(stream).capture = Graph()
        machine.captures += 1
        driver.capturing.add(stream)

    def streamEndCapture(stream):
        graph, machine.stream(stream).capture = machine.stream(stream).capture, None
        driver.capturing.discard(stream)
        return driver.add(graph)

    def graphInstantiate(graph):
        return driver.add(driver.objects[graph])

    def graphDestroy(graph):
        del driver.objects[graph]

    def graphExecDestroy(graph):
        del driver.objects[graph]

    def graphLaunch(graph, stream):
        if machine.stream(stream).capture is not None:
            raise _runtime().CUDARuntimeError(_NOT_CAPTURABLE)
        nodes = driver.objects[graph]
        machine.submit(_on_this_card(stream), lambda: [work() for work in nodes])


def _launch(handle, blocks, threads, stream, arguments, cooperative):
    function = driver.objects[handle]
    if function.card != machine.card:
        raise _runtime().CUDARuntimeError(_INVALID_HANDLE)
    cooperative &= machine.honours_cooperation
    machine.submit(_on_this_card(stream), function.bound(blocks, threads, arguments, cooperative))


class Driver:
    def ctxGetCurrent():
        return (machine.card + 1) * machine.has_context

    def moduleLoadData(image):
        return int(image)

    def moduleUnload():
        pass

    def moduleGetFunction(handle, name):
        module = driver.objects[handle]
        if name not in module.names:
            raise RuntimeError(f"the module has no {name}")
        if driver.capturing and name.startswith("ovphysx_"):
            raise RuntimeError(f"{name} is loaded during a capture")
        if name.startswith("ovphysx_"):
            driver.loaded.append(name.removeprefix("ovphysx_"))
        return driver.add(Function(module, name))

    def occupancyMaxActiveBlocksPerMultiprocessor():
        return 1

    def launchKernel(function, blocks, _y, _z, threads, _ty, _tz, _shared, stream, arguments):
        _launch(function, blocks, threads, stream, arguments, False)

    def launchCooperativeKernel(function, blocks, _y, _z, threads, _ty, _tz, _shared, stream, arguments):
        _launch(function, blocks, threads, stream, arguments, True)
