"""One thread compiles or loads code at a time, and a fork or Ctrl-C waits where it has to."""

import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import CodeType
from typing import Any

compiling = threading.RLock()
held_over_fork: list[Any] = [compiling]
"""In the order in which they are taken. A child would inherit a held one without its holder."""

log = logging.getLogger("letrec")
_taken = threading.local()


@contextmanager
def _eager_imports() -> Iterator[None]:
    """Under `-X lazy_imports=all`, a module that is imported for its rules would never run."""
    if sys.version_info >= (3, 15) and sys.get_lazy_imports() == "all":
        sys.set_lazy_imports("normal")
        try:
            yield
        finally:
            sys.set_lazy_imports("all")
    else:
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """For work that cannot be left half done: Ctrl-C waits until its end, and no import does.

    So do the other signals whose handlers tend to raise: those of a timeout and of a shutdown.
    """
    with _eager_imports(), _held(signal.SIGINT), _held(signal.SIGALRM), _held(signal.SIGTERM):
        yield


@contextmanager
def _held(number: int) -> Iterator[None]:
    handler = signal.getsignal(number)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[Any] = []
    try:
        signal.signal(number, lambda *details: received.append(details))
        yield
    finally:
        signal.signal(number, handler)
        if received:
            handler(*received[0])


def _code_of(handler: Any) -> CodeType | None:
    while isinstance(handler, partial):
        handler = handler.func
    return getattr(handler, "__code__", getattr(type(handler).__call__, "__code__", None))


def is_from_signal(error: BaseException) -> bool:
    """Whether the handler of a signal has raised it."""
    codes = [_code_of(signal.getsignal(number)) for number in signal.valid_signals()]
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


def _take() -> None:
    _taken.locks = []
    for lock in held_over_fork:
        lock.acquire()
        _taken.locks.append(lock)


def _release() -> None:
    for lock in reversed(_taken.locks):
        lock.release()


# `logging` has registered first and so locks last, which lets a compilation log while we wait.
os.register_at_fork(before=_take, after_in_parent=_release, after_in_child=_release)
