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


def _in(dtype: str, *entries: Entry[Any]) -> list[tuple[Entry[Any], np.dtype[Any]]]:
    return [(entry, np.dtype(dtype)) for entry in entries]


_LBFGS = quasi_newton.update_direction, quasi_newton.place_trial, quasi_newton.measure_descent
_COMMON = monitor.close_epoch, thread_pool.sweep
_DESCENT = descent.descend, descent.update_weights

#: What the second process compiles, in the order of need. The first one starts on its own
#: `propagate`, which takes about as long as all the other entries.
JOBS = {
    "lab": _in("float64", *_DESCENT, updates.gradient_descent, *_COMMON),
    "full-batch": _in("float64", jacobian.add_curvature, cholesky.solve, *_LBFGS, *_COMMON),
    # This trains in float32, but whitening and the linear and Bayesian members use float64.
    "mini-batch": [
        *_in("float64", passes.propagate),
        *_in("float32", *_DESCENT),
        *_in("float64", *_COMMON, *_LBFGS, cholesky.solve, jacobian.add_curvature),
    ],
}


@contextmanager
def compiling_meanwhile(job: str, threads: int | None = None) -> Iterator[None]:
    """On a machine's first run of the job, have another process fill the cache."""
    entry, dtype = JOBS[job][0]
    with ExitStack() as stack:
        if (threads or CORES) > 1 and entry.is_missing_from_cache(dtype):
            command = [sys.executable, "-P", "-m", __name__, job]  # -P: not from the user's folder
            with suppress(OSError):  # without it, this process compiles everything itself
                process = subprocess.Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
                stack.enter_context(process)
                stack.callback(process.terminate)
        yield


if __name__ == "__main__":
    for entry, dtype in JOBS[sys.argv[1]]:
        entry.address(dtype)
