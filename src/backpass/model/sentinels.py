"""Values such as −200 or 9999, which often stand for "not measured"."""

import numpy as np

from backpass.common.checks import Floats

NEIGHBOURS = 8


def sentinels(values: Floats) -> tuple[float, ...]:
    """The repeated values, other than 0, that lie far from all the others. There is no NaN."""
    distinct, counts = np.unique(values, return_counts=True)
    kept, found = np.arange(len(distinct)), list[float]()
    for side in (1, -1, 1, -1):  # twice, since −9999 hides how far −99 is
        for many in (1, 2, 3):  # surveys have 997, 998 and 999
            outer, inner = kept[::side][:many], kept[::side][many:]
            repeated = (counts[outer] > 1).all() and distinct[outer].all()
            if repeated and len(inner) > 1 and _is_far(distinct[outer], distinct[inner]):
                found += distinct[outer].tolist()
                kept = inner[::side]
                break
    return tuple(sorted(found))


@np.errstate(over="ignore", invalid="ignore")
def _is_far(outer: Floats, inner: Floats) -> bool:
    """Both run from the outside in. The gap must dwarf the steps beside it, and the spread."""
    gap, step = abs(outer[-1] - inner[0]), np.abs(np.diff(inner[: NEIGHBOURS + 1])).mean()
    if len(outer) > 1 and np.ptp(outer) > gap / 20:
        return False
    # A much smaller gap will do for the only negative value, or one made of nines.
    if (outer[-1] < 0 <= inner.min() or set(f"{abs(outer[0]):g}") <= {"9", "."}) and gap > 5 * step:
        return True
    if len(inner) < 3 or (
        inner[1] and 1 < outer[-1] / (inner[0] or np.inf) < 1.5 * inner[0] / inner[1]
    ):
        return False  # the next of 1, 10, 100
    quartiles = inner[[len(inner) // 4, 3 * len(inner) // 4]]
    return bool(gap > 25 * step and gap > 0.2 * np.ptp(quartiles))
