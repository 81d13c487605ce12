"""Threads that sleep between jobs. Waking one is many times quicker than starting one."""

import contextlib
import ctypes
import os
import queue
import sys
import threading
from collections.abc import Callable

from backpass.engine.machine.jit import CORES

if sys.platform == "win32":
    _system_yield = ctypes.windll.kernel32.SwitchToThread
else:
    _system = ctypes.PyDLL(None)
    _system_yield = _system.sched_yield
#: The address of the system's call that lets another thread have this core.
YIELD_CORE = ctypes.cast(_system_yield, ctypes.c_void_p).value


class Workers:
    """They run jobs that nobody waits for, so a job may start late or not at all."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._threads: list[threading.Thread] = []
        self._jobs: queue.SimpleQueue[tuple[Callable[[], None], object]] = queue.SimpleQueue()
        self.unfinished: set[object] = set()

    def offer(self, work: Callable[[], None], wanted: int) -> object:
        """Offer one of `wanted` jobs. The ticket is in `unfinished` until the job has ended."""
        ticket, most = object(), max(CORES - 1, wanted)
        if self._jobs.qsize() < most:  # otherwise all are busy, and offers would pile up
            if len(self._threads) < min(len(self.unfinished) + 1, most):
                thread = threading.Thread(target=self._serve, name="backpass", daemon=True)
                thread.start()
                self._threads.append(thread)
            self._keep_off_this_core()
            self.unfinished.add(ticket)
            self._jobs.put((work, ticket))
        return ticket

    def _serve(self) -> None:
        while True:
            self._run(*self._jobs.get())  # no variable here keeps a finished job's memory alive

    def _run(self, work: Callable[[], None], ticket: object) -> None:
        work()
        self.unfinished.discard(ticket)

    def _keep_off_this_core(self) -> None:
        """Linux tends to wake a thread on the waker's core, and leave it there for milliseconds."""
        if sys.platform == "linux":
            others = os.sched_getaffinity(0) - {_system.sched_getcpu()}
            for thread in self._threads:
                assert thread.native_id  # it has started
                with contextlib.suppress(OSError):  # there is no other core
                    os.sched_setaffinity(thread.native_id, others)


WORKERS = Workers()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=WORKERS.reset)  # a child has none of the threads
