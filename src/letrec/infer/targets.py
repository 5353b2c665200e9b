"""What inference needs to know of a builtin or library callable, beyond its implementation."""

import sys
from collections.abc import Callable
from functools import wraps
from inspect import signature
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np

from letrec.frontend import ops
from letrec.frontend.functions import is_library

T = TypeVar("T")

_PURE_MODULES = {
    "bisect", "builtins", "cmath", "collections", "heapq", "itertools", "math", "numpy", "operator",
    "scipy", "statistics",
}  # fmt: skip
_UFUNC_HOMES = ("numpy", "scipy.special")
_VIEWING = {
    "T", "__getitem__", "expand_dims", "flip", "fliplr", "flipud", "mT", "matrix_transpose",
    "moveaxis", "ravel", "reshape", "rot90", "swapaxes", "transpose", "view",
}  # fmt: skip
_NEVER_TRIED = (print, np.seterr, getattr)
"""The last is how the library asks for `__iter__`, whose absence is no `AttributeError`."""


def per_target(ask: Callable[[Any], T]) -> Callable[[Any], T]:
    """Keep the answers about callables that have an implementation, and so are never freed."""
    answers: dict[int, tuple[T, Any]] = {}

    @wraps(ask)
    def answer(target: Any) -> T:
        known = answers.get(id(target)) or answers.setdefault(id(target), (ask(target), target))
        return known[0]

    return answer


def describe(target: Any) -> str:
    """A callable as a user would name it."""
    name = getattr(target, "__qualname__", None) or getattr(target, "__name__", None)
    if not name:
        return f"a call of an object of the class {describe(type(target))}"
    module = getattr(target, "__module__", None) or ""
    if isinstance(target, np.ufunc) and not module:
        module = next((m for m in _UFUNC_HOMES if hasattr(sys.modules.get(m), name)), "")
    hidden = module in ("", "builtins") or isinstance(target, ops.Intrinsic)
    return f"`{name}`" if hidden else f"`{module.lstrip('_').partition('._')[0]}.{name}`"


@per_target
def computes_on_values(target: Any) -> bool:
    """Whether a callable treats a member of `IntEnum` or its like as the value that it is."""
    if getattr(target, "__objclass__", None) in (int, float, str):
        return target is not str.format and target is not str.__mod__
    return _home_module(target).partition(".")[0] in ("numpy", "math")


@per_target
def reads_list_literals(target: Any) -> bool:
    """Whether a callable keeps no list that it is given, so a literal need not be allocated."""
    if isinstance(target, FunctionType) and is_library(target) and "." in target.__qualname__:
        return False  # a method of a container
    only_reads = _home_module(target).startswith(("numpy", "letrec", "_operator", "scipy.fft"))
    return only_reads and target is not ops.BUILD_LIST


@per_target
def is_of_numpy(target: Any) -> bool:
    return _home_module(target).startswith("numpy")


@per_target
def makes_view(target: Any) -> bool:
    """Whether NumPy gives a new object, which may show just what an older one does."""
    return getattr(target, "__name__", None) in _VIEWING and is_of_numpy(target)


def is_numerical(target: Any) -> bool:
    """Whether a callable is of NumPy or SciPy, or of the part of the library that has them."""
    return _home_module(target).removeprefix("letrec.library.").startswith(("numpy", "scipy"))


def takes_at_most(target: Any, count: int) -> bool:
    """Whether the real callable has no parameters beyond so many, as far as can be told."""
    try:
        return len(signature(target).parameters) <= count
    except ValueError:
        return not is_numerical(target)


def is_harmless(target: Any) -> bool:
    """Whether a callable is Python's own, and changes nothing but its arguments."""
    if (
        not isinstance(getattr(target, "__self__", None), ModuleType | None)
        or target in _NEVER_TRIED
    ):
        return False
    return _home_module(target).lstrip("_").partition(".")[0] in _PURE_MODULES


def _home_module(target: Any) -> str:
    """The module of a callable or, for a method of a builtin class, of that class."""
    if isinstance(target, np.ufunc):
        return "numpy"
    return getattr(getattr(target, "__objclass__", target), "__module__", None) or ""
