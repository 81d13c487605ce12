"""Whether float is enough for a model's C code: compare float and double on synthetic rows."""

import numpy as np

from backpass.common.checks import Floats
from backpass.model import rounded
from backpass.model.blocks import FARTHEST, Line, Scale
from backpass.model.ensemble import Model
from backpass.model.inputs import CategoryInput
from backpass.network import Network
from backpass.tables.columns import Column

TOLERANCE = 1e-5 / 2  # half the documented 1e-5, since some real row will do worse than these
ROWS, MOST_PRODUCTS = 1_000, 500_000_000


def standard_layers(model: Model, m: int) -> list[tuple[Floats, Floats]]:
    """Member m's layers, on a prefix of the features, with the target's scaling taken out."""
    own = model.encoding.features_of(model.blocks[m])
    return rounded.standard_layers(model.members[m], own, model.learned_task)


def float_is_enough(model: Model) -> bool:
    weights = sum(len(member.weights) for member in model.members)
    features = model.encoding.encode(_made_up(model, min(max(MOST_PRODUCTS // weights, 20), ROWS)))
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


def _probabilities(nets: Floats, model: Model) -> Floats:
    if model.task.activation == "logistic":
        each = 1 / (1 + np.exp(-nets))
    else:
        each = np.exp(nets - nets.max(2, keepdims=True))
        each /= each.sum(2, keepdims=True)
    return np.asarray(np.einsum("m,mpk->pk", model.shares, each))


def _made_up(model: Model, rows: int) -> list[Column]:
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
    unit = Network([([[1.0]], [0.0])], output=member.hidden)
    return unit.predict(np.nan_to_num(net).reshape(-1, 1)).reshape(net.shape).astype(net.dtype)
