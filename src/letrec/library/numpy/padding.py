"""`np.pad`."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    allocate_unset,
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
from letrec.library.python.sequences import each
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
    a, mode = asarray(array), _padding_mode(mode)
    if mode != "constant" and constant_values is not None:
        raise ValueError("`constant_values` needs the mode 'constant'")
    widths: Any = ()
    shape: Any = ()
    for axis in unrolled(a.ndim):
        before, after = each(as_index, _both_ends(pad_width, axis, a.ndim))
        if before < 0 or after < 0:
            raise ValueError("the width of padding cannot be negative")
        widths, shape = (*widths, (before, after)), (*shape, before + a.shape[axis] + after)
    result = in_fortran_order_if(allocate_unset(shape, a.dtype), a)
    fill(_unpadded(result, 0, widths, a.shape), a)
    for axis in unrolled(a.ndim):
        area, (before, after) = _unpadded(result, axis + 1, widths, a.shape), widths[axis]
        extent = a.shape[axis]
        if mode == "constant":
            ends = _both_ends(0 if constant_values is None else constant_values, axis, a.ndim)
            first, last = stored_as(asarray(ends[0]), a.dtype), stored_as(asarray(ends[1]), a.dtype)
        else:
            sources = _padding_sources(extent, before, after, mode)
            edges = take(narrow(area, axis, before, extent), sources, axis)
            first, last = narrow(edges, axis, 0, before), narrow(edges, axis, before, after)
        fill(narrow(area, axis, 0, before), first)
        fill(narrow(area, axis, before + extent, after), last)
    return result


def _unpadded(result: Any, first: int, widths: Any, shape: Any) -> Any:
    """A view without the padding of the axes from `first` on."""
    for axis in unrolled(result.ndim)[first:]:
        result = narrow(result, axis, widths[axis][0], shape[axis])
    return result


def _both_ends(given: Any, axis: int, rank: int) -> Any:
    """What an argument of `np.pad` says for the start and the end of one axis."""
    if not isinstance(given, (tuple, list, np.ndarray)):
        return given, given
    nested = np.ndim(given) > 1
    if len(given) != 1 and len(given) != (rank if nested else 2):
        raise ValueError("padding takes one value, a pair, or a pair for each axis")
    return _both_ends(given[axis % len(given)], 0, 1) if nested else (given[0], given[-1])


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
