"""`train_many`: independent runs in parallel, on threads or on one of joblib's backends."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import joblib
from joblib.parallel import get_active_backend
from numpy.typing import ArrayLike

from backpass.common import checks
from backpass.engine.machine.jit import CORES
from backpass.network import Network
from backpass.solvers.descent import GradientDescent
from backpass.solvers.search import Solver
from backpass.solvers.stop import Stop
from backpass.training import vectorised
from backpass.training.driver import asks_to_stop, begin, train
from backpass.training.halting import on_threads
from backpass.training.runs import Progress, Reason, Run

Job = Callable[..., Run]
Callback = Callable[[Progress], object]


def train_many(
    networks: Iterable[Network | Run],
    X: ArrayLike,
    T: ArrayLike,
    solver: Solver = GradientDescent(),
    stop: Stop = Stop(gradient=1e-3),
    *,
    threads: int | None = None,
    callback: Callback | None = None,
    **options: Any,
) -> list[Run]:
    """Train several networks on the same data in parallel, with the results of a loop over `train`.

    It uses threads, unless `joblib.parallel_config` names another backend, such as Dask or loky.
    Many tiny networks of one shape, in full-batch gradient descent, also share each vector
    instruction.

    Parameters
    ----------
    networks : iterable of Network or Run
        Where each run starts.
    X : array-like of shape (n_rows, n_inputs)
        The inputs, a row for each pattern. They are not scaled.
    T : array-like of shape (n_rows, n_outputs)
        The targets, within the output activation's range. For one output it may be 1-D.
    solver : Solver, default GradientDescent(rate=0.1)
        `GradientDescent`, `Adam`, `Rprop`, `LBFGS`, `LevenbergMarquardt`, or your own.
    stop : Stop, default Stop(gradient=1e-3)
        When to stop.
    threads : int, optional
        The most threads or worker processes to use; by default, all cores.
    callback : callable, optional
        Called with each run's `Progress`, in the thread or process that trains it. Returning
        True stops that run only.
    **options
        Any other keyword arguments of `train`.

    Returns
    -------
    list of Run
        One for each network, in order.

    Raises
    ------
    KeyboardInterrupt
        On Ctrl-C. Its attribute `runs` lists the runs that had begun; with worker processes,
        those that had finished.

    Examples
    --------
    >>> import backpass as bp
    >>> X, T = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-1, 1, 1, -1]
    >>> starts = [bp.Network.random([2, 4, 1], seed=seed) for seed in range(3)]
    >>> [run.epochs for run in bp.train_many(starts, X, T, stop=bp.Stop(epochs=50))]
    [50, 50, 50]
    """
    if isinstance(options.get("snapshots"), Iterable):
        options["snapshots"] = list(options["snapshots"])
    if threads is not None:
        checks.whole("threads", threads)
    starts, (backend, _) = list(networks), get_active_backend(prefer="threads")
    if _has_threads(backend) and not callback:
        workers = backend.effective_n_jobs(threads or CORES)
        set_up = partial(begin, X=X, T=T, solver=solver, stop=stop, threads=1, **options)
        if vectorised.suits(starts, workers, solver, stop, options):
            waiting = vectorised.Queue(starts, set_up, cast(GradientDescent, solver), stop)
            with _attaching(waiting.runs):
                on_threads([waiting.work] * workers, workers)
            return [waiting.runs[n] for n in range(len(starts))]
    jobs = [partial(train, start, X, T, solver, stop, **options) for start in starts]
    return side_by_side(jobs, threads, callback)


def side_by_side(
    jobs: Sequence[Job],
    threads: int | None,
    callback: Callback | None = None,
    *,
    progress: Callable[[int, Progress | None], object] | None = None,
) -> list[Run]:
    """Run training jobs in parallel, dividing the cores among them.

    Parameters
    ----------
    jobs : sequence of callable
        Each is called as `job(threads=..., callback=...)`, and passes both on to `train`.
    threads : int or None
        The most threads or worker processes to use. None means all cores.
    callback : callable, optional
        As for `train_many`. It is sent to any worker processes.
    progress : callable, optional
        Called as `progress(index, Progress)` while a job trains on a thread, and on every backend
        as `progress(index, None)` once it has ended. It is only called in this process, though
        perhaps from several threads at once. What it returns is ignored.

    Returns
    -------
    list of Run
        One for each job, in order. Any exception raised has the runs so far in its `runs`.
    """
    if threads is not None:
        checks.whole("threads", threads)
    report = progress or (lambda index, state: None)
    runs: dict[int, Run] = {}

    def finish(index: int, run: Run) -> None:
        runs[index] = run
        report(index, None)

    def run_here(index: int, job_threads: int) -> None:
        stop_requested = False

        def watch(state: Progress) -> bool:
            nonlocal stop_requested
            report(index, state)
            stop_requested = asks_to_stop(callback and callback(state))
            return stop_requested

        finish(index, jobs[index](threads=job_threads, callback=watch))
        if runs[index].reason == Reason.INTERRUPTED and not stop_requested:
            raise KeyboardInterrupt  # a Ctrl-C or a halt, which is meant for all the jobs

    backend, configured_workers = get_active_backend(prefer="threads")
    with _attaching(runs):
        if _has_threads(backend):
            cores = threads or CORES
            workers = backend.effective_n_jobs(max(min(cores, len(jobs)), 1))
            tasks = [partial(run_here, index, cores // workers) for index in range(len(jobs))]
            if workers > 1:
                on_threads(tasks, workers)
            else:
                for task in tasks:
                    task()
        else:
            returns = "generator_unordered" if backend.supports_return_generator else "list"
            parallel = joblib.Parallel(threads or configured_workers or -1, return_as=returns)
            call = joblib.delayed(_run_in_worker)
            for index, run in parallel(call(n, job, callback) for n, job in enumerate(jobs)):
                finish(index, run)
    return [runs[n] for n in range(len(jobs))]


def _has_threads(backend: Any) -> bool:
    return bool(getattr(backend, "supports_sharedmem", False))


@contextmanager
def _attaching(runs: dict[int, Run]) -> Iterator[None]:
    """Give any exception the runs so far."""
    try:
        yield
    except BaseException as error:
        error.runs = [runs[n] for n in sorted(runs)]  # type: ignore[attr-defined]
        raise


def _run_in_worker(index: int, job: Job, callback: Callback | None) -> tuple[int, Run]:
    return index, job(threads=1, callback=callback)
