"""Tasks on threads, which all end soon after an error or Ctrl-C. Only the main thread sees that."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack
from contextvars import ContextVar, copy_context

from backpass.engine.machine.jit import cancel_compiling_on

# One for each `on_threads` that the current task is inside.
_HALTS: ContextVar[tuple[threading.Event, ...]] = ContextVar("halts", default=())


def is_halted() -> bool:
    """Whether the current task should end. `train` then returns as it does on Ctrl-C."""
    return any(map(threading.Event.is_set, _HALTS.get()))


def on_threads[Result](tasks: Sequence[Callable[[], Result]], workers: int) -> list[Result]:
    """On an error or Ctrl-C, drop the waiting tasks, halt the running ones, and wait for them."""
    # No task begins until every thread has started: one that Ctrl-C cut short would not be joined.
    halt, all_started = threading.Event(), threading.Event()

    def run(task: Callable[[], Result]) -> Result:
        _HALTS.set((*_HALTS.get(), halt))
        with ExitStack() as stack:
            for each in _HALTS.get():
                stack.enter_context(cancel_compiling_on(each))
            return task()

    executor = ThreadPoolExecutor(workers, initializer=all_started.wait)
    try:
        futures = [executor.submit(copy_context().run, run, task) for task in tasks]
        all_started.set()
        pending = set(futures)
        while pending:  # on Windows, a wait without a timeout would not notice Ctrl-C
            done, pending = wait(pending, timeout=0.05, return_when=FIRST_EXCEPTION)
            for future in done:
                future.result()
        return [future.result() for future in futures]
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
        halt.set()
        all_started.set()
        executor.shutdown()
