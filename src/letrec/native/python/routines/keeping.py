"""A call whose pullback has gone out to Python keeps its context, and so its heap.

Python then goes on with that call through a *reader*: a record of a tape and a value, which ends
with the three phases of a reverse sweep. The context goes back to the pool with the last pullback.
"""

from enum import IntEnum

from letrec.native import cpython
from letrec.native.assembly import I64, PTR, VOID, Code, Value, local
from letrec.native.python.kept import KeptHeap, NativeTape
from letrec.native.python.routines import context as c
from letrec.native.python.routines import crossing
from letrec.native.python.routines.errors import propagate_if
from letrec.native.runtime import heap
from letrec.native.runtime import structures as s
from letrec.native.runtime.structures import shared


class State(IntEnum):
    RUNNING = 0
    IDLE = 1
    BROKEN = 2
    """A sweep has failed half way."""


def _blank(f: Code, cls: type) -> Value:
    return cpython.call_with_one(f, f.module.object(f, object.__new__), f.module.object(f, cls))


@shared(PTR, PTR)
def write_reader(f: Code, reader: Value) -> None:
    """A callback gets None, since the heap is in use."""
    with f.when(f.context[c.HELD_BY_RUN].eq(0) | f.context[c.READER].ne(0)):
        f.ret(f.module.object(f, None))
    with f.when(f.context[c.KEPT_HEAP].eq(0)):
        f.context[c.READERS] = heap.new_object(f, s.LIST_SIZE, s.header(s.Kind.LIST, 1), True)
        f.context[c.KEPT_HEAP] = made = _blank(f, KeptHeap)
        propagate_if(f, made.eq(0))
    heap.retain(f, reader)
    heap.append(f, f.context[c.READERS], 8)[s.POINTER] = reader
    tape = crossing.hold(f, _blank(f, NativeTape))
    address = crossing.hold(f, cpython.new_int(f, reader.convert("ptrtoint", I64)))
    crossing.assign(f, tape, f.module.name(f, "reader"), address)
    crossing.assign(f, tape, f.module.name(f, "heap"), f.context[c.KEPT_HEAP])
    f.ret(tape)


@local(VOID, PTR)
def hand_over_heap(f: Code, destructor: Value) -> None:
    """Python's collector must see what the heap holds, since that may hold the pullback."""
    held, items = crossing.hold(f, cpython.new_list(f, 0)), f.context + c.HELD.offset
    with f.range(0, f.context[c.HELD_BY_RUN] - 1) as index:
        item = heap.item_address(items, index, 8)[s.POINTER]
        propagate_if(f, cpython.append_item(f, held, item).ne(0))
    propagate_if(f, cpython.append_item(f, held, f.context[c.PROGRAM]).ne(0))
    crossing.assign(f, f.context[c.KEPT_HEAP], f.module.name(f, "held"), held)
    capsule = crossing.hold(f, cpython.new_capsule(f, f.context, 0, destructor))
    crossing.assign(f, f.context[c.KEPT_HEAP], f.module.name(f, "context"), capsule)
