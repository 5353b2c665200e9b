"""Functions that are smooth at a point where their parts have a kink or an infinite slope."""

import cmath
import math

import numpy as np
import pytest
from scipy import special

import letrec
from letrec import grad, jvp


def relu(x):
    return x if x > 0 else 0


def elu(x):
    return x if x > 0 else math.expm1(x)


def sigmoid(z):
    e = np.exp(-np.abs(z))
    return np.where(z >= 0, 1 / (1 + e), e / (1 + e))


def branching_sigmoid(z):
    e = math.exp(-abs(z))
    if z >= 0:
        return 1 / (1 + e)
    return e / (1 + e)


def masked_sigmoid(z):
    e, out, low = np.exp(-abs(z)), np.empty_like(z), z <= 0
    out[low] = e[low] / (1 + e[low])
    out[~low] = 1 / (1 + e[~low])
    return out


def tail(z):
    return np.log1p(np.exp(-abs(z)))


def branching_softplus(z):
    return z + tail(z) if z > 0 else tail(z)


def huber(r, width=1.0):
    inner = np.minimum(abs(r), width)
    return 0.5 * inner * inner + width * (abs(r) - inner)


def signed(x):
    s = np.sign(x)
    return s * np.expm1(abs(x)) - s * s * s * np.expm1(-abs(x))


def in_two_passes(z):
    scores = [float(score) for score in z]
    tails = [math.exp(-abs(score)) for score in scores]
    return sum((1 if s >= 0 else e) / (1 + e) for s, e in zip(scores, tails, strict=True))


def gathered_sigmoid(z):
    out, high = np.empty_like(z), z > 0
    out[high] = 1 / (1 + np.exp(-abs(z[high])))
    out[~high] = 1 - 1 / (1 + np.exp(-abs(z[~high])))
    return out


def far_tail(z, depth):
    return far_tail(z, depth - 1) if depth else tail(z)


# Each takes a float, and one more that is not differentiated.
SCALARS = {
    "softplus": lambda z, k: max(z, 0.0) + tail(z),
    "softplus_with_an_int": lambda z, k: max(0, z) + tail(z),
    "log_sigmoid": lambda z, k: min(z, 0) - tail(-z),
    "margin": lambda z, k: max(-k * z, 0.0) + math.log1p(math.exp(-abs(k) * abs(z))),
    "both_sigmoids": lambda z, k: branching_sigmoid(z) + 3 * branching_sigmoid(-z),
    "sigmoid_and_softplus": lambda z, k: branching_sigmoid(z) + branching_softplus(z),
    "two_relus": lambda z, k: relu(z) - relu(-z),
    "two_elus": lambda z, k: elu(z) + elu(-z) - abs(z) - math.exp(-abs(z)) + z,
    "max_and_min": lambda z, k: max(z, 0) + min(0, np.sinh(z)),
    "by_hand": lambda z, k: max(z + k, k) + tail(k - (z + k)),
    "copysign": lambda z, k: math.copysign(math.tanh(abs(z)), z),
    "abs_and_relu": lambda z, k: abs(z) - 2 * max(z, 0.0),
    "even": lambda z, k: math.cosh(abs(z)) + abs(z) ** 2,
    "hypot": lambda z, k: math.hypot(z, k * z, 2 * z) ** 2 + abs(complex(z, 2 * z)) ** 2,
}
ARRAYS = {
    "sigmoid": lambda z, k: sigmoid(z),
    "both_sigmoids": lambda z, k: np.log(sigmoid(z)) + 3 * np.log(sigmoid(-z)),
    "masked_sigmoid": lambda z, k: masked_sigmoid(z),
    "cross_entropy": lambda z, k: np.maximum(0, z) - z * k + tail(z),
    "gathered_sigmoid": lambda z, k: gathered_sigmoid(z),
    "in_two_passes": lambda z, k: in_two_passes(z),
    "in_two_functions": lambda z, k: np.where(z > 0, z, 0) + far_tail(z, len(z)),
    "clip": lambda z, k: np.clip(z, None, 0) - tail(z),
    "where": lambda z, k: np.where(z > 0, z, 0) + tail(z),
    "apart": lambda z, k: np.where(z < 0, 0, z).sum() + tail(z).sum(),
    "mask_as_factor": lambda z, k: z * (z > 0) + z * (z < 0),
    "heaviside": lambda z, k: np.heaviside(z, 0.5) * z + tail(z),
    "sign": lambda z, k: signed(z),
    "copysign": lambda z, k: np.copysign(np.tanh(abs(z)), z),
    "huber": lambda z, k: huber(z),
    "log_cosh": lambda z, k: abs(z) + np.log1p(np.exp(-2 * abs(z))),
    "norm": lambda z, k: np.linalg.norm(z) ** 2 + 0.5 * np.linalg.norm(z) * np.linalg.norm(z),
    "rows": lambda z, k: (np.linalg.norm(np.outer(z, [1.0, k]), axis=1) / k) ** 2,
    "std": lambda z, k: np.std(z * np.arange(len(z))) ** 2,
    "modulus": lambda z, k: abs(z * (1 + 2j)) ** 2 + np.hypot(z, k * z) ** 2,
    "root_of_squares": lambda z, k: np.sqrt(np.sum(z * z)) ** 2,
}


def differences(f, step=1e-4):
    below, at, above = f(-step), f(0.0), f(step)
    return (above - below) / (2 * step), (above - 2 * at + below) / step**2


def on_a_vector(f):
    return lambda z, k: np.sum(f(z * np.ones(11), k))


SMOOTH = SCALARS | {f"array_{name}": on_a_vector(f) for name, f in ARRAYS.items()}


def forward(f):
    return lambda z, k: jvp(lambda z: f(z, k), (z,), (1.0,))[1]


def assert_true_at_zero(f, derivatives, order):
    compiled = letrec.jit(lambda z, k: [d(z, k) for d in derivatives], target="interpret")
    for zero, k in ((0.0, 0.7), (-0.0, -1.3)):
        expected = differences(lambda z, k=k: f(z, k))[order - 1]
        np.testing.assert_allclose(compiled(zero, k), expected, atol=2e-3, rtol=1e-5)


@pytest.mark.parametrize("name", SMOOTH)
def test_the_slope_of(name):
    assert_true_at_zero(SMOOTH[name], (grad(SMOOTH[name]),), order=1)


@pytest.mark.slow
@pytest.mark.parametrize("name", SMOOTH)
def test_the_curvature_of(name):
    assert_true_at_zero(SMOOTH[name], (forward(grad(SMOOTH[name])),), order=2)


def test_every_mode_and_nesting_agrees():
    def f(z, k):
        return max(z, 0.0) + tail(z) + np.hypot(z, k * z) ** 2

    assert_true_at_zero(f, (forward(f), letrec.jacrev(f)), order=1)
    assert_true_at_zero(f, (forward(grad(f)), grad(grad(f)), forward(forward(f))), order=2)


def both_modes(f, x, target="interpret"):
    def both(x):
        return grad(f)(x), [jvp(f, (x,), (row,))[1] for row in np.eye(len(x))]

    return letrec.jit(both, target=target)(np.array(x, float))


def distances(x):
    points = x.reshape(-1, 2)
    return np.sqrt(((points[:, None] - points[None]) ** 2).sum(-1))


def by_products(x):
    points = x.reshape(-1, 2)
    squares = (points * points).sum(1)
    return np.sqrt(np.maximum(squares[:, None] + squares - 2 * points @ points.T, 0))


def matern(x):
    d = distances(x) / x[2]
    return np.sum(x[5] * (1 + d) * np.exp(-d) + np.exp(-(d**2)))


def doses(p):
    ratio = np.array([0.0, 1.0, 2.0]) / p[0]
    powers = ratio ** p[1] + np.exp(p[1] * np.log(ratio)) + np.cbrt(ratio)
    return np.sum(powers / (1 + powers) + 1 / (1 + 1 / ratio))


FINITE = {
    "distances": (lambda x: np.sum(np.exp(-distances(x))), [0, 0, 1, 0, 0, 2]),
    "distances_by_products": (lambda x: np.sum(by_products(x)), [0, 0, 1, 0, 0, 2]),
    "matern": (matern, [0, 0, 1, 0, 0, 2]),
    "doses": (doses, [0.7, 0.3]),
    "zero_row": (lambda x: np.sum(np.sqrt(np.array([[0.0, 0.0], [1.0, 2.0]]) @ x)), [1, 2]),
    "masked": (lambda x: np.sum(np.cos(np.sqrt(abs(x)) * np.array([0.0, 1.0]))), [0, 2]),
    "indexed": (lambda x: np.cos(np.sqrt(abs(x)))[1], [0, 2]),
    "parts_of_a_gate": (lambda x: np.sum(sigmoid(x) * np.copysign(np.tanh(abs(x)), x)), [0, 2]),
    "poly1d": (lambda c: np.poly1d(c)(2.0) + np.poly1d(c).deriv().integ()(3.0), [0, 0, 2]),
    "zero_poly1d": (lambda c: np.poly1d(c)(2.0), [0, 0]),
    "polyadd": (lambda c: np.polyval(np.polyadd(c, c[1:]), 2.0), [0, 0, 2]),
    "zero_root": (lambda c: np.sum(np.exp(np.roots(c)).real), [1, -3, 2, 0]),
    "products": (lambda x: np.prod(x) + np.cumprod(x).sum() + np.sinc(x).sum(), [2, 0, 3]),
}
QUICK = "distances", "distances_by_products", "doses", "zero_row", "masked", "indexed", "poly1d"


def slow_if(is_slow, name):
    return pytest.param(name, marks=[pytest.mark.slow] * is_slow)


@pytest.mark.parametrize("name", [slow_if(name not in QUICK, name) for name in FINITE])
def test_both_modes_give_the_slope_of(name):
    f, x = FINITE[name]
    with np.errstate(all="ignore"):
        expected = [differences(lambda h, e=e: f(x + h * e), 1e-6)[0] for e in np.eye(len(x))]
    native = name in ("matern", "zero_row", "parts_of_a_gate")
    for found in both_modes(f, x, "native" if native else "interpret"):
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_bound_that_is_applied_twice_splits_the_slope_once(target):
    def identities(x):
        clipped = np.clip(np.clip(x[2:], 0, 1), 0, 1)
        return (
            np.maximum(np.maximum(x[0], 0), 0)
            + np.minimum(x[0], 0)
            + np.minimum(1, 1 + 2 * np.minimum(x[1], 0)) / 2
            + np.maximum(x[1], 0)
            + np.sum(clipped + np.minimum(x[2:], 0) + np.maximum(x[2:], 1))
        )

    for found in both_modes(identities, [0, 0, -1, 0, 0.5, 1, 2], target):
        np.testing.assert_allclose(found, 1)


def swing(frequency, depth):
    return swing(frequency, depth - 1) if depth else math.cos(frequency)


def test_a_root_is_followed_through_calls_and_views():
    def f(x):
        times = np.sqrt(x[1:3])[:, None] * np.arange(3.0)
        quarters = x[3] ** 0.25 * x[3] ** 0.75
        return swing(2 * math.sqrt(x[0]), len(x)) + np.sum(np.cos(times)) + quarters

    slope = -(math.sin(1) + 2 * math.sin(2)) / 2
    for found in both_modes(f, [0, 0, 1, 0]):
        np.testing.assert_allclose(found, [np.nan, np.nan, slope, np.nan])


def test_a_limit_is_found_or_is_nan(target):
    def limits(x):
        root, frequency = np.sqrt(x[0]), x[5] ** 0.5
        return (
            np.sqrt(x[1]) ** 2
            + (1 + root) * np.exp(-root)
            + np.sum(np.cos(np.sqrt(x[2:3])))
            + np.cbrt(x[3] ** 3)
            + np.exp(np.log(x[4]))
            + np.sum(np.cos(frequency * np.arange(12)))
            + 1 / (1 + 1 / x[6])
            + np.cbrt(x[7]) ** 3
            + np.cbrt(x[8])
            + x[9]
        )

    for found in both_modes(limits, np.zeros(10), target):
        np.testing.assert_array_equal(found, [np.nan, 1, *[np.nan] * 6, np.inf, 1])


def test_the_curvature_of_another_function_of_a_norm_is_nan():
    f = letrec.jit(lambda w: np.cos(np.linalg.norm(w)), target="interpret")
    assert not grad(f)(np.zeros(2)).any()
    assert np.isnan(letrec.hessian(f)(np.zeros(2)).diagonal()).all()


CONVENTIONS = {
    "penalty_beside_a_loss": (lambda w: np.sum(np.logaddexp(0, w)) + np.sum(abs(w)), [0.5] * 2),
    "penalty_beside_a_model": (lambda w: sigmoid(w @ np.ones(2)) + np.sum(abs(w)), [0.25] * 2),
    "penalty_beside_a_product": (lambda w: relu(w[0] * w[1]) + abs(w[0]), [0, 0]),
    "penalty_beside_a_count": (lambda w: np.sum(abs(w)) + np.sum(w > 0), [0, 0]),
    "bent_penalty": (lambda w: np.sum(np.log1p(abs(w))), [0, 0]),
    "lengths": (lambda w: np.hypot(w[0], w[1]) + math.hypot(*w) + abs(w[0] + 1j * w[1]), [0, 0]),
    "other_elements": (lambda w: np.exp(abs(w[0])) + max(w[1], 0.0), [0, 1]),
    "jump": (lambda w: np.sign(w[0]) * (w[1] + 1) + 0 * abs(w[0]), [0, 0]),
    "guarded_roots": (
        lambda w: np.sum(np.where(w > 0, np.sqrt(w), 0) + np.where(w < 0, np.sqrt(-w), 0)),
        [0, 0],
    ),
    "initial": (lambda w: np.max(w, initial=-1) + np.min(w, initial=0), [1 / 2 + 1 / 3] * 2),
}


@pytest.mark.parametrize("name", CONVENTIONS)
def test_the_convention_stands_for(name):
    f, expected = CONVENTIONS[name]
    for found in both_modes(f, [0, 0]):
        np.testing.assert_allclose(found, expected)


def test_a_coefficient_that_a_product_drops_has_no_finite_slope():
    for found in both_modes(lambda c: np.polyval(np.polymul(c, [1.0, 2.0]), 2.0), [0, 1, 3]):
        np.testing.assert_array_equal(found, [np.nan, 8, 4])


def test_other_calls_of_a_differentiated_function_are_left_as_they_are(interpreted):
    def f(x, depth):
        return f(x, depth - 1) if depth else relu(x) - relu(-x)

    value, slope = interpreted(lambda x: (f(x, 2), grad(f)(x, 2)))(0.0)
    assert (type(value), slope) == (int, 1)


SCORES = np.array([0.3, -1.0, 0.7])


def mixture(w):
    return special.logsumexp(np.log(w) + SCORES)


def chain(w):
    belief = np.log(w)
    for _ in range(2):
        belief = np.logaddexp(belief[::-1], belief + SCORES)
    return np.logaddexp.reduce(belief)


def odds(w):
    return np.sum(special.expit(np.log1p(-(1 - w) / 2 - 0.5 * (1 - w)) + SCORES))


@pytest.mark.parametrize("mode", [grad, letrec.jacfwd])
@pytest.mark.parametrize("f", [mixture, chain, odds, lambda w: special.softmax(np.log(w)) @ SCORES])
def test_an_exponential_does_not_hide_the_slope_of_a_far_logarithm(f, mode):
    w = np.array([0.0, 0.4, 0.6])
    with np.errstate(all="ignore"):
        wanted = [(f(w + step) - f(w)) / 1e-7 for step in 1e-7 * np.eye(3)]
    got = mode(f)(w)
    assert np.isnan(got[0]) or got[0] == pytest.approx(wanted[0], abs=1e-5)
    np.testing.assert_allclose(got[1:], wanted[1:], atol=1e-5)


@pytest.mark.parametrize("mode", [grad, letrec.jacfwd])
def test_a_logarithm_of_zero_that_is_discarded_or_cannot_move_has_no_slope(mode):
    def f(w):
        held = special.logsumexp(np.log(w * np.array([0, 1, 1])) + SCORES)
        return held + special.logsumexp(np.log(w)[1:] + SCORES[1:])

    w, shares = np.array([0.0, 0.4, 0.6]), np.exp(SCORES) * [0, 1, 1]
    np.testing.assert_allclose(mode(f)(w), 2 * shares / (w @ shares))


def through_polar_form(x):
    return np.sqrt(x[0] ** 2 + x[1] ** 2) * np.cos(np.arctan2(x[1], x[0]))


def with_its_phase(x):
    z = x[:1] + 1j * x[1:]
    return np.sum((np.tanh(abs(z)) * np.exp(1j * np.angle(z))).real)


def on_the_axis(x):
    tilt, turn = math.atan2(math.hypot(x[0], x[1]), 1.0), math.atan2(x[1], x[0])
    return math.sin(tilt) * math.cos(turn)


def scalar_phase(x):
    z = x[0] + 1j * x[1]
    return (np.abs(z) * np.exp(1j * np.angle(z))).real


def from_its_logarithm(x):
    sign, size = np.linalg.slogdet(np.diag(x + np.arange(2.0)))
    return sign * np.exp(size)


def quaternion(x):
    return math.copysign(math.sqrt(max(0.0, 2 - 2 * math.cos(x[0]))), math.sin(x[0]))


def walk(x):
    place = np.zeros(2)
    for _ in range(20):
        place = place + np.sqrt(x[0]) * np.array([1.4, -0.2]) / 20
    return np.mean(place * place)


# Each has the slope (1, 0) at zero, which a zero among its parts would hide.
HIDDEN = {
    "polar_form": through_polar_form,
    "phase": with_its_phase,
    "scalar_phase": scalar_phase,
    "sine": lambda x: np.linalg.norm(x) * np.sin(np.arctan2(x[0], x[1])),
    "axis": on_the_axis,
    "slogdet": from_its_logarithm,
    "signed_product": lambda x: (
        np.prod(np.sign(y := x + np.arange(2))) * np.exp(np.log(abs(y)).sum())
    ),
    "signed_root": lambda x: np.sum(np.sign(x[:1]) * np.sqrt(-np.expm1(-(x[:1] ** 2)))),
    "quaternion": quaternion,
    "complex_root": lambda x: 2 * cmath.cosh(cmath.sqrt(x[0])).real,
    "temperature": lambda x: special.softmax(np.log(np.array([x[0], 1])) / (1 + x[1]))[0],
    "decibels": lambda x: 10 ** (np.sum(10 * np.log10(x + np.arange(2))) / 10),
    "probit": lambda x: special.ndtr(special.ndtri(x))[0],
    "fisher": lambda x: np.tanh(np.arctanh(x - 1))[0],
    "parallel": lambda x: 1 / np.sum(1 / (x + np.arange(2))),
    "geometric_mean": lambda x: np.exp(np.mean(np.log(x + np.arange(2)))) ** 2,
    "random_walk": walk,
    "gamma": lambda x: 1 / special.gamma(x[0]),
}


@pytest.mark.parametrize("name", [slow_if(i % 3, name) for i, name in enumerate(HIDDEN)])
def test_a_zero_does_not_hide_the_slope_of(name):
    for found in both_modes(HIDDEN[name], [0, 0]):
        np.testing.assert_allclose(np.where(np.isfinite(found), found, [1, 0]), [1, 0], atol=1e-9)
    for found in both_modes(HIDDEN[name], [1e-5, 1e-5]):
        np.testing.assert_allclose(found, [1, 0], atol=1e-3)


def test_what_cannot_move_has_no_slope_beside_a_tilted_zero():
    doses = np.array([0.0, 1.0, 2.0])
    logs = np.array([-np.inf, 0.0, 1.0])

    def f(p):
        speed, heading = np.hypot(p[2], p[3]), np.arctan2(p[3], p[2])
        pooled = special.logsumexp(p[0] * logs + np.log(p[1])) + 1 / np.sum(p[0] / doses + 1 / p[1])
        return pooled + speed * speed * np.cos(heading)

    for found in both_modes(f, [1, 2, 0, 0]):
        np.testing.assert_allclose(found, [special.expit(1), 0.5, 0, 0], atol=1e-12)


def floored_counts(p):
    counts = np.array([1.0, 900.0])
    chances = np.exp(counts * np.log(p[0]) - p[1] - special.gammaln(counts + 1))
    return np.sum(np.log(chances + 1e-300))


def floored_density(p):
    logs = np.array([0.0, -np.inf])
    return np.sum(np.log(np.exp(logs + np.log(p[0]) - p[1]) + 1e-300))


def floored_product(p):
    first, second = (np.exp(np.log(p[0]) - p[1] * k) for k in (1, 900))
    return np.log(first) + np.log(first * second + 1e-300)


@pytest.mark.parametrize("f", [floored_counts, floored_density, floored_product])
def test_a_floor_under_an_underflow_does_not_magnify_a_tilt(f):
    for found in both_modes(f, [2, 3]):
        np.testing.assert_allclose(found, [0.5, -1])
    np.testing.assert_allclose(
        letrec.jit(letrec.hessian(f), target="interpret")(np.array([2.0, 3.0])),
        [[-0.25, 0], [0, 0]],
        atol=1e-12,
    )


@pytest.mark.slow
@pytest.mark.parametrize("f", [floored_counts, floored_density, floored_product])
def test_nor_in_a_sparse_jacobian(f):
    found = letrec.sparse_jacobian(lambda p: np.array([f(p)]))(np.array([2.0, 3.0]))
    np.testing.assert_allclose(found.toarray(), [[0.5, -1]])


@pytest.mark.slow
def test_a_sparse_jacobian_shows_the_slope_by_a_zero_weight():
    def mixture(w):
        logs = np.log(w) + np.array([0.3, -0.2, 0.1])
        return np.array([1e-3 * np.log(np.exp(logs).sum())])

    (found,) = letrec.sparse_jacobian(mixture)(np.array([0.5, 0.0, 0.5])).toarray()
    assert not np.isfinite(found[1])
    np.testing.assert_allclose(found[::2], 2e-3 * special.softmax([0.3, 0.1]))
