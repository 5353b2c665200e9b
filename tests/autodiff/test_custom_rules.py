"""`custom_jvp`, `custom_vjp` and `stop_gradient`."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

import letrec
from letrec import custom_jvp, custom_vjp, grad, hessian, jacfwd, jvp, stop_gradient, vjp

X = np.array([0.3, -1.2, 0.7])


@custom_jvp
def softplus(x):
    return np.log(1 + np.exp(x))


@softplus.defjvp
def softplus_jvp(primals, tangents):
    (x,), (dx,) = primals, tangents
    return softplus(x), (1 - 1 / (1 + np.exp(x))) * dx


def test_jvp_rule_serves_both_modes(compiled):
    def both(x):
        return grad(lambda x: softplus(x).sum())(x), jvp(softplus, (x,), (x * 0 + 1,))[1]

    x = np.array([0.0, 1000.0])
    np.testing.assert_array_equal(compiled(both)(x), [[0.5, 1], [0.5, 1]])
    assert softplus(0.0) == math.log(2)


@partial(custom_jvp, nondiff_argnums=(0,))
def bisect(f, p):
    low, high = 0.0, 10.0
    while high - low > 1e-13:
        middle = (low + high) / 2
        low, high = (low, middle) if f(middle, p) > 0 else (middle, high)
    return low


@bisect.defjvp
def bisect_jvp(f, primals, tangents):
    root = bisect(f, *primals)
    return root, -jvp(lambda p: f(root, p), primals, tangents)[1] / grad(f)(root, *primals)


def test_implicit_derivatives_of_a_root_to_third_order(interpreted):
    def cube_root(a):
        return bisect(lambda x, p: p["scale"] * x**3 - p["a"], {"a": a, "scale": 1.0})

    def orders(a):
        first = grad(cube_root)
        return first(a), jacfwd(first)(a), grad(jacfwd(cube_root))(a), grad(grad(first))(a)

    second = -2 / 9 * 8 ** (-5 / 3)
    assert interpreted(orders)(8.0) == pytest.approx((1 / 12, second, second, -5 / 24 * second))


@partial(custom_vjp, nondiff_argnums=(0,))
def fixed_point(f, a, guess):
    previous, x = guess, f(a, guess)
    while abs(x - previous) > 1e-13:
        previous, x = x, f(a, x)
    return x


def fixed_point_forward(f, a, guess):
    x = fixed_point(f, a, guess)
    return x, (a, x)


def adjoint_step(f, packed, u):
    a, x, cotangent = packed
    return cotangent + vjp(lambda x: f(a, x), x)[1](u)[0]


def fixed_point_backward(f, residuals, cotangent):
    a, x = residuals
    u = fixed_point(partial(adjoint_step, f), (a, x, cotangent), cotangent)
    return vjp(lambda a: f(a, x), a)[1](u)[0], None


fixed_point.defvjp(fixed_point_forward, fixed_point_backward)


def test_rule_that_calls_for_ever_new_rules(compiled):
    def root(a):
        return fixed_point(lambda a, x: (x + a / x) / 2, a, a)

    assert compiled(letrec.value_and_grad(grad(root)))(4.0) == pytest.approx((1 / 4, -1 / 32))


def test_rule_that_iterates_is_not_transposed(interpreted):
    with pytest.raises(letrec.CompileError, match="makes a choice that depends on its cotangents"):
        jvp(interpreted(lambda a: fixed_point(lambda a, x: (x + a / x) / 2, a, a)), (4.0,), (1.0,))


@dataclass
class Saved:
    inputs: list
    scale: float


def test_callback_and_residuals_that_are_overwritten(compiled):
    def scaled_sine(scale):
        @custom_vjp
        def sine(p):
            return {"y": scale * letrec.callback(np.sin, p["x"], result_like=p["x"])}

        def backward(saved, cotangent):
            cosine = letrec.callback(np.cos, saved.inputs[0], result_like=saved.inputs[0])
            return ({"x": saved.scale * cosine * cotangent["y"]},)

        sine.defvjp(lambda p: (sine(p), Saved([p["x"]], scale)), backward)
        return sine

    def f(x):
        sine, x = scaled_sine(2.0), x.copy()
        for _ in range(2):
            x[:] = sine({"x": x})["y"]
        return x.sum()

    np.testing.assert_allclose(compiled(grad(f))(X), 4 * np.cos(2 * np.sin(X)) * np.cos(X))


def test_argument_of_a_jvp_rule_that_is_overwritten(interpreted):
    @custom_jvp
    def half_square(x):
        return x * x / 2

    half_square.defjvps(lambda dx, y, x: dx * x)

    def f(x):
        x = x.copy()
        x[:] = half_square(x)
        return x.sum()

    np.testing.assert_array_equal(interpreted(grad(f))(X), X)


def test_forward_mode_transposes_a_vjp_rule(compiled):
    @custom_vjp
    def product(a, b):
        return a * b

    product.defvjp(lambda a, b: (product(a, b), (a, b)), lambda ab, g: (2 * g * ab[1], g @ ab[0]))

    def f(x):
        return np.sum(product(x, x[0]) ** 2)

    def slope(x):
        return 4 * x * x[0] ** 2 + np.eye(3)[0] * 2 * x[0] * (x @ x)

    assert jvp(compiled(f), (X,), (X,))[1] == pytest.approx(slope(X) @ X)


@pytest.mark.slow
@pytest.mark.parametrize("is_direct", [True, False])
def test_function_with_both_rules(interpreted, is_direct):
    """Linear in `b`, and opaque, as a solver from a library is."""

    @custom_vjp
    def opaque(a, b):
        return letrec.callback(np.divide, b, a, result_like=b)

    solve = custom_jvp(opaque if is_direct else lambda a, b: opaque(a, b))

    def backward(saved, g):
        a, x = saved
        return -solve(a, g) * x, solve(a, g)

    opaque.defvjp(lambda a, b: (x := solve(a, b), (a, x)), backward)
    solve.defjvp(lambda p, t: (x := solve(*p), solve(p[0], t[1] - t[0] * x)))

    def f(a):
        return solve(a, a * 0 + 1).sum()

    np.testing.assert_allclose(interpreted(hessian(f))(X), np.diag(2 / X**3))
    np.testing.assert_allclose(interpreted(grad(lambda a: grad(f)(a).sum()))(X), 2 / X**3)


def test_defaults_keywords_and_partial_rules(interpreted):
    @custom_jvp
    def f(x, y=2.0, z=1.0):
        return x * y * z

    f.defjvps(lambda dx, out, x, y, z: 10 * dx * y, None, lambda dz, out, x, y, z: dz * out)
    assert interpreted(grad(lambda x: f(x, z=x) + f(1.0, x)))(3.0) == 20 + 18
    assert interpreted(f)(3.0, z=2.0) == f(3.0, z=2.0) == 12


@pytest.mark.parametrize("derivative", [grad, jacfwd])
@pytest.mark.parametrize("decorate", [custom_jvp, custom_vjp])
def test_exception_from_a_function_with_a_rule_is_caught(interpreted, decorate, derivative):
    root = decorate(lambda x: math.sqrt(x))
    if decorate is custom_jvp:
        root.defjvp(lambda p, t: (root(*p), 7 * t[0]))
    else:
        root.defvjp(lambda x: (root(x), None), lambda _, g: (7 * g,))

    def f(x):
        try:
            return root(x)
        except ValueError:
            return 2 * x

    assert [interpreted(derivative(f))(x) for x in (4.0, -4.0)] == [7, 2]


def test_clipped_gradient(interpreted):
    @partial(custom_vjp, nondiff_argnums=(1,))
    def clipped(x, limit):
        return x

    clipped.defvjp(lambda x, limit: (x, None), lambda limit, _, g: (np.clip(g, -limit, limit),))

    def f(x):
        return np.sum(clipped(x, 1.0) ** 2)

    np.testing.assert_allclose(interpreted(grad(f))(X), [0.6, -1, 1])
    with pytest.raises(letrec.CompileError, match="to be linear"):
        jvp(interpreted(f), (X,), (X,))


def test_stop_gradient(compiled):
    def f(x):
        held = stop_gradient({"all": x, "first": [x[0]], "count": 2})
        return np.sum(x * held["all"]) + held["first"][0] * held["count"] * stop_gradient(x[1])

    value, gradient = compiled(letrec.value_and_grad(f))(X)
    assert (value, gradient.tolist()) == (pytest.approx(f(X)), X.tolist())
    assert compiled(jacfwd(grad(lambda x: x * x * stop_gradient(x))))(3.0) == 6


def captures(x):
    @custom_vjp
    def times(y):
        return x[0] * y

    times.defvjp(lambda y: (times(y), None), lambda _, g: (g,))
    return times(2.0)


def with_rule(function, backward):
    function = custom_vjp(function)
    function.defvjp(lambda x: (function(x), None), backward)
    return lambda x: function(x).sum()


def doubles(x):
    x *= 2
    return x


@pytest.mark.parametrize(
    "f, error, message",
    [
        (captures, letrec.CompileError, "captures a value that is being differentiated"),
        (with_rule(doubles, lambda _, g: (g,)), letrec.CompileError, "must not write"),
        (with_rule(np.sin, lambda _, g: g), letrec.CompileError, "must be a tuple of 1"),
        (with_rule(np.sin, lambda _, g: (g[:2],)), ValueError, r"has shape \(2,\)"),
        (custom_jvp(lambda x: x[0]), letrec.CompileError, "has no rule yet"),
    ],
)
def test_refusals(interpreted, f, error, message):
    with pytest.raises(error, match=message):
        interpreted(grad(f))(X)


MASK, REPORTS = np.zeros(3), [0]


def test_a_backward_rule_sees_what_it_captures_as_it_was(compiled):
    def f(x):
        scale, total = 1.0, 0.0

        def backward(_, g):
            REPORTS[0] += 1
            return (MASK * scale * g,)

        masked = custom_vjp(lambda x: MASK * scale * x)
        masked.defvjp(lambda x: (masked(x), None), backward)
        for k in range(3):
            MASK[:], scale = k, k + 1.0
            total += masked(x).sum()
        return total

    REPORTS[0] = 0
    assert compiled(grad(f))(X).tolist() == [8, 8, 8]
    assert (MASK.tolist(), REPORTS) == ([2, 2, 2], [3])


def test_a_result_that_depends_on_what_a_function_with_a_rule_writes_is_refused(interpreted):
    @custom_jvp
    def twice(x):
        MASK[:] = 2 * x
        return MASK.sum()

    twice.defjvps(lambda dx, y, x: 2 * dx.sum())
    assert interpreted(grad(twice))(X).tolist() == [2, 2, 2]
    with pytest.raises(letrec.CompileError, match="the floats that it writes"):
        interpreted(grad(lambda x: twice(x) + MASK[0]))(X)


@pytest.mark.parametrize("kind", [custom_jvp, custom_vjp])
def test_a_function_with_a_rule_asks_python_once(interpreted, capsys, kind):
    draws = []

    def draw(x):
        draws.append(x)
        return len(draws) + 1.0

    @kind
    def noisy(x):
        print("called")
        return x * letrec.callback(draw, x, result_like=0.0)

    if kind is custom_jvp:
        noisy.defjvps(lambda dx, y, x: y / x * dx)
    else:
        noisy.defvjp(lambda x: (y := noisy(x), y / x), lambda slope, g: (slope * g,))

    def f(x):
        return np.array([noisy(x[0]), letrec.callback(draw, 0.0, result_like=0.0) * noisy(x[1])])

    for derivative in (
        lambda x: jacfwd(f)(x).sum(0),
        lambda x: vjp(f, x)[1](np.ones(2))[0],
        grad(lambda x: letrec.checkpoint(f)(x).sum()),
    ):
        draws.clear()
        assert interpreted(derivative)(np.ones(2)).tolist() == [2, 12]
        assert (len(draws), capsys.readouterr().out) == (3, "called\n" * 2)


def test_arguments_without_derivatives_by_name(interpreted):
    def f(x):
        scaled = custom_jvp(lambda x, k: x * k, nondiff_argnames=("k",))
        scaled.defjvp(lambda k, primals, tangents: (primals[0] * k, 10 * k * tangents[0]))
        return scaled(x, k=2.0)

    assert interpreted(grad(f))(1.0) == 20
    assert custom_vjp(lambda x, k: x, nondiff_argnames=["k"]).form.fixed == (1,)
    with pytest.raises(ValueError, match="'n', which is no positional parameter"):
        custom_vjp(f, nondiff_argnames=["n"])
