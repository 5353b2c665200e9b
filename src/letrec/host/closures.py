"""Closures as plain data: those that compiled code has returned, and those of Python's own.

Passed in or called, they are compiled like any other argument.
"""

from collections.abc import Callable, Hashable, Iterator
from enum import Enum
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, ClassVar

import numpy as np

from letrec.dataclass import dataclass
from letrec.host import calendars
from letrec.host.unbound import MISSING


class Captured:
    """A cell, or the environment of a group of closures."""


class Cell(Captured):
    """A variable that closures share and assign."""


class Saved(Captured):
    """All that a pullback captures. It may have a `value`, and a `KeptTape` as its `reader`."""


class KeptTape:
    """That of a pullback, in the heap of the call that made it. Compiled code cannot read it."""

    def pull(self, value: Any, cotangent: Any) -> Any:
        """The gradients, or None if it takes a replay to find them or to word an error."""
        raise NotImplementedError

    def __deepcopy__(self, memo: Any) -> "KeptTape":
        return self


class CompiledClosure:
    """A function that compiled code made. Each has a subclass, whose `graph` is its untyped IR."""

    graph: ClassVar[Any]
    call: ClassVar[Callable[..., Any]]
    """The compiled function `(closure, *args, **keywords)` that runs them all."""

    def __init__(self, environment: Captured | None = None) -> None:
        self.environment = environment

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        saved = getattr(self.environment, "0", None)
        tape = vars(saved).get("reader") if isinstance(saved, Saved) else None
        if tape and len(args) == 1 and not keywords and (found := tape.pull(saved.value, *args)):  # type: ignore[union-attr]
            return found
        return CompiledClosure.call(self, *args, **keywords)

    def __repr__(self) -> str:
        return f"<compiled closure {type(self).__name__}>"


_ATTRIBUTES: dict[Any, tuple[str, ...]] = {
    range: ("start", "stop", "step"),
    slice: ("start", "stop", "step"),
    **dict.fromkeys((complex, np.complex64, np.complex128), ("real", "imag")),
    MethodType: ("__func__", "__self__"),
    **calendars.FIELDS,
}


def class_of_kind(kind: Any) -> Any:
    """What makes the Python object for a kind of `Tuple` from its items, if there is one."""
    return kind if kind is tuple or kind in _ATTRIBUTES else getattr(kind, "python_class", None)


def maker_of_kind(kind: Any) -> Any:
    """That, or a function to call in its place if the class takes some items by name."""
    return partial(calendars.from_fields, kind) if kind in calendars.FIELDS else class_of_kind(kind)


def attributes_of_kind(kind: Any) -> tuple[str, ...]:
    """Where an instance of that class keeps the items, unless it is a tuple."""
    return _ATTRIBUTES.get(kind) or kind.attributes


def kind_of_class(cls: Any) -> Any:
    """The inverse of `class_of_kind`, but for `tuple`."""
    return cls.graph if issubclass(cls, CompiledClosure) else cls if cls in _ATTRIBUTES else None


@dataclass(frozen=True, eq=False)
class PythonFunction:
    """The kind of a `lambda` or local function of Python's, which a program may make afresh.

    Its items are the function itself, what it captures and its defaults. So all functions of one
    definition have one type, and share the code that is compiled for them.
    """

    code: CodeType
    globals: dict[str, Any]
    defaults: tuple[str, ...]
    """The parameters that have one."""

    @classmethod
    def of(cls, function: FunctionType) -> "PythonFunction":
        return cls(function.__code__, function.__globals__, tuple(defaults_of(function)))

    def blank(self) -> FunctionType:
        """One of these functions, which has captured nothing yet."""
        cells = tuple(CellType() for _ in self.code.co_freevars)
        return FunctionType(self.code, self.globals, closure=cells)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PythonFunction) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[Any, ...]:
        return id(self.code), id(self.globals), self.defaults

    @property
    def name(self) -> str:
        return self.code.co_name

    def items(self, function: FunctionType) -> tuple[Any, ...] | None:
        """Those of a function, if it is of this kind."""
        if function.__code__ is not self.code or function.__globals__ is not self.globals:
            return None
        defaults = defaults_of(function)
        if tuple(defaults) != self.defaults:
            return None
        captured = (Itself.FUNCTION if x is function else x for x in captured_by(function))
        return (function, *captured, *defaults.values())

    @staticmethod
    def python_class(function: FunctionType, *others: Any) -> FunctionType:
        return function


@dataclass(frozen=True)
class Partial:
    """The kind of a `partial` that compiled code makes, of a function, arguments and keywords.

    Those of different functions stay apart in a union, so none meets the arguments of another.
    """

    function: Hashable
    name = "partial"


@dataclass(frozen=True)
class PythonPartial:
    """The kind of a `partial` from Python. Its items are itself, its function and its arguments."""

    count: int
    keywords: tuple[str, ...]
    name = "partial"

    @classmethod
    def of(cls, made: partial[Any]) -> "PythonPartial":
        return cls(len(made.args), tuple(made.keywords))

    def items(self, made: partial[Any]) -> tuple[Any, ...] | None:
        fits = self.of(made) == self
        return (made, made.func, *made.args, *made.keywords.values()) if fits else None

    @staticmethod
    def python_class(made: partial[Any], *others: Any) -> partial[Any]:
        return made


class Itself(Enum):
    FUNCTION = "what a recursive function captures under its own name"


def captured_by(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:
            yield MISSING


def defaults_of(function: FunctionType) -> dict[str, Any]:
    code, values = function.__code__, function.__defaults__ or ()
    names = code.co_varnames[code.co_argcount - len(values) : code.co_argcount]
    return dict(zip(names, values, strict=False)) | (function.__kwdefaults__ or {})


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of each function, class and comprehension inside it at any depth."""
    todo = [code]
    while todo:
        yield (code := todo.pop())
        todo += [value for value in code.co_consts if isinstance(value, CodeType)]
