"""A thread of machine code that counts how often it finds each mark in a word of memory.

It counts apart the samples at which the workers have a task. It needs no GIL, so it goes on while a
call holds that.
"""

import ctypes
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from letrec.native import libc
from letrec.native.assembly import I64, PTR, VOID, Code, Field, Module
from letrec.native.jit import linker
from letrec.native.jit.loader import Image, Shared
from letrec.native.runtime.workers import address_of_busy
from letrec.native.target import Target

_NAME, _WORD = "letrec.sample", Field(0, I64)
_PAUSE_US = 50
_STARTING, _RUNNING, _STOPPING = range(3)


def image() -> Image:
    f = Code(module := Module(), [PTR, PTR, PTR, PTR], context=False)
    mark, is_shared, counts, state = f.parameters
    state[_WORD] = _RUNNING
    with f.loop() as done:
        libc.usleep(f, _PAUSE_US)
        f.leave_if(state[_WORD].eq(_STOPPING), done)
        (counts + mark[_WORD] * 16 + is_shared[_WORD] * 8)[_WORD] += 1
    module.define(_NAME, VOID, f)
    return Image.of(module, linker.assemble(Target("generic"), module.text()), _NAME)


@contextmanager
def sampling(address: int, marks: int) -> Iterator[NDArray[np.int64]]:
    """Gives the counts, which are complete once the block has ended."""
    routine = Shared(__name__, "image", uses_runtime=False).address(_NAME)
    sample = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(routine)
    counts, state = np.zeros((marks, 2), np.int64), ctypes.c_int64(_STARTING)
    # The thread's own references keep the memory alive, should Ctrl-C cut the wait for it short.
    args = address, address_of_busy(), counts.ctypes.data_as(ctypes.c_void_p), ctypes.byref(state)
    thread = threading.Thread(target=sample, args=args, name="letrec sampler", daemon=True)
    thread.start()
    try:
        while state.value == _STARTING:
            time.sleep(_PAUSE_US / 1e6)
        yield counts
    finally:
        while thread.is_alive():
            state.value = _STOPPING
            thread.join(1e-3)
