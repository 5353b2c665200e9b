"""A function as a list of calls of builtins, which can be made with no bytecode in between.

CPython switches threads and runs signal handlers only between bytecodes. So what is traced into
`AtomicSteps` reads or writes a container all at once.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from itertools import repeat, starmap
from typing import Any, NamedTuple

MOST_OPERANDS = 8
_recording: ContextVar[list[tuple[Any, ...]] | None] = ContextVar("steps", default=None)


class AtomicSteps(NamedTuple):
    """A list starts as the `constants` and the arguments, and gains the outcome of each step.

    In `code`, a step is a count and so many places in that list: of a function and its arguments.
    The `pickers` say the same to Python. The last step gives the result.
    """

    constants: tuple[Any, ...]
    code: bytes
    pickers: tuple[Callable[[list[Any]], tuple[Any, ...]], ...]

    def __call__(self, *args: Any) -> Any:
        values = [*self.constants, *args]
        values.extend(starmap(operator.call, map(operator.call, self.pickers, repeat(values))))
        return values[-1]


class _Traced:
    """An argument, or the outcome of a step."""

    def __init__(self, index: int) -> None:
        self._index = index

    def __getattr__(self, name: str) -> Any:
        return do(getattr, self, name)

    def __getitem__(self, key: Any) -> Any:
        return do(operator.getitem, self, key)

    def __call__(self, *args: Any) -> Any:
        return do(self, *args)

    def __add__(self, other: Any) -> Any:
        return do(operator.add, self, other)

    def __mul__(self, other: Any) -> Any:
        return do(operator.mul, self, other)

    def __rmul__(self, other: Any) -> Any:
        return do(operator.mul, other, self)

    def __and__(self, other: Any) -> Any:
        return do(operator.and_, self, other)

    def __bool__(self) -> bool:
        raise TypeError("steps cannot branch")

    __iter__ = None


def do(function: Any, *args: Any) -> Any:
    """`function(*args)` for a builtin, in code that may be traced. A list may hold outcomes."""
    if (steps := _recording.get()) is None:
        return function(*args)
    steps.append((operator.call, function, *map(_lifted, args)))
    return _Traced(len(steps) - 1)


def _lifted(value: Any) -> Any:
    """A list is made anew each time, since a result may hold it."""
    if type(value) is not list:
        return value
    if _Traced not in map(type, value):
        return do(list, tuple(value))
    made = do(list)
    for item in value:
        do(list.append, made, item)
    return made


def trace(function: Callable[..., Any], count: int) -> AtomicSteps:
    """The steps of a function of so many arguments. They give the outcome of its last `do`."""
    steps: list[tuple[Any, ...]] = [()] * count
    context = copy_context()
    context.run(_recording.set, steps)
    context.run(function, *map(_Traced, range(count)))
    constants = {id(x): x for step in steps for x in step if type(x) is not _Traced}
    places = {key: place for place, key in enumerate(constants)}

    def place(value: Any) -> int:
        return len(places) + value._index if type(value) is _Traced else places[id(value)]

    calls = [list(map(place, step)) for step in steps[count:]]
    assert max(map(len, calls)) <= MOST_OPERANDS
    code = bytes(byte for _, *call in calls for byte in (len(call), *call))
    pickers = tuple(operator.itemgetter(*call) for call in calls)
    return AtomicSteps(tuple(constants.values()), code, pickers)
