"""`vmap` in blocks of items, beside the loop in CPython and beside finite differences."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import letrec
from letrec import grad, vmap

RNG = np.random.default_rng(0)
W, X = RNG.normal(size=(12, 12)) / 3, RNG.normal(size=(23, 12))
LABELS = RNG.integers(-12, 12, 23)


@dataclass
class Fork:
    left: "Fork | None"
    right: "Fork | None"


TREE = Fork(Fork(None, Fork(None, None)), None)


def layers(w, x, k):
    kept = []
    for matrix in (w, w.T, w @ w):
        x = np.tanh(matrix @ x + np.exp(w[0]))
        kept.append((x, x.max()))
    return kept[0][0] - kept[-1][1], x[k]


def matrices(w, x, k):
    m = x.reshape(1, -1) * x[:, None]
    return w @ m @ w, (m @ m.T)[::2], x @ x, m[k] @ w[:, k]


def written_in_place(w, x, k):
    out = np.zeros((3, 12))
    out[1] = w[1]
    out[k % 3] += w @ x
    out[0, k] = 7
    out[2, 1:] = out[2, :-1]
    return out


def branching(w, x, k):
    h, steps = w @ x, 0
    while abs(k) > 1:
        k, steps = k // 2, steps + 1
    h = np.sin(h) if h[0] > 0 else w @ h
    return w @ h * steps, max(0, x[0])


def unions(w, x, k):
    h, total = None, 0
    for step in range(len(w) // 4):
        h = x if h is None else np.tanh(w @ h)
        total += h[step]
    return h * total


def recursive(w, x, k):
    def walk(tree, h):
        return h if tree is None else np.tanh(w @ walk(tree.left, h) - walk(tree.right, h * 2))

    return walk(TREE, x)


def solves(w, x, k):
    a = np.kron(np.eye(2), w) + 3 * np.eye(24)
    own = np.linalg.solve(w + np.diag(5 + x * x), x)
    return (
        np.linalg.solve(a, np.tile(x, 2)),
        np.linalg.solve(w, np.outer(x, own)),
        *np.linalg.slogdet(w + x),
    )


def transforms(w, x, k):
    return np.fft.rfft(w @ x) * 1j, math.exp(x[0]) + k * k


def nested(w, x, k):
    return vmap(lambda row: np.tanh(w @ row) @ np.tanh(w @ x))(w), vmap(np.outer, (0, None))(w, x)


def inner_products(w, x, k):
    pairs = vmap(lambda row: (row @ x, row @ (x / (k + 20)), row @ row))(w)
    weighted = np.sum(w * (x * np.exp(w[0])), axis=1), np.sum(np.cos(w) * k * x, axis=-1)
    spread = np.sum(w[:, :1] * x, axis=1), np.sum(w * x[:1], axis=1), np.sum(w[:1] * x, axis=1)
    return pairs, weighted, spread, np.sum(w * x, axis=0), np.sum(w * x[0], axis=1)


def nested_unions(w, x, k):
    def inner(row):
        h = None
        for step in range(len(w) // 4):
            h = np.tanh(w @ x) * row if h is None else np.tanh(w @ h + step)
        return row if h is None else h

    return vmap(inner)(w)


def per_example(w, x, k):
    def loss(p):
        h = x
        for matrix, bias in p:
            h = np.tanh(matrix @ h + bias)
        return h[k] ** 2

    return grad(loss)([(w, w[0]), (w.T, w[1])]), grad(lambda w: np.sum(np.sin(w @ x)))(w)


def hinge(w, x, k):
    def loss(w):
        score = np.tanh(w @ x) @ x
        return math.sin(score) ** 2 if score > 0 else math.exp(score)

    return grad(loss)(w)


def recurrent(w, x, k):
    def loss(w):
        h = x
        for step in range(len(w) // 4):
            h = np.tanh(w @ h + w @ (x * step))
        return h @ h

    return letrec.value_and_grad(loss)(w)


def early(w, x, k):
    h = w @ x
    if h[0] > 0:
        return h
    z = np.concatenate([x, np.tanh(w @ h)])
    return x if k == 3 else w @ z[k % 12 : k % 12 + 12]


def leaves(value):
    if isinstance(value, tuple | list):
        return [leaf for part in value for leaf in leaves(part)]
    return [value]


def loop(f, w, x, k):
    results = [leaves(f(w, row, int(label))) for row, label in zip(x, k, strict=True)]
    return [np.array(column) for column in zip(*results, strict=True)]


def interpreted(f):
    return letrec.jit(f, target="interpret")


def slow(f):
    return pytest.param(f, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    "f",
    [
        *(layers, written_in_place, branching, recursive),
        *map(slow, (matrices, unions, solves, transforms, nested, per_example, hinge)),
        *map(slow, (recurrent, early, inner_products, nested_unions)),
    ],
)
def test_blocks_give_what_the_loop_does(f):
    mapped = vmap(f, (None, 0, 0))
    assert "run in blocks" in mapped.explain(W, X, LABELS)
    for rows in (slice(None), slice(1), slice(4), slice(None, None, -2)):
        got, want = mapped(W, X[rows], LABELS[rows]), loop(f, W, X[rows], LABELS[rows])
        for ours, theirs in zip(leaves(got), want, strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-9, 1e-12, strict=True)


def test_the_first_item_to_fail_raises():
    def f(w, x, k):
        count = 0
        while k != 0:  # for ever, if it is odd
            k, count = k - 2, count + 1
        h = w @ x
        return h[count] + math.sqrt(h @ h - x[0])

    mapped, labels, x = vmap(f, (None, 0, 0)), np.zeros(23, int), X * 0
    assert "run in blocks" in mapped.explain(W, x, labels)
    x[9, 0], labels[11:13] = 1e-3, (24, 1)
    with pytest.raises(ValueError, match=r"domain|nonnegative"):
        mapped(W, x, labels)
    with pytest.raises(IndexError):
        mapped(W, x * 0, labels)
    with pytest.raises(ValueError, match="12"):
        mapped(W[:, 1:], x, labels)


@pytest.mark.slow
def test_jacobians_whose_directions_are_in_vector_registers():
    args = X[:, :3].copy(), (W[:, :3].copy(), W, W[:3].copy())
    mapped = vmap(letrec.jacrev(lambda x, p: p[2] @ np.tanh(p[1] @ np.tanh(p[0] @ x))), (0, None))
    first = np.tanh(args[0] @ W[:, :3].T)
    slopes = 1 - np.tanh(first @ W.T) ** 2, 1 - first**2
    want = np.einsum("ah,nh,hk,nk,kb->nab", W[:3], slopes[0], W, slopes[1], W[:, :3])
    np.testing.assert_allclose(mapped(*args), want, 1e-9, 1e-12)
    assert "run in blocks" in mapped.explain(*args)


@pytest.mark.slow
def test_jacobians_of_much_scalar_work_keep_their_registers():
    def f(x, w):
        h = np.tanh(w @ x)
        for i in range(1, len(h)):
            h[i] = math.sin(h[i] * h[i - 1])
        return h

    got = vmap(letrec.jacfwd(f), (0, None))(X, W)
    want = [[(f(x + e, W) - f(x - e, W)) / 2e-6 for e in np.eye(12) * 1e-6] for x in X]
    np.testing.assert_allclose(got, np.swapaxes(want, 1, 2), 1e-5, 1e-8)


def changed_after_a_branch(w, x):
    h = w @ x
    chosen = h if x[0] > 0 else h * 2
    h += 1
    return chosen


@pytest.mark.parametrize(
    ("f", "reason"),
    [
        (lambda w, x: np.multiply(w @ x, 2, out=x), "writes to what the items share"),
        (lambda w, x: np.add(w[0], w @ x / 9, out=w[0]), "writes to what the items share"),
        (changed_after_a_branch, "arrays that change"),
        (lambda w, x: np.sum(w @ x) * np.ones(int(abs(x[0]) * 9)).sum(), "shape of an array"),
    ],
)
def test_what_blocks_cannot_do_runs_item_by_item(f, reason):
    ours, theirs, mapped = (
        (W.copy(), X.copy()),
        (W.copy(), X.copy()),
        vmap(interpreted(f), (None, 0)),
    )
    assert reason in mapped.explain(*ours)
    want = [np.array(f(theirs[0], row)) for row in theirs[1]]
    for got, expected in zip([mapped(*ours), *ours], [want, *theirs], strict=True):
        np.testing.assert_allclose(got, expected)


@pytest.mark.slow
def test_threads_share_the_blocks_and_the_first_item_to_fail_still_raises():
    def f(w, x, k):
        return np.tanh(w @ x)[k] * np.tanh(x @ w)

    mapped, x, labels = vmap(f, (None, 0, 0)), np.tile(X, (900, 1)), np.tile(LABELS, 900)
    assert "runs in parallel" in mapped.explain(W, x, labels)
    np.testing.assert_allclose(mapped(W, x, labels), np.tile(*loop(f, W, X, LABELS), (900, 1)))
    labels[[9000, 20000]] = 77, 99
    with pytest.raises(IndexError, match="77"):
        mapped(W, x, labels)


def slope_inside(w, x, k):
    return grad(lambda x: np.tanh(w @ x) @ x)(x)


@pytest.mark.parametrize("f", [layers, *map(slow, (slope_inside, early, recursive))])
def test_blocks_have_derivatives(f):
    def total(w, x):
        found = vmap(f, (None, 0, 0))(w, x, LABELS[:7])
        return np.sum(np.sin(found[0] if isinstance(found, tuple) else found))

    assert "run in blocks" in grad(total).explain(W, X[:7])
    letrec.check_grads(interpreted(total), (W, X[:7]))
