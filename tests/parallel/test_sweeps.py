"""Threads share both sweeps of a loop that leaves more than a sum, with a tape for each piece."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from parallel.sharing import bits, outcome, shared
from scripts import in_fresh_process

import letrec

rng = np.random.default_rng(0)


def check(function, *args, is_shared=True):
    """Holds the gradient by all the arguments against CPython's differences."""
    compiled = letrec.value_and_grad(function, tuple(range(len(args))))
    (value, slopes), _ = shared(compiled, *args, counts=(2, 7) * is_shared)
    directions = [rng.normal(size=x.shape) for x in args]
    below, above = (
        function(*(x + h * d for x, d in zip(args, directions, strict=True))) for h in (-1e-6, 1e-6)
    )
    assert value == pytest.approx((below + above) / 2, rel=1e-7)
    along = sum(map(np.vdot, slopes, directions))
    assert along == pytest.approx((above - below) / 2e-6, rel=1e-5)
    return compiled


def swing(w, x):
    for _ in range(int(20 + 10 * math.floor(w[2] + 2))):
        x = math.sin(w[0] * x) + w[1]
    return x


def mix(w, row):
    for _ in range(6):
        row = np.tanh(row * w + 0.1)
    return row


def listed(w, xs):
    return np.mean([swing(w, x) ** 2 for x in xs]) ** 2


def filled(w, xs):
    out = np.ones(len(xs))
    for i in range(len(xs)):
        out[i] = swing(w, xs[i]) * out[i] + xs[i]
    out[3] = 0.0
    return np.sum(out**3)


def moments(w, xs):
    total, squares, least, count = 0.0, 0.0, 9.0, 0
    for x, following in zip(xs[:-1], xs[::-1], strict=False):
        v = swing(w, x) * following
        total, squares, least, count = total + v, squares + v * v, min(least, v), count + (v > 0.2)
    return squares / count - (total / count) ** 2 + least


@pytest.mark.parametrize("function", [listed, filled, moments])
def test_loops_over_numbers(function):
    check(function, np.array([0.7, 0.1, 0.5]), rng.random(5000))


def mapped(w, rows):
    return np.sum(letrec.vmap(mix, (None, 0))(w, rows) ** 2)


def stacked(w, rows):
    return np.sum(np.array([mix(w, row) for row in rows]) ** 2)


def summed(w, rows):
    total = w.copy()
    for row in rows:
        total += mix(w, row)
    return np.sum(total**2)


@pytest.mark.parametrize("function", [mapped, stacked, summed])
def test_loops_over_rows(function):
    check(function, rng.random(40), rng.random((900, 40)))


@dataclass
class Chain:
    places: np.ndarray

    def forces(self):
        found = np.zeros(len(self.places))
        for i in range(len(found)):
            for j in range(i):
                pull = math.atan(self.places[j] - self.places[i]) / len(found)
                found[i] += pull
                found[j] -= pull
        return found


def stepped(places):
    chain = Chain(places * 1.0)
    for _ in range(3):
        chain.places = chain.places + 0.3 * chain.forces()
    return np.sum(chain.places**2)


def test_forces_in_each_step_of_arrays_that_are_then_dropped():
    compiled = check(stepped, places := rng.normal(size=200))
    wanted = compiled(places)
    letrec.tape_limit(10_000)
    assert bits(compiled(places)) == bits(wanted)


def pulled(places):
    forces = np.zeros(len(places))
    for i in range(len(places)):
        for j in range(i):
            pull = 1 / (0.1 + (places[j] - places[i]) * (places[j] - places[i]))
            forces[i] += pull
            forces[j] -= pull * places[i]
    return forces[0] * forces[-1], forces


def heaped(places):
    bins = np.zeros(3)
    for i, x in enumerate(places):
        for _ in range(200):
            x = 1 / (1.5 + x * places[i])
        bins[i % 3] += x
    return bins[0] * bins[1], bins


@pytest.mark.parametrize("function", [pulled, heaped])
def test_an_array_that_trips_only_add_to_has_the_bits_of_cpython(function):
    places = rng.random(700)
    ((_, found), _), _ = shared(letrec.value_and_grad(function, has_aux=True), places)
    assert found.tobytes() == function(places)[1].tobytes()


def test_a_failure_among_pieces_that_take_turns():
    def rooted(places):
        forces = np.zeros(len(places))
        for i in range(len(places)):
            for j in range(i):
                forces[j] += math.sqrt(places[i] + places[j])
        return np.sum(forces**2)

    places = rng.random(900)
    places[800] = -2
    assert shared(letrec.grad(rooted), places)[0] is ValueError


def test_no_bit_depends_on_the_limit():
    def paths(rate, w, xs):
        total, ends = 0.0, np.zeros(len(xs) - 1)
        for i, (x, following) in enumerate(zip(xs[:-1], xs[:0:-1], strict=True)):
            ends[i] = swing(w, rate * x) * following
            total = total * rate + ends[i]
        return total + np.sum(ends**2)

    slope = letrec.grad(paths, (0, 1, 2))
    args = 0.9, np.array([1.7, 0.1, 9.5]), rng.random(9000)
    wanted, _ = shared(slope, *args)
    for size in (1, 300_000, 5_000_000):
        letrec.tape_limit(size)
        assert bits(shared(slope, *args, counts=(2,))[0]) == bits(wanted)


def test_a_sum_in_each_step():
    def settle(w, xs):
        level = 0.1
        for _ in range(int(w[2] * 7)):
            level = sum(swing(w, x + level) * x for x in xs) / len(xs)
        return level

    check(settle, np.array([0.7, 0.1, 0.5]), rng.random(4000))


def test_rows_that_turn_out_to_overlap_keep_their_order():
    def shift(w, xs):
        line = xs.copy()
        source, target = (line[:-1], line[1:]) if w[2] > 0 else (xs, xs.copy())
        for i in range(len(source)):
            target[i] = 0.1 * swing(w, source[i]) + 0.9 * source[i]
        return np.sum(target**2)

    check(shift, np.array([0.7, 0.1, 0.5]), rng.random(1500), is_shared=False)


def rewritten(w, rows):
    kept = [mix(w, row) for row in rows]
    kept[5][:] = 1.0
    return sum([np.sum(row**2) for row in kept])


def scaled(w, rows):
    total = w.copy()
    for row in rows:
        total[0] += mix(w, row).sum()
        total[:2] *= 0.99
    return np.sum(total**2)


def crossed(w, rows):
    total = w.copy()
    for i, row in enumerate(rows):
        term, first, second = mix(w, row).sum(), total[i % 2], total[i % 3]
        total[i % 2], total[i % 3] = first + term, second - term
    return np.sum(total**2)


@pytest.mark.parametrize("function", [rewritten, scaled, crossed])
def test_what_only_looks_like_a_copy_or_a_total(function):
    check(function, rng.random(40), rng.random((300, 40)), is_shared=False)


def test_the_first_failure_counts_with_the_writes_before_it():
    def roots(w, xs, out):
        for i in range(len(xs)):
            out[i] = swing(w, math.sqrt(xs[i]))
        return out.sum()

    xs = rng.random(6000)
    xs[[4000, 5400]] = -1
    args = np.array([0.7, 0.1, 0.5]), xs, np.zeros(6000)
    (error, after), (wanted, expected) = shared(letrec.grad(roots), *args), outcome(roots, args)
    assert error is wanted is ValueError
    np.testing.assert_allclose(after[2], expected[2], rtol=1e-13)


def test_a_gradient_in_each_trip_of_a_shared_loop():
    def slopes(ws, xs):
        return [letrec.grad(listed)(w, xs) for w in ws]

    ws, xs = rng.uniform(0.1, 0.9, (12, 3)), rng.random(600)
    got, _ = shared(letrec.jit(slopes), ws, xs)
    np.testing.assert_allclose(got[7], letrec.grad(listed)(ws[7], xs), rtol=1e-12)


def solved(w, rows):
    matrix = np.eye(4) * 3 + w.reshape(4, 4)
    return sum(np.linalg.solve(matrix + np.diag(row), row)[0] ** 2 for row in rows)


@letrec.custom_vjp
def cubed(x):
    return x**3


cubed.defvjp(lambda x: (x**3, x), lambda x, cotangent: (3 * x * x * cotangent,))


def ruled(w, rows):
    return np.var([cubed(mix(w[:4], row)).sum() for row in rows])


def sloped(w, rows):
    slope = letrec.grad(lambda row: mix(w[:4], row).sum() ** 2)
    return np.mean([np.sum(slope(row) ** 2) for row in rows])


def mapped_slopes(w, rows):
    return np.sum(letrec.vmap(letrec.grad(lambda row: mix(w[:4], row).sum() ** 2))(rows) ** 2)


def mapped_rules(w, rows):
    return np.var(letrec.vmap(lambda row: cubed(mix(w[:4], row)))(rows))


def saved(w, rows):
    return letrec.checkpoint(stacked)(w[:4], rows) ** 2 + letrec.checkpoint(solved)(w, rows)


RARER = sloped, mapped_slopes, mapped_rules, saved


@pytest.mark.parametrize(
    "function", [ruled, *(pytest.param(f, marks=pytest.mark.slow) for f in (solved, *RARER))]
)
def test_rules_derivatives_and_checkpoints(function):
    check(function, rng.random(16), rng.random((4000, 4)))


@pytest.mark.slow
def test_the_tapes_of_the_pieces_keep_to_the_limit(tmp_path):
    (script := tmp_path / "paths.py").write_text("""
import math, resource, letrec, numpy as np

def spread(rate, paths):
    ends = np.zeros(paths)
    for path in range(paths):
        x = path / paths
        for _ in range(2000):
            x = math.sin(rate * x) + 0.1 * x * x
        ends[path] = x
    return ends.var()

letrec.threads(2)
letrec.tape_limit(1000)
slope = letrec.grad(spread)
few, before = slope(0.5, 100), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
letrec.tape_limit(16 << 20)
slope(0.5, 30_000)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
""")
    assert int(in_fresh_process(f"import runpy; runpy.run_path({str(script)!r})")) < 80_000


def test_a_filled_array_is_copied_for_its_reader_only_if_it_is_filled_again():
    def once(w, xs):
        out = np.zeros(len(xs))
        for i in range(len(xs)):
            out[i] = swing(w, xs[i])
        return np.sum(out * out)

    def twice(w, xs):
        out = np.zeros(len(xs))
        for i in range(len(xs)):
            out[i] = swing(w, xs[i])
        level = np.mean(out * out)
        for i in range(len(xs)):
            out[i] = swing(w, xs[i] + level) * xs[i]
        return np.sum(out * out) + level

    args = np.array([0.7, 0.1, 0.5]), rng.random(4000)
    copies = [check(f, *args).ir(*args).count("sinks=(Fresh(),)") for f in (once, twice)]
    assert copies == [0, 1]
