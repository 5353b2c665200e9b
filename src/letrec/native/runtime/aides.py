"""The contexts in which workers run pieces of a loop, and how their objects become the caller's.

While a loop is shared, new objects are *young*: their counts start at `YOUNG`. Older ones are not
counted at all, so no two threads write one count. Afterwards the caller *promotes* the young that
have survived, as a generational collector would, and counts their references to older objects.
"""

from collections.abc import Callable

from letrec.native import libc
from letrec.native.assembly import I8, I64, PTR, VOID, Code, Value, local
from letrec.native.runtime import atomics, contexts, cycles, heap, large
from letrec.native.runtime import structures as s
from letrec.settings import MOST_THREADS, Allocator

_SEEN = 1 << 60
_LISTS = s.FREE_LISTS.offset, 8 * (s.SMALL // 16 + 1)


def make_room(f: Code, count: Value) -> Value:
    """Whether the context now has places for so many aides."""
    with f.when(f.context[s.AIDES].eq(0)):
        f.context[s.AIDES] = libc.calloc(f, MOST_THREADS, 8)
    with f.when(has_room := f.context[s.AIDES].ne(0)):
        f.context[s.AIDE_COUNT] = f.context[s.AIDE_COUNT].intrinsic("smax", count)
    return has_room


def trade_free_lists(f: Code, count: Value) -> None:
    """With each aide in turn. The caller frees what they make, which would never get back."""
    f.context[s.JOBS_SHARED] = turn = f.context[s.JOBS_SHARED] + 1
    (offset, size), aide = _LISTS, (f.context[s.AIDES] + turn.binary("urem", count) * 8)[s.POINTER]
    with f.when(aide.ne(0) & (turn > 1)):
        libc.memcpy(f, spare := f.reserve(f"[{size} x {I8}]"), aide + offset, size)
        libc.memcpy(f, aide + offset, f.context + offset, size)
        libc.memcpy(f, f.context + offset, spare, size)


def aide_of(caller: Value, index: Value) -> Value:
    """Ready for young objects, or null if there is no memory. A worker makes its own."""
    f, place = caller.code, caller[s.AIDES] + index * 8
    with f.when(place[s.POINTER].eq(0)), f.when((made := contexts.new_context(f)).ne(0)):
        made[s.ONE], made[s.IS_AIDE] = s.YOUNG, True
        atomics.write(place, made.convert("ptrtoint", I64))
    with f.when((aide := place[s.POINTER]).ne(0)):
        aide[s.LENDS_ARRAYS] = caller[s.LENDS_ARRAYS]
    return aide


def run_errands(f: Code) -> None:
    with contexts.each_aide(f) as aide:
        routine = atomics.read(errand := aide + s.ERRAND.offset)
        with f.when(routine.ne(0)):
            args = [f.context, aide[s.ERRAND_ARGUMENT]]
            f.call(VOID, routine.convert("inttoptr", PTR).text, args)
            atomics.write(errand, 0)


@local(VOID, PTR, PTR, I64, attributes="noinline")
def note_references(f: Code, found: Value, first: Value, count: Value) -> None:
    """Those of a young object. The young among them join the list of what is `found`."""
    with f.range(0, count) as index:
        child = (first + index * 8)[s.POINTER]
        with f.when(child.ne(0)), f.either((held := child[s.COUNT]) < s.YOUNG) as otherwise:
            child[s.COUNT] = held + 1
            otherwise()
            with f.when((held & _SEEN).eq(0)):
                child[s.COUNT] = held | _SEEN
                heap.append(f, found, 8)[s.POINTER] = child


def _scan(block: Value, note: Callable[[Value, Value], object]) -> None:
    f, kind = block.code, block[s.KIND] & ~s.IS_TRACKED
    references = block[s.REFERENCE_COUNT].convert("zext", I64)
    with f.when(~heap.is_pooled(block)):
        large.take_over(f, block)
    with f.either(kind.eq(s.Kind.RECORD)) as otherwise:
        with f.when(references.ne(0)):
            note(block + s.PAYLOAD, references)
        otherwise()
        with f.when((storage := block[s.STORAGE]).ne(0)), f.when(~heap.is_pooled(storage)):
            large.take_over(f, storage)
        with f.either(kind.eq(s.Kind.LIST)) as for_a_tape:
            with f.range(0, references.ne(0).select(block[s.LENGTH], 0)) as index:
                note(heap.item_address(block, index, block[s.ITEM_SIZE]), references)
            for_a_tape()
            note(block[s.REFERENCE_TOP], (block[s.TAPE_END] - block[s.REFERENCE_TOP]) >> 3)


@local(VOID, PTR, I64, attributes="noinline")
def promote(f: Code, results: Value, count: Value) -> None:
    """All that the results of some pieces lead to, and the cycles that aides have left."""
    found = f.spill([f.value(I64, 0)] * (s.LIST_SIZE // 8))

    def note(first: Value, count: Value) -> None:
        note_references(f, found, first, count)

    with f.range(0, count) as index, f.when((results + index * 8)[s.POINTER][s.COUNT] >= s.YOUNG):
        note(results + index * 8, f.value(I64, 1))
    with contexts.each_aide(f) as aide:
        tracked = aide + s.TRACKED.offset
        with f.range(0, tracked[s.LENGTH]) as index:
            note(place := heap.item_address(tracked, index, 8), f.value(I64, 1))
            cycles.track(f, place[s.POINTER])
        tracked[s.LENGTH] = aide[s.SURVIVING_WEIGHT] = 0
        for total in (s.LIVE, s.LARGE_BYTES, s.CHUNK_BYTES):
            f.context[total] += aide[total]
            aide[total] = 0
        with f.when(aide[s.ALLOCATOR].eq(Allocator.DEBUG)), contexts.inside(f, aide):
            large.end_quarantine(f)
        with f.when(aide[s.FAULT].ne(0)):
            f.context[s.FAULT] = aide[s.FAULT]
    scanned = f.variable(I64)
    with f.loop() as done:
        f.leave_if(scanned.value.eq(found[s.LENGTH]), done)
        _scan(heap.item_address(found, scanned.value, 8)[s.POINTER], note)
        scanned.value += 1
    with f.range(0, found[s.LENGTH]) as index:
        heap.item_address(found, index, 8)[s.POINTER][s.COUNT] -= s.YOUNG + _SEEN - 1
    with f.when(found[s.STORAGE].ne(0)):
        heap.free_block(f, found[s.STORAGE])
