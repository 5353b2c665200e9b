"""A loop that threads share keeps to `tape_limit`, though a single trip would pass it."""

import math
import traceback
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scripts import in_fresh_process

import letrec


def relax(field, steps):
    for _ in range(steps):
        field = field + 0.1 * np.sin(np.roll(field, 1) - field)
    return np.sum(field * field)


def summed(field, steps):
    total = 0.0
    for scale in np.linspace(1, 2, 4):
        total += relax(field * scale, steps)
    return total


def listed(field, steps):
    return np.std(np.array([relax(field * scale, steps) for scale in np.linspace(1, 2, 4)]))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["summed", "listed"])
def test_the_loop_in_a_trip_is_cut_up(name):
    rise = in_fresh_process(f"""
import resource, runpy, letrec, numpy as np
slope = letrec.grad(runpy.run_path({__file__!r})[{name!r}])
field = np.linspace(0, 1, 10_000)
letrec.threads(2)
letrec.tape_limit(1000)
slope(field, 250)
letrec.tape_limit(16 << 20)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
slope(field, 1500)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
""")
    assert int(rise) < 80_000, "one trip's tape takes over 100 MB"


def walked(rate, paths, steps):
    ends = np.zeros(paths)
    for path in range(paths):
        x, t = path / paths, 0.0
        while t < steps:
            x, t = math.sin(rate * x) + 0.1 * x * x + 0.1, t + 1 + 1e-9 * x
        ends[path] = x
    return ends.var()


@pytest.mark.slow
def test_trips_that_tape_far_more_than_it_seemed():
    rise = in_fresh_process(f"""
import resource, runpy, letrec
slope = letrec.grad(runpy.run_path({__file__!r})["walked"])
letrec.tape_limit(64 << 20)
slope(0.5, 40, 40)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
slope(0.5, 1000, 40_000)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
""")
    assert int(rise) < 160_000


def drift(x, pulls, steps):
    for step in range(steps):
        x = x + 0.01 * np.sin(x * pulls[step % len(pulls)])
    return np.sum(x * x)


def with_array(x):
    pulls, level = x[:50].copy(), 0.0
    for _ in range(3):
        level += sum(drift(x * scale, pulls, len(x)) for scale in np.linspace(1, 2, 8)) / 1e4
        pulls += math.sin(level)
    return level + drift(x, pulls, len(x))


def with_list(x):
    pulls, level = [x[0], x[1]], 0.0
    for _ in range(3):
        level += sum(drift(x * scale, pulls, len(x)) for scale in np.linspace(1, 2, 8)) / 1e4
        pulls.append(math.sin(level))
    return level + drift(x, pulls, len(x))


def with_rows(x):
    pulls, ends = x[:50].copy(), np.zeros(50)
    for _ in range(3):
        for i in range(len(ends)):
            ends[i] = drift(x[:40] * (1 + i / 50), pulls, len(x))
        pulls += np.sin(ends / 50)
    return drift(x, pulls, len(x))


@pytest.mark.parametrize(
    "function",
    [with_array, *(pytest.param(f, marks=pytest.mark.slow) for f in (with_list, with_rows))],
)
def test_checkpoints_leave_alone_what_other_threads_read(function):
    x, direction = np.random.default_rng(0).random((2, 200))
    wanted = (function(x + 1e-6 * direction) - function(x - 1e-6 * direction)) / 2e-6
    slope = letrec.grad(function)
    unlimited = slope(x)
    for limit in (1000, 1 << 18, 1 << 20, 1 << 22, 1 << 24):
        letrec.tape_limit(limit)
        for count in (1, 2, 7):
            letrec.threads(count)
            assert slope(x).tobytes() == unlimited.tobytes()
    assert unlimited @ direction == pytest.approx(wanted, rel=1e-6)


@dataclass
class Tree:
    weight: float
    left: "Tree | None"
    right: "Tree | None"


def grown(depth):
    return Tree(0.5 + depth / 10, grown(depth - 1), grown(depth - 1)) if depth else None


def walk(tree, x):
    if tree is None:
        return x
    return math.sin(tree.weight * walk(tree.left, x)) + 0.5 * walk(tree.right, x * tree.weight)


def fitted(tree, xs):
    return sum(walk(tree, x) ** 2 for x in xs)


@pytest.mark.slow
def test_a_sum_that_stays_in_order_for_its_tree_is_cut_up():
    found = in_fresh_process(f"""
import resource, runpy, letrec, numpy as np
names = runpy.run_path({__file__!r})
slope, tree = letrec.grad(names["fitted"]), names["grown"](6)
letrec.tape_limit(4 << 20)
slope(tree, np.full(10_000, 0.5))
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(slope(tree, np.full(100_000, 0.5)).weight)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
""")
    slope, rise = map(float, found.split())
    below, above = (fitted(replace(grown(6), weight=1.1 + h), [0.5]) for h in (-1e-6, 1e-6))
    assert slope == pytest.approx(100_000 * (above - below) / 2e-6, rel=1e-6)
    assert rise < 60_000, "the whole tape takes over 200 MB"


def rooted(rate, x):
    y = x
    for _ in range(int(rate * 300)):
        y = math.sin(rate * y) + 0.1
    return y + math.sqrt(x)


def filled(rate, xs, out):
    for i in range(len(xs)):
        out[i] = rooted(rate, xs[i])
    return out.sum()


def added(rate, xs, out):
    total = 0.0
    for x in xs:
        total += rooted(rate, x)
    return total


@pytest.mark.parametrize("function", [filled, added])
def test_pieces_and_segments_have_no_frames_in_a_traceback(function):
    def lines(call):
        with pytest.raises(ValueError) as raised:
            call(0.9, np.linspace(1, -1, 200), np.zeros(200))
        frames = traceback.extract_tb(raised.tb)
        return [(x.name, x.lineno) for x in frames if x.filename == __file__][1:]

    assert lines(letrec.grad(function)) == lines(function)
