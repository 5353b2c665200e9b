"""Long sums, in every layout, against sums in extended precision."""

import numpy as np
import pytest

import letrec

EXACT = np.longdouble


def layouts(shape, dtype):
    """Terms that are all nearly equal, which is where the errors of a plain sum add up."""
    a = np.random.default_rng(0).normal(0.1, 1e-9, shape).astype(dtype)
    yield a
    yield np.asfortranarray(a)
    yield np.repeat(a, 2, -1)[..., ::2]
    yield np.repeat(a.T, 2, -1)[..., ::-2].T
    yield np.ascontiguousarray(np.moveaxis(a, 0, -1)).transpose(2, 0, 1)


def error(got, exact):
    """In units of the last place."""
    return np.max(np.abs(got - exact) / np.abs(exact)) / np.finfo(got.dtype).eps


def exact_sum(a, axes):
    wide = np.ascontiguousarray(
        np.moveaxis(a, axes, range(-len(axes), 0)), np.result_type(a, EXACT)
    )
    return wide.sum(tuple(range(-len(axes), 0)))


SHAPES = [(30_000, 1, 3), (3, 20_000, 2), (2, 3, 20_000), (4000, 2, 19), (150, 150, 5)]


def sums(a):
    return a.sum(0), a.sum(1), a.sum(2), a.sum((0, 1)), a.sum((0, 2)), a.sum()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
def test_sums_do_not_lose_digits_with_length(dtype, target):
    compiled = letrec.jit(sums, target=target)
    for shape in SHAPES:
        for a in layouts(shape, dtype):
            for got, axes in zip(
                compiled(a), [(0,), (1,), (2,), (0, 1), (0, 2), (0, 1, 2)], strict=True
            ):
                assert error(got, exact_sum(a, axes)) < 4, (shape, a.strides, axes)


def test_sums_that_are_not_finite_stay_so():
    compiled = letrec.jit(lambda a: (a.sum(0), a.T.copy().sum(1), a[:, 0].sum()))
    a = np.ones((1000, 9))
    a[500, :4], a[900, 3], a[:, 4] = (np.inf, -np.inf, np.nan, np.inf), -np.inf, 1e306
    with np.errstate(all="ignore"):
        np.testing.assert_equal(compiled(a), (a.sum(0), a.sum(0), np.inf))


def broadcast_loss(parts, x):
    first, last, single, scalar = parts
    return np.sum(x * first) + np.sum(np.exp(0 * last) * last * x) + np.sum(x * single * scalar)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gradients_of_broadcast_operands(dtype, target):
    gradient = letrec.jit(letrec.grad(broadcast_loss), target=target)
    for shape in SHAPES:
        extents = (shape[0], 1, 1), shape[2], (1, 1)
        parts = *(np.ones(each, dtype) for each in extents), dtype(1)
        for x in layouts(shape, dtype):
            summed = (1, 2), (0, 1), (0, 1, 2), (0, 1, 2)
            for got, axes in zip(gradient(parts, x), summed, strict=True):
                assert error(got.ravel(), exact_sum(x, axes)) < 4, (shape, x.strides, axes)


@pytest.mark.parametrize("shape", [(2,), (2, 3)])
def test_gradient_of_a_table_that_is_picked_from_often(shape):
    step = letrec.value_and_grad(lambda table, picks: table[picks].mean())
    table = np.random.default_rng(0).random(shape, np.float32)
    for count in 10, 300_000:
        picks = np.arange(count) % 2
        value, gradient = step(table, picks)
        assert value.dtype == gradient.dtype == np.float32
        assert error(value, table.mean(dtype=EXACT)) < 4
        assert error(gradient, 1 / table.size) < 4


def test_long_products():
    compiled = letrec.jit(lambda a, v: (v @ a, a.T @ v, a.T @ a, v @ v))
    for shape in (300_000, 1, 3), (100_000, 1, 20):
        for a in layouts(shape, np.float32):
            a, v = a[:, 0], np.ones(len(a), np.float32)
            wide, ones = a.astype(float), v.astype(float)
            exact = ones @ wide, ones @ wide, wide.T @ wide, ones @ ones
            for got, want in zip(compiled(a, v), exact, strict=True):
                assert error(got, want) < 200, (shape, a.strides)
