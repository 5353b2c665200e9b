"""Derivatives handed straight to SciPy's optimisers and solvers."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import integrate, optimize

import letrec


def rosenbrock(x):
    return sum(100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2 for i in range(len(x) - 1))


@pytest.mark.slow
def test_minimize_takes_the_steps_that_it_takes_with_scipys_own_derivatives():
    start, f = np.array([1.3, 0.7, 0.8]), letrec.value_and_grad(rosenbrock)
    for options, hessians in [
        ({"method": "L-BFGS-B"}, (None, None)),
        (
            {"method": "trust-constr", "constraints": optimize.LinearConstraint([1, 1, 1], ub=2)},
            (letrec.hessian(rosenbrock), optimize.rosen_hess),
        ),
    ]:
        got = optimize.minimize(f, start, jac=True, hess=hessians[0], **options)
        want = optimize.minimize(
            optimize.rosen, start, jac=optimize.rosen_der, hess=hessians[1], **options
        )
        assert (got.success, got.nit) == (True, want.nit)
        np.testing.assert_allclose(got.x, want.x, 1e-8)


def test_solve_ivp_on_a_stiff_system():
    def rates(t, y, fast):
        return np.array([-fast * y[0], fast * y[0] - y[1]])

    jacobian = letrec.jacfwd(rates, argnums=1)
    assert jacobian(0.0, np.ones(2), 1e4).tolist() == [[-1e4, 0], [1e4, -1]]
    solution = integrate.solve_ivp(
        letrec.jit(rates), (0, 1), [1.0, 0.0], "BDF", jac=jacobian, args=(1e4,), rtol=1e-6
    )
    assert solution.njev > 0
    assert solution.y[1, -1] == pytest.approx(np.exp(-1) / (1 - 1e-4), 1e-4)


@dataclass
class Decay:
    name: str
    rate: float
    terms: dict


def curve(decay, t):
    return decay.terms["scale"][0] * np.exp(-decay.rate * t) + decay.terms["floor"]


def test_least_squares_on_structured_parameters():
    truth, t = Decay("a", 1.5, {"scale": np.array([2.0]), "floor": 0.3}), np.linspace(0, 3, 20)
    start, unravel = letrec.ravel(Decay("a", 1.0, {"scale": np.ones(1), "floor": 0.0}))

    def residuals(x, observed):
        return curve(unravel(x), t) - observed

    fit = optimize.least_squares(
        letrec.jit(residuals), start, letrec.jacrev(residuals), args=(curve(truth, t),), gtol=1e-14
    )
    np.testing.assert_allclose(fit.x, [1.5, 2.0, 0.3])
    np.testing.assert_allclose(curve(unravel(fit.x), t), curve(truth, t))
