"""The user's subclasses of `list` and `dict`: the contents, and the attributes beside them."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from letrec.host.atomic import do
from letrec.host.standins import Attributes, Extension, are_same
from letrec.library.python.listed import Listed, changing, reader, writer
from letrec.library.python.tables import Table


def _attributes_of(source: Any) -> Any:
    """An object with the same `__dict__`, so that what is assigned to it reaches the source."""
    made = do(Attributes)
    do(setattr, made, "__dict__", do(vars, source))
    return made


def _give_attributes(target: Any, attributes: Any) -> None:
    do(object.__setattr__, target, "__dict__", do(vars, attributes))


@dataclass(eq=False)
class OfDict(Table, Extension):
    extends: ClassVar[type] = dict

    _attributes: Any = field(default_factory=Attributes)

    @classmethod
    def read(cls, source: Any) -> Self:
        table = super().read(source)
        table._attributes = _attributes_of(source)
        return table

    def write(self, target: Any) -> None:
        _give_attributes(target, self._attributes)
        super().write(target)

    def initialise(self, source: Any = (), /, **named: Any) -> None:
        Table.update(self, source, **named)


@dataclass(eq=False)
class OfList(Listed, Extension):
    extends: ClassVar[type] = list

    _items: Any = field(default_factory=list)
    _changes: int = 0
    _attributes: Any = field(default_factory=Attributes)

    @classmethod
    def read(cls, source: Any) -> Self:
        return cls(do(list.copy, source), 0, _attributes_of(source))

    def write(self, target: Any) -> None:
        _give_attributes(target, self._attributes)
        do(list.__setitem__, target, slice(None), self._items)

    def shows(self, source: Any) -> Any:
        return are_same(self._items, do(list.copy, source))

    def initialise(self, source: Any = (), /) -> None:
        changing(self)[:] = source

    __getitem__, copy = map(reader, ("__getitem__", "copy"))
    __setitem__, append, insert, clear = map(writer, ("__setitem__", "append", "insert", "clear"))

    def __eq__(self, other: Any) -> Any:
        return self._items == other

    def __add__(self, other: Any) -> Any:
        return self._items + other

    def __radd__(self, other: Any) -> Any:
        return other + self._items

    def __array__(self) -> Any:
        return np.array(self._items)

    def extend(self, items: Any, /) -> None:
        changing(self).extend(list(items))

    def sort(self, *, key: Any = None, reverse: Any = False) -> None:
        changing(self).sort(key=key, reverse=reverse)
