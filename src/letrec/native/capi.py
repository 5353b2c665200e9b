"""Reaching C from Python: the addresses of NumPy's and SciPy's routines, and builtin functions."""

import ctypes
from functools import cache
from typing import Any

from letrec.dataclass import dataclass
from letrec.host.routines import python_api, scipy_routine


@dataclass(frozen=True)
class ScipyRoutine:
    """A routine that costs nothing until it is needed. Code reads its address from a slot."""

    module: str
    name: str

    def slot(self) -> int:
        """The address of a word that is null until `bind` has run."""
        return ctypes.addressof(_slot(self))

    def bind(self) -> int:
        _slot(self).value = address = scipy_routine(self.module, self.name)
        return address


@cache
def _slot(routine: ScipyRoutine) -> ctypes.c_void_p:
    return ctypes.c_void_p()


class MethodDefinition(ctypes.Structure):
    """A `PyMethodDef` for a C function `(self, args, count)`, or with `keywords` after them."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )
    _FASTCALL, _KEYWORDS = 0x80, 0x02

    def __init__(self, address: int, keywords: bool = False) -> None:
        super().__init__(b"compiled", address, self._FASTCALL | self._KEYWORDS * keywords, None)

    def bind(self, owner: object) -> Any:
        """A builtin function whose `self` is `owner`, which must keep this definition alive."""
        return _new_builtin(ctypes.addressof(self), owner, None)


_new_builtin = python_api(
    "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)
