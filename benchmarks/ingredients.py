"""What each ingredient of the recipe buys: the error without it, as a share of that with it.

Geometric means over the tables that the recipe was chosen on.
"""

import statistics
from dataclasses import replace
from unittest.mock import patch

from backpass.model import blending, encoding, members, recipe, relevance
from benchmarks.accuracy import TABLES, load, ours, score
from benchmarks.timing import heading, row

LEARN = encoding.NumberCode.learn
WITHOUT = {
    "averaging (two members)": patch.object(recipe.Recipe, "member_count", lambda *_: 2),
    "whitening": patch.object(members, "WIDEST_TO_WHITEN", 0),
    "ramps": patch.object(recipe, "BINS", 0),
    "pilots": patch.object(relevance, "focused", lambda views, *_: views),
    "linear and smooth members": patch.object(recipe.Recipe, "close_fitters", lambda *_: []),
    "held-out rows": patch.object(recipe.Recipe, "holds_out", lambda *_: False),
    "weighing the kinds": patch.object(blending, "trust", lambda *_: 0.5),
    "label smoothing": patch.object(recipe.Recipe, "doubt", lambda *_: 0.0),
    "soft clipping": patch.object(
        encoding.NumberCode, "learn", lambda *given: replace(LEARN(*given), clipped=False)
    ),
}


def main(wanted):
    tables = {
        name: load(name, *spec) for name, spec in (TABLES["tuning"] | TABLES["wider"]).items()
    }
    whole = {name: score(ours, *table) for name, table in tables.items()}
    heading("Without", "Error", "Log-loss", "Worst table's error")
    for ingredient in filter(wanted, WITHOUT):
        with WITHOUT[ingredient]:
            scores = {name: score(ours, *table) for name, table in tables.items()}
        errors, log_losses = (
            {name: scores[name][n] / whole[name][n] for name in tables if whole[name][n]}
            for n in (0, 1)
        )
        means = (statistics.geometric_mean(shares.values()) for shares in (errors, log_losses))
        worst = max(errors, key=errors.get)
        row(ingredient, *means, f"{errors[worst]:.2f}, {worst}")
