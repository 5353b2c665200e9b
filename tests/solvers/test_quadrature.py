"""`quad` and its kin, against closed forms and SciPy."""

import math
import warnings

import numpy as np
import pytest
from scipy import integrate
from scipy.integrate import IntegrationWarning, quad
from scipy.special import digamma, gamma, polygamma
from support import agrees, refusal

import letrec

INF = np.inf


def integrand(x, p, case):
    if case == 0:
        return np.exp(-p * x * x)
    if case == 1:
        return x ** (p - 1) * np.exp(-x)
    if case == 2:
        return p * math.sin(40 * x) ** 2
    if case == 3:
        return 1.0 if x < 0.3 else 3.0
    if case == 4:
        return 1 / math.sqrt(p - x)
    if case == 5:
        return abs(x - p)
    if case == 6:
        return (1 + x) ** -p
    if case == 7:
        return p * math.log(x) * math.log(1 - x)
    if case == 9:
        return 1.0 if x < p else 3.0
    return p / x


def area(p, case, a, b, moves):
    return quad(integrand, a, b + moves * p, args=(p, case))[0]


def derivatives(p, *rest):
    return letrec.jvp(letrec.value_and_grad(lambda p: area(p, *rest)), (p,), (1.0,))


ROOT_PI, WAVE, G = math.sqrt(math.pi), 5 - math.sin(800) / 160, gamma(0.4)
CLOSED_FORMS = {
    "the whole line": ((1.0, 0, -INF, INF, 0), ROOT_PI * np.array([1, -0.5, 0.75])),
    "backwards": ((1.0, 0, 0.0, -INF, 0), ROOT_PI * np.array([-0.5, 0.25, -0.375])),
    "no width": ((1.0, 0, 1.0, 0.0, 1), np.array([0, 1, -4]) / math.e),
    "a singular power": (
        (0.4, 1, 0.0, INF, 0),
        G * np.array([1, digamma(0.4), digamma(0.4) ** 2 + polygamma(1, 0.4)]),
    ),
    "a value of zero": ((0.0, 2, 0.0, 10.0, 0), [0, WAVE, 0]),
    "a jump and a moving limit": ((1.0, 3, 0.0, 0.0, 1), [2.4, 3, 0]),
    "a singularity at a moving limit": ((1.0, 4, 0.0, 0.0, 1), [2, 1, -0.5]),
    "a slow tail": ((1.5, 6, 0.0, INF, 0), [2, -4, 16]),
    "logarithms": ((1.0, 7, 0.0, 1.0, 0), [2 - math.pi**2 / 6] * 2 + [0]),
}


@pytest.mark.slow
def test_integrals_and_their_derivatives_have_their_closed_forms():
    compiled = letrec.jit(derivatives)
    for name, (args, want) in CLOSED_FORMS.items():
        (value, slope), (same, bend) = compiled(*args)
        assert value == pytest.approx(want[0], rel=2e-8, abs=2e-8), name
        assert [slope, same, bend] == pytest.approx([want[1], *want[1:]], 1e-5, 1e-7), name
    assert compiled(0.3, 5, 0.0, 1.0, 0)[0] == pytest.approx((0.29, -0.4), rel=1e-7)
    for place in 0.3, 0.5:
        with pytest.raises(RuntimeError, match="a jump that moves"):
            compiled(place, 9, 0.0, 1.0, 0)
    with pytest.raises(RuntimeError, match="the integral: it failed"), warnings.catch_warnings():
        warnings.simplefilter("ignore", IntegrationWarning)
        compiled(1.0, 8, 0.0, 1.0, 0)


@pytest.mark.slow
def test_an_integral_that_diverges_warns():
    with pytest.warns(IntegrationWarning):
        letrec.jit(area, target="interpret")(1.0, 8, 0.0, 1.0, 0)


@pytest.mark.slow
def test_break_points_vectors_and_regions():
    def total(p):
        step = quad(lambda x: x if x < p else 2.0, 0, 1, points=[p])[0]
        both = integrate.quad_vec(lambda x: np.array([x**p, np.sin(p * x)]), 0, 2)[0]
        return (
            step
            + both.sum()
            + integrate.dblquad(lambda y, x: np.exp(p * x * y), 0, 1, 0, lambda x: p * x)[0]
        )

    value, slope = letrec.value_and_grad(total)(0.4)
    assert value == pytest.approx(total(0.4), rel=1e-8)
    assert slope == pytest.approx((total(0.4001) - total(0.3999)) / 2e-4, rel=1e-6)


def test_rules_on_samples():
    def rules(y, x):
        return (
            integrate.simpson(y, x, axis=0),
            integrate.simpson(y.T, dx=0.5),
            integrate.cumulative_trapezoid(y, x, axis=0, initial=0),
            integrate.trapezoid(y[:, 0], x),
            integrate.fixed_quad(np.exp, 0, x[1]),
        )

    rng = np.random.default_rng(0)
    calls = [(rng.normal(size=(n, 2)), np.sort(rng.random(n))) for n in (2, 3, 6, 7)]
    agrees(rules, "interpret", *calls)


def test_an_argument_that_is_not_implemented_is_refused_by_name():
    assert "'weight'" in refusal(lambda b: quad(np.cos, 0, b, weight="sin", wvar=1), 1.0)
