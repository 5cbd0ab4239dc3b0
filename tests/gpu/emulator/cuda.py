"""Stands in for `cupy.cuda`: one device, streams, events and graphs."""

import itertools
from types import SimpleNamespace

import numpy as np

from .machine import LEGACY_STREAM, MEMORY, MULTIPROCESSORS, PER_THREAD_STREAM, driver, machine

_handles = itertools.count(0x1000)
runtime = SimpleNamespace(
    getDeviceCount=lambda: 1,
    getDeviceProperties=lambda device: {"name": b"Emulated GPU"},
    streamQuery=lambda stream: 0 if _Event(machine.queue(stream)).done else 600,
)


class Device:
    def __init__(self, device=None):
        self.id = device or 0

    @property
    def attributes(self):
        return {"MultiProcessorCount": MULTIPROCESSORS}

    @property
    def mem_info(self):
        return machine.free_bytes, MEMORY

    def __enter__(self):
        return self

    def __exit__(self, *args):
        pass


class Graph:
    def __init__(self):
        self._nodes = []

    def launch(self, stream=None):
        for node in self._nodes:
            (stream or get_current_stream())._submit(node)


class _Event:
    def __init__(self, queue):
        self.queue, self.length = queue, queue.length

    @property
    def done(self):
        return self.queue.has_run(self.length)

    def synchronize(self):
        machine.host_waits += 1
        self.queue.run(until=self.length)


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False):
        if not (null or non_blocking or ptds):
            raise NotImplementedError("streams that wait for the default stream are not emulated")
        self.ptr = 0 if null else PER_THREAD_STREAM if ptds else next(_handles)
        self._capture = None

    @classmethod
    def from_external(cls, obj):
        stream = cls(null=True)
        _, stream.ptr = obj.__cuda_stream__()
        return stream

    def __cuda_stream__(self):
        return 0, self.ptr

    def __enter__(self):
        machine.streams.append(self)
        return self.use()

    def __exit__(self, *args):
        """As in CuPy, a stream that only `use` made current is forgotten."""
        machine.streams.pop()
        machine.stream = machine.streams[-1] if machine.streams else None

    def use(self):
        machine.stream = self
        return self

    @property
    def done(self):
        return self.record().done

    def synchronize(self):
        machine.wait(self.ptr)

    def record(self):
        return _Event(machine.queue(self.ptr))

    def wait_event(self, event):
        self._submit(lambda: event.queue.run(until=event.length))

    def launch_host_func(self, callback, arg):
        self._submit(lambda: callback(arg))

    def begin_capture(self):
        if self.ptr in (0, LEGACY_STREAM):
            raise RuntimeError("cannot capture on the default (legacy) stream")
        self._capture = Graph()
        machine.captures += 1
        driver.capturing.add(self.ptr)

    def end_capture(self):
        graph, self._capture = self._capture, None
        driver.capturing.discard(self.ptr)
        return graph

    def _submit(self, work):
        if self._capture:
            self._capture._nodes.append(work)
        else:
            machine.queue(self.ptr).add(work)


Stream.null, Stream.ptds = Stream(null=True), Stream(ptds=True)


def get_current_stream():
    return machine.stream or Stream.null


def alloc_pinned_memory(size):
    block = np.full(size, 0xA5, np.uint8)  # it comes from a pool, and holds anything
    driver.pinned[block.ctypes.data] = block
    return memoryview(block)
