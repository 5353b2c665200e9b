"""Finding what stands in for a callable or a class, and importing the module that defines it.

A program uses little of the library, and importing all of it would take longer than compiling most
programs. So only the rules that nearly all need are imported with `infer.rules`.
"""

import sys
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from letrec.infer.functions import is_users_function
from letrec.library.registry import IMPLEMENTATIONS, Implementation, run_waiting
from letrec.locks import uninterrupted
from letrec.standins import STAND_INS, StandIn

_COVERS = {
    "library.cursors": "letrec.frontend builtins.iter builtins.next",
    "infer.rules.dicts": "letrec.frontend builtins.dict",
    "library.tables": "letrec.frontend builtins.dict",
    "library.dict_views": "builtins.dict",
    "library.sets": "builtins.set builtins.frozenset",
    "library.deques": "collections.deque",
    "library.mappings": "collections",
    "library.complexes": "cmath builtins.complex builtins.int builtins.float",
    "library.itertools": "itertools",
    "library.heaps": "heapq bisect",
    "library.functions": "operator functools typing.cast",
    "library.contexts": "contextlib numpy.errstate",
    "library.statistics": "statistics",
    "library.twister": "random",
    "infer.rules.text": """
        letrec.frontend builtins.str builtins.ascii builtins.bin builtins.chr builtins.format
        builtins.hex builtins.oct builtins.ord builtins.repr""",
    "infer.rules.contexts": "letrec.frontend",
    "infer.rules.hashing": "letrec.frontend builtins.hash",
    "infer.rules.decorators": "letrec.frontend functools",
    "infer.rules.copies": "letrec.frontend copy",
    "infer.rules.trees": "letrec.frontend letrec.trees",
    "infer.rules.derivatives.custom": "letrec.frontend letrec.custom",
    "infer.rules.derivatives.pullbacks": "letrec.frontend",
    "library.arrays.shapes": "numpy numpy.linalg.matrix_transpose",
    "library.arrays.reductions": "numpy",
    "library.arrays.products": "numpy numpy.matmul",
    "library.arrays.indexing": "numpy",
    "library.arrays.joining": "numpy",
    "library.arrays.grids": "numpy",
    "library.arrays.bounding": "numpy",
    "library.arrays.elementwise": "numpy",
    "library.arrays.complex_parts": "numpy",
    "library.arrays.statistics": "numpy",
    "library.arrays.matrices": "numpy",
    "library.arrays.contractions": "numpy",
    "library.arrays.mapping": "numpy",
    "library.arrays.sorting": "numpy",
    "library.arrays.differences": "numpy",
    "library.arrays.ufunc_methods": "numpy numpy.ufunc",
    "library.arrays.convolution": "numpy",
    "library.arrays.distinct": "numpy",
    "library.arrays.flat": "numpy",
    "library.arrays.histograms": "numpy",
    "library.arrays.index_tricks": "numpy",
    "library.arrays.interpolation": "numpy",
    "library.arrays.missing": "numpy",
    "library.arrays.padding": "numpy",
    "library.arrays.polynomials": "numpy",
    "library.arrays.quantiles": "numpy",
    "library.arrays.selection": "numpy",
    "library.arrays.windows": "numpy",
    "library.arrays.fourier": "numpy.fft",
    "library.arrays.series": "numpy.polynomial",
    "library.linalg.norms": "numpy.linalg",
    "library.linalg.systems": "numpy.linalg",
    "library.linalg.determinants": "numpy.linalg",
    "library.linalg.factors": "numpy.linalg",
    "library.linalg.eigenvalues": "numpy.linalg",
    "library.linalg.singular_values": "numpy.linalg",
    "library.linalg.least_squares": "numpy.linalg numpy.polyfit",
    "library.random.continuous": "numpy.random",
    "library.random.discrete": "numpy.random",
    "library.random.multivariate": "numpy.random",
    "library.random.sampling": "numpy.random",
    "infer.rules.random_states": "numpy.random letrec.frontend",
    "library.arrays.scipy_fft": "scipy.fft",
    "library.arrays.special": "scipy.special",
    "library.arrays.special_routines": "scipy.special",
    "library.linalg.from_scipy": "scipy.linalg",
}
"""The other modules, the most used first, each with how the names of its targets may begin.

Intrinsics count as `letrec.frontend`.
"""

_STAND_IN_MODULES = {
    ("builtins", "dict"): "library.tables",
    ("builtins", "frozenset"): "library.sets",
    ("builtins", "set"): "library.sets",
    ("collections", "Counter"): "library.mappings",
    ("collections", "OrderedDict"): "library.mappings",
    ("collections", "defaultdict"): "library.mappings",
    ("collections", "deque"): "library.deques",
    ("random", "Random"): "library.twister",
    ("statistics", "NormalDist"): "library.statistics",
}


def implementation_of(target: Any) -> Implementation | None:
    run_waiting()
    # A module that was imported under a patch has registered the patch in place of the original.
    if is_users_function(target):
        return None
    if id(target) not in IMPLEMENTATIONS:
        for module in modules_for(target):
            _load(module)
            if id(target) in IMPLEMENTATIONS:
                break
    return IMPLEMENTATIONS.get(id(target))


def stand_in_of(cls: type) -> type[StandIn] | None:
    """The class of the library that takes the place of one of Python's."""
    if module := _STAND_IN_MODULES.get((cls.__module__, cls.__name__)):
        _load(module)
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


def _load(module: str) -> None:
    if (name := f"letrec.{module}") not in sys.modules:
        with uninterrupted():
            import_module(name)
