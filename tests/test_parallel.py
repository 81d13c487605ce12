"""Threads, workers and processes change how soon a result comes, and never what it is."""

import _thread
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import joblib
import numpy as np
import oracle
import pytest
from numpy.testing import assert_array_equal

import backpass as bp
from backpass.engine import workspace
from backpass.engine.machine.jit import CORES
from backpass.engine.machine.workers import WORKERS
from backpass.solvers import first_order
from backpass.training.halting import on_threads
from backpass.training.many import side_by_side

SOLVERS = [bp.GradientDescent(0.1), bp.Adam(0.01, 300), bp.LBFGS(), bp.LevenbergMarquardt(True)]


def fit(solver=SOLVERS[1], **options):
    given = oracle.example([9, 24, 16, 1], 4001)
    return bp.train(*given, solver, bp.Stop(epochs=6), average=True, **options).network.weights


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
def test_threads_do_not_change_the_result(solver):
    for threads in (2, 3, 8):
        assert_array_equal(fit(solver, threads=threads), fit(solver, threads=1))


@pytest.mark.parametrize("solver", SOLVERS[:2], ids=repr)
def test_pauses_do_not_change_the_result(solver, monkeypatch):
    usual = fit(solver)
    monkeypatch.setattr(first_order, "BURST_SECONDS", 0)
    monkeypatch.setattr(workspace, "CHUNK_WORK", 1)
    np.testing.assert_allclose(fit(solver), usual, atol=1e-12)  # a chunk regroups the sums
    chunked = fit(solver)
    monkeypatch.setattr(first_order, "BURST_SECONDS", 10)
    assert_array_equal(fit(solver), chunked)


def test_calls_from_several_threads():
    network, X, _ = oracle.example([9, 24, 2], 200)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(
            list(pool.map(fit, SOLVERS * 2)), [fit(solver) for solver in SOLVERS * 2]
        )
        parts = [X[n : n + 1 + n % 9] for n in range(190)] * 5
        for together, part in zip(pool.map(network.predict, parts), parts, strict=True):
            assert_array_equal(together, network.predict(part))


@pytest.mark.skipif(sys.platform != "linux", reason="forking")
def test_calls_from_forked_processes():
    expected = [fit(solver) for solver in SOLVERS]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert_array_equal(pool.map_async(fit, SOLVERS).get(60), expected)


def many(**options):
    _, X, T = oracle.example([4, 6, 1], 90)
    starts = [bp.Network.random([4, 6, 1], seed=seed) for seed in range(5)]
    given = X, T, bp.Adam(0.01, 16), bp.Stop(epochs=20)
    one_by_one = [bp.train(start, *given, seed=7).network.weights for start in starts]
    runs = bp.train_many(starts, *given, seed=7, **options)
    assert_array_equal([run.network.weights for run in runs], one_by_one)


@pytest.mark.parametrize("threads", [None, 1, 7])
def test_train_many_is_train_in_a_loop(threads):
    many(threads=threads)


def test_train_many_on_a_dask_cluster(tmp_path):
    from distributed import Client

    cluster = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(host="127.0.0.1", **cluster), joblib.parallel_config("dask"):
        many(callback=lambda _: (tmp_path / str(os.getpid())).touch())
    workers = {path.name for path in tmp_path.iterdir()}
    assert workers
    assert str(os.getpid()) not in workers


def jobs(count, epochs=3):
    given = oracle.example([4, 6, 1], 90)
    return [partial(bp.train, *given, stop=bp.Stop(epochs=epochs + n)) for n in range(count)]


@pytest.mark.parametrize(
    ("backend", "threads"),
    [("threading", 1), ("threading", 2), ("sequential", 2), ("loky", 2), ("multiprocessing", 2)],
)
def test_progress_is_reported_in_the_callers_process(backend, threads):
    lock, heard = threading.Lock(), [[] for _ in range(4)]

    def progress(index, state):
        with lock:  # a lock cannot be pickled
            heard[index].append(state and state.epoch)
        return True

    with joblib.parallel_config(backend):
        runs = side_by_side(jobs(4), threads, progress=progress)
    assert [(run.epochs, run.reason) for run in runs] == [(3 + n, "epochs") for n in range(4)]
    if backend in ("threading", "sequential"):
        assert [epochs[-2:] for epochs in heard] == [[3 + n, None] for n in range(4)]
    else:
        assert heard == [[None]] * 4


@pytest.mark.parametrize("threads", [1, 2])
def test_a_callback_stops_only_its_own_run(threads):
    runs = side_by_side(jobs(3, epochs=10**12), threads, callback=lambda _: True)
    assert [run.reason for run in runs] == ["interrupted"] * 3


def test_an_error_in_one_job_stops_the_others():
    def fail(threads, callback):
        raise bp.InputError("bad job")

    with pytest.raises(bp.InputError, match="bad job") as caught:
        side_by_side([*jobs(1, epochs=10**12), fail, *jobs(9, epochs=10**12)], threads=2)
    assert {run.reason for run in caught.value.runs} == {"interrupted"}
    assert len(caught.value.runs) <= 2


@pytest.mark.parametrize("threads", [1, 2])
def test_an_error_halts_the_jobs_inside_another_task(threads):
    begun, ended = threading.Event(), []

    def endless():
        try:
            side_by_side(jobs(3, epochs=10**12), threads, progress=lambda *_: begun.set())
        except KeyboardInterrupt as error:
            ended.extend(run.reason for run in error.runs)

    def fail():
        begun.wait()
        raise bp.InputError("bad fold")

    with pytest.raises(bp.InputError, match="bad fold"):
        on_threads([endless, fail], 2)
    assert set(ended) == {"interrupted"}
    assert side_by_side(jobs(1), threads)[0].reason == "epochs"


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_every_thread_of_train_many(threads):
    network, X, T = oracle.example([4, 6, 1], 90)
    once = threading.Lock()

    def interrupt(_):
        if once.acquire(blocking=False):
            _thread.interrupt_main()

    with pytest.raises(KeyboardInterrupt) as caught:
        bp.train_many(
            [network] * 6, X, T, stop=bp.Stop(epochs=10**12), threads=threads, callback=interrupt
        )
    assert {run.reason for run in caught.value.runs} == {"interrupted"}
    assert len(caught.value.runs) <= threads


PROGRAM = """
import backpass as bp
from backpass.engine.machine.jit import on_first_compile
with on_first_compile(lambda: print("compiling")):
    print(bp.train(bp.Network.random([1, 1]), [1.0], [0.5], stop=bp.Stop(epochs=3)).epochs)
"""


def python(*arguments, **environment):
    command, environment = [sys.executable, *arguments], os.environ | environment
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.split()


def test_a_second_process_compiles_nothing(tmp_path):
    assert python("-c", PROGRAM, NUMBA_CACHE_DIR=str(tmp_path)) == ["compiling", "3"]
    assert python("-c", PROGRAM, NUMBA_CACHE_DIR=str(tmp_path)) == ["3"]


def test_it_runs_with_nowhere_to_cache():
    nowhere = "import numba.core.caching as c; c.CacheImpl._locator_classes = []"
    assert python("-c", nowhere + PROGRAM) == ["compiling", "3"]


def test_calls_share_their_workers_and_leave_them_nothing():
    network = bp.Network.random([30, 64, 1], seed=0)
    X = np.random.default_rng(0).normal(size=(5_000, 30))
    expected = network.predict(X, threads=1)
    for _ in range(50):
        assert_array_equal(network.predict(X, threads=2), expected)
    workers = [thread for thread in threading.enumerate() if thread.name == "backpass"]
    assert 1 <= len(workers) <= max(CORES - 1, 7)  # a batch has at most eight shards
    assert all(thread.daemon for thread in workers)
    deadline = time.monotonic() + 30
    while WORKERS.unfinished and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not WORKERS.unfinished
