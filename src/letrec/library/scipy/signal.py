"""`scipy.signal`: convolution, and filters with feedback."""

from typing import Any

import numpy as np
from scipy import signal

from letrec.library.intrinsics import (
    is_complex,
    load,
    narrow,
    one_of,
    promoted,
    refuse,
    store,
    unrolled,
)
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.complex_parts import conj
from letrec.library.numpy.creation import array, as_inexact, asarray
from letrec.library.registry import outlined
from letrec.library.scipy.sliding import correlated

_DIRECT_TAPS = 200
"""With more weights than this, transforms take less time than a pass for each weight."""


def _extents(a: Any, b: Any, mode: str) -> Any:
    """For each axis, where the wanted part of the full convolution starts, and its length."""
    if a.ndim != b.ndim or a.ndim == 0 or a.size == 0 or b.size == 0:
        raise ValueError("the arrays must have the same number of axes, and not be empty")
    found: Any = ()
    is_larger = is_smaller = False
    for axis in unrolled(a.ndim):
        m, n = a.shape[axis], b.shape[axis]
        is_larger, is_smaller = is_larger or m > n, is_smaller or m < n
        length = m + n - 1 if mode == "full" else m if mode == "same" else abs(m - n) + 1
        found += (((m + n - 1 - length) // 2, length),)
    if mode == "valid" and is_larger and is_smaller:
        raise ValueError("For 'valid' mode, one must be at least as large in every dimension")
    return found


def _directly(a: Any, b: Any, extents: Any) -> Any:
    if a.size < b.size:
        a, b = b, a
    widths: Any = ()
    for axis in unrolled(a.ndim):
        widths += ((b.shape[axis] - 1, b.shape[axis] - 1),)
    padded = np.pad(a, widths)
    for axis in unrolled(a.ndim):
        start, length = extents[axis]
        padded = narrow(padded, axis, start, length + b.shape[axis] - 1)
    return correlated(padded, np.flip(b))


@outlined
def _fast_length(least: int) -> int:
    """The shortest with no prime factor above five."""
    best, fives = 2 * least, 1
    while fives < best:
        odd = fives
        while odd < best:
            length = odd
            while length < least:
                length *= 2
            best, odd = min(best, length), 3 * odd
        fives *= 5
    return best


def _by_transforms(a: Any, b: Any, extents: Any) -> Any:
    shape: Any = ()
    for axis in unrolled(a.ndim):
        shape += (_fast_length(a.shape[axis] + b.shape[axis] - 1),)
    axes = unrolled(a.ndim)
    there, back = (np.fft.fftn, np.fft.ifftn) if is_complex(a) else (np.fft.rfftn, np.fft.irfftn)
    full: Any = back(there(a, shape, axes) * there(b, shape, axes), shape, axes)
    for axis in axes:
        full = narrow(full, axis, extents[axis][0], extents[axis][1])
    return array(full, a.dtype)


@implements(signal.convolve)
def convolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Any:
    dtype = promoted(asarray(in1), asarray(in2))
    a, b = asarray(in1, dtype), asarray(in2, dtype)
    extents = _extents(a, b, one_of("mode", mode, ("full", "same", "valid")))
    may_round = one_of("method", method, ("auto", "direct", "fft")) != "direct"
    if may_round and dtype.kind in ("f", "c") and min(a.size, b.size) > _DIRECT_TAPS:
        return _by_transforms(a, b, extents)
    return _directly(a, b, extents)


@implements(signal.fftconvolve)
def fftconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full") -> Any:
    return convolve(as_inexact(in1), as_inexact(in2), mode)


@implements(signal.correlate)
def correlate(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Any:
    return convolve(in1, conj(np.flip(in2)), mode, method)


@outlined
def _run(b: Any, a: Any, x: Any, y: Any, state: Any) -> None:
    """The transposed direct form II, with `a[0] == 1`. The state has a last item of zero."""
    for n in range(len(x)):
        given = load(x, n)
        store(y, n, found := load(state, 0) + load(b, 0) * given)
        for k in range(1, len(b)):
            store(state, k - 1, load(state, k) + given * load(b, k) - found * load(a, k))


@outlined
def _run_without_feedback(b: Any, x: Any, y: Any, state: Any) -> None:
    full = np.convolve(x, b)
    full[: len(b) - 1] += state[:-1]
    y[:], state[:-1] = full[: len(x)], full[len(x) :]


@implements(signal.lfilter)
def lfilter(b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: Any = -1, zi: ArrayLike = None) -> Any:
    b, a, x = np.atleast_1d(b), np.atleast_1d(a), asarray(x)
    dtype = promoted(b, a, x) if zi is None else promoted(b, a, x, asarray(zi))
    if dtype.kind not in ("f", "c"):
        refuse("`lfilter` of integers alone")
    if b.ndim != 1 or a.ndim != 1 or x.ndim == 0 or len(a) == 0 or len(b) == 0 or a[0] == 0:
        raise ValueError("`b` and `a` must be vectors, `a[0]` not zero, and `x` an array")
    both = np.zeros((2, max(len(a), len(b))), dtype)
    both[0, : len(b)], both[1, : len(a)] = b / a[0], a / a[0]
    rows = np.moveaxis(asarray(x, dtype), axis, -1)
    y, states = np.zeros(rows.shape, dtype), np.zeros((*rows.shape[:-1], both.shape[1]), dtype)
    if zi is not None:
        if np.ndim(zi) != x.ndim or np.shape(zi)[axis] != both.shape[1] - 1:
            raise ValueError("Unexpected shape for zi")
        states[..., :-1] = np.moveaxis(zi, axis, -1)
    for at in np.ndindex(rows.shape[:-1]):
        if len(a) == 1:
            _run_without_feedback(both[0], rows[at], y[at], states[at])
        else:
            _run(both[0], both[1], rows[at], y[at], states[at])
    y = np.ascontiguousarray(np.moveaxis(y, -1, axis))
    return y if zi is None else (y, array(np.moveaxis(states[..., :-1], -1, axis)))
