"""Matrix products."""

from typing import Any

import numpy as np

from letrec.library.creation import as_operand, asarray
from letrec.library.intrinsics import (
    allocate,
    broadcast_shape,
    expand,
    fill,
    pick,
    primitive,
    promoted,
    refuse,
)
from letrec.library.reductions import total
from letrec.library.registry import implements
from letrec.library.shapes import ravel
from letrec.primitives.array import MATMUL


@implements(np.matmul, np.ndarray.__matmul__)
def matmul(x1: Any, x2: Any, /) -> Any:
    a, b = asarray(x1), asarray(x2)
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError("matmul: an operand is a scalar; use * instead")
    if a.shape[-1] != b.shape[0 if b.ndim == 1 else -2]:
        raise ValueError(f"matmul: shapes {a.shape} and {b.shape} are not aligned")
    dtype = promoted(a, b)
    if a.ndim == 1 and b.ndim == 1:
        return total(a * b, dtype=dtype)
    a, b = asarray(a, dtype), asarray(b, dtype)
    if a.ndim == 1:
        return pick(_matrices(expand(a, 0), b), b.ndim - 2, 0)
    if b.ndim == 1:
        return pick(_matrices(a, expand(b, 1)), a.ndim - 1, 0)
    return _matrices(a, b)


@implements(np.ndarray.__rmatmul__)
def reflected_matmul(b: Any, a: Any, /) -> Any:
    return matmul(a, b)


def _matrices(a: Any, b: Any) -> Any:
    """The product of two matrices, or of two stacks of them."""
    if a.ndim == 2 and b.ndim == 2:
        if a.dtype.kind == "f":
            return primitive(MATMUL, None, a, b)
        return total(expand(a, 2) * b, 1, a.dtype)
    # Empty corners leave only the stacks' axes to broadcast.
    stacks = broadcast_shape(a[..., :0, :0], b[..., :0, :0])[:-2]
    result = allocate((*stacks, a.shape[-2], b.shape[-1]), a.dtype)
    for index in range(len(result)):
        product = _matrices(_layer(a, result.ndim, index), _layer(b, result.ndim, index))
        fill(pick(result, 0, index), product)
    return result


def _layer(stack: Any, rank: int, index: int) -> Any:
    return stack if stack.ndim < rank else pick(stack, 0, 0 if len(stack) == 1 else index)


@implements(np.dot, np.ndarray.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = as_operand(a), as_operand(b)
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return asarray(a) * asarray(b)
    if a.ndim > 1 and b.ndim > 2:
        refuse("`np.dot` with a second operand of more than two axes")
    return matmul(a, b)


@implements(np.outer)
def outer(a: Any, b: Any) -> Any:
    return expand(ravel(a), 1) * ravel(b)


@implements(np.trace, np.ndarray.trace)
def trace(a: Any) -> Any:
    if a.ndim != 2:
        refuse("`np.trace` of anything but a matrix")
    return total(diag(a))


@implements(np.diag)
def diag(v: Any) -> Any:
    v = asarray(v)
    if v.ndim == 2:
        along = np.arange(min(v.shape))
        return v[along, along]
    if v.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    result = allocate((len(v), len(v)), v.dtype)
    for index in range(len(v)):
        result[index, index] = v[index]
    return result
