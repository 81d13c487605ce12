"""L-BFGS's vector arithmetic: the search direction, and points and slopes along it."""

import math

from backpass.engine.machine.jit import Entry
from backpass.engine.machine.kernels import add_scaled, copy, dot, multiply_by
from backpass.engine.machine.memory import Doubles, Reals, Struct, struct


@struct
class CorrectionPairs(Struct):
    """A ring buffer of steps s, and of the gradient's change y over each step."""

    size: int
    spacing: int  # from one vector of the ring to the next
    capacity: int
    s: Reals
    y: Reals
    rho: Doubles  # 1 / (s·y)
    alpha: Doubles
    count: int  # pairs stored so far, including overwritten ones

    weights: Reals
    trial: Reals
    length: float  # of the step being tried or just taken, in `direction`s; 0 if none was
    negative_gradient: Reals
    previous_negative_gradient: Reals
    direction: Reals
    norm: float  # ‖∇J‖
    descent_rate: float  # −∇J · direction


@Entry
def place_trial(p: CorrectionPairs) -> None:
    copy(p.size, p.trial, p.weights)
    add_scaled(p.size, p.trial, p.length, p.direction)


@Entry
def measure_descent(p: CorrectionPairs) -> None:
    p.descent_rate = dot(p.size, p.direction, p.negative_gradient)


@Entry
def update_direction(p: CorrectionPairs) -> None:
    """Remember the step just taken, then set the next direction by the two-loop recursion."""
    n, q = p.size, p.direction
    if p.length > 0:
        slot = p.count % p.capacity
        s, y = p.s + slot * p.spacing, p.y + slot * p.spacing
        add_scaled(n, p.previous_negative_gradient, -1.0, p.negative_gradient)
        multiply_by(n, q, p.length)
        curvature = dot(n, q, p.previous_negative_gradient)
        if curvature > 0:
            copy(n, s, q)
            copy(n, y, p.previous_negative_gradient)
            p.rho[slot] = 1 / curvature
            p.count += 1
    copy(n, p.previous_negative_gradient, p.negative_gradient)
    copy(n, q, p.negative_gradient)
    p.norm = math.sqrt(dot(n, q, q))
    if p.count == 0:
        multiply_by(n, q, 1 / max(p.norm, 1e-30))
        return

    oldest, newest = max(p.count - p.capacity, 0), (p.count - 1) % p.capacity
    for k in range(p.count - 1, oldest - 1, -1):
        slot = k % p.capacity
        p.alpha[slot] = p.rho[slot] * dot(n, p.s + slot * p.spacing, q)
        add_scaled(n, q, -p.alpha[slot], p.y + slot * p.spacing)
    y = p.y + newest * p.spacing
    multiply_by(n, q, 1 / (p.rho[newest] * dot(n, y, y)))
    for k in range(oldest, p.count):
        slot = k % p.capacity
        beta = p.rho[slot] * dot(n, p.y + slot * p.spacing, q)
        add_scaled(n, q, p.alpha[slot] - beta, p.s + slot * p.spacing)
