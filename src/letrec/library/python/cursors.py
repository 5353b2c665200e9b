"""Iterators that exist at run time, for where a loop cannot be written out at compile time."""

import builtins
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import GeneratorType
from typing import Any

from letrec.frontend import ops
from letrec.frontend.ops import EXHAUSTED
from letrec.library.python.iteration import ABSENT, is_sequence, item_at
from letrec.library.python.sequences import alike
from letrec.library.registry import imitates, implements, takes_unions

has_own_iterator = ops.Intrinsic("has_own_iterator")
"""`(value)`: whether its `__iter__` is a function of the user's, and no generator function."""

_CLOSE_RETURNS = sys.version_info >= (3, 13)


@imitates(GeneratorType)
@dataclass(eq=False)
class Cursor:
    """An iterator. `step()` gives the next item, or `EXHAUSTED`."""

    step: Any
    pending: Any = EXHAUSTED
    """The item that `zip` has taken and not yet used."""
    result: Any = None
    """Of a generator, a function that gives what it returned in the latest step."""

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return following(self)

    @takes_unions
    def send(self, value: Any, /) -> Any:
        if (item := self.step(value)) is EXHAUSTED:
            _stop(self)
        return present(item)

    def close(self) -> Any:
        try:
            item = self.step(None, GeneratorExit())
        except GeneratorExit:
            return None
        if item is not EXHAUSTED:
            raise RuntimeError("generator ignored GeneratorExit")
        return result_of(self) if _CLOSE_RETURNS else None


def _nothing() -> None:
    return None


@implements(ops.NEW_ITERATOR)
def new_iterator(step: Any, result: Any = None) -> Any:
    return Cursor(step, EXHAUSTED, _nothing if result is None else result)


@implements(ops.RESULT)
def result_of(source: Any) -> Any:
    result = source.result
    return None if result is None else result()


def _stop(source: Any) -> None:
    if (value := result_of(source)) is None:
        raise StopIteration
    raise StopIteration(value)


@implements(ops.RELAY)
def relay(source: Any, sent: Any, thrown: Any) -> Any:
    if sent is None and thrown is None:
        return source.step()
    if source.result is not None:
        return source.step(sent, thrown)
    if thrown is not None:
        raise thrown
    raise AttributeError("the iterator of `yield from` has no attribute 'send'")


@implements(ops.PRESENT)
@takes_unions
def present(item: Any) -> Any:
    if item is EXHAUSTED:
        raise StopIteration
    return item


@implements(ops.CURSOR)
def cursor(iterable: Any, is_delegate: Any = None) -> Any:
    if isinstance(iterable, Cursor):
        return iterable
    if is_sequence(iterable):
        return _over_sequence(iterable)
    if ops.IS_GENERATOR(iterable):
        return Cursor(iterable)  # storing it has inference make a state machine of it
    if hasattr(iterable, "__next__"):
        return _over_iterator(iterable) if is_delegate is None else _over_delegate(iterable)
    return cursor(iterable.__iter__(), is_delegate)


def _over_sequence(sequence: Any) -> Any:
    index = 0

    def step() -> Any:
        nonlocal index
        if not 0 <= index < len(sequence):
            index = -1
            return EXHAUSTED
        index += 1
        return item_at(sequence, index - 1)

    return Cursor(step)


def _over_iterator(iterator: Any) -> Any:
    return Cursor(lambda: following(iterator, EXHAUSTED))


def _over_delegate(iterator: Any) -> Any:
    """For `yield from`, which takes the value of its `StopIteration`."""
    result = None

    def step(sent: Any = None, thrown: Any = None) -> Any:
        nonlocal result
        if thrown is not None:
            raise thrown
        try:
            return iterator.__next__() if sent is None else iterator.send(sent)
        except StopIteration as stop:
            result = stop.value
            return EXHAUSTED

    return Cursor(step, EXHAUSTED, lambda: result)


@implements(ops.START)
@takes_unions
def started(iterable: Any) -> Any:
    return iterable.__iter__() if has_own_iterator(iterable) else iterable


@implements(builtins.iter)
def iterator_of(iterable: Any, sentinel: Any = ABSENT, /) -> Any:
    if sentinel is not ABSENT:
        return cursor(_until(iterable, sentinel))
    return iterable if ops.IS_GENERATOR(iterable) else cursor(iterable)


def _until(function: Any, sentinel: Any) -> Iterator[Any]:
    while not alike(item := function(), sentinel):
        yield item


@implements(builtins.next)
def following(iterator: Any, default: Any = ABSENT, /) -> Any:
    if ops.IS_GENERATOR(iterator):
        for item in iterator:
            return item
    elif isinstance(iterator, Cursor):
        if (item := iterator.step()) is not EXHAUSTED:
            return present(item)
        if default is ABSENT:
            _stop(iterator)
    else:
        try:
            return iterator.__next__()
        except StopIteration:
            pass
    if default is ABSENT:
        raise StopIteration
    return default
