"""The emulated device. Queued work runs as late as it may, so that a missing wait shows as a stale result."""

import random
import threading
import weakref
from collections import defaultdict, deque
from types import SimpleNamespace

MULTIPROCESSORS, MEMORY = 4, 2**28
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2


class Queue:
    def __init__(self):
        self._pending, self._taken = deque(), 0

    @property
    def length(self):
        """Of all that was ever queued."""
        return self._taken + len(self._pending)

    def has_run(self, length):
        return self._taken >= length

    def add(self, work):
        self._pending.append(work)

    def run(self, until=None):
        with _RUNNING:
            while self._taken < (self.length if until is None else until):
                self._taken += 1
                self._pending.popleft()()


class Machine(threading.local):
    """Each host thread has a current stream, and its own order of CUDA threads."""

    def __init__(self):
        self.streams = []  # entered with `with`
        self.stream = None  # the current one, if it is not the default
        self.reset()

    def reset(self, seed=0):
        self.random = random.Random(seed)
        self.host_waits = self.uploads = self.captures = 0  # a download is a wait
        self.free_bytes = MEMORY  # as the device reports it; allocations do not count
        self.launches = []  # of kernels that have run: their names, and how many blocks
        self.kernels_without_barriers = set()

    def queue(self, handle=None):
        """Of a stream, by default the current one. The default streams wait for each other, so they share one."""
        if handle is None:
            handle = self.stream.ptr if self.stream else 0
        return _QUEUES[handle if handle > PER_THREAD_STREAM else 0]

    def wait(self, handle=None):
        self.host_waits += 1
        self.queue(handle).run()

    def finish(self):
        for queue in list(_QUEUES.values()):
            queue.run()


_RUNNING = threading.RLock()
_QUEUES = defaultdict(Queue)
machine = Machine()
# What all host threads share: kernels' names, streams, and blocks of host memory.
driver = SimpleNamespace(loaded=[], capturing=set(), pinned=weakref.WeakValueDictionary())
