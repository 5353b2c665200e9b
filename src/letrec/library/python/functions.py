"""`functools`, and the functions of `operator` that are no operator."""

import functools
import operator
import sys
import typing
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from letrec.library.python.sequences import count_of, each, index_of
from letrec.library.registry import imitates, implements, takes_unions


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
def cmp_to_key(mycmp: Any) -> Any:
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
def methodcaller(name: str, /, *args: Any, **keywords: Any) -> Any:
    return functools.partial(_call_method, name, args, keywords)


def _call_method(name: str, args: Any, keywords: Any, receiver: Any) -> Any:
    return getattr(receiver, name)(*args, **keywords)


@implements(operator.contains)
def contains(container: Any, item: Any, /) -> bool:
    return item in container


@implements(operator.concat)
def concat(a: Any, b: Any, /) -> Any:
    return a + b


@implements(operator.iconcat)
def iconcat(a: Any, b: Any, /) -> Any:
    a += b
    return a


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


@implements(operator.itemgetter, get=operator.getitem)
@implements(operator.attrgetter, get=getattr)
def _getter(get: Any, *keys: Any) -> Any:
    # Partial applications keep their arguments constant, where a closure would not.
    return functools.partial(_get, get, keys)


def _get(get: Any, keys: Any, value: Any) -> Any:
    return get(value, keys[0]) if len(keys) == 1 else each(functools.partial(get, value), keys)


@imitates(FunctionType)
class WithAttributes:
    def __init__(self, function: Any) -> None:
        self._function = function

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        return self._function(*args, **named)
