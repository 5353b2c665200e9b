"""A chain of linear differential equations, solved by Runge and Kutta's classical method."""

from typing import Any

import numpy as np

import letrec

END_TIME = 2.0


def slope(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.concatenate([x[:1], x[1:] * y[:-1]])


def solve(x: np.ndarray, steps: int) -> np.ndarray:
    y, h = np.zeros_like(x), END_TIME / steps
    for _ in range(steps):
        k1 = slope(x, y)
        k2 = slope(x, y + h / 2 * k1)
        k3 = slope(x, y + h / 2 * k2)
        k4 = slope(x, y + h * k3)
        y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return y


def last_entry(x: np.ndarray, steps: int) -> float:
    return solve(x, steps)[-1]


FUNCTIONS = {"primal": letrec.jit(solve), "gradient": letrec.grad(last_entry)}


def read(given: dict[str, Any]) -> tuple[Any, ...]:
    return np.array(given["x"], float), given["s"]


def example(rng: np.random.Generator, size: int = 10_000) -> dict[str, Any]:
    return {"x": rng.random(size), "s": 10}
