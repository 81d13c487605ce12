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
        self._starts, self._begin, self._solver, self._stop = starts, begin, solver, stop
        self._numbers = itertools.count()
        self.runs: dict[int, Run] = {}

    def work(self) -> None:
        # One search serves all of a thread's runs, since making it takes longer than a short run.
        search, waiting = cast(FirstOrderSearch, self._begin(self._starts[0])), self._waiting()
        for entry in waiting:  # alone, until the lanes' code is worth compiling
            seconds, case = self._train_alone(search, entry), search.case
            if not case or case.products > lanes.MOST_PRODUCTS:
                continue
            if code := lanes.propagate.address(search.workspace, case, seconds):
                self._train_together(search, LaneGroup(search, self._solver, code), waiting)

    def _waiting(self) -> Iterator[_Entry]:
        while not is_halted() and (number := next(self._numbers)) < len(self._starts):
            yield _Entry(number, new_monitor(self._stop), time.perf_counter())

    def _train_alone(self, search: FirstOrderSearch, entry: _Entry) -> float:
        search.take_over(entry.monitor, self._starts[entry.number].weights)
        self.runs[entry.number] = run = finish(search, self._solver, self._stop)
        return run.seconds

    def _train_together(
        self, search: FirstOrderSearch, group: LaneGroup, waiting: Iterator[_Entry]
    ) -> None:
        active: list[_Entry] = []
        while True:
            for entry in itertools.islice(waiting, group.capacity - len(active)):
                active.append(entry)
                group.join(entry.monitor, self._starts[entry.number].weights)
            go_on = len(active) >= min(FEWEST, group.capacity) and not is_halted()
            if go_on:
                group.advance()
            for entry in [each for each in active if each.monitor.stop_code or not go_on]:
                active.remove(entry)
                group.leave(entry.monitor, search)
                run = finish(search, self._solver, self._stop)
                seconds = time.perf_counter() - entry.began
                self.runs[entry.number] = dataclasses.replace(run, seconds=seconds)
                if run.reason == Reason.DIVERGED:  # again, to find its best weights
                    self._train_alone(search, entry._replace(monitor=new_monitor(self._stop)))
            if not go_on:
                return
