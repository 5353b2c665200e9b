"""Writing whole arrays: assignment to a view, in-place operators and `out=`."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    abort,
    convert,
    fill,
    may_be_frozen,
    pick,
    primitive,
    promoted,
    refuse,
    select,
    stored_as,
    unrolled,
)
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import array, as_operand, is_listed
from letrec.library.numpy.dtypes import require_castable
from letrec.primitives.array import OVERLAPS, UNLESS_SAME, WRITABLE

_FROZEN = (
    "assignment destination is read-only: copy the results of `broadcast_arrays` and "
    "`meshgrid(copy=False)` before writing to them"
)


def require_writable(a: Any) -> None:
    if not primitive(WRITABLE, None, a):
        if may_be_frozen():
            abort(ValueError, _FROZEN)
        raise ValueError("assignment destination is read-only")


def assign(target: Any, value: Any) -> None:
    """`target[...] = value`."""
    require_writable(target)
    if is_listed(value) and np.ndim(value) > target.ndim:
        raise ValueError("setting an array element with a sequence")
    _assign(target, as_source(value, target.dtype))


def as_source(value: Any, dtype: Any) -> Any:
    """An array or scalar to be stored into an array of this dtype."""
    if is_listed(value):
        return array(value, dtype)
    return value if isinstance(value, np.ndarray) else stored_as(value, dtype)


def _assign(target: Any, source: Any) -> None:
    if isinstance(source, np.ndarray):
        source = fitted(source, target.shape)
        # NumPy acts as if the source were read before anything is written.
        if primitive(OVERLAPS, UNLESS_SAME, target, source):
            source = array(source)
    fill(target, source)


def fitted(source: Any, shape: Any) -> Any:
    """`source` without leading axes that `shape` lacks. It must broadcast to that shape."""
    given, fits = source.shape, True
    for axis in unrolled(source.ndim):
        back = source.ndim - axis
        fits = fits and (given[axis] == 1 or (back <= len(shape) and given[axis] == shape[-back]))
    if not fits:
        raise ValueError(f"could not broadcast input array from shape {given} into shape {shape}")
    for _ in unrolled(source.ndim - len(shape)):
        source = pick(source, 0, 0)
    return source


def update(target: Any, result: Any) -> Any:
    """Finish `target += ...` or its like, given the result of the operation."""
    require_castable(result.dtype, target.dtype)
    require_writable(target)
    if result.shape != target.shape:
        raise ValueError(f"a result of shape {result.shape} does not fit into {target.shape}")
    fill(target, result)
    return target


def as_mask(where: Any) -> Any:
    """The `where` of a ufunc or a reduction."""
    mask = as_operand(where)
    if isinstance(where, np.ndarray) and mask.dtype.kind != "b":
        raise TypeError("`where` must be an array of booleans")
    return mask


def spread_into(out: Any, result: Any, where: Any = None) -> Any:
    """Finish a ufunc that was given `out`, to whose shape its operands broadcast, or `where`."""
    target = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if target is None:
        return result if where is None else select(as_mask(where), result, False)
    if not isinstance(target, np.ndarray):
        raise TypeError("`out` must be an array")
    require_castable(result.dtype, target.dtype)
    require_writable(target)
    if where is not None and np.ndim(where) > target.ndim:
        raise ValueError(f"a mask of shape {np.shape(where)} does not fit into {target.shape}")
    if result.ndim > target.ndim:
        raise ValueError(f"a result of shape {result.shape} does not fit into {target.shape}")
    if where is None:
        fill(target, fitted(result, target.shape))
    else:
        _assign_where(target, convert(result, target.dtype), as_mask(where))
    return target


def _assign_where(target: Any, source: Any, mask: Any) -> None:
    """The other elements are not written, since another thread may be writing them."""
    chosen = np.broadcast_to(fitted(np.asarray(mask, bool), target.shape), target.shape)
    values = np.broadcast_to(fitted(np.asarray(source), target.shape), target.shape)
    if target.ndim > 0:
        target[chosen] = values[chosen]
    elif chosen:
        _assign(target, values)


def into(out: Any, result: Any) -> Any:
    """Finish any other function that takes `out`. The result is new, so they do not overlap."""
    if out is None:
        return result
    if out.dtype is not result.dtype:
        # NumPy's functions differ in whether they then compute in that dtype, convert or raise.
        refuse("an `out` whose dtype is not that of the result")
    return update(out, result)


@implements(np.ndarray.fill)
def fill_with(a: Any, /, value: Any) -> None:
    if np.ndim(value) > 0:
        raise ValueError("setting an array element with a sequence")
    assign(a, value)


@implements(np.copyto)
def copyto(dst: Any, src: ArrayLike, *, where: ArrayLike = None) -> None:
    source = as_operand(src)
    adapts = not isinstance(source, (np.ndarray, np.generic))
    require_castable(promoted(dst, source) if adapts else source.dtype, dst.dtype)
    if where is None:
        assign(dst, source)
    else:
        require_writable(dst)
        _assign_where(dst, convert(source, dst.dtype), as_mask(where))


def assign_attribute(a: Any, name: str, value: Any) -> None:
    """`a.real = value`, or the same for `imag` or `flat`."""
    if name == "imag" and a.dtype.kind != "c":
        raise TypeError("array does not have imaginary part to set")
    getattr(a, name)[...] = value


def with_shape(a: Any, shape: Any) -> Any:
    """What `a.shape = shape` makes of `a`."""
    view = np.reshape(a, shape)
    if a.size > 0 and not np.may_share_memory(a, view):
        raise AttributeError("Incompatible shape for in-place modification")
    return view
