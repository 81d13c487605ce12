"""What the first-order solvers share: the state of a run in the loop of `engine.descent`."""

import math
import time
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np

from backpass.common import checks
from backpass.common.checks import Floats, Positions
from backpass.engine import lanes, specialised
from backpass.engine.descent import Descent, descend, update_weights
from backpass.engine.lazy_updates import BLOCK, update_lazily
from backpass.engine.machine.jit import Entry
from backpass.engine.machine.memory import Reals, aligned_zeros
from backpass.engine.monitor import Monitor, close_epoch
from backpass.engine.state import LazyUpdate, Patterns, Update
from backpass.engine.workspace import addresses
from backpass.solvers.problem import Problem
from backpass.solvers.search import BURST_SECONDS, Memory, Search, Solver
from backpass.solvers.stop import Stop

MOST_BATCHES = 256  # in one call of the passes; enough to hide the cost of the call


class FirstOrder(Solver):
    """A solver that changes the weights by a fixed rule after each batch.

    A subclass is a frozen dataclass. It sets `rule` to an entry of `engine.updates`, and
    defines `settings`.
    """

    rule: ClassVar[Entry[Any]]
    schedules: ClassVar[tuple[str, ...]] = ("constant", "cosine")
    rate: float
    batch_size: int | None = None
    schedule: str = "constant"
    warmup: float = 0.0
    shuffle: bool = True
    power: float = 0.5

    def __post_init__(self) -> None:
        checks.number("the learning rate", self.rate)
        checks.choice("schedule", self.schedule, self.schedules)
        checks.number("warmup", self.warmup, zero=True, below=1)
        if self.batch_size is not None:
            checks.whole("batch_size", self.batch_size)

    @property
    def is_plain(self) -> bool:
        """Whether its rule is just Δw = −η ∇J, with a constant η."""
        return False

    @property
    def is_steady(self) -> bool:
        """Whether its rule needs neither J, nor the number of the step."""
        return False

    @abstractmethod
    def settings(self, problem: Problem) -> dict[str, Any]:
        """Give the settings of the update rule.

        Parameters
        ----------
        problem : Problem
            What is being minimised.

        Returns
        -------
        dict
            Values for the fields of the rule's struct in `engine.updates`, by name.
        """

    def start(
        self, problem: Problem, stop: Stop, seed: int | None, threads: int | None, memory: Memory
    ) -> Search:
        return FirstOrderSearch(self, problem, stop, seed, threads, memory)


class FirstOrderSearch(Search):
    def __init__(
        self,
        solver: FirstOrder,
        problem: Problem,
        stop: Stop,
        seed: int | None,
        threads: int | None,
        memory: Memory,
    ) -> None:
        super().__init__(problem, stop)
        rows, data, validation = problem.rows, problem.data, problem.validation
        batch = int(min(solver.batch_size or rows, rows))  # a grid search gives NumPy's integers
        self.workspace = space = problem.workspace(self.weights, batch, threads)
        settings = solver.settings(problem)
        penalised = problem.has_decay and not settings.get("decoupled_decay")
        # Plain stochastic descent needs no stored gradient, so it can skip the update step.
        needs_gradient = penalised or stop.gradient is not None or not solver.is_plain
        single_tile = len(space.shards) == 1 and batch <= space.capacity
        in_place = batch < rows and single_tile and not needs_gradient
        if in_place:
            space.update_in_place(batch)

        state_type: type[Update] = solver.rule.state_type
        fields = state_type.__annotations__
        self._rule_vectors = {name: self.vector() for name in fields if fields[name] is Reals}
        for name, vector in self._rule_vectors.items():
            if name in memory:
                vector[:] = problem.engine_order(memory[name])
        changed = self._rule_vectors | {"weights": self.weights}
        vectors = changed | {
            "negative_gradient": space.negative_gradient,
            "epoch_negative_gradient": self.vector(),
            "decays": problem.decays(),
        }
        new_update = partial(
            state_type,
            rule=solver.rule.address(self.dtype),
            rate=solver.rate,
            warmup=solver.warmup,
            cosine=solver.schedule == "cosine",
            previous_J=memory.get("previous_J", math.inf),
            **settings,
        )
        if lazy := data.looks_up and batch < rows and not in_place:
            self._make_lazy(new_update, changed, vectors["epoch_negative_gradient"], batch)
        for shard in space.shards:
            ranges = {name: vector[shard.first_weight :] for name, vector in vectors.items()}
            update = new_update(size=shard.weight_count, **ranges)
            shard.set(update=update)
        self._update = update  # its numbers are the same in every shard
        self._state = state = Descent(
            pool=space.pool,
            training=problem.patterns(data),
            validation=problem.patterns(validation) if validation else Patterns(),
            monitor=self.monitor,
            close_epoch=close_epoch.address(self.dtype),
            update_weights=(update_lazily if lazy else update_weights).address(self.dtype),
            batch_size=batch,
            chunk=space.chunk,
            average=bool(problem.average),
            scale=problem.scale(data),
            validation_scale=problem.scale(validation) if validation else 0.0,
            penalised=penalised,
            in_place=in_place,
            most_batches=min(space.chunk // batch, MOST_BATCHES),
            epoch_negative_gradient=vectors["epoch_negative_gradient"],
            rate=solver.rate,
            power=solver.power if solver.schedule == "invscaling" else 0.0,
            seen=memory.get("seen", 0),
            decays=vectors["decays"],
            lazy_weights=space.table_size if lazy else 0,
            steps=memory.get("steps", 0),
        )
        if batch < rows and solver.shuffle:
            state.target("training").set(shuffled=True, order=np.empty(rows, np.uint32))
            first_state = memory.get("random_state") or np.random.default_rng(seed).integers(2**63)
            state.random_state = int(first_state)
        self._descend = descend.bind(self.dtype)
        self._budget = space.chunk // 4
        self.case = specialised.case_of(space, state.target("training"), batch, state.in_place)
        is_tiny = self.case is not None and self.case.products <= specialised.MOST_UNROLLED
        is_simple = batch == rows and solver.is_steady and not (penalised or validation)
        self._suits_short_loop = is_tiny and is_simple
        self._short_loop: lanes.Lanes | None = None
        self._specialise(0.0)

    def _make_lazy(
        self,
        new_update: Callable[..., Update],
        changed: dict[str, Floats],
        epoch_negative_gradient: Floats,
        batch: int,
    ) -> None:
        """Give each shard an update for packed rows of the vectors that the rule changes."""
        space, units = self.workspace, self.problem.network.sizes[1]
        space.track_touched_rows(batch)
        block_rows = -(-BLOCK // units)
        for index, shard in enumerate(space.shards):
            names = [*changed, "negative_gradient", "decays"]
            packed = {name: aligned_zeros(block_rows * units, self.dtype) for name in names}
            packed["decays"][:] = self.problem.weight_decay
            lazy_update = LazyUpdate(
                update_weights=update_weights.address(self.dtype),
                shard_index=index,
                all_touched=[each.target("touched") for each in space.shards],
                block_rows=block_rows,
                rows=np.zeros(block_rows, np.int64),
                offsets=np.zeros(block_rows, np.int64),
                vector_count=len(changed),
                vectors=addresses(changed.values()),
                packed=addresses(packed[name] for name in changed),
                update=new_update(**packed),
                epoch_negative_gradient=epoch_negative_gradient,
            )
            shard.set(lazy_update=lazy_update)

    def advance(self, pause_epoch: int) -> None:
        state = self._state
        if self.monitor.stop_code:  # it was taken over at its end
            return
        if loop := self._short_loop:
            first = self.monitor.epoch
            loop.set(monitors=[self.monitor], budget=min(pause_epoch - first, lanes.BURST_EPOCHS))
            lanes.descend_together.bind(self.dtype)(loop.address)
            state.steps += self.monitor.epoch - first
            return
        rows_left = (pause_epoch - self.monitor.epoch) * self.problem.rows
        self.workspace.start_workers(min(rows_left, self.workspace.chunk))
        state.budget, state.pause_epoch = self._budget, pause_epoch
        began = time.perf_counter()
        self._descend(state.address)
        seconds = max(time.perf_counter() - began, 1e-6)
        self._budget = max(int((self._budget - state.budget) / seconds * BURST_SECONDS), 1)
        self._specialise(seconds)

    def step(self) -> Positions:
        """Make one update, and return the rows of its batch. The run must not have stopped."""
        state, training = self._state, self._state.target("training")
        first, done = state.cursor, state.steps
        rows = np.arange(first, min(first + state.batch_size, self.problem.rows))
        self.workspace.start_workers(len(rows))
        while state.steps == done:
            state.budget, state.pause_epoch = 1, self.monitor.epoch + 1
            self._descend(state.address)
        return training.target("order")[rows].astype(np.int64) if training.shuffled else rows

    def _specialise(self, seconds: float) -> None:
        """Count the time spent, and change to specialised code if that is now worth compiling."""
        code = lanes.propagate_alone if self._suits_short_loop else specialised.propagate
        if self.case and (address := code.address(self.workspace, self.case, seconds)):
            if self._suits_short_loop:
                self._short_loop = self.short_loop(address, self._update)
            else:
                self.workspace.pool.propagate = address

    def short_loop(self, propagate: int, update: Update) -> lanes.Lanes:
        """The state for `lanes.descend_together` on this problem, with the update's weights."""
        return lanes.Lanes(
            propagate=propagate,
            patterns=self._state.target("training"),
            delta_scale=self._state.scale,
            weights=update.target("weights"),
            negative_gradient=update.target("negative_gradient"),
            J=np.zeros(self.workspace.lanes),
            squared_norm=np.zeros(self.workspace.lanes),
            update=update,
            close_epoch=self._state.close_epoch,
            scale=self._state.scale,
            count=1,
            budget=lanes.BURST_EPOCHS,
        )

    def take_over(self, monitor: Monitor, weights: Floats, velocity: Floats | float = 0) -> None:
        """Turn to another run of full-batch gradient descent, with the same data and settings."""
        self._watch(monitor, weights)
        self._rule_vectors["velocity"][:] = velocity
        self._state.set(monitor=monitor, steps=monitor.epoch)

    def memory(self) -> Memory:
        ordered = self.problem.network_order
        vectors = self._rule_vectors.items()
        memory: Memory = {name: ordered(v).copy() for name, v in vectors if v.any()}
        if math.isfinite(self._update.previous_J):
            memory["previous_J"] = self._update.previous_J
        if self._state.power:
            memory["seen"] = self._state.seen
        return memory | {"steps": self._state.steps, "random_state": self._state.random_state}
