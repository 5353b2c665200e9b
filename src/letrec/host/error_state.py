"""What NumPy is to do about floating-point errors: `np.errstate` and `np.seterr`."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy._core import umath

from letrec.dataclass import dataclass
from letrec.host.bindings import Binding
from letrec.host.slopes import switch
from letrec.host.wrappers import Data

KINDS = "divide", "over", "under", "invalid"
QUIET = "ignore", "warn", "print"
"""The treatments that change nothing, since compiled code issues no warnings."""
LOUD = "raise", "call", "log"

Treatments = tuple[str, ...]
"""One for each of the `KINDS`."""

SETTINGS: ContextVar[Any] = vars(umath)["_extobj_contextvar"]
DEFAULT_SETTINGS = Context().run(SETTINGS.get)
with np.errstate(all="ignore"):
    _IGNORING = SETTINGS.get()


@lru_cache(64)
def _treatments_in(settings: object) -> Treatments:
    """NumPy keeps its settings in an immutable object, and these are the present ones."""
    return tuple(map(np.geterr().__getitem__, KINDS))  # type: ignore[arg-type]


@lru_cache(64)
def _is_loud(settings: object) -> bool:
    return any(each in LOUD for each in _treatments_in(settings))


@dataclass(frozen=True, eq=False)
class CallerIsLoud(Binding):
    """Whether an error has any effect under this thread's settings."""

    # Calls read this under any `errstate`, so it is put together from builtins alone.
    get = staticmethod(partial(next, map(_is_loud, iter(SETTINGS.get, None))))


@dataclasses.dataclass(eq=False)
class ErrorState(Data):
    """That of one call. Its blocks of `errstate` change only this, and so cannot outlast it."""

    treatments: Treatments
    is_loud: bool
    heeds_underflow: bool
    heeds_slopes: bool
    """Whether a result that is not finite raises, or `has_heeded`."""
    switch: np.ndarray
    has_heeded: bool = False
    """Whether one has been set to raise within the derivative that is being taken."""
    depth: int = 0


@dataclass(frozen=True, eq=False)
class StateOfCaller(Binding):
    def get(self) -> ErrorState:
        treatments = _treatments_in(settings := SETTINGS.get())
        divide, over, under, invalid = treatments
        switch()[0] = heeds_slopes = "raise" in (divide, over, invalid)
        return ErrorState(treatments, _is_loud(settings), under in LOUD, heeds_slopes, switch())


def call_under(function: Callable[..., Any], treatments: Treatments, /, *args: Any) -> Any:
    with np.errstate(**dict(zip(KINDS, treatments, strict=True))):  # type: ignore[arg-type]
        return function(*args)


def report(
    function: Callable[..., Any], treatments: Treatments, /, *args: Any, **named: Any
) -> None:
    """Repeat an operation in NumPy, which then raises, calls or logs as it has been told to."""
    silenced = tuple(each if each in LOUD else "ignore" for each in treatments)
    call_under(partial(function, **named), silenced, *args)


_set_aside: ContextVar[Any] = ContextVar("set_aside")


@contextmanager
def quietly() -> Iterator[None]:
    """For the interpreter, whose NumPy calls are not the program's."""
    token = _set_aside.set([SETTINGS.get()])
    SETTINGS.set(_IGNORING)
    try:
        yield
    finally:
        SETTINGS.set(*_set_aside.get())
        _set_aside.reset(token)


@contextmanager
def as_for_caller() -> Iterator[None]:
    """Undoes `quietly`, for Python code that the program calls."""
    aside = _set_aside.get()
    SETTINGS.set(*aside)
    try:
        yield
    finally:
        aside[0] = SETTINGS.get()
        SETTINGS.set(_IGNORING)
