"""`train_many`: independent fits side by side, through joblib."""

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import joblib
from joblib.parallel import get_active_backend
from numpy.typing import ArrayLike

from backpass.common import checks
from backpass.engine.machine.jit import CORES
from backpass.network import Network
from backpass.solvers.descent import GradientDescent
from backpass.solvers.search import Solver
from backpass.solvers.stop import Stop
from backpass.training.driver import train
from backpass.training.runs import Progress, Reason, Run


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
    if isinstance(options.get("snapshots"), Iterable):
        options["snapshots"] = list(options["snapshots"])
    jobs = [partial(train, start, X, T, solver, stop, **options) for start in networks]
    return side_by_side(jobs, threads, callback)


def side_by_side(
    jobs: Sequence[Callable[..., Run]],
    threads: int | None,
    callback: Callable[[Progress], object] | None = None,
) -> list[Run]:
    """Call each `job(threads=..., callback=...)`, sharing out the cores."""
    if threads is not None:
        checks.whole("threads", threads)
    backend, configured = get_active_backend(prefer="threads")
    if not getattr(backend, "supports_sharedmem", False):
        calls = (joblib.delayed(job)(threads=1, callback=callback) for job in jobs)
        return list(joblib.Parallel(threads or configured or -1)(calls))

    cores = threads or CORES
    workers = max(min(cores, len(jobs)), 1)
    runs: dict[int, Run] = {}
    halt, asked, waiting = threading.Event(), threading.Event(), iter(enumerate(jobs))
    busy = [threading.Lock() for _ in range(workers)]

    def watch(progress: Progress) -> object:
        if answer := callback and callback(progress):
            asked.set()
        return halt.is_set() or answer

    def work(lock: threading.Lock) -> None:
        with lock:
            for n, job in waiting:
                if halt.is_set():
                    return
                runs[n] = job(threads=cores // workers, callback=watch)
                if runs[n].reason == Reason.INTERRUPTED and not (halt.is_set() or asked.is_set()):
                    raise KeyboardInterrupt  # it reached `train`, on the caller's own thread

    try:
        joblib.Parallel(workers, prefer="threads")(map(joblib.delayed(work), busy))
    except BaseException as error:
        halt.set()
        for lock in busy:
            with lock:
                pass
        error.runs = [runs[n] for n in sorted(runs)]  # type: ignore[attr-defined]
        raise
    return [runs[n] for n in range(len(jobs))]
