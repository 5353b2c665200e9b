"""Quick code serves one call, and only while that is short. Then optimised code takes over."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from letrec.dataclass import dataclass
from letrec.host.entry import Mismatch, Overdue

if TYPE_CHECKING:
    from letrec.native.python.executable import Loaded

_PATIENCE, _LONGEST_WAIT = 0.1, 0.5
"""How long a call may stay in quick code: a share of the time to optimise it, and in seconds."""
_PAUSE, _LONGEST_ASIDE = 0.3, 1.5
"""Seconds before a person's function is optimised unasked, and the most that this may take."""
_NEVER, _AT_ONCE = 0, -1


def has_tiers() -> bool:
    return os.environ.get("LETREC_TIERS", "").strip() != "0"


@dataclass(eq=False)
class Quick:
    """The state of a specialization whose code is not optimised yet."""

    loaded: Loaded
    entry: str | None
    """Its name in the disk cache."""
    has_run: bool = False

    @classmethod
    def of(cls, code: Any, entry: str | None) -> Quick | None:
        return cls(code.__self__, entry) if code.__self__.executable.deferred else None

    def between_prompts(self, optimise: Callable[[], None]) -> None:
        """At a prompt or in a notebook, the next call is seconds away and may well be timed."""
        deferred = self.loaded.executable.deferred
        is_interactive = hasattr(sys, "ps1")  # IPython and its kernels set it too
        if is_interactive and deferred and deferred.seconds <= _LONGEST_ASIDE:
            with suppress(RuntimeError):  # the system has no thread to give
                threading.Timer(_PAUSE, optimise).start()

    def attempt(self, call: Callable[..., Any], *values: Any) -> Any:
        """Make the call, or raise `Overdue`.

        Even a later call begins in quick code, since one with other types is no reason to optimise.
        """
        deferred, had_run = self.loaded.executable.deferred, self.has_run
        assert deferred
        if had_run or not has_tiers():
            self.loaded.deadline.value = _AT_ONCE
        elif deferred.may_restart:
            seconds = min(deferred.seconds * _PATIENCE, _LONGEST_WAIT)
            now = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
            self.loaded.deadline.value = now + int(seconds * 1e9)
        else:
            self.loaded.deadline.value = _NEVER
        self.has_run = True
        try:
            return call(*values)
        except Mismatch:
            self.has_run = had_run
            raise
        except (RecursionError, MemoryError):
            if deferred.may_restart:  # with smaller frames, it may well get through
                raise Overdue from None
            raise
