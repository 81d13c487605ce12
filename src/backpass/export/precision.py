"""What float costs a model's C code, found by comparing it with double on made-up rows."""

import numpy as np

from backpass.common.checks import Floats
from backpass.export.trial_rows import trial_rows
from backpass.model import blocks
from backpass.model.blocks import FARTHEST, Line, Scale
from backpass.model.ensemble import Model
from backpass.model.inputs import CategoryInput
from backpass.model.size import standard_layers
from backpass.network import Network
from backpass.tables.columns import Column

TOLERANCE = 1e-5 / 2  # half the documented 1e-5, since some real row will do worse than these
MOST_FLOAT_ERROR = 5e-3  # beyond which a header has no call in float
ROWS, MOST_PRODUCTS = 1_000, 500_000_000


def float_is_enough(model: Model) -> bool:
    """Whether the networks may work in float, between inputs and outputs in double."""
    features = model.encoding.encode(made_up_rows(model, wild=True))
    with np.errstate(all="ignore"):
        exact, single = (
            np.array([_nets(model, m, features.astype(dtype)) for m in range(len(model.members))])
            for dtype in ("float64", "float32")
        )
        errors = np.abs(np.einsum("m,mpk->pk", model.shares, single - exact)).max(1)
        if not model.task.decision:  # an error in a logarithm grows with the prediction
            return bool(errors.max() < TOLERANCE) and not (model.link and any(model.link.logs))
        # Rounding moves a probability only near a decision boundary, by up to half the logit error.
        # Few synthetic rows lie there, so double the largest change seen, and also check the change
        # that the 90th percentile of the logit errors would cause on a boundary.
        moved = _probabilities(single, model) - _probabilities(exact, model)
        return bool(np.max([2 * np.abs(moved).max(), np.quantile(errors, 0.9) / 2]) < TOLERANCE)


def float_error(model: Model) -> float:
    """How far from `predict` a call wholly in float may be, for inputs like those in training.

    It is in probability, or in the target's deviations. Rounding the inputs to float is counted.
    """
    columns, members = made_up_rows(model, wild=False), range(len(model.members))
    features = model.encoding.encode(columns)
    with np.errstate(all="ignore"):
        single = _float_features(model, columns, features)
        exact, nets = (np.array([_nets(model, m, x) for m in members]) for x in (features, single))
        if model.task.decision:
            errors = np.abs(_probabilities(nets, model) - _probabilities(exact, model))
        else:
            values, unit = _values(exact, model), model.task.scaling[1]
            if model.link:  # an error in a logarithm grows with the prediction
                unit = np.where(model.link.logs, np.maximum(values, unit), unit)
            errors = np.abs(_values(nets, model) - values) / unit
    # Few rows lie near a grid's cuts, so its inputs are judged by their steps.
    axes = [axis for grid, _ in model.encoding.grids for axis in grid.axes]
    inputs = [model.encoding.inputs[axis.column] for axis in axes]
    coarse = any(_step(each.centre, each.scale) > MOST_FLOAT_ERROR for each in inputs)
    finite = all(np.isfinite(each).all() for each in (single, nets, errors))
    # Twice the worst, since some real row will do worse than these.
    return max(2 * float(errors.max()), 1e-6) if finite and not coarse else np.inf


def coarsest(model: Model) -> str | None:
    """The input or target that float holds worst, if it holds any badly."""
    inputs = [model.encoding.inputs[n] for n in model.encoding.used]
    steps = [(_step(each.centre, each.scale), each.name) for each in inputs]
    if not model.task.decision:
        steps += zip(map(_step, *model.task.scaling, strict=True), model.task.names, strict=True)
    step, name = max(steps)
    return name if step > TOLERANCE / 2 else None


def _step(centre: float, scale: float) -> float:
    """Between neighbouring floats near the centre, in units of the scale."""
    return abs(centre) / scale * 2.0**-23 if 1e-35 < scale < 1e35 else np.inf


def _float_features(model: Model, columns: list[Column], exact: Floats) -> Floats:
    """Rows × features, by the blocks' formulas in float32. A grid's are only rounded."""
    encoding, features = model.encoding, exact.astype("f")
    _, centre, scale, sentinels = (each.astype("f")[..., None] for each in encoding.scaling)
    values = np.array([encoding.values(columns, n) for n in range(len(columns))], "f")
    sources = {"value": values, "z": blocks.standardised(np, values, centre, scale, [*sentinels])}
    for block, places, read, constants in encoding.groups:
        x = sources[block.reads][read]
        features[:, places] = block.formula(np, x, *constants.astype("f")[..., None]).T
    return features


def _values(nets: Floats, model: Model) -> Floats:
    """A regression's predictions, in the type of the nets."""
    centre, scale = np.array(model.learned_task.scaling, nets.dtype)
    values = centre + scale * np.einsum("m,mpk->pk", np.array(model.shares, nets.dtype), nets)
    if not model.link:
        return np.asarray(values)
    logs = values + np.array(model.link.shifts, nets.dtype)
    logs = logs.clip(max=np.array(model.link.ceilings, nets.dtype))
    return np.asarray(np.where(model.link.logs, np.exp(logs), values))


def _probabilities(nets: Floats, model: Model) -> Floats:
    if model.task.activation == "logistic":
        each = 1 / (1 + np.exp(-nets))
    else:
        each = np.exp(nets - nets.max(2, keepdims=True))
        each /= each.sum(2, keepdims=True)
    return np.asarray(np.einsum("m,mpk->pk", model.shares, each))


def made_up_rows(model: Model, wild: bool) -> list[Column]:
    """Synthetic rows: within the training range or, if `wild`, with heavy tails and outliers."""
    weights = sum(len(member.weights) for member in model.members)
    rows = min(max(MOST_PRODUCTS // weights, 20), ROWS)
    if not wild:
        return trial_rows(model.encoding, rows)
    random, columns = np.random.default_rng(0), []
    unclipped = {b.column for b in model.encoding.blocks if isinstance(b, Scale) and not b.clipped}
    unclipped |= {b.column for b in model.encoding.blocks if isinstance(b, Line)}
    for n, each in enumerate(model.encoding.inputs):
        if isinstance(each, CategoryInput):
            positions = random.integers(-1, len(each.levels), rows)
            columns.append(Column(each.name, each.kind, positions, each.levels))
            continue
        z = random.standard_t(3, rows)
        if n in unclipped:  # nothing tames a wild value there
            z[:2] *= FARTHEST
        with np.errstate(over="ignore"):
            values = np.nan_to_num(each.centre + each.scale * z)
        values[(random.random(rows) < 0.1) & each.has_gaps] = np.nan
        columns.append(Column(each.name, each.kind, values))
    return columns


def _nets(model: Model, m: int, features: Floats) -> Floats:
    """The last layer's sums, in the type of the features and in the order that C adds them."""
    layers, member = standard_layers(model, m), model.members[m]
    y = features[:, : layers[0][0].shape[1]]
    for n, (W, b) in enumerate(layers):
        if n:
            y = _activated(y, member)
        net = np.tile(b.astype(y.dtype), (len(y), 1))
        for x, w in zip(y.T, W.T.astype(y.dtype), strict=True):
            net += x[:, None] * w
        y = net
    return y


def _activated(net: Floats, member: Network) -> Floats:
    unit = Network([([[1.0]], [0.0])], output=member.activations[0])
    return unit.predict(np.nan_to_num(net).reshape(-1, 1)).reshape(net.shape).astype(net.dtype)
