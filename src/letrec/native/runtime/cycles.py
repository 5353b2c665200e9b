"""The cycle collector: trial deletion, as in CPython, over the few types that can form cycles.

Objects of those types are *tracked*: listed in the context, each knowing its index. With the
references among them subtracted from their counts, those that still have a count are held from
outside, and whatever they do not reach is garbage. So no roots are needed, and since the list is
its own work queue, no memory either.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from letrec.native.assembly import I64, PTR, VOID, Code, Value, local
from letrec.native.runtime import heap
from letrec.native.runtime import structures as s
from letrec.native.runtime.structures import shared
from letrec.settings import Allocator

_FIRST_COLLECTION = 1 << 13
"""The weight that the heap gains before a collection, on top of doubling."""


def _weight(f: Code) -> Value:
    """The size of the heap in objects. Large blocks count as many, or cycles could hoard them."""
    return f.context[s.LIVE] + (f.context[s.LARGE_BYTES] >> 6)


def _tracked(f: Code) -> Value:
    return f.context + s.TRACKED.offset


@contextmanager
def _tracked_children(block: Value) -> Iterator[tuple[Value, Value]]:
    """Loops over the references from an object to tracked ones: each place, and what it holds."""
    f, is_list = block.code, block[s.KIND].eq(s.Kind.LIST | s.IS_TRACKED)
    first, rows, step = f.variable(PTR, block), f.variable(I64, 1), f.variable(I64)
    with f.when(is_list):
        first.value, rows.value, step.value = block[s.STORAGE], block[s.LENGTH], block[s.ITEM_SIZE]
    count = block[s.REFERENCE_COUNT].convert("zext", I64)
    with f.range(0, rows.value) as row, f.range(0, count) as column:
        place = first.value + s.PAYLOAD + row * step.value + column * 8
        child = place[s.POINTER]
        with (
            f.when(child.ne(0)),
            f.when((child[s.KIND] & s.IS_TRACKED).ne(0)),
            heap.if_counted(child[s.COUNT], heap.one(f) - 1),
        ):
            yield place, child


@local(VOID, attributes="noinline")
def collect(f: Code) -> None:
    count, alive = _tracked(f)[s.LENGTH], f.variable(I64)

    def at(index: Value) -> Value:
        return heap.item_address(_tracked(f), index, 8)[s.POINTER]

    def keep(block: Value) -> None:
        """The objects known to be alive are at the front of the list."""
        index = heap.tracking_index(block)[s.INTEGER]
        with f.when(index >= alive.value):
            heap.list_at(at(alive.value), index)
            heap.list_at(block, alive.value)
            alive.value += 1

    with f.range(0, count) as index, _tracked_children(at(index)) as (_, child):
        child[s.COUNT] -= 1
    with f.range(0, count) as index, f.when(at(index)[s.COUNT].ne(heap.one(f) - 1)):
        keep(at(index))
    scanned = f.variable(I64)
    with f.loop() as done:
        f.leave_if(scanned.value.eq(alive.value), done)
        with _tracked_children(at(scanned.value)) as (_, child):
            child[s.COUNT] += 1
            keep(child)
        scanned.value += 1

    # The references from garbage to tracked objects stay subtracted, so they are cut.
    with f.range(alive.value, count) as index, _tracked_children(at(index)) as (place, _):
        place[s.POINTER] = 0
    dead = f.variable(PTR)
    with f.range(alive.value, count) as index:
        block = at(index)
        block[s.KIND] ^= s.IS_TRACKED
        block[s.LINK], dead.value = dead.value, block
    _tracked(f)[s.LENGTH] = alive.value
    with f.when(dead.value.ne(0)):
        heap.destroy_all(f, dead.value, dead.value[s.LINK])
    f.context[s.SURVIVING_WEIGHT] = _weight(f)
    f.context[s.FUEL] -= count


@shared(VOID, part="cycles")
def collect_fully(f: Code) -> None:
    """Garbage may hold, through untracked objects, a cycle that only the next round finds."""
    with f.loop() as done:
        before = _tracked(f)[s.LENGTH]
        f.leave_if(before.eq(0), done)
        collect(f)
        f.leave_if(_tracked(f)[s.LENGTH].eq(before), done)


def track(f: Code, block: Value) -> None:
    heap.append(f, _tracked(f), 8)
    heap.list_at(block, _tracked(f)[s.LENGTH] - 1)


@shared(PTR, I64, I64, attributes="noinline", part="cycles")
def new_tracked(f: Code, size: Value, header: Value) -> None:
    """Like `heap.allocate`. It may collect, so all other objects must be complete."""
    is_debugging = f.context[s.ALLOCATOR].ne(Allocator.POOLS)
    allowance = is_debugging.select(size.like(0), _FIRST_COLLECTION)
    with f.when(_weight(f) > f.context[s.SURVIVING_WEIGHT] * 2 + allowance):
        collect(f)
    track(f, block := heap.new_object_inline(f, size, header))
    f.ret(block)
