"""Timing and printing, shared by the suites."""

import time
from functools import partial


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def best(work, repeats=3):
    time.sleep(0.15)  # lets the last contestant's worker threads stop spinning
    return min(seconds(work) for _ in range(repeats))


def per_unit(works, budget=0.12, rounds=5):
    """Seconds per unit of each `work(units)`, from its best call of about `budget` seconds.

    The contestants take turns, so that a busy spell of the machine falls on all of them.
    """
    counts, times = [], []
    for work in works:
        units = 1
        # The better of two calls, since the first of any length may have to compile.
        while (took := min(seconds(partial(work, units)) for _ in range(2))) < budget / 5:
            units *= 4
        counts.append(max(round(units * budget / took), 1))
        work(counts[-1])  # some compile again for each count
    for _ in range(rounds):
        times.append([best(partial(work, n), 1) / n for work, n in zip(works, counts, strict=True)])
    return [min(each) for each in zip(*times, strict=True)]


def heading(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(text, cells)) + " |", flush=True)


def text(cell):
    if isinstance(cell, float):
        return f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"
    return "" if cell is None else str(cell)
