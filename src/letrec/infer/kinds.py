"""Kinds of `Tuple`, and of static value, that stand for other things of Python's."""

from collections.abc import Callable

from letrec.dataclass import dataclass
from letrec.host.bindings import ColumnArray
from letrec.host.failures import class_of_error, with_arguments, with_history
from letrec.ir.types import Tuple, Type


@dataclass(frozen=True)
class Keywords:
    """The kind of a tuple whose items have names: `**kwargs`, or a dict that is being built."""

    names: tuple[str, ...]
    name = "keywords"


@dataclass(frozen=True)
class Template:
    """The kind of an f-string, whose items are what it shows. Only Python ever formats it."""

    text: str
    name = "f-string"


@dataclass(frozen=True)
class Column:
    """The kind of a column of a table from outside, which has no items."""

    cls: type
    source: ColumnArray

    @property
    def name(self) -> str:
        return self.cls.__name__


@dataclass(frozen=True)
class Thrown:
    """The kind of an exception: an `EXCEPTION`, which knows its message and place, and its `args`.

    An argument that is a string stays in the first, and `Part.TEXT` stands for it. An exception
    that `is_object` has one more item in place of arguments, its record. Where the class is not
    `exact`, the exception came from a callback or a signal handler, and only Python knows more.
    What `is_class` stands for the class of such a one.
    """

    cls: type[BaseException]
    count: int
    is_object: bool = False
    exact: bool = True
    is_class: bool = False

    @property
    def name(self) -> str:
        return self.cls.__name__

    @property
    def python_class(self) -> Callable[..., object]:
        if self.is_class:
            return class_of_error
        return with_history if self.is_object else with_arguments

    @property
    def attributes(self) -> tuple[str, ...]:
        """None is ever read: no class of Python's is `python_class`, so these only go out."""
        return ("args",) * (1 + self.count)


def thrown(type_: Type) -> Thrown | None:
    """The kind of a type, if it is that of an exception."""
    return type_.kind if isinstance(type_, Tuple) and isinstance(type_.kind, Thrown) else None


RAISED = "raised"
"""The kind of the tuple in which a function called under `try` returns its exception."""


class InlinedGenerator:
    """The base of the static values that stand for generators."""
