"""Loops run across lanes, and keep their order where the order can be seen."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from native.support import AVX2
from support import Programs, agrees

import letrec

X = np.random.default_rng(0).normal(size=100)
GRID = np.random.default_rng(1).normal(size=(30, 40))
programs = Programs()


@programs((X, X * 2, 0.5), (X, X[:60] * 2, 0.5), (X[:5], X[:5] + 1, 2.0))
def axpy(x, y, a):
    for i in range(len(x)):
        y[i] += a * x[i]


@programs(*((X, shift, step) for shift in (-120, -50, -1, 0, 1, 70) for step in (-1, 0, 1, 2)))
def shifted_in_place(x, shift, step):
    for i in range(40):
        x[i * step + shift] = 2 * x[i] + x[0]


@programs((GRID,), (GRID.T,))
def stencil(u):
    new = u.copy()
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            new[i, j] = (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] * u[i, j + 1]) / 4
            u[i, j] = max(new[i, j], u[i - 1, j])
    return new


@programs((GRID, GRID.T))
def product(a, b):
    c = np.zeros((len(a), b.shape[1]))
    for i in range(len(a)):
        for k in range(len(b)):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


@programs((X, 2**62), (X, 3))
def sieve(x, step):
    for i in range(30):
        x[np.int64(i) * step] = 1.0


@programs((X, 0.2), (X[::3], 0.0), (X[:17], -9.0))
def branches(levels, limit):
    out = np.empty(len(levels))
    for i, level in enumerate(levels):
        out[i] = math.log(level / limit) if level > limit else math.exp(-level) * (i % 4)
    return out


@programs((GRID, X), (GRID, X[:25]))
def pairs(at, charge):
    out = np.zeros(len(at))
    for i in range(len(at)):
        for j in range(len(at)):
            if i != j:
                out[i] += charge[j] / math.sqrt((at[i, 0] - at[j, 0]) ** 2 + at[i][1] ** 2)
    return out


def escape(a, b):
    x = y = 0.0
    for n in range(50):
        if x * x + y * y > 4:
            return n
        x, y = x * x - y * y + a, 2 * x * y + b
    return None


@programs((X, 0.3))
def comprehension(xs, b):
    return [escape(a, b) or -1 for a in xs]


@programs((X[:40], X[50:], 1.0), (X[:40], X[50:], 0.0), (X[:23], X[:1], 1.0))
def table(a, b, scale):
    found = np.ones((len(a) + 1, len(b) + 1))
    for i in range(1, len(a) + 1):
        found[i, 0] = i
        for j in range(1, len(b) + 1):
            near = found[i - 1, j - 1] + found[i - 1, j] + found[i, j - 1]
            found[i, j] = math.log1p(near) + (a[i - 1] - b[j - 1]) ** 2 / float(scale)
    return found


LONG = np.random.default_rng(2).normal(size=1000)


@programs((LONG,), (np.sort(LONG)[::-1].copy(),), (np.tile([0.0, -0.0, np.nan], 99),))
def running_minimum(xs):
    where, least = -1, math.inf
    for i, x in enumerate(xs):
        if x * x - x <= least:
            where, least = i, x * x - x
    return where, least


@programs((LONG, 2.5), (LONG, 99.0), (X[:3], 99.0))
def search(xs, limit):
    for i in range(len(xs)):
        if xs[i] * xs[i] > limit * limit:
            return i
    return None


@programs((LONG, 0), (LONG, 2**63 - 9999))
def count_and_sum(xs, count):
    total = 0.0
    for x in xs:
        if x > 0:
            count += 1
            total -= x * math.log(x)
    return count, total


@dataclass
class Point:
    x: float
    weights: np.ndarray


@programs(([Point(float(x), row) for x, row in zip(X, GRID, strict=False)],))
def through_objects(points):
    return [math.exp(p.x) * math.sin(p.weights[1]) + math.tanh(p.x) for p in points]


@programs((np.arange(1.0, 60.0),), (np.r_[np.ones(20), 2.0, -1.0, np.inf, np.ones(20)],))
def raises_before_an_endless_trip(xs):
    for i, x in enumerate(xs):
        while x > 1:
            x /= 2
        xs[i] = math.sqrt(x)


@pytest.mark.parametrize(("function", "calls"), programs)
def test_loops_agree_with_cpython(function, calls):
    compiled = agrees(function, "native", *calls)
    if function not in (shifted_in_place, stencil, sieve):
        assert "vectorised across" in compiled.explain(*calls[0])


def test_a_test_that_leads_to_a_raise_sees_the_bits_of_math():
    def find(xs, wanted):
        for x in xs:
            if math.exp(x) == wanted:
                raise KeyError

    agrees(find, "native", *((X, math.exp(x)) for x in X))


def test_a_trip_may_add_more_than_64_bits_hold_if_the_total_fits():
    def total(terms):
        found = -(2**63)
        for term in terms:
            if term > 0:
                found += int(term)
                found += int(term)
        return found

    agrees(total, "native", (np.r_[np.zeros(30, int), 2**62 + 5],))


def test_the_square_of_a_sum_leaves_its_terms_in_lanes():
    def power(times):
        total = 0.0
        for t in times:
            total += math.cos(t)
        return total**2

    compiled = letrec.jit(power)
    assert compiled(X) == pytest.approx(power(X), rel=1e-13)
    assert "vectorised across" in compiled.explain(X)


def test_a_product_is_tiled_in_any_order_of_its_loops():
    def scaled_product(c, a, b):
        for i in range(len(a)):
            for j in range(b.shape[1]):
                c[i, j] *= 0.5
            for k in range(len(b)):
                for j in range(b.shape[1]):
                    c[i, j] += a[i, k] * b[k, j]

    wide, square = np.tile(GRID, (3, 1)), GRID[:, :30].copy()
    calls = (GRID, np.tile(GRID, 3)[:, :90], wide), (GRID[:9], GRID, wide[:40]), (square,) * 3
    verdicts = agrees(scaled_product, "native", *calls).explain(*calls[0])
    assert "unrolled and jammed 4 trips at a time, and reordered, and tiled" in verdicts


def test_rows_run_side_by_side_each_in_its_order():
    def filtered(rows, out, count):
        for i, row in enumerate(rows):
            level = 0.0
            for k, value in enumerate(row):
                level = 0.9 * level + value
                out[i, k] = level
            out[i, 0] = level / count

    calls = [(GRID, GRID * 0, 2), (GRID, GRID[:22] * 0, 2), (GRID[1:], GRID[:-1], 1)]
    assert "unrolled and jammed" in agrees(filtered, "native", *calls).explain(*calls[0])


def test_the_gradient_of_a_tiled_nest(target):
    def energy(a, b):
        c = np.zeros((len(a), b.shape[1]))
        for i in range(len(a)):
            for k in range(len(b)):
                for j in range(b.shape[1]):
                    c[i, j] += a[i, k] * b[k, j]
        return np.sum(c * c)

    a, b = GRID[:6, :35], np.tile(GRID, (2, 1))[:35, :19]
    compiled = letrec.jit(letrec.grad(energy, argnums=(0, 1)), target=target)
    for got, want in zip(compiled(a, b), (2 * a @ b @ b.T, 2 * a.T @ a @ b), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-10)
    assert "tiled" in compiled.explain(a, b)


def test_a_recurrence_sees_what_other_stores_make_of_its_element():
    def decay(memory, first, second, start, spoil):
        y, z = memory[first:], memory[second:]
        for i in range(start, 40):
            y[i] = 0.5 * y[i - 1] + z[i + 1]
            z[i] = math.sqrt(y[i] + 9)
            if i == spoil:
                continue
            memory[0] += y[i]

    def sums(x, j):
        total = np.zeros(2)
        for value in x:
            total[0] = 0.5 * total[0] + value
            total[j] *= 0.9
        return total

    places = [(0, 50), (0, 0), (1, 0), (0, 1), (0, 70)]
    agrees(decay, "native", *((X, *at, start, 7) for at in places for start in (-3, 1)))
    agrees(sums, "native", (X, 0), (X, 1), (X, -2))


def test_a_table_of_light_cells_is_skewed():
    def relax(u, source):
        for i in range(1, len(u) - 1):
            for j in range(1, u.shape[1] - 1):
                u[i, j] = 0.25 * (source[i, j] + u[i - 1, j + 1] + u[i + 1, j] + u[i, j - 1])

    calls = [
        (GRID[:rows, :columns].copy(), GRID) for rows in (5, 6, 29) for columns in (17, 18, 40)
    ]
    calls += [(GRID.T, GRID.T * 2), (GRID[1:], GRID[:-1]), (GRID, GRID[:20] * 2)]
    assert "skewed" in agrees(relax, "native", *calls).explain(*calls[0])


def test_the_sums_of_a_substitution_start_side_by_side(target):
    def solve(lower, x, count):
        for i in range(count):
            for k in range(i):
                x[i] -= lower[i, k] * x[k]
            x[i] /= 9 + lower[i, i]

    square = GRID[:, :30].copy()
    calls = (square, X, 30), (square, X, 19), (GRID, X, 31), (square, X[:22], 30)
    compiled = agrees(solve, target, *calls, (square, square[25], 30))
    assert "unrolled and jammed" in compiled.explain(*calls[0])


def test_a_sparse_row_checks_only_the_indices_that_it_loads():
    def row(values, columns, x, start, stop):
        total = 0.0
        for k in range(start, stop):
            total += values[k] * x[columns[k]]
        return total

    columns = np.arange(100) - 30
    spans = (3, 60), (-5, 9), (9, 9), (90, 101), (-101, 0)
    compiled = agrees(row, "native", *((X, columns, x, *at) for x in (X, X[:40]) for at in spans))
    loops = compiled.ir(X, columns, X, 0, 9, stage="vectorize").split("loop(")[1:]
    assert [text.count("check[IndexError]") for text in loops] == [1, 3]


@pytest.mark.parametrize("machine", ["native", AVX2])
def test_lanes_load_every_second_or_third_element(machine):
    def details(x, count):
        out = np.zeros(count)
        for i in range(count):
            out[i] = x[2 * i + 1] - x[2 * i] + (x[3 * i + 1] if x[2 * i] > 0 else 0.0)
        return out

    calls = (X, 33), (X, 17), (X, 50), (np.tile(X, 2)[::2], 33), (X[::-1], 33)
    assert "vectorised across" in agrees(details, machine, *calls).explain(X, 33)


def test_a_loop_over_a_few_coordinates_is_written_out():
    def lengths(points):
        out = np.zeros(len(points))
        for i in range(len(points)):
            for axis in range(points.shape[1]):
                out[i] += points[i, axis] ** 2
        return out

    compiled = agrees(lengths, "native", *((GRID[:, :width],) for width in (3, 2, 40, 0, 3)))
    assert letrec.jit(lengths).ir(GRID[:, :3], stage="shorten").count("loop(") == 1
    assert compiled.ir(GRID, stage="shorten").count("loop(") == 2


def test_explain_says_what_stops_a_loop():
    def smooth(x):
        for i in range(1, len(x)):
            x[i] += 0.5 * x[i - 1]

    assert "a trip may write what another uses" in letrec.jit(smooth).explain(X)


def test_an_update_of_a_row_is_one_kernel(target):
    def sweep(grid):
        rows = np.ones(grid.shape)
        for i in range(len(rows)):
            rows[i] *= np.sin(rows[i]) + grid[i]
        return np.sum(rows[1:] * rows[:-1])

    assert agrees(sweep, target, (GRID,)).ir(GRID).count("= kernel") <= 2
    step = 1e-6 * np.cos(GRID)
    slope = np.vdot(letrec.jit(letrec.grad(sweep), target=target)(GRID), step)
    assert slope == pytest.approx((sweep(GRID + step) - sweep(GRID - step)) / 2, rel=1e-6)


def test_the_gradient_of_a_vectorised_loop(target):
    def heat(u):
        new = np.zeros(len(u))
        for _ in range(3):
            for i in range(1, len(u) - 1):
                new[i] = new[i] * u[i] + np.sin(u[i - 1] * u[i + 1])
            u, new = new, u
        return u @ u

    got = letrec.jit(letrec.grad(heat), target=target)(X)
    want = [(heat(X + step) - heat(X - step)) / 2e-6 for step in 1e-6 * np.eye(len(X))[:9]]
    np.testing.assert_allclose(got[:9], want, rtol=1e-5, atol=1e-7)


def test_second_derivatives_through_masks_gathers_and_inner_loops(target):
    picks = np.random.default_rng(3).integers(0, 37, 37)

    def energy(x):
        total, spread = 0.0, np.broadcast_to(x[:1], (37,))
        for i in range(len(x)):
            y = x[i] * spread[i] + x[picks[i]] * x[1]
            while y > 0.3:
                y = math.log1p(y) * 0.5
            if x[i] > 0:
                total += math.sqrt(x[i]) * math.sin(y)
        return total

    def curvature(x, v):
        return letrec.jvp(letrec.grad(energy), (x,), (v,))

    x, v, compiled = X[:37], X[40:77], letrec.jit(curvature, target=target)
    (slope, bend), step = compiled(x, v), 1e-6 * v
    assert "lanes.add" in compiled.ir(x, v)
    assert slope @ step == pytest.approx((energy(x + step) - energy(x - step)) / 2, rel=1e-6)
    ahead, behind = compiled(x + step, v)[0], compiled(x - step, v)[0]
    np.testing.assert_allclose(bend, (ahead - behind) / 2e-6, rtol=1e-5, atol=1e-6)
