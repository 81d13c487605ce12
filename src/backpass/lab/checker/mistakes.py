"""The mistakes that the checker knows, as changes to an exercise's right program."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from backpass.activations import Tanh
from backpass.common.checks import Floats
from backpass.lab.checker import formulas
from backpass.lab.checker.exercise import Exercise
from backpass.lab.checker.formulas import BuiltIn, Slope
from backpass.lab.checker.programs import HIDDEN_B, HIDDEN_W, OUTPUT_B, OUTPUT_W, Program

NET = "net_j = Σ_i w_ji x_i + b_j"
OUTPUT_DELTA = "δ_k = (t_k − z_k) f′(net_k)"
HIDDEN_DELTA = "δ_j = f′(net_j) Σ_k w_kj δ_k"
CHANGE = "Δw_kj = η δ_k y_j and Δw_ji = η δ_j x_i"
UPDATE = "w ← w + Δw"
MOMENTUM = "Δw(m) = −η ∇J + α Δw(m − 1)"
LAYOUT = "row j of the hidden weights is w_j1, w_j2, …"
DERIVATIVES = {
    "tanh": "f′(net) = 1 − f(net)²",
    "logistic": "f′(net) = f(net) (1 − f(net))",
    "identity": "f′(net) = 1",
    "relu": "f′(net) = 1 if net > 0, and otherwise 0",
    "silu": "f′(net) = f(net) + (1 − f(net)) / (1 + exp(−net))",
}
HIDDEN, OUTPUT = (HIDDEN_W, HIDDEN_B), (OUTPUT_W, OUTPUT_B)


@dataclass(frozen=True)
class Mistake:
    """The forms of one mistake, such as its being in one layer only, share a name."""

    name: str
    sentence: str
    equation: str  # as it should be
    changes: dict[str, Any] = field(default_factory=dict, compare=False)  # to a `Program`
    rare: bool = False  # pairs with it have a budget of their own, so long runs skip them first


UNCHANGED = Mistake("not-updated", "These are the starting weights.", UPDATE)


def _usual(name: str, sentence: str, equation: str, **changes: Any) -> Mistake:
    return Mistake(name, sentence, equation, changes)


def _rare(name: str, sentence: str, equation: str, **changes: Any) -> Mistake:
    return Mistake(name, sentence, equation, changes, rare=True)


def known(exercise: Exercise) -> list[Mistake]:
    """Those that can be made in this exercise."""
    kinds = _steps, _derivatives, _backward, _batches, _momentum, _data, _forward, _transposes
    return [mistake for kind in kinds for mistake in kind(exercise)]


def pairs(mistakes: list[Mistake]) -> list[tuple[Mistake, Mistake]]:
    """Each two different mistakes that one program can have."""
    return [
        (first, second)
        for first, second in itertools.combinations(mistakes, 2)
        if first.name != second.name and not first.changes.keys() & second.changes.keys()
    ]


def _output_delta(exercise: Exercise) -> str:
    return "δ_k = t_k − z_k" if exercise.loss == "cross_entropy" else OUTPUT_DELTA


def _steps(exercise: Exercise) -> Iterator[Mistake]:
    delta = _output_delta(exercise)
    said = "The update has the wrong sign, so it climbs J."
    yield _usual("wrong-sign", said, f"{delta}, and {UPDATE}", negated=HIDDEN + OUTPUT)
    for layer, parts, equation in ("hidden", HIDDEN, HIDDEN_DELTA), ("output", OUTPUT, delta):
        said = f"The {layer} layer's update has the wrong sign."
        yield _rare("wrong-sign", said, f"{equation}, and {UPDATE}", negated=parts)
        said = f"The {layer} layer is not updated."
        yield _rare("layer-not-updated", said, CHANGE, frozen=parts)
    equation = f"{delta}, with no 2 and no ½"
    said = "The update is twice too large, as when J lacks its ½ or η is doubled."
    yield _usual("factor-of-2", said, equation, factor=2.0)
    said = "The update is half its size, as when J's ½ is kept in δ or η is halved."
    yield _rare("factor-of-2", said, equation, factor=0.5)

    name, equation = "biases-not-updated", "Δb_k = η δ_k and Δb_j = η δ_j"
    yield _usual(name, "The biases are not updated.", equation, frozen=(HIDDEN_B, OUTPUT_B))
    yield _rare(name, "The hidden biases are not updated.", equation, frozen=(HIDDEN_B,))
    yield _rare(name, "The output layer's bias is not updated.", equation, frozen=(OUTPUT_B,))
    said = "These are the changes Δw, not the weights after them."
    yield _rare("changes-typed", said, UPDATE, types_changes=True)
    for extra, amount in (1, "many"), (-1, "few"):
        if exercise.epochs + extra:
            said = f"The program ran one epoch too {amount}."
            yield _rare("epoch-count", said, epochs_equation(exercise), extra_epochs=extra)


def epochs_equation(exercise: Exercise) -> str:
    return f"the weights just after the last update of epoch {exercise.epochs:,}"


def _wrong_slopes(f: BuiltIn) -> Iterator[tuple[str, str, Slope, bool]]:
    """Each has a name, the start of a sentence, its formula, and whether it is rare."""
    formula, derivative = formulas.borrowed_formula, formulas.borrowed_derivative
    yield "no-derivative", "f′ is left out", formulas.one, False
    name = "logistic-derivative"
    yield name, "f′ is the logistic's y (1 − y)", formula("logistic"), False
    yield name, "f′ is the logistic's derivative at net", derivative("logistic"), True
    said = "f′ is applied to the unit's output as if that were net"
    yield "derivative-of-output", said, formulas.derivative_at_y, False
    said = "The formula for f′ is given net in place of f(net)"
    yield "net-for-output", said, formulas.derivative_with_net_for_y, True
    yield "f-for-derivative", "f is used in place of f′", formulas.value, True
    if not isinstance(f, Tanh):
        yield "tanh-derivative", "f′ is tanh's 1 − y²", formula("tanh"), False
        yield "tanh-derivative", "f′ is tanh's derivative at net", derivative("tanh"), True
        return
    name = "derivative-constants"
    yield name, "f′ is 1 − y², without a and b", formula("tanh"), False
    yield name, "f′ is 1 − tanh²(net), without a and b", derivative("tanh"), True
    for lacks, factor in ("b", f.b), ("a", f.a), ("a b", f.a * f.b):
        yield name, f"f′ lacks the factor {lacks}", derivative(f, 1 / factor), True
    plain = formula("tanh")
    said = "f′ is a b (1 − y²), though y is a tanh(b net)"
    yield name, said, lambda _, net, y: f.a * f.b * plain(f, net, y), True


def _derivatives(exercise: Exercise) -> Iterator[Mistake]:
    right = Program.right(exercise)
    layers = {"hidden": (right.hidden, right.hidden_slope)}
    if exercise.loss == "cross_entropy":
        said = "δ_k has a factor f′, which cancels with cross-entropy."
        yield _usual(
            "extra-derivative", said, _output_delta(exercise), output_slope=formulas.derivative
        )
    else:
        layers["output"] = right.output, right.output_slope
    if exercise.starts_at_kink:
        said = "ReLU's f′ is taken as 1 where net is 0. Some courses allow that."
        yield _usual("relu-at-zero", said, DERIVATIVES["relu"], hidden_slope=formulas.one_from_zero)
    deltas = {"hidden": HIDDEN_DELTA, "output": OUTPUT_DELTA}
    for name, said, slope, rare in _wrong_slopes(right.hidden):
        wrong = [layer for layer, (f, true) in layers.items() if not formulas.same(f, slope, true)]
        for where in [wrong] * (len(wrong) == 2) + [[layer] for layer in wrong]:
            place = "both layers" if len(where) == 2 else f"the {where[0]} layer"
            if name == "no-derivative":
                equations = [deltas[layer] for layer in reversed(where)]
            else:
                equations = [_derivative_equation(layers[layer][0]) for layer in where]
            changes = {f"{layer}_slope": slope for layer in where}
            equation = " and ".join(dict.fromkeys(equations))
            yield Mistake(name, f"{said}, in {place}.", equation, changes, rare or where != wrong)


def _derivative_equation(f: BuiltIn) -> str:
    if isinstance(f, Tanh):
        return DERIVATIVES["tanh"] if f == Tanh() else "f′(net) = a b (1 − tanh²(b net))"
    return DERIVATIVES.get(f, OUTPUT_DELTA)


def _backward(exercise: Exercise) -> Iterator[Mistake]:
    name, equation = "updated-output-weights", f"{HIDDEN_DELTA}, with w_kj from before the update"
    said = "The hidden δ uses output weights that have already been updated."
    yield _usual(name, said, equation, through="updated")
    if exercise.batch_size > 1:
        said = "The hidden δ uses output weights that already include {} Δw."
        yield _rare(name, said.format("this pattern's"), equation, through="own")
        yield _rare(name, said.format("the running sum of"), equation, through="running")
    said = "The hidden δ leaves out the output weights."
    yield _rare("no-output-weights", said, HIDDEN_DELTA, through="ones")
    right = Program.right(exercise)
    if not formulas.same(right.output, right.output_slope, formulas.one):
        said = "f′(net_k) is left out of the hidden δ, which uses t_k − z_k for δ_k."
        yield _rare("no-derivative", said, HIDDEN_DELTA, sends_back="error")


def _batches(exercise: Exercise) -> Iterator[Mistake]:
    size, rows = exercise.batch_size, exercise.rows
    total = "(1/n) Σ" if exercise.average else "Σ"
    patterns = f"all {rows:,} patterns" if size == rows else f"the batch's {size:,} patterns"
    equation = f"Δw = {total} η δ x over {patterns}, and only then {UPDATE}"
    if size == 1:
        equation = "w ← w + η δ x after each pattern"
    else:
        said = "The weights are updated after each pattern."
        yield _usual("update-per-pattern", said, equation, batch_size=1)
        said = "Only the last pattern counts, as when Δw is assigned and not added to."
        yield _usual("last-pattern-only", said, equation, counted=(-1, None))
        yield _rare(
            "first-pattern-only", "Only the first pattern counts.", equation, counted=(0, 1)
        )
        for which, counted in ("last", (0, -1)), ("first", (1, None)):
            yield _rare(
                "pattern-skipped", f"The {which} pattern is left out.", equation, counted=counted
            )
        if exercise.average:
            said = "The patterns' changes are summed, not averaged."
            yield _usual("sum-for-mean", said, equation, divisor="none")
        else:
            said = "The patterns' changes are averaged, not summed."
            yield _usual("mean-for-sum", said, equation, divisor="batch")
    if rows > 1 and (size < rows or not exercise.average):
        # With all the patterns in a batch, this form shows only in a pair with smaller batches.
        said = f"Each pattern's change is divided by {rows:,}, the number of patterns."
        yield _usual("mean-for-sum", said, equation, divisor="rows")
    if size < rows:
        said = "The weights are updated only once an epoch."
        yield _usual("update-per-epoch", said, equation, batch_size=rows)
        if size == 1:
            said = "Only the last pattern counts, as when the update is outside the loop."
            yield _usual("last-pattern-only", said, equation, batch_size=rows, counted=(-1, None))
        yield from _orders(rows)


def _orders(rows: int) -> Iterator[Mistake]:
    equation = "the patterns in the order of the table"
    if rows > 4:
        said, backwards = "The patterns are taken in reverse order.", tuple(range(rows))[::-1]
        yield _rare("pattern-order", said, equation, order=backwards)
        return
    for order in list(itertools.permutations(range(rows)))[1:]:
        said = f"The patterns are taken in the order {', '.join(str(n + 1) for n in order)}."
        yield _rare("pattern-order", said, equation, order=order)


def _momentum(exercise: Exercise) -> Iterator[Mistake]:
    if alpha := exercise.solver.momentum:
        yield _usual("no-momentum", "Momentum is left out.", MOMENTUM, momentum=0.0)
        said = "Momentum is in the book's form, with 1 − α on the gradient's term."
        yield _usual("book-momentum", said, MOMENTUM, damping=1 - alpha)
        if exercise.batch_size < exercise.rows and exercise.epochs > 1:
            said = "The last update is forgotten at the start of each epoch."
            yield _rare("momentum-reset", said, MOMENTUM, forgets_momentum=True)
    elif exercise.updates > 1:
        said = "The sums of Δw are not set back to 0 after an update."
        yield _usual("sums-not-reset", said, "Δw ← 0 after each update", momentum=1.0)


def _data(exercise: Exercise) -> Iterator[Mistake]:
    X, T = exercise.X, exercise.T
    if recoded := _recoded(T):
        coding, used, meant, other = recoded
        said = f"The targets are {used}, not {meant}."
        yield _usual(f"{coding}-targets", said, f"t_k is {meant}", T=other)
        if T.shape[1] == 1:
            said, equation = (
                "The two classes' targets are swapped.",
                f"t = 1 for pattern {T.argmax() + 1}",
            )
            yield _rare("swapped-targets", said, equation, T=T.min() + T.max() - T)
    if recoded := _recoded(X):
        coding, used, meant, other = recoded
        said = f"The inputs are {used}, not {meant}."
        yield _usual(f"{coding}-inputs", said, f"x_i is {meant}", X=other)
    else:
        yield from _scalings(X, exercise.unscaled)


def _recoded(values: Floats) -> tuple[str, str, str, Floats] | None:
    """For binary values: the other coding's name, both codings in words, and the values in it."""
    levels = set(np.unique(values).tolist())
    if levels == {-1, 1}:
        return "zero-one", "0 or 1", "−1 or +1", (values + 1) / 2
    if levels == {0, 1}:
        return "plus-minus", "−1 or +1", "0 or 1", 2 * values - 1
    return None


def _scalings(X: Floats, raw: Floats) -> Iterator[Mistake]:
    if len(X) < 2:
        return
    varies = np.ptp(raw, axis=0) > 0
    centred, unit = raw - raw.mean(0), (raw - raw.min(0)) / np.where(varies, np.ptp(raw, axis=0), 1)
    scalings = {
        "not scaled": raw,
        "standardised with n in the deviation": centred / np.where(varies, raw.std(0), 1),
        "standardised with n − 1 in the deviation": centred
        / np.where(varies, raw.std(0, ddof=1), 1),
        "scaled from 0 to 1": unit,
        "scaled from −1 to 1": 2 * unit - 1,
        "centred but not divided": centred,
    }
    meant = next((how for how, inputs in scalings.items() if np.allclose(inputs, X)), "as given")
    for how, inputs in scalings.items():
        if not np.allclose(inputs, X):
            yield _usual("input-scaling", f"The inputs are {how}.", f"x_i is {meant}", X=inputs)


def _forward(exercise: Exercise) -> Iterator[Mistake]:
    hidden, output = exercise.start.hidden, exercise.start.output
    name, equation = "wrong-activation", f"y_j = {hidden}(net_j) and z_k = {output}(net_k)"
    if isinstance(hidden, Tanh) and hidden != Tanh():
        equation = f"f(net) = a tanh(b net), with a = {hidden.a:g} and b = {hidden.b:g}"
    for other in "tanh", "logistic":
        if str(hidden) != other:
            changes = {"hidden": other} | ({"output": other} if output == hidden else {})
            yield _rare(name, f"The activation is plain {other}.", equation, **changes)
    if output != "identity":
        yield _rare(name, "The output layer has no activation.", equation, output="identity")
    said = "The network has no biases."
    yield _rare("no-biases", said, NET, uses_biases=False, frozen=(HIDDEN_B, OUTPUT_B))


def _transposes(exercise: Exercise) -> Iterator[Mistake]:
    inputs, hidden, outputs = exercise.start.sizes
    choices: dict[str, tuple[int, ...]] = {}
    if min(inputs, hidden) > 1:
        choices["hidden weights"] = (HIDDEN_W,)
    if min(hidden, outputs) > 1:
        choices |= {"weights of both layers": (HIDDEN_W, OUTPUT_W)} if choices else {}
        choices["output weights"] = (OUTPUT_W,)
        said = "The hidden δ uses the output weights transposed."
        yield _usual("transposed-weights", said, HIDDEN_DELTA, back_transposed=True)
    for which, parts in choices.items():
        forms = {
            "are used transposed throughout": ("read", "typed"),
            "are transposed in the forward pass": ("used",),
            "are transposed when the start is read": ("read",),
        }
        for how, steps in forms.items():
            changes = {f"{step}_transposed": parts for step in steps}
            yield _usual("transposed-weights", f"The {which} {how}.", f"{NET}; {LAYOUT}", **changes)
        said = f"The changes to the {which} are added transposed."
        yield _usual("transposed-weights", said, CHANGE, changed_transposed=parts)
        said = f"The {which} are typed transposed."
        yield _usual("typed-transposed", said, LAYOUT, typed_transposed=parts)
