"""A saddle point, by a descent whose objective is the result of an ascent."""

from typing import Any

from numpy.random import Generator

from gradbench_problems.descent import Mode, Point, argmax, argmin, in_all_modes


def payoff(x: Point, y: Point) -> float:
    return (x[0] ** 2 + x[1] ** 2) - (y[0] ** 2 + y[1] ** 2)


def saddle(outer: Mode, inner: Mode, start: Point) -> Point:
    def best_reply(x: Point) -> Point:
        return argmax(inner, lambda y: payoff(x, y), start)

    x = argmin(outer, lambda x: payoff(x, best_reply(x)), start)
    return x + best_reply(x)


FUNCTIONS = in_all_modes(saddle)


def read(given: dict[str, Any]) -> tuple[Any, ...]:
    return (tuple(map(float, given["start"])),)


def example(rng: Generator, size: int = 1) -> dict[str, Any]:
    return {"start": [1.0, 1.0]}
