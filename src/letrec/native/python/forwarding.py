"""Objects whose calls reach a builtin function without a tuple of arguments being made.

A class statement cannot give a class CPython's fast calling convention, but the C API can.
"""

import ctypes
from typing import Any, TypeVar

from letrec.host.routines import python_api

T = TypeVar("T")

_WORD = ctypes.sizeof(ctypes.c_void_p)
_MEMBERS_SLOT, _SIZE_MEMBER, _READ_ONLY = 72, 19, 1
_BASE_TYPE, _HAS_VECTORCALL = 1 << 10, 1 << 11
_TEXT, _INT, _ADDRESS = ctypes.c_char_p, ctypes.c_int, ctypes.c_void_p

_kept: list[object] = []


def _structure(*types: Any) -> Any:
    fields = [(f"field{index}", type_) for index, type_ in enumerate(types)]
    return type("Structure", (ctypes.Structure,), {"_fields_": fields})


def forwarding(base: type[T]) -> type[T]:
    """Takes the place of a class whose last slot is `__call__`, and has one word more.

    While that word is null, calls go the usual way.
    """
    member = _structure(_TEXT, _INT, ctypes.c_ssize_t, _INT, _TEXT)  # PyMemberDef
    slot = _structure(_INT, _ADDRESS)  # PyType_Slot
    size = base.__basicsize__
    members = (member * 2)(member(b"__vectorcalloffset__", _SIZE_MEMBER, size, _READ_ONLY))
    slots = (slot * 2)(slot(_MEMBERS_SLOT, ctypes.addressof(members)))
    name, flags = f"{base.__module__}.{base.__name__}".encode(), _BASE_TYPE | _HAS_VECTORCALL
    spec = _structure(_TEXT, _INT, _INT, _INT, _ADDRESS)(  # PyType_Spec
        name, size + _WORD, 0, flags, ctypes.addressof(slots)
    )
    _kept.append((spec, members, slots))
    make = python_api("PyType_FromSpecWithBases", ctypes.py_object, _ADDRESS, ctypes.py_object)
    made: type[T] = make(ctypes.addressof(spec), (base,))
    made.__doc__ = base.__doc__
    return made


def call_offset(cls: type) -> int:
    """Where an instance of such a class holds its `__call__`."""
    return cls.__basicsize__ - 2 * _WORD


def forward(instance: Any, routine: int) -> None:
    """Have calls go to a C function that passes them on to the word at `call_offset`."""
    words = (ctypes.c_size_t * 2).from_address(id(instance) + call_offset(type(instance)))
    if words[0] == id(instance.__call__):
        words[1] = routine
