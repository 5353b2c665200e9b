"""Choosing among arrays, or among the elements of one."""

from typing import Any

import numpy as np

from letrec.library.intrinsics import (
    expand,
    in_order,
    is_fixed,
    promoted,
    refuse,
    select,
    unrolled,
)
from letrec.library.numpy.arguments import ArrayLike, implements
from letrec.library.numpy.creation import (
    as_operand,
    asarray,
    scalar_like,
    unwrapped,
    wrapped,
    zeros_like,
)
from letrec.library.numpy.dtypes import BOOL, numpy_is_at_least
from letrec.library.numpy.indexing import in_range, integer_indices, take
from letrec.library.numpy.shapes import at_least_1d
from letrec.library.python.sequences import each


def _zero_like(value: Any) -> Any:
    return scalar_like(as_operand(value), 0)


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
    dtype = _choice_dtype(choicelist, default)
    return in_order(_first_that_holds(condlist, choicelist, default, dtype))


def _first_that_holds(conditions: Any, choices: Any, default: Any, dtype: Any) -> Any:
    result = _unless(conditions[-1], choices[-1], asarray(wrapped(default, dtype), dtype))
    for index in (
        unrolled(len(choices))[-2::-1] if is_fixed(choices) else range(-2, ~len(choices), -1)
    ):
        result = _unless(conditions[index], choices[index], result)
    return result


def _unless(condition: Any, choice: Any, otherwise: Any) -> Any:
    if asarray(condition).dtype is not BOOL:
        raise TypeError("the conditions of `select` must be boolean")
    chosen = asarray(wrapped(choice, otherwise.dtype), otherwise.dtype)
    return asarray(select(asarray(condition), chosen, otherwise))


def _as_choice(value: Any, dtype: Any) -> Any:
    return asarray(value if numpy_is_at_least("2.6.0") else wrapped(value, dtype), dtype)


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
    dtype = _choice_dtype(choices, False)
    result = asarray(select(chosen == 0, _as_choice(choices[0], dtype), False))
    for index, choice in enumerate(choices):
        result = _unless(chosen == index, _as_choice(choice, dtype), result)
    return unwrapped(in_order(result))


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
    if trim not in ("f", "F", "b", "B", "fb", "fB", "Fb", "FB", "bf", "bF", "Bf", "BF"):
        raise ValueError(f"unexpected character(s) in `trim`: {trim!r}")
    if np.ndim(filt) != 1:
        refuse("`np.trim_zeros` of anything but a vector")
    start, stop = 0, len(filt)
    while trim not in ("b", "B") and start < stop and filt[start] == 0:
        start += 1
    while trim not in ("f", "F") and start < stop and filt[stop - 1] == 0:
        stop -= 1
    return filt[start:stop]
