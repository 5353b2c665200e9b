"""`vmap` beside the loop that it stands for."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

import letrec
from letrec import CompileError, grad, vmap

X, A = np.array([0.5, 2.0, 7.0]), np.arange(6.0).reshape(2, 3)


def halved(x, limit):
    count = 0
    while x > limit:
        x, count = x / 2, count + 1
    return count, max(0, x - 0.6), x > 0.9


def test_scalars_stack_as_in_the_loop(compiled):
    mapped = compiled(vmap(halved, (0, None)))
    for x in (X, np.random.default_rng(0).uniform(0, 50, 37)):
        for place, got in enumerate(mapped(x, 1.0)):
            want = [halved(v, 1.0)[place] for v in x]
            np.testing.assert_array_equal(got, np.array(want), strict=True)
    assert [part.shape for part in mapped(X[:0], 1.0)] == [(0,)] * 3


@dataclass
class Pair:
    rows: Any
    scale: Any


def test_structures_of_axes(interpreted):
    def f(p, q, shift):
        return {"y": p.rows * p.scale + q["b"][0] + shift, "more": [np.arange(2), X], "s": p.scale}

    in_axes, out_axes = (Pair(-1, None), {"b": [0, None]}), {"s": None, "y": 1, "more": 0}
    got = vmap(interpreted(f), in_axes, out_axes)(Pair(A, 2.0), {"b": [X, X]}, shift=X)
    assert (got["y"].tolist(), got["s"]) == ((2 * A + 2 * X).tolist(), 2)
    for part, item in zip(got["more"], (np.arange(2), X), strict=True):
        np.testing.assert_array_equal(part, np.stack([item] * 3), strict=True)


def test_nested_in_compiled_code_and_under_derivatives(interpreted):
    def f(x):
        slopes = vmap(grad(lambda a, p: math.sin(a) * p["b"]), in_axes=(0, {"b": None}))
        return vmap(slopes, (None, 0))(x, {"b": x}).sum()

    want = np.cos(X).sum() - np.sin(X) * X.sum()
    np.testing.assert_allclose(interpreted(grad(f))(X), want)


def test_effects_keep_their_order_until_an_item_fails(interpreted):
    def f(row, log):
        log.append(row[0])
        row *= 2
        return math.log(2.0 - row[0])

    rows, log = A.T.copy(), []
    with pytest.raises(ValueError, match=r"domain|positive"):
        vmap(interpreted(f), (0, None))(rows, log)
    assert (log, rows.tolist()) == ([0, 1], [[0, 6], [2, 8], [2, 5]])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("f", "axes", "y", "error", "message"),
    [
        (lambda x, y: x * y, (0,), A, ValueError, "`x` is 3 and that of `y` is 2"),
        (lambda x, y: x * y, (0,), 2.0, CompileError, "axis 0 of `y`"),
        (lambda x, y: x * y, ((0,),), X, CompileError, "each of the 2 positional"),
        (lambda x, y: x, ((0, {"a": 0}),), {"b": X}, CompileError, "structure of `y`"),
        (lambda x, y: x, (None,), X, ValueError, "an array to map over"),
        (lambda x, y: x, (0, None), X, ValueError, "one value"),
        (lambda x, y: x, (0, 1), X, CompileError, "`out_axes` is 1"),
        (lambda x, y: np.ones(int(x)), (0,), X, ValueError, r"shapes \(0,\) and \(2,\)"),
        (lambda x, y: [x] * int(x), (0,), X, ValueError, "different lengths"),
        (lambda x, y: np.arange(3) if x < 1 else X, (0,), X, TypeError, "float64 after int64"),
        (lambda x, y: None if x < 1 else x, (0,), X, ValueError, "one structure"),
        (lambda x, y: None if x > 1 else x, (0,), X, ValueError, "one structure"),
        (lambda x, y: str(x), (0,), X, CompileError, "cannot stack a str"),
    ],
)
def test_refusals(interpreted, f, axes, y, error, message):
    with pytest.raises(error, match=message):
        letrec.vmap(interpreted(f), *axes)(X, y)
