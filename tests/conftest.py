import gc
import os
import signal

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

# As on the command line: OpenBLAS's idle threads would spin on the cores that the tests need.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")

# Likewise: searching the imported objects for garbage would take a twentieth of the time.
gc.set_threshold(100_000)

# A shell's background job ignores Ctrl-C, and the tests that press it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
