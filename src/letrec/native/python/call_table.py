"""The table from which a call picks its specialization without entering Python.

`fast_path.py` writes the code that reads it. A row is a string of words: a header, a class for each
value of the call, the guards, and the externals. Words that are addresses point at objects which
the row keeps alive.
"""

import struct
import sys
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from functools import cache
from types import CellType, FunctionType, ModuleType
from typing import Any

from letrec.dataclass import dataclass
from letrec.host.bindings import Binding, ClassMember
from letrec.host.error_state import DEFAULT_SETTINGS, SETTINGS, CallerIsLoud
from letrec.native.capi import MethodDefinition
from letrec.native.jit.loader import Shared
from letrec.native.python.forwarding import call_offset, forward

NAME, FORWARD = "letrec.choose", "letrec.forward"
MOST_VALUES = 64
"""A call with more arguments is left to Python."""


class Source(IntEnum):
    """How a value is read. Each read is five words: this, a holder, a name, `get` and a subject.

    `get` is the Python function that reads it in all unusual cases. The subject of a guard is the
    value that it expects, and that of an external its key.
    """

    GLOBAL, CELL, CODE, DEFAULTS, MEMBER, ATTRIBUTE, ARGUMENT, ERROR_STATE, PYTHON = range(9)


@dataclass(frozen=True)
class Row:
    words: bytes
    objects: tuple[Any, ...]


_OF_SUBCLASS: dict[type, Source] = {ClassMember: Source.MEMBER, CallerIsLoud: Source.ERROR_STATE}


def _source(binding: Binding) -> Source:
    holder = type(binding.holder)
    if type(binding) is not Binding:
        return _OF_SUBCLASS.get(type(binding), Source.PYTHON)
    special = {
        (CellType, "cell_contents"): Source.CELL,
        (FunctionType, "__code__"): Source.CODE,
        (FunctionType, "__defaults__"): Source.DEFAULTS,
    }
    general = Source.GLOBAL if holder is dict else Source.ATTRIBUTE
    return special.get((holder, binding.name), general)


def row(
    code: Callable[..., Any],
    classes: Sequence[type],
    keywords: tuple[str, ...],
    literals: Mapping[int, Any],
    guards: Mapping[Binding, Any],
    externals: Mapping[str, Binding],
) -> Row:
    """A row is tried early for a call whose values have its `classes`, and late otherwise."""
    objects: list[Any] = []

    def address(value: Any) -> int:
        objects.append(value)
        return id(value)

    def read(binding: Binding, subject: Any) -> list[int]:
        is_in_module = type(binding) is Binding and type(binding.holder) is ModuleType
        if is_in_module and binding.name in vars(binding.holder):
            binding = Binding(vars(binding.holder), binding.name)  # which is quicker to read
        parts: tuple[Any, ...] = binding.holder, sys.intern(binding.name), binding.get, subject
        if type(binding) is CallerIsLoud:  # which is false of NumPy's default settings
            parts = SETTINGS, DEFAULT_SETTINGS, *parts[2:]
        return [_source(binding), *map(address, parts)]

    words = [address(code), address(keywords) if keywords else 0, address({})]
    words += [len(classes), len(literals) + len(guards), len(externals), *map(address, classes)]
    for index, value in literals.items():
        words += [Source.ARGUMENT, index, 0, 0, address(value)]
    for binding, value in guards.items():
        words += read(binding, value)
    for key, binding in externals.items():
        words += read(binding, sys.intern(key))
    return Row(struct.pack(f"{len(words)}Q", *words), tuple(objects))


@cache
def routines(call_offset: int) -> tuple[MethodDefinition, int]:
    library = Shared("letrec.native.python.fast_path", "image", (call_offset,), uses_runtime=False)
    return MethodDefinition(library.address(NAME), keywords=True), library.address(FORWARD)


def install(
    front: Any,
    function: Any,
    rows: Sequence[Row],
    same: Callable[[Any, Any], bool],
    otherwise: Callable[..., Any],
) -> None:
    """Have calls of `front` run `code(externals, function, *args)` of the first row that fits.

    `front` is an instance of a `forwarding` class. `same` judges a guard whose value is another
    object of the same class.
    """
    definition, routine = routines(call_offset(type(front)))
    table = tuple(row.words for row in rows)
    front.__call__ = definition.bind((function, table, same, otherwise, tuple(rows), definition))
    forward(front, routine)
