"""Sparse Jacobians and Hessians against dense ones, on both sides of their branches."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import integrate, optimize, sparse
from support import refusal

import letrec
from letrec.library.sparse import memory

BAND = np.eye(6) * 2 - np.eye(6, k=1)
LAPLACE = sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(6, 6)).tocsr()


def stencil(x):
    u = x.reshape(2, 3)
    out = np.roll(u, 1, 1) - 2 * u + np.exp(u[::-1]) * u
    out[:, 1:] += np.where(u[:, :-1] > 0, np.sqrt(abs(u[:, :-1])), u[:, 1:] ** 3)
    return out


def reductions(x):
    u = x.reshape(2, 3)
    return (u * u).sum(0), u.max(1), {"all": x.prod()}, np.maximum(x, 0).astype(np.float32)


def indices_from_values(x):
    out = np.zeros(4)
    np.add.at(out, np.argsort(x) % 4, x * x)
    return np.cumsum(out) * x[np.argmax(x)]


def scalars(x):
    def walk(i):
        return x[i] if i < 2 else math.sin(walk(i - 2)) * x[i]

    kept = [walk(i) for i in range(len(x)) if x[i] > -0.5]
    total = 0.0
    for value in kept:
        total += value * value if value > 0 else x[0]
    return [*kept, total, 1.0]


def products(x):
    return BAND @ np.tanh(x), x.reshape(2, 3) @ x.reshape(3, 2), LAPLACE @ x**2


@letrec.custom_vjp
def doubled_slope(x):
    return x


doubled_slope.defvjp(lambda x: (x, None), lambda _, g: (2 * g,))


def opaque(x):
    matrix = np.eye(2) * 4 + x[:4].reshape(2, 2)
    return np.linalg.solve(matrix, x[4:]), np.fft.rfft(x[:4]).imag, doubled_slope(x) * x


def root(x):
    return np.array([optimize.brentq(lambda t: t**3 + t - x[0] * x[1], -9, 9), x[2]])


def springs(x):
    total = np.sum(np.diff(x) ** 4) + x[0] * np.sum(x * x)
    for i, j in [(0, 3), (2, 5)]:
        total += (x[i] - x[j]) ** 3 if x[i] > x[j] else 0.0
    return total


POINTS = np.random.default_rng(0).normal(size=(4, 6))


def flat(function):
    return letrec.jit(lambda x: letrec.ravel(function(x))[0], target="interpret")


def differences(function, x):
    steps = 1e-3 * np.eye(len(x)) if function is reductions else 1e-6 * np.eye(len(x))
    values = [[letrec.ravel(function(x + side * h))[0] for h in steps] for side in (1, -1)]
    return np.subtract(*values).T / (2 * steps[0, 0])


@pytest.mark.parametrize(
    "function", [stencil, reductions, indices_from_values, scalars, products, opaque, root]
)
def test_a_jacobian_is_right_at_every_point(function):
    jacobian, dense = letrec.sparse_jacobian(letrec.jit(function, target="interpret")), None
    for x in POINTS:
        got = jacobian(x)
        assert type(got) is sparse.csr_array and got.has_canonical_format
        dense = letrec.jacfwd(flat(function))(x) if function is opaque else differences(function, x)
        np.testing.assert_allclose(
            got.toarray(), dense, atol=1e-4 if function is reductions else 1e-7
        )


def test_the_pattern_has_what_depends_and_nothing_else():
    assert letrec.sparse_jacobian(lambda x: BAND @ (x * x))(np.zeros(6)).nnz == 11


def test_a_hessian(target):
    hessian = letrec.sparse_hessian(letrec.jit(springs, target=target))
    dense = letrec.hessian(letrec.jit(springs, target="interpret"))
    for x in POINTS:
        np.testing.assert_allclose(hessian(x).toarray(), dense(x), atol=1e-12)


def test_a_dense_row_and_a_dense_column_cost_only_their_entries():
    def bordered(x):
        out, total = x * x[0], 0.0
        for value in x:
            total += value * value
        out[-1] = total
        return out

    x = np.linspace(1.0, 2.0, 10**6)
    got = letrec.sparse_jacobian(bordered)(x)
    assert got.nnz == 3 * len(x) - 3 and got.has_canonical_format
    np.testing.assert_allclose(got[[-1]].toarray()[0], 2 * x)
    np.testing.assert_allclose(got[1:-1, [0]].toarray()[:, 0], x[1:-1])


def network(x, ends, work):
    """Its pattern depends on indices in data, on a branch and on a mask."""
    work[:] = x[ends[0]] * x[ends[1]]
    out = np.where(x > 1, np.roll(x, 1) ** 2, 0) + np.where(x > 0, x - np.roll(x, -1), x * x)
    for k in range(len(work)):
        out[ends[0, k]] += work[k] if x[k] > -1 else x[ends[1, k] - 1]
    return out


def agree(got, x, ends):
    want = differences(lambda x: network(x, ends, np.zeros(ends.shape[1])), x)
    np.testing.assert_allclose(got.toarray(), want, atol=1e-7)


@pytest.fixture
def plans(monkeypatch):
    """The names of the planner's functions, as they are called."""
    names, compiled = [], memory._compiled

    def noted(module, name, *args):
        names.append(name)
        return compiled(module, name, *args)

    monkeypatch.setattr(memory, "_compiled", noted)
    return names


def test_a_plan_serves_until_a_branch_an_index_or_a_size_changes(plans, target):
    jacobian = letrec.sparse_jacobian(letrec.jit(network, target=target))
    x, ends = np.full(6, 0.5), np.array([[0, 2, 4], [3, 5, 1]])
    x[3] = 0.0  # so the slope by x[0] is zero at first, where both sides are smooth enough
    first = jacobian(x, ends, np.zeros(3))
    assert vars(first).keys() == vars(sparse.csr_array((6, 6))).keys()
    first.data[:], first.indices[:], first.indptr[:] = 0, 0, 0
    for at, value, count in [(3, 0.7, 1), (5, -0.3, 1), (1, -2, 2), (1, -3, 2), (4, 2, 3)]:
        x[at] = value
        agree(jacobian(x, ends, np.zeros(3)), x, ends)
        assert plans.count("eliminate") == count
    ends[1, 0] = 4
    for size in (6, 9):
        agree(jacobian(x := np.resize(x, size), ends, np.zeros(3)), x, ends)
    assert plans.count("eliminate") == 5


def test_threads_with_patterns_of_their_own_share_a_function():
    jacobian = letrec.sparse_jacobian(network)

    def work(seed):
        random = np.random.default_rng(seed)
        ends = random.integers(6, size=(2, 3))
        for x in random.normal(size=6) + random.normal(size=(20, 6)) / 100:
            agree(jacobian(x, ends, np.zeros(3)), x, ends)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))


def simulation(x, steps, total):
    u = x.copy()
    for _ in range(steps):
        u[1:] += 0.1 * np.sqrt(u[:-1]) * u[1:]
    u[-1] += np.sum(x[:total] ** 2)
    return np.append(u, [x[2], 1.0])


@pytest.mark.parametrize(("total", "by_colours"), [(0, True), (300, False)])
def test_a_plan_that_is_too_long_gives_way(plans, monkeypatch, total, by_colours):
    monkeypatch.setattr(memory, "MOST_STEPS", -(10**9))
    f = letrec.jit(simulation, target="interpret")
    jacobian, steps = letrec.sparse_jacobian(f), 140 if by_colours else 3
    for x in np.random.default_rng(0).uniform(1e-4, 1e-3, (2, 300)):
        direction = np.cos(np.arange(300))
        want = letrec.jvp(lambda x: f(x, steps, total), (x,), (direction,))[1]
        np.testing.assert_allclose(jacobian(x, steps, total) @ direction, want, 1e-9, 1e-12)
    assert (plans.count("colours_of"), plans.count("sweep")) == (by_colours, 2 * by_colours)
    x[0] = 0
    assert np.isfinite(jacobian(x, steps, total)[:, 1:].data).all()


def test_only_the_floats_that_vary_go_through_a_solver(plans):
    def f(x):
        return np.linalg.solve(np.eye(6) * 9 + BAND + np.diag(x), POINTS[0])

    jacobian = letrec.sparse_jacobian(letrec.jit(f, target="interpret"))
    np.testing.assert_allclose(jacobian(POINTS[1]).toarray(), differences(f, POINTS[1]), atol=1e-7)
    assert plans.count("graph_of") == 2


class Layer:
    def __init__(self, w):
        self.w, self.z = w, np.array([1 + 2j, 3j], np.complex64)
        self.apply = lambda x: self.w * x


def test_a_model_with_links_and_complex_parts(target):
    def f(layer):
        return layer.apply(layer.w[::-1]), layer.z * layer.z

    got = letrec.sparse_jacobian(letrec.jit(f, target=target))(Layer(np.array([2.0, 5.0])))
    turn = [[2, 0, -4, 0], [0, 0, 0, -6], [4, 0, 2, 0], [0, 6, 0, 0]]
    assert (got != sparse.block_diag([[[5, 2], [5, 2]], turn])).nnz == 0


def test_structures_are_flattened_as_by_ravel():
    def model(scale, p, log):
        log.append("ran")
        return (p["b"] * scale, p["a"] ** 2), "aux"

    log, model = [], letrec.jit(model, target="interpret")
    got, aux = letrec.sparse_jacobian(model, (1, 0), True)(3.0, {"a": np.ones(2), "b": 5.0}, log)
    assert (aux, log) == ("aux", ["ran"])
    assert got.toarray().tolist() == [[0, 0, 3, 5], [2, 0, 0, 0], [0, 2, 0, 0]]
    assert "with floats" in refusal(letrec.sparse_jacobian(len), np.ones(2))


def test_it_works_in_compiled_code_and_has_derivatives(target):
    def energy(w):
        matrix = letrec.sparse_jacobian(lambda x: (BAND * w) @ x**2)(POINTS[0])
        return np.sum(matrix @ POINTS[1])

    slope = letrec.grad(letrec.jit(energy, target=target))
    for w in (0.0, 2.0):
        assert slope(w) == pytest.approx(np.sum(BAND @ (2 * POINTS[0] * POINTS[1])))


def test_at_repeated_eigenvalues_it_raises():
    def square(x):
        w, v = np.linalg.eigh(np.array([[x[0], x[1]], [x[1], x[2]]]))
        return (v * w**2) @ v.T

    jacobian = letrec.sparse_jacobian(letrec.jit(square, target="interpret"))
    x = np.array([1.0, 0.5, 3.0])
    np.testing.assert_allclose(jacobian(x).toarray(), differences(square, x), atol=1e-7)
    with pytest.raises(ValueError, match="repeated eigenvalues"):
        jacobian(np.array([1.0, 0.0, 1.0]))


@pytest.mark.slow
def test_scipy_takes_them():
    def rates(t, u):
        return LAPLACE @ u - u**3 + 1

    def residuals(u):
        return rates(0.0, u)

    start, jacobian = np.zeros(6), letrec.sparse_jacobian(rates, 1)
    rest = optimize.least_squares(residuals, start, letrec.sparse_jacobian(residuals)).x
    late = integrate.solve_ivp(rates, (0, 50), start, "BDF", jac=jacobian, rtol=1e-8).y[:, -1]
    np.testing.assert_allclose(rest, late, atol=1e-5)
    hessian = letrec.sparse_hessian(
        lambda x: sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)
    )
    fit = optimize.minimize(
        optimize.rosen, start, jac=optimize.rosen_der, hess=hessian, method="trust-constr"
    )
    np.testing.assert_allclose(fit.x, 1, atol=1e-5)
