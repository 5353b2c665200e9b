"""Soft dynamic time warping (Cuturi and Blondel 2017): a table filled cell by cell."""

import math

import numpy as np


def soft_min(a: float, b: float, c: float, gamma: float) -> float:
    low = min(a, b, c)
    total = math.exp((low - a) / gamma) + math.exp((low - b) / gamma) + math.exp((low - c) / gamma)
    return low - gamma * math.log(total)


def loss(x: np.ndarray, y: np.ndarray, gamma: float) -> float:
    n, m = len(x), len(y)
    table = np.full((n + 1, m + 1), np.inf)
    table[0, 0] = 0.0
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            best = soft_min(table[i - 1, j - 1], table[i - 1, j], table[i, j - 1], gamma)
            table[i, j] = (x[i - 1] - y[j - 1]) ** 2 + best
    return table[n, m]


def inputs(seed: int, size: int, work: int = 1) -> tuple[np.ndarray, np.ndarray, float]:
    rng = np.random.RandomState(seed)
    s, t = (np.linspace(0, 1, round(n * math.sqrt(work))) for n in (20 * size, 21 * size - 10))
    return (
        np.sin(12 * s) + 0.2 * rng.randn(len(s)),
        np.sin(12 * t**2) + 0.2 * rng.randn(len(t)),
        1.0,
    )
