"""Polynomials, with the highest power first."""

from typing import Any

import numpy as np

from letrec.host.custom import custom_jvp
from letrec.library.intrinsics import (
    as_index,
    is_complex,
    pick,
    promoted,
    refuse,
    unrolled,
    with_slope,
)
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.convolution import convolve
from letrec.library.numpy.creation import array, as_inexact, asarray, zeros, zeros_like
from letrec.library.numpy.shapes import at_least_1d
from letrec.library.registry import imitates

_STEPS_PER_PASS = 4


@imitates(np.poly1d)
class Polynomial:
    """`np.poly1d`, to evaluate, differentiate and integrate."""

    def __init__(self, coefficients: Any) -> None:
        self.c = self.coef = self.coeffs = self.coefficients = _trimmed(coefficients)
        self.order = len(self.c) - 1
        self._leading = array(coefficients[: -len(self.c)])

    def _untrimmed(self) -> Any:
        """A leading zero has no part in a value, but has in its slope."""
        return np.concatenate((self._leading, self.c)) if len(self._leading) else self.c

    def __call__(self, val: Any) -> Any:
        return np.polyval(self._untrimmed(), val)

    def deriv(self, m: Any = 1) -> Any:
        return Polynomial(polyder(self._untrimmed(), m))

    def integ(self, m: Any = 1, k: Any = 0) -> Any:
        return Polynomial(np.polyint(self._untrimmed(), m, k))


@implements(np.poly1d)
def poly1d(c_or_r: ArrayLike, /) -> Any:
    return Polynomial(at_least_1d(c_or_r))


def _trimmed(p: Any) -> Any:
    kept = np.trim_zeros(p, "f")
    if len(kept):
        return kept
    return zeros(1, p.dtype) + p[-1:] if len(p) else zeros(1, p.dtype)


def _without(dropped: Any, kept: Any) -> Any:
    """`kept`, with slopes of NaN by coefficients that it has no place for, since they are zero."""
    if dropped.dtype.kind not in ("f", "c") or len(dropped) == 0:
        return kept
    unknown = float(np.sum(dropped.real * np.nan + dropped.imag * np.nan))
    return kept - with_slope(0.0, unknown)


@implements(np.polyval)
def polyval(p: ArrayLike, x: ArrayLike) -> Any:
    coefficients, x = asarray(p), asarray(x)
    result = zeros_like(x)
    if len(coefficients) == 0:
        return result
    value, done = result * x + coefficients[0], 1
    # Several steps fuse into one pass over `x`, where a single one would wait for memory.
    while done + _STEPS_PER_PASS <= len(coefficients):
        for offset in unrolled(_STEPS_PER_PASS):
            value = value * x + pick(coefficients, 0, done + offset)
        done += _STEPS_PER_PASS
    for index in range(done, len(coefficients)):
        value = value * x + pick(coefficients, 0, index)
    return value


@implements(np.polyder)
def polyder(p: ArrayLike, m: Any = 1) -> Any:
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    if m == 0:
        return asarray(p)
    result = array(p, promoted(p, np.int64(0)))
    for _ in range(as_index(m)):
        result = result[:-1] * np.arange(len(result) - 1, 0, -1)
    return result


@implements(np.polyint)
def polyint(p: ArrayLike, m: Any = 1, k: ArrayLike = None) -> Any:
    constants = zeros(1) if k is None else at_least_1d(k)
    if m < 0 or 1 != len(constants) < m:
        raise ValueError(
            "the order must not be negative, and `k` must be one constant or `m` of them"
        )
    if m == 0:
        return asarray(p)
    result = array(p, promoted(p, np.float64(0), constants))
    for index in range(as_index(m)):
        result = np.append(
            result / np.arange(len(result), 0, -1), constants[index % len(constants)]
        )
    return result


@implements(np.polyadd, ufunc=np.add)
@implements(np.polysub, ufunc=np.subtract)
def polyadd(ufunc: Any, a1: ArrayLike, a2: ArrayLike) -> Any:
    a, b = at_least_1d(a1), at_least_1d(a2)
    return ufunc(np.pad(a, (max(len(b) - len(a), 0), 0)), np.pad(b, (max(len(a) - len(b), 0), 0)))


@implements(np.polymul)
def polymul(a1: ArrayLike, a2: ArrayLike) -> Any:
    a, b = at_least_1d(a1), at_least_1d(a2)
    p, q = _trimmed(a), _trimmed(b)
    return _without(a[: -len(p)], _without(b[: -len(q)], convolve(p, q)))


@implements(np.polydiv)
def polydiv(u: ArrayLike, v: ArrayLike) -> Any:
    u, v = at_least_1d(u) + 0.0, at_least_1d(v) + 0.0
    rest, scale = array(u, (u[0] + v[0]).dtype), 1.0 / v[0]
    quotient = zeros(max(len(u) - len(v) + 1, 1), rest.dtype)
    for index in range(len(u) - len(v) + 1):
        quotient[index] = scale * rest[index]
        rest[index : index + len(v)] -= quotient[index] * v
    start = 0
    while start < len(rest) - 1 and abs(rest[start]) <= 1e-8:
        start += 1
    # The division itself cancels the first terms, whatever the coefficients are.
    return quotient, _without(rest[max(len(u) - len(v) + 1, 0) : start], rest[start:])


@implements(np.poly)
def poly(seq_of_zeros: ArrayLike) -> Any:
    roots = as_inexact(at_least_1d(seq_of_zeros))
    if roots.ndim > 1:
        refuse("`np.poly` of a matrix")
    if len(roots) == 0:
        return 1.0
    result = zeros(len(roots) + 1, roots.dtype)
    result[0] = 1
    for index, root in enumerate(roots):
        result[1 : index + 2] -= root * result[: index + 1]
    in_pairs = is_complex(roots) and np.all(np.sort(roots) == np.sort(np.conj(roots)))
    return array(result.real) if in_pairs else result


@implements(np.roots)
def roots(p: ArrayLike) -> Any:
    if np.ndim(p) > 1:
        raise ValueError("Input must be a rank-1 array.")
    given = as_inexact(at_least_1d(p))
    roots = _complex_roots(given)
    if len(np.trim_zeros(given)) < 2:
        return array(roots.real, np.float64)
    return roots.real.copy() if np.isrealobj(given) and np.all(roots.imag == 0) else roots


@custom_jvp
def _complex_roots(p: Any) -> Any:
    """The eigenvalues of the companion matrix, and a zero for each trailing zero."""
    given = np.trim_zeros(p, "f")
    kept = np.trim_zeros(given)
    roots = zeros(max(len(given) - 1, 0), promoted(p, np.complex64(0)))
    if len(kept) > 1:
        companion = np.eye(len(kept) - 1, k=-1, dtype=kept.dtype)
        companion[0] = -kept[1:] / kept[0]
        roots[: len(companion)] = np.linalg.eigvals(companion)
    return roots


@_complex_roots.defjvp
def _roots_jvp(primals: Any, tangents: Any) -> Any:
    """By the implicit function theorem, which also knows the coefficients that are trimmed."""
    (p,), (change,) = primals, tangents
    roots = _complex_roots(p)
    slopes = -np.polyval(change, roots) / np.polyval(polyder(p), roots)
    return roots, asarray(slopes, roots.dtype)
