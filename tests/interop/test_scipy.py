"""Derivatives handed straight to SciPy's optimisers and solvers, and `ravel`."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import integrate, optimize
from support import assert_same

import letrec


def rosenbrock(x):
    return sum(100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2 for i in range(len(x) - 1))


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


def test_ravel_and_its_inverse_are_the_same_in_compiled_code(target):
    def shifted(value, by):
        flat, unravel = letrec.ravel(value)
        return flat, unravel(flat + by)

    def build(a, b, c, d, e, f):
        return {"z": [np.float32([[a], [b]]).T, np.float32([[c]])], "a": (d, 7, complex(e, f))}

    for function in (shifted, letrec.jit(shifted, target=target)):
        got = function(build(1, 2, 3, 4.0, 5, 6), 10 * np.arange(6))
        assert_same(got, (np.arange(1.0, 7), build(1, 12, 23, 34.0, 45, 56)))


def test_the_inverse_shares_nothing_checks_its_argument_and_pickles():
    flat, unravel = letrec.ravel(value := [np.ones(2)])
    value.append(np.ones(3))
    assert not np.shares_memory(flat, value[0])
    assert not np.shares_memory(flat, unravel(flat)[0])
    assert_same(pickle.loads(pickle.dumps(unravel))([1, 2]), [np.array([1.0, 2.0])])
    for wrong in (np.ones(3), np.ones((1, 2))):
        with pytest.raises(ValueError, match="a vector of 2 floats is needed, not shape"):
            unravel(wrong)
