"""The gradient of a sum over trips is shared among threads, and keeps the tape of only a few."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from parallel.sharing import bits, shared
from scripts import in_fresh_process
from support import assert_same

import letrec

rng = np.random.default_rng(0)


def taped(function, argnums):
    """The interpreter has no parallel loops: it keeps one tape and one set of shadows."""
    return letrec.jit(letrec.value_and_grad(function, argnums), target="interpret")


@dataclass
class Spring:
    stiffness: float
    rest: np.ndarray
    label: int


def settle(spring, x, depth):
    if depth == 0:
        return spring.stiffness * np.sum((x - spring.rest) ** 2)
    return settle(spring, np.tanh(x), depth - 1) + 0.5 * settle(spring, x * 0.9, depth - 1)


def energy(springs, points, scale, data):
    springs = [*springs, Spring(scale, points[0], 0), springs[0]]
    total = scale * scale
    for i in range(len(points)):
        for spring in springs:
            if (i + spring.label) % 3:
                total -= settle(spring, points[i] * data[i], 2) * scale
    springs.reverse()
    points[1] = 0.0
    return math.sin(total / 1e3) * springs[0].stiffness + points.sum()


def test_shared_weights_in_objects_arrays_and_floats():
    def args(count):
        rng = np.random.default_rng(1)
        springs = [Spring(rng.random(), rng.normal(size=12), label) for label in range(2)]
        return springs, rng.normal(size=(count, 12)), 0.7, rng.normal(size=count)

    compiled = letrec.value_and_grad(energy, (0, 1, 2))
    (value, _), _ = shared(compiled, *args(200))
    assert value == pytest.approx(energy(*args(200)), rel=1e-12)
    assert_same(compiled(*args(25)), taped(energy, (0, 1, 2))(*args(25)))


def price(volatility, shocks):
    def payoff(path):
        spot = 1.0
        for shock in path:
            spot *= math.exp(0.1 * volatility * shock)
        return max(spot - 1.0, 0.0)

    total = 0
    for path in shocks:
        total += payoff(path)
    return total / len(shocks)


def test_a_monte_carlo_price():
    compiled, shocks = letrec.value_and_grad(price, (0, 1)), rng.normal(size=(5003, 50))
    (value, (vega, slopes)), _ = shared(compiled, 0.3, shocks)
    spots = np.exp(0.03 * shocks.sum(1))
    paying = spots * (spots > 1) / len(spots)
    assert value == pytest.approx(np.maximum(spots - 1, 0).mean(), rel=1e-12)
    assert vega == pytest.approx(paying @ shocks.sum(1) / 10, rel=1e-12)
    np.testing.assert_allclose(slopes, np.outer(paying, np.full(50, 0.03)), rtol=1e-12)
    letrec.tape_limit(1)
    assert bits(compiled(0.3, shocks)) == bits((value, (vega, slopes)))


def orbits(rate, starts):
    total = 0.0
    for x in starts:
        for _ in range(30):
            x = math.sin(rate * x)
        total += x
    return total


def test_pieces_run_across_lanes():
    compiled, xs = letrec.grad(orbits), rng.random(3001)
    slope, _ = shared(compiled, 1.1, xs)
    assert "vectorised across 16 lanes\n  runs in parallel" in compiled.explain(1.1, xs)
    slopes = 0.0
    for _ in range(30):
        xs, slopes = np.sin(1.1 * xs), np.cos(1.1 * xs) * (xs + 1.1 * slopes)
    assert slope == pytest.approx(slopes.sum(), rel=1e-12)


def test_terms_that_are_pythons_floats_or_numpys():
    def term(x, depth):
        return x if depth == 0 else math.sin(term(x, depth - 1))

    def total(xs, depths):
        found = 0
        for i, depth in enumerate(depths):
            found += term(xs[i % 3], depth)
        return found**2

    args = rng.random(3), [i % 50 for i in range(900)]
    compiled = letrec.jit(letrec.value_and_grad(total), batch=False)
    assert_same(shared(compiled, *args)[0][0], total(*args))
    assert_same(compiled(args[0], args[1][:60]), taped(total, 0)(args[0], args[1][:60]))


def relaxed(rate, x):
    for _ in range(int(x * 50)):
        x = math.sin(rate * x) + 0.5
    return float(x)


def by_generator(rate, xs):
    return sum(relaxed(rate, x) for x in xs) ** 2


def with_errors(rate, xs):
    total, lost = rate, 0.0
    for x in xs:
        term = relaxed(rate, x)
        lost += letrec.stop_gradient(total + term) - letrec.stop_gradient(total)
        total += term
        if lost > 100:
            total, lost = total + lost * 1e-3, 0.0
    return total * lost


@pytest.mark.parametrize("function", [by_generator, with_errors])
def test_constants_may_go_round_beside_the_sum(function):
    """From Python 3.12 on, `sum` carries its rounding errors so."""
    xs, compiled = rng.random(9000), letrec.value_and_grad(function, (0, 1))
    assert_same(shared(compiled, 0.7, xs)[0][0], function(0.7, xs))
    assert_same(compiled(0.7, xs[:200]), taped(function, (0, 1))(0.7, xs[:200]))


def wave(x, depth):
    return x if depth == 0 else math.sqrt(wave(x, depth - 1))


def discarded(x, count):
    total = 0.0
    for i in range(count):
        total += wave(x * i, 3)
    return x if total < 1 else total


def test_a_sum_that_does_not_count_adds_nothing():
    assert letrec.grad(discarded)(0.0, 5) == 1


def swing(x):
    for _ in range(30):
        x = math.sin(x) + 0.1 * math.tanh(x)
    return x


def test_a_term_that_is_the_same_in_every_trip_counts_once():
    def penalised(x, data):
        total, penalty = 0.0, x * x
        for item in data:
            if item > 0.5:
                total += swing(x * item)
            else:
                total -= penalty
        return total

    compiled, data = letrec.value_and_grad(penalised), rng.random(40)
    assert "runs in parallel" in compiled.explain(0.5, data)
    assert_same(compiled(0.5, data), taped(penalised, 0)(0.5, data))


def test_so_does_such_a_term_of_either_of_two_types():
    def penalised(x, data):
        total, penalty = 0.0, x * x if x > 0 else np.float32(1)
        for item in data:
            total += swing(x * item)
            total += penalty
        return 1.0 * total

    compiled, data = letrec.value_and_grad(penalised), rng.random(40).tolist()
    assert "runs in parallel" in compiled.explain(0.5, data)
    assert_same(compiled(0.5, data), taped(penalised, 0)(0.5, data))


def test_an_infinite_cotangent_spares_what_the_sum_does_not_depend_on():
    def norm(w, data):
        return math.sqrt(sum(swing(w[0] * item) ** 2 for item in data)) + w[1]

    compiled, args = letrec.grad(norm), (np.array([0.0, 1.0, 2.0]), rng.random(40))
    assert "runs in parallel" in compiled.explain(*args)
    assert compiled(*args).tolist() == [0, 1, 0]


def test_a_term_ahead_of_the_loops_test():
    def total(x, count):
        found, i = 0.0, 0
        while True:
            found += math.tanh(x + i / 100)
            if i < count:
                found, i = found + swing(x + i), i + 1
            else:
                return found

    assert letrec.value_and_grad(total)(0.5, 400)[0] == pytest.approx(total(0.5, 400), rel=1e-12)


@pytest.mark.parametrize("is_turned", [False, True])
def test_a_trip_that_reshapes_its_row(is_turned):
    def total(weights, data):
        stack, found = 2 * weights, 0.0
        stack = stack.transpose(0, 2, 1) if is_turned else stack[1:]
        for i in range(len(stack)):
            found += swing(stack[i].T.reshape(-1) @ data)
        return found

    compiled, args = letrec.grad(total), (rng.normal(size=(20, 3, 4)), rng.normal(size=12))
    assert_same(compiled(*args), taped(total, 0)(*args)[1])


def weighted(x, count):
    total = 0.0
    for i in range(count):
        total = 0.5 * total + wave(x + i, 3)
    return total


def first_few(x, count):
    total, seen = 0.0, 0
    for i in range(count):
        term = wave(x + i, 3)
        if seen < 2:
            total += term
        seen += term > 1.1
    return total


def restarted(x, count):
    total = 0.0
    for i in range(count):
        total += wave(x + i, 3)
        if i % 30 == 0:
            total = x
    return total


def subtracted(x, count):
    total = 0.0
    for i in range(count):
        total = wave(x + i, 3) - total
    return total


def capped(x, count):
    total = 0.0
    for i in range(count):
        following = total + wave(x + i, 3)
        if letrec.stop_gradient(total) < 50:
            total = following
    return total


def two_sums(x, count):
    total, other = 0.0, 0.0
    for i in range(count):
        term = wave(x + i, 3)
        total, other = total + term + other, other + term
    return total


@pytest.mark.parametrize("function", [weighted, first_few, restarted, subtracted, capped, two_sums])
def test_what_only_looks_like_a_sum_keeps_its_tape(function):
    compiled = letrec.value_and_grad(function)
    assert_same(compiled(0.5, 100), taped(function, 0)(0.5, 100))


def test_a_second_derivative():
    def total(x):
        return sum(wave(x + i, 2) for i in range(50))

    wanted = sum(-3 / 16 * (2.0 + i) ** -1.75 for i in range(50))
    assert letrec.grad(letrec.grad(total))(2.0) == pytest.approx(wanted, rel=1e-12)


def test_a_gradient_in_each_trip():
    def total(x, count):
        return sum(wave(x + i, 2) for i in range(count))

    def slopes(xs):
        return [letrec.grad(total)(x, 400) for x in xs]

    xs = rng.uniform(1, 2, 100)
    wanted = ((xs[:, None] + np.arange(400)) ** -0.75).sum(1) / 4
    np.testing.assert_allclose(shared(letrec.jit(slopes), xs)[0], wanted, rtol=1e-12)


def test_a_tape_of_a_gigabyte_is_never_made(tmp_path):
    (script := tmp_path / "paths.py").write_text("""
import math, resource, letrec

def mean(rate, paths):
    total = 0.0
    for path in range(paths):
        x = path / paths
        for _ in range(2000):
            x = math.sin(rate * x) + 0.1 * x * x
        total += x
    return total / paths

letrec.threads(2)
slope = letrec.grad(mean)
few, before = slope(0.5, 100), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
slope(0.5, 30_000)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
""")
    assert int(in_fresh_process(f"import runpy; runpy.run_path({str(script)!r})")) < 30_000
