"""Eigenvalues and eigenvectors."""

from typing import Any

import numpy as np

from letrec.host.custom import stop_gradient
from letrec.library.intrinsics import is_complex, select
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.complex_parts import conj
from letrec.library.numpy.creation import array, result_class
from letrec.library.numpy.dtypes import COMPLEX, promote_types
from letrec.library.numpy.linalg import lapack
from letrec.library.numpy.linalg.splitting import (
    divisors,
    inverse_gaps,
    note_eig,
    split_eig,
    split_eigenvalues,
    unless_probing,
)
from letrec.library.numpy.linalg.stacks import (
    adjoint,
    diagonal_of,
    doubled,
    for_each_matrix,
    hermitian,
    precision,
    precomputed,
    real_precision,
    square_matrices,
)
from letrec.library.numpy.linalg.systems import solved
from letrec.library.registry import compile_time

_NEGLIGIBLE = 2.0**-26


def _keeping_real(vectors: Any, tangent: Any, anchors: Any) -> Any:
    """Adds the change of phase that keeps one element of each vector real, as LAPACK has it."""
    sizes = np.sum(anchors * vectors.real, 0)
    weights = select(abs(sizes) < _NEGLIGIBLE, 0, 1 / sizes)
    return tangent - 1j * vectors * (np.sum(anchors * tangent.imag, 0) * weights)


@precomputed
def _hermitian_pairs(found: Any, lower: bool, primals: Any, tangents: Any) -> Any:
    (a,), (da,) = primals, tangents
    values, vectors = _hermitian_pairs(found, lower, a)
    inside = adjoint(vectors) @ hermitian(da, lower) @ vectors
    turn = vectors @ (inverse_gaps(divisors(values)) * inside)
    if is_complex(a):
        anchors = np.arange(len(a))[:, None] == (0 if lower else len(a) - 1)
        turn = _keeping_real(vectors, turn, anchors)
    return (values, vectors), (diagonal_of(inside.real), turn)


@precomputed
def _hermitian_values(found: Any, lower: bool, primals: Any, tangents: Any) -> Any:
    (a,), (da,) = primals, tangents
    vectors = _hermitian_pairs((found, lapack.eigh(a, lower, True)[1]), lower, a)[1]
    change = np.sum((conj(vectors) * (hermitian(da, lower) @ vectors)).real, 0)
    return _hermitian_values(found, lower, a), change


@compile_time
def _reads_lower(triangle: str) -> bool:
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    return triangle.upper() == "L"


@implements(np.linalg.eigh)
def eigh(a: ArrayLike, UPLO: str = "L") -> Any:
    a, lower = square_matrices(a), _reads_lower(UPLO)

    def decompose(a: Any) -> Any:
        values, vectors = lapack.eigh(a, lower, True)
        return _hermitian_pairs((split_eigenvalues(values, 1), vectors), lower, a)

    results = (a.shape[-1:], real_precision(a)), (a.shape[-2:], precision(a))
    return result_class(np.linalg.eigh)(*for_each_matrix(decompose, results, doubled(a)))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Any:
    a, lower = square_matrices(a), _reads_lower(UPLO)

    def decompose(a: Any) -> Any:
        values = split_eigenvalues(lapack.eigh(a, lower, False)[0], 2)
        return (_hermitian_values(values, lower, a),)

    return for_each_matrix(decompose, ((a.shape[-1:], real_precision(a)),), doubled(a))[0]


def _in_eigenbasis(a: Any, da: Any, values: Any, vectors: Any, with_vectors: bool) -> Any:
    factors = lapack.lu(vectors)[0]
    note_eig(stop_gradient(a), stop_gradient(values), factors[0], with_vectors)
    return unless_probing(solved(factors, vectors, da @ vectors))


@precomputed
def _pairs(found: Any, primals: Any, tangents: Any) -> Any:
    (a,), (da,) = primals, tangents
    values, vectors = _pairs(found, a)
    inside = _in_eigenbasis(a, da, values, vectors, True)
    turn = vectors @ (inverse_gaps(values) * inside)
    turn = turn - vectors * np.sum((conj(vectors) * turn).real, 0)  # the lengths stay one
    sizes = select(vectors.imag == 0, abs(vectors.real), 0)
    anchors = sizes == np.max(sizes, 0, initial=0)
    return (values, vectors), (diagonal_of(inside), _keeping_real(vectors, turn, anchors))


@precomputed
def _values(found: Any, primals: Any, tangents: Any) -> Any:
    (a,), (da,) = primals, tangents
    values, vectors = _pairs(split_eig(a, True, 0.5), a)
    return values, diagonal_of(_in_eigenbasis(a, da, values, vectors, False))


@compile_time
def _real_spectra_stay_real() -> bool:
    """Whether this version of NumPy gives real arrays where it can."""
    return np.linalg.eigvals(np.eye(1)).dtype != COMPLEX


def _is_real(a: Any, values: Any) -> Any:
    return _real_spectra_stay_real() and not is_complex(a) and np.all(values.imag == 0)


def _complex_precision(a: Any) -> Any:
    return promote_types(precision(a), np.complex64)


@implements(np.linalg.eig)
def eig(a: ArrayLike) -> Any:
    a = square_matrices(a)
    results = (a.shape[-1:], _complex_precision(a)), (a.shape[-2:], _complex_precision(a))
    w, v = for_each_matrix(lambda a: _pairs(split_eig(a, True, 1), a), results, doubled(a))
    pair = result_class(np.linalg.eig)
    return pair(array(w.real), array(v.real)) if _is_real(a, w) else pair(w, v)


@implements(np.linalg.eigvals)
def eigvals(a: ArrayLike) -> Any:
    a = square_matrices(a)
    results = ((a.shape[-1:], _complex_precision(a)),)
    (w,) = for_each_matrix(lambda a: (_values(split_eig(a, False, 1)[0], a),), results, doubled(a))
    return array(w.real) if _is_real(a, w) else w
