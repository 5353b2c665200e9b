"""Recursions and choices among objects across lanes, beside CPython and finite differences."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import letrec


@dataclass
class Well:
    centre: np.ndarray
    depth: float


WELLS = [Well(np.array([0.1, 0.9]), 0.7), Well(np.array([0.8, 0.2]), 0.4), Well(np.ones(2), 0.9)]
POINTS = np.random.default_rng(0).uniform(-1, 2, (45, 2))


def descend(wells, x, y, steps):
    nearest, least = None, 1.0
    for well in wells:
        gap = (x - well.centre[0]) ** 2 + (y - well.centre[1]) ** 2
        if gap < least:
            nearest, least = well, gap
    if nearest is None or steps == 0:
        return x * y
    pull = nearest.depth * math.sqrt(least + 0.1)
    return pull + descend(wells, x + pull * nearest.centre[1], y - pull * x, steps - 1) / 2


def total(wells, points):
    found = 0.0
    for x, y in points:
        found += descend(wells, x, y, 5)
    return found


def test_lanes_choose_objects_and_recurse(target):
    compiled = letrec.jit(total, target=target)
    assert "vectorised across" in compiled.explain(WELLS, POINTS)
    assert compiled(WELLS, POINTS) == pytest.approx(total(WELLS, POINTS), 1e-13)
    assert compiled([*WELLS[:1], Well(np.full(3, 0.5), 2.0)], POINTS) == pytest.approx(
        total([*WELLS[:1], Well(np.full(2, 0.5), 2.0)], POINTS), 1e-13
    )


def test_they_have_gradients():
    assert "vectorised across" in letrec.grad(total).explain(WELLS, POINTS)
    letrec.check_grads(total, (WELLS, POINTS), modes=["rev"])


def orbit(x, limit):
    if x >= limit:
        return x
    y = x * 1.01 + 0.05 * x / (1 + x * x) - 0.025 * x / (2 + x * x)
    return math.sqrt(x) + orbit(y, limit) * 0.5


def orbits(starts, out):
    for i, start in enumerate(starts):
        out[i] = orbit(start, 9.0)


@pytest.mark.parametrize("odd", [8.0, 1e-9, -1.0], ids=["shallow", "deep", "raising"])
def test_a_lane_that_goes_too_deep_or_raises_is_left_to_the_loop(odd):
    starts, compiled = np.linspace(5, 10, 40), letrec.jit(orbits)
    starts[21] = odd
    outcomes = []
    for function in (compiled, orbits):
        out = np.zeros(40)
        try:
            function(starts, out)
        except ValueError:
            out[-1] = -1
        outcomes.append(out)
    assert "vectorised across" in compiled.explain(starts, out)
    np.testing.assert_array_equal(*outcomes)


def test_a_field_that_is_never_read_may_be_too_short():
    def last_height(wells, points):
        found = 0.0
        for x, y in points:
            chosen = wells[0]
            for well in wells:
                if math.sin(x * well.depth) > -2 * y * y:
                    chosen = well
            found += chosen.centre[1] * math.cos(x)
        return found

    wells = [WELLS[0], Well(np.zeros(0), 0.0), Well(np.ones(2), 0.0)]
    compiled = letrec.jit(last_height)
    assert "vectorised across" in compiled.explain(wells, POINTS)
    assert compiled(wells, POINTS) == pytest.approx(last_height(wells, POINTS), 1e-13)
