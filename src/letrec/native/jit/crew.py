"""Shares out LLVM's work among threads, all of which have ended when the call returns."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from letrec.locks import uninterrupted
from letrec.settings import threads

T = TypeVar("T")

_MOST_THREADS = 8
"""Parsing takes a lock, and so more would gain little for their memory."""


def side_by_side(do: Callable[[T, int], None], jobs: Sequence[T]) -> None:
    """`do(job, number of the thread)` for each job. An error or Ctrl-C drops those not begun."""
    todo, errors, helpers = deque(jobs), list[BaseException](), []

    def work(thread: int) -> None:
        try:
            while True:
                try:
                    job = todo.popleft()
                except IndexError:
                    return
                do(job, thread)
        except BaseException as error:
            todo.clear()
            errors.append(error)

    try:
        # Where the system has no thread to give, or Python is exiting, the caller does it all.
        with uninterrupted(), suppress(RuntimeError):
            for thread in range(1, min(threads(), len(jobs), _MOST_THREADS)):
                (helper := threading.Thread(target=work, args=[thread], name="letrec")).start()
                helpers.append(helper)
        work(0)
    finally:
        todo.clear()
        with uninterrupted():
            for helper in helpers:
                helper.join()
    if errors:
        raise errors[0]
