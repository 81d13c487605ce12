"""`train_many`: independent fits side by side, through joblib."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

import joblib
from joblib.parallel import get_active_backend
from numpy.typing import ArrayLike

from backpass import checks
from backpass.engine.machine.jit import CORES
from backpass.network import Network
from backpass.runs import Progress, Run, Stop
from backpass.solvers.descent import GradientDescent
from backpass.solvers.search import Solver
from backpass.training import train


def train_many(
    networks: Iterable[Network | Run],
    X: ArrayLike,
    T: ArrayLike,
    solver: Solver = GradientDescent(),
    stop: Stop = Stop(gradient=1e-3),
    *,
    threads: int | None = None,
    callback: Callable[[Progress], object] | None = None,
    **options: Any,
) -> list[Run]:
    """`[train(network, X, T, solver, stop, **options) for network in networks]`, in parallel.

    It uses threads, unless `joblib.parallel_config` names another backend such as Dask.
    Ctrl-C stops the threads and raises `KeyboardInterrupt`, whose `runs` are those begun.
    """
    starts = list(networks)
    if threads is not None:
        checks.whole("threads", threads)
    if isinstance(options.get("snapshots"), Iterable):
        options["snapshots"] = list(options["snapshots"])
    backend, configured = get_active_backend(prefer="threads")
    if not getattr(backend, "supports_sharedmem", False):
        job = joblib.delayed(train)
        jobs = (job(n, X, T, solver, stop, threads=1, callback=callback, **options) for n in starts)
        return list(joblib.Parallel(threads or configured or -1)(jobs))

    cores = threads or CORES
    workers = max(min(cores, len(starts)), 1)
    runs: dict[int, Run] = {}
    halt, waiting = threading.Event(), iter(enumerate(starts))
    busy = [threading.Lock() for _ in range(workers)]

    def watch(progress: Progress) -> object:
        return halt.is_set() or (callback and callback(progress))

    def work(lock: threading.Lock) -> None:
        with lock:
            for n, start in waiting:
                if halt.is_set():
                    return
                share = cores // workers
                runs[n] = train(start, X, T, solver, stop, threads=share, callback=watch, **options)

    try:
        # Two jobs at least, so that the work is never on the thread that Ctrl-C reaches.
        joblib.Parallel(max(workers, 2), prefer="threads")(map(joblib.delayed(work), busy))
    except BaseException as error:
        halt.set()
        for lock in busy:
            with lock:
                pass
        error.runs = [runs[n] for n in sorted(runs)]  # type: ignore[attr-defined]
        raise
    return [runs[n] for n in range(len(starts))]
