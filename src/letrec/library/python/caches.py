"""`functools.cache` and `lru_cache`, with the keys that CPython gives their tables."""

import functools
import gc
from typing import Any

import numpy as np

from letrec.frontend.ops import Intrinsic
from letrec.library.intrinsics import primitive
from letrec.library.python.iteration import item_at
from letrec.library.python.sequences import each
from letrec.library.python.tables import find, new_table, put, take
from letrec.library.registry import takes_unions
from letrec.primitives.derivative import NO_DERIVATIVE

table_of = Intrinsic("cache")
"""`(cached)`: the table of a function that was wrapped outside compiled code."""
is_typed = Intrinsic("is_typed")
compute = Intrinsic("compute")
"""`(cached, *args, **named)`: a call of the function that it wraps."""

KEYWORDS = next(part for part in gc.get_referents(functools.cache(len)) if type(part) is object)
"""What comes between the positional arguments of a key and the others."""


def _without_slope(value: Any) -> Any:
    """A result found under an equal float would pass its gradient to that float, not this one."""
    if isinstance(value, (float, np.floating)):
        return primitive(NO_DERIVATIVE, "functools.cache by a float", value)
    return tuple(each(_without_slope, value)) if isinstance(value, tuple) else value


def _key(args: Any, named: Any, typed: bool, mark: Any) -> Any:
    key = (*args, mark) if named else args
    for entry in named.items():
        key += entry
    if typed:
        key += tuple(each(type, (*args, *named.values())))
    elif len(key) == 1 and (type(key[0]) is int or type(key[0]) is str):
        return key[0]
    return _without_slope(key)


def memoized(function: Any, table: Any, maxsize: Any, typed: Any) -> Any:
    """The entries of a bounded table are in the order of their last use."""

    def recall(*args: Any, **named: Any) -> Any:
        key = _key(args, named, typed, memoized)
        if (index := find(table, key)) >= 0:
            result = item_at(table._values, index)
            if maxsize is None:
                return result
            take(table, key, None)
        else:
            result = function(*args, **named)
        put(table, key, result)
        if maxsize is not None and len(table) > maxsize:
            take(table, item_at(table._keys, table._oldest), None)
        return result

    return recall


@takes_unions
def bounded(maxsize: Any, typed: Any, function: Any) -> Any:
    return memoized(function, new_table(()), maxsize, typed)


@takes_unions
def call_cached(cached: Any, /, *args: Any, **named: Any) -> Any:
    table, key = table_of(cached), _key(args, named, is_typed(cached), KEYWORDS)
    if (index := find(table, key)) >= 0:
        return item_at(table._values, index)
    put(table, key, result := compute(cached, *args, **named))
    return result


def clear_cache(cached: Any) -> None:
    table_of(cached).clear()
