"""`to_jax`, held against the same functions in JAX where JAX can differentiate them."""

from dataclasses import dataclass

import numpy as np
import pytest

import letrec

jax = pytest.importorskip("jax", reason="needs the `jax` extra")
jnp = jax.numpy


@letrec.to_jax
def square_root(a):
    """Newton's method: JAX has no reverse mode for a loop that runs until it converges."""
    x = a
    while abs(x * x - a) > 1e-6 * a:
        x = (x + a / x) / 2
    return x


def test_a_loop_under_jit_grad_and_vmap():
    def f(a):
        return jnp.sin(square_root(2 * a))

    def expected(a):
        return jnp.sin(jnp.sqrt(2 * a))

    for transform, a in [
        (lambda f: f, jnp.array(3.0)),
        (jax.jit, 3.0),
        (jax.value_and_grad, 3.0),
        (lambda f: jax.jit(jax.vmap(jax.grad(f))), jnp.array([0.1, 3.0, 40.0])),
    ]:
        with jax.checking_leaks():
            got = transform(f)(a)
        np.testing.assert_allclose(got, transform(expected)(a), 1e-4, strict=True)


@dataclass(frozen=True)
class Node:
    left: "Node | int"
    right: "Node | int"


def fold(p, tree):
    if isinstance(tree, int):
        return p["words"][tree]
    return fold(p, tree.left) * fold(p, tree.right) + p["shift"][0]


def summary(p, tree, picks, *, z):
    vector = fold(p, tree)
    return {"vector": vector, "count": picks.sum(), "square": z * z * vector[picks[0]]}


def test_pytrees_integers_and_complex_numbers_beside_a_tree():
    def like(p, tree, picks, z):
        return {"square": z, "count": 0, "vector": p["words"][0]}

    def loss(summary, p, picks, z):
        out = summary(p, Node(Node(0, 1), Node(1, 1)), picks, z=z)
        return out["count"] * out["vector"].sum() + (out["square"] * (1 + 3j)).real

    p = {"words": np.float32([[1, 2], [3, -1]]), "shift": (np.float32(0.5),)}
    step = jax.jit(jax.value_and_grad(loss, (1, 3)), static_argnums=0)
    got, want = (
        step(f, p, np.int32([1, 2]), 1 + 2j) for f in (letrec.to_jax(summary, like), summary)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-5, strict=True), got, want)


def scaled(x, by):
    return x * by[0]


@pytest.mark.parametrize(
    ("like", "cause"),
    [
        (None, r"one float by default: expected float32\(\), not float32\(2,\)"),
        (np.int32([0, 0]), r"expected int32\(2,\), not float32\(2,\)"),
        ((0.0, 0.0), "expected a tuple, not a ndarray"),
    ],
)
def test_a_result_that_is_not_as_declared(like, cause):
    with pytest.raises(TypeError, match=cause):
        letrec.to_jax(scaled, like)(jnp.ones(2), [2.0])


def test_an_integer_that_does_not_fit_is_not_wrapped():
    with pytest.raises(OverflowError, match="does not fit int32"):
        letrec.to_jax(scaled, 0)(2**20, [2**20])


def test_a_change_between_the_passes_has_no_effect_or_is_detected():
    def f(x):
        return letrec.to_jax(scaled, x)(x, by)

    by = [2.0]
    (_, eager), (_, traced) = (jax.vjp(g, jnp.ones(2)) for g in (f, jax.jit(f)))
    assert traced(jnp.ones(2))[0].tolist() == [2, 2]
    by[0] = 3.0
    assert eager(jnp.ones(2))[0].tolist() == [2, 2]
    with pytest.raises(Exception, match="must be pure"):
        traced(jnp.ones(2))[0].tolist()


def test_pythons_numbers_serve_as_primals_and_cotangents():
    for primal, cotangent in [(4.0, 1.0), (jnp.array(4.0), np.float32(1)), (np.float32(4), 1.0)]:
        got, want = (jax.vjp(f, primal)[1](cotangent)[0] for f in (square_root, jnp.sqrt))
        np.testing.assert_allclose(got, want, 1e-4, strict=True)
