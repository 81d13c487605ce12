"""Timing and printing, shared by the suites."""

import time


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def best(work, repeats=3):
    time.sleep(0.15)  # lets the last contestant's worker threads stop spinning
    return min(seconds(work) for _ in range(repeats))


def per_unit(work, budget=0.25):
    """Seconds per unit of `work(units)`: the best of three calls of about `budget` seconds."""
    units = 1
    work(units)  # compiles, if it has to
    while (took := seconds(lambda: work(units))) < budget / 5:  # noqa: B023
        units *= 4
    units = max(round(units * budget / took), 1)
    return best(lambda: work(units), 3 if took < 2 else 1) / units


def heading(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(text, cells)) + " |", flush=True)


def text(cell):
    if isinstance(cell, float):
        return f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"
    return "" if cell is None else str(cell)
