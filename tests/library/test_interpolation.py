"""Interpolants, filters and distances against SciPy, and their gradients against differences."""

import numpy as np
import pytest
from library.harness import EXHAUSTIVE, assert_same, define, leaves, outcome
from scipy import interpolate, ndimage, signal
from scipy.spatial import distance

import letrec

_random = np.random.default_rng(3)
KNOTS, DATA = np.array([-2.1, -1.0, 0.2, 0.5, 1.7, 3.0]), _random.normal(size=(6, 7))
POINTS = np.array([-3.3, -1.4, 0.31, 2.2, 8.6])
NAMES = {
    "I": interpolate,
    "ndimage": ndimage,
    "signal": signal,
    "distance": distance,
    "periodic": interpolate.CubicSpline(KNOTS, [1, 2, 0, 4, 3, 1], bc_type="periodic"),
    "surface": interpolate.RectBivariateSpline(KNOTS, np.arange(7), DATA),
    "curve": interpolate.interp1d(KNOTS, DATA.T, "cubic", bounds_error=False, fill_value=(1, 2)),
    "table": interpolate.RegularGridInterpolator((KNOTS, np.arange(7)), DATA, "linear", False, 0.5),
    "tck": interpolate.splrep(KNOTS, DATA[:, 0]),
    "basis": interpolate.make_interp_spline(KNOTS, DATA, 2),
}
CASES = {
    "cubic": "I.CubicSpline(t, y)(x), I.CubicSpline(t[:3], y[0, :3], 0, 'natural')(x[1], 1)",
    "ends": "I.CubicSpline(t[:3], y.T[:, :3], 1)(x),"
    " I.CubicSpline(t, y[:, 0], 0, ((1, 2), (2, x[0])))(x)",
    "monotone": "I.PchipInterpolator(t, y).derivative()(x), periodic(x)",
    "splines": "I.make_interp_spline(t, y[:, 0])(x, 1), basis(x), I.splev(x, tck, 0, 3)",
    "surfaces": "surface(x, t), surface.ev(x, x[0]),"
    " I.bisplev(x[2], t[4], (*surface.tck, 3, 3), 1)",
    "curves": "I.interp1d(t[::-1], y[:, 0], fill_value='extrapolate')(x), curve(x)",
    "grids": "I.RegularGridInterpolator((t[::-1], t), y[:, :6])(x[1:3]), table((x, x[2]))",
    "sampling": "ndimage.map_coordinates(y, [x + 1, t[1:] + 1.3]),",
    "edges": "ndimage.map_coordinates(y[0], [x], mode='nearest'),"
    " ndimage.map_coordinates(y[0], [x], order=2, mode='reflect'),"
    " ndimage.map_coordinates(y[0], [x], order=1, mode='mirror')",
    "blur": "ndimage.gaussian_filter(y, (x[3], 0.6), (0, 2)),"
    " ndimage.convolve(x, t[:4], mode='wrap')",
    "convolution": "signal.convolve(y[:2, :4], y, 'same'), signal.correlate(t, x, 'valid')",
    "transforms": "signal.fftconvolve(np.tile(x, 50), np.tile(t, 40))[::50],",
    "feedback": "signal.lfilter(x[:2], t[::-1], y, 0), *signal.lfilter(x[:3], t[:2], t, zi=x[3:])",
    "distances": "distance.cdist(y, y[:2]), distance.pdist(y, 'cosine'),"
    " distance.pdist(y, 'minkowski', p=3)",
}
"""Tuples, in the knots `t`, the data `y` and the points `x`."""


def function_of(name):
    return define("values", ["t", "y", "x"], [f"return {CASES[name]}"], **NAMES)


def sample(quick, slow):
    chosen = CASES if EXHAUSTIVE else [*quick, *slow]
    return [pytest.param(name, marks=[] if name in quick else pytest.mark.slow) for name in chosen]


@pytest.mark.parametrize(
    "name", sample(["feedback"], ["cubic", "splines", "grids", "sampling", "distances"])
)
def test_values(name):
    function = function_of(name)
    compiled = letrec.jit(function, target="interpret")
    assert_same(compiled(KNOTS, DATA, POINTS), outcome(function, [KNOTS, DATA, POINTS]), 1e-11)


@pytest.mark.parametrize("name", sample([], ["feedback"]))
def test_gradients(name):
    function, args = function_of(name), (KNOTS, DATA, POINTS)
    count = len(leaves(function(*args)))
    terms = " + ".join(f"np.sum(np.sin(found[{at}] / 9))" for at in range(count))
    loss = define("loss", "tyx", ["found = f(t, y, x)", f"return {terms}"], f=function)
    gradient = letrec.jit(letrec.grad(loss, (0, 1, 2)), target="interpret")(*args)
    for at, found in enumerate(gradient):
        step = 1e-6 * np.random.default_rng(at).normal(size=found.shape)
        up, down = (loss(*args[:at], args[at] + s * step, *args[at + 1 :]) for s in (1, -1))
        assert np.sum(found * step) == pytest.approx((up - down) / 2, 1e-5, 1e-13)


@pytest.mark.slow
def test_a_spline_that_is_made_inside_comes_out_as_scipys():
    made = letrec.jit(lambda y: interpolate.CubicHermiteSpline(KNOTS, y, -y), target="interpret")
    expected = interpolate.CubicHermiteSpline(KNOTS, DATA, -DATA)
    assert made(DATA).integrate(0, 1) == pytest.approx(expected.integrate(0, 1))


def test_an_attribute_that_only_scipys_object_has_is_refused_and_not_denied():
    def has(name):
        return lambda y: hasattr(interpolate.CubicSpline(KNOTS, y), name)

    with pytest.raises(letrec.CompileError, match="`extrapolate` of CubicSpline is not supported"):
        letrec.jit(has("extrapolate"), target="interpret")(DATA)
    assert not letrec.jit(has("shape"), target="interpret")(DATA)
