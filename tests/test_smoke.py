"""One look at each thing that depends on the machine. `.ci/arm64` runs this under emulation."""

from dataclasses import dataclass

import numpy as np
import pytest
from support import agrees

import letrec


@dataclass(frozen=True)
class Node:
    left: "Node | int"
    right: "Node | int"


def encode(p, tree):
    if isinstance(tree, int):
        return p["embed"][tree]
    return np.tanh(p["w"] @ np.concatenate([encode(p, tree.left), encode(p, tree.right)]))


def loss(p, tree):
    return np.log(np.exp(encode(p, tree)).sum())


def test_a_gradient_through_objects_kernels_and_products():
    rng, tree = np.random.default_rng(0), Node(0, Node(1, 2))
    p, step = (
        {"embed": rng.normal(size=(3, 19)), "w": rng.normal(size=(19, 38)) / 6} for _ in range(2)
    )
    value, slopes = letrec.jit(letrec.value_and_grad(loss), batch=False)(p, tree)
    above, below = (loss({k: p[k] + h * step[k] for k in p}, tree) for h in (1e-6, -1e-6))
    assert value == pytest.approx(loss(p, tree), rel=1e-12)
    assert sum(np.vdot(slopes[k], step[k]) for k in p) == pytest.approx((above - below) / 2e-6)


def test_quick_code_has_the_bits_of_optimised_code(monkeypatch):
    def scaled(p, tree):
        return 2 * loss(p, tree)

    monkeypatch.setenv("LETREC_TIERS", "1")
    monkeypatch.setenv("LETREC_CACHE_MB", "0")
    rng, tree = np.random.default_rng(0), Node(0, Node(1, 2))
    p = {"embed": rng.normal(size=(3, 19)), "w": rng.normal(size=(19, 38)) / 6}
    compiled = letrec.jit(letrec.grad(scaled), batch=False)
    quick = compiled(p, tree)
    assert compiled._dispatcher.used[0].quick
    np.testing.assert_equal(compiled(p, tree), quick)
    assert not compiled._dispatcher.used[0].quick


def rotate(n, a, b, c, d, e, f, g, h, i):
    return (a, i) if n == 0 else turn_back(n - 1, b, c, d, e, f, g, h, i, a)


def turn_back(n, a, b, c, d, e, f, g, h, i):
    return rotate(n, a, b, c, d, e, f, g, h, i + n % 2)


def depth(n):
    return 0 if n == 0 else depth(n - 1) % 10**9 + 1


def control(n, turns, log):
    log.append(f"{n:+} é")
    return depth(n), rotate(turns, 1, 2, 3, 4, 5, 6, 7, 8, 9), 7 // turns


def test_the_stack_tail_calls_failures_and_calls_of_python():
    run = agrees(control, "native", (5, 100, ["first"]), (5, 0, ["first"]))
    assert run(10**6, 10**6, ["first"])[0] == 10**6
    previous = letrec.stack_limit(1 << 16)
    try:
        with pytest.raises(RecursionError):
            run(-1, 1, ["first"])
    finally:
        letrec.stack_limit(previous)


def foreign(a, rng):
    return np.linalg.solve(a, a[0] + rng.random())


def test_routines_of_lapack_and_numpy():
    a = np.random.default_rng(0).normal(size=(12, 12))
    got, want = (f(a, np.random.default_rng(1)) for f in (letrec.jit(foreign), foreign))
    np.testing.assert_allclose(got, want, 1e-10)
