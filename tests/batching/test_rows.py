"""Rows of a whole number of vectors are gathered and added up by a loop of their own."""

import numpy as np

import letrec


def test_rows_of_any_width():
    def energy(w, vectors):
        return sum(np.sum(np.tanh(w @ np.tanh(w @ v))) for v in vectors)

    rng, gradient = np.random.default_rng(0), letrec.grad(energy, 1)
    for width in (12, 16, 24, 32, 40):
        w, vectors = rng.normal(size=(width, width)) / 4, list(rng.normal(size=(90, width)))
        inner = np.tanh(vectors @ w.T)
        expected = ((1 - np.tanh(inner @ w.T) ** 2) @ w * (1 - inner**2)) @ w
        np.testing.assert_allclose(gradient(w, vectors), expected, atol=1e-13)
    assert "array.gather" in gradient.ir(w, vectors, stage="batch")
