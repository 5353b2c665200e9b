"""The functions of `scipy.special` that SciPy writes in Python around its ufuncs."""

import math
from typing import Any

import numpy as np
from scipy import special
from scipy.special import _ufuncs

from letrec.library.intrinsics import is_complex, select
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import asarray
from letrec.library.numpy.dtypes import FLOAT, INT
from letrec.library.registry import compile_time


@implements(special.factorial)
def factorial(n: ArrayLike) -> Any:
    return select(n < 0, 0, special.gamma(asarray(n, FLOAT) + 1))


@implements(special.comb)
def comb(N: ArrayLike, k: ArrayLike) -> Any:
    return select((k <= N) & (N >= 0) & (k >= 0), special.binom(asarray(N), asarray(k)), 0)


@implements(special.perm)
def perm(N: ArrayLike, k: ArrayLike) -> Any:
    return select((k <= N) & (N >= 0) & (k >= 0), special.poch(asarray(N) - asarray(k) + 1, k), 0)


@implements(special.lambertw)
def lambertw(z: ArrayLike, k: ArrayLike = 0, tol: ArrayLike = 1e-8) -> Any:
    return _ufuncs._lambertw(z, asarray(k, INT), tol)


@implements(special.zeta)
def zeta(x: ArrayLike, q: ArrayLike = None) -> Any:
    return _ufuncs._riemann_zeta(x) if q is None else _ufuncs._zeta(x, q)


@implements(special.polygamma)
def polygamma(n: ArrayLike, x: ArrayLike) -> Any:
    n, x = asarray(n), asarray(x)
    higher = (-1.0) ** (n + 1) * special.gamma(n + 1.0) * zeta(n + 1, x)
    return np.where(n == 0, special.psi(x), higher)


@implements(special.multigammaln)
def multigammaln(a: ArrayLike, d: Any) -> Any:
    a = asarray(a)
    if math.floor(d) != d:
        raise ValueError("d should be a positive integer (dimension)")
    if np.any(a <= 0.5 * (d - 1)):
        raise ValueError("condition a > 0.5 * (d-1) not met")
    terms = special.gammaln(a[..., None] - np.arange(d) / 2)
    return d * (d - 1) * 0.25 * np.log(np.pi) + np.sum(terms, -1)


@compile_time
def _routine(kind: str, derivative: bool) -> Any:
    return getattr(_ufuncs, f"_spherical_{kind}n{'_d' if derivative else ''}")


@implements(special.spherical_jn, kind="j")
@implements(special.spherical_yn, kind="y")
@implements(special.spherical_in, kind="i")
def spherical_jn(kind: str, n: ArrayLike, z: ArrayLike, derivative: bool = False) -> Any:
    """SciPy reflects a negative real argument. Of order zero, only the second kind is odd."""
    n, z, function = asarray(n, INT), asarray(z), _routine(kind, derivative)
    if is_complex(z):
        return function(n, z)
    found = function(n, select(z < 0, -z, z))
    return found * select((z < 0) & ((n + (kind == "y") + derivative) % 2 == 1), -1, 1)


@implements(special.spherical_kn)
def spherical_kn(n: ArrayLike, z: ArrayLike, derivative: bool = False) -> Any:
    n, z, function = asarray(n, INT), asarray(z), _routine("k", derivative)
    if is_complex(z):
        return function(n, z)
    # It has no parity, but is a sum of two functions that have.
    order, size = select(z < 0, n, 0), select(z < 0, -z, 1)
    growing = math.pi * spherical_jn("i", order, size, derivative)
    found = function(n, select(z < 0, -z, z))
    mirrored = (1 if derivative else -1) * (growing + (-1.0) ** order * found)
    return select(z < 0, asarray(mirrored, found.dtype), found)
