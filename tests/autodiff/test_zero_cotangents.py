"""Work on cotangents that an early return has made zero is skipped, and nothing else is."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import letrec


@dataclass
class Circle:
    centre: np.ndarray
    radius: float


def overlap(circle, x):
    gap = circle.radius * circle.radius - (circle.centre[0] - x) * (circle.centre[1] - x)
    if gap <= 0:
        return 0.0
    return math.sqrt(gap)


def discarded(circles, xs):
    return sum(overlap(circle, x) for x in xs for circle in circles)


def used_anyway(circles, xs):
    """`near` has a cotangent in either arm, and `far` only in one."""
    total = 0.0
    for circle in circles:
        for x in xs:
            near = circle.centre[0] * x * circle.radius
            far = math.sin(near * circle.centre[1]) * circle.radius
            total += near * total * 0.1 + (math.exp(far) * math.cos(far) if far > 0 else x)
    return total


def overwritten(circles, xs):
    """The reverse of a store clears a shadow, whatever the cotangent."""
    total, latest = 0.0, np.ones(20)
    for i, x in enumerate(xs):
        before = latest[i % 2]
        latest[i % 2] = height = circles[0].radius * x * before
        depth = height * circles[1].centre[0]
        total += math.log(depth) * math.sin(depth) if depth > 0 else before
    return total + latest.sum()


def circles():
    return [Circle(np.array([0.3, 0.5]), 0.7), Circle(np.array([-1.1, -0.8]), 0.9)]


XS = [-2.0, -1.0, -0.4, 0.2, 0.6, 1.7]


@pytest.mark.parametrize("function", [discarded, used_anyway, overwritten])
def test_gradients_agree_with_differences(function, check):
    check(function, circles(), XS)


def test_the_work_moves_into_the_arm():
    lines = letrec.grad(discarded).ir(circles(), XS).splitlines()
    root, *_ = (line for line in lines if "divide(0.5" in line)
    stores = [line for line in lines[lines.index(root) :] if "array.store" in line]
    assert stores and {len(x) - len(x.lstrip()) for x in stores} == {root.index("%")}


def test_second_derivatives(check):
    def steepness(circles, xs):
        first, second = letrec.grad(discarded)(circles, xs)
        return first.radius * second.centre[0] + first.centre[1] ** 2

    check(steepness, circles(), XS)


def test_the_zeros_of_the_program_itself_are_still_added(compiled):
    def f(totals, x):
        totals[0] += math.exp(math.sin(x)) * math.cos(x) if x > 0 else 0.0

    totals = np.array([-0.0])
    compiled(f)(totals, -1.0)
    assert not np.signbit(totals[0])
