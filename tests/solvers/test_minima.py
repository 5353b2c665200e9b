"""Minima and least squares, against SciPy and closed forms."""

import numpy as np
import pytest
from scipy import optimize
from support import refusal

import letrec

TIMES = np.linspace(0, 2, 12)
DATA = 2 * np.exp(-1.5 * TIMES) + 0.05 * np.cos(40 * TIMES)


def interpreted(function):
    return letrec.jit(function, target="interpret")


def valley(x, a):
    return (a - x[0]) ** 2 + 10 * (x[1] - x[0] ** 2) ** 2


@pytest.mark.slow
def test_a_minimum_moves_with_its_function_and_with_a_bound_that_holds_it():
    def answer(p):
        found = optimize.minimize(
            valley, [-1, 1], (p[0],), bounds=[(None, p[1]), (-5, 9)], tol=1e-12
        )
        return found.x[1] + 3 * found.fun

    compiled = letrec.value_and_grad(interpreted(answer))
    for p, value, slope in [([1.5, 4], 2.25, [3, 0]), ([1.5, 0.5], 3.25, [6, -5])]:
        got = compiled(np.array(p))
        assert (got[0], *got[1]) == pytest.approx((value, *slope), abs=1e-6)


@pytest.mark.slow
def test_second_derivatives_of_a_minimum_on_a_line():
    def least(p):
        return optimize.minimize_scalar(lambda x: np.exp(x) - p * x).fun

    both = interpreted(lambda p: letrec.jvp(letrec.value_and_grad(least), (p,), (1.0,)))
    (value, slope), (_, bend) = both(3.0)
    assert (value, slope, bend) == pytest.approx((3 - 3 * np.log(3), -np.log(3), -1 / 3), rel=1e-7)


@pytest.mark.slow
def test_the_simplex_takes_scipys_steps_and_a_kink_has_no_derivative():
    def search(p):
        found = optimize.minimize(
            lambda x: valley(x, 1.0) + 5 * abs(x[0] - p), [0, 1], method="Nelder-Mead"
        )
        return found.x[0], found.nfev

    assert interpreted(search)(0.5) == pytest.approx(search(0.5), rel=1e-12)
    with pytest.raises(RuntimeError, match="as at a kink"):
        letrec.grad(interpreted(search), has_aux=True)(0.5)


def decay(t, height, rate):
    return height * np.exp(-rate * t)


@pytest.mark.slow
def test_a_fit_moves_with_its_data_and_its_covariance_has_no_derivative():
    def fit(y, weight):
        best, covariance = optimize.curve_fit(decay, TIMES, y, ftol=1e-14, xtol=1e-14)
        return best[1] + weight * covariance[0, 1], covariance

    compiled, step = letrec.value_and_grad(interpreted(fit), has_aux=True), 1e-4 * np.sin(9 * TIMES)
    (value, covariance), slope = compiled(DATA, 0.0)
    assert value == pytest.approx(fit(DATA, 0)[0], rel=1e-7)
    np.testing.assert_allclose(covariance, fit(DATA, 0)[1], 1e-5)
    assert 2 * slope @ step == pytest.approx(
        fit(DATA + step, 0)[0] - fit(DATA - step, 0)[0], rel=1e-3
    )
    with pytest.raises(RuntimeError, match="the covariance"):
        compiled(DATA, 1.0)


@pytest.mark.slow
def test_robust_least_squares_within_bounds():
    def fit(most):
        found = optimize.least_squares(
            lambda x: decay(TIMES, *x) - DATA,
            [1, 0.5],
            bounds=(0, [5, most]),
            loss="cauchy",
            f_scale=0.1,
        )
        return found.x[0], found.cost, found.active_mask[1]

    compiled = interpreted(fit)
    for most in 1.0, 9.0:
        assert compiled(most) == pytest.approx(fit(most), rel=1e-4)


def test_an_argument_that_is_not_implemented_is_refused_by_name():
    assert "'constraints'" in refusal(lambda x: optimize.minimize(sum, x, constraints=[]), DATA)
    assert "'Powell'" in refusal(lambda x: optimize.minimize(sum, x, method="Powell"), DATA)
