"""The parts of complex arrays, and telling them from real ones."""

import math
from typing import Any

import numpy as np

from letrec.library.intrinsics import is_complex, parts
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import as_operand, asarray
from letrec.library.numpy.dtypes import BOOL, finfo
from letrec.library.numpy.shapes import read_only


@implements(np.real, np.ndarray.real, np.generic.real)
def real(val: ArrayLike, /) -> Any:
    return parts(val)[0] if is_complex(val) else as_operand(val)


@implements(np.imag, np.ndarray.imag, np.generic.imag)
def imag(val: ArrayLike, /) -> Any:
    if is_complex(val):
        return parts(val)[1]
    if isinstance(val, np.ndarray):
        return read_only(np.zeros_like(val, order="A"))
    return 0 if isinstance(val, int) else type(val)(0)


@implements(np.ndarray.conj, np.ndarray.conjugate, np.generic.conj, np.generic.conjugate)
def conj(a: Any, /) -> Any:
    """Unlike the ufunc, this gives a real array back as it is."""
    return np.conjugate(a) if is_complex(a) else a


def squared_size(a: Any) -> Any:
    return a.real * a.real + a.imag * a.imag if is_complex(a) else a * a


@implements(np.angle)
def angle(z: ArrayLike, deg: Any = False) -> Any:
    z = asarray(z)
    radians = np.arctan2(z.imag if is_complex(z) else 0, z.real)
    return radians * (180 / math.pi) if deg else radians


@implements(np.iscomplexobj)
def iscomplexobj(x: ArrayLike) -> bool:
    return is_complex(x)


@implements(np.isrealobj)
def isrealobj(x: ArrayLike) -> bool:
    return not is_complex(x)


@implements(np.iscomplex)
def iscomplex(x: ArrayLike) -> Any:
    return np.not_equal(x.imag, 0) if is_complex(x) else np.zeros_like(x, BOOL, "C")[()]


@implements(np.isreal)
def isreal(x: ArrayLike) -> Any:
    return imag(x) == 0


@implements(np.real_if_close)
def real_if_close(a: ArrayLike, tol: Any = 100) -> Any:
    a = asarray(a)
    if is_complex(a) and np.all(abs(a.imag) < (tol * finfo(a.dtype).eps if tol > 1 else tol)):
        return a.real
    return a
