"""The distributions of `scipy.stats` against SciPy, and their slopes against differences."""

import numpy as np
import pytest
from library.harness import EXHAUSTIVE, assert_same, define, outcome
from scipy import special, stats

import letrec
import letrec.library.scipy.stats.univariate
from letrec.library.scipy.stats.laws import LAWS, shape_names

SHAPES = {
    "truncnorm": [(-0.5, 2.0), (30.0, np.inf), (1.0, 1.0)],
    "loguniform": [(0.1, 4.0), (1.0, 1.0)],
    "genpareto": [(0.3,), (0.0,), (-1.0,), (-0.4,), (np.nan,)],
    "genextreme": [(-0.3,), (0.0,), (1.0,), (0.4,), (np.nan,)],
    "t": [(2.5,), (np.inf,), (0.0,)],
    "poisson": [(2.5,), (0.0,), (-1.0,)],
    "binom": [(7.0, 0.3), (7.0, 0.0), (7.0, 1.3)],
    "nbinom": [(2.5, 0.3), (2.0, 1.0), (2.0, 0.0)],
    "bernoulli": [(0.3,), (1.0,), (1.5,)],
    "geom": [(0.3,), (0.9,), (0.0,)],
}
"""Ordinary ones first, then edges, and last some that are not allowed."""
POINTS = np.array([-np.inf, -9, -1, 0, 0.25, 0.5, 1, 2, 3, 7, 9, 31, np.inf, np.nan])
SHARES = np.array([-1, 0, 1e-5, 0.01, 0.31, 0.5, 0.8, 0.999, 1, 2, np.nan])


def shapes_of(name):
    count = len(shape_names(LAWS[name]))
    return SHAPES.get(name, [(2.5, 1.5)[:count], (1.0, 1.0)[:count], (0.0, 1.0)[:count]])


def calls(name):
    """The text of a frozen distribution whose parameters are `p`, and of what is asked of it."""
    law = LAWS[name]
    shapes = "".join(f"p[{at + 2}], " for at in range(len(shape_names(law))))
    frozen = f"stats.{name}({shapes}" + ("loc=1)" if law.is_discrete else "p[0], scale=p[1])")
    frozen = frozen.replace(".binom(p[2]", ".binom(7")
    density = "pmf" if law.is_discrete else "pdf"
    methods = [density, f"log{density}", "cdf", "sf", "logcdf", "logsf"]
    return f"d = {frozen}", [*(f"d.{method}(x)" for method in methods), "d.ppf(q)", "d.isf(q)"]


def sample(quick, slow):
    chosen = LAWS if EXHAUSTIVE else [*quick, *slow]
    return [pytest.param(name, marks=[] if name in quick else pytest.mark.slow) for name in chosen]


@pytest.mark.parametrize("name", sample(["gamma", "binom"], ["truncnorm", "genextreme", "t"]))
def test_values_and_draws(name):
    first, asked = calls(name)
    lines = [first, f"return {', '.join(asked)}, d.rvs(3, rng) if rng else None"]
    function = define("values", ["p", "x", "q", "rng"], lines, stats=stats)
    compiled = letrec.jit(function, target="interpret")
    for at, shapes in enumerate(shapes_of(name)):
        for placing in (0.0, 1.0), (-1.0, 2.0), (0.0, -1.0):
            args = np.array([*placing, *shapes]), POINTS, SHARES
            rngs = [np.random.default_rng(1) if at == 0 else None for _ in range(2)]
            found, expected = (
                outcome(compiled, [*args, rngs[0]]),
                outcome(function, [*args, rngs[1]]),
            )
            if isinstance(expected, Exception) or isinstance(found, Exception):
                assert_same(found, expected)
                continue
            for text, ours, theirs in zip([*asked, "rvs"], found, expected, strict=True):
                # For counts with shapes that are not allowed, SciPy's is zero past the support.
                if theirs is not None and not ("logcdf" in text and np.isnan(expected[0]).all()):
                    note = f"{text} at {args[0]}"
                    np.testing.assert_allclose(ours, theirs, 1e-9, 1e-13, err_msg=note, strict=True)


@pytest.mark.parametrize("name", sample([], ["weibull_min", "poisson"]))
def test_slopes(name):
    first, asked = calls(name)
    if LAWS[name].is_discrete:
        asked = asked[:6]
    lines = [first, f"return np.stack([{', '.join(asked)}])"]
    function = define("values", ["p", "x", "q"], lines, stats=stats)
    x = np.array([1.0, 2.0] if LAWS[name].is_discrete else [1.4, 1.6])
    weights = np.random.default_rng(0).uniform(1, 2, (len(asked), 2))

    def loss(p):
        values = function(p, x, np.array([0.2, 0.9]))
        return np.sum(np.where(np.isfinite(values), values, 0) * weights)

    gradient = letrec.jit(letrec.grad(loss), target="interpret")
    for shapes in shapes_of(name)[: 2 if name.startswith("gen") else 1]:
        p = np.array([0.2, 1.1 + (name in ("beta", "uniform")), *shapes])
        expected = [(loss(p + step) - loss(p - step)) / 2e-5 for step in 1e-5 * np.eye(len(p))]
        np.testing.assert_allclose(gradient(p), expected, 1e-6, 1e-7)


def test_a_draw_moves_with_its_quantile():
    def draw(a, rng):
        return stats.gamma.rvs(a, scale=2.0, random_state=rng)

    value, slope = letrec.jit(letrec.value_and_grad(draw), target="interpret")(
        2.5, np.random.default_rng(0)
    )
    assert value == draw(2.5, np.random.default_rng(0))
    near = 2 * special.gammaincinv([2.5 - 1e-5, 2.5 + 1e-5], special.gammainc(2.5, value / 2))
    assert slope == pytest.approx((near[1] - near[0]) / 2e-5, 1e-8)


def test_frozen_distributions_cross_the_boundary(target):
    def posterior(x, priors):
        total = stats.norm.logpdf(x=1.5, scale=2, loc=x) + stats.poisson.logpmf([1, 4], mu=x).sum()
        return total + sum(prior.logpdf(x) for prior in priors), stats.beta(x, b=2)

    priors = [stats.t(3, scale=2), stats.expon()]
    (value, made), expected = (
        letrec.jit(posterior, target=target)(0.7, priors),
        posterior(0.7, priors),
    )
    assert_same((value, made.cdf(0.4)), (expected[0], expected[1].cdf(0.4)))


def test_the_multivariate_normal():
    normal, cov = stats.multivariate_normal, np.array([[2.0, 0.3], [0.3, 1.0]])
    frozen, points = normal([1.0, -1.0], cov), np.arange(6.0).reshape(3, 2)

    def values(x, cov, rng):
        return (
            frozen.logpdf(x),
            normal.pdf(x[0], cov=cov),
            normal.logpdf(x[0], 1, 2),
            normal.rvs(x[0], cov, 4, rng),
            stats.dirichlet.logpdf([0.2, 0.8], x[0] + 1),
        )

    compiled = letrec.jit(values, target="interpret")
    for args in (points, cov), (points[:1], cov), (points, np.ones((2, 2))), (points, -cov):
        found, expected = (
            outcome(f, [*args, np.random.default_rng(0)]) for f in (compiled, values)
        )
        assert_same(found, expected)
        assert type(found) is type(expected)
    slope = letrec.jit(letrec.grad(lambda x: frozen.logpdf(x)), target="interpret")(points[1])
    np.testing.assert_allclose(slope, np.linalg.solve(cov, frozen.mean - points[1]))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("stats.rice.pdf(1.0, 2.0)", "`rice`"),
        ("stats.norm(0, 1).entropy()", "entropy`"),
        ("stats.norm.rvs(size=3)", "`random_state`"),
    ],
)
def test_refusals(text, named):
    with pytest.raises(letrec.CompileError, match=named):
        letrec.jit(define("refused", [], [f"return {text}"], stats=stats), target="interpret")()
