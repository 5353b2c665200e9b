"""The stack of a context. From the bottom: a guard, room for foreign routines, and our frames.

Ordinarily all of it is mapped at once, which costs nothing until it is used. Where address space is
limited, only the warm part is, far from other mappings, and it grows down on demand.
"""

import mmap
import resource
import sys

from letrec.native import libc
from letrec.native.assembly import I1, I64, PTR, UNOPTIMISED, Code, Operand, Value, local
from letrec.native.runtime import large
from letrec.native.runtime import structures as s
from letrec.native.runtime.failure import out_of_stack

_ROOM = 8 << 20
"""For functions that do not check the stack. LAPACK is written for a main thread's 8 MB."""
_GUARD = 2 << 20
"""One page would not do: a frame of OpenBLAS's threaded LU is over half a megabyte."""
_MARGIN = _GUARD + _ROOM
_WARM = 4 << 20
"""How much of a stack keeps its pages between calls, and how much it grows by."""
_HEADROOM = 16 << 20
"""The address space that a growing stack leaves, so that Python can still report an error."""
_FIRST_PLACE, _PLACES = 1 << 36, 4096
"""Systems map files and memory far above this address, and the C heap starts far below it."""

_WRITABLE, _INACCESSIBLE = mmap.PROT_READ | mmap.PROT_WRITE, 0
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0


@local(PTR, PTR, I64, attributes=UNOPTIMISED)
def map_stack(f: Code, wanted: Value, size: Value) -> None:
    """Memory at the `wanted` address, or anywhere if that is null. Null if there is none."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
    address = libc.mmap(f, wanted, size, _WRITABLE, flags, -1, 0)
    with f.when(address.convert("ptrtoint", I64).ne(-1)):
        with f.when(wanted.eq(0) | address.eq(wanted)):
            f.ret(address)
        libc.munmap(f, address, size)
    f.ret(f.value(PTR, 0))


def _guard(f: Code, bottom: Value, access: Operand = _INACCESSIBLE) -> Value:
    return libc.mprotect(f, bottom, _GUARD, access).eq(0)


def _address_space(f: Code) -> Value:
    limits = f.spill([f.value(I64, -1)] * 2)
    libc.getrlimit(f, resource.RLIMIT_AS, limits)
    return limits[s.INTEGER].intrinsic("umin", large.ABSURD)


@local(I1, I64, attributes=UNOPTIMISED)
def new_stack(f: Code, limit: Value) -> None:
    """Gives the context a stack for `limit` bytes of frames, and tells whether there was memory."""
    space, mapped = _address_space(f), f.label([PTR, I64])
    whole = (limit.intrinsic("smin", space) + _WARM - 1 & -_WARM) + _MARGIN
    least = f.value(I64, _WARM + _MARGIN)

    def try_at(wanted: Operand, size: Value) -> None:
        with f.when((bottom := map_stack(f, wanted, size)).ne(0)):
            f.jump(mapped, [bottom, size])

    with f.when(space.eq(large.ABSURD)):
        try_at(0, whole)
    with f.range(1, _PLACES) as index:
        place = index * (whole + _HEADROOM) - least + _FIRST_PLACE
        try_at(place.convert("inttoptr", PTR), least)
    try_at(0, least)
    f.ret(f.value(I1, False))
    bottom, size = f.place(mapped)
    with f.when(~_guard(f, bottom)):
        libc.munmap(f, bottom, size)
        f.ret(f.value(I1, False))
    f.context[s.STACK_BOTTOM] = f.context[s.KEPT_BOTTOM] = bottom
    f.context[s.STACK_TOP] = top = bottom + size
    f.context[s.STACK_FLOOR] = top + -limit.intrinsic("smin", whole - _MARGIN)
    f.context[s.WARM_FLOOR] = top + -limit.intrinsic("smin", _WARM)
    f.ret(f.value(I1, True))


def free(f: Code) -> None:
    bottom = f.context[s.STACK_BOTTOM]
    libc.munmap(f, bottom, f.context[s.STACK_TOP] - bottom)


def deepen(f: Code, pointer: Value) -> None:
    """Let the call go on below `STACK_LIMIT`, where its `pointer` is, or raise `RecursionError`."""
    floor = f.context[s.STACK_FLOOR]
    with f.when(pointer.compare("ult", floor)):
        out_of_stack(f)
    f.context[s.WENT_DEEP] = True
    with f.when(pointer.compare("ult", f.context[s.STACK_BOTTOM] + _MARGIN)):
        _grow(f)
    bottom = f.context[s.STACK_BOTTOM]
    large.prefer_huge_pages(f, bottom, f.context[s.WARM_FLOOR] - bottom)
    lowest = bottom + _MARGIN
    f.context[s.STACK_LIMIT] = lowest.compare("ugt", floor).select(lowest, floor)


def _grow(f: Code) -> None:
    old = f.context[s.STACK_BOTTOM]
    with f.when(map_stack(f, old + -(_WARM + _HEADROOM), _WARM + _HEADROOM).eq(0)):
        out_of_stack(f)
    libc.munmap(f, old + -(_WARM + _HEADROOM), _HEADROOM)
    f.context[s.STACK_BOTTOM] = bottom = old + -_WARM
    with f.when(~(_guard(f, bottom) & _guard(f, old, _WRITABLE))):
        out_of_stack(f)


def cool(f: Code) -> None:
    """After a call that `WENT_DEEP`, return all but the warm part to the system."""
    bottom, kept = f.context[s.STACK_BOTTOM], f.context[s.KEPT_BOTTOM]
    with f.when(bottom.ne(kept)):
        libc.munmap(f, bottom, kept - bottom)
        _guard(f, kept)
        f.context[s.STACK_BOTTOM] = kept
    libc.madvise(f, kept, f.context[s.WARM_FLOOR] - kept, mmap.MADV_DONTNEED)
