"""Fit Lotka-Volterra rates through an adaptive Bogacki-Shampine 3(2) solver."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Params:
    growth: float
    predation: float
    death: float
    conversion: float


def integrate(
    f: Callable[[np.ndarray], np.ndarray], y: np.ndarray, span: float, tol: float
) -> np.ndarray:
    """Advance y' = f(y) by `span`, choosing each step from an error estimate."""
    remaining, h = span, 0.1
    k1 = f(y)
    while remaining > 0:
        h = min(h, remaining)
        k2 = f(y + h / 2 * k1)
        k3 = f(y + 3 * h / 4 * k2)
        proposal = y + h / 9 * (2 * k1 + 3 * k2 + 4 * k3)
        k4 = f(proposal)
        error = np.linalg.norm(h / 72 * (6 * k2 + 8 * k3 - 5 * k1 - 9 * k4)) / tol
        if error <= 1:
            remaining, y, k1 = remaining - h, proposal, k4
        h = h * min(5.0, max(0.2, 0.9 * (error + 1e-12) ** (-1 / 3)))
    return y


def loss(params: Params, y0: np.ndarray, observed: np.ndarray, span: float, tol: float) -> float:
    def rates(y: np.ndarray) -> np.ndarray:
        prey, predators = y[0], y[1]
        return np.array(
            [
                prey * (params.growth - params.predation * predators),
                predators * (params.conversion * prey - params.death),
            ]
        )

    y, total = y0, 0.0
    for target in observed:
        y = integrate(rates, y, span, tol)
        total += np.sum((y - target) ** 2)
    return total


def inputs(
    seed: int, size: int, work: int = 1
) -> tuple[Params, np.ndarray, np.ndarray, float, float]:
    rng = np.random.RandomState(seed)
    rates = np.array([1.5, 1.0, 3.0, 1.0]) + 0.05 * rng.randn(4)
    return (
        Params(*rates.tolist()),
        np.array([1.0, 1.0]),
        rng.uniform(0.5, 5, (size * work, 2)),
        1.0,
        1e-3 / size**3,
    )
