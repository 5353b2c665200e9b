"""Whether turning objects into text does more than read them, so that copies of them will not do.

The methods run in CPython and need not compile, so this goes by their bytecode. It may err towards
yes, which only costs time.
"""

import builtins
import dis
from collections.abc import Callable, Collection, Iterator
from types import CodeType, FunctionType
from typing import Any

from letrec.host.reflection import is_foreign, is_generated
from letrec.host.unbound import MISSING

_SHOWING = ("__str__", "__repr__", "__format__")
_IMPLIED = ("__bool__", "__len__", "__iter__", "__next__", "__getitem__", "__contains__")
_HARMLESS = """
    abs all any ascii bin bool chr dict enumerate float format hex int isinstance len list map max
    min ord range repr reversed round set sorted str sum super tuple type zip"""
_FUNCTIONS = {name: getattr(builtins, name) for name in _HARMLESS.split()}
_ATTRIBUTES = {*dir(str), *dir(complex), "__name__", "__qualname__", "get", "items", "keys"}
_ATTRIBUTES |= {"values", "name", "value", "dtype", "ndim", "shape", "size", "tolist"}

Member = Callable[[type, str], Any]


def showing_has_effects(classes: Collection[type], fields: Collection[str], member: Member) -> bool:
    """Whether showing instances of these classes may write, or read what they do not hold."""

    def defined(*names: str) -> list[Any]:
        found = (member(cls, name) for cls in classes for name in names)
        return [value for value in found if value is not MISSING and not _is_given(value)]

    if not (todo := defined(*_SHOWING)):
        return False
    todo += defined(*_IMPLIED)
    seen: set[FunctionType] = set()
    while todo:
        function = todo.pop()
        function = function.fget if type(function) is property else function
        if type(function) is not FunctionType:
            return True
        if function in seen:
            continue
        seen.add(function)
        for step in _instructions(function.__code__):
            name = step.argval
            if step.opname.endswith("_DEREF"):
                if name in function.__code__.co_freevars and name != "__class__":
                    return True
            elif _writes(step):
                return True
            elif step.opname == "LOAD_GLOBAL":
                value = function.__globals__.get(name, getattr(builtins, name, MISSING))
                if value is not _FUNCTIONS.get(name) and not any(value is c for c in classes):
                    todo.append(value)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
                if step.opname == "LOAD_SUPER_ATTR" or name in _SHOWING:
                    bases = (vars(base).get(name) for cls in classes for base in cls.__mro__)
                    todo += (found for found in bases if found and not _is_given(found))
                found = [x for x in defined(name) if name not in fields or hasattr(x, "__get__")]
                if not (found or name in fields or name in _ATTRIBUTES):
                    return True
                todo += found
    return False


def _writes(step: dis.Instruction) -> bool:
    kind, _, place = step.opname.partition("_")
    is_in_place = step.opname == "BINARY_OP" and step.argrepr.endswith("=")
    return is_in_place or (kind in ("STORE", "DELETE", "IMPORT") and not place.startswith("FAST"))


def _is_given(member: Any) -> bool:
    """Whether Python itself provides it, as it does a slot or the `__repr__` of a dataclass."""
    if type(member) is FunctionType:
        return is_generated(member) or is_foreign(member.__module__)
    return type(member).__name__.endswith(("_descriptor", "_tuplegetter"))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
