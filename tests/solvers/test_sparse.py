"""Sparse arrays and matrices, against SciPy and against the same program on dense arrays."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import linalg
from support import refusal

import letrec

RNG = np.random.default_rng(0)
DENSE = RNG.normal(size=(4, 4)) * (RNG.random((4, 4)) < 0.6) + 3 * np.eye(4)
V = RNG.normal(size=4)
A, M, C = sparse.csr_array(DENSE), sparse.csc_matrix(DENSE.T), sparse.coo_array(DENSE)


def assert_like_scipy(function, *args, target="interpret"):
    for got, want in zip(letrec.jit(function, target=target)(*args), function(*args), strict=True):
        assert type(got) is type(want)
        if sparse.issparse(want):
            assert got.nnz == want.nnz
            got, want = got.toarray(), want.toarray()
        np.testing.assert_allclose(got, want, 1e-9, 1e-12, strict=True)


@pytest.mark.slow
def test_products_sums_and_reductions():
    def results(v):
        sums = np.asarray(M.sum(axis=1)).ravel()
        return A @ v, v @ A, M * v, C.T @ DENSE, A - C, 2 * M @ M, sums, M.diagonal(1)

    assert_like_scipy(results, V)


@pytest.mark.slow
def test_subscripts_and_constructors():
    def results(v):
        steps = sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], shape=(4, 4))
        return (
            A[1, 1],
            A[1:, :3],
            M[:, [2, 0]],
            sparse.kron(steps, A, format="csr"),
            sparse.vstack([A, A]),
        )

    assert_like_scipy(results, V)


@pytest.mark.slow
@pytest.mark.parametrize("cls", [sparse.csr_array, sparse.lil_matrix])
def test_assignments_reach_the_callers_matrix(cls):
    def clamp(matrix):
        matrix[0, :] = 0
        matrix[0, 3] += 2.0

    got, want = cls(DENSE), DENSE.copy()
    letrec.jit(clamp)(got)
    clamp(want)
    np.testing.assert_array_equal(got.toarray(), want)


@pytest.mark.slow
def test_an_entry_of_zero_keeps_its_derivative_and_an_argument_gets_a_sparse_gradient():
    def total(p, matrix):
        return V @ (sparse.csr_array(p) @ (matrix @ V))

    slopes = letrec.grad(letrec.jit(total, target="interpret"), (0, 1))(DENSE, A)
    np.testing.assert_allclose(slopes[0], np.outer(V, DENSE @ V))
    np.testing.assert_allclose(slopes[1].toarray(), np.outer(V @ DENSE, V) * (DENSE != 0))


@pytest.mark.slow
def test_a_solve_by_each_kind_of_factors():
    def answer(values, rows, columns, load):
        matrix = sparse.coo_array((values, (rows, columns)))
        return load @ linalg.spsolve(matrix.tocsc(), np.cos(load))

    compiled = letrec.value_and_grad(answer, (0, 3))
    for n, reach, skew in (9, 1, 0.5), (40, 10, 0.0), (400, 399, 0.5):
        dense = 3 * np.eye(n) - np.eye(n, k=reach) - (1 + skew) * np.eye(n, k=-reach)
        (rows, columns), load = np.nonzero(dense), RNG.normal(size=n)
        x, back = np.linalg.solve(dense, np.cos(load)), np.linalg.solve(dense.T, load)
        value, (by_values, by_load) = compiled(dense[rows, columns], rows, columns, load)
        assert value == pytest.approx(load @ x)
        np.testing.assert_allclose(by_values, -back[rows] * x[columns], atol=1e-12)
        np.testing.assert_allclose(by_load, x - back * np.sin(load), atol=1e-12)
    with pytest.warns(linalg.MatrixRankWarning), pytest.raises(RuntimeError, match="singular"):
        compiled(np.zeros(len(rows)), rows, columns, load)


@pytest.mark.slow
def test_an_iterative_solve_to_second_order():
    def iterated(p):
        matrix = sparse.coo_array((abs(C.data) ** p, C.coords))
        return linalg.gmres(matrix, p * V, rtol=1e-12)[0][0]

    def direct(p):
        return np.linalg.solve(abs(DENSE) ** p, p * V)[0]

    def derivatives(f):
        both = letrec.jit(lambda p: letrec.jvp(letrec.grad(f), (p,), (1.0,)), target="interpret")
        return both(1.2)

    assert derivatives(iterated) == pytest.approx(derivatives(direct), rel=1e-8)


def test_what_is_not_implemented_is_refused_by_name():
    assert "'permc_spec'" in refusal(lambda v: linalg.spsolve(A, v, permc_spec="NATURAL"), V)
    assert "'bsr'" in refusal(lambda v: A.asformat("bsr") @ v, V)
