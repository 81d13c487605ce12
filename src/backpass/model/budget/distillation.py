"""Knowledge distillation: training a small network, the student, to give a teacher's outputs."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from backpass.common.checks import Floats
from backpass.model.budget import augmentation, pruning
from backpass.model.budget.shapes import WIDEST, StudentShape
from backpass.model.encoding import Encoding
from backpass.model.ensemble import Model
from backpass.model.examples import Examples
from backpass.model.members import initial_network
from backpass.model.recipe import MemberKind, MemberSpec
from backpass.model.transforms import InputTransform
from backpass.network import Network
from backpass.solvers.descent import Adam
from backpass.solvers.levenberg_marquardt import LevenbergMarquardt
from backpass.solvers.search import Solver
from backpass.solvers.stop import Stop
from backpass.tables.columns import Column
from backpass.training.driver import train
from backpass.training.runs import Reason, Run

ROWS, FEWEST_ROWS, CELLS = 30_000, 2_000, 6_000_000
SAMPLE = 2_000  # rows, for pruning and for Levenberg–Marquardt


class TrainSettings(NamedTuple):
    solver: Solver
    epochs: int
    rows: int = ROWS
    decay: float = 0.0

    @property
    def dtype(self) -> str:
        return "float32" if isinstance(self.solver, Adam) else "float64"


def _adam(rate: float, epochs: int, decay: float = 0.0) -> TrainSettings:
    return TrainSettings(
        Adam(rate, 128, "cosine", 0.05, beta2=0.99, decoupled=True), epochs, decay=decay
    )


WIDE = _adam(0.01, 4, 0.1)  # for the network that students are pruned from
TRIAL = _adam(0.02, 8, 0.01)  # just enough to rank the shapes
FINAL = _adam(0.02, 40, 0.01)
# The decay prevents large weights that nearly cancel, which float32 would round badly.
LM = TrainSettings(LevenbergMarquardt(), 200, SAMPLE, 1e-12)


class Student(NamedTuple):
    shape: StudentShape
    transform: InputTransform
    run: Run


def soft_targets(teacher: Model, columns: list[Column], threads: int | None) -> Floats:
    """The teacher's outputs, as a network's targets."""
    task = teacher.learned_task
    centre, scale = task.scaling
    return task.expected(teacher.mean(columns, threads) / scale - centre / scale)


@dataclass(frozen=True, eq=False)
class Distiller:
    """Trains students on a transfer set: real and synthetic rows, labelled by the teacher."""

    teacher: Model
    encoding: Encoding  # with every feature that a student may take
    columns: list[Column]
    T: Floats
    activation: str
    seed: int

    @classmethod
    def prepare(
        cls,
        teacher: Model,
        examples: Examples,
        encoding: Encoding,
        activation: str,
        seed: int,
        threads: int | None,
    ) -> Self:
        count = min(max(CELLS // encoding.width, FEWEST_ROWS), ROWS)
        columns = augmentation.rows_like(examples, encoding, count, np.random.default_rng(seed))
        return cls(
            teacher, encoding, columns, soft_targets(teacher, columns, threads), activation, seed
        )

    @property
    def loss(self) -> str:
        link = self.teacher.link
        return self.teacher.task.training_loss("poisson" if link and link.poisson else "squared")

    def ranked_features(self, costs: Floats) -> list[int]:
        return pruning.ranked(self._wide(1), 0, self._sample, costs)

    def start(self, shape: StudentShape) -> tuple[InputTransform, Network]:
        """A student's input transform, and its starting weights: a wide network, pruned."""
        X = self._features(shape.encoding, SAMPLE)
        transform, depth = self._transform(X), len(shape.hidden)
        if not depth:
            return transform, self._random((), X)
        wide = self._wide(depth)
        inputs = pruning.layer_inputs(wide, self._sample)
        units = [pruning.ranked(wide, n, inputs[n])[:h] for n, h in enumerate(shape.hidden, 1)]
        return transform, pruning.pruned(wide, self._sample, transform(X, "float64"), units)

    def fit(
        self,
        shape: StudentShape,
        transform: InputTransform,
        start: Network,
        settings: TrainSettings,
    ) -> Student:
        X, dtype = self._features(shape.encoding, settings.rows), settings.dtype
        layers = [(W.astype(dtype), b.astype(dtype)) for W, b in start.layers]
        run = train(
            Network(layers, start.hidden, start.output),
            transform(X, dtype),
            self.T[: settings.rows],
            settings.solver,
            Stop(epochs=settings.epochs),
            loss=self.loss,
            average=True,
            weight_decay=settings.decay,
            seed=self.seed,
            threads=1,
        )
        if run.reason == Reason.INTERRUPTED:
            raise KeyboardInterrupt
        return Student(shape, transform, run)

    def _features(self, encoding: Encoding, rows: int) -> Floats:
        return encoding.encode([column[:rows] for column in self.columns], threads=1)

    @cached_property
    def _sample(self) -> Floats:
        return self._features(self.encoding, SAMPLE)

    def _transform(self, X: Floats) -> InputTransform:
        ones = np.ones(X.shape[1])
        return InputTransform.learn(X, ones, ones, True, np.random.default_rng(self.seed))

    def _random(self, hidden: tuple[int, ...], X: Floats) -> Network:
        spec = MemberSpec(MemberKind.PLAIN, hidden, self.activation, WIDE.solver, Stop(), 0.0)
        task, random = self.teacher.learned_task, np.random.default_rng(self.seed)
        return initial_network(spec, task, np.ptp(X, axis=0) > 0, self.T, random)

    @cached_property
    def _wide_networks(self) -> dict[int, Network]:
        return {}

    def _wide(self, depth: int) -> Network:
        """A network with every feature and units to spare."""
        if depth not in self._wide_networks:
            shape, transform = (
                StudentShape(self.encoding, (WIDEST,) * depth),
                self._transform(self._sample),
            )
            student = self.fit(shape, transform, self._random(shape.hidden, self._sample), WIDE)
            self._wide_networks[depth] = transform.folded(student.run.network)
        return self._wide_networks[depth]
