"""One thread compiles or loads code at a time, and a fork waits for it."""

import logging
import os
import threading
from typing import Any

compiling = threading.RLock()
held_over_fork: list[Any] = [compiling]
"""In the order in which they are taken. A child would inherit a held one without its holder."""

log = logging.getLogger("letrec")
_taken = threading.local()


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
