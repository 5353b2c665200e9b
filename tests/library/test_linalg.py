"""Linear algebra on harder matrices than the table's, and its derivatives beyond the first."""

import itertools
import math

import numpy as np
import pytest
import scipy.linalg
from library.harness import EXHAUSTIVE, Case, assert_same, compiled, define, outcome

import letrec

DTYPES = [float, complex] if EXHAUSTIVE else [float]


def random_matrix(random, shape, dtype=float):
    a = random.normal(size=shape)
    return a + 1j * random.normal(size=shape) if dtype is complex else a


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES)
def test_larger_matrices_give_numpys_factors_signs_included(dtype):
    function, ours = compiled(
        "np.linalg.solve(sq, m), np.linalg.slogdet(sq), np.linalg.cholesky(pd), np.linalg.qr(m),"
        " np.linalg.eigh(pd, 'U'), np.linalg.svd(m), np.linalg.lstsq(m, sq[0])"
    )
    random = np.random.default_rng(0)
    for rows, columns in [(2, 7), (9, 9), (70, 30), (40, 90)]:
        sq, m = (random_matrix(random, (rows, width), dtype) for width in (rows, columns))
        args = m, sq, sq @ sq.conj().T + np.eye(rows)
        assert_same(ours(*args), function(*args), tolerance=1e-8)


def test_least_squares_with_a_bad_condition_or_a_low_rank():
    function, ours = compiled("np.linalg.lstsq(m, v)", "interpret")
    m = np.vander(np.linspace(0, 1, 30), 12)  # its condition number is 1e8
    np.testing.assert_allclose(ours(m @ np.arange(12.0), m)[0], np.arange(12.0), atol=1e-6)
    m = m[:, :3] @ m[:3]
    assert_same(ours(m[:, 0] ** 2, m), function(m[:, 0] ** 2, m), tolerance=1e-7)


def test_the_exponential_of_a_rotation_at_every_scale():
    exponential = compiled("linalg.expm(sq)", "interpret")[1]
    for angle in (0.0, 1e-9, 1.0, 4.25, 300.0):
        c, s = math.cos(angle), math.sin(angle)
        turned = exponential(np.array([[0, -angle], [angle, 0]]))
        np.testing.assert_allclose(turned, [[c, -s], [s, c]], 1e-12)


@pytest.mark.parametrize("text", ["svd(sq)", "lstsq(sq, sq)", "pinv(sq)", "eigvals(sq)"])
def test_iterations_refuse_what_is_not_finite(text):
    ours = compiled(f"np.linalg.{text}", "interpret")[1]
    for odd in (np.nan, np.inf):
        assert isinstance(outcome(ours, [np.diag([1, odd, 2])]), np.linalg.LinAlgError)


def log_volume(a):
    """Adds to the diagonal until the factorisation succeeds."""
    jitter = 0.0
    while True:
        try:
            return np.log(np.diag(np.linalg.cholesky(a + jitter * np.eye(len(a))))).sum()
        except np.linalg.LinAlgError:
            jitter += 1.0


@pytest.mark.slow
def test_a_failure_can_be_caught_under_a_gradient():
    both = letrec.jit(letrec.value_and_grad(log_volume), target="interpret")
    value, gradient = both(np.diag([-1.5, 2]))
    assert value == pytest.approx(math.log(0.5 * 4) / 2)
    np.testing.assert_allclose(gradient, np.diag([1, 0.125]))


def forward(f):
    return lambda t, *data: letrec.jvp(lambda t: f(t, *data), (t,), (1.0,))[1]


SQUARE, TALL, WIDE = (4, 4), (5, 3), (3, 5)
PATHS = [
    ("np.linalg.solve(a, a.T[0] ** 2), np.linalg.slogdet(a)", [SQUARE]),
    ("np.linalg.eigh(a)", [SQUARE]),
    ("np.linalg.svd(a.real, False)", [SQUARE, TALL, WIDE]),
    ("np.linalg.qr(a, 'complete')", [SQUARE, TALL, WIDE]),
    ("np.linalg.cholesky(a + 9 * np.eye(4)), np.linalg.eigvalsh(a, 'U')", [SQUARE]),
    ("np.linalg.eig(a + 0j)", [SQUARE]),
    ("np.linalg.lstsq(a, a[:, 0] ** 2)[::3]", [SQUARE, TALL, WIDE]),
    ("np.linalg.pinv(a, 0.5), np.linalg.pinv(a[:, :2] @ a[:2], 1e-9)", [TALL, WIDE]),
]
MODES = list(itertools.product([letrec.grad, forward], repeat=2))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("at", range(len(PATHS) if EXHAUSTIVE else len(MODES)))
def test_second_derivatives_along_a_path_in_each_pair_of_modes(at, dtype):
    text, shapes = PATHS[at]
    lines = ["a = start + t * direction", f"results = {text}"]
    lines += ["return sum(np.sum(np.sin(r)).real for r in parts(results))"]
    f = define("f", ["t", "start", "direction"], lines, parts=flattened)
    outer, inner = MODES[at % len(MODES)]
    curvature = letrec.jit(outer(inner(f)), target="interpret")
    for shape in shapes:
        path = tuple(random_matrix(np.random.default_rng(at), (2, *shape), dtype))
        below, here, above = (f(t, *path) for t in (-1e-4, 0.0, 1e-4))
        assert curvature(0.0, *path) == pytest.approx((above - 2 * here + below) / 1e-8, 1e-4, 1e-5)


def flattened(results):
    return (*results[:-1], *results[-1]) if isinstance(results[-1], tuple) else results


def by_permutations(a):
    """Leibniz's formula."""
    signs = lambda order: (-1) ** sum(i > j for i, j in itertools.combinations(order, 2))  # noqa: E731
    orders = itertools.permutations(range(len(a)))
    return sum(signs(o) * math.prod(a[i][j] for i, j in enumerate(o)) for o in orders)


@pytest.mark.slow
def test_the_determinant_has_first_and_third_derivatives_at_every_rank():
    def f(t, a, direction):
        return np.linalg.det(a + t * direction)

    third = letrec.jit(forward(forward(forward(f))), target="interpret")
    derivatives = [letrec.grad(letrec.jit(f, target="interpret")), third]
    random = np.random.default_rng(0)
    u, v, direction = random.normal(size=(3, 4, 4))
    rounded = [u[:, :rank] @ v[:rank] for rank in range(5)]
    for a in [*rounded, np.ones((4, 4)), np.arange(16.0).reshape(4, 4), np.diag([1, 2, 0, 1e-9])]:
        line = np.frompyfunc(lambda x, dx: np.polynomial.Polynomial([x, dx]), 2, 1)(a, direction)
        expected = [by_permutations(line).deriv(order)(0) for order in (1, 3)]
        actual = [derivative(0.0, a, direction) for derivative in derivatives]
        np.testing.assert_allclose(actual, expected, 1e-9, 1e-9)


@pytest.mark.slow
def test_the_gradient_of_a_determinant_keeps_its_digits_when_rows_differ_in_scale():
    gradient = letrec.grad(Case("np.linalg.det(sq)").function)
    sq = np.array([[1, 2, 3], [2, 4, 1], [4, 9, 5]]) * np.array([[1], [1e-20], [1e-40]])
    cofactors = [np.cross(sq[(row + 1) % 3], sq[(row + 2) % 3]) for row in range(3)]
    np.testing.assert_allclose(gradient(sq), cofactors, 1e-12)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:invalid value")
def test_what_does_not_reach_the_result_may_hold_nan():
    def f(w, matrices, sides):
        total = np.sum(np.linalg.solve(matrices[0] + w, sides)[:, 0])
        for matrix in matrices:
            size = np.sum(np.sin(np.linalg.inv(matrix * w) + np.linalg.cholesky(matrix * w)))
            total += size if matrix[0, 0] > 0 else 0.0
        return total

    data = np.stack([2 * np.eye(3) + 0.1, np.full((3, 3), np.nan)]), np.array([[1, np.nan]] * 3)
    expected = (f(1.1 + 1e-6, *data) - f(1.1 - 1e-6, *data)) / 2e-6
    gradient = letrec.grad(f)
    assert gradient(1.1, *data) == pytest.approx(expected)
    assert np.isnan(gradient(1.1, data[0], data[1][:, ::-1].copy()))


def test_sums_over_equal_eigenvalues_have_gradients():
    for name in ("eigvalsh(pd + pd.T)", "svd(pd + pd.T)[1]"):
        gradient = letrec.grad(compiled(f"np.log(np.linalg.{name}).sum()", "interpret")[1])
        for pd in (np.eye(3), np.eye(4) + 1):
            np.testing.assert_allclose(gradient(pd), np.linalg.inv(pd), atol=1e-12)


@pytest.mark.slow
def test_eigenvalues_of_a_diagonal_matrix_have_second_derivatives():
    def lowest(x):
        return np.linalg.eigvalsh(np.array([[1.0, x], [x, 3.0]]))[0]  # 2 - sqrt(1 + x * x)

    curvature = letrec.jit(letrec.grad(letrec.grad(lowest)), target="interpret")
    assert curvature(0.0) == pytest.approx(-1)


def test_the_exponential_keeps_a_slow_rate_beside_a_fast_one():
    def amounts(rates):
        return scipy.linalg.expm(rates)[:, 0]

    fast, left = 1e18, np.exp(-1)
    rates = np.array([[-fast, 0, 0], [fast, -1, 0], [0, 1, 0]])
    found, slopes = letrec.jvp(amounts, (rates,), (np.array([[0, 0, 0], [0, -1, 0], [0, 1.0, 0]]),))
    np.testing.assert_allclose([found, slopes], [[0, left, 1 - left], [0, -left, left]], 1e-13)


@pytest.mark.slow
def test_roots_and_logarithms_where_values_repeat_or_are_complex():
    def identities(a):
        root = scipy.linalg.sqrtm(a).real
        u, p = scipy.linalg.polar(a)
        return root, root @ root, scipy.linalg.expm(scipy.linalg.logm(a).real), u @ p, u.T @ u

    moved = letrec.jit(lambda a, da: letrec.jvp(identities, (a,), (da,)), target="interpret")
    da = random_matrix(np.random.default_rng(0), (3, 3))
    turn = np.array([[-1, 2, 0.5], [-3, -1, 1], [0, 0.1, 40]])
    for a in np.eye(3), 2 * np.eye(3) + np.eye(3, k=1), turn:
        values, slopes = moved(a, da)
        np.testing.assert_allclose(values, identities(a), atol=1e-11)
        np.testing.assert_allclose(slopes[1:], [da, da, da, 0 * da], atol=1e-11)


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_large_system_with_one_right_side(dtype, target):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=shape) for shape in ((40, 40), 40))
    a = a + 1j * a.T if dtype is complex else a
    solved = letrec.jit(lambda a, b: np.linalg.solve(a, b), target=target)(a, b)
    np.testing.assert_allclose(a @ solved, b, atol=1e-11)
