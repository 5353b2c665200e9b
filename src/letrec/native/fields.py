"""Places in memory, as both generated code and Python read them."""

import ctypes
from enum import IntEnum

from letrec.dataclass import dataclass

I1, I8, I16, I32, I64 = "i1", "i8", "i16", "i32", "i64"
F32, F64, PTR, VOID = "float", "double", "ptr", "void"


class Region(IntEnum):
    """A kind of memory. LLVM is told that accesses to different regions never overlap."""

    HEADER = 1
    CONTEXT = 2
    FIELD = 3
    ELEMENT = 4
    TAPE = 5


@dataclass(frozen=True, slots=True)
class Field:
    """A place at a fixed offset: `pointer[field]` loads it, and assignment stores it."""

    offset: int
    type: str
    region: Region | None = None


def peek(address: int, type_: str = PTR) -> int:
    """The unsigned integer at an address."""
    return int.from_bytes(ctypes.string_at(address, {I8: 1, I32: 4}.get(type_, 8)), "little")
