"""Calling a function on each element or vector of an array."""

from functools import partial
from typing import Any

import numpy as np

from letrec.errors import Unsupported
from letrec.library.intrinsics import (
    abort,
    allocate,
    allocate_unset,
    broadcast_shape,
    convert,
    in_order_of_operands,
    is_fixed,
    load,
    promoted,
    refuse,
    store,
    unrolled,
)
from letrec.library.numpy.arguments import ArrayLike, Axis, implements
from letrec.library.numpy.creation import array, asarray, unwrapped
from letrec.library.numpy.dtypes import as_dtype
from letrec.library.numpy.shapes import as_vector, moveaxis, one_axis, reshaped, stretched
from letrec.library.python.sequences import each


def map_elements(function: Any, a: Any, dtype: Any, *args: Any) -> Any:
    """`function(element, *args)` for each element, where that is more than a formula."""
    elements, result = as_vector(a), allocate_unset((a.size,), dtype)
    for index in range(len(elements)):
        store(result, index, convert(function(load(elements, index), *args), dtype))
    return unwrapped(reshaped(result, *a.shape))


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: Axis, arr: ArrayLike, *args: Any, **kwargs: Any) -> Any:
    axis = one_axis(axis, arr.ndim)
    vectors = moveaxis(arr, axis, -1)
    if 0 in vectors.shape[:-1]:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    indices = np.ndindex(vectors.shape[:-1])
    parts = [array(func1d(vectors[(*index, ...)], *args, **kwargs)) for index in indices]
    return _assembled(parts, parts[0], vectors.shape[:-1], axis)


def _assembled(parts: Any, first: Any, outer: Any, axis: int) -> Any:
    """The first part decides the dtype and shape, and the parts' axes go where `axis` was."""
    rows = allocate((len(parts), *first.shape), first.dtype)
    for index, part in enumerate(parts):
        rows[index, ...] = part
    result = reshaped(rows, *outer, *first.shape)
    inner = unrolled(result.ndim)[len(outer) :]
    return moveaxis(result, inner, unrolled(axis + first.ndim)[axis:])


@implements(np.vectorize)
def vectorize(pyfunc: Any, otypes: Any = None) -> Any:
    return partial(call_vectorized, pyfunc, (*otypes,) if is_fixed(otypes) else otypes, None, ())


def _element_at(a: Any, index: Any) -> Any:
    return a[index].item()


def call_vectorized(
    function: Any, otypes: Any, signature: Any, excluded: Any, /, *args: Any
) -> Any:
    """As in NumPy, the function gets Python's numbers, and an extra call decides the dtype."""
    if signature is not None:
        refuse("`np.vectorize` with a `signature`")
    if len(excluded) > 0 or (otypes is not None and len(otypes) != 1):
        abort(Unsupported, "`np.vectorize` with `excluded` or several results is not supported")
    arrays = each(asarray, args)
    shape = broadcast_shape(*arrays)
    arrays = each(stretched, arrays, shape)
    if otypes is not None:
        dtype = as_dtype(otypes if isinstance(otypes, str) else otypes[0])
    elif 0 in shape:
        raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
    else:
        dtype = promoted(function(*each(np.ndarray.__getitem__, arrays, (0,) * len(shape))))
    return _vectorized(function, in_order_of_operands(allocate(shape, dtype), arrays), arrays)


def _vectorized(function: Any, result: Any, arrays: Any) -> Any:
    for index in np.ndindex(result.shape):
        result[index] = function(*each(_element_at, arrays, index))
    return result
