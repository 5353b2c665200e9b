"""A determinant, by expansion in minors."""

from typing import Any

import numpy as np

import letrec


def minor(a: np.ndarray, row: int, following: np.ndarray) -> float:
    """The determinant of the rows from `row` on, and of the columns that are still linked.

    `following[j]` is the column after `j`, in a ring that starts and ends at `len(a)`.
    """
    end = len(a)
    before, column = end, int(following[end])
    if row == end - 1:
        return a[row, column]
    total, sign = 0.0, 1.0
    while column != end:
        following[before] = following[column]
        total += sign * a[row, column] * minor(a, row + 1, following)
        following[before] = column
        before, column, sign = column, int(following[column]), -sign
    return total


def determinant(entries: np.ndarray, n: int) -> float:
    return minor(entries.reshape(n, n), 0, np.arange(1, n + 2) % (n + 1))


FUNCTIONS = {"primal": letrec.jit(determinant), "gradient": letrec.grad(determinant)}


def read(given: dict[str, Any]) -> tuple[Any, ...]:
    return np.array(given["A"], float), given["ell"]


def example(rng: np.random.Generator, size: int = 8) -> dict[str, Any]:
    return {"A": rng.random(size * size), "ell": size}
