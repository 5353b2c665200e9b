"""A determinant, by expansion in minors."""

from collections.abc import Callable
from typing import Any

import numpy as np

import letrec

LARGEST_TAPED = 8
"""Reverse mode keeps one minor of this size at a time. A whole expansion can take gigabytes."""


def expand(a: np.ndarray, row: int, following: np.ndarray, minor: Callable[..., float]) -> float:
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


def small_minor(a: np.ndarray, row: int, following: np.ndarray) -> float:
    return expand(a, row, following, small_minor)


@letrec.checkpoint
def replayed_minor(a: np.ndarray, row: int, following: np.ndarray) -> float:
    return small_minor(a, row, following.copy())


def large_minor(a: np.ndarray, row: int, following: np.ndarray) -> float:
    is_last = len(a) - row == LARGEST_TAPED + 1
    return expand(a, row, following, replayed_minor if is_last else large_minor)


def determinant(entries: np.ndarray, n: int) -> float:
    minor = large_minor if n > LARGEST_TAPED else small_minor
    return minor(entries.reshape(n, n), 0, np.arange(1, n + 2) % (n + 1))


FUNCTIONS = {"primal": letrec.jit(determinant), "gradient": letrec.grad(determinant)}


def read(given: dict[str, Any]) -> tuple[Any, ...]:
    return np.array(given["A"], float), given["ell"]


def example(rng: np.random.Generator, size: int = 8) -> dict[str, Any]:
    return {"A": rng.random(size * size), "ell": size}
