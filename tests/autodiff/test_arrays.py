"""Gradients of array code."""

import numpy as np
import pytest

import letrec

RANDOM = np.random.default_rng(0)
MATRIX, SQUARE, VECTOR = (
    RANDOM.normal(size=(3, 4)),
    RANDOM.normal(size=(4, 4)),
    RANDOM.normal(size=4),
)


def test_broadcasting(check):
    def f(p):
        matrix, row, column, scale = p
        return np.sum(np.tanh(matrix * row + column) / (2 + scale * scale))

    check(f, (MATRIX, VECTOR, MATRIX[:, :1].copy(), 0.7))


def test_extent_of_one_known_only_at_run_time(check):
    check(lambda p: np.sum(np.sin(p[0] * p[1])), (VECTOR, np.array([0.3])))


def test_reductions_along_axes(check):
    def f(a):
        shifted = a - np.max(np.sin(a), axis=1, keepdims=True)
        return np.sum(np.log(np.sum(np.exp(shifted), axis=0))) + np.min(a) * np.mean(a)

    check(f, MATRIX)


def test_products(check):
    def f(p):
        a, b, v = p
        return np.sum(np.tanh(a @ b @ b.T) @ v) + v @ b @ v

    check(f, (MATRIX, SQUARE, VECTOR))


def test_overlapping_views(check):
    check(lambda x: np.sum(x[1:] * x[:-1] ** 2) + np.sum(x * x[::-1]), np.linspace(-1, 2, 21))


def test_gather_with_repeated_indices(check):
    check(lambda x, picks: np.sum(x[picks] ** 3), VECTOR, np.array([0, 2, 2, 3, 0]))


def test_concatenate_and_array(check):
    def f(x):
        joined = np.concatenate([x, np.array([x[0] * x[1], 2.0]), x * x])
        return np.sum(np.sin(joined) * joined[::-1])

    check(f, VECTOR)


def test_variable_that_holds_data_and_then_activations(check):
    def f(weights, data):
        x = data
        for w in weights:
            x = np.tanh(x @ w)
        return np.sum(x * x)

    check(f, [SQUARE, SQUARE.T * 0.5], MATRIX)


@pytest.mark.parametrize("a", [MATRIX, MATRIX.T, SQUARE[::2, 1:]], ids=["C", "F", "strided"])
def test_reshape_whatever_the_strides(check, a):
    check(lambda a: np.sum(a.reshape(-1)[1:] * a.T.reshape(-1)[:-1] ** 2), a)


def test_float32_stays_float32(compiled):
    def f(x, scale):
        return np.sum(x * x * scale) + float(x[0]) * scale

    x = np.array([1, 2], np.float32)
    by_x, by_scale = compiled(letrec.grad(f, argnums=(0, 1)))(x, 3.0)
    assert by_x.dtype == np.float32
    assert (by_x.tolist(), by_scale) == ([9, 12], 6)


def test_the_gradient_of_a_float32_scalar_does_not_drift_over_a_long_loop():
    def f(w, x):
        total = 0.0
        for i in range(len(x)):
            total += float(w * x[i])
        return total

    x = np.full(3_000_000, 0.1, np.float32)
    slope = letrec.grad(f)(np.float32(1), x)
    assert slope.dtype == np.float32 and slope == pytest.approx(x.sum(dtype=float), rel=1e-6)


def test_empty_array(compiled):
    assert compiled(letrec.grad(lambda x: np.sum(x * x)))(np.zeros((0, 3))).shape == (0, 3)


def test_stencils_that_read_one_array_at_several_shifts(check):
    def f(u):
        for _ in range(2):
            u = u.copy()
            u[1:-1, 1:-1] += u[2:, 1:-1] * u[1:-1, 2:] - np.sin(u[1:-1, :-2]) * u[0, 1:-1]
        row = u[1]
        return np.sum(u[:, 1:] * u[:, :-1] * u[:, 2:3]) + np.sum(
            np.ones((2, 1)) * row[1:] * row[:-1]
        )

    check(f, np.random.default_rng(0).normal(size=(4, 13)))


def test_a_new_array_beside_a_slice_of_itself(check):
    def f(x):
        y = np.sin(x)
        return np.sum(y * y[1:2])

    check(f, np.linspace(-1, 2, 20))
