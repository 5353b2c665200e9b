"""Under `np.errstate`, a derivative that is not finite raises at the line that is at fault."""

import math
import traceback

import numpy as np
import pytest
from scipy import optimize, special, stats

import letrec

TARGETS = pytest.mark.parametrize("target", ["native", "interpret"])


def blamed(call, *args):
    with np.errstate(all="raise", under="ignore"), pytest.raises(FloatingPointError) as caught:
        call(*args)
    return traceback.extract_tb(caught.tb)[-1].line, str(caught.value)


def angles(x):
    roots = np.where(x > 0, np.sqrt(abs(x)), 0)
    turns = np.arccos(x)
    return np.sum(np.tanh(roots + turns) @ np.ones((len(x), 2), x.dtype))


DERIVATIVES = {
    "grad": letrec.grad,
    "jacfwd": letrec.jacfwd,
    "hessian": letrec.hessian,
    "jvp": lambda f: lambda x: letrec.jvp(f, (x,), (np.ones_like(x),)),
    "vjp": lambda f: lambda x: letrec.vjp(f, x)[1](1.0),
}


@pytest.mark.parametrize(
    ("mode", "target", "dtype"),
    [(mode, "interpret", np.float64) for mode in DERIVATIVES]
    + [("grad", "native", np.float32), ("jvp", "native", np.float64)],
)
def test_the_line_and_the_operand_are_named_and_a_discarded_slope_is_not(mode, target, dtype):
    derivative = DERIVATIVES[mode](letrec.jit(angles, target=target))
    x = np.resize([0.0, 0.5, -0.25], 37).astype(dtype)
    with np.errstate(all="raise", under="ignore"):
        loud = derivative(x)
    np.testing.assert_allclose(letrec.ravel(loud)[0], letrec.ravel(derivative(x))[0], atol=1e-6)
    x[20] = -1
    line, message = blamed(derivative, x)
    assert line == "turns = np.arccos(x)"
    assert message == "the slope of `arccos` at (-1.0) makes this derivative infinite"


def drain(level, steps):
    for _ in range(steps):
        level = level - 0.5
    return outflow(level)


def outflow(level):
    return 3 * math.pow(level, 0.25)


@TARGETS
def test_scalar_code_has_a_traceback_of_the_users_calls(target):
    slope = letrec.grad(letrec.jit(drain, target=target))
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError) as caught:
        slope(2.0, 4)
    assert "`power` at (0.0, 0.25)" in str(caught.value)
    assert traceback.extract_tb(caught.tb)[-1].name == "outflow"
    assert slope(2.0, 4) == math.inf
    with np.errstate(under="raise"):
        assert slope(2.0, 4) == math.inf


@TARGETS
def test_a_block_inside_compiled_code_can_catch_it(target):
    def safe_slope(x):
        try:
            with np.errstate(all="raise"):
                return letrec.grad(special.erfinv)(x) + letrec.grad(np.cbrt)(x)
        except FloatingPointError:
            return -1.0

    compiled = letrec.jit(safe_slope, target=target)
    assert compiled(0.0) == -1
    assert compiled(1e-3) == pytest.approx(math.sqrt(math.pi) / 2 + 100 / 3)


def strict_log(x):
    with np.errstate(divide="raise"):
        return np.log(x + 1)


def strict_root(x):
    with np.errstate(divide="raise"):
        return np.sqrt(x)


@TARGETS
def test_a_block_watches_only_the_derivatives_in_and_around_it(target):
    def step(x, y):
        before = letrec.grad(strict_root)(y) + strict_log(x)
        return before + np.minimum(letrec.grad(np.sqrt)(x), 10.0) + strict_log(x)

    def hushed(x):
        with np.errstate(all="ignore"):
            return letrec.grad(np.sqrt)(x)

    compiled = letrec.jit(step, target=target)
    assert compiled(0.0, 0.25) == 11
    with pytest.raises(FloatingPointError, match="`sqrt` at"):
        compiled(1.0, 0.0)
    with np.errstate(all="raise"):
        assert letrec.jit(hushed, target=target)(0.0) == math.inf


def test_many_discarded_slopes_do_not_take_the_blame():
    def total(x):
        angle = np.arccos(x[0])
        return angle + np.sum(np.where(x > 0, np.sqrt(x), 0))

    x = np.r_[1.0, np.zeros(70_000)]
    assert blamed(letrec.jvp, total, (x,), (x + 1,))[0] == "angle = np.arccos(x[0])"


def test_a_root_is_blamed_for_a_limit_that_is_not_known():
    def screened(x):
        root = np.sqrt(x)
        return root / (1 + root)

    assert blamed(letrec.grad(screened), 0.0)[0] == "root = np.sqrt(x)"


@pytest.mark.parametrize("mode", [letrec.grad, letrec.jacfwd])
def test_scipy_gives_no_slope_of_zero_at_the_edge_of_a_domain(mode):
    def slope(f, x):
        return mode(f)(x)

    assert np.isnan(slope(lambda scale: stats.norm.logpdf(1.0, 0.0, scale), -1.0))
    assert slope(lambda q: stats.norm.isf(q), 1.0) == -math.inf
    assert slope(lambda q: stats.expon.ppf(q, scale=3), 0.0) == 3
    assert slope(lambda p: special.entr(p), 0.0) == math.inf
    assert slope(lambda p: special.rel_entr(p, 0.5), 0.0) == -math.inf
    assert abs(slope(lambda z: special.entr(1 - special.expit(z)), 40.0)) < 1e-14
    # A share that has underflowed cannot move.
    z = np.array([0.0, 1.0, -2000.0])
    got = slope(lambda z: np.sum(special.entr(special.softmax(z))), z)
    np.testing.assert_allclose(got, special.expit(1) * special.expit(-1) * np.array([1, -1, 0]))


def test_a_solver_may_meet_such_slopes_on_its_way():
    def root(p):
        return optimize.brentq(lambda x: np.sqrt(x) - p, 0.0, 9.0)

    with np.errstate(all="raise", under="ignore"):
        assert letrec.grad(letrec.jit(root, target="interpret"))(2.0) == pytest.approx(4)


def test_nothing_is_watched_by_default():
    assert "blame" not in letrec.grad(drain).ir(2.0, 4, stage="differentiate")
    with np.errstate(invalid="raise"):
        assert "blame" in letrec.grad(drain).ir(2.0, 4, stage="differentiate")
