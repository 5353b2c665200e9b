"""Choosing among arrays, and writing by masks and flat indices."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from letrec.library.arrays.arguments import ArrayLike, implements
from letrec.library.arrays.assignment import as_source, require_writable
from letrec.library.arrays.creation import array, as_operand, asarray, unwrapped, zeros_like
from letrec.library.arrays.dtypes import BOOL
from letrec.library.arrays.indexing import in_range, integer_indices, take, unravelled
from letrec.library.arrays.shapes import as_vector, at_least_1d
from letrec.library.intrinsics import (
    as_index,
    convert,
    expand,
    is_fixed,
    load,
    promoted,
    refuse,
    select,
    unrolled,
)
from letrec.library.sequences import each


def _zero_like(value: Any) -> Any:
    """A scalar that is promoted as `value` is."""
    value = as_operand(value)
    return (
        convert(0, value.dtype) if isinstance(value, (np.ndarray, np.generic)) else type(value)(0)
    )


def _choice_dtype(choices: Any, other: Any) -> Any:
    if is_fixed(choices):
        return promoted(other, *each(as_operand, choices))
    common = _zero_like(other) + _zero_like(choices[0])
    for choice in choices:
        common = common + _zero_like(choice)
    return promoted(common)


@implements(np.select)
def first_that_holds(condlist: Any, choicelist: Any, default: ArrayLike = 0) -> Any:
    if len(condlist) != len(choicelist) or len(condlist) == 0:
        raise ValueError("`select` needs one choice for each condition, and at least one")
    if is_fixed(condlist) and is_fixed(choicelist):
        condlist, choicelist = (*condlist,), (*choicelist,)
    else:
        condlist, choicelist = list(condlist), list(choicelist)
    return _first_that_holds(condlist, choicelist, default, _choice_dtype(choicelist, default))


def _first_that_holds(conditions: Any, choices: Any, default: Any, dtype: Any) -> Any:
    result = _unless(conditions[-1], choices[-1], asarray(default, dtype))
    for index in (
        unrolled(len(choices))[-2::-1] if is_fixed(choices) else range(-2, ~len(choices), -1)
    ):
        result = _unless(conditions[index], choices[index], result)
    return result


def _unless(condition: Any, choice: Any, otherwise: Any) -> Any:
    if asarray(condition).dtype is not BOOL:
        raise TypeError("the conditions of `select` must be boolean")
    return asarray(select(asarray(condition), asarray(choice, otherwise.dtype), otherwise))


@implements(np.piecewise)
def piecewise(x: ArrayLike, condlist: Any, funclist: Any, *args: Any) -> Any:
    x, conditions = asarray(x), asarray(condlist, BOOL)
    conditions = expand(conditions, 0) if conditions.ndim == x.ndim else conditions
    if not 0 <= len(funclist) - len(conditions) <= 1:
        raise ValueError("`piecewise` needs a function for each condition, and at most one more")
    result, rest = zeros_like(x), ~np.any(conditions, 0)
    for index, piece in enumerate(funclist):
        chosen = at_least_1d(conditions[index] if index < len(conditions) else rest)
        if not callable(piece):
            at_least_1d(result)[chosen] = piece
        elif np.any(chosen):
            at_least_1d(result)[chosen] = piece(at_least_1d(x)[chosen], *args)
    return result


@implements(np.choose, np.ndarray.choose)
def choose(a: ArrayLike, /, choices: Any, *, mode: str = "raise") -> Any:
    chosen = integer_indices(a)
    if mode == "raise" and np.any((chosen < 0) | (chosen >= len(choices))):
        raise ValueError("invalid entry in choice array")
    chosen = in_range(chosen, len(choices), mode)
    result = asarray(select(chosen == 0, asarray(choices[0], _choice_dtype(choices, False)), False))
    for index, choice in enumerate(choices):
        result = _unless(chosen == index, choice, result)
    return unwrapped(result)


@implements(np.compress)
def compress(condition: ArrayLike, a: ArrayLike, axis: Any = None) -> Any:
    if np.ndim(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, np.flatnonzero(condition), axis)


@implements(np.ndarray.compress)
def compress_method(a: Any, /, condition: ArrayLike, axis: Any = None) -> Any:
    return compress(condition, a, axis)


@implements(np.extract)
def extract(condition: ArrayLike, arr: ArrayLike) -> Any:
    return take(arr, np.flatnonzero(condition))


@implements(np.trim_zeros)
def trim_zeros(filt: Any, trim: str = "fb") -> Any:
    if trim not in ("f", "b", "fb", "bf", "F", "B", "FB"):
        raise ValueError(f"unexpected character(s) in `trim`: {trim!r}")
    if np.ndim(filt) != 1:
        refuse("`np.trim_zeros` of anything but a vector")
    start, stop = 0, len(filt)
    while trim not in ("b", "B") and start < stop and filt[start] == 0:
        start += 1
    while trim not in ("f", "F") and start < stop and filt[stop - 1] == 0:
        stop -= 1
    return filt[start:stop]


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
def put_by_mask(a: Any, /, mask: ArrayLike, values: ArrayLike) -> None:
    places, values = _masked_places(a, mask), as_vector(values)
    if len(values) > 0:
        put(a, places, values[places % len(values)])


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
