"""The cache of compiled code, shared between processes and damaged between them."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import backpass

# The cheapest entry to compile: one step of gradient descent, 1 + 0.5 × 3.
PROGRAM = """
import sys
import numpy as np
from backpass.engine.machine.jit import on_first_compile
from backpass.engine.machine.memory import aligned_zeros
from backpass.engine.updates import MomentumState, gradient_descent

dtype = np.dtype(sys.argv[1])
w, g = aligned_zeros(1, dtype), aligned_zeros(1, dtype)
w[0], g[0] = 1, 3
state = MomentumState(size=1, weights=w, negative_gradient=g, rate=0.5)
with on_first_compile(lambda: print("compiling")):
    gradient_descent.bind(dtype)(state.address)
print(w[0])
"""
COMPILED, CACHED = ["compiling", "2.5"], ["2.5"]


def start(folder, dtype="float64", **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)} | variables
    command = [sys.executable, "-c", PROGRAM, dtype]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def output(process):
    printed, _ = process.communicate()
    assert process.returncode == 0
    return printed.split()


@pytest.fixture(scope="module")
def filled_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    assert output(start(folder)) == COMPILED
    return folder


@pytest.fixture
def cache(filled_cache, tmp_path):
    return shutil.copytree(filled_cache, tmp_path / "cache")


def test_two_dtypes_compiled_at_once_share_no_file(tmp_path):
    dtypes = ["float32", "float64"]
    for expected in (COMPILED, CACHED):
        processes = [start(tmp_path, dtype) for dtype in dtypes]
        assert [output(process) for process in processes] == [expected] * 2
    for dtype in dtypes:
        assert sorted(path.suffix for path in tmp_path.rglob(f"*{dtype}*")) == [".nbc", ".nbi"]


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names an x86 processor")
def test_two_processors_share_no_file(cache):
    assert output(start(cache, NUMBA_CPU_NAME="x86-64", NUMBA_CPU_FEATURES="+sse2")) == COMPILED
    assert len(list(cache.rglob("*.nbi"))) == 2
    assert output(start(cache)) == CACHED


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        pytest.param("*.nbi", lambda data: b"", id="empty index"),
        pytest.param("*.nbi", lambda data: data[:-20], id="cut-off index"),
        pytest.param("*.nbi", lambda data: data[::-1], id="garbled index"),
        pytest.param("*.nbc", lambda data: b"", id="empty data"),
        pytest.param("*.nbc", lambda data: data[:-20], id="cut-off data"),
        pytest.param("*.nbc", flip_a_bit, id="one wrong bit in the data"),
    ],
)
def test_a_damaged_file_is_compiled_again_and_replaced(cache, pattern, damage):
    [path] = cache.rglob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert output(start(cache)) == COMPILED
    assert output(start(cache)) == CACHED


def test_numbas_private_names_stay_in_one_file():
    private = re.compile(r"numba\.core|numba\._|\b_nrt\b|\._cache\b")
    sources = Path(backpass.__file__).parent.rglob("*.py")
    users = [path.name for path in sources if private.search(path.read_text("utf-8"))]
    assert users == ["internals.py"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_compiling(tmp_path, threads):
    program = f"""
import os, signal
import backpass as bp
from backpass.engine.machine.jit import on_first_compile

starts = [bp.Network.random([2, 2, 1], seed=seed) for seed in range(2)]
try:
    with on_first_compile(lambda: os.kill(os.getpid(), signal.SIGINT)):
        bp.train_many(starts, [[0, 1]], [0.5], threads={threads})
except KeyboardInterrupt:
    print("interrupted")
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert (result.stdout.strip(), result.stderr) == (b"interrupted", b"")
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_head_start_fills_the_cache_and_is_not_repeated(tmp_path):
    program = """
import subprocess
from backpass.cli.head_start import compiling_meanwhile

subprocess.Popen.terminate = lambda _: print("started")  # so that the block waits for its end
for _ in range(2):
    with compiling_meanwhile("lab", threads=2):
        pass
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.split() == ["started"]
    assert len(list(tmp_path.rglob("*descend_float64*.nbc"))) == 1
