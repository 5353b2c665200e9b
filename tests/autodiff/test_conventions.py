"""Kinks, ties, zeros against infinities, and what is no derivative at all, in both modes."""

import math

import numpy as np
import pytest

import letrec
from letrec import grad, hessian, jacfwd, jacrev, jvp

NAN = math.nan


def trap(x):
    return np.sum(np.where(x > 0, np.sqrt(x), 0))


def trap_in_a_product(x):
    roots = np.sqrt(np.outer(x, np.ones(6)))
    return np.sum(np.where(x[:, None] > 0, roots @ roots[-1:].T, 0))


CASES = {
    "abs": (lambda x: np.sum(np.abs(x)) + abs(x[1]), [-2, 0, 3], [-1, 0, 1]),
    "floor": (lambda x: np.sum(np.floor(x) + np.sign(x)) + int(x[0]), [1, 0], [0, 0]),
    "tied_max": (lambda x: np.max(x * x), [2, -2, 1], [2, -2, 0]),
    "tied_axis": (
        lambda x: np.sum(np.min(x.reshape(2, 2), axis=1)),
        [1, 1, 3, 2],
        [0.5, 0.5, 0, 1],
    ),
    "tied_maximum": (lambda x: np.sum(np.maximum(x, 1.0)), [0, 1, 2], [0, 0.5, 1]),
    "python_max": (lambda x: max(x[0], x[1]), [1, 1], [1, 0]),
    "nan_under_max": (lambda x: np.max(x), [1, NAN], [0, 1]),
    "norm_at_zero": (lambda x: np.linalg.norm(x), [0, 0], [0, 0]),
    "zero_to_zero": (lambda x: x[0] ** 0 + x[0] ** 0.0 + 0.0 ** x[1], [0, 2], [0, 0]),
    "powers_at_zero": (lambda x: np.sum(x ** np.arange(3.0)), [0, 0, 0], [0, 1, 0]),
    "where": (trap, [-1, 0, 4], [0, 0, 0.25]),
    "where_in_a_product": (trap_in_a_product, [-1, 4], [0, 6]),
    "complex": (lambda x: abs((x[0] + 1j * x[1]) ** 2), [3, 4], [6, 8]),
    "complex_array": (lambda x: np.sum(np.exp(1j * x).imag), [0, math.pi], [1, -1]),
}


@pytest.mark.parametrize("name", CASES)
def test_both_modes_agree_on(name, interpreted):
    f, x, expected = CASES[name]

    def both(x):
        return grad(f)(x), [jvp(f, (x,), (row,))[1] for row in np.eye(len(x))]

    for found in interpreted(both)(np.array(x, float)):
        np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("name", ["tied_axis", "where", "where_in_a_product"])
def test_native_code_agrees_on(name):
    f, x, expected = CASES[name]
    x = np.array(x, float)
    np.testing.assert_allclose(grad(f)(x), expected, atol=1e-12)
    assert jvp(f, (x,), (x + 2,))[1] == pytest.approx((x + 2) @ expected)


@pytest.mark.parametrize("outer, inner", [(jacfwd, grad), (jacrev, grad), (jacrev, jacfwd)])
def test_second_derivative_of_the_side_not_chosen(interpreted, outer, inner):
    found = interpreted(outer(inner(trap)))(np.array([-1.0, 0.0, 4.0]))
    np.testing.assert_array_equal(found, np.diag([0, 0, -1 / 32]))


@pytest.mark.parametrize("outer, inner", [(jacfwd, grad), (jacrev, grad), (jacrev, jacfwd)])
def test_second_derivative_of_a_chain_of_nans_not_chosen(interpreted, outer, inner):
    def f(x):
        return np.sum(np.where(x > 0, np.exp(2 * np.log(x)) * x, 0))

    found = interpreted(outer(inner(f)))(np.array([-1.0, 0.0, -np.inf, 4.0]))
    np.testing.assert_allclose(found, np.diag([0, 0, 0, 24]), atol=1e-12)


def test_least_squares_hessian_where_the_residual_is_zero(compiled):
    a, x = np.array([[1.0, 2.0], [0.0, 3.0], [4.0, 1.0]]), np.array([1.0, -2.0])
    b = a @ x
    np.testing.assert_array_equal(
        compiled(hessian(lambda x: np.sum((a @ x - b) ** 2)))(x), 2 * a.T @ a
    )


def test_gradient_by_a_complex_number_is_by_its_two_parts(interpreted):
    assert interpreted(grad(lambda z: (z * z).real))(3 + 4j) == 6 - 8j


def test_ints_have_no_derivative(interpreted):
    def f(x, n):
        return x**n, n + 1

    assert jvp(interpreted(f), (2.0, 3), (1.0, 100), allow_int=True) == ((8, 4), (12, 4))
    assert interpreted(grad(lambda x: int(x) ** 2))(2.5) == 0


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: grad(lambda x: x * 2)(np.ones(2)), "returns a scalar"),
        (lambda: grad(lambda x: x * 1j)(1.0), "returns a scalar"),
        (lambda: grad(lambda n: n * 2.0, allow_int=True)(3), "holds no floats"),
        (lambda: jvp(lambda n: np.ones(n), (3,), (1,)), "holds no floats"),
        (lambda: letrec.vjp(lambda n: np.ones(2)[n], np.arange(2)), "holds no floats"),
        (lambda: jacfwd(lambda x: len(x))(np.ones(2)), "result with floats"),
        (lambda: jacrev(lambda z: z.real)(np.ones(2, complex)), "complex argument"),
        (lambda: grad(lambda x: float(str(x)))(1.5), "from the text"),
        (lambda: jvp(lambda x: lambda: x, (1.5,), (1.0,)), "floats inside a function"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(letrec.CompileError, match=message):
        call()


def test_text_that_is_only_printed_is_no_obstacle(interpreted, capsys):
    def f(x, text):
        print(f"{x:.1f}")
        return x * float(text)

    assert interpreted(grad(f))(1.5, "4") == 4
    assert capsys.readouterr().out == "1.5\n"


@pytest.mark.parametrize(
    "m, k, n",
    [(1, 9, 1), (1, 21, 37), (37, 21, 1), (13, 1, 19), (40, 3, 3), (3, 40, 2), (70, 66, 65)],
)
def test_zero_times_infinity_in_products_of_any_shape(m, k, n):
    def f(a, b, weights):
        return np.sum((a @ b) * weights)

    rng = np.random.default_rng(0)
    for spoiled in (False, True):
        a, b, weights = rng.normal(size=(m, k)), rng.normal(size=(n, k)).T, rng.normal(size=(m, n))
        weights[-1] = weights[:, -1] = 0 if spoiled else 1
        expected = weights @ b.T, a.T @ weights
        if spoiled:
            a[-1, -1], b[-1, -1] = np.inf, np.nan
        for found, wanted in zip(grad(f, (0, 1))(a, b, weights), expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-12)


@pytest.mark.slow
def test_holomorphic_derivatives(interpreted):
    f, z, w = interpreted(lambda z, w: z**3 * np.sum(w * w)), 0.3 + 0.7j, np.array([1j, 2.0])
    for derivative in (grad, jacfwd, jacrev):
        by_z, by_w = derivative(fun=f, argnums=(0, 1), holomorphic=True)(z, w)
        np.testing.assert_allclose([by_z, *by_w], [9 * z * z, *(2 * z**3 * w)])
    with pytest.raises(letrec.CompileError, match="the argument must be complex"):
        grad(f, holomorphic=True)(1.0, w)
    with pytest.raises(letrec.CompileError, match="the result must be complex"):
        grad(interpreted(abs), holomorphic=True)(z)
