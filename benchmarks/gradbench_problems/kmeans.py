"""The cost of k-means, and the direction of Newton's method on it."""

from typing import Any

import numpy as np

import letrec


def cost(centroids: np.ndarray, points: np.ndarray) -> float:
    """The squared length of a point is the same for every centroid, so it is added last."""
    distances = (centroids**2).sum(axis=1)[:, None] - 2 * (centroids @ points.T)
    return distances.min(axis=0).sum() + (points**2).sum()


def direction(centroids: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The Hessian is diagonal, so its product with ones is its diagonal."""
    gradient, curvature = letrec.jvp(
        lambda c: letrec.grad(cost)(c, points), (centroids,), (np.ones_like(centroids),)
    )
    return gradient / curvature


FUNCTIONS = {"cost": letrec.jit(cost), "dir": letrec.jit(direction)}


def read(given: dict[str, Any]) -> tuple[Any, ...]:
    return np.array(given["centroids"], float), np.array(given["points"], float)


def example(rng: np.random.Generator, size: int = 100) -> dict[str, Any]:
    points = rng.random((10 * size, 8))
    return {"points": points, "centroids": points[:size] + 0.01}
