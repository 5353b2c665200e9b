"""`np.pad`."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    allocate,
    as_index,
    fill,
    in_fortran_order_if,
    narrow,
    select,
    stored_as,
    unrolled,
)
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import asarray
from letrec.library.numpy.indexing import take
from letrec.library.numpy.joining import concatenate, place_along
from letrec.library.python.sequences import each, with_item
from letrec.library.registry import compile_time


@compile_time
def _padding_mode(mode: Any) -> str:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise NotImplementedError(f"`np.pad` with mode {mode!r} is not supported")
    return mode


@implements(np.pad)
def pad(
    array: ArrayLike, pad_width: Any, mode: str = "constant", *, constant_values: Any = None
) -> Any:
    result, mode = asarray(array), _padding_mode(mode)
    if mode != "constant" and constant_values is not None:
        raise ValueError("`constant_values` needs the mode 'constant'")
    for axis in unrolled(result.ndim):
        before, after = each(as_index, _both_ends(pad_width, axis, result.ndim))
        if before < 0 or after < 0:
            raise ValueError("the width of padding cannot be negative")
        if mode == "constant":
            ends = _both_ends(0 if constant_values is None else constant_values, axis, result.ndim)
            result = _pad_with(result, axis, before, after, ends)
        else:
            edges = take(result, _padding_sources(result.shape[axis], before, after, mode), axis)
            parts = narrow(edges, axis, 0, before), result, narrow(edges, axis, before, after)
            result = concatenate(parts, axis)
    return in_fortran_order_if(result, asarray(array))


def _both_ends(given: Any, axis: int, rank: int) -> Any:
    """What an argument of `np.pad` says for the start and the end of one axis."""
    if not isinstance(given, (tuple, list, np.ndarray)):
        return given, given
    nested = np.ndim(given) > 1
    if len(given) != 1 and len(given) != (rank if nested else 2):
        raise ValueError("padding takes one value, a pair, or a pair for each axis")
    return _both_ends(given[axis % len(given)], 0, 1) if nested else (given[0], given[-1])


def _pad_with(a: Any, axis: int, before: int, after: int, ends: Any) -> Any:
    extent = a.shape[axis]
    result = allocate(with_item(a.shape, axis, before + extent + after), a.dtype)
    fill(narrow(result, axis, 0, before), stored_as(asarray(ends[0]), a.dtype))
    fill(narrow(result, axis, before + extent, after), stored_as(asarray(ends[1]), a.dtype))
    place_along(result, axis, before, a)
    return result


def _padding_sources(extent: int, before: int, after: int, mode: str) -> Any:
    """The position that each element of the padding is copied from."""
    if extent == 0 and before + after > 0:
        raise ValueError("an empty axis can only be padded with the mode 'constant'")
    positions = np.arange(-before, after)
    positions += (positions >= 0) * extent
    if mode == "edge":
        return np.minimum(np.maximum(positions, 0), extent - 1)
    if mode == "wrap":
        return positions % extent
    period = 2 * extent if mode == "symmetric" else max(2 * extent - 2, 1)
    phase = positions % period
    return select(phase < extent, phase, period - (mode == "symmetric") - phase)
