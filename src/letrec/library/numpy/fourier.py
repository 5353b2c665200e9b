"""`np.fft`."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    as_index,
    convert,
    in_order,
    is_complex,
    primitive,
    promoted,
    unrolled,
)
from letrec.library.numpy.arguments import ArrayLike, Axis, implements
from letrec.library.numpy.complex_parts import conj
from letrec.library.numpy.creation import as_shape, asarray
from letrec.library.numpy.dtypes import finfo
from letrec.library.numpy.joining import roll
from letrec.library.numpy.shapes import one_axis
from letrec.library.registry import compile_time
from letrec.primitives.fourier import FOURIER


@compile_time
def _scaling(norm: Any, backward: bool) -> float:
    """The power of the length that a transform is divided by."""
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    return 0.5 if norm == "ortho" else float((norm == "forward") != backward)


def _length(n: Any, default: int) -> int:
    length = default if n is None else as_index(n)
    if length < 1:
        raise ValueError(f"Invalid number of FFT data points ({length}) specified.")
    return length


def _transform(kind: str, a: Any, length: int, axis: int, scaling: float) -> Any:
    """Along an axis, which is cut or padded to fit the length."""
    dtype = promoted(a, 1j)
    real = finfo(dtype).dtype
    source = asarray(a, real if kind == "rfft" else dtype)
    extent = length // 2 + 1 if kind == "rfft" else length
    divisor = np.sqrt(length) if scaling == 0.5 else length if scaling else 1
    operands = source, extent, length, convert(1 / divisor, real)
    return in_order(primitive(FOURIER, (kind, one_axis(axis, a.ndim)), *operands), a)


def _from_real(a: Any, n: Any, axis: int, scaling: float) -> Any:
    if is_complex(a):
        raise TypeError("this transform takes real numbers, not complex ones")
    return _transform("rfft", a, _length(n, a.shape[axis]), axis, scaling)


def _to_real(a: Any, n: Any, axis: int, scaling: float) -> Any:
    return _transform("irfft", a, _length(n, 2 * (a.shape[axis] - 1)), axis, scaling)


@implements(np.fft.fft, inverse=False)
@implements(np.fft.ifft, inverse=True)
def fft(inverse: bool, a: ArrayLike, /, n: Any = None, axis: Axis = -1, norm: Any = None) -> Any:
    a = asarray(a)
    length = _length(n, a.shape[axis])
    return _transform("ifft" if inverse else "fft", a, length, axis, _scaling(norm, inverse))


@implements(np.fft.rfft)
def rfft(a: ArrayLike, /, n: Any = None, axis: Axis = -1, norm: Any = None) -> Any:
    return _from_real(asarray(a), n, axis, _scaling(norm, False))


@implements(np.fft.irfft)
def irfft(a: ArrayLike, /, n: Any = None, axis: Axis = -1, norm: Any = None) -> Any:
    return _to_real(asarray(a), n, axis, _scaling(norm, True))


@implements(np.fft.hfft)
def hfft(a: ArrayLike, /, n: Any = None, axis: Axis = -1, norm: Any = None) -> Any:
    return _to_real(conj(asarray(a)), n, axis, _scaling(norm, False))


@implements(np.fft.ihfft)
def ihfft(a: ArrayLike, /, n: Any = None, axis: Axis = -1, norm: Any = None) -> Any:
    return conj(_from_real(asarray(a), n, axis, _scaling(norm, True)))


@compile_time
def _listed_axes(axes: Any, count: int | None, rank: int) -> tuple[int, ...]:
    chosen = tuple(range(-(rank if count is None else count), 0) if axes is None else axes)
    if count not in (None, len(chosen)):
        raise ValueError("Shape and axes have different lengths.")
    return chosen


def _plan(a: Any, s: Any, axes: Any) -> Any:
    """Each axis to transform, with the length that is asked of it or None."""
    chosen = _listed_axes(axes, None if s is None else len(as_shape(s)), a.ndim)
    plan: Any = ()
    for at in unrolled(len(chosen)):
        axis = chosen[at]
        plan += ((None if s is None else a.shape[axis] if s[at] == -1 else s[at], axis),)
    return plan


def _along_all(a: Any, plan: Any, inverse: bool, norm: Any) -> Any:
    for n, axis in plan[::-1]:
        a = fft(inverse, a, n, axis, norm)
    return a


@implements(np.fft.fftn, inverse=False)
@implements(np.fft.ifftn, inverse=True)
def fftn(inverse: bool, a: ArrayLike, /, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    return _along_all(asarray(a), _plan(asarray(a), s, axes), inverse, norm)


@implements(np.fft.rfftn)
def rfftn(a: ArrayLike, /, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    plan = _plan(asarray(a), s, axes)
    n, axis = plan[-1]
    return _along_all(rfft(a, n, axis, norm), plan[:-1], False, norm)


@implements(np.fft.irfftn)
def irfftn(a: ArrayLike, /, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    plan = _plan(asarray(a), s, axes)
    n, axis = plan[-1]
    return irfft(_along_all(asarray(a), plan[:-1], True, norm), n, axis, norm)


@implements(np.fft.fft2, nd=np.fft.fftn)
@implements(np.fft.ifft2, nd=np.fft.ifftn)
@implements(np.fft.rfft2, nd=np.fft.rfftn)
@implements(np.fft.irfft2, nd=np.fft.irfftn)
def fft2(nd: Any, a: ArrayLike, /, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return nd(a, s, axes, norm)


@implements(np.fft.fftfreq)
def fftfreq(n: Any, d: Any = 1.0) -> Any:
    unit, index = 1.0 / (n * d), np.arange(as_shape(n)[0])
    return np.where(2 * index < n, index, index - n) * unit


@implements(np.fft.rfftfreq)
def rfftfreq(n: Any, d: Any = 1.0) -> Any:
    return np.arange(as_index(n) // 2 + 1) * (1.0 / (n * d))


@implements(np.fft.fftshift, sign=1)
@implements(np.fft.ifftshift, sign=-1)
def fftshift(sign: int, x: ArrayLike, axes: Any = None) -> Any:
    x = asarray(x)
    for axis in unrolled(x.ndim) if axes is None else as_shape(axes):
        x = roll(x, sign * (x.shape[axis] // 2), axis)
    return x
