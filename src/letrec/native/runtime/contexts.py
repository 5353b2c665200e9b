"""Contexts, each with a heap and a stack. Between calls they wait in a pool, under the GIL."""

import mmap
import sys

from letrec import settings
from letrec.native import cpython
from letrec.native.assembly import I32, I64, PTR, UNOPTIMISED, VOID, Code, Field, Value, local
from letrec.native.runtime import large
from letrec.native.runtime import structures as s
from letrec.settings import Allocator, Settings

GLOBALS = "@letrec.pool = internal global [2 x i64] zeroinitializer"
_FIRST_IDLE, _IDLE_COUNT = Field(0, PTR), Field(8, I64)
_MOST_IDLE = 8

_STACK_MARGIN = 2 << 20
"""Room below the limit for functions that do not check it, BLAS among them."""
_WARM_STACK = 4 << 20
"""How much of a stack keeps its pages between calls."""
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0


def _pool(f: Code) -> Value:
    return Value(f, PTR, "@letrec.pool")


def setting(f: Code, name: str) -> Value:
    return f.module.symbol(f, settings.address)[Field(getattr(Settings, name).offset, I64)]


def _map(f: Code, size: Value, access: int) -> Value:
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
    address = cpython.mmap(f, 0, size, access, flags, -1, 0)
    return address.convert("ptrtoint", I64).ne(-1).select(address, 0)


@local(PTR, attributes=UNOPTIMISED)
def new_context(f: Code) -> None:
    """Null if there is no memory. Under `ulimit -v`, the stack leaves most of it to the heap."""
    context = cpython.calloc(f, 1, s.CONTEXT_SIZE)
    limit = f.variable(I64, setting(f, "stack_limit"))
    with f.loop() as failed:
        f.leave_if(context.eq(0) | (limit.value < settings.SMALLEST_STACK), failed)
        size = (limit.value & -64) + _STACK_MARGIN
        with f.when((probe := _map(f, size * 4, 0)).ne(0)):
            cpython.munmap(f, probe, size * 4)
            with f.when((bottom := _map(f, size, mmap.PROT_READ | mmap.PROT_WRITE)).ne(0)):
                context[s.STACK_BOTTOM], context[s.STACK_TOP] = bottom, bottom + size
                context[s.STACK_FLOOR] = bottom + _STACK_MARGIN
                context[s.WARM_FLOOR] = bottom + (size - _WARM_STACK).intrinsic(
                    "smax", _STACK_MARGIN
                )
                context[s.STACK_ASKED] = setting(f, "stack_limit")
                context[s.ALLOCATOR] = allocator = setting(f, "allocator")
                context[s.POOLED_SIZES] = allocator.eq(Allocator.POOLS).select(
                    f.value(I64, s.SMALL), 0
                )
                f.ret(context)
        limit.value >>= 1
    cpython.free(f, context)
    f.ret(f.value(PTR, 0))


@local(VOID, attributes=UNOPTIMISED)
def free_context(f: Code) -> None:
    large.free_all(f)
    large.drop_spares(f)
    bottom = f.context[s.STACK_BOTTOM]
    cpython.munmap(f, bottom, f.context[s.STACK_TOP] - bottom)
    cpython.free(f, f.context)


def take(f: Code) -> None:
    """Set `f.context` to one that suits the settings, or to null if there is no memory."""
    found = f.label([PTR])
    with f.loop() as empty:
        f.context = _pool(f)[_FIRST_IDLE]
        f.leave_if(f.context.eq(0), empty)
        _pool(f)[_FIRST_IDLE] = f.context[s.NEXT_CONTEXT]
        _pool(f)[_IDLE_COUNT] -= 1
        has_stack = f.context[s.STACK_ASKED].eq(setting(f, "stack_limit"))
        with f.when(has_stack & f.context[s.ALLOCATOR].eq(setting(f, "allocator"))):
            f.jump(found, [f.context])
        free_context(f)
    f.context = f.value(PTR, 0)
    f.jump(found, [new_context(f)])
    (f.context,) = f.place(found)


def open_cold_stack(f: Code) -> None:
    """Let the call go below the warm part of its stack."""
    f.context[s.STACK_LIMIT] = f.context[s.STACK_FLOOR]
    f.context[s.WENT_DEEP] = True
    bottom = f.context[s.STACK_BOTTOM]
    large.prefer_huge_pages(f, bottom, f.context[s.WARM_FLOOR] - bottom)


def give_back(f: Code, is_clean: Value) -> None:
    """End a call. If it `is_clean`, its objects have all been freed.

    A clean call that needed only one chunk leaves it in place, with its free lists, for the next.
    """
    with f.when(f.context[s.WENT_DEEP]):
        bottom = f.context[s.STACK_BOTTOM]
        cpython.madvise(f, bottom, f.context[s.WARM_FLOOR] - bottom, mmap.MADV_DONTNEED)
    with f.either(is_clean & large.has_one_block(f) & f.context[s.CHUNK_TOP].ne(0)) as otherwise:
        _zero(f, s.PER_CALL_SIZE)
        otherwise()
        large.free_all(f)
        _zero(f, s.PER_HEAP_SIZE)
    with f.either(_pool(f)[_IDLE_COUNT] < _MOST_IDLE) as otherwise:
        f.context[s.NEXT_CONTEXT] = _pool(f)[_FIRST_IDLE]
        _pool(f)[_FIRST_IDLE] = f.context
        _pool(f)[_IDLE_COUNT] += 1
        otherwise()
        free_context(f)


def _zero(f: Code, size: int) -> None:
    cpython.memset(f, f.context, f.value(I32, 0), size)
