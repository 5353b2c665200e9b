"""Finding what stands in for a callable or a class, and importing the module that defines it.

A program uses little of the library, and importing all of it would take longer than compiling most
programs. So only the rules that nearly all need are imported with `semantics`.
"""

import sys
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from letrec.host.reflection import extended_builtin
from letrec.host.standins import STAND_INS, StandIn
from letrec.infer.functions import is_users_function
from letrec.library.registry import IMPLEMENTATIONS, Implementation, run_waiting
from letrec.locks import uninterrupted

_COVERS = {
    "library.python.cursors": "letrec.frontend builtins.iter builtins.next",
    "semantics.dicts": "letrec.frontend builtins.dict",
    "library.python.tables": "letrec.frontend builtins.dict",
    "library.python.dict_views": "builtins.dict",
    "library.python.sets": "builtins.set builtins.frozenset",
    "library.python.deques": "collections.deque",
    "library.python.typed_arrays": "array.array",
    "library.python.mappings": "collections",
    "library.python.complexes": "cmath builtins.complex builtins.int builtins.float",
    "library.python.summation": "builtins.sum math.sumprod",
    "library.python.reals": "math.fsum math.hypot math.dist math.gamma math.lgamma",
    "library.python.itertools": "itertools",
    "library.python.heaps": "heapq bisect",
    "library.python.functions": "operator functools typing.cast",
    "library.python.contexts": "contextlib warnings py_warnings",
    "library.python.statistics": "statistics",
    "library.python.twister": "random",
    "semantics.text": """
        letrec.frontend builtins.str builtins.ascii builtins.bin builtins.chr builtins.format
        builtins.hex builtins.oct builtins.ord builtins.repr""",
    "semantics.contexts": "letrec.frontend",
    "semantics.warning_filters": "letrec.frontend warnings py_warnings",
    "semantics.lookups": "letrec.frontend",
    "semantics.calendars": "datetime letrec.frontend",
    "semantics.hashing": "letrec.frontend builtins.hash",
    "semantics.decorators": "letrec.frontend functools",
    "semantics.caches": "letrec.frontend functools.cache functools.lru_cache",
    "semantics.copies": "letrec.frontend copy",
    "semantics.trees": "letrec.frontend letrec.host.trees",
    "semantics.derivatives.custom": "letrec.frontend letrec.host.custom",
    "semantics.derivatives.pullbacks": "letrec.frontend",
    "semantics.derivatives.ties": "letrec.frontend",
    "semantics.derivatives.mapping": "letrec.frontend",
    "semantics.derivatives.solvers": "letrec.frontend",
    "library.numpy.shapes": "numpy numpy.linalg.matrix_transpose",
    "library.numpy.reductions": "numpy",
    "library.numpy.products": "numpy numpy.matmul",
    "library.numpy.indexing": "numpy",
    "library.numpy.joining": "numpy",
    "library.numpy.grids": "numpy",
    "library.numpy.bounding": "numpy",
    "library.numpy.elementwise": "numpy",
    "library.numpy.complex_parts": "numpy",
    "library.numpy.statistics": "numpy",
    "library.numpy.matrices": "numpy",
    "library.numpy.contractions": "numpy",
    "library.numpy.mapping": "numpy",
    "library.numpy.sorting": "numpy",
    "library.numpy.differences": "numpy",
    "library.numpy.ufunc_methods": "numpy numpy.ufunc",
    "library.numpy.convolution": "numpy",
    "library.numpy.distinct": "numpy",
    "library.numpy.flat": "numpy",
    "library.numpy.histograms": "numpy",
    "library.numpy.index_tricks": "numpy",
    "library.numpy.interpolation": "numpy",
    "library.numpy.missing": "numpy",
    "library.numpy.padding": "numpy",
    "library.numpy.partitions": "numpy",
    "library.numpy.polynomials": "numpy",
    "library.numpy.quantiles": "numpy",
    "library.numpy.selection": "numpy",
    "library.numpy.windows": "numpy",
    "library.numpy.fourier": "numpy.fft",
    "library.numpy.series": "numpy.polynomial",
    "library.numpy.linalg.norms": "numpy.linalg",
    "library.numpy.linalg.systems": "numpy.linalg",
    "library.numpy.linalg.determinants": "numpy.linalg",
    "library.numpy.linalg.factors": "numpy.linalg",
    "library.numpy.linalg.eigenvalues": "numpy.linalg",
    "library.numpy.linalg.singular_values": "numpy.linalg",
    "library.numpy.linalg.least_squares": "numpy.linalg numpy.polyfit",
    "library.numpy.random.continuous": "numpy.random",
    "library.numpy.random.discrete": "numpy.random",
    "library.numpy.random.multivariate": "numpy.random",
    "library.numpy.random.sampling": "numpy.random",
    "library.numpy.random.legacy": "numpy.random",
    "semantics.random_states": "numpy.random letrec.frontend",
    "semantics.float_errors": "numpy.errstate numpy.geterr numpy.seterr letrec.frontend",
    "library.scipy.fft": "scipy.fft",
    "semantics.special": "scipy.special",
    "library.scipy.special.formulas": "scipy.special",
    "library.scipy.special.wrappers": "scipy.special",
    "library.scipy.optimize.scalar_roots": "scipy.optimize",
    "library.scipy.optimize.systems": "scipy.optimize",
    "library.scipy.optimize.stationary": "scipy.optimize",
    "library.scipy.optimize.least_squares": "scipy.optimize",
    "library.scipy.optimize.minimization": "scipy.optimize",
    "library.scipy.integrate.quadrature": "scipy.integrate",
    "library.scipy.integrate.ivp": "scipy.integrate",
    "library.scipy.integrate.samples": "scipy.integrate",
    "library.scipy.linalg.systems": "scipy.linalg",
    "library.scipy.linalg.spectra": "scipy.linalg",
    "library.scipy.linalg.functions": "scipy.linalg",
    "library.scipy.linalg.banded": "scipy.linalg",
    "library.scipy.linalg.sylvester": "scipy.linalg",
    "library.scipy.linalg.matrices": "scipy.linalg",
    "library.scipy.interpolate.piecewise": "scipy.interpolate",
    "library.scipy.interpolate.splines": "scipy.interpolate",
    "library.scipy.interpolate.tables": "scipy.interpolate",
    "library.scipy.ndimage": "scipy.ndimage",
    "library.scipy.signal": "scipy.signal",
    "library.scipy.distances": "scipy.spatial",
    "library.scipy.stats.univariate": "scipy.stats",
    "library.scipy.stats.multivariate": "scipy.stats",
    "library.scipy.sparse.construction": "scipy.sparse scipy._lib._sparse letrec.frontend",
    "library.scipy.sparse.linalg": "scipy.sparse.linalg",
}
"""The other modules, the most used first, each with how the names of its targets may begin.

Intrinsics count as `letrec.frontend`.
"""

_STAND_IN_MODULES = {
    ("array", "array"): "library.python.typed_arrays",
    ("builtins", "dict"): "library.python.tables",
    ("builtins", "frozenset"): "library.python.sets",
    ("builtins", "set"): "library.python.sets",
    ("collections", "Counter"): "library.python.mappings",
    ("collections", "OrderedDict"): "library.python.mappings",
    ("collections", "defaultdict"): "library.python.mappings",
    ("collections", "deque"): "library.python.deques",
    ("random", "Random"): "library.python.twister",
    ("scipy.integrate._ivp.ivp", "OdeResult"): "library.scipy.integrate.ivp",
    ("scipy.interpolate._cubic", "CubicHermiteSpline"): "library.scipy.interpolate.piecewise",
    ("scipy.interpolate._cubic", "CubicSpline"): "library.scipy.interpolate.piecewise",
    ("scipy.interpolate._cubic", "PchipInterpolator"): "library.scipy.interpolate.piecewise",
    ("scipy.interpolate._interpolate", "PPoly"): "library.scipy.interpolate.piecewise",
    ("scipy.interpolate._bsplines", "BSpline"): "library.scipy.interpolate.splines",
    ("scipy.interpolate._fitpack2", "RectBivariateSpline"): "library.scipy.interpolate.splines",
    ("scipy.interpolate._interpolate", "interp1d"): "library.scipy.interpolate.tables",
    ("scipy.interpolate._rgi", "RegularGridInterpolator"): "library.scipy.interpolate.tables",
    ("scipy.optimize._constraints", "Bounds"): "library.scipy.optimize.stationary",
    ("scipy.optimize._optimize", "OptimizeResult"): "library.scipy.problems",
    ("scipy.optimize._zeros_py", "RootResults"): "library.scipy.optimize.scalar_roots",
    **{
        (f"scipy.sparse._{form}", f"{form}_{kind}"): "library.scipy.sparse.formats"
        for form in ("coo", "csc", "csr", "dia", "dok", "lil")
        for kind in ("array", "matrix")
    },
    ("statistics", "NormalDist"): "library.python.statistics",
    ("scipy.stats._distn_infrastructure", "rv_continuous_frozen"): "library.scipy.stats.univariate",
    ("scipy.stats._distn_infrastructure", "rv_discrete_frozen"): "library.scipy.stats.univariate",
    ("scipy.stats._multivariate", "multivariate_normal_frozen"): "library.scipy.stats.multivariate",
}


def implementation_of(target: Any) -> Implementation | None:
    run_waiting()
    # A module that was imported under a patch has registered the patch in place of the original.
    if is_users_function(target):
        return None
    if id(target) not in IMPLEMENTATIONS:
        for module in modules_for(target):
            load(module)
            if id(target) in IMPLEMENTATIONS:
                break
    return IMPLEMENTATIONS.get(id(target))


def stand_in_of(cls: type) -> type[StandIn] | None:
    """The class of the library that takes the place of one of Python's."""
    if module := _STAND_IN_MODULES.get((cls.__module__, cls.__name__)):
        load(module)
    if cls not in STAND_INS and issubclass(cls, list | dict) and (base := extended_builtin(cls)):
        load(module := "library.python.subclasses")
        made = getattr(sys.modules[f"letrec.{module}"], "OfList" if base is list else "OfDict")
        made = type(cls.__name__, (made,), {"stands_for": cls, "__module__": made.__module__})
    return STAND_INS.get(cls)


def modules_for(target: Any) -> list[str]:
    """The modules that may register a target, the likeliest first."""
    parts = _name(target).split(".")
    beginnings = (".".join(parts[:count]) for count in range(len(parts), 0, -1))
    return [module for beginning in beginnings for module in _covering().get(beginning, ())]


@cache
def _covering() -> dict[str, list[str]]:
    modules: dict[str, list[str]] = {}
    for module, beginnings in _COVERS.items():
        for beginning in beginnings.split():
            modules.setdefault(beginning, []).append(module)
    return modules


def _name(target: Any) -> str:
    """Such as `numpy.linalg.norm`. A method of a builtin class goes by the name of its class."""
    if isinstance(target, np.ufunc):  # which need not know its module
        is_numpys = vars(np).get(target.__name__) is target
        return f"{'numpy' if is_numpys else 'scipy.special'}.{target.__name__}"
    owner = getattr(target, "__objclass__", target)
    module = getattr(owner, "__module__", None) or type(getattr(owner, "__self__", 0)).__module__
    return f"{module}.{getattr(owner, '__qualname__', '')}".removeprefix("_")


def load(module: str) -> None:
    if (name := f"letrec.{module}") not in sys.modules:
        with uninterrupted():
            import_module(name)
