"""Long work, away from the server's thread."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from backpass.common.errors import InputError
from backpass.training.runs import Progress

FRAME_SECONDS = 0.12  # between the pictures of a run in progress


class Worker:
    """Does one job at a time. Call its methods on the server's thread."""

    def __init__(
        self,
        soon: Callable[..., None],
        closed: Callable[[], bool],
        on_error: Callable[[InputError], None],
    ) -> None:
        """`soon` has the server's thread call a function; `closed` tells if the tab has gone."""
        self._soon, self._closed, self._on_error = soon, closed, on_error
        self._thread = ThreadPoolExecutor(1)
        self._job: threading.Event | None = None  # setting it stops the training under way

    @property
    def busy(self) -> bool:
        return self._job is not None

    def start(
        self,
        work: Callable[..., Any],
        finish: Callable[[Any], None],
        draw: Callable[[list[Progress]], None] = lambda reports: None,
    ) -> None:
        """Cancel any job, and call `work` on the worker's thread, with a callback for `train`.

        On the server's thread, `draw` then gets the progress so far, and `finish` the result.
        """
        self.cancel()
        self._job = job = threading.Event()
        reports: list[Progress] = []
        due = time.monotonic() + FRAME_SECONDS

        def if_current(action: Callable[[Any], None], value: Any, last: bool) -> None:
            if self._job is job:
                self._job = None if last else job
                action(value)

        def watch(progress: Progress) -> bool:
            nonlocal due
            # The epoch axis is logarithmic, so later reports can be further apart.
            if not reports or progress.epoch > 1.002 * reports[-1].epoch:
                reports.append(progress)
            if time.monotonic() > due:
                due = time.monotonic() + FRAME_SECONDS
                self._soon(if_current, draw, [*reports, progress], False)
            return job.is_set() or self._closed()

        def conclude(outcome: Future[Any]) -> None:
            try:
                finish(outcome.result())
            except InputError as error:
                self._on_error(error)

        def ended(outcome: Future[Any]) -> None:
            if self._job is job:
                self._soon(if_current, conclude, outcome, True)

        self._thread.submit(lambda: self._job is job and work(watch)).add_done_callback(ended)

    def stop(self) -> None:
        """End the job early, and finish with what it has."""
        if self._job:
            self._job.set()

    def cancel(self) -> None:
        """End the job, and drop its result."""
        self.stop()
        self._job = None

    def close(self) -> None:
        self.cancel()
        self._thread.shutdown(wait=False)
