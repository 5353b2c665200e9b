"""The log posterior of a mixture of Gaussians, with a Wishart prior on their precisions."""

import math
from typing import Any

import numpy as np
from scipy.special import gammaln

import letrec


def log_sum_exp(b: np.ndarray) -> np.ndarray:
    """Over the first axis."""
    peak = b.max(axis=0)
    return peak + np.log(np.exp(b - peak).sum(axis=0))


def precision_root(log_diagonal: np.ndarray, below: np.ndarray) -> np.ndarray:
    """A lower triangular matrix, filled one column after another."""
    root, d, start = np.diag(np.exp(log_diagonal)), len(log_diagonal), 0
    for column in range(d - 1):
        end = start + d - 1 - column
        root[column + 1 :, column] = below[start:end]
        start = end
    return root


def log_prior(q: np.ndarray, below: np.ndarray, gamma: float, m: int) -> float:
    k, d = q.shape
    v = d + m + 1
    log_gamma = d * (d - 1) / 4 * math.log(math.pi) + gammaln((v - np.arange(d)) / 2).sum()
    squares = np.sum(np.exp(q) ** 2) + np.sum(below**2)
    scale = v * d * math.log(gamma / math.sqrt(2))
    return k * (scale - log_gamma) - gamma**2 / 2 * squares + m * q.sum()


def log_posterior(p: dict[str, np.ndarray], x: np.ndarray, gamma: float, m: int) -> float:
    (n, d), k = x.shape, len(p["alpha"])
    points, b = x.T.copy(), np.empty((k, n))
    for j in range(k):
        z = precision_root(p["q"][j], p["l"][j]) @ (points - p["mu"][j][:, None])
        b[j] = p["alpha"][j] + p["q"][j].sum() - (z * z).sum(axis=0) / 2
    normaliser = d / 2 * math.log(2 * math.pi) + log_sum_exp(p["alpha"])
    return log_sum_exp(b).sum() - n * normaliser + log_prior(p["q"], p["l"], gamma, m)


FUNCTIONS = {"objective": letrec.jit(log_posterior), "jacobian": letrec.grad(log_posterior)}


def read(given: dict[str, Any]) -> tuple[Any, ...]:
    p = {name: np.array(given[name], float) for name in ("alpha", "mu", "q", "l")}
    return p, np.array(given["x"], float), float(given["gamma"]), given["m"]


def example(rng: np.random.Generator, size: int = 20) -> dict[str, Any]:
    d, k, n = size, 25, 50 * size
    shapes = {"x": (n, d), "alpha": k, "mu": (k, d), "q": (k, d), "l": (k, d * (d - 1) // 2)}
    return {name: rng.normal(size=shape) for name, shape in shapes.items()} | {"gamma": 1.0, "m": 0}
