"""The squared error of a polynomial that approximates the sign function at n points."""

from typing import Any

import numpy as np

import letrec


def error(x: np.ndarray, n: int) -> float:
    t = -1 + 2 * np.arange(n) / (n - 1)
    return np.sum((np.sign(t) - np.polyval(x[::-1], t)) ** 2) / 2


FUNCTIONS = {"primal": letrec.jit(error), "gradient": letrec.grad(error)}


def read(given: dict[str, Any]) -> tuple[Any, ...]:
    return np.array(given["x"], float), given["n"]


def example(rng: np.random.Generator, size: int = 4096) -> dict[str, Any]:
    return {"x": rng.random(128), "n": size}
