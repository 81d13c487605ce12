"""Each command as a whole process: seconds and peak memory, beside pandas and scikit-learn.

This module imports nothing large, since a child's peak memory starts from its parent's.
It needs a Unix, for `os.wait4`.
"""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import heading, row

BACKPASS = [sys.executable, "-m", "backpass"]
SCRIPTS = [sys.executable, str(Path(__file__).resolve().with_name("scripts.py"))]
IMPORT = [sys.executable, "-c", "import sklearn.neural_network"]
USUAL, MILLION, FRESH = 2_000, 1_000_000, 100_000


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def run(program, arguments="", cold=False):
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile() as log:
        environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if cold else {})
        command, began = [*program, *arguments.split()], time.perf_counter()
        child = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        if child.returncode:
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read().decode()}")
    return Cost(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024))


def best(program, arguments="", repeats=3):
    return min(run(program, arguments) for _ in range(repeats))


def in_turn(*contestants):
    """Each one's best of five, so that a busy spell of the machine falls on all of them."""
    rounds = [[run(*contestant) for contestant in contestants] for _ in range(5)]
    return [min(costs) for costs in zip(*rounds, strict=True)]


@functools.cache
def table(rows, kind="values"):
    run(SCRIPTS, f"table {kind}{rows}.csv {rows}")
    return f"{kind}{rows}.csv"


@functools.cache
def model(kind="values"):
    """One of the usual size. Making it also fills the cache of compiled code."""
    run(BACKPASS, f"train {table(USUAL, kind)} --target y --out {kind}.json")
    return f"{kind}.json"


def error(program, arguments, kind):
    """Of the predictions for rows that no contestant has seen."""
    run(program, arguments.format(table(FRESH, kind), "fresh.csv"))
    return float(subprocess.check_output([*SCRIPTS, "error", table(FRESH, kind), "fresh.csv"]))


def race(name, ours, peer, theirs, errors=(None, None)):
    lead = f"{theirs.seconds / ours.seconds:.1f}×"
    row(name, *ours, peer, *theirs, lead, *(e and f"{e:.4f}" for e in errors))


def races(wanted):
    if wanted(name := "--help"):
        race(name, best(BACKPASS, "--help", 7), "its import", best(IMPORT))
    if wanted(name := "small predict"):
        ours, theirs = in_turn((BACKPASS, f"predict {model()} {table(100)}"), (IMPORT,))
        race(name, ours, "its import", theirs)
    for kind in ("values", "classes"):
        if not wanted(name := f"million {kind}"):
            continue
        path, _ = table(MILLION, kind), model(kind)
        ours = run(BACKPASS, f"train {path} --target y --out big.json")
        our_job, their_job = "predict big.json {} --out {}", "predict big.pkl {} {}"
        our_error = error(BACKPASS, our_job, kind)
        theirs = run(SCRIPTS, f"train {path} big.pkl")
        race(f"{name}: train", ours, "MLP", theirs, (our_error, error(SCRIPTS, their_job, kind)))
        ours, theirs = in_turn(
            (BACKPASS, our_job.format(path, "out.csv")),
            (SCRIPTS, their_job.format(path, "out.csv")),
        )
        race(f"{name}: predict", ours, "MLP", theirs)
    if wanted(name := "10M predict"):
        row(name, *run(BACKPASS, f"predict {model()} {table(10 * MILLION)} --out out.csv"))


def jobs(times):
    """Each program and its arguments, for a job of so many times the usual size."""
    rows, wide = USUAL * times, f"--hidden {64 * times},64 --epochs 1"

    def to_export():
        run(BACKPASS, f"train {table(USUAL)} --target y --out wide.json {wide}")
        return "export wide.json"

    commands = {
        "lab": lambda: f"lab --hidden {2 * times}",
        "train": lambda: f"train {table(rows)} --target y",
        "train --report": lambda: f"train {table(rows)} --target y --report page.html",
        "predict": lambda: f"predict {model()} {table(rows)}",
        "evaluate": lambda: f"evaluate {model()} {table(rows)}",
        "export onnx": lambda: f"{to_export()} --out model.onnx",
        "export c": lambda: f"{to_export()} --out model.h",
    }
    scripts = {
        "bp.train, Adam": lambda: f"library {table(rows)} Adam",
        "bp.train, Levenberg–Marquardt": lambda: f"library {table(rows)} LevenbergMarquardt",
        "MLPRegressor": lambda: f"estimator {table(rows)} backpass",
        "scikit-learn's MLPRegressor": lambda: f"estimator {table(rows)} sklearn.neural_network",
    }
    return {name: (BACKPASS, job) for name, job in commands.items()} | {
        name: (SCRIPTS, job) for name, job in scripts.items()
    }


def sizes(wanted):
    for name in jobs(1):
        if wanted(f"sizes {name}"):
            for times, size in ((1, "usual"), (10, "ten times")):
                program, job = jobs(times)[name]
                arguments = job()
                row(name, size, *run(program, arguments, cold=True), *best(program, arguments, 2))


def main(wanted):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        heading("Job", "s", "MB", "scikit-learn", "s", "MB", "Lead", "Our error", "Its error")
        races(wanted)
        print()
        heading("Command", "Size", "Cold s", "Cold MB", "Warm s", "Warm MB")
        sizes(wanted)
