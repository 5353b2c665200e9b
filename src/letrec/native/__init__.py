"""The native backend: typed IR to machine code in this process. LLVM is imported on first use."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from dataclasses import field
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from letrec.dataclass import dataclass
from letrec.host.entry import Entry
from letrec.locks import compiling, uninterrupted
from letrec.native.target import Target

if TYPE_CHECKING:
    from letrec.native.python.executable import Executable

__all__ = ["NativeEntry", "Target", "compile_entry", "live_objects"]


class Start(Enum):
    """What a program's first code may be."""

    OPTIMISED = auto()
    QUICK = auto()
    QUICK_WITHOUT_LOOPS = auto()
    """For a call that cannot be started again, and so has to end in the code that it began in."""


@dataclass(frozen=True)
class NativeEntry:
    """An entry in machine code. A call raises `Mismatch` if the arguments have other types.

    `call` is the builtin function itself, which saves a Python frame and keeps the code alive.
    """

    call: Callable[..., Any]
    executable: Executable = field(repr=False)
    llvm: str = field(repr=False)

    def __call__(self, *args: Any) -> Any:
        return self.call(*args)


def compile_entry(
    entry: Entry, target: Target | None = None, start: Start = Start.OPTIMISED
) -> NativeEntry:
    """Compile an entry, by default for the host. Its graphs gain `retain` and `release` nodes."""
    with compiling:
        with uninterrupted():
            from letrec.native.compiler import build
        executable, llvm = build(entry, target or Target(), start=start)
        return NativeEntry(executable.load(), executable, llvm)


def live_objects() -> int:
    """The number of native objects that calls have failed to free: zero, unless letrec is wrong."""
    loader = sys.modules.get("letrec.native.jit.loader")  # importing it would load LLVM
    if loader is None or not loader.RUNTIME.is_loaded:
        return 0
    return ctypes.c_int64.from_address(loader.RUNTIME.address("letrec.leaked")).value
