"""Norms of vectors and matrices."""

import math
from typing import Any

import numpy as np

from letrec.library.intrinsics import known, select
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.complex_parts import squared_size
from letrec.library.numpy.creation import as_inexact, asarray
from letrec.library.numpy.shapes import expand_dims, moveaxis, size, some_axes
from letrec.library.numpy.statistics import flat_root
from letrec.library.registry import compile_time


def length(x: Any, axis: Any, keepdims: bool) -> Any:
    return flat_root(np.sum(squared_size(x), axis, None, None, keepdims))


def _peak(sizes: Any, order: Any, axis: Any, keepdims: bool) -> Any:
    """The largest size for a positive order, which is zero if there is none, else the smallest."""
    if order < 0:
        return np.min(sizes, axis, None, keepdims)
    if size(sizes, axis) == 0:
        return np.sum(sizes, axis, None, None, keepdims)
    return np.max(sizes, axis, None, keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: ArrayLike, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = as_inexact(x)
    if isinstance(ord, str):
        raise ValueError("Invalid norm order for vectors")
    if ord is None or ord == 2:
        return length(x, axis, keepdims)
    if abs(ord) == math.inf:
        return _peak(abs(x), ord, axis, keepdims)
    if ord == 0 or ord == 1:
        sizes = abs(x) if ord == 1 else asarray(x != 0, x.real.dtype)
        return np.sum(sizes, axis, None, None, keepdims)
    powers = np.sum(abs(x) ** float(ord), axis, None, None, keepdims)
    return select(powers == 0, 0 if ord > 0 else math.inf, powers ** (1 / float(ord)))


@compile_time
def _matrix_order(order: Any) -> Any:
    if order not in (None, "fro", "f", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise ValueError("Invalid norm order for matrices.")
    return None if order in ("fro", "f") else order


@implements(np.linalg.matrix_norm)
def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, _matrix_order(ord), (-2, -1), keepdims)


@implements(np.linalg.norm)
def norm(x: ArrayLike, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_inexact(x)
    if ord is None and axis is None:
        return length(x, None, keepdims)
    axes = some_axes(axis, x.ndim)
    if len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    order = _matrix_order(ord)
    if order is None:
        return length(x, axes, keepdims)
    stack = x if axis is None else moveaxis(x, axis, (-2, -1))
    if isinstance(order, str):
        value = np.sum(np.linalg.svdvals(stack), -1)
    elif abs(order) == 2:
        value = _peak(np.linalg.svdvals(stack), order, -1, False)
    else:
        value = _peak(np.sum(abs(stack), -2 if abs(order) == 1 else -1), order, -1, False)
    return expand_dims(value, axes) if known(keepdims) else value
