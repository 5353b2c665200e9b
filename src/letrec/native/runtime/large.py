"""Blocks that come straight from the C library.

They are on one list, so that a call can drop them all. Freed ones are kept as spares up to a
budget, since fresh pages cost more than most kernels. Under the `debug` and `malloc` allocators
every block is one of these, whatever its size, and there are no spares.
"""

import mmap
import sys

from letrec.native import libc
from letrec.native.assembly import I1, I8, I64, PTR, UNOPTIMISED, VOID, Code, Field, Value, local
from letrec.native.runtime import structures as s
from letrec.native.runtime.failure import out_of_memory, out_of_tape
from letrec.settings import Allocator

LARGEST_SPARE = 16 << 20
_SPARE_BUDGET = 64 << 20
_CLASSES_SEARCHED = 5
"""The size class of a request and those of the next doubling."""
_HUGE_PAGES_FROM = 4 << 20
_LEAST_SHARED = 512 << 10
_RUNWAY = 24 << 20
ABSURD = 1 << 47
"""A size beyond the address space."""

# What precedes a block. It starts a cache line, so that a buffer's elements start the next.
_PREFIX = 32
_NEXT, _BACK_LINK = Field(-32, PTR), Field(-24, PTR)
ALLOCATION = Field(-16, PTR)
BYTES = Field(-8, I64)

_POISON = 0xDB
_POISONED = 1 << 20
"""How much of a block is poisoned. More would commit the pages of one that is never used."""
_FENCE = 32
_QUARANTINE_BUDGET = 8 << 20


def prefer_huge_pages(f: Code, start: Value, size: Value) -> None:
    """As NumPy does, because a fault for every 4 KB costs more than filling them."""
    if sys.platform == "linux":
        first = start + (-start.convert("ptrtoint", I64) & mmap.PAGESIZE - 1)
        libc.madvise(f, first, size - mmap.PAGESIZE, mmap.MADV_HUGEPAGE)


def _size_class(size: Value) -> tuple[Value, Value]:
    """A size rounded up to one of four steps per doubling, and the list of such spares."""
    f = size.code
    shift = size.like(61) - f.call(I64, "@llvm.ctlz", [size - 1, f.value(I1, False)])
    steps = ((size - 1) >> shift) + 1
    return steps << shift, f.context + s.SPARE_BLOCKS.offset + (shift * 4 + steps - 5) * 8


def _give_back(f: Code, block: Value) -> None:
    f.context[s.GIVEN_BACK] += block[BYTES]
    libc.free(f, block[ALLOCATION])


@local(VOID, attributes="noinline")
def drop_spares(f: Code) -> None:
    with f.range(0, 256) as index:
        spares = f.context + s.SPARE_BLOCKS.offset + index * 8
        with f.loop() as done:
            block = spares[s.POINTER]
            f.leave_if(block.eq(0), done)
            spares[s.POINTER] = block[_NEXT]
            _give_back(f, block)
    f.context[s.SPARE_BYTES] = 0


def _clear_runway(f: Code, size: Value) -> None:
    """Have a heap that grows by modest blocks, as a long tape's does, grow into huge pages too.

    The C library serves the next requests from a block that it has just got back.
    """
    f.context[s.GROWTH] = growth = f.context[s.GROWTH] + size
    with f.when(growth > _RUNWAY - _HUGE_PAGES_FROM):
        f.context[s.GROWTH] = 0
        with f.when((runway := libc.malloc(f, _RUNWAY)).ne(0)):
            prefer_huge_pages(f, runway, size.like(_RUNWAY))
            libc.free(f, runway)


@local(PTR, I64, I1, attributes="noinline")
def from_c_library(f: Code, size: Value, zeroed: Value) -> None:
    """If there is no memory, tries once more without the spares."""
    with f.when(size < _HUGE_PAGES_FROM):
        _clear_runway(f, size)
    with f.loop():
        memory = f.variable(PTR)
        with f.either(zeroed) as otherwise:
            memory.value = libc.calloc(f, 1, size)
            otherwise()
            memory.value = libc.malloc(f, size)
        with f.when(memory.value.ne(0)):
            with f.when(size >= _HUGE_PAGES_FROM):
                prefer_huge_pages(f, memory.value, size)
            f.ret(memory.value)
        with f.when(f.context[s.SPARE_BYTES].eq(0)):
            out_of_memory(f)
        drop_spares(f)
    f.end("unreachable")


def _adopt(f: Code, block: Value) -> Value:
    first = f.context[s.LARGE_BLOCKS]
    block[_NEXT] = first
    block[_BACK_LINK] = f.context + s.LARGE_BLOCKS.offset
    with f.when(first.ne(0)):
        first[_BACK_LINK] = block + _NEXT.offset
    f.context[s.LARGE_BLOCKS] = block
    f.context[s.LARGE_BYTES] += block[BYTES]
    return block


def disown(f: Code, block: Value) -> None:
    """Take a block off the call's list."""
    following, back_link = block[_NEXT], block[_BACK_LINK]
    back_link[s.POINTER] = following
    with f.when(following.ne(0)):
        following[_BACK_LINK] = back_link
    f.context[s.LARGE_BYTES] -= block[BYTES]


def take_over(f: Code, block: Value) -> None:
    """Move a block to this context's list from another's. Its bytes stay on the old account."""
    disown(f, block)
    _adopt(f, block)


def heap_bytes(f: Code) -> Value:
    return f.context[s.LARGE_BYTES] + f.context[s.CHUNK_BYTES]


@local(PTR, I64, I1, attributes="noinline")
def new_large(f: Code, size: Value, zeroed: Value) -> None:
    with f.when(size.compare("uge", ABSURD)):
        out_of_memory(f)
    wanted, ceiling, room = heap_bytes(f) + size, f.context[s.CEILING], f.context[s.ROOM]
    is_too_much = room.ne(0) & (wanted > room)
    with f.when(ceiling.ne(0) & ((wanted > ceiling) | is_too_much)):
        out_of_tape(f)
    with f.when(is_too_much):
        out_of_memory(f)
    f.context[s.FUEL] -= size >> 8
    with f.when(f.context[s.ALLOCATOR].ne(Allocator.POOLS)):
        f.ret(_adopt(f, _new_exact(f, size, zeroed)))
    rounded, spares = _size_class(size)
    # A spare has its pages already, so even one that is too large adds less than a new block.
    is_kept = size <= LARGEST_SPARE
    with f.range(0, is_kept.select(size.like(_CLASSES_SEARCHED * 8), 0), 8) as offset:
        spare = (spares + offset)[s.POINTER]
        with f.when(spare.ne(0)):
            (spares + offset)[s.POINTER] = spare[_NEXT]
            f.context[s.SPARE_BYTES] -= spare[BYTES]
            clear = f.context[s.CLEAR]
            with f.when(zeroed), f.either(clear.ne(0) & (size >= _LEAST_SHARED)) as otherwise:
                f.call(VOID, clear.text, [f.context, spare, size])
                otherwise()
                libc.memset(f, spare, 0, size)
            f.ret(_adopt(f, spare))
    # A miss among many spares means that they have the sizes of some earlier program.
    with f.when(is_kept & (f.context[s.SPARE_BYTES] > _SPARE_BUDGET - LARGEST_SPARE)):
        drop_spares(f)
    capacity = is_kept.select(rounded, size)
    memory = from_c_library(f, capacity + _PREFIX + 64, zeroed)
    block = memory + (-memory.convert("ptrtoint", I64) & 63) + _PREFIX
    block[ALLOCATION], block[BYTES] = memory, capacity
    f.ret(_adopt(f, block))


@local(VOID, PTR, attributes="noinline")
def free_large(f: Code, block: Value) -> None:
    disown(f, block)
    with f.when(_is_debugging(f)):
        _quarantine(f, block)
        f.ret()
    size, is_pooled = block[BYTES], f.context[s.ALLOCATOR].eq(Allocator.POOLS)
    total = f.context[s.SPARE_BYTES] + size
    with f.when((size > LARGEST_SPARE) | (total > _SPARE_BUDGET) | ~is_pooled):
        _give_back(f, block)
        f.ret()
    _, spares = _size_class(size)
    block[_NEXT] = spares[s.POINTER]
    spares[s.POINTER] = block
    f.context[s.SPARE_BYTES] = total


def has_one_block(f: Code) -> Value:
    first, is_alone = f.context[s.LARGE_BLOCKS], f.variable(I1, False)
    with f.when(first.ne(0)):
        is_alone.value = first[_NEXT].eq(0)
    return is_alone.value


def free_all(f: Code) -> None:
    """Free every block of the call, live or not."""
    with f.loop() as done:
        block = f.context[s.LARGE_BLOCKS]
        f.leave_if(block.eq(0), done)
        free_large(f, block)
    end_quarantine(f)
    trim(f)


def trim(f: Code) -> None:
    """Unasked, glibc only returns what lies above every block in use, and the spares are in use."""
    if sys.platform == "linux":
        with f.when(f.context[s.GIVEN_BACK] > _SPARE_BUDGET):
            libc.malloc_trim(f, 0)


# The debug allocator. A freed block waits, poisoned, so that a later write to it shows.


def _is_debugging(f: Code) -> Value:
    return f.context[s.ALLOCATOR].eq(Allocator.DEBUG)


def _poisoned_bytes(block: Value) -> Value:
    return block[BYTES].intrinsic("smin", _POISONED)


def _new_exact(f: Code, size: Value, zeroed: Value) -> Value:
    """A block with no slack after it, or only a fence of poison."""
    fence = _is_debugging(f).select(size.like(_FENCE), 0)
    memory = from_c_library(f, size + _PREFIX + fence, zeroed)
    block = memory + _PREFIX
    block[ALLOCATION], block[BYTES] = memory, size
    libc.memset(f, block + size, _POISON, fence)
    with f.when(_is_debugging(f) & ~zeroed):
        libc.memset(f, block, _POISON, _poisoned_bytes(block))
    return block


def _expect_poison(f: Code, start: Value, size: Value, fault: str) -> None:
    """It is all poison if the first byte is, and each of the others equals the one before."""
    differs = libc.memcmp(f, start, start + 1, size - 1).ne(0)
    with f.when(start[Field(0, I8)].ne(_POISON) | differs):
        f.context[s.FAULT] = f.module.string(f, f"letrec's debug allocator found {fault}")


def _quarantine(f: Code, block: Value) -> None:
    _expect_poison(f, block + block[BYTES], f.value(I64, _FENCE), "a write past a block's end")
    with f.when(f.context[s.QUARANTINED_BYTES] > _QUARANTINE_BUDGET):
        end_quarantine(f)
    libc.memset(f, block, _POISON, _poisoned_bytes(block))
    block[_NEXT] = f.context[s.QUARANTINE]
    f.context[s.QUARANTINE] = block
    f.context[s.QUARANTINED_BYTES] += block[BYTES]


@local(VOID, attributes=UNOPTIMISED)
def end_quarantine(f: Code) -> None:
    with f.loop() as done:
        block = f.context[s.QUARANTINE]
        f.leave_if(block.eq(0), done)
        f.context[s.QUARANTINE] = block[_NEXT]
        _expect_poison(f, block, _poisoned_bytes(block), "a write to a freed object")
        _give_back(f, block)
    f.context[s.QUARANTINED_BYTES] = 0
