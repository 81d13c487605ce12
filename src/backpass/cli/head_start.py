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
from backpass.engine.machine.jit import CORES

_DOUBLE = np.dtype("float64")
_LBFGS = [quasi_newton.update_direction, quasi_newton.place_trial, quasi_newton.measure_descent]
_COMMON = [monitor.close_epoch, thread_pool.sweep]
_MARQUARDT = [jacobian.add_curvature, cholesky.solve]

#: What the second process compiles, in float64. The first one starts on its own `propagate`, which
#: takes about as long as all the other entries.
JOBS: dict[str, list[Any]] = {
    "lab": [descent.descend, descent.update_weights, updates.gradient_descent, *_COMMON],
    "full-batch": [*_MARQUARDT, *_LBFGS, *_COMMON],
    # This trains in float32, but whitening and the linear and Bayesian members use float64.
    "mini-batch": [passes.propagate, *_COMMON, *_MARQUARDT, *_LBFGS],
}


@contextmanager
def compiling_meanwhile(job: str, threads: int | None = None) -> Iterator[None]:
    """On a machine's first run of the job, have another process fill the cache."""
    with ExitStack() as stack:
        if (threads or CORES) > 1 and JOBS[job][0].is_missing_from_cache(_DOUBLE):
            command = [sys.executable, "-P", "-m", __name__, job]  # -P: not from the user's folder
            with suppress(OSError):  # without it, this process compiles everything itself
                process = subprocess.Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
                stack.enter_context(process)
                stack.callback(process.terminate)
        yield


if __name__ == "__main__":
    for entry in JOBS[sys.argv[1]]:
        entry.address(_DOUBLE)
