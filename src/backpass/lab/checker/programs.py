"""Backpropagation with steps that can be wrong, for many programs at once.

It computes `trace`'s quantities, net, y, z, δ and Δw, with a first axis for the programs. Calling
`trace` for each program and update would take minutes over a thousand epochs.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.lab.checker import formulas
from backpass.lab.checker.exercise import Exercise
from backpass.lab.checker.formulas import BuiltIn, Slope
from backpass.solvers.descent import GradientDescent

Indices = NDArray[np.intp]
HIDDEN_W, HIDDEN_B, OUTPUT_W, OUTPUT_B = range(4)
MOST_CELLS = 2**22  # in one array of a stack


@dataclass(frozen=True, eq=False)
class Program:
    """How a program trains. A mistake is a change to some of these fields."""

    X: Floats
    T: Floats
    hidden: BuiltIn
    output: BuiltIn
    batch_size: int
    momentum: float
    divisor: Literal["none", "batch", "rows"]  # of the sum of a batch's changes
    output_slope: Slope
    hidden_slope: Slope = formulas.derivative
    sends_back: Literal["delta", "error"] = "delta"
    through: Literal["old", "updated", "own", "running", "ones"] = "old"  # which w_kj
    back_transposed: bool = False
    counted: tuple[int | None, int | None] = (None, None)  # a slice of each batch
    order: tuple[int, ...] | None = None
    factor: float = 1.0
    damping: float = 1.0  # the book's 1 − α
    forgets_momentum: bool = False  # at the start of each epoch
    uses_biases: bool = True
    extra_epochs: int = 0
    types_changes: bool = False
    # These name parts of the weights, such as HIDDEN_W.
    negated: tuple[int, ...] = ()
    frozen: tuple[int, ...] = ()
    read_transposed: tuple[int, ...] = ()
    used_transposed: tuple[int, ...] = ()
    changed_transposed: tuple[int, ...] = ()
    typed_transposed: tuple[int, ...] = ()

    @classmethod
    def right(cls, exercise: Exercise) -> Self:
        hidden: Any = exercise.start.hidden  # `can_run` says whether these are built in
        output: Any = exercise.start.output
        return cls(
            exercise.X,
            exercise.T,
            hidden,
            output,
            exercise.batch_size,
            exercise.solver.momentum,
            "batch" if exercise.average else "none",
            # With cross-entropy, f′ cancels.
            formulas.one if exercise.loss == "cross_entropy" else formulas.derivative,
        )


def can_run(exercise: Exercise) -> bool:
    """Whether a `Program` can say what the exercise's right program does."""
    start, solver = exercise.start, exercise.solver
    plain = GradientDescent(solver.rate, solver.momentum, solver.batch_size, shuffle=False)
    squared = exercise.loss == "squared" and start.output != "softmax"
    return (
        solver == plain
        and (squared or exercise.loss == "cross_entropy")
        and all(map(formulas.is_known, (start.hidden, start.output)))
    )


def run(exercise: Exercise, programs: Sequence[Program]) -> Floats:
    """The weights that each program's author would type, a row each: infinite if it diverges.

    The programs must have one batch size.
    """
    step = max(MOST_CELLS // _cells(exercise), 1)
    with np.errstate(all="ignore"):
        stacks = (Stack(exercise, programs[n : n + step]) for n in range(0, len(programs), step))
        ends = np.vstack([stack.train() for stack in stacks])
    return np.where(np.isfinite(ends), ends, np.inf)


def work(exercise: Exercise, programs: int, batch_size: int) -> float:
    """Roughly the nanoseconds that so many programs take. It is counted, so results repeat."""
    _, hidden, outputs = exercise.start.sizes
    weights, batches = len(exercise.right), -(-exercise.rows // batch_size)
    each = batches * (500 + 15 * weights) + exercise.rows * (25 * (hidden + outputs) + weights)
    return (exercise.epochs + 1) * (batches * 200_000 + programs * each)


def _cells(exercise: Exercise) -> int:
    inputs, hidden, outputs = exercise.start.sizes
    return exercise.rows * (inputs + hidden * outputs) + len(exercise.right)


class Stack:
    """Programs with one batch size. Arrays are indexed by program, then pattern, then unit."""

    def __init__(self, exercise: Exercise, programs: Sequence[Program]) -> None:
        self._exercise, self._programs = exercise, programs
        layers = exercise.start.architecture.split(np.arange(float(len(exercise.right))))
        self._places = [part.astype(np.intp) for layer in layers for part in layer]
        self._X = np.array([p.X[list(p.order)] if p.order else p.X for p in programs])
        self._T = np.array([p.T[list(p.order)] if p.order else p.T for p in programs])
        self._hidden = _grouped((p.hidden, p.hidden_slope) for p in programs)
        self._output = _grouped((p.output, p.output_slope) for p in programs)
        self._through = _grouped(p.through for p in programs)
        self._used = self._transpositions(p.used_transposed for p in programs)
        self._changed = self._transpositions(p.changed_transposed for p in programs)
        self._sends_error = self._column(lambda p: p.sends_back == "error")[:, None]
        self._back_transposed = self._column(lambda p: p.back_transposed)[:, None]
        self._uses_biases = self._column(lambda p: p.uses_biases)
        self._momentum = self._column(lambda p: p.momentum)
        self._rates = exercise.solver.rate * self._column(lambda p: p.factor * p.damping)
        self._rates = self._rates * ~self._mask(p.frozen for p in programs)
        self._rates[self._mask(p.negated for p in programs)] *= -1

    def train(self) -> Floats:
        programs, start = self._programs, self._exercise.start.weights
        epochs, size = self._exercise.epochs, programs[0].batch_size
        weights = np.tile(start, (len(programs), 1))
        weights = _moved(weights, self._transpositions(p.read_transposed for p in programs), True)
        lengths = epochs + self._column(lambda p: p.extra_epochs)
        remembers = self._column(lambda p: not p.forgets_momentum)
        batches = [slice(first, first + size) for first in range(0, self._exercise.rows, size)]
        shares = {n: self._shares(n) for n in {size, self._exercise.rows % size or size}}
        change, ends = np.zeros_like(weights), weights
        for epoch in range(1, lengths.max() + 1):
            change = change * remembers
            for rows in batches:
                x, t = self._X[:, rows], self._T[:, rows]
                change = self._change(weights, x, t, shares[x.shape[1]], self._momentum * change)
                weights = weights + change
            if epoch >= epochs - 1:
                ends = np.where(lengths == epoch, weights, ends)
        ends = ends - self._column(lambda p: p.types_changes) * start
        return _moved(ends, self._transpositions(p.typed_transposed for p in programs))

    def _change(
        self, weights: Floats, x: Floats, t: Floats, shares: Floats, carried: Floats
    ) -> Floats:
        """One batch's Δw. `carried` is what momentum adds to it."""
        used = _moved(weights, self._used, inverse=True)
        W1, b1, W2, b2 = (self._part(used, part) for part in range(4))
        y, hidden_slope = _layer(self._hidden, x, W1, b1 * self._uses_biases)
        z, output_slope = _layer(self._output, y, W2, b2 * self._uses_biases)
        delta_k = (t - z) * output_slope
        counted_k = shares * delta_k
        sum_kj = counted_k.swapaxes(1, 2) @ y

        sent = np.where(self._sends_error, t - z, delta_k)
        W2, rates = self._part(weights, OUTPUT_W).copy(), self._part(self._rates, OUTPUT_W)
        extra = np.zeros_like(y)  # from changes to w_kj that differ by pattern
        for through, n in self._through:
            if through == "updated":
                W2[n] += rates[n] * sum_kj[n] + self._part(carried[n], OUTPUT_W)
            elif through == "ones":
                W2[n] = 1
            elif through != "old":
                by_pattern = rates[n, None] * counted_k[n, :, :, None] * y[n, :, None, :]
                added = by_pattern if through == "own" else by_pattern.cumsum(1)
                extra[n] = (sent[n, :, :, None] * added).sum(2)
        W2 = np.where(self._back_transposed, W2.swapaxes(1, 2).reshape(W2.shape), W2)
        counted_j = shares * hidden_slope * (sent @ W2 + extra)

        sums = counted_j.swapaxes(1, 2) @ x, sum_kj, counted_j.sum(1), counted_k.sum(1)
        flat = np.hstack([part.reshape(len(x), -1) for part in sums])
        return np.asarray(self._rates * _moved(flat, self._changed) + carried)

    def _shares(self, patterns: int) -> Floats:
        """The factor on each pattern's Δw, in a batch of so many."""
        divisors = {"none": 1, "batch": patterns, "rows": self._exercise.rows}
        shares = np.zeros((len(self._programs), patterns, 1))
        for row, program in zip(shares, self._programs, strict=True):
            row[slice(*program.counted)] = 1 / divisors[program.divisor]
        return shares

    def _column(self, field: Callable[[Program], float]) -> NDArray[Any]:
        return np.array([[field(program)] for program in self._programs])

    def _part(self, weights: Floats, part: int) -> Floats:
        places = self._places[part]
        return weights[:, places.flat[0] : places.flat[-1] + 1].reshape(-1, *places.shape)

    def _mask(self, parts_by_program: Iterable[tuple[int, ...]]) -> NDArray[np.bool_]:
        mask = np.zeros((len(self._programs), len(self._exercise.right)), bool)
        for parts, n in _grouped(parts_by_program):
            for part in parts:
                mask[np.ix_(n, self._places[part].ravel())] = True
        return mask

    def _transpositions(
        self, parts_by_program: Iterable[tuple[int, ...]]
    ) -> list[tuple[Indices, Indices]]:
        """Sets of programs, each with the order that lists its matrices by column."""
        found = []
        for parts, n in _grouped(parts_by_program):
            order = np.arange(len(self._exercise.right))
            for part in parts:
                order[self._places[part].ravel()] = self._places[part].T.ravel()
            found += [(n, order)] if parts else []
        return found


def _layer(
    groups: list[tuple[tuple[BuiltIn, Slope], Indices]], x: Floats, W: Floats, b: Floats
) -> tuple[Floats, Floats]:
    """A layer's y, and what each program takes for f′(net)."""
    net = x @ W.swapaxes(1, 2) + b[:, None]
    y, slopes = np.empty_like(net), np.empty_like(net)
    for (f, slope), n in groups:
        nets = net[n]
        y[n] = ys = formulas.activate(f, nets)
        slopes[n] = slope(f, nets, ys)
    return y, slopes


def _moved(weights: Floats, orders: list[tuple[Indices, Indices]], inverse: bool = False) -> Floats:
    moved = weights.copy() if orders else weights
    for n, order in orders:
        moved[n] = weights[n][:, order.argsort() if inverse else order]
    return moved


def _grouped[Key: Hashable](keys: Iterable[Key]) -> list[tuple[Key, Indices]]:
    """Each distinct key, with the positions that have it."""
    positions = defaultdict(list)
    for n, key in enumerate(keys):
        positions[key].append(n)
    return [(key, np.array(found)) for key, found in positions.items()]
