"""Placing a charge so that a particle that flies past it lands at the origin."""

from typing import Any

from numpy.random import Generator

from gradbench_problems.descent import Mode, Point, argmin, in_all_modes, length, step

TIME_STEP = 0.1


def miss(mode: Mode, w: float) -> float:
    """The square of the distance from the origin at which the particle crosses the x axis."""
    charges = (10.0, 10.0 - w), (10.0, 0.0)

    def potential(x: Point) -> float:
        return sum(1 / length(step(x, -1.0, charge)) for charge in charges)

    x, velocity = (0.0, 8.0), (0.75, 0.0)
    while True:
        slope = mode(potential, x)
        x = step(x, TIME_STEP, velocity)
        if x[1] <= 0:
            return (x[0] - velocity[0] * x[1] / velocity[1]) ** 2
        velocity = step(velocity, -TIME_STEP, slope)


def control(outer: Mode, inner: Mode, start: float) -> float:
    return argmin(outer, lambda w: miss(inner, w[0]), (start,))[0]


FUNCTIONS = in_all_modes(control)


def read(given: dict[str, Any]) -> tuple[Any, ...]:
    return (float(given["w"]),)


def example(rng: Generator, size: int = 1) -> dict[str, Any]:
    return {"w": 0.0}
