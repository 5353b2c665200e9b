"""`functools`, and the functions of `operator` that are no operator."""

import functools
import operator
import sys
import typing
from dataclasses import dataclass
from typing import Any

import numpy as np

from letrec.frontend.ops import Intrinsic
from letrec.library.intrinsics import primitive
from letrec.library.python.iteration import item_at
from letrec.library.python.sequences import count_of, each, index_of
from letrec.library.python.tables import find, put
from letrec.library.registry import implements, takes_unions
from letrec.primitives.derivative import NO_DERIVATIVE

cache_of = Intrinsic("cache")
"""`(function)`: the table of a function that `functools.cache` wrapped outside compiled code."""


def _as_key(value: Any) -> Any:
    """A result found under an equal float would pass its gradient to that float, not this one."""
    if isinstance(value, (float, np.floating)):
        return primitive(NO_DERIVATIVE, "functools.cache by a float", value)
    return tuple(each(_as_key, value)) if isinstance(value, tuple) else value


def memoized(function: Any, table: Any) -> Any:
    """`functools.cache`, with its results in `table`."""

    def recall(*args: Any, **named: Any) -> Any:
        # CPython keeps a lone int apart from an equal float or bool.
        key = (*args, len(args) == 1 and type(args[0]) is int)
        for entry in named.items():
            key += (entry,)
        key = _as_key(key)
        if (index := find(table, key)) >= 0:
            return item_at(table._values, index)
        put(table, key, result := function(*args, **named))
        return result

    return recall


@takes_unions
def call_cached(cached: Any, /, *args: Any, **named: Any) -> Any:
    return memoized(cached.__wrapped__, cache_of(cached))(*args, **named)


def clear_cache(cached: Any) -> None:
    cache_of(cached).clear()


@takes_unions
def itself(value: Any) -> Any:
    return value


@implements(typing.cast)
@takes_unions
def cast(typ: Any, val: Any) -> Any:
    return val


@dataclass(eq=False)
class Compared:
    obj: Any
    compare: Any

    def __lt__(self, other: Any) -> Any:
        return self.compare(self.obj, other.obj) < 0

    def __le__(self, other: Any) -> Any:
        return self.compare(self.obj, other.obj) <= 0

    def __gt__(self, other: Any) -> Any:
        return self.compare(self.obj, other.obj) > 0

    def __eq__(self, other: Any) -> Any:
        return self.compare(self.obj, other.obj) == 0


@implements(functools.cmp_to_key)
def key_from(mycmp: Any) -> Any:
    return functools.partial(Compared, compare=mycmp)


def derived_order(given: str, same_direction: bool, strict: bool, a: Any, b: Any) -> Any:
    """A comparison that `total_ordering` makes from the one that is `given`."""
    if (holds := getattr(type(a), given)(a, b)) is NotImplemented:
        return NotImplemented
    if not same_direction:
        holds = not holds
        if strict != (given == "__lt__" or given == "__gt__"):
            return holds
    return holds and a != b if strict else holds or a == b


@implements(operator.methodcaller)
@takes_unions
def method_caller(name: str, /, *args: Any, **keywords: Any) -> Any:
    return functools.partial(_call_method, name, args, keywords)


def _call_method(name: str, args: Any, keywords: Any, receiver: Any) -> Any:
    return getattr(receiver, name)(*args, **keywords)


@implements(operator.contains)
def contains(container: Any, item: Any, /) -> bool:
    return item in container


@implements(operator.concat)
def concatenated(a: Any, b: Any, /) -> Any:
    return a + b


@implements(operator.iconcat)
def extended(a: Any, b: Any, /) -> Any:
    a += b
    return a


@implements(operator.inv)
def inverted(a: Any, /) -> Any:
    return ~a


@takes_unions
def is_none(a: Any, /) -> bool:
    return a is None


@takes_unions
def is_not_none(a: Any, /) -> bool:
    return a is not None


if sys.version_info >= (3, 14):
    implements(operator.is_none)(is_none)
    implements(operator.is_not_none)(is_not_none)

implements(operator.countOf)(count_of)
implements(operator.indexOf)(index_of)


@implements(operator.call)
@takes_unions
def call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    return function(*args, **keywords)


@implements(operator.itemgetter)
def item_getter(*items: Any) -> Any:
    return _getter(operator.getitem, items)


@implements(operator.attrgetter)
def attribute_getter(*names: Any) -> Any:
    return _getter(getattr, names)


def _getter(get: Any, keys: Any) -> Any:
    # Partial applications keep their arguments constant, where a closure would not.
    return functools.partial(_get, get, keys)


def _get(get: Any, keys: Any, value: Any) -> Any:
    return get(value, keys[0]) if len(keys) == 1 else each(functools.partial(get, value), keys)
