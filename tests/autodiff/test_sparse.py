"""Sparse Jacobians and Hessians against dense ones, on both sides of their branches."""

import math

import numpy as np
import pytest
from scipy import integrate, optimize, sparse
from support import refusal

import letrec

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


def test_structures_are_flattened_as_by_ravel():
    def model(scale, p, log):
        log.append("ran")
        return (p["b"] * scale, p["a"] ** 2), "aux"

    log, model = [], letrec.jit(model, target="interpret")
    got, aux = letrec.sparse_jacobian(model, (1, 0), True)(3.0, {"a": np.ones(2), "b": 5.0}, log)
    assert (aux, log) == ("aux", ["ran"])
    assert got.toarray().tolist() == [[0, 0, 3, 5], [2, 0, 0, 0], [0, 2, 0, 0]]
    assert "with floats" in refusal(letrec.sparse_jacobian(len), np.ones(2))


def test_it_works_in_compiled_code_and_has_derivatives():
    def energy(w):
        matrix = letrec.sparse_jacobian(lambda x: (BAND * w) @ x**2)(POINTS[0])
        return np.sum(matrix @ POINTS[1])

    slope = letrec.grad(letrec.jit(energy, target="interpret"))(0.0)
    assert slope == pytest.approx(np.sum(BAND @ (2 * POINTS[0] * POINTS[1])))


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
