"""Derivatives of loops that solve with one matrix, beside finite differences of CPython."""

import numpy as np
import pytest
import scipy.linalg

import letrec

RNG = np.random.default_rng(0)
BLOCKS = "run in blocks of items"


def point(count, size=9):
    return RNG.normal(size=(size, size)) / 3 + 3 * np.eye(size), RNG.normal(size=(count, size))


def gaussian(a, xs):
    return sum(x @ np.linalg.solve(a, x) + np.linalg.slogdet(a)[1] for x in xs)


def mapped(a, xs):
    def item(x):
        return np.sin(np.linalg.solve(a, np.outer(x, x[:3])))

    return np.sum(letrec.vmap(item)(xs) ** 3)


def mapped_by_hand(a, xs):
    return sum(np.sum(np.sin(np.linalg.solve(a, np.outer(x, x[:3]))) ** 3) for x in xs)


def whitened(a, xs):
    total = 0.0
    for x in xs:
        z = scipy.linalg.solve_triangular(np.linalg.cholesky(a @ a.T), x, lower=True)
        total = 0.99 * total + z @ np.tanh(z)
    return total


def moving_matrix(a, xs):
    a, total = a.copy(), 0.0
    for x in xs:
        z = np.linalg.solve(a, x)
        total += z @ z
        a[0, 1] += z[0] / 10
    return total


def own_matrices(a, xs):
    return sum(np.sum(np.linalg.solve(a + np.diag(x * x), a @ x) ** 2) for x in xs)


def with_gaps(a, xs):
    total = 0.0
    for x in xs:
        z = np.linalg.solve(a, np.sqrt(x + 2))
        size = np.sum(np.tanh(z))
        if np.all(x > -2):
            total += size
    return total


def slope(f, args, ways):
    ahead, behind = ([x + h * v for x, v in zip(args, ways, strict=True)] for h in (1e-6, -1e-6))
    return (f(*ahead) - f(*behind)) / 2e-6


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("f", "plain", "is_blocked"),
    [
        (gaussian, gaussian, True),
        pytest.param(mapped, mapped_by_hand, True, marks=pytest.mark.slow),
        (with_gaps, with_gaps, True),
        pytest.param(whitened, whitened, True, marks=pytest.mark.slow),
        pytest.param(moving_matrix, moving_matrix, False, marks=pytest.mark.slow),
        pytest.param(own_matrices, own_matrices, False, marks=pytest.mark.slow),
    ],
)
def test_gradients(f, plain, is_blocked):
    gradient = letrec.value_and_grad(f, (0, 1))
    for count, size in ((150, 9), (3, 9), (40, 20), (70, 3)):
        args, ways = point(count, size), point(count, size)
        value, found = gradient(*args)
        assert value == pytest.approx(plain(*args))
        along = sum(map(np.vdot, found, ways))
        assert along == pytest.approx(slope(plain, args, ways), rel=1e-5)
    assert (BLOCKS in gradient.explain(*args)) == is_blocked


@pytest.mark.slow
def test_second_derivatives():
    gradient, args, ways = letrec.grad(gaussian), point(90), point(90)
    found = letrec.jvp(gradient, args, ways)[1]
    np.testing.assert_allclose(found, slope(gradient, args, ways), rtol=1e-5, atol=1e-6)


def test_a_singular_matrix_raises_after_the_effects_ahead_of_it():
    def logged(a, xs, log):
        total = 0.0
        for x in xs:
            log[0] += 1
            total += x @ np.linalg.solve(a, x)
        return total

    (a, xs), log, gradient = point(90), [0], letrec.grad(logged)
    gradient(a, xs, log)
    with pytest.raises(np.linalg.LinAlgError):
        gradient(0 * a, xs, log)
    assert log == [91]
