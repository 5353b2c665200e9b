"""`array.array`."""

import array
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from letrec.host.atomic import do
from letrec.host.standins import StandIn
from letrec.library.intrinsics import as_index, one_of
from letrec.library.python.listed import Listed, changing
from letrec.library.registry import compile_time, implements

_CODES = tuple("bBhHiIlLqQfd")


@dataclass(eq=False)
class TypedArray(Listed, StandIn):
    stands_for: ClassVar[type] = array.array
    blank_args: ClassVar[tuple[str]] = ("d",)

    typecode: str
    _like: Any
    """An empty NumPy array, by which the kind of the items is known while compiling."""
    _items: Any
    _changes: int = 0

    @classmethod
    def read(cls, source: Any) -> Self:
        # This raises `BufferError` if another array shows its memory, whose writes would be lost.
        do(array.array.__delitem__, source, slice(0))
        return cls(source.typecode, do(np.empty, 0, source.typecode), do(list, source))

    def write(self, target: Any) -> None:
        do(array.array.__setitem__, target, slice(None), self._in_python())

    def _in_python(self) -> Any:
        return do(array.array, self.typecode, self._items)

    def shows(self, source: Any) -> Any:
        return do(bytes.__eq__, do(bytes, self._in_python()), do(bytes, source))

    def merge(self, base: Self, target: Any) -> None:
        """Others may have stored at other places."""
        if len(self._items) != len(base._items) or len(target) != len(base._items):
            self.write(target)
            return
        for index, (new, old) in enumerate(zip(self._items, base._items, strict=True)):
            if repr(new) != repr(old):
                target[index] = new

    @property
    def itemsize(self) -> Any:
        return self._like.itemsize

    def __getitem__(self, index: Any) -> Any:
        found = self._items[index]
        return _holding(self, found) if isinstance(index, slice) else found

    def __setitem__(self, index: Any, item: Any) -> None:
        is_slice = isinstance(index, slice)
        changing(self)[index] = _items_of(self, item) if is_slice else _stored(self, item)

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, array.array):
            return NotImplemented
        return len(self) == len(other) and all(x == y for x, y in zip(self, other, strict=True))

    def __add__(self, other: Any) -> Any:
        return _holding(self, self._items + _items_of(self, other))

    def __iadd__(self, other: Any) -> Any:
        changing(self).extend(_items_of(self, other))
        return self

    def __mul__(self, count: Any) -> Any:
        is_count = isinstance(count, int | np.integer)
        return _holding(self, self._items * count) if is_count else NotImplemented

    def __rmul__(self, count: Any) -> Any:
        return self * count

    def __imul__(self, count: Any) -> Any:
        changing(self)[:] = self._items * count
        return self

    def __array__(self) -> Any:
        return np.array(self._items, self._like.dtype)

    def append(self, item: Any, /) -> None:
        changing(self).append(_stored(self, item))

    def extend(self, items: Any, /) -> None:
        for item in _items_of(self, items) if isinstance(items, array.array) else items:
            self.append(item)

    def insert(self, index: Any, item: Any, /) -> None:
        changing(self).insert(index, _stored(self, item))

    def tolist(self) -> Any:
        return self._items.copy()


_CLASSES = {
    code: type(f"TypedArray_{code}", (TypedArray,), {"blank_args": (code,), "__module__": __name__})
    for code in _CODES
}


def _holding(typed: Any, items: Any) -> Any:
    return _made(typed.typecode, typed._like, items)


@compile_time
def _class_for(dtype: Any, is_long_long: bool) -> type:
    """Python's object is made before its fields are known, so the class has the typecode."""
    code = np.dtype(dtype.str).char
    return _CLASSES[{"l": "q", "L": "Q"}.get(code, code) if is_long_long else code]


def _made(typecode: Any, like: Any, items: Any) -> Any:
    if like.dtype.kind != "f" and like.dtype.itemsize == 8 and typecode in ("q", "Q"):
        return _class_for(like.dtype, True)(typecode, like, items)
    return _class_for(like.dtype, False)(typecode, like, items)


def _items_of(typed: Any, other: Any) -> Any:
    if not isinstance(other, array.array) or other.typecode != typed.typecode:
        raise TypeError("the two must be arrays with one typecode")
    return other.tolist()


def _stored(typed: Any, item: Any) -> Any:
    return _converted(typed._like, item)


def _converted(like: Any, item: Any) -> Any:
    if like.dtype.kind == "f":
        return float(like.dtype.type(item * 1.0))
    if not isinstance(item, int | np.integer):
        raise TypeError("an integer is needed here")
    number = as_index(item)
    if int(np.int64(number).astype(like.dtype)) != number:
        raise OverflowError("the integer does not fit the typecode")
    return number


@compile_time
def _dtype(typecode: str) -> Any:
    return np.dtype(one_of("the typecode", typecode, _CODES))


@implements(array.array)
def new_typed_array(typecode: Any, initializer: Any = (), /) -> Any:
    like = np.empty(0, _dtype(typecode))
    return _made(typecode, like, [_converted(like, item) for item in initializer])
