"""The logarithm of a sum of exponentials."""

from typing import Any

import numpy as np

import letrec


def log_sum_exp(x: np.ndarray) -> float:
    peak = x.max()
    return peak + np.log(np.exp(x - peak).sum())


FUNCTIONS = {"primal": letrec.jit(log_sum_exp), "gradient": letrec.grad(log_sum_exp)}


def read(given: dict[str, Any]) -> tuple[Any, ...]:
    return (np.array(given["x"], float),)


def example(rng: np.random.Generator, size: int = 80_000) -> dict[str, Any]:
    return {"x": rng.random(size)}
