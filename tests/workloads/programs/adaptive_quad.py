"""Recursive adaptive Simpson quadrature of a closure over the parameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Params:
    amplitude: float
    decay: float
    frequency: float
    center: float
    width: float


def integrate(f: Callable[[float], float], lo: float, hi: float, tol: float) -> float:
    def refine(
        a: float, b: float, fa: float, fm: float, fb: float, whole: float, tol: float
    ) -> float:
        m = (a + b) / 2
        fl, fr = f((a + m) / 2), f((m + b) / 2)
        left = (m - a) / 6 * (fa + 4 * fl + fm)
        right = (b - m) / 6 * (fm + 4 * fr + fb)
        change = left + right - whole
        if abs(change) <= 15 * tol:
            return left + right + change / 15
        return refine(a, m, fa, fl, fm, left, tol / 2) + refine(m, b, fm, fr, fb, right, tol / 2)

    fa, fm, fb = f(lo), f((lo + hi) / 2), f(hi)
    return refine(lo, hi, fa, fm, fb, (hi - lo) / 6 * (fa + 4 * fm + fb), tol)


def loss(params: Params, lo: float, hi: float, tol: float) -> float:
    def signal(x: float) -> float:
        wave = params.amplitude * math.exp(-params.decay * x) * math.sin(params.frequency * x)
        peak = params.width / ((x - params.center) ** 2 + params.width**2)
        return wave + peak

    return integrate(signal, lo, hi, tol)


def inputs(seed: int, size: int, work: int = 1) -> tuple[Params, float, float, float]:
    rng = np.random.RandomState(seed)
    values = np.array([2.0, 0.3, 5.0, 3.0, 0.05]) * (1 + 0.05 * rng.randn(5))
    # Simpson's rule is of fourth order.
    return Params(*values.tolist()), 0.0, 10.0, 10.0 ** -min(2 + size, 9) / work**4
