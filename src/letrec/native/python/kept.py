"""A tape that has outlived its call, as the pullback in Python holds it."""

import os
from contextlib import suppress
from functools import cache
from threading import RLock
from typing import Any

import numpy as np

from letrec.host.closures import KeptTape
from letrec.host.entry import Mismatch
from letrec.host.error_state import CallerIsLoud
from letrec.native.capi import MethodDefinition
from letrec.native.jit.loader import RUNTIME


class KeptHeap:
    """That of one call, which all its pullbacks share. The call sets the fields as it ends."""

    context: object
    """A capsule, which frees the heap."""
    held: list[Any]
    """The program, and the objects of Python's that the heap points at."""


@cache
def _resume() -> tuple[Any, MethodDefinition]:
    definition = MethodDefinition(RUNTIME.address("letrec.resume"))
    return definition.bind(None), definition


class NativeTape(KeptTape):
    heap: KeptHeap
    reader: int

    def pull(self, value: Any, cotangent: Any) -> Any:
        fields = vars(self.heap)
        # Only code that was compiled under `np.errstate` watches its slopes.
        if "context" not in fields or CallerIsLoud.get():
            return None
        if isinstance(value, float | np.floating) and isinstance(cotangent, float | int):
            cotangent = type(value)(cotangent)
        # After a fork, the lock may be that of a thread which is no more.
        with fields.get(process := os.getpid()) or fields.setdefault(process, RLock()):  # type: ignore[call-overload]
            try:
                return _resume()[0](self.heap.context, self.reader, cotangent)
            except Mismatch:
                pass
            from letrec.library.derivatives import conform

            try:
                cotangent = conform(value, cotangent, "a cotangent", np.asarray)
            except (TypeError, ValueError):
                return None  # compiled code has the better message
            with suppress(Mismatch):
                return _resume()[0](self.heap.context, self.reader, cotangent)
        return None
