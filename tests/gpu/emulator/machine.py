"""The emulated cards. Queued work runs as late as it may, so that a missing wait shows as a stale result."""

import itertools
import random
import threading
from collections import deque
from typing import NamedTuple

import numpy as np

CARDS, MULTIPROCESSORS, MEMORY = 2, 4, 2**28
_ALIGNMENT, _GARBAGE = 512, 0xA5
_PER_THREAD_STREAM = 2
_RUNNING = threading.RLock()
Graph = list  # of work


class Queue:
    def __init__(self):
        self._pending, self._taken = deque(), 0

    @property
    def length(self):
        """Of all that was ever queued."""
        return self._taken + len(self._pending)

    def mark(self):
        return Mark(self, self.length)

    def has_run(self, length):
        return self._taken >= length

    def add(self, work):
        self._pending.append(work)

    def run(self, until=None):
        with _RUNNING:
            while self._taken < (self.length if until is None else until):
                self._taken += 1
                self._pending.popleft()()


class Mark(NamedTuple):
    """A place in a queue, which is what an event holds."""

    queue: Queue
    length: int

    @property
    def done(self):
        return self.queue.has_run(self.length)

    def reach(self):
        self.queue.run(until=self.length)


class Stream:
    def __init__(self, card, queue=None):
        self.card, self.queue, self.capture = card, queue or Queue(), None


class Block(NamedTuple):
    memory: np.ndarray
    card: int | None  # None for pinned memory


class Driver:
    """What all host threads share."""

    def __init__(self):
        self.is_plugged_in = False
        self.faults = {}  # the status that a call of this name fails with
        self.contexts = set()  # the cards that have one
        self.loaded = []  # the names of our kernels
        self.capturing = set()
        self.objects = {}  # streams, events, graphs, modules and functions, by their handles
        self.default_streams = [Stream(card) for card in range(CARDS)]
        self._handles, self._blocks = itertools.count(0x1000), {}

    def add(self, thing):
        self.objects[handle := next(self._handles)] = thing
        return handle

    def allocate(self, size, card):
        memory = np.full(size + _ALIGNMENT, _GARBAGE, np.uint8)
        memory = memory[-memory.ctypes.data % _ALIGNMENT :][:size]
        self._blocks[memory.ctypes.data] = Block(memory, card)
        return memory.ctypes.data

    def free(self, address):
        self.finish()
        del self._blocks[address]

    def block_at(self, address):
        return next((it for start, it in self._blocks.copy().items() if 0 <= address - start < len(it.memory)), None)

    def finish(self):
        """The cards catch up, which is no wait of the host's."""
        for stream in [*self.default_streams, *self.objects.copy().values()]:
            if isinstance(stream, Stream):
                stream.queue.run()


class Machine(threading.local):
    """Each host thread has a current card, its own counts, and its own order of CUDA threads."""

    def __init__(self):
        self.reset()

    def reset(self, seed=0):
        self.card, self.has_context = 0, False
        self.random = random.Random(seed)
        self.host_waits = self.uploads = self.captures = 0  # a download is a wait
        self.submissions = 0  # kernels, copies and graphs that the host has launched
        self.free_bytes = MEMORY  # as the device reports it; allocations do not count
        self.launches = []  # of our kernels that have run: their names, and how many blocks
        self.kernels_without_barriers, self.honours_cooperation = set(), True  # to show that the tests notice

    def enter(self, card):
        self.card, self.has_context = card, True
        driver.contexts.add(card)

    def stream(self, handle):
        """The legacy and the per-thread default stream wait for each other, so they are one here."""
        return driver.default_streams[self.card] if handle <= _PER_THREAD_STREAM else driver.objects[handle]

    def submit(self, handle, work):
        stream = self.stream(handle)
        self.submissions += stream.capture is None
        stream.queue.add(work) if stream.capture is None else stream.capture.append(work)

    def wait(self, handle):
        self.host_waits += 1
        self.stream(handle).queue.run()


driver = Driver()
machine = Machine()
