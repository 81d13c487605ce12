"""`train_many` for networks of one shape, with the same results. Tiny ones share SIMD lanes."""

import dataclasses
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, cast

from backpass.engine import lanes
from backpass.engine.monitor import Monitor
from backpass.network import Network
from backpass.solvers.descent import GradientDescent
from backpass.solvers.first_order import FirstOrderSearch
from backpass.solvers.lane_group import LaneGroup
from backpass.solvers.search import Search, Solver, new_monitor
from backpass.solvers.stop import Stop
from backpass.training.driver import finish
from backpass.training.halting import is_halted
from backpass.training.runs import Reason, Run

FEWEST = 3  # networks that are quicker together than one after another


class _Entry(NamedTuple):
    number: int  # its place in the results
    monitor: Monitor
    began: float


def suits(
    starts: Sequence[Any], workers: int, solver: Solver, stop: Stop, options: dict[str, Any]
) -> bool:
    """Whether there are plenty of networks of one shape, for plain full-batch gradient descent."""
    return (
        len(starts) >= 8 * workers
        and all(isinstance(start, Network) for start in starts)
        and len({(type(n), n.architecture, n.hidden, n.output) for n in starts}) == 1
        and type(solver) is GradientDescent
        and solver == GradientDescent(solver.rate, solver.momentum)
        and isinstance(stop, Stop)
        and stop.seconds is None
        and set(options) <= {"loss", "average", "sample_weight", "seed"}
    )


class Queue:
    """The networks that wait to be trained. Each thread calls `work`, and takes some of them."""

    def __init__(
        self,
        starts: Sequence[Any],
        begin: Callable[[Network], Search],
        solver: GradientDescent,
        stop: Stop,
    ) -> None:
        self.starts, self._begin, self.solver, self.stop = starts, begin, solver, stop
        self._numbers = itertools.count()
        self.runs: dict[int, Run] = {}

    def work(self) -> None:
        _Trainer(self).train(self._waiting())

    def new_search(self) -> FirstOrderSearch:
        return cast(FirstOrderSearch, self._begin(self.starts[0]))

    def _waiting(self) -> Iterator[_Entry]:
        while not is_halted() and (number := next(self._numbers)) < len(self.starts):
            yield _Entry(number, new_monitor(self.stop), time.perf_counter())


class _Trainer:
    """One thread's work. Its runs share a search, which takes longer to make than a short run."""

    def __init__(self, queue: Queue) -> None:
        self._queue, self._search = queue, queue.new_search()

    def train(self, waiting: Iterator[_Entry]) -> None:
        for entry in waiting:  # alone, until the lanes' code is worth compiling
            seconds, case = self._train_alone(entry).seconds, self._search.case
            if not case or case.products > lanes.MOST_PRODUCTS:
                continue
            if code := lanes.propagate.address(self._search.workspace, case, seconds):
                self._train_together(LaneGroup(self._search, self._queue.solver, code), waiting)

    def _train_alone(self, entry: _Entry) -> Run:
        weights = self._search.problem.engine_order(self._queue.starts[entry.number].weights)
        self._search.take_over(entry.monitor, weights)
        return self._finish(entry)

    def _train_together(self, group: LaneGroup, waiting: Iterator[_Entry]) -> None:
        active: list[_Entry] = []
        while True:
            for entry in itertools.islice(waiting, group.capacity - len(active)):
                active.append(entry)
                group.join(entry.monitor, self._queue.starts[entry.number].weights)
            go_on = len(active) >= min(FEWEST, group.capacity) and not is_halted()
            if go_on:
                group.advance()
            for entry in [each for each in active if each.monitor.stop_code or not go_on]:
                active.remove(entry)
                group.leave(entry.monitor, self._search)
                if self._finish(entry).reason == Reason.DIVERGED:  # again, for its best weights
                    self._train_alone(entry._replace(monitor=new_monitor(self._queue.stop)))
            if not go_on:
                return

    def _finish(self, entry: _Entry) -> Run:
        queue = self._queue
        run = finish(self._search, queue.solver, queue.stop)
        seconds = time.perf_counter() - entry.began
        queue.runs[entry.number] = dataclasses.replace(run, seconds=seconds)
        if run.reason == Reason.DIVERGED:  # NaN may remain in the tile's padding
            self._search = queue.new_search()
        return run
