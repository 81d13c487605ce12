"""Shortening the first run, by compiling on two cores. Numba compiles one function at a time."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from subprocess import DEVNULL
from typing import Any

import numpy as np

from backpass.engine import descent, jacobian, monitor, passes, quasi_newton, thread_pool, updates
from backpass.engine.machine import cholesky
from backpass.engine.machine.jit import CORES, Entry
from backpass.engine.voting import vote

_SINGLE, _DOUBLE = np.dtype("float32"), np.dtype("float64")
_EPOCHS = [monitor.close_epoch, descent.update_weights, descent.descend, thread_pool.sweep]
_FULL_BATCH = [
    monitor.close_epoch, thread_pool.sweep, quasi_newton.update_direction, quasi_newton.place_trial,
    quasi_newton.measure_descent, jacobian.add_curvature, cholesky.solve,
]  # fmt: skip

#: What the second process compiles for each job, in the order of need. The first one meanwhile
#: compiles `propagate`, which takes about as long as all the others.
JOBS: dict[str, list[tuple[np.dtype[Any], list[Any]]]] = {
    "lab": [(_DOUBLE, [updates.gradient_descent, *_EPOCHS])],
    "mini-batch": [
        (_SINGLE, [updates.adam, *_EPOCHS]),
        (_DOUBLE, [passes.propagate, *_FULL_BATCH]),  # for the linear and Bayesian members
        (_SINGLE, [vote]),
    ],
    "full-batch": [(_DOUBLE, _FULL_BATCH)],
}


def _entries(job: str) -> list[tuple[Entry[Any], np.dtype[Any]]]:
    return [(entry, dtype) for dtype, entries in JOBS[job] for entry in entries]


@contextmanager
def compiling_meanwhile(job: str, threads: int | None = None) -> Iterator[None]:
    """On a machine's first run of the job, have another process fill the cache."""
    first, dtype = _entries(job)[0]
    with ExitStack() as stack:
        if (threads or CORES) > 1 and first.is_missing_from_cache(dtype):
            command = [sys.executable, "-P", "-m", __name__, job]  # -P: not from the user's folder
            with suppress(OSError):  # without it, this process compiles everything itself
                process = subprocess.Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
                stack.enter_context(process)
                stack.callback(process.terminate)
        yield


if __name__ == "__main__":
    for entry, dtype in _entries(sys.argv[1]):
        entry.address(dtype)
