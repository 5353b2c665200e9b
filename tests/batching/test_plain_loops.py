"""Plain loops in blocks of trips, beside CPython and beside finite differences."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import letrec

RNG = np.random.default_rng(0)
W, X, Y = RNG.normal(size=(12, 12)) / 3, RNG.normal(size=(150, 12)), RNG.normal(size=(150, 12))
BLOCKS = "run in blocks of items"


def net(w, x):
    return w.T @ np.tanh(w @ x)


def loss(w, x, y):
    return np.sum((net(w, x) - y) ** 2)


def listed(w, xs, ys):
    return [net(w, x) for x in xs]


def filled(w, xs, ys):
    out, norms = np.zeros((len(xs) + 1, 12)), np.zeros(len(xs))
    for i, x in enumerate(xs):
        out[i] = np.sin(net(w, x))
        norms[i] = loss(w, x, ys[i])
    return out, norms


def summed(w, xs, ys):
    total = 0.0
    for i in range(len(xs)):
        total += loss(w, xs[i], ys[i])
    return total


def zipped(w, xs, ys):
    return sum(max(0, 30 - loss(w, x, y)) for x, y in zip(xs, ys[3:]))  # noqa: B905


def into_an_argument(w, xs, ys):
    for i in range(1, len(xs)):
        ys[i] = net(w, xs[i - 1]) + ys[i - 1] / 2
    return ys


def without_products(w, xs, ys):
    total = 0.0
    for x, y in zip(xs, ys, strict=True):
        e = np.exp(x - x.max())
        total += math.log(np.sum(e)) + np.sum(e * y) / np.sum(e)
    return total


def several_results(w, xs, ys):
    kept, best, right, mean = [], xs[0], 0, np.zeros(12)
    for i in range(0, len(xs)):
        h = w @ xs[i]
        h += 1
        right += h.argmax() == ys[i].argmax()
        mean += h
        h *= 2
        if h[0] > best[0]:
            best = h
            kept.append(h[1:])
        h[3] = mean[0]
    return kept, best, right, mean


def searched(w, xs, ys):
    t = 0.0
    for i, x in enumerate(xs):
        ys[i] = h = net(w, x * t)
        t += 0.01
        if h[0] > 1.5:
            return i
    return -1


def from_a_list(w, xs, ys):
    pairs, step = [(x, y[0]) for x, y in zip(xs, ys, strict=True)], 0.0
    for x, y in pairs:
        ys[0, 0] += loss(w, x, y + step)
        step += 0.5
    return step


def layered(w, xs, ys):
    found, layers = [], [w * k for k in range(1, len(xs) % 3 + 1)]
    for h in xs:
        for layer in layers:
            h = np.tanh(layer @ h)
        found.append(h)
    for h in found:
        h[0] += 1  # which reaches `xs` if there are no layers
    return found


def in_epochs(w, xs, ys):
    for _ in range(len(w) // 4):
        errors = np.zeros(len(xs))
        for i in range(len(xs)):
            errors[i] = loss(w, xs[i], ys[i])
        w *= 1 - errors.sum() / 1e5
    return w


def slopes(w, xs, ys):
    return [letrec.grad(loss, 1)(w, x, y) for x, y in zip(xs, ys, strict=True)]


def mixed(w, xs, ys):
    total = 0.0
    for i in range(1, len(xs)):
        ys[i] = h = net(w, xs[i])
        total += h @ h
    return total


def leaves(value):
    if isinstance(value, tuple | list):
        return [leaf for part in value for leaf in leaves(part)]
    return [value]


def assert_like_cpython(compiled, f, *args):
    ours, theirs = ([np.copy(x) for x in args] for _ in range(2))
    got, want = leaves([compiled(*ours), ours]), leaves([f(*theirs), theirs])
    assert list(map(np.shape, got)) == list(map(np.shape, want))
    np.testing.assert_allclose(*(np.concatenate(x, axis=None) for x in (got, want)), 1e-9, 1e-11)


def slow(f):
    return pytest.param(f, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    "f",
    [
        *(listed, filled, zipped, several_results),
        *map(slow, (summed, into_an_argument, without_products, layered, in_epochs, mixed)),
        *map(slow, (searched, from_a_list)),
    ],
)
def test_blocks_give_what_the_loop_does(f):
    compiled = letrec.jit(f)
    assert BLOCKS in compiled.explain(W, X, Y)
    for count in (1, 3, 4, 17, 64, 65, 149, 150):
        assert_like_cpython(compiled, f, W, X[:count], Y[:count])


@pytest.mark.parametrize("f", [listed, filled, summed])
def test_trips_share_their_products_unless_batching_is_off(f, products):
    letrec.jit(f, target="interpret")(W, X[:40], Y[:40])
    assert len(products) <= 4
    letrec.jit(f, target="interpret", batch=False)(W, X[:40], Y[:40])
    assert len(products) > 80


def test_a_sum_keeps_its_order():
    def f(w, xs):
        total = 0.0
        for x in xs:
            total += (w @ x)[0]
        return total

    xs = X * 10.0 ** RNG.integers(-9, 9, (150, 1))
    assert BLOCKS in letrec.jit(f).explain(np.eye(12), xs)
    assert letrec.jit(f)(np.eye(12), xs) == f(np.eye(12), xs)


def test_the_first_failure_follows_the_effects_ahead_of_it():
    def f(w, xs, labels, out, seen):
        for i in range(len(xs)):
            seen[0] += 1
            h = net(w, xs[i])
            out[i] = h * math.sqrt(h[labels[i]] ** 2 + xs[i, 0] * 1e9)

    compiled, xs, labels = letrec.jit(f), np.abs(X), np.zeros(150, int)
    assert BLOCKS in compiled.explain(W, xs, labels, Y, np.zeros(1))
    late, negative = np.where(np.arange(150) == 131, 12, 0), xs.copy()
    negative[70, 0] = -1
    for args, error in [
        ((W, xs, late), IndexError),
        ((W, negative, late), ValueError),
        ((np.ones((12, 11)), xs, labels), ValueError),
    ]:
        ours, theirs = ((Y.copy(), np.zeros(1)) for _ in range(2))
        for function, written in ((compiled, ours), (f, theirs)):
            with pytest.raises(error):
                function(*args, *written)
        for pair in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(*pair, 1e-9)


@dataclass
class Model:
    layers: list


def test_a_write_that_later_trips_read_is_seen():
    def f(model, xs, out):
        for i in range(len(out)):
            h = xs[i]
            for layer in model.layers:
                h = np.tanh(layer @ h)
            out[i] = h

    compiled = letrec.jit(f)
    assert BLOCKS in compiled.explain(Model([W]), X, Y)
    for chosen in (lambda w, xs: xs[1:], lambda w, xs: w):
        ours, theirs = ((W.copy(), X.copy()) for _ in range(2))
        for function, (w, xs) in ((compiled, ours), (f, theirs)):
            function(Model([W, w]), xs, chosen(w, xs))
        for pair in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(*pair, 1e-9, 1e-12)


def growing(w, xs):
    found = [xs[0]]
    for h in found:
        if len(found) < 40:
            found.append(np.tanh(w @ h))
    return found


def feeding(w, xs):
    for i in range(1, len(xs)):
        xs[i] = np.tanh(w @ xs[i - 1])


def twice_named(w, xs):
    first, second = [], []
    for x in xs:
        a = b = w @ x
        for _ in range(len(w) - 12):
            b = w @ b
        first.append(a)
        second.append(b)
    first[5] += 1
    return second


@pytest.mark.parametrize("f", [growing, feeding, twice_named])
def test_trips_that_meet_run_as_written(f):
    def returning(w, xs):
        return f(w, xs) or 0

    assert_like_cpython(letrec.jit(returning, target="interpret"), returning, W, X[:40])


@pytest.mark.parametrize("f", [summed, *map(slow, (listed, filled, without_products))])
def test_blocks_have_derivatives(f):
    def total(w, xs):
        found = f(w, xs, Y[: len(xs)])
        return np.sum(np.sin(np.array(found[0] if isinstance(found, tuple) else found) / 50))

    assert BLOCKS in letrec.grad(total).explain(W, X)
    letrec.check_grads(letrec.jit(total), (W, X))


@pytest.mark.slow
@pytest.mark.parametrize("f", [listed, filled, summed, without_products, mixed])
def test_threads_share_the_blocks(f):
    compiled, xs, ys = letrec.jit(f), np.tile(X, (40, 1)), np.tile(Y, (40, 1))
    assert "runs in parallel" in compiled.explain(W, xs, ys)
    ours, theirs = ys.copy(), ys.copy()
    got, want = leaves([compiled(W, xs, ours), ours]), leaves([f(W, xs, theirs), theirs])
    np.testing.assert_allclose(*(np.concatenate(x, axis=None) for x in (got, want)), 1e-9, 1e-11)


def test_a_loop_of_gradients_runs_in_blocks():
    assert BLOCKS in letrec.jit(slopes).explain(W, X, Y)
    hidden = np.tanh(X @ W.T)
    want = (2 * (hidden @ W - Y) @ W.T * (1 - hidden**2)) @ W
    np.testing.assert_allclose(letrec.jit(slopes)(W, X, Y), want, 1e-9, 1e-11)
