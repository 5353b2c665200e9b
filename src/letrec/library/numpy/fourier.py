"""`np.fft`.

A length with small factors takes Stockham's passes, and any other Bluestein's convolution. Both
work in double precision on *planes*: an array of shape `(2, length, count)` that holds the real
parts of `count` transforms and then their imaginary parts, so that each pass is one vector loop.
Exchanging the planes before and after a transform makes it the inverse one.
"""

import math
from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    allocate,
    as_index,
    convert,
    expand,
    fill,
    fill_each,
    from_parts,
    in_order,
    is_complex,
    narrow,
    parts,
    pick,
    promoted,
    unrolled,
)
from letrec.library.numpy.arguments import ArrayLike, Axis, implements
from letrec.library.numpy.complex_parts import conjugated
from letrec.library.numpy.creation import as_shape, asarray
from letrec.library.numpy.dtypes import FLOAT, float_limits
from letrec.library.numpy.joining import roll
from letrec.library.numpy.shapes import move_axis, one_axis, reshaped, sliced
from letrec.library.registry import compile_time, outlined

_LARGEST_FACTOR = 100
"""A pass for a prime is a product with a matrix of that size, so beyond this it does not pay."""


def _planes(a: Any) -> Any:
    return pick(a, 0, 0), pick(a, 0, 1)


def _polar(index: Any, angle: Any, size: Any) -> Any:
    return size * np.cos(index * angle), size * np.sin(index * angle)


@outlined
def _roots(indices: Any, angle: float, size: float) -> Any:
    """The planes of `size * exp(1j * angle * indices)`, as one column."""
    roots = allocate((2, len(indices)), FLOAT)
    fill_each(_planes(roots), _polar, indices, angle, size)
    return expand(roots, 2)


def _product(a: Any, b: Any, c: Any, d: Any) -> Any:
    return a * c - b * d, a * d + b * c


@outlined
def _multiply(target: Any, z: Any, w: Any) -> None:
    fill_each(_planes(target), _product, *_planes(z), *_planes(w))


def _twiddles(length: int) -> Any:
    """Half a turn of roots of unity: products of two short tables, since sines are slow."""
    fine, angle = 1, -2 * math.pi / length
    while 4 * fine * fine < length:
        fine *= 2
    coarse = length // (2 * fine) + 1
    table = allocate((2, coarse, fine), FLOAT)
    steps = _roots(np.arange(fine), angle, 1.0).mT
    _multiply(table, _roots(np.arange(coarse), angle * fine, 1.0), steps)
    return reshaped(table, 2, coarse * fine, 1)


def _butterfly(a: Any, b: Any, c: Any, d: Any, cos: Any, sin: Any) -> Any:
    real, imag = _product(c, d, cos, sin)
    return a + real, b + imag, a - real, b - imag


def _oriented(a: Any, turned: bool) -> Any:
    return _planes(a.mT if turned else a)


def _odd_factor(length: int) -> int:
    """The least odd prime that divides the length, or zero if there is no small one."""
    while length % 2 == 0:
        length //= 2
    for factor in range(3, min(length, _LARGEST_FACTOR) + 1, 2):
        if length % factor == 0:
            return factor
    return 0


@outlined
def _powers(rows: int, columns: int, order: int) -> Any:
    """The planes of `w ** (row * column)`, where `w` is the root of unity of this order."""
    half = order // 2  # angles within half a turn of zero are rounded least
    exponents = (np.outer(np.arange(rows), np.arange(columns)) + half) % order - half
    roots = _roots(reshaped(exponents, rows * columns), -2 * math.pi / order, 1.0)
    return reshaped(roots, 2, rows, columns)


def _odd_pass(x: Any, factor: int) -> Any:
    done, width = x.shape[1], x.shape[2] // factor
    twiddles, turned = (
        expand(_powers(factor, done, factor * done), 3),
        allocate((2, factor, done, width), FLOAT),
    )
    for part in range(factor):
        _multiply(pick(turned, 1, part), narrow(x, 2, part * width, width), pick(twiddles, 1, part))
    cos, sin = _planes(_powers(factor, factor, factor))
    joined = np.block([[cos, -sin], [sin, cos]]) @ reshaped(turned, 2 * factor, done * width)
    return reshaped(joined, 2, factor * done, width)


@outlined
def _transform(x: Any) -> Any:
    _, length, count = x.shape
    rest = length
    while factor := _odd_factor(rest):
        rest //= factor
    if rest & (rest - 1):
        return _bluestein(x)
    x = reshaped(x, 2, 1, length * count)
    while factor := _odd_factor(length // x.shape[1]):
        x = _odd_pass(x, factor)
    return _even_passes(x, length)


def _power_of_two(x: Any) -> Any:
    return _even_passes(reshaped(x, 2, 1, x.shape[1] * x.shape[2]), x.shape[1])


@outlined
def _even_passes(x: Any, length: int) -> Any:
    """Each joins the transforms in the two halves of the columns into ones twice as long."""
    twiddles, (_, done, width) = _twiddles(length), x.shape
    while done < length:
        width //= 2
        turned = done > width  # the longer axis goes innermost, in the loop and in memory
        joined = allocate((2, width, 2 * done) if turned else (2, 2 * done, width), FLOAT)
        joined = joined.mT if turned else joined
        low, high = narrow(joined, 1, 0, done), narrow(joined, 1, done, done)
        fill_each(
            (*_oriented(low, turned), *_oriented(high, turned)),
            _butterfly,
            *_oriented(narrow(x, 2, 0, width), turned),
            *_oriented(narrow(x, 2, width, width), turned),
            *_oriented(narrow(twiddles[:, :: length // (2 * done)], 1, 0, done), turned),
        )
        x, done = joined, 2 * done
    return x


@outlined
def _bluestein(x: Any) -> Any:
    """With `2 j k = j² + k² - (k - j)²` a transform is a convolution, which may be padded."""
    _, length, count = x.shape
    padded = 1
    while padded < 2 * length - 1:
        padded *= 2
    index = np.arange(padded)
    squares = np.minimum(index, padded - index) ** 2 % (2 * length)
    chirp = _roots(narrow(squares, 0, 0, length), -math.pi / length, 1.0)
    signal, product = allocate((2, padded, count), FLOAT), allocate((2, padded, count), FLOAT)
    _multiply(narrow(signal, 1, 0, length), x, chirp)
    _multiply(
        product, _power_of_two(signal), _power_of_two(_roots(squares, math.pi / length, 1 / padded))
    )
    result = allocate(x.shape, FLOAT)
    _multiply(result, narrow(_power_of_two(product[::-1])[::-1], 1, 0, length), chirp)
    return result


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


def _spectrum(a: Any, length: int, axis: int, inverse: bool, scaling: float) -> Any:
    """The parts of the transform along an axis, which is cut or padded to `length` first."""
    source = move_axis(a, axis, 0)
    rest, kept = source.shape[1:], min(length, len(source))
    planes = allocate((2, length, *rest), FLOAT)
    for index in unrolled(len(parts(source))):
        fill(narrow(pick(planes, 0, index), 0, 0, kept), narrow(parts(source)[index], 0, 0, kept))
    x = reshaped(planes, 2, length, math.prod(rest))
    x = _transform(x[::-1] if inverse else x)
    real, imag = _planes(reshaped(x[::-1] if inverse else x, 2, length, *rest))
    dtype = float_limits(promoted(a, 1j)).dtype
    return (
        convert(move_axis(real, 0, axis) * length**-scaling, dtype),
        convert(move_axis(imag, 0, axis) * length**-scaling, dtype),
    )


def _complex(a: Any, n: Any, axis: int, inverse: bool, norm: Any) -> Any:
    length = _length(n, a.shape[axis])
    return in_order(from_parts(*_spectrum(a, length, axis, inverse, _scaling(norm, inverse))), a)


def _from_real(a: Any, n: Any, axis: int, inverse: bool, norm: Any) -> Any:
    if is_complex(a):
        raise TypeError("this transform takes real numbers, not complex ones")
    length = _length(n, a.shape[axis])
    real, imag = _spectrum(a, length, axis, inverse, _scaling(norm, inverse))
    axis, count = one_axis(axis, a.ndim), length // 2 + 1
    return in_order(from_parts(narrow(real, axis, 0, count), narrow(imag, axis, 0, count)), a)


def _to_real(a: Any, n: Any, axis: int, scaling: float) -> Any:
    """A frequency that stands for its mirror image too counts twice."""
    length = _length(n, 2 * (a.shape[axis] - 1))
    half = sliced(move_axis(a, axis, -1), a.ndim - 1, None, length // 2 + 1)
    frequency = np.arange(half.shape[-1])
    counts = convert(1 + ((frequency > 0) & (2 * frequency < length)), promoted(a.real, 1.0))
    real = _spectrum(move_axis(half * counts, -1, axis), length, axis, True, scaling)[0]
    return in_order(real, a)


@implements(np.fft.fft)
def fft(a: ArrayLike, /, n: Any = None, axis: Axis = -1, norm: Any = None) -> Any:
    return _complex(asarray(a), n, axis, False, norm)


@implements(np.fft.ifft)
def ifft(a: ArrayLike, /, n: Any = None, axis: Axis = -1, norm: Any = None) -> Any:
    return _complex(asarray(a), n, axis, True, norm)


@implements(np.fft.rfft)
def rfft(a: ArrayLike, /, n: Any = None, axis: Axis = -1, norm: Any = None) -> Any:
    return _from_real(asarray(a), n, axis, False, norm)


@implements(np.fft.irfft)
def irfft(a: ArrayLike, /, n: Any = None, axis: Axis = -1, norm: Any = None) -> Any:
    return _to_real(asarray(a), n, axis, _scaling(norm, True))


@implements(np.fft.hfft)
def hfft(a: ArrayLike, /, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _to_real(conjugated(asarray(a)), n, axis, _scaling(norm, False))


@implements(np.fft.ihfft)
def ihfft(a: ArrayLike, /, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _from_real(asarray(a), n, axis, True, norm)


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
        a = _complex(a, n, axis, inverse, norm)
    return a


@implements(np.fft.fftn)
def fftn(a: ArrayLike, /, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    return _along_all(asarray(a), _plan(asarray(a), s, axes), False, norm)


@implements(np.fft.ifftn)
def ifftn(a: ArrayLike, /, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    return _along_all(asarray(a), _plan(asarray(a), s, axes), True, norm)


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


@implements(np.fft.fft2)
def fft2(a: ArrayLike, /, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return fftn(a, s, axes, norm)


@implements(np.fft.ifft2)
def ifft2(a: ArrayLike, /, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return ifftn(a, s, axes, norm)


@implements(np.fft.rfft2)
def rfft2(a: ArrayLike, /, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return rfftn(a, s, axes, norm)


@implements(np.fft.irfft2)
def irfft2(a: ArrayLike, /, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return irfftn(a, s, axes, norm)


@implements(np.fft.fftfreq)
def frequencies(n: Any, d: Any = 1.0) -> Any:
    unit, index = 1.0 / (n * d), np.arange(as_shape(n)[0])
    return np.where(2 * index < n, index, index - n) * unit


@implements(np.fft.rfftfreq)
def real_frequencies(n: Any, d: Any = 1.0) -> Any:
    return np.arange(as_index(n) // 2 + 1) * (1.0 / (n * d))


def _shifted(x: Any, axes: Any, sign: int) -> Any:
    for axis in unrolled(x.ndim) if axes is None else as_shape(axes):
        x = roll(x, sign * (x.shape[axis] // 2), axis)
    return x


@implements(np.fft.fftshift)
def centred(x: ArrayLike, axes: Any = None) -> Any:
    return _shifted(asarray(x), axes, 1)


@implements(np.fft.ifftshift)
def uncentred(x: ArrayLike, axes: Any = None) -> Any:
    return _shifted(asarray(x), axes, -1)
