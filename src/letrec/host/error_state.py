"""What NumPy is to do about floating-point errors: `np.errstate` and `np.seterr`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from numpy._core.umath import _extobj_contextvar

from letrec.host.bindings import Binding

KINDS = "divide", "over", "under", "invalid"
TREATMENTS = "ignore", "warn", "print", "raise", "call", "log"

Treatments = tuple[str | None, ...]
"""One for each of the `KINDS`. None leaves it as it is around."""
UNCHANGED: Treatments = (None,) * len(KINDS)
QUIET: Treatments = ("ignore",) * len(KINDS)


@cache
def essential(treatments: Treatments) -> Treatments:
    """Compiled code issues no warnings. Equal results are one object, which guards test quickly."""
    plain = tuple("ignore" if each in ("warn", "print") else each for each in treatments)
    return treatments if plain == treatments else essential(plain)


def within(inner: Treatments, outer: Treatments) -> Treatments:
    return tuple(own or other for own, other in zip(inner, outer, strict=True))


@lru_cache(64)
def _treatments_in(settings: object) -> Treatments:
    """NumPy keeps its settings in an immutable object, and these are the present ones."""
    return essential(tuple(map(np.geterr().get, KINDS)))


@dataclass(frozen=True, eq=False)
class _Present(Binding):
    # Every call of NumPy arithmetic reads this, so it is put together from builtins alone.
    get = staticmethod(partial(next, map(_treatments_in, iter(_extobj_contextvar.get, None))))


OF_CALLER = _Present(np, "errstate")
"""The treatments in force in this thread."""

_set_aside: ContextVar[Treatments] = ContextVar("set_aside", default=UNCHANGED)


def _errstate(treatments: Sequence[str | None]) -> np.errstate:
    return np.errstate(**dict(zip(KINDS, treatments, strict=True)))  # type: ignore[arg-type]


@contextmanager
def quietly() -> Iterator[None]:
    """For the interpreter, whose NumPy calls are not the program's."""
    present: Mapping[str, Any] = np.geterr()
    token = _set_aside.set(tuple(present[kind] for kind in KINDS))
    try:
        with _errstate(QUIET):
            yield
    finally:
        _set_aside.reset(token)


def as_for_caller() -> np.errstate:
    """Undoes `quietly`, for Python code that the program calls."""
    return _errstate(_set_aside.get())


def call_under(treatments: Treatments, function: Callable[..., object], /, *args: object) -> object:
    with _errstate(treatments):
        return function(*args)
