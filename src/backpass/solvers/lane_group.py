"""Runs of full-batch gradient descent that share a vector's lanes, each with its own monitor."""

from backpass.common.checks import Floats
from backpass.engine.lanes import descend_together
from backpass.engine.machine.memory import aligned_zeros
from backpass.engine.monitor import Monitor
from backpass.engine.updates import MomentumState
from backpass.solvers.descent import GradientDescent
from backpass.solvers.first_order import FirstOrderSearch


class LaneGroup:
    """Networks join while there is a free lane, and leave with the state that they would have had.

    Only their best weights are not kept up, which matters to a run that diverges.
    """

    def __init__(self, example: FirstOrderSearch, solver: GradientDescent, propagate: int) -> None:
        problem, dtype = example.problem, example.dtype
        size, self.capacity = len(example.weights), example.workspace.lanes
        self.monitors: list[Monitor] = []
        self._weights, self._velocity, negative_gradient = (
            aligned_zeros(size * self.capacity, dtype).reshape(size, -1) for _ in range(3)
        )
        update = MomentumState(
            rule=solver.rule.address(dtype),
            size=size * self.capacity,
            weights=self._weights,
            negative_gradient=negative_gradient,
            rate=solver.rate,
            velocity=self._velocity,
            **solver.settings(problem),
        )
        self._lanes = example.short_loop(propagate, update)
        self._descend = descend_together.bind(dtype)

    def join(self, monitor: Monitor, weights: Floats) -> None:
        lane = len(self.monitors)
        self._weights[:, lane], self._velocity[:, lane] = weights, 0
        self.monitors.append(monitor)

    def advance(self) -> None:
        self._lanes.set(count=len(self.monitors), monitors=self.monitors)
        self._descend(self._lanes.address)

    def leave(self, monitor: Monitor, search: FirstOrderSearch) -> None:
        """Hand a run over to the search."""
        lane, last = self.monitors.index(monitor), len(self.monitors) - 1
        search.take_over(monitor, self._weights[:, lane], self._velocity[:, lane])
        for array in (self._weights, self._velocity):  # the last one moves into the gap
            array[:, lane] = array[:, last]
        self.monitors[lane] = self.monitors[last]
        self.monitors.pop()
