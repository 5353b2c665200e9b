"""One thread compiles or loads code at a time, and a fork or Ctrl-C waits where it has to."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

compiling = threading.RLock()
held_over_fork: list[Any] = [compiling]
"""In the order in which they are taken. A child would inherit a held one without its holder."""

log = logging.getLogger("letrec")
_taken = threading.local()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back until the end of work that cannot be left half done."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[Any] = []
    try:
        signal.signal(signal.SIGINT, lambda *details: received.append(details))
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received:
            handler(*received[0])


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
