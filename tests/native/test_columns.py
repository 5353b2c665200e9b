"""Temporary matrices that lie by columns where their rows are short, beside NumPy."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import letrec
from letrec import pipeline
from letrec.native import compiler

rng = np.random.default_rng(0)


@pytest.fixture
def turned(monkeypatch):
    """How many nodes were free to turn their matrices, in each program."""
    counts, find = [], compiler.free_to_turn

    def noting(entry):
        counts.append(len(found := find(entry)))
        return found

    monkeypatch.setattr(compiler, "free_to_turn", noting)
    monkeypatch.setattr(pipeline, "_BUILT_IN", [])  # so that the cache is passed over
    return counts


def cross_entropy(w, b, x, labels):
    z = x @ w + b
    z = z - np.max(z, axis=1, keepdims=True)
    total = np.sum(np.log(np.sum(np.exp(z), axis=1)))
    for i in range(len(labels)):
        total -= z[i, labels[i]]
    return total


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_softmax_of_any_shape(dtype, turned):
    gradient, tolerance = (
        letrec.value_and_grad(cross_entropy, (0, 1, 2)),
        float(np.finfo(dtype).eps) * 500,
    )
    for rows, inner, classes in [(16, 9, 7), (301, 32, 5), (70, 200, 3), (9000, 6, 2), (40, 5, 1),
                                 (15, 9, 5), (40, 9, 8)]:  # fmt: skip
        shapes = (inner, classes), (classes,), (rows, inner)
        w, b, x = (rng.normal(size=shape).astype(dtype) / 2 for shape in shapes)
        labels, z = rng.integers(0, classes, rows), x.astype(float) @ w + b
        slopes = softmax(z, axis=1) - np.eye(classes)[labels]
        value, found = gradient(w, b, x, labels)
        expected = np.sum(logsumexp(z, axis=1) - z[np.arange(rows), labels])
        assert value == pytest.approx(expected, tolerance, tolerance)
        for got, want in zip(found, (x.T @ slopes, slopes.sum(0), slopes @ w.T), strict=True):
            np.testing.assert_allclose(got, want, atol=tolerance * rows**0.5)
    assert turned[0]


def test_a_matrix_that_is_seen_in_memory_stays_in_c_order(turned):
    def seen(x, centres):
        near = np.exp(-((x[:, None] - centres) ** 2))
        weights = near / np.sum(near, axis=1, keepdims=True)
        far = np.abs(x[:, None] + centres) ** 1.5
        return weights, (far / np.max(far, axis=1, keepdims=True)).reshape(-1)[3:]

    x, centres = rng.random(50), rng.random(5)
    for got, want in zip(letrec.jit(seen)(x, centres), seen(x, centres), strict=True):
        np.testing.assert_allclose(got, want, 1e-14)
        assert got.flags.c_contiguous
    assert turned == [0]
