"""Whether float is enough for a model's C code, found by working it both ways on made-up rows."""

import numpy as np

from backpass.common.checks import Floats
from backpass.model.encoding import CategoryCode, Code
from backpass.model.ensemble import Model
from backpass.model.features import FARTHEST
from backpass.model.targets import Target, Task
from backpass.network import Network
from backpass.tables.columns import Column

TOLERANCE = 1e-5 / 2  # real rows are more than these, and one of them will fare worse
ROWS, MOST_PRODUCTS = 1_000, 500_000_000


def standard_layers(member: Network, target: Target) -> list[tuple[Floats, Floats]]:
    """The layers with the target's centre and scale taken out, which float could not hold."""
    *hidden, (W, b) = member.layers
    return [*hidden, (W / target.scale[:, None], (b - target.centre) / target.scale)]


def float_is_enough(model: Model) -> bool:
    weights = sum(len(member.weights) for member in model.members)
    rows, random = min(max(MOST_PRODUCTS // weights, 20), ROWS), np.random.default_rng(0)
    features = model.encoding.encode([_made_up(c, rows, random) for c in model.encoding.codes])
    with np.errstate(all="ignore"):
        exact, rounded = (
            np.array([_nets(member, model.target, features.astype(t)) for member in model.members])
            for t in "df"
        )
        errors = np.abs(np.einsum("m,mpk->pk", model.shares, rounded - exact)).max(1)
        if model.target.task == Task.REGRESSION:
            return bool(errors.max() < TOLERANCE)
        # Rounding moves a probability only near a boundary, by up to half of the error in a net.
        # Few rows fall there, so those that do count double, and all but the wildest are put there.
        moved = _probabilities(rounded, model) - _probabilities(exact, model)
        return bool(np.max([2 * np.abs(moved).max(), np.quantile(errors, 0.9) / 2]) < TOLERANCE)


def _probabilities(nets: Floats, model: Model) -> Floats:
    if model.target.task == Task.MULTILABEL:
        each = 1 / (1 + np.exp(-nets))
    else:
        each = np.exp(nets - nets.max(2, keepdims=True))
        each /= each.sum(2, keepdims=True)
    return np.asarray(np.einsum("m,mpk->pk", model.shares, each))


def _made_up(code: Code, rows: int, random: np.random.Generator) -> Column:
    if isinstance(code, CategoryCode):
        return Column(code.name, code.kind, random.integers(-1, code.width, rows), code.levels)
    with np.errstate(over="ignore"):
        z = random.standard_t(3, rows)
        z[:2] *= 1 if code.clipped else FARTHEST  # nothing tames a wild value in such a column
        values = np.nan_to_num(code.centre + code.scale * z)
    values[random.random(rows) < 0.1 * code.flagged] = np.nan
    return Column(code.name, code.kind, values)


def _nets(member: Network, target: Target, features: Floats) -> Floats:
    """The last layer's sums, in the type of the features and in the order that C adds them."""
    y, layers = features[:, : member.sizes[0]], standard_layers(member, target)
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
