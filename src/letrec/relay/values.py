"""Relay's data values as Python objects: one frozen dataclass for each constructor."""

from dataclasses import make_dataclass
from typing import Any, ClassVar

from letrec.interpreter.values import ConstructorValue
from letrec.relay.types import Constructor


class MatchError(ValueError):
    """No clause of a `match?` fits its subject."""


class DataValue(ConstructorValue):
    """The fields are the attributes `_0`, `_1` and so on, and work in Python's `match`."""

    _declaration: ClassVar[Constructor]
    __match_args__: ClassVar[tuple[str, ...]]

    @property
    def constructor(self) -> Any:
        return type(self)

    @property
    def tag(self) -> str:
        return self._declaration.name

    @property
    def fields(self) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in self.__match_args__)


def value_class(constructor: Constructor) -> type[DataValue]:
    names = [f"_{index}" for index in range(len(constructor.fields))]
    made = make_dataclass("Value", names, bases=(DataValue,), frozen=True, eq=False, repr=False)
    made.__name__ = made.__qualname__ = constructor.name
    made.__module__, made._declaration = __package__, constructor  # type: ignore[attr-defined]
    return made
