"""The C header in integers only. Here the code of templates/integer.h is fitted and tried."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.export import fixed, fixed_inputs
from backpass.export.c_text import checked_prefix, identifier, rendered
from backpass.export.fixed import INT32, ONE, PROBABILITY, Arithmetic, Ints, Signals
from backpass.export.fixed_inputs import Feature, Reading
from backpass.export.parts import Export, Names
from backpass.export.trial_rows import trial_rows
from backpass.model import blocks
from backpass.model.ensemble import Model
from backpass.model.size import pruned, standard_layers
from backpass.model.tasks import Classification
from backpass.tables.columns import Column

# Worst errors, as shares of the target's deviation, or in a probability. The first is half of the
# 0.5% that is aimed for, since some real row will do worse than the trial rows.
ENOUGH, SPOILED = 0.0025, 0.02
FEW_STEPS = 500.0
PIECES = (4, 8, 16, 32, 64, 128)
ROWS, MOST_CELLS = 20_000, 4_000_000
ADVICE = "Train it with --max-bytes, or export it without --integer"


class Target(NamedTuple):
    """A regression's output is its unit's sum + centre, or else a power of that sum."""

    decimals: int
    centre: int
    in_logs: bool
    has_floor: bool
    highest: int = 0  # for a target in logarithms


class Program(NamedTuple):
    """A model in fixed point, and what it gave on the trial rows."""

    arithmetic: Arithmetic
    features: list[Feature]
    targets: list[Target]
    outputs: Ints
    errors: Floats  # the worst for each output, in the terms of ENOUGH


def integer_header(model: Model, file_name: str, prefix: str | None) -> Export:
    """The header and how to call it, or an InputError that says why integers cannot serve."""
    model, prefix = pruned(model, False), checked_prefix(prefix, file_name)
    _check(model)
    readings = [fixed_inputs.reading(model.encoding, n) for n in range(len(model.encoding.inputs))]
    columns = trial_rows(model.encoding, min(max(MOST_CELLS // model.encoding.width, 1000), ROWS))
    program = smallest(model, readings, columns)
    facts = {"p": prefix, "P": prefix.upper(), "file_name": file_name, "rows": len(columns[0])}
    facts |= _names(model, readings) | _facts(model, program)
    return rendered("integer.h", "integer_usage.txt", facts)


def _check(model: Model) -> None:
    inputs = model.encoding.inputs
    for network in model.members:
        if len(network.sizes) > 2 and str(network.hidden) not in fixed.UNITS:
            raise InputError(f"an integer header has no {network.hidden} units. {ADVICE}")
    for block in model.encoding.blocks:
        if isinstance(block, blocks.Means):
            names = " and ".join(repr(inputs[axis.column].name) for axis in block.axes)
            raise InputError(f"an integer header has no table of means for {names}. {ADVICE}")
        if isinstance(block, blocks.Periodic):
            raise InputError(
                f"an integer header cannot follow the cycles of the date "
                f"{inputs[block.column].name!r}. Leave that column out, or give it as numbers"
            )


def smallest(model: Model, readings: list[Reading], columns: list[Column]) -> Program:
    """The program with the coarsest tables that are fine enough, or nearly as good as any."""
    each = zip(model.encoding.inputs, readings, columns, strict=True)
    rows = np.column_stack([read.whole(one.values(column)) for one, read, column in each])
    exact, tried = model.outputs(columns), []
    farthest = fixed_inputs.farthest(model.encoding)
    for pieces in PIECES:
        tried.append(_program(model, readings, rows, exact, Arithmetic(pieces, farthest)))
        if tried[-1].errors.max() <= ENOUGH:
            return tried[-1]
    least = np.min([program.errors.max() for program in tried])
    if not least <= SPOILED:
        of = "in a probability" if model.task.decision else "of the target's deviation"
        raise InputError(
            f"integers would spoil this model: it would be off by up to {least:.1%} {of}, and the "
            f"limit is {SPOILED:.0%}. {_cause(model, readings, tried[-1])}"
        )
    return next(program for program in tried if program.errors.max() <= 1.1 * least)


def _cause(model: Model, readings: list[Reading], program: Program) -> str:
    """Blame the column whose usual spread has the fewest steps, if they are few."""
    inputs, steps = model.encoding.inputs, [(FEW_STEPS, "")]
    for feature in program.features:
        if feature.formula in ("ramp", "soft"):
            each, read = inputs[feature.column], readings[feature.column]
            steps.append((min(each.scale * 10.0**read.decimals, 1 / feature.gain), each.name))
    outputs = zip(program.targets, model.task.scaling[1], model.task.names, strict=False)
    steps += [(deviation * 10.0**target.decimals, name) for target, deviation, name in outputs]
    if name := min(steps)[1]:
        return (
            f"The largest values of {name!r} are too large beside its usual spread. Subtract an "
            "offset from that column, take its logarithm, or drop its outliers"
        )
    return "Its weights need more than 16 bits. Train it with --max-bytes"


def _program(
    model: Model, readings: list[Reading], rows: Ints, exact: Floats, arithmetic: Arithmetic
) -> Program:
    features = fixed_inputs.features(model.encoding, readings, rows, arithmetic)
    x = fixed_inputs.signals(features)
    if model.task.decision:
        each = (_probabilities(model, arithmetic, *last) for last in _members(model, arithmetic, x))
        outputs = np.asarray(sum(map(np.multiply, _shares(model), each, strict=True)) + 2**15 >> 16)
        return Program(arithmetic, features, [], outputs, abs(outputs / PROBABILITY - exact).max(0))
    targets, outputs = _values(model, arithmetic, x)
    scales = 10.0 ** np.array([target.decimals for target in targets])
    # Logarithms err in proportion, and at a far corner can pass what 32 bits hold.
    logs = [target.in_logs for target in targets]
    exact = np.where(logs, exact.clip(max=INT32 / scales), exact)
    unit = np.maximum(model.task.scaling[1], exact * logs)
    errors = (abs(outputs / scales - exact) / unit).max(0)
    return Program(arithmetic, features, targets, outputs, errors)


def _members(
    model: Model, arithmetic: Arithmetic, features: Signals
) -> Iterator[tuple[Signals, Floats, Floats]]:
    """Add each member's hidden layers in turn, and give its last layer's inputs, W and b."""
    for m, member in enumerate(model.members):
        *hidden, (W, b) = layers = standard_layers(model, m)
        x = Signals(*(part[..., : layers[0][0].shape[1]] for part in features))  # type: ignore[arg-type]
        arithmetic.networks.append([])
        for layer in hidden:
            x = arithmetic.hidden(x, *layer, str(member.hidden))
        yield x, W, b


def _shares(model: Model) -> list[int]:
    return [round(share * 2**16) for share in model.shares]


def _probabilities(model: Model, arithmetic: Arithmetic, x: Signals, W: Floats, b: Floats) -> Ints:
    half, bits = ONE / 2, ONE / np.log(2)
    if model.task.activation == "logistic":
        return arithmetic.logistic(arithmetic.sums(x, W * half, b * half))
    if len(b) != 2:
        return arithmetic.softmax(arithmetic.sums(x, (W - W.mean(0)) * bits, (b - b.mean()) * bits))
    second = arithmetic.logistic(arithmetic.sums(x, np.diff(W, axis=0) * half, np.diff(b) * half))
    return np.hstack([PROBABILITY - second, second])


def _values(model: Model, arithmetic: Arithmetic, features: Signals) -> tuple[list[Target], Ints]:
    targets, gains, offsets, link = [], [], [], model.link
    each = zip(*model.task.scaling, *model.learned_task.scaling, strict=True)
    for k, (mean, deviation, centre, scale) in enumerate(each):
        if link and link.logs[k]:
            small = min(deviation, np.exp(centre - scale))
            decimals = fixed.decimals(small, abs(mean) + 100 * deviation)
            bits = ONE / np.log(2)
            highest = round(
                np.exp(min(link.ceilings[k] + decimals * np.log(10), np.log(INT32 - 1)))
            )
            targets.append(Target(decimals, 0, True, False, highest))
            gains.append(scale * bits)
            offsets.append((centre + link.shifts[k] + decimals * np.log(10)) * bits)
        else:
            decimals = fixed.decimals(deviation, abs(centre) + scale * 2**12)
            whole = round(centre * 10.0**decimals)
            targets.append(Target(decimals, whole, False, bool(link and link.floors[k])))
            gains.append(scale * 10.0**decimals)
            offsets.append(centre * 10.0**decimals - whole)
    nets = np.zeros((len(features.values), len(targets)), np.int64)
    for share, (x, W, b) in zip(model.shares, _members(model, arithmetic, features), strict=True):
        W, b = W * np.c_[gains], b * gains + offsets
        nets += arithmetic.sums(x, share * W, share * b, len(model.members))
    outputs = [
        arithmetic.power(net).clip(max=t.highest)
        if t.in_logs
        else (net + t.centre).clip(0 if t.has_floor else -INT32)
        for t, net in zip(targets, nets.T, strict=True)
    ]
    return targets, np.column_stack(outputs)


def _names(model: Model, readings: list[Reading]) -> dict[str, Any]:
    """The names of the constants, without the prefix. Places get the first pick."""
    names, task = Names(), model.task

    def claim(*parts: object) -> str:
        return names.claim("_".join(identifier(str(part)).upper() for part in parts))

    places = [claim("IN", each.name) for each in model.encoding.inputs]
    is_class = task.decision == "argmax"
    outputs = {claim("OUT", name): str(name) for name in (task.classes if is_class else task.names)}
    levels = [
        {claim(place, level or "blank"): level for level in getattr(each, "levels", ())}
        for place, each in zip(places, model.encoding.inputs, strict=True)
    ]
    inputs = zip(places, model.encoding.inputs, readings, levels, strict=True)
    return {"inputs": list(inputs), "labels": outputs}


def _facts(model: Model, program: Program) -> dict[str, Any]:
    arithmetic, task = program.arithmetic, model.task
    hidden = [[len(layer.words) for layer in layers[:-1]] for layers in arithmetic.networks]
    buffers = {
        name: max((size for sizes in hidden for size in sizes[n::2]), default=0)
        for n, name in enumerate("ab")
    }
    words = [layer.words for layers in arithmetic.networks for layer in layers]
    words += arithmetic.tables.values()
    # One network tells two classes apart on its sum, which is finer than the probability.
    cut = 1
    if isinstance(task, Classification) and task.threshold is not None:
        with np.errstate(divide="ignore"):
            logit = np.log(task.threshold) - np.log1p(-task.threshold)
        cut = int(np.clip(np.ceil(logit * ONE / 2), -INT32, INT32))
        cut = cut if task.positive else 1 - max(cut, 1 - INT32)
    means = task.outputs if len(model.members) > 1 else 0
    return program._asdict() | {
        "model": model,
        "buffers": buffers,
        "cut": cut,
        "shares": _shares(model),
        "flash": 2 * sum(each.size for each in words),
        "stack": 2 * (model.encoding.width + sum(buffers.values())) + 4 * means,
        "one": ONE,
        "FLAG": fixed_inputs.FLAG,
        "PROBABILITY": PROBABILITY,
    }
