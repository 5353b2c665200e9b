"""`solve_ivp` and `odeint`, against SciPy and closed forms."""

import numpy as np
import pytest
from scipy.integrate import ODEintWarning, odeint, solve_ivp
from scipy.linalg import expm
from scipy.optimize import least_squares
from support import refusal

import letrec

TIGHT = {"rtol": 1e-9, "atol": 1e-12}


def spring(t, y, p, kicks):
    kick = kicks[0] * (t > 2.1) + kicks[1] * (t > p[0]) + kicks[2] * (y[0] > 0.5)
    return [y[1], kick + p[1] * np.cos(3 * t) - p[0] ** 2 * y[0] + p[2] * y[0] ** 3]


def position(p, end, kicks):
    solution = solve_ivp(spring, (0, end), [p[3], 0], args=(p, kicks), rtol=1e-7, atol=1e-9)
    return solution.y[0, -1], solution


@pytest.mark.slow
def test_the_steps_are_scipys_and_the_gradient_is_resolved_even_at_rest():
    compiled = letrec.value_and_grad(position, (0, 1), has_aux=True)
    for start, end in (1.0, 5.0), (0.0, 20.0), (1.0, -2.0):
        p = np.array([2.0, 0.0, 0.0, start])
        (_, got), (by_p, by_end) = compiled(p, end, (0.0, 0.0, 0.0))
        want = position(p, end, (0.0, 0.0, 0.0))[1]
        assert type(got) is type(want) and (got.nfev, got.message) == (want.nfev, want.message)
        np.testing.assert_allclose(got.y, want.y, 1e-6, 1e-9)
        sin, cos = np.sin(2 * end), np.cos(2 * end)
        slopes = -start * end * sin, (cos - np.cos(3 * end)) / 5, cos, -2 * start * sin
        np.testing.assert_allclose([*by_p[[0, 1, 3]], by_end], slopes, atol=2e-5)
    with pytest.raises(RuntimeError, match="the solution of the ODE: it failed"):
        compiled(np.array([0.0, 0.0, 9.0, 1.0]), 5.0, (0.0, 0.0, 0.0))
    assert compiled(p, 5.0, (1.0, 0.0, 0.0))[1][0][3] == pytest.approx(np.cos(10), rel=1e-4)
    for kicks in (0.0, 1.0, 0.0), (0.0, 0.0, 1.0):
        with pytest.raises(RuntimeError, match="jump at a time that moves"):
            compiled(p, 5.0, kicks)


@pytest.mark.slow
def test_an_event_and_dense_output_to_second_order():
    def outcome(gravity):
        def lands(t, y):
            return y[0] - 0.1 * gravity

        lands.terminal, lands.direction = True, -1
        flight = solve_ivp(
            lambda t, y: [y[1], -gravity], (0, 9), [3, 0], "DOP853", None, True, lands, **TIGHT
        )
        return flight.t_events[0][0] + flight.y[1, -1] + flight.sol(0.1 * gravity)[1]

    def exact(g):
        return np.sqrt(6 / g - 0.2) * (1 - g) - 0.1 * g * g

    def derivatives(f):
        (value, slope), (_, bend) = letrec.jvp(letrec.value_and_grad(f), (2.0,), (1.0,))
        return value, slope, bend

    assert derivatives(outcome) == pytest.approx(derivatives(exact), rel=1e-7)


@pytest.mark.slow
def test_odeint_turns_to_the_stiff_method():
    chain = np.diag(np.ones(3), 1) + np.diag(np.ones(3), -1) - 2 * np.eye(4)
    times = np.array([0, 0.5, 0.5, 2])

    def matrix(p):
        return p[0] * chain - np.diag(np.array([p[1], 0, 0, 0]))

    def last(p, mxstep):
        rates = matrix(p)
        return odeint(lambda y, t: rates @ y, [1, 2, 0, p[0]], times, mxstep=mxstep)[-1].sum()

    def exact(p):
        return (expm(2 * matrix(p)) @ np.array([1, 2, 0, p[0]])).sum()

    compiled = letrec.value_and_grad(last)
    for p in np.array([[1.0, 2.0], [1.0, 1e6]]):
        (value, slope), (want, wanted) = compiled(p, 500), letrec.value_and_grad(exact)(p)
        assert value == pytest.approx(want, rel=1e-6)
        np.testing.assert_allclose(slope, wanted, 1e-5)
    with pytest.warns(ODEintWarning), pytest.raises(RuntimeError, match="it failed"):
        compiled(p, 3)


def test_an_argument_that_is_not_implemented_is_refused_by_name():
    assert "'mxordn'" in refusal(lambda t: odeint(spring, [1, 0], t, mxordn=3), np.ones(2))


def decay(p):
    return solve_ivp(lambda t, y: -p[0] * y, (0, 1), [p[1]], t_eval=[0.5, 1.0], **TIGHT).y[0]


@pytest.mark.slow
def test_the_jacobian_of_a_solution_by_an_array():
    times = np.array([0.5, 1.0])
    wanted = np.stack([-2 * times, times**0], 1) * np.exp(-1.5 * times)[:, None]
    np.testing.assert_allclose(letrec.jacfwd(decay)(np.array([1.5, 2.0])), wanted, 1e-6)


@pytest.mark.sweep
@pytest.mark.slow
def test_a_fit_of_a_solution_has_slopes_by_its_data():
    def rate(data):
        return least_squares(lambda p: decay(p) - data, [1.0, 1.0]).x[0]

    # Two points fit exactly, with the rate 2 log(first / second).
    np.testing.assert_allclose(letrec.grad(rate)(np.array([0.5, 0.25])), [4, -8], 1e-5)


@pytest.mark.slow
def test_written_out_stages_at_any_size():
    def total(decay, start):
        return solve_ivp(decay, (0, 2), start, "RK23", [0.5, 2], rtol=1e-8, atol=1e-10).y.sum()

    @letrec.jit
    def with_one_buffer(rate, start):
        buffer = np.zeros(len(start))
        return total(lambda t, y: np.multiply(-rate * t, y, out=buffer), start)

    @letrec.grad
    def slope(rate, start):
        return total(lambda t, y: -rate * t * y, start)

    for size in 1, 5, 40:
        left = np.exp(-0.7 * np.array([0.125, 2])) * size
        got = with_one_buffer(0.7, np.ones(size)), slope(0.7, np.ones(size))
        np.testing.assert_allclose(got, (left.sum(), -left @ [0.125, 2]), 1e-6)
