"""Contexts, each with a heap and a stack. Between calls they wait in a pool that the host locks."""

from collections.abc import Iterator
from contextlib import contextmanager

from letrec import settings
from letrec.native import libc
from letrec.native.assembly import I32, I64, PTR, UNOPTIMISED, VOID, Code, Field, Value, local
from letrec.native.runtime import atomics, large, stacks
from letrec.native.runtime import structures as s
from letrec.settings import Allocator, Settings

GLOBALS = "@letrec.pool = internal global [3 x i64] zeroinitializer"
_FIRST_IDLE, _IDLE_COUNT, _PARKED_COUNT = Field(0, PTR), Field(8, I64), Field(16, I64)
_MOST_IDLE = 8


def _pool(f: Code) -> Value:
    return Value(f, PTR, "@letrec.pool")


def setting(f: Code, name: str) -> Value:
    return f.module.symbol(f, settings.address)[Field(getattr(Settings, name).offset, I64)]


def prepare(context: Value) -> None:
    """Gives a context of zeros a heap."""
    context[s.ONE] = 1
    context[s.ALLOCATOR] = allocator = setting(context.code, "allocator")
    context[s.POOLED_SIZES] = allocator.eq(Allocator.POOLS).select(allocator.like(s.SMALL), 0)


@local(PTR, attributes=UNOPTIMISED)
def new_context(f: Code) -> None:
    """Null if there is no memory."""
    f.context = libc.calloc(f, 1, s.CONTEXT_SIZE)
    with f.when(f.context.ne(0)), f.when(stacks.new_stack(f, limit := setting(f, "stack_limit"))):
        f.context[s.STACK_ASKED] = limit
        prepare(f.context)
        f.ret(f.context)
    libc.free(f, f.context)
    f.ret(f.value(PTR, 0))


@contextmanager
def each_aide(f: Code) -> Iterator[Value]:
    with f.range(0, f.context[s.AIDE_COUNT]) as index:
        aide = atomics.read(f.context[s.AIDES] + index * 8).convert("inttoptr", PTR)
        with f.when(aide.ne(0)):
            yield aide


@contextmanager
def inside(f: Code, context: Value) -> Iterator[None]:
    """What the `with` block writes acts on another context."""
    own, f.context = f.context, context
    yield
    f.context = own


@local(VOID, attributes=UNOPTIMISED)
def free_context(f: Code) -> None:
    with each_aide(f) as aide, inside(f, aide):
        free_context(f)
    libc.free(f, f.context[s.AIDES])
    large.free_all(f)
    large.drop_spares(f)
    stacks.free(f)
    libc.free(f, f.context)


@local(VOID, attributes=UNOPTIMISED)
def dismiss_aides(f: Code) -> None:
    """Drops their heaps. Blocks have changed hands, so the caller's free lists must go too."""
    with each_aide(f) as aide, inside(f, aide):
        with f.when(aide[s.WENT_DEEP]):
            stacks.cool(f)
        large.free_all(f)
        with f.when(aide[s.SPARE_BYTES] > large.LARGEST_SPARE):
            large.drop_spares(f)
        _zero(f, s.PER_HEAP_SIZE)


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


def give_back(f: Code, is_clean: Value) -> None:
    """End a call. If it `is_clean`, its objects have all been freed.

    A clean call that needed only one chunk leaves it in place, with its free lists, for the next.
    """
    with f.when(f.context[s.WENT_DEEP]):
        stacks.cool(f)
    with f.when(had_aides := f.context[s.JOBS_SHARED].ne(0)):
        dismiss_aides(f)
    is_clean &= ~had_aides
    with f.either(is_clean & large.has_one_block(f) & f.context[s.CHUNK_TOP].ne(0)) as otherwise:
        large.trim(f)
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


def park(f: Code) -> None:
    """Leave a call with its heap as it is. Only a few keep their stacks, since mappings run out."""
    with f.when(f.context[s.WENT_DEEP]):
        stacks.cool(f)
    f.context[s.WENT_DEEP] = False
    f.context[s.TAPE_OF_TRIP] = 0
    f.context[s.CEILING] = f.context[s.ROOM] = f.context[s.ROOM_ASKED_AT] = 0
    with f.either(_pool(f)[_PARKED_COUNT] < _MOST_IDLE) as otherwise:
        _pool(f)[_PARKED_COUNT] += 1
        otherwise()
        stacks.free(f)
        f.context[s.STACK_BOTTOM] = f.context[s.STACK_TOP] = 0
        with f.when(f.context[s.SPARE_BYTES].ne(0)):
            large.drop_spares(f)


def unpark(f: Code) -> Value:
    """Whether the context has a stack."""
    with f.when(has_stack := f.context[s.STACK_TOP].ne(0)):
        _pool(f)[_PARKED_COUNT] -= 1
    return has_stack


def _zero(f: Code, size: int) -> None:
    libc.memset(f, f.context, f.value(I32, 0), size)
