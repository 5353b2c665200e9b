"""The line that tells someone who is waiting what a long compilation is working on."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

PATIENCE = 2.0
"""Seconds."""
_TICK = 0.5


class _Line:
    def __init__(self, name: str) -> None:
        self.name, self.what = name, "its types"
        self.started, self.width = time.monotonic(), 0
        self.ended, self.writing = threading.Event(), threading.RLock()

    def show(self, text: str) -> None:
        with self.writing:
            print(f"\r{text:{self.width}}", end="" if text else "\r", file=sys.stderr, flush=True)
            self.width = len(text)

    def update(self) -> None:
        if (seconds := time.monotonic() - self.started) > PATIENCE:
            self.show(f"letrec is compiling {self.name}: {self.what} ({seconds:.0f} s)")

    def tick(self) -> None:
        """One long step, such as LLVM's, cannot report as it goes."""
        while not self.ended.wait(_TICK):
            self.update()


_line: _Line | None = None
"""One compilation runs at a time."""


@contextmanager
def showing_progress(name: str) -> Iterator[None]:
    """On a terminal or in a notebook. The line is wiped at the end."""
    global _line
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if _line or not is_watched:
        yield
        return
    clock = threading.Thread(target=(line := _Line(name)).tick, name="letrec", daemon=True)
    try:
        _line = line
        with suppress(RuntimeError):  # the system has no thread to give
            clock.start()
        yield
    finally:
        _line = None
        line.ended.set()
        if clock.is_alive():
            clock.join()
        if line.width:
            line.show("")


def working_on(what: str) -> None:
    if line := _line:
        line.what = what
        line.update()
