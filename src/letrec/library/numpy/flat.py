"""Reading and writing by position in C order: `np.put`, its kin, and `a.flat`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    as_index,
    load,
)
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.assignment import as_source, require_writable
from letrec.library.numpy.creation import array
from letrec.library.numpy.dtypes import BOOL
from letrec.library.numpy.indexing import in_range, integer_indices, unravelled
from letrec.library.numpy.shapes import as_vector, at_least_1d
from letrec.library.registry import imitates


def _place_of(a: Any, index: int) -> Any:
    """The key of an element, given its position in C order."""
    if not -a.size <= index < a.size:
        raise IndexError(f"index {index} is out of bounds for size {a.size}")
    return unravelled(index + a.size if index < 0 else index, a.shape) if a.ndim else ()


@implements(np.put, np.ndarray.put)
def put(a: Any, ind: Any, v: ArrayLike, /, mode: str = "raise") -> None:
    require_writable(a)
    # Copies, since writing to `a` may change the values or the indices.
    places = array(as_vector(in_range(integer_indices(ind), a.size, mode)))
    values = array(as_vector(as_source(v, a.dtype)), a.dtype)
    for at in range(len(places) if len(values) else 0):
        a[_place_of(a, as_index(load(places, at)))] = load(values, at % len(values))


def _masked_places(a: Any, mask: Any) -> Any:
    if np.size(mask) != a.size:
        raise ValueError("mask and data must be the same size")
    return np.flatnonzero(mask)


@implements(np.place)
def place(arr: Any, mask: ArrayLike, vals: ArrayLike) -> None:
    places = _masked_places(arr, mask)
    if np.size(vals) == 0 and len(places) > 0:
        raise ValueError("Cannot insert from an empty array!")
    put(arr, places, vals)


@implements(np.putmask)
def putmask(a: Any, /, mask: ArrayLike, values: ArrayLike) -> None:
    places, values = _masked_places(a, mask), as_vector(as_source(values, a.dtype))
    if len(values) > 0:
        put(a, places, values[places % len(values)])


@imitates(np.flatiter)
class Flat:
    """`a.flat`: the elements in C order, to read, write and loop over."""

    def __init__(self, a: Any) -> None:
        self.base = a

    def __len__(self) -> int:
        return self.base.size

    def __array__(self) -> Any:
        return self.base.flatten()

    def __iter__(self) -> Iterator[Any]:
        for index in range(self.base.size):
            yield self.base[_place_of(self.base, index)]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, (int, np.integer)):
            return self.base[_place_of(self.base, as_index(key))]
        places, size = self._places(key), self.base.size
        if np.any((places < -size) | (places >= size)):
            raise IndexError(f"an index is out of bounds for size {size}")
        base = at_least_1d(self.base)
        return base[unravelled(places % size, base.shape)]

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, (int, np.integer)):
            self.base[_place_of(self.base, as_index(key))] = value
        else:
            np.put(self.base, self._places(key), value)

    def _places(self, key: Any) -> Any:
        is_positions = isinstance(key, np.ndarray) and key.dtype is not BOOL
        return key if is_positions else np.arange(self.base.size)[key]


@implements(np.ndarray.flat)
def flat(a: Any) -> Any:
    return Flat(a)
