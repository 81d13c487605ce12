"""Shortening the first run, by compiling on two cores. Numba compiles one function at a time."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from subprocess import DEVNULL

from backpass.engine.machine.jit import CORES, on_first_compile

# Prediction and the linear members use float64. Running this leaves their code in the cache.
_FLOAT64_RUN = """
import backpass as bp
bp.train(bp.Network.random([1, 1]), [1], [0.5], bp.LevenbergMarquardt(), bp.Stop(epochs=1))
"""


@contextmanager
def compiling_float64_meanwhile(threads: int | None) -> Iterator[None]:
    """If this process has to compile for float32, have another one compile for float64."""
    with ExitStack() as stack:

        def start() -> None:
            if (threads or CORES) == 1:
                return
            command = [sys.executable, "-P", "-c", _FLOAT64_RUN]  # -P: not from the user's folder
            with suppress(OSError):  # without it, this process compiles everything itself
                process = subprocess.Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
                stack.enter_context(process)
                stack.callback(process.terminate)

        with on_first_compile(start):
            yield
