"""`jvp`, `vjp` and Jacobians: their structures, and what running a function again must not show."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
import pytest

import letrec
from letrec import grad, hessian, jacfwd, jacrev, jvp, vjp

X = np.array([0.3, -1.2, 0.7])
SCALE = 2.0
ACTIVATION = np.sin


@dataclass
class Model:
    w: np.ndarray
    gain: float
    depth: int


def test_jvp_over_structures(compiled):
    def f(model, y):
        return {"out": model.w * model.gain, "more": [y * model.gain], "n": model.depth}, "aux"

    primals, tangents = (Model(X, 2.0, 3), 1.5), (Model(np.ones(3), 10.0, 0), 1)
    value, tangent, aux = jvp(compiled(f), primals, tangents, has_aux=True)
    assert (value["more"], tangent["more"], tangent["n"], aux) == ([3], [17], 3, "aux")
    np.testing.assert_allclose(tangent["out"], 2 + 10 * X)


@pytest.mark.slow
def test_jvp_by_tables_with_a_history(interpreted):
    def f(x):
        table, queue = {1: x, 2: 2 * x, 3: 3 * x}, deque([x, 2 * x], 2)
        del table[1]
        queue.append(5 * x)
        tangents = ({3: 1.0, 2: 0.0}, deque([0.0, 1.0]))
        return jvp(lambda t, q: t[2] * t[3] + 7 * q[1] + q[0], [table, queue], tangents)[1]

    assert interpreted(f)(1.0) == 2 + 7


def test_jvp_leaves_primals_and_tangents_alone(interpreted):
    def f(x):
        x *= x
        return x

    x = X.copy()
    np.testing.assert_allclose(jvp(interpreted(f), (x,), (x,)), [X * X, 2 * X * X])
    np.testing.assert_array_equal(x, X)


def test_jvp_keeps_no_tape_and_tail_calls_stay_jumps():
    def count_down(x, n):
        return x if n == 0 else count_down(x + 1e-9 * x, n - 1)

    def slope(x, n):
        return jvp(count_down, (x, n), (1.0, 0))[1]

    assert "tape" not in letrec.jit(slope).ir(1.0, 2)
    assert letrec.jit(slope)(1.0, 10**8) == pytest.approx(math.exp(0.1))


def test_tangents_must_fit(interpreted):
    f = interpreted(lambda x: x)
    with pytest.raises(ValueError, match=r"a tangent has shape \(2,\), but its value has \(3,\)"):
        jvp(f, (X,), (np.ones(2),))
    with pytest.raises(ValueError, match="shorter"):
        jvp(f, ([1.0, 2.0],), ([1.0],))
    with pytest.raises(TypeError, match="must be tuples"):
        jvp(f, X, X)
    with pytest.raises(ValueError, match="a cotangent has shape"):
        interpreted(lambda x: vjp(f, x)[1](x[:2]))(X)


def test_pullback_in_python_owns_what_it_read(compiled, monkeypatch):
    model, x, log = Model(np.array([1.0, 2.0, 3.0]), 1.0, 0), X.copy(), []

    def f(x):
        log.append(len(log))
        model.gain += 1
        return np.sin(x) * model.w * model.gain * SCALE * len(log), "aux"

    value, pullback, aux = vjp(compiled(f), x, has_aux=True)
    np.testing.assert_allclose(value, np.sin(X) * [4, 8, 12])
    x[:] = model.w[:] = value[:] = 0
    monkeypatch.setitem(globals(), "SCALE", 100.0)
    for cotangent in (np.ones(3), X):
        np.testing.assert_allclose(
            compiled(pullback)(cotangent), [cotangent * np.cos(X) * [4, 8, 12]]
        )
    assert (log, model.gain, aux) == ([0], 2, "aux")


def test_pullback_whose_code_has_been_rebound_is_refused(interpreted, monkeypatch):
    _, pullback = vjp(interpreted(lambda x: (ACTIVATION(x),)), 1.0)
    assert pullback((1.0,)) == (math.cos(1.0),)
    monkeypatch.setitem(globals(), "ACTIVATION", np.cos)
    with pytest.raises(letrec.CompileError, match="`ACTIVATION` was compiled into this pullback"):
        pullback((1.0,))


def test_pullback_of_a_scalar_is_a_multiple_of_its_gradient(compiled):
    def f(model, z, y):
        return ACTIVATION(model.w).sum() * model.gain + abs(z) ** 2 + np.sqrt(y).sum()

    y = np.array([0.0, 4.0], np.float32)
    _, pullback = vjp(compiled(f), Model(X, 3.0, 4), 1 + 2j, y, allow_int=True)
    for factor, at_zero in [(2.0, np.inf), (0.0, 0), (-1.0, -np.inf)]:
        model, z, by_y = pullback(factor)
        np.testing.assert_allclose(model.w, factor * 3 * np.cos(X))
        assert (model.gain, z) == pytest.approx((factor * np.sin(X).sum(), factor * (2 + 4j)))
        assert (model.depth, type(model.gain), by_y.dtype) == (4, float, np.float32)
        assert by_y.tolist() == [at_zero, factor / 4]
        model.w[:] = 0
    with pytest.raises(ValueError, match="a cotangent has shape"):
        pullback(X)


@letrec.custom_vjp
def clipped(x):
    return x


clipped.defvjp(lambda x: (x, None), lambda _, g: (min(g, 1.0),))


def test_a_backward_rule_sees_the_cotangent_of_a_scalar_itself(interpreted):
    _, pullback = vjp(interpreted(lambda x: 3 * clipped(x)), 1.0)
    assert [pullback(g)[0] for g in (0.25, 5.0)] == [0.75, 1]


@pytest.mark.slow
def test_pullbacks_of_closures_made_in_a_loop():
    pullbacks = []
    for scale in (2.0, 3.0):
        inner = [lambda x: x * scale]  # noqa: B023
        pullbacks.append(vjp(lambda x: x * scale, 1.0)[1])  # noqa: B023
        pullbacks.append(vjp(lambda x: inner[0](x), 1.0)[1])  # noqa: B023
    scale = 0.0
    assert [pullback(1.0)[0] for pullback in pullbacks] == [2, 2, 3, 3]


def test_pullback_in_compiled_code_is_differentiable(interpreted):
    def f(scale):
        x = np.array([1.0, 2.0])
        _, pullback = vjp(lambda x, y: (scale * x * x, {"y": y * scale}), x, scale)
        x[:] = 0
        first, second = pullback((np.ones(2), {"y": 0.0})), pullback((None, {"y": scale}))
        return first[0].sum() + second[1]

    assert interpreted(letrec.value_and_grad(f))(3.0) == (6 * 3 + 3**2, 6 + 2 * 3)


@pytest.mark.parametrize("jacobian", [jacfwd, jacrev])
def test_jacobian_has_the_input_inside_the_output(interpreted, jacobian):
    def f(model, axis, y):
        return {"sums": np.outer(model.w, y).sum(axis=axis) * model.gain, "one": model.gain}, axis

    y = np.array([2.0, 5.0], np.float32)
    found, aux = interpreted(jacobian(f, (0, 2), has_aux=True))(Model(X, 3.0, 4), 0, y)
    by_model, by_y = found["sums"]
    np.testing.assert_allclose(by_model.w, 3 * np.outer(y, np.ones(3)))
    np.testing.assert_allclose(by_model.gain, X.sum() * y)
    np.testing.assert_allclose(by_y, 3 * X.sum() * np.eye(2), rtol=1e-6)
    assert by_y.dtype == (np.float32 if jacobian is jacrev else np.float64)
    assert (found["one"][0].gain, found["one"][0].w.tolist()) == (1, [0, 0, 0])
    assert (by_model.depth, aux) == (4, 0)


def test_hessian_by_two_arguments(compiled):
    (xx, xy), (yx, yy) = compiled(hessian(lambda x, y: np.sum(x**3) * y * y, (0, 1)))(X, 2.0)
    np.testing.assert_allclose(xx, np.diag(24 * X))
    np.testing.assert_allclose([xy, yx], [12 * X**2] * 2)
    assert yy == pytest.approx(2 * np.sum(X**3))


def ticket(counter=iter(range(1, 10**9))):  # noqa: B008
    return float(next(counter))


@pytest.mark.parametrize("jacobian", [jacfwd, jacrev])
def test_effects_of_a_jacobian_happen_once(compiled, capsys, jacobian):
    def f(x, calls, rng):
        calls[0] += 1
        print("called")
        factor = letrec.callback(ticket, result_like=0.0) * rng.random() * calls[0]
        return x * factor, factor

    calls, rng, twin = np.zeros(1), np.random.default_rng(1), np.random.default_rng(1)
    before = ticket()
    found, factor = compiled(jacobian(f, has_aux=True))(X, calls, rng)
    np.testing.assert_array_equal(found, factor * np.eye(3))
    assert factor == (before + 1) * twin.random()
    assert (ticket(), calls[0], rng.random()) == (before + 2, 1, twin.random())
    assert capsys.readouterr().out == "called\n"


def test_pullback_in_python_repeats_no_callback(interpreted):
    before = ticket()
    _, pullback = vjp(interpreted(lambda x: [x * letrec.callback(ticket, result_like=0.0)]), 1.0)
    assert pullback([1.0]) == pullback([1.0]) == (before + 1,)
    assert ticket() == before + 2


@pytest.mark.parametrize(
    "derivative",
    [grad, jacfwd, lambda f: lambda x: vjp(f, x)[1](1.0)[0], lambda f: lambda x: jacfwd(f)([x])[0]],
)
def test_exception_reaches_a_handler_around_the_derivative(interpreted, derivative):
    def root(x):
        return math.sqrt(x[0] if isinstance(x, list) else x)

    def f(x):
        try:
            return derivative(root)(x)
        except ValueError:
            return -1.0

    assert [interpreted(f)(x) for x in (4.0, -4.0)] == [0.25, -1]


@dataclass(frozen=True)
class Product:
    left: "Product | float"
    right: "Product | float"


def test_hessian_by_a_tree_is_a_tree_of_trees(interpreted):
    def evaluate(tree):
        return tree if isinstance(tree, float) else evaluate(tree.left) * evaluate(tree.right)

    found = interpreted(hessian(evaluate))(Product(Product(2.0, 3.0), 5.0))
    assert found.left.left == Product(Product(0, 5), 3)
    assert found.right == Product(Product(3, 2), 0)


@pytest.mark.parametrize("jacobian", [jacfwd, jacrev])
def test_int_in_place_of_a_float_has_a_row_of_zeros(interpreted, jacobian):
    found = interpreted(jacobian(lambda x: (max(0, x[0]), max(0, x[1]))))(X)
    np.testing.assert_array_equal(found, [[1, 0, 0], [0, 0, 0]])


class Cell:
    def __init__(self, value):
        self.value = value


def stepping(x):
    cells, table = [Cell(x[0]), Cell(1.0)], np.zeros((3, len(x)))
    for i in range(1, len(x)):
        table[i % 3, i] = cells[0].value * x[i] if x[i] > 0 else np.float32(x[i - 1])
        cells[0].value = np.sin(cells[0].value + table[i % 3, i]) * cells[1].value

    def walk(n):
        return x[n] if n < 2 else np.tanh(walk(n // 2) + x[n] * walk(n // 3))

    return table[1:, ::5], walk(len(x) - 1), cells[0].value


def through_complex(x):
    return np.abs(np.fft.rfft(x) * np.exp(1j * x[:10]))


def on_arrays(x):
    m = x[:18].reshape(3, 6)
    out = np.exp(m.T * x[-1])
    out[1:] += out[:-1] * m[0, 1:, None]
    solved = np.linalg.solve(m @ m.T + np.eye(3), x[:3])
    return out.max(0), (out @ m)[::2].sum(1), x[:6] @ out, solved, x.min(), np.outer(x[:3], x[9:])


@pytest.mark.parametrize(
    ("function", "target"),
    [
        (stepping, "native"),
        (on_arrays, "interpret"),
        pytest.param(on_arrays, "native", marks=pytest.mark.slow),
        pytest.param(through_complex, "interpret", marks=pytest.mark.slow),
    ],
)
def test_blocks_of_directions_agree_with_single_ones(function, target):
    flat = letrec.jit(lambda x: letrec.ravel(function(x))[0], target=target)
    for x in np.random.default_rng(0).normal(size=(2, 19)):
        columns = np.transpose([letrec.jvp(flat, (x,), (unit,))[1] for unit in np.eye(len(x))])
        for jacobian in (letrec.jacfwd, letrec.jacrev):
            np.testing.assert_allclose(jacobian(flat)(x), columns, 1e-6, 1e-6)


def projected(x, c):
    return (x[:2] / x[2]) * c[0] + c[1:] if x[0] > 0 else np.sin(x[1:]) * np.abs(x @ c)


@pytest.mark.parametrize(
    "jacobian", [jacfwd, *(pytest.param(j, marks=pytest.mark.slow) for j in (jacrev, hessian))]
)
def test_small_jacobians_in_a_loop_are_scalar_code(jacobian):
    points, mapped = np.random.default_rng(0).normal(size=(21, 3)), letrec.vmap(jacobian(projected))
    assert "block_size" not in str(mapped.ir(points, points[::-1], stage="shorten"))

    def differences(f):
        return lambda x, c: np.stack([f(x + h, c) - f(x - h, c) for h in np.eye(3) / 2e4], -1) * 1e4

    want = differences(differences(projected) if jacobian is hessian else projected)
    for found, x, c in zip(mapped(points, points[::-1]), points, points[::-1], strict=True):
        np.testing.assert_allclose(found, want(x, c), 1e-4, 1e-5)


def test_a_small_jacobian_is_compiled_again_for_another_length():
    mapped = letrec.vmap(jacfwd(lambda x: x * x.sum()))
    for length in (3, 2, 4):
        points = np.arange(5.0 * length).reshape(5, length)
        want = [x[:, None] + x.sum() * np.eye(length) for x in points]
        np.testing.assert_array_equal(mapped(points), want)
