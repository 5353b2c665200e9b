"""The limit on a program's lines. Inference would take a minute to come upon them all."""

from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from letrec.errors import Position
from letrec.frontend.source import lines_of
from letrec.host.closures import captured_by, nested_code
from letrec.host.reflection import is_foreign
from letrec.infer.functions import is_users_function
from letrec.ir.components import reachable

MAX_LINES = 60_000
_FIRST_SURVEY = 1_000


class TooLong(Exception):
    """It is no `CompileError` yet, since that would only end the path that is being written."""

    def __init__(self, function: FunctionType) -> None:
        self.position = Position(function.__code__.co_filename, function.__code__.co_firstlineno)


class LineCount:
    """Each time that the lines read have doubled, it looks ahead to all that they call by name."""

    def __init__(self) -> None:
        self._read: list[FunctionType] = []
        self._lines, self._next_survey = 0, _FIRST_SURVEY

    def add(self, function: FunctionType) -> None:
        self._read.append(function)
        self._lines += len(lines_of(function.__code__))
        if self._lines > self._next_survey:
            self._next_survey = min(2 * self._lines, MAX_LINES)
            codes = {each.__code__ for each in reachable(self._read, _named)}
            if sum(map(len, map(lines_of, codes))) > MAX_LINES:
                raise TooLong(function)


def _named(function: FunctionType) -> Iterator[FunctionType]:
    """The user's functions among its globals, and among the attributes of modules and classes."""
    names = {name for code in nested_code(function.__code__) for name in code.co_names}
    found: list[Any] = [*captured_by(function), *map(function.__globals__.get, names)]
    for module in [value for value in found if type(value) is ModuleType]:
        found += () if is_foreign(module.__name__) else map(vars(module).get, names)
    found.append(function.__globals__.get(function.__qualname__.partition(".")[0]))  # for `self`
    classes = [value for value in found if issubclass(type(value), type)]
    for cls in (base for each in classes for base in each.__mro__):
        if not is_foreign(str(cls.__module__)):
            found += map(vars(cls).get, ["__init__", *vars(cls).keys() & names])
    return filter(is_users_function, found)
