"""The line that tells someone who is waiting what a long compilation is working on."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

PATIENCE = 2.0
"""Seconds."""


@dataclass
class _Line:
    name: str
    started: float
    width: int = 0

    def show(self, text: str) -> None:
        print(f"\r{text:{self.width}}", end="" if text else "\r", file=sys.stderr, flush=True)
        self.width = len(text)


_line: ContextVar[_Line | None] = ContextVar("line", default=None)


@contextmanager
def showing_progress(name: str) -> Iterator[None]:
    """On a terminal or in a notebook. The line is wiped at the end."""
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    token = _line.set(line := _Line(name, time.monotonic()) if is_watched else None)
    try:
        yield
    finally:
        _line.reset(token)
        if line and line.width:
            line.show("")


def working_on(what: str, growth: float = 1) -> None:
    """A step that cannot report as it goes says by what factor it tends to lengthen the wait."""
    if (line := _line.get()) and (seconds := time.monotonic() - line.started) * growth > PATIENCE:
        line.show(f"letrec is compiling {line.name}: {what} ({seconds:.0f} s)")
