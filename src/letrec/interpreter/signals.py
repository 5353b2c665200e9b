"""Signal handlers wait for the program's next turn, rather than run in the midst of the machine."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any

from letrec.host.sharing import SIGNAL_DELAY_NS


class Signals:
    """Those of one call. If it `defers`, an exception from a handler waits to be taken."""

    def __init__(self, defers: bool) -> None:
        self.pending: BaseException | None = None
        self.received: list[Callable[[], object]] = []
        self._defers, self._is_open, self._deadline = defers, True, 0

    @contextmanager
    def held_back(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        handlers = {n: signal.getsignal(n) for n in signal.valid_signals()} if is_main else {}
        ours = {n: partial(self._receive, old) for n, old in handlers.items() if callable(old)}
        try:
            for number, handler in ours.items():
                signal.signal(number, handler)
            self._is_open = False
            yield
        finally:
            for number, handler in ours.items():
                if signal.getsignal(number) is handler:
                    signal.signal(number, handlers[number])
            self._is_open = True
            self.run_handlers()
            if self.pending:
                raise self.take_pending()

    def _receive(self, handler: Callable[..., Any], number: int, frame: FrameType | None) -> None:
        if self._is_open:
            handler(number, frame)
        else:
            if not self.received:
                self._deadline = time.monotonic_ns() + SIGNAL_DELAY_NS
            self.received.append(partial(handler, number, frame))

    @contextmanager
    def let_through(self) -> Iterator[None]:
        """For the user's callback, which may wait long."""
        was_open, self._is_open = self._is_open, True
        try:
            yield
        finally:
            self._is_open = was_open

    def wait_for(self, lock: threading.RLock) -> None:
        """Takes it, and runs handlers meanwhile. None raises unseen just as it is taken."""
        while not lock.acquire(timeout=SIGNAL_DELAY_NS / 1e9):
            self.run_handlers()

    def run_handlers(self) -> None:
        while self.received:
            try:
                self.received.pop(0)()
            except BaseException as error:
                earlier, self.pending = self.pending, None
                if earlier or not self._defers:
                    raise
                self.pending = error

    def run_if_overdue(self) -> None:
        if time.monotonic_ns() > self._deadline:
            self.run_handlers()

    def take_pending(self) -> BaseException:
        error, self.pending = self.pending, None
        assert error
        return error
