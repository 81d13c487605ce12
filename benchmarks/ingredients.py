"""What each ingredient of the recipe buys: the error without it, as a share of that with it.

Geometric means over the tables that the recipe was chosen on.
"""

import statistics
from dataclasses import replace

import backpass as bp
from backpass.model.recipe import Ingredient
from benchmarks.accuracy import TABLES, load, ours, score
from benchmarks.timing import heading, row

WITHOUT = {
    "averaging (two members)": {"members": 2},
    "held-out rows": {"early_stopping": False},
    **{str(ingredient): {"without": (ingredient,)} for ingredient in Ingredient},
}


def changed(changes):
    def make(classify):
        class Changed(bp.MLPClassifier if classify else bp.MLPRegressor):
            def _recipe(self):
                return replace(super()._recipe(), **changes)

        return Changed(random_state=0)

    return make


def main(wanted):
    tables = {
        name: load(name, *spec) for name, spec in (TABLES["tuning"] | TABLES["wider"]).items()
    }
    whole = {name: score(ours, *table) for name, table in tables.items()}
    heading("Without", "Error", "Log-loss", "Worst table's error")
    for ingredient in filter(wanted, WITHOUT):
        scores = {name: score(changed(WITHOUT[ingredient]), *t) for name, t in tables.items()}
        errors, log_losses = (
            {name: scores[name][n] / whole[name][n] for name in tables if whole[name][n]}
            for n in (0, 1)
        )
        means = (statistics.geometric_mean(shares.values()) for shares in (errors, log_losses))
        worst = max(errors, key=errors.get)
        row(ingredient, *means, f"{errors[worst]:.2f}, {worst}")
