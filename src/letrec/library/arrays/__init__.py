"""NumPy and SciPy. Importing this package registers them.

A parameter is positional here only if it has that position in NumPy. One that is left out makes a
call that passes it a compile error.
"""

from letrec.library.arrays import (
    bounding,
    complex_parts,
    contractions,
    convolution,
    differences,
    distinct,
    elementwise,
    flat,
    fourier,
    grids,
    histograms,
    index_tricks,
    interpolation,
    mapping,
    missing,
    padding,
    polynomials,
    quantiles,
    selection,
    statistics,
    ufunc_methods,
    windows,
)
from letrec.library.registry import DEFERRED

DEFERRED["scipy.special"] = f"{__name__}.special"
DEFERRED["scipy.fft"] = f"{__name__}.scipy_fft"
DEFERRED["numpy.polynomial"] = f"{__name__}.series"

__all__ = [
    "bounding",
    "complex_parts",
    "contractions",
    "convolution",
    "differences",
    "distinct",
    "elementwise",
    "flat",
    "fourier",
    "grids",
    "histograms",
    "index_tricks",
    "interpolation",
    "mapping",
    "missing",
    "padding",
    "polynomials",
    "quantiles",
    "selection",
    "statistics",
    "ufunc_methods",
    "windows",
]
