"""Derivatives at repeated eigenvalues and singular values, against finite differences."""

import numpy as np
import pytest
from scipy import linalg

import letrec


def with_spectrum(*values):
    """Rounding leaves the repeated values a little apart."""
    q = np.linalg.qr(np.random.default_rng(1).normal(size=(len(values),) * 2))[0]
    return (q * values) @ q.T


def differences(f, order, step=1e-2):
    """A derivative at zero, from the polynomial through nine points."""
    points = np.arange(-4, 5)
    return np.polyfit(points, [f(x * step) for x in points], 8)[-1 - order] * order / step**order


def forward(f):
    return lambda t, *data: letrec.jvp(lambda t: f(t, *data), (t,), (1.0,))[1]


def along_a_line(function):
    def f(t, a, direction, form):
        result = function(a + t * direction, form)
        total = np.sum(result * np.cos(np.arange(result.size)).reshape(result.shape)).real
        return total + total**2

    return f


def assert_derivatives(derivative, f, order, cases, accuracy=1e-8):
    for a, form, *step in cases:
        real, imaginary = np.random.default_rng(2).normal(size=(2, *a.shape)) / 2
        direction = real + 1j * imaginary if np.iscomplexobj(a) else real
        wanted = differences(lambda t: f(t, a, direction, form), order, *step)  # noqa: B023
        found = derivative(0.0, a, direction, form)
        assert found == pytest.approx(wanted, accuracy * 100 ** (order - 1), 1e-8), (form, a)


LOGARITHM, EXPONENTIAL, PROJECTOR, STEP, CLIPPED, TOP, LOWEST = range(7)


def by_eigenvectors(a, form):
    w, v = np.linalg.eigh((a + a.conj().T) / 2)  # the line that the error names
    if form >= TOP or form == PROJECTOR:
        chosen = v[:, :2] if form == PROJECTOR else v[:, -1:] if form == TOP else v[:, :1]
        return chosen @ chosen.conj().T
    if form == STEP:
        return (v / (1 + np.exp(200 * (w - 1)))) @ v.conj().T
    w = np.log(w) if form == LOGARITHM else np.exp(w) if form == EXPONENTIAL else w.clip(0, 1.001)
    return v @ np.diag(w) @ v.conj().T


SMOOTH = [
    (np.eye(3), LOGARITHM),  # where every cotangent of the vectors is zero
    (with_spectrum(1, 1, 1), LOGARITHM),
    (with_spectrum(1, 1 + 1e-10, 3), LOGARITHM),
    (with_spectrum(1, 1 + 1e-7, 3), EXPONENTIAL),
    (np.zeros((3, 3)), EXPONENTIAL),
    (with_spectrum(1, 1, 1) - np.eye(3), EXPONENTIAL),
    (np.eye(12), EXPONENTIAL),
    (with_spectrum(1, 1, 2, 5), PROJECTOR),
    (with_spectrum(1, 1, 2, 5), TOP),
    (np.eye(3), STEP, 1e-4),
]


@pytest.mark.slow
def test_functions_of_a_matrix_have_gradients_at_ties_and_single_vectors_are_refused():
    f = along_a_line(by_eigenvectors)
    gradient = letrec.grad(f)
    assert_derivatives(gradient, f, 1, [*SMOOTH, (np.eye(3), CLIPPED, 1e-5)])
    for a in (np.eye(3), with_spectrum(1, 1, 2)):
        with pytest.raises(ValueError, match=r"repeated eigenvalues.*use them all alike") as raised:
            gradient(0.0, a, np.ones((3, 3)), LOWEST)
        shown = [*map(str, raised.traceback), *getattr(raised.value, "__notes__", ())]
        assert "the line that the error names" in "".join(shown)
    a, direction = with_spectrum(1, 1 + 1e-9, 2), np.ones((3, 3))
    wanted = differences(lambda t: f(t, a, direction, LOWEST), 1, 3e-11)
    assert gradient(0.0, a, direction, LOWEST) == pytest.approx(wanted, rel=1e-3)


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        (forward, letrec.grad),
        pytest.param(letrec.grad, letrec.grad, marks=pytest.mark.slow),
        pytest.param(letrec.grad, forward, marks=pytest.mark.slow),
        pytest.param(forward, forward, marks=pytest.mark.slow),
    ],
)
def test_functions_of_a_matrix_have_second_derivatives_at_ties(outer, inner):
    f = along_a_line(by_eigenvectors)
    assert_derivatives(letrec.jit(outer(inner(f))), f, 2, SMOOTH)


POLAR, KABSCH, SHRUNK, TRUNCATED = range(4)


def by_singular_vectors(a, form):
    if form == TRUNCATED:
        return np.linalg.pinv(a, 0.5)
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    if form == KABSCH:
        u[:, -1] *= np.sign(np.linalg.det(u @ vh).real)
    return (u * np.tanh(s) if form == SHRUNK else u) @ vh


@pytest.mark.slow
@pytest.mark.parametrize(("order", "dtype"), [(1, float), (2, float), (1, complex)])
def test_polar_factors_have_derivatives_at_ties(order, dtype):
    f, tall = along_a_line(by_singular_vectors), np.eye(4, 3)
    cases = [(np.eye(3), POLAR), (tall, POLAR), (tall.T, SHRUNK), (0 * tall, SHRUNK)]
    cases += [(with_spectrum(2, 2, 0.5, 0.5), TRUNCATED), (with_spectrum(1, -1, 2), POLAR)]
    cases += [(with_spectrum(1, 1, 0), KABSCH)] * (dtype is float)
    derivative = letrec.jit(forward(f) if order == 1 else forward(letrec.grad(f)))
    assert_derivatives(derivative, f, order, [(a.astype(dtype), form) for a, form in cases])


@pytest.mark.slow
def test_hermitian_matrices_have_gradients_at_ties():
    f = along_a_line(by_eigenvectors)
    assert_derivatives(letrec.grad(f), f, 1, [(a + 0j, *rest) for a, *rest in SMOOTH])


def by_general_eigenvalues(a, form):
    if form == 0:
        return np.array([np.prod(np.linalg.eigvals(a) + 2).real])
    w, v = np.linalg.eig(a)
    if form == 1:
        return (v @ np.diag(np.exp(w)) @ np.linalg.inv(v)).real
    return np.array([np.sum(np.exp(w)).real])


@pytest.mark.slow
@pytest.mark.sweep  # its last digit follows the rounding of the processor's LAPACK
def test_symmetric_functions_of_eigenvalues_have_gradients_at_defective_matrices():
    f, cases = along_a_line(by_general_eigenvalues), []
    for n in (2, 3, 4):
        basis = np.random.default_rng(n).normal(size=(n, n))
        for block in (np.eye(n, k=1), np.eye(n, k=1) - np.eye(n) / 2):
            cases += [(a, k) for a in (block, basis @ block @ linalg.inv(basis)) for k in (0, 2)]
    short, long = ([case for case in cases if (len(case[0]) == 4) == flag] for flag in (0, 1))
    short += [(np.eye(3), 1), (np.ones((4, 4)) / 4 - np.eye(4), 1)]
    assert_derivatives(slope := letrec.grad(f), f, 1, short)
    assert_derivatives(slope, f, 1, long, accuracy=1e-6)


@pytest.mark.slow
def test_a_stack_in_single_precision_has_a_hessian_at_ties():
    def energy(x):
        f = x.reshape(2, 2, 2)
        return np.sum(np.linalg.svdvals(f) ** 2.6) + np.sum(np.linalg.eigvalsh(f.mT @ f) ** 1.3)

    x, direction = np.array([1.0, 0, 0, 1, 0.6, -0.8, 0.8, 0.6]), np.cos(np.arange(8))
    wanted = differences(lambda t: energy(x + t * direction), 2)
    found = letrec.hessian(energy)(x.astype(np.float32))
    assert found.dtype == np.float32
    assert direction @ found @ direction == pytest.approx(wanted, rel=1e-3)


def whitened(data):
    w, v = np.linalg.eigh(data.T @ data)
    kept = w > 1e-12
    return np.sum(np.cos((v[:, kept] / np.sqrt(w[kept])) @ v[:, kept].T))


@pytest.mark.slow
def test_values_of_zero_that_a_function_leaves_out_stay_out():
    data, direction = np.random.default_rng(0).normal(size=(2, 2, 5))
    wanted = differences(lambda t: whitened(data + t * direction), 1)
    assert np.sum(letrec.grad(whitened)(data) * direction) == pytest.approx(wanted, rel=1e-7)


@pytest.mark.slow
def test_effects_happen_once_and_a_draw_moves_with_its_covariance(capsys):
    def spread(model, rng, calls):
        calls.append(len(calls))
        print("drawing")
        x = rng.multivariate_normal(np.zeros(2), model["cov"] * model["scale"], size=4)
        return np.sum(x.T @ x * np.array([[1.0, 2], [2, 3]]))

    rng, twin, calls = np.random.default_rng(0), np.random.default_rng(0), [0]
    both = letrec.value_and_grad(letrec.jit(spread, target="interpret"))
    value, gradient = both({"cov": np.eye(2), "scale": 4.0}, rng, calls)
    x = twin.multivariate_normal(np.zeros(2), 4 * np.eye(2), size=4)
    assert (calls, capsys.readouterr().out, rng.random()) == ([0, 1], "drawing\n", twin.random())

    def moved(t):
        y = x @ linalg.sqrtm(np.eye(2) + t * direction)
        return np.sum(y.T @ y * np.array([[1.0, 2], [2, 3]]))

    direction = np.array([[0.3, 1], [1, -0.5]])
    assert (value, gradient["scale"]) == pytest.approx((moved(0), moved(0) / 4))
    assert np.sum(gradient["cov"] * direction) == pytest.approx(differences(moved, 1))


@pytest.mark.slow
def test_pullbacks_checkpoints_and_handlers_meet_ties():
    def root(a):
        w, v = np.linalg.eigh(a + a.T)
        if w[0] < 0:
            raise ArithmeticError
        return (v * np.sqrt(w)) @ v.T

    @letrec.jit(target="interpret")
    def guarded(a):
        try:
            return letrec.grad(lambda a: letrec.checkpoint(root)(a)[0, 1])(a)
        except ArithmeticError:
            return a

    a, wanted = np.eye(2) / 2, np.array([[0, 0.5], [0.5, 0]])
    np.testing.assert_allclose(guarded(a), wanted, atol=1e-10)
    np.testing.assert_array_equal(guarded(-a), -a)
    pullback = letrec.vjp(letrec.jit(root, target="interpret"), a)[1]
    np.testing.assert_allclose(pullback(np.eye(2, k=1))[0], wanted, atol=1e-10)
