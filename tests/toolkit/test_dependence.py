"""The dependence test, held against trying every pair of trips."""

import itertools
import random

from letrec.analysis.dependence import Subscript, hazards
from letrec.analysis.inequalities import Affine


def test_accesses_that_meet_are_never_told_apart_and_most_others_are():
    rng, apart, told_apart = random.Random(0), 0, 0
    for _ in range(4000):
        rank, trips, is_read = rng.randint(1, 2), rng.randint(1, 8), rng.random() < 0.5
        unknown = rng.randint(-9, 9)
        ours, theirs = (
            [(rng.randint(-6, 6), rng.randint(0, 1), rng.randint(-2, 2)) for _ in range(rank)]
            for _ in range(2)
        )

        def at(axes, trip, unknown=unknown):
            return [first + factor * unknown + step * trip for first, factor, step in axes]

        pairs = itertools.product(range(trips), repeat=2)
        meet = any(at(ours, w) == at(theirs, o) for w, o in pairs if w <= o or not is_read)
        subscripts = (
            [
                Subscript(Affine(first, {0: 1} if factor else {}), step)
                for first, factor, step in axes
            ]
            for axes in (ours, theirs)
        )
        found = hazards(*subscripts, trips, is_read)
        gaps = [b - a for a, b in zip(at(ours, 0), at(theirs, 0), strict=True)]
        may_meet = found is not None and all(h.low <= gaps[h.axis] <= h.high for h in found)
        assert may_meet or not meet
        apart, told_apart = apart + (not meet), told_apart + (not may_meet)
    assert told_apart > 0.8 * apart
