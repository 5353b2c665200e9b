"""Factorisations and linear solvers."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from kernels import Kernel


def cholesky(a: Any) -> Any:
    """The column sums of the lower factor."""
    n = len(a)
    low = np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            rest = a[i, j]
            for k in range(j):
                rest -= low[i, k] * low[j, k]
            low[i, j] = np.sqrt(rest) if i == j else rest / low[j, j]
    # The factor's own squares would sum to the trace, whose gradient shows no mistake.
    return low.sum(axis=0)


def cholesky_on_arrays(a: Any) -> Any:
    return np.linalg.cholesky(a).sum(axis=0)


def cholesky_in_jax(a: Any) -> Any:
    return jnp.linalg.cholesky(jnp.tril(a) + jnp.tril(a, -1).T).sum(axis=0)


def covariance(rng: np.random.Generator, n: int) -> tuple[Any]:
    return (np.cov(rng.standard_normal((n, 2 * n))),)


def gram_schmidt(vectors: Any) -> Any:
    """Makes the rows orthogonal by the modified method, without scaling them."""
    q = vectors.copy()
    for k in range(len(q) - 1):
        shares = q[k + 1 :] @ q[k] / (q[k] @ q[k])
        q[k + 1 :] -= np.outer(shares, q[k])
    return q


def gram_schmidt_in_loops(vectors: Any) -> Any:
    q = vectors.copy()
    for k in range(len(q) - 1):
        square = np.dot(q[k], q[k])
        for i in range(k + 1, len(q)):
            share = np.dot(q[i], q[k]) / square
            for j in range(q.shape[1]):
                q[i, j] -= share * q[k, j]
    return q


def gram_schmidt_in_jax(vectors: Any) -> Any:
    def step(k: Any, q: Any) -> Any:
        shares = jnp.where(jnp.arange(len(q)) > k, q @ q[k] / (q[k] @ q[k]), 0)
        return q - jnp.outer(shares, q[k])

    return lax.fori_loop(0, len(vectors) - 1, step, vectors)


def basis(rng: np.random.Generator, n: int) -> tuple[Any]:
    return (rng.random((20, n)),)


def thomas(diagonal: Any, lower: Any, upper: Any, right: Any) -> Any:
    """Solves a tridiagonal system."""
    n = len(diagonal)
    c, x = np.empty(n), np.empty(n)
    c[0], x[0] = upper[0] / diagonal[0], right[0] / diagonal[0]
    for i in range(1, n):
        pivot = diagonal[i] - lower[i] * c[i - 1]
        c[i] = upper[i] / pivot
        x[i] = (right[i] - lower[i] * x[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        x[i] -= c[i] * x[i + 1]
    return x


def thomas_in_jax(diagonal: Any, lower: Any, upper: Any, right: Any) -> Any:
    def eliminate(last: Any, row: Any) -> Any:
        (c, x), (middle, below, above, value) = last, row
        pivot = middle - below * c
        return ((above / pivot, (value - below * x) / pivot),) * 2

    def substitute(later: Any, row: Any) -> Any:
        return (row[1] - row[0] * later,) * 2

    _, rows = lax.scan(eliminate, (0.0, 0.0), (diagonal, lower, upper, right))
    return lax.scan(substitute, 0.0, rows, reverse=True)[1]


def bands(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
    return 3 + rng.random(n), -rng.random(n), -rng.random(n), rng.standard_normal(n)


def conjugate_gradients(b: Any, values: Any, columns: Any, steps: int) -> Any:
    """For a sparse matrix in the ELLPACK format."""
    x, r, p = np.zeros_like(b), b.copy(), b.copy()
    square = r @ r
    for _ in range(steps):
        ap = np.sum(values * p[columns], axis=1)
        alpha = square / (p @ ap)
        x += alpha * p
        r -= alpha * ap
        previous, square = square, r @ r
        p = r + square / previous * p
    return x


def conjugate_gradients_in_loops(b: Any, values: Any, columns: Any, steps: int) -> Any:
    x, r, p, ap = np.zeros_like(b), b.copy(), b.copy(), np.empty_like(b)
    square = r @ r
    for _ in range(steps):
        for i in range(len(b)):
            total = 0.0
            for k in range(values.shape[1]):
                total += values[i, k] * p[columns[i, k]]
            ap[i] = total
        alpha = square / (p @ ap)
        for i in range(len(b)):
            x[i] += alpha * p[i]
            r[i] -= alpha * ap[i]
        previous, square = square, r @ r
        for i in range(len(b)):
            p[i] = r[i] + square / previous * p[i]
    return x


def conjugate_gradients_in_jax(b: Any, values: Any, columns: Any, steps: int) -> Any:
    def step(_: Any, state: Any) -> Any:
        x, r, p, previous = state
        ap = jnp.sum(values * p[columns], axis=1)
        alpha = previous / (p @ ap)
        r = r - alpha * ap
        square = r @ r
        return x + alpha * p, r, r + square / previous * p, square

    return lax.fori_loop(0, steps, step, (jnp.zeros_like(b), b, b, b @ b))[0]


def sparse_system(rng: np.random.Generator, n: int) -> tuple[Any, ...]:
    columns = (np.arange(n)[:, None] + [-97, -11, -1, 0, 1, 11, 97]) % n
    values = np.full((n, 7), -1.0)
    values[:, 3] = 6 + rng.random(n)
    return rng.standard_normal(n), values, columns, 12


KERNELS = [
    Kernel(cholesky, cholesky_on_arrays, cholesky, cholesky_in_jax, covariance, (100, 700)),
    Kernel(
        gram_schmidt,
        gram_schmidt,
        gram_schmidt_in_loops,
        gram_schmidt_in_jax,
        basis,
        (1000, 80_000),
    ),
    Kernel(thomas, None, thomas, thomas_in_jax, bands, (10_000, 1_000_000)),
    Kernel(
        conjugate_gradients,
        conjugate_gradients,
        conjugate_gradients_in_loops,
        conjugate_gradients_in_jax,
        sparse_system,
        (2000, 250_000),
    ),
]
