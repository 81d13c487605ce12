"""What a size budget costs: the small model's error as a share of the default ensemble's.

The method was chosen on the `tuning` tables, and on none of the `unseen` ones.
"""

import functools
import statistics

import numpy as np

import backpass as bp
from backpass.model.size import constant_bytes
from benchmarks.accuracy import TABLES, load, ours, score
from benchmarks.timing import heading, row

BUDGETS = 1024, 2048


def within(budget, classify):
    return ours(classify).set_params(max_bytes=budget)


def thermistor(rows, seed):
    """A 10 kΩ thermistor in a divider, read by a 10-bit converter; and its kelvins."""
    kelvin = np.random.default_rng(seed).uniform(250, 370, rows)
    ratio = np.exp(3950 * (1 / kelvin - 1 / 298.15))
    return (1023 * ratio / (1 + ratio))[:, None], kelvin


def calibration():
    heading("Thermistor: RMSE in kelvins (bytes)", "default", "256 bytes")
    (X, y), (new, truth) = thermistor(200, 0), thermistor(2_000, 1)
    for noise in (0, 0.01, 0.1):
        noisy, cells = y + np.random.default_rng(2).normal(0, noise, len(y)), []
        for budget in (None, 256):
            model = bp.MLPRegressor(max_bytes=budget, random_state=0).fit(X, noisy)
            error = np.sqrt(np.mean((model.predict(new) - truth)[model.in_range(new)] ** 2))
            cells.append(f"{error:.2g} ({constant_bytes(model.model_):,})")
        row(f"Noise of {noise} K", *cells)
    print()


def main(wanted):
    if wanted("thermistor"):
        calibration()
    for group in filter(wanted, ("tuning", "unseen")):
        heading(f"{group}: share of error (of log-loss)", *(f"{b:,} bytes" for b in BUDGETS))
        shares, seconds = [], []
        for name, spec in TABLES[group].items():
            table = load(name, *spec)
            error, loss, _ = score(ours, *table)
            found = [score(functools.partial(within, budget), *table) for budget in BUDGETS]
            shares.append([(e / error, ll / loss if ll else e / error) for e, ll, _ in found])
            seconds.append([each / 3 for *_, each in found])
            row(name, *(f"{e:.3f} ({ll:.3f})" if loss else f"{e:.3f}" for e, ll in shares[-1]))
        for label, measure in [("Error rate or RMSE", 0), ("Log-loss or RMSE", 1)]:
            row(label, *map(statistics.geometric_mean, np.array(shares)[..., measure].T))
        row("Most seconds for a fit", *np.max(seconds, 0))
        print()
