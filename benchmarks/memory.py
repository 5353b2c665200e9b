"""How far the resident memory of a fresh process rises during calls. It needs Linux and glibc."""

import ctypes
import gc
import multiprocessing
import os
import platform
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import harness
import peers

IS_AVAILABLE = platform.system() == "Linux" and platform.libc_ver()[0] == "glibc"
_CALLS = 2
_M_MMAP_THRESHOLD = -3


def peak_megabytes(peer: str, name: str, size: int, work: int) -> float:
    return in_fresh_process(rise, partial(_program_call, peer, name, size, work))


def _program_call(peer: str, name: str, size: int, work: int) -> Callable[[], object]:
    inputs = harness.program(name).inputs
    if peers.PEERS[peer].starts_on_first_call:
        # On a tiny input, since what an allocator keeps from a real call would hide the next.
        peers.build(peer, name, inputs(0, 1)).main()
    return peers.build(peer, name, inputs(0, size, work)).main


def in_fresh_process(function: Callable[..., float], *args: object) -> float:
    os.environ["LETREC_TIERS"] = "0"  # or the call that is measured would optimise
    # The server only imports, so a case inherits no memory that another has freed.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["jax", "torch", "scipy.linalg", "llvmlite.binding"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *args).result()


def rise(prepare: Callable[[], Callable[[], object]]) -> float:
    """In MB, during the call that `prepare` gives."""
    libc = ctypes.CDLL(None)
    # Left to adapt, malloc keeps freed arrays, and the peak varies by half with where they lie.
    libc.mallopt(_M_MMAP_THRESHOLD, 128 << 10)
    call = prepare()
    gc.collect()
    libc.malloc_trim(0)
    reset_peak()
    before = kibibytes("VmRSS") - kibibytes("RssFile")
    for _ in range(_CALLS):
        call()
    # Pages of machine code come in on first use, and are not the program's data.
    return max(0, kibibytes("VmHWM") - kibibytes("RssFile") - before) * 1024 / 1e6


def reset_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def kibibytes(field: str) -> int:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])
