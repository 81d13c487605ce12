"""`train_many` for tiny networks: several in each thread's SIMD lanes, with the same results."""

import dataclasses
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from backpass.engine import lanes
from backpass.network import Network
from backpass.solvers.descent import GradientDescent
from backpass.solvers.first_order import FirstOrderSearch
from backpass.solvers.lane_group import LaneGroup
from backpass.solvers.search import Search, Solver
from backpass.solvers.stop import Stop
from backpass.training.driver import finish
from backpass.training.halting import is_halted
from backpass.training.runs import Reason, Run

FEWEST = 3  # networks that are quicker together than one after another

_Entry = tuple[FirstOrderSearch, int, float]  # a search, its place in the results, when it began


def suits(
    starts: Sequence[Any], workers: int, solver: Solver, stop: Stop, options: dict[str, Any]
) -> bool:
    """Whether there are plenty of networks of one shape, for plain full-batch gradient descent."""
    return (
        len(starts) >= 8 * workers
        and all(isinstance(start, Network) for start in starts)
        and len({start.architecture for start in starts}) == 1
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
        self._indices = itertools.count()
        self.runs: dict[int, Run] = {}

    def work(self) -> None:
        waiting = self._waiting()
        for search, index, began in waiting:  # alone, until the lanes' code is worth compiling
            self._finish(search, index, began)
            seconds, case = self.runs[index].seconds, search.case
            if not case or case.products > lanes.MOST_PRODUCTS:
                continue
            if code := lanes.propagate.address(search.workspace, case, seconds):
                self._train_together(LaneGroup(search, self._solver, code), waiting)

    def _waiting(self) -> Iterator[_Entry]:
        while not is_halted() and (index := next(self._indices)) < len(self._starts):
            search = cast(FirstOrderSearch, self._begin(self._starts[index]))
            yield search, index, time.perf_counter()

    def _train_together(self, group: LaneGroup, waiting: Iterator[_Entry]) -> None:
        active: list[_Entry] = []
        while True:
            for entry in itertools.islice(waiting, group.capacity - len(active)):
                active.append(entry)
                group.join(entry[0])
            go_on = len(active) >= min(FEWEST, group.capacity) and not is_halted()
            if go_on:
                group.advance()
            for entry in [each for each in active if each[0].monitor.stop_code or not go_on]:
                search, index, began = entry
                active.remove(entry)
                group.leave(search)
                self._finish(search, index, began)
                if self.runs[index].reason == Reason.DIVERGED:  # again, to find its best weights
                    self._finish(self._begin(self._starts[index]), index, began)
            if not go_on:
                return

    def _finish(self, search: Search, index: int, began: float) -> None:
        run = finish(search, self._solver, self._stop)
        self.runs[index] = dataclasses.replace(run, seconds=time.perf_counter() - began)
