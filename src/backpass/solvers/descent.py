"""First-order solvers. Their loop is `engine.descent`, and their rules are in `engine.updates`."""

import math
import time
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from backpass.common import checks
from backpass.engine import updates
from backpass.engine.descent import Descent, descend, update
from backpass.engine.machine.jit import Entry
from backpass.engine.monitor import close_epoch
from backpass.engine.state import Patterns, Step
from backpass.solvers.problem import Problem
from backpass.solvers.search import BURST_SECONDS, Memory, Search, Solver
from backpass.solvers.stop import Stop


class FirstOrder(Solver):
    """A solver that changes the weights by a fixed rule after each batch.

    η rises from 0 to `rate` over the first `warmup` share of the epoch limit;
    `schedule="cosine"` then lowers it to 0 at the limit.
    """

    rule: ClassVar[Entry[Step]]
    rate: float
    batch_size: int | None = None
    schedule: str = "constant"
    warmup: float = 0.0

    def __post_init__(self) -> None:
        checks.number("the learning rate", self.rate)
        checks.choice("schedule", self.schedule, ("constant", "cosine"))
        checks.number("warmup", self.warmup, zero=True, below=1)
        if self.batch_size is not None:
            checks.whole("batch_size", self.batch_size)

    @abstractmethod
    def settings(self, problem: Problem) -> dict[str, Any]:
        """The fields of `Step` that the rule reads."""

    def start(
        self, problem: Problem, stop: Stop, seed: int | None, threads: int | None, memory: Memory
    ) -> Search:
        return _Descent(self, problem, stop, seed, threads, memory)


@dataclass(frozen=True)
class GradientDescent(FirstOrder):
    """The textbook's rule: Δw = −η ∇J + α Δw(previous), with η = `rate` and α = `momentum`.

    `batch_size=None` updates once an epoch, and `batch_size=1` after every pattern.
    Choose it to follow the book; the other solvers get further sooner.
    """

    rule = updates.gradient_descent
    rate: float = 0.1
    momentum: float = 0.0
    batch_size: int | None = None
    schedule: str = "constant"
    warmup: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("momentum", self.momentum, zero=True, below=1)

    def settings(self, problem: Problem) -> dict[str, Any]:
        return {"momentum": self.momentum}


@dataclass(frozen=True)
class Adam(FirstOrder):
    """Δw = −η m / (√v + ε) − η λ w, where m and v are running means of ∇J and of its square.

    The weight decay λ is not part of J, unless `decoupled=False` makes it a penalty as for the
    other solvers. Choose it, with mini-batches, for more than a few thousand rows.
    """

    rule = updates.adam
    rate: float = 0.001
    batch_size: int | None = None
    schedule: str = "constant"
    warmup: float = 0.0
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    decoupled: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("beta1", "beta2"):
            checks.number(name, getattr(self, name), zero=True, below=1)
        checks.number("epsilon", self.epsilon)

    def settings(self, problem: Problem) -> dict[str, Any]:
        return {
            "momentum": self.beta1,
            "square_momentum": self.beta2,
            "epsilon": self.epsilon,
            "decoupled_decay": self.decoupled and problem.weight_decay > 0,
        }


@dataclass(frozen=True)
class Rprop(FirstOrder):
    """iRprop+: Δw = −sign(∂J/∂w) Δ, where each weight has its own Δ, at first `rate`.

    Δ grows by 1.2 while the sign holds, and halves when it changes.
    Choose it for full-batch training with nothing to tune.
    """

    rule = updates.rprop
    rate: float = 0.01

    def settings(self, problem: Problem) -> dict[str, Any]:
        return {}


class _Descent(Search):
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
        batch = min(solver.batch_size or rows, rows)
        self.workspace = space = problem.workspace(self.weights, batch, threads)
        self._remembered = {name: self.vector() for name in ("first", "second", "third")}
        for name, vector in self._remembered.items():
            if name in memory:
                vector[:] = memory[name]
        decays, epoch_downhill, settings = problem.decays(), self.vector(), solver.settings(problem)
        vectors = {"weights": self.weights, "downhill": space.downhill, **self._remembered}
        vectors |= {"decays": decays, "epoch_downhill": epoch_downhill}
        for shard in space.shards:
            step = Step(**{name: vector[shard.first_weight :] for name, vector in vectors.items()})
            step.set(rule=solver.rule.address(self.dtype), size=shard.weight_count, **settings)
            step.set(rate=solver.rate, warmup=solver.warmup, cosine=solver.schedule == "cosine")
            step.set(previous_J=memory.get("J", math.inf))
            shard.set(step=step)
        self._step = step
        self._state = state = Descent(
            crew=space.crew,
            training=problem.patterns(data),
            validation=problem.patterns(validation) if validation else Patterns(),
            monitor=self.monitor,
            close_epoch=close_epoch.address(self.dtype),
            update=update.address(self.dtype),
            batch_size=batch,
            stride=space.stride,
            average=bool(problem.average),
            scale=problem.scale(data),
            validation_scale=problem.scale(validation) if validation else 0.0,
            penalised=bool(problem.weight_decay and not self._step.decoupled_decay),
            epoch_downhill=epoch_downhill,
            rate=solver.rate,
            decays=decays,
            steps=memory.get("steps", 0),
        )
        if batch < rows:
            state.target("training").set(shuffled=True, order=np.empty(rows, np.uint32))
            state.random = memory.get("random") or int(np.random.default_rng(seed).integers(2**63))
            plain = solver == GradientDescent(solver.rate, batch_size=solver.batch_size)
            single_tile = len(space.shards) == 1 and batch <= space.capacity
            if plain and single_tile and not state.penalised and stop.gradient is None:
                state.in_place = True
                space.update_in_place()
        self._descend = descend.bind(self.dtype)
        self._budget = space.stride // 4

    def advance(self, pause_epoch: int) -> None:
        state, left = self._state, (pause_epoch - self.monitor.epoch) * self.problem.rows
        self.workspace.summon(min(left, self.workspace.stride))
        state.budget, state.pause_epoch = self._budget, pause_epoch
        began = time.perf_counter()
        self._descend(state.address)
        pace = (self._budget - state.budget) / max(time.perf_counter() - began, 1e-6)
        self._budget = max(int(pace * BURST_SECONDS), 1)

    def memory(self) -> Memory:
        memory: Memory = {name: vector for name, vector in self._remembered.items() if vector.any()}
        memory |= {"steps": self._state.steps, "J": self._step.previous_J}
        return memory | {"random": self._state.random}
