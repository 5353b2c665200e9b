"""Gradient descent with a rate that adapts, on a tuple of floats."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import letrec

Point = tuple[float, ...]
Objective = Callable[[Point], float]
Mode = Callable[[Objective, Point], Point]

TOLERANCE = 1e-5


def forward_gradient(f: Objective, x: Point) -> Point:
    """For points of one or two coordinates."""
    if len(x) == 1:
        return (letrec.jvp(f, (x,), ((1.0,),))[1],)
    return letrec.jvp(f, (x,), ((1.0, 0.0),))[1], letrec.jvp(f, (x,), ((0.0, 1.0),))[1]


def reverse_gradient(f: Objective, x: Point) -> Point:
    return letrec.grad(f)(x)


MODES: dict[str, Mode] = {"f": forward_gradient, "r": reverse_gradient}


def in_all_modes(solve: Callable[..., Any]) -> dict[str, Any]:
    """`solve(outer, inner, ...)` with each derivative in forward and in reverse mode."""
    return {a + b: letrec.jit(partial(solve, MODES[a], MODES[b])) for a in "rf" for b in "rf"}


def length(v: Point) -> float:
    return math.sqrt(sum(part * part for part in v))


def step(x: Point, rate: float, direction: Point) -> Point:
    return letrec.tree_map(lambda part, change: part + rate * change, x, direction)


def argmin(mode: Mode, f: Objective, x: Point) -> Point:
    value, gradient, rate, streak = f(x), mode(f, x), 1e-5, 0
    while length(gradient) > TOLERANCE:
        if streak == 10:
            rate, streak = 2 * rate, 0
        proposal = step(x, -rate, gradient)
        if length(step(x, -1.0, proposal)) <= TOLERANCE:
            break
        if (proposed := f(proposal)) < value:
            x, value, gradient, streak = proposal, proposed, mode(f, proposal), streak + 1
        else:
            rate, streak = rate / 2, 0
    return x


def argmax(mode: Mode, f: Objective, x: Point) -> Point:
    return argmin(mode, lambda point: -f(point), x)
