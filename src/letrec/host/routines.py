"""Finding the compiled routines of NumPy and SciPy in this process."""

import ctypes
import os
import sys
from functools import cache
from importlib import import_module, machinery, util
from typing import Any, ClassVar

import numpy as np

from letrec.dataclass import dataclass


def python_api(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def capsule_address(capsule: object) -> int:
    name = python_api("PyCapsule_GetName", ctypes.c_void_p, ctypes.py_object)(capsule)
    content = python_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    return int(content(capsule, name))


def numpy_routine(index: int) -> int:
    """The address of an entry of NumPy's C API."""
    core: Any = np._core  # type: ignore[attr-defined, unused-ignore]
    table = capsule_address(core._multiarray_umath._ARRAY_API)
    return ctypes.c_size_t.from_address(table + 8 * index).value


@cache
def _scipy_capsules(module: str) -> Any:
    """The extension is loaded by itself, since importing `scipy.linalg` takes 200 ms."""
    import scipy

    name = f"scipy.linalg.{module}"
    if name in sys.modules:
        return sys.modules[name].__pyx_capi__
    spec = machinery.PathFinder.find_spec(name, [os.path.join(*scipy.__path__, "linalg")])
    assert spec and spec.loader
    spec.loader.exec_module(loaded := util.module_from_spec(spec))
    if "scipy.linalg" not in sys.modules:
        sys.modules.pop(name, None)  # or the package, once imported, would lack the attribute
    return loaded.__pyx_capi__


def scipy_routine(module: str, name: str) -> int:
    """The address of a routine of "cython_blas" or "cython_lapack"."""
    return capsule_address(_scipy_capsules(module)[name])


@dataclass(frozen=True)
class Foreign:
    """A routine of SciPy's "cython_blas" or "cython_lapack", or one that a module exports to C.

    One in C takes scalars by value and gives a `result` of that dtype, or none. SciPy's take them
    by reference, and their result is a last parameter, as LAPACK's `info` is.
    """

    module: str
    name: str
    result: np.dtype[Any] | None

    @property
    def is_fortran(self) -> bool:
        return self.module in ("cython_blas", "cython_lapack")

    def address(self) -> int:
        if self.is_fortran:
            return scipy_routine(self.module, self.name)
        function = ctypes.CDLL(import_module(self.module).__file__)[self.name]
        return ctypes.cast(function, ctypes.c_void_p).value or 0

    def __repr__(self) -> str:
        return self.name


_ARRAY_FUNCTIONS = 365
"""The entry of NumPy's C API that gives the `PyArray_ArrFuncs` of a dtype."""
_SORT_SLOTS = {"sort": 33, "stable_sort": 35, "argsort": 36, "stable_argsort": 38}


@dataclass(frozen=True)
class Sorter(Foreign):
    """One of NumPy's sorts for the dtype that `module` names.

    A sort takes `(values, count, 0)`, and an argsort `(values, indices, count, 0)`.
    """

    def address(self) -> int:
        lookup = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_size_t), ctypes.py_object)
        functions = lookup(numpy_routine(_ARRAY_FUNCTIONS))(np.dtype(self.module))
        if not (address := functions[_SORT_SLOTS[self.name]]):
            raise RuntimeError(f"this version of NumPy does not export its {self.name}")
        return int(address)


class _Ufunc(ctypes.Structure):
    """How `PyUFuncObject` begins, in NumPy's public header."""

    _fields_ = (
        ("header", ctypes.c_char * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_size_t)),
        ("data", ctypes.c_size_t),
    )


@dataclass(frozen=True)
class _InnerLoop:
    """That of a ufunc, for `types` such as "dD->D"."""

    module: ClassVar[str]
    name: str
    types: str

    @property
    def ufunc(self) -> np.ufunc:
        return getattr(import_module(self.module), self.name)  # type: ignore[no-any-return]

    @property
    def operands(self) -> str:
        return self.types.partition("->")[0]

    @property
    def results(self) -> str:
        return self.types.partition("->")[2]

    def address(self) -> int:
        functions = _Ufunc.from_address(id(self.ufunc)).functions
        return int(functions[self.ufunc.types.index(self.types)])

    def data_slot(self) -> int:
        """Where the last argument of the loop is kept."""
        data = _Ufunc.from_address(id(self.ufunc)).data
        return int(data) + 8 * self.ufunc.types.index(self.types)


@dataclass(frozen=True)
class FourierLoop(_InnerLoop):
    module = "numpy.fft._pocketfft_umath"


@dataclass(frozen=True)
class SpecialLoop(_InnerLoop):
    module = "scipy.special._ufuncs"

    def scalar_address(self) -> int:
        """The function under a loop of doubles, or 0. Cython adds a last `int`, which is unused."""
        capsules = import_module("scipy.special.cython_special").__pyx_capi__
        signature = f'"double ({"double, " * len(self.operands)}int '
        names = self.name, f"__pyx_fuse_0{self.name}", f"__pyx_fuse_1{self.name}"
        found = [capsules[name] for name in names if signature in repr(capsules.get(name))]
        return capsule_address(found[0]) if found and set(self.operands) == {"d"} else 0
