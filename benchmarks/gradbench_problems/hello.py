"""A square and its derivative."""

from typing import Any

from numpy.random import Generator

import letrec


def square(x: float) -> float:
    return x * x


FUNCTIONS = {"square": letrec.jit(square), "double": letrec.grad(square)}


def read(given: float) -> tuple[Any, ...]:
    return (float(given),)


def example(rng: Generator, size: int = 1) -> float:
    return rng.random()
