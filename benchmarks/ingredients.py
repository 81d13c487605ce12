"""What each ingredient of the recipe buys: the loss without it, as a share of that with it.

Geometric means over the small and the large tables that the recipe was chosen on.
"""

import statistics
from dataclasses import replace

import backpass as bp
from backpass.model.recipe import Ingredient
from benchmarks import accuracy, boosters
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


def losses(make):
    """Each table's log-loss or RMSE: the small tables', and the large ones'."""
    small, large = {}, {}
    for name, spec in (accuracy.TABLES["tuning"] | accuracy.TABLES["wider"]).items():
        error, log_loss, _ = accuracy.score(make, *accuracy.load(name, *spec))
        small[name] = log_loss or error
    for name, table in (boosters.TABLES["suite"] | boosters.TABLES["tuning"]).items():
        parts = boosters.load(name, table)
        large[name] = boosters.score(make(table.classify), table.classify, *parts)[0]
    return small, large


def main(wanted):
    whole = losses(accuracy.ours)
    heading("Without", "Small tables", "Large tables", "The worst table")
    for ingredient in filter(wanted, WITHOUT):
        pairs = zip(losses(changed(WITHOUT[ingredient])), whole, strict=True)
        shares = [[(part[name] / full[name], name) for name in full] for part, full in pairs]
        means = (statistics.geometric_mean(share for share, _ in each) for each in shares)
        row(
            ingredient,
            *(f"{mean:.3f}" for mean in means),
            "{:.2f}, {}".format(*max(map(max, shares))),
        )
