"""Gradients inside compiled code, and gradients of gradients."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest

import letrec
from letrec import grad, jacfwd, jvp


@dataclass(frozen=True)
class Layer:
    w: np.ndarray
    gain: float


def test_third_derivative_through_recursion(compiled):
    def power(x, n):
        return 1.0 if n == 0 else x * power(x, n - 1)

    assert compiled(grad(grad(grad(power))))(2.0, 5) == 60 * 2.0**2


def test_second_derivative_where_the_cotangent_is_zero(compiled):
    assert compiled(grad(grad(lambda x: math.sin(x) ** 2)))(0.0) == 2


def test_perturbations_do_not_mix(compiled):
    def outer(x):
        return x * grad(lambda y: x + y)(x) + grad(lambda y: x * y * y)(x)

    assert compiled(grad(outer))(3.0) == 1 + 4 * 3.0


def test_arguments_that_the_simplifier_can_see(compiled):
    def f(x):
        return grad(lambda y: y * y)(3.0), grad(lambda a, b: a * b)(x, x)

    assert compiled(f)(2.0) == (6, 2)


def test_hessian_product_through_objects_and_writes(compiled):
    def loss(layers, x):
        h = x.copy()
        for layer in layers:
            h[:] = np.tanh(layer.w @ h) * layer.gain
            h[0] *= h[1]
        return np.max(h * h)

    def slope(layers, x):
        first = grad(loss)(layers, x)[0]
        return first.w[0, 1] + first.gain

    def layers(step):
        w = np.array([[0.5, -0.8], [0.9, 0.4]])
        return [Layer(w, 1.5), Layer(w.T + step, 0.7 + 2 * step)]

    x, first_order = np.array([0.3, -1.2]), compiled(slope)
    expected = (first_order(layers(1e-6), x) - first_order(layers(-1e-6), x)) / 2e-6
    found = compiled(grad(slope))(layers(0.0), x)[1]
    assert found.w.sum() + 2 * found.gain == pytest.approx(expected, rel=1e-6)


def test_gradient_of_gradient_descent(compiled):
    def descend(rate):
        x = 1.0
        for _ in range(3):
            x -= rate * grad(lambda y: y * y)(x)
        return x

    assert compiled(grad(descend))(0.1) == pytest.approx(-6 * 0.8**2)


def test_inner_gradient_that_writes_a_captured_variable(compiled):
    def f(x):
        seen = 1.0

        def inner(y):
            nonlocal seen
            seen = seen * y
            return seen * y

        return grad(inner)(x) + seen

    assert compiled(letrec.value_and_grad(f))(3.0) == (9.0, 3.0)


def test_order_that_depends_on_the_run_is_refused():
    def f(x, n):
        return x * x if n == 0 else grad(f)(x, n - 1)

    with pytest.raises(letrec.CompileError, match="through recursion") as raised:
        letrec.jit(f, target="interpret")(1.0, 2)
    assert "grad(f)(x, n - 1)" in str(raised.value)


def forward(f):
    return lambda x: jvp(f, (x,), (1.0,))[1]


@pytest.mark.parametrize("outer, inner", list(itertools.product([forward, grad], repeat=2)))
def test_perturbations_do_not_mix_in_any_pair_of_modes(interpreted, outer, inner):
    def f(x):
        return x * inner(lambda y: x + y)(x) + inner(lambda y: x * y * y)(x)

    assert interpreted(lambda x: outer(f)(x))(3.0) == 1 + 4 * 3.0


def test_fourth_derivative_in_alternating_modes(compiled):
    def power(x, n=6):
        return 1.0 if n == 0 else x * power(x, n - 1)

    assert compiled(lambda x: grad(forward(grad(forward(power))))(x))(2.0) == 360 * 2.0**2


@pytest.mark.parametrize("outer, inner", list(itertools.product([jacfwd, grad], repeat=2)))
def test_optimiser_inside_an_optimiser(outer, inner):
    def argmin(derivative, f, x):
        while abs(slope := derivative(f)(x)) > 1e-9:
            x -= 0.25 * slope
        return x

    def solve(target):
        def leader(a):
            follower = argmin(inner, lambda b: (b - a / 2) ** 2, 0.0)
            return (follower - target) ** 2 + a * a

        return argmin(outer, leader, 1.0)

    assert letrec.jit(solve)(5.0) == pytest.approx(2.0)


def test_hessian_product_with_tied_weights(interpreted):
    def loss(layers, x):
        for layer in layers:
            x = np.tanh(layer.w @ x) * layer.gain
        return x @ x

    w, x = np.array([[0.5, -0.8], [0.9, 0.4]]), np.array([0.3, -1.2])
    direction = [Layer(np.eye(2), 0.0), Layer(np.zeros((2, 2)), 1.0)]

    def product(layers):
        return jvp(lambda layers: grad(loss)(layers, x), (layers,), (direction,))[1][1].w

    def slope(layers):
        first, second = grad(loss)(layers, x)
        return np.trace(first.w) + second.gain

    def moved(h):
        return interpreted(grad(loss))([Layer(w + h * np.eye(2), 1.5), Layer(w, 0.7 + h)], x)[1].w

    tied, expected = [Layer(w, 1.5), Layer(w, 0.7)], (moved(1e-6) - moved(-1e-6)) / 2e-6
    np.testing.assert_allclose(interpreted(product)(tied), expected, rtol=1e-6)
    np.testing.assert_allclose(interpreted(grad(slope))(tied)[1].w, expected, rtol=1e-6)


def test_forward_derivative_that_takes_itself_is_refused(interpreted):
    def f(x, n):
        return x * x if n == 0 else jvp(f, (x, n - 1), (1.0, 0))[1]

    with pytest.raises(letrec.CompileError, match="through recursion"):
        interpreted(f)(1.0, 2)


def test_one_helper_at_two_levels_is_no_recursion(interpreted):
    def partials(f):
        def at(x):
            def along(*direction):
                return jvp(f, (x,), (direction,))[1]

            return along(1.0, 0.0), along(0.0, 1.0)

        return at

    def f(x, scale):
        first = partials(lambda x: scale * x[0] ** 2 * x[1])
        return partials(lambda x: first(x)[0])(x)

    assert interpreted(f)((2.0, 3.0), 5.0) == (30, 20)


def test_order_that_grows_with_a_closure_is_refused(interpreted):
    def f(g, x, n):
        return g(x) if n == 0 else grad(lambda y: f(lambda z: g(z) * y, y, n - 1))(x)

    with pytest.raises(letrec.CompileError, match="through recursion"):
        interpreted(f)(math.sin, 1.0, 2)
