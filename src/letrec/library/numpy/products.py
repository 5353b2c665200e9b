"""Products of vectors and matrices."""

import math
from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    abort,
    allocate_unset,
    expand,
    fill,
    from_parts,
    in_order,
    is_complex,
    pick,
    primitive,
    promoted,
    unrolled,
)
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.assignment import into
from letrec.library.numpy.complex_parts import conj
from letrec.library.numpy.creation import array, asarray, with_rank
from letrec.library.numpy.dtypes import finfo
from letrec.library.numpy.shapes import as_vector, broadcast_shapes, moveaxis, reshaped
from letrec.library.python.sequences import each
from letrec.primitives.array import MATMUL


@implements(np.matmul)
def matmul_into(x1: ArrayLike, x2: ArrayLike, /, out: Any = None) -> Any:
    return into(out, matmul(x1, x2))


@implements(np.linalg.matmul, np.ndarray.__matmul__)
def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Any:
    a, b = asarray(x1), asarray(x2)
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError("matmul: an operand is a scalar; use * instead")
    if a.shape[-1] != b.shape[0 if b.ndim == 1 else -2]:
        raise ValueError(f"matmul: shapes {a.shape} and {b.shape} are not aligned")
    dtype = promoted(a, b)
    if a.ndim == 1 and b.ndim == 1:
        return np.sum(a * b, dtype=dtype)
    a, b = _factor(a, dtype), _factor(b, dtype)
    if is_complex(a) and is_complex(b) and (a.ndim == 1 or b.ndim == 1):
        # Each element of the matrix is used once, so to copy its parts would not pay.
        return in_order(np.sum(a * b, -1) if b.ndim == 1 else np.sum(expand(a, 1) * b, -2))
    if a.ndim == 1:
        return pick(_matrices(expand(a, 0), b), b.ndim - 2, 0)
    if b.ndim == 1:
        return pick(_matrices(a, expand(b, 1)), a.ndim - 1, 0)
    return _matrices(a, b)


@implements(np.ndarray.__rmatmul__)
def reflected_matmul(b: ArrayLike, a: ArrayLike, /) -> Any:
    return matmul(a, b)


def _factor(a: Any, dtype: Any) -> Any:
    """A real factor of a complex product stays real, which halves the work."""
    if dtype.kind == "c" and not is_complex(a):
        return asarray(a, finfo(dtype).dtype)
    return asarray(a, dtype)


def _matrices(a: Any, b: Any) -> Any:
    """The product of two matrices, or of two stacks of them."""
    # The parts are copied, since products are fastest on adjacent elements.
    if is_complex(a) and is_complex(b):
        p, q, r, s = array(a.real), array(a.imag), array(b.real), array(b.imag)
        return from_parts(_matrices(p, r) - _matrices(q, s), _matrices(p, s) + _matrices(q, r))
    if is_complex(a):
        return from_parts(_matrices(array(a.real), b), _matrices(array(a.imag), b))
    if is_complex(b):
        return from_parts(_matrices(a, array(b.real)), _matrices(a, array(b.imag)))
    if a.dtype.kind != "f":
        return in_order(np.sum(expand(a, a.ndim) * expand(b, b.ndim - 2), -2, a.dtype))
    if a.ndim == 2 and b.ndim == 2:
        return primitive(MATMUL, None, a, b)
    if b.ndim == 2:
        rows = _matrices(reshaped(a, math.prod(a.shape[:-1]), len(b)), b)
        return reshaped(rows, *a.shape[:-1], b.shape[1])
    stacks = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    result = allocate_unset((*stacks, a.shape[-2], b.shape[-1]), a.dtype)
    for index in range(len(result)):
        product = _matrices(_layer(a, result.ndim, index), _layer(b, result.ndim, index))
        fill(pick(result, 0, index), product)
    return result


def _layer(stack: Any, rank: int, index: int) -> Any:
    return stack if stack.ndim < rank else pick(stack, 0, 0 if len(stack) == 1 else index)


@implements(np.dot, np.ndarray.dot)
def dot(a: ArrayLike, b: ArrayLike, /, out: Any = None) -> Any:
    a, b = asarray(a), asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        uses_blas = promoted(a, b).kind in ("f", "c") and a.ndim + b.ndim <= 2
        return into(out, in_order(a * b) if uses_blas else a * b)
    return into(out, np.tensordot(a, b, (-1, -2)) if a.ndim > 1 and b.ndim > 2 else matmul(a, b))


@implements(np.vdot)
def vdot(a: ArrayLike, b: ArrayLike, /) -> Any:
    return matmul(conj(as_vector(a)), as_vector(b))


@implements(np.inner)
def inner(a: ArrayLike, b: ArrayLike, /) -> Any:
    a, b = asarray(a), asarray(b)
    return dot(a, b) if a.ndim == 0 or b.ndim < 2 else dot(a, b.mT)


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Any:
    a, b = moveaxis(asarray(x1), axis, -1), moveaxis(asarray(x2), axis, -1)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: vectors of lengths {a.shape[-1]} and {b.shape[-1]}")
    return np.sum(conj(a) * b, -1, promoted(a, b))


def matrices_times_vectors(x1: ArrayLike, x2: ArrayLike, /) -> Any:
    return matmul(x1, expand(x2, x2.ndim))[..., 0]


def vectors_times_matrices(x1: ArrayLike, x2: ArrayLike, /) -> Any:
    return matmul(expand(conj(x1), x1.ndim - 1), x2)[..., 0, :]


if hasattr(np, "matvec"):  # from NumPy 2.2 on
    implements(np.matvec)(matrices_times_vectors)
    implements(np.vecmat)(vectors_times_matrices)


@implements(np.outer)
def outer(a: ArrayLike, b: ArrayLike, out: Any = None) -> Any:
    return np.multiply(expand(as_vector(a), 1), as_vector(b), out=out)


@implements(np.linalg.outer)
def outer_of_vectors(x1: ArrayLike, x2: ArrayLike, /) -> Any:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError("Input arrays must be one-dimensional")
    return outer(x1, x2)


@implements(np.kron)
def kron(a: ArrayLike, b: ArrayLike) -> Any:
    a, b = asarray(a), asarray(b)
    a, b = with_rank(a, b.ndim), with_rank(b, a.ndim)
    shape: Any = ()
    for axis in unrolled(a.ndim):
        shape += (a.shape[2 * axis] * b.shape[2 * axis],)
        a, b = expand(a, 2 * axis + 1), expand(b, 2 * axis)
    return reshaped(a * b, *shape) if shape else a * b


@implements(np.cross)
def cross_in_any_space(a: ArrayLike, b: ArrayLike, /, *, axis: int = -1) -> Any:
    lengths = moveaxis(asarray(a), axis, -1).shape[-1], moveaxis(asarray(b), axis, -1).shape[-1]
    if min(lengths) == 2 and max(lengths) <= 3:
        abort(ValueError, "`np.cross` of vectors of length 2 is not supported: pad them with zeros")
    return cross(a, b, axis=axis)


@implements(np.linalg.cross)
def cross(a: ArrayLike, b: ArrayLike, /, *, axis: int = -1) -> Any:
    a, b = moveaxis(asarray(a), axis, -1), moveaxis(asarray(b), axis, -1)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError(f"`cross` needs vectors of length 3, not {a.shape[-1]} and {b.shape[-1]}")
    result = allocate_unset((*broadcast_shapes(a.shape[:-1], b.shape[:-1]), 3), promoted(a, b))
    for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        component = _part(a, j) * _part(b, k) - _part(a, k) * _part(b, j)
        fill(pick(result, result.ndim - 1, i), component)
    return moveaxis(result, -1, axis)


def _part(vectors: Any, index: int) -> Any:
    return pick(vectors, vectors.ndim - 1, index)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    factors = each(asarray, arrays)
    if len(factors) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(factors) > 2 and _cost(_extents(factors)[::-1]) < _cost(_extents(factors)):
        product = factors[-1]
        for factor in factors[-2::-1]:
            product = dot(factor, product)
        return product
    product = factors[0]
    for factor in factors[1:]:
        product = dot(product, factor)
    return product


def _extents(factors: Any) -> Any:
    """Of a chain of matrices. A vector at either end is a row or a column."""
    extents = [len(factors[0]) if factors[0].ndim > 1 else 1]
    for factor in factors[1:]:
        extents.append(len(factor) if factor.ndim else 1)
    return [*extents, factors[-1].shape[-1] if factors[-1].ndim > 1 else 1]


def _cost(extents: Any) -> float:
    """The multiplications that it takes from left to right."""
    return sum(float(extents[0]) * extents[i] * extents[i + 1] for i in range(1, len(extents) - 1))
