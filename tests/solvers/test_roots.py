"""Roots, against SciPy and closed forms."""

import numpy as np
import pytest
from scipy import optimize
from support import agrees, refusal

import letrec


def cube_root(p):
    return optimize.brentq(lambda x: x**3 - p, 0, 5)


@pytest.mark.slow
def test_a_root_has_derivatives_of_every_order_by_what_the_function_captures(target):
    def derivatives(p):
        return letrec.jvp(letrec.value_and_grad(letrec.grad(cube_root)), (p,), (1.0,))

    (first, second), (_, third) = letrec.jit(derivatives, target=target)(8.0)
    assert (first, second, third) == pytest.approx((1 / 12, -1 / 144, 5 / 3456), rel=1e-10)


def test_a_search_in_a_bracket_finds_scipys_root_and_fails_as_it_does():
    def search(a, b, maxiter):
        root, found = optimize.brentq(np.sin, a, b, maxiter=maxiter, full_output=True)
        return root, found.function_calls, found.flag

    agrees(search, "interpret", (1, 11, 100), (-2, 20, 100), (1, 2, 100), (1, 11, 2), (0, 1, 9))


def test_a_failure_or_a_jump_has_no_derivative_unless_the_root_is_left_unused():
    def root(p, jump, maxiter, checks):
        found = optimize.root_scalar(
            lambda x: x**3 - p + jump * (x > 1.5), bracket=(0, 5), maxiter=maxiter
        )
        return p if checks and not found.converged else found.root

    slope = letrec.grad(letrec.jit(root, target="interpret"))
    assert slope(8.0, 0.0, 2, 1) == 1
    with pytest.raises(RuntimeError, match="cannot differentiate the root: it failed"):
        slope(8.0, 0.0, 2, 0)
    with pytest.raises(RuntimeError, match="as at a kink or a jump"):
        slope(8.0, 20.0, 100, 0)


@pytest.mark.slow
def test_a_callback_in_the_function_does_not_upset_the_journal_of_a_replay():
    def total(p):
        root = optimize.bisect(
            lambda x: x * letrec.callback(abs, -2.0, result_like=0.0) - p[0], 0, 9
        )
        return np.array([root * letrec.callback(abs, -7.0, result_like=0.0), p[1]])

    jacobian = letrec.jacfwd(letrec.jit(total, target="interpret"))(np.ones(2))
    np.testing.assert_allclose(jacobian, np.diag([3.5, 1]))


@pytest.mark.slow
def test_searches_from_a_guess():
    def roots(p):
        secant = optimize.newton(lambda x, q: x * x - q, 1.0, args=(p,))
        each = optimize.newton(lambda x: x * x - p * np.array([1, 4]), np.ones(2), lambda x: 2 * x)
        return secant + each.sum() + optimize.fixed_point(lambda x: (x + p / x) / 2, 1.0)

    assert letrec.value_and_grad(letrec.jit(roots, target="interpret"))(4.0) == pytest.approx(
        (10, 1.25)
    )


def equations(x, p):
    return [x[0] ** 2 + x[1] ** 2 - p[0], x[0] * np.exp(x[1]) - p[1]]


@pytest.mark.slow
def test_a_system_of_equations():
    def solution(p):
        found = optimize.root(equations, [1, 1], args=(p,))
        return found.x @ np.array([1.0, 2.0]), found

    compiled = letrec.value_and_grad(letrec.jit(solution, target="interpret"), has_aux=True)
    p = np.array([4.0, 3.0])
    (_, found), slope = compiled(p)
    x, y = optimize.fsolve(equations, [1, 1], (p,))
    assert isinstance(found, optimize.OptimizeResult) and found.success
    np.testing.assert_allclose(found.x, [x, y], 1e-9)
    np.testing.assert_allclose(slope @ [[2 * x, 2 * y], [np.exp(y), x * np.exp(y)]], [1, 2], 1e-8)
    with pytest.raises(RuntimeError, match="it failed"):
        compiled(np.array([-1.0, 3.0]))


def test_an_argument_that_is_not_implemented_is_refused_by_name():
    assert "'epsfcn'" in refusal(lambda x: optimize.fsolve(np.sin, x, epsfcn=0.1), 1.0)
    assert "'eps'" in refusal(lambda x: optimize.root(np.sin, x, options={"eps": 0.1}).x, 1.0)
