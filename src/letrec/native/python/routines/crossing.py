"""What the boundary needs whatever the types: held references, the work queue and the memo.

Every Python object that a conversion makes or relies on is *held*, until the call ends or a call
out to Python has returned. So generated code deals in borrowed references only, and may fail at any
point without leaking one. What must outlast a call out is *tied* to a native object instead.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType, MethodType

from letrec.host.atomic import MOST_OPERANDS
from letrec.host.entry import Mismatch
from letrec.host.standins import finish_writes, queue_write
from letrec.native import cpython, libc
from letrec.native.assembly import I1, I8, I32, I64, PTR, VOID, Code, Field, Operand, Value, local
from letrec.native.python.routines import context as c
from letrec.native.python.routines import images, signals
from letrec.native.python.routines.errors import fail, propagate_if
from letrec.native.runtime import cycles, heap
from letrec.native.runtime import structures as s
from letrec.native.runtime.failure import escape
from letrec.native.runtime.structures import shared

# An entry of the memo or of one of the context's lists. Its routine takes the other two.
PYTHON, NATIVE, ROUTINE = Field(0, PTR), Field(8, PTR), Field(16, PTR)
ENTRY = 24
_UNTIE_AFTER = 1 << 16
"""Bytes tied between two searches for what is no longer used, on top of the cost of a search."""
_TIE_COST = 64


def set_entry(entry: Value, python: Value, native: Value, routine: Operand) -> None:
    entry[PYTHON], entry[NATIVE], entry[ROUTINE] = python, native, routine


def add_entry(f: Code, entries: Field, python: Value, native: Value, routine: Operand) -> None:
    set_entry(heap.append(f, f.context + entries.offset, ENTRY), python, native, routine)


@contextmanager
def each_entry(f: Code, entries: Field) -> Iterator[Value]:
    items = f.context + entries.offset
    with f.range(0, items[s.LENGTH]) as index:
        yield heap.item_address(items, index, ENTRY)


def clear(f: Code, entries: Field) -> None:
    (f.context + entries.offset)[s.LENGTH] = 0


def _run_entry(f: Code, entry: Value) -> None:
    f.call(VOID, entry[ROUTINE].text, [f.context, entry[PYTHON], entry[NATIVE]])


@shared(PTR, PTR, attributes="noinline")
def hold(f: Code, new: Value) -> None:
    """Takes over the new reference that a C API call gave, or passes on its failure."""
    propagate_if(f, new.eq(0))
    heap.append(f, f.context + c.HELD.offset, 8)[s.POINTER] = new
    f.ret(new)


def call(f: Code, function: object, *args: Value) -> Value:
    """What a Python function returns, held."""
    if isinstance(function, FunctionType | MethodType):
        f.context[c.IS_MIXED] = True
    callee = function if isinstance(function, Value) else f.module.object(f, function)
    return hold(f, cpython.call_with(f, callee, f.spill(args), len(args), 0))


@shared(VOID, PTR, attributes="alwaysinline")
def keep(f: Code, borrowed: Value) -> None:
    heap.append(f, f.context + c.HELD.offset, 8)[s.POINTER] = borrowed
    cpython.incref(f, borrowed)


def drop_held(f: Code, kept: Operand = 0) -> None:
    held = f.context + c.HELD.offset
    with f.range(kept, held[s.LENGTH]) as index:
        cpython.decref(f, heap.item_address(held, index, 8)[s.POINTER])
    held[s.LENGTH] = kept


@shared(VOID, PTR, PTR, I64)
def tie(f: Code, python: Value, owner: Value, size: Value) -> None:
    """Keeps a Python object, of about `size` bytes, for as long as a native one lives."""
    add_entry(f, c.TIED, python, owner, 0)
    cpython.incref(f, python)
    owner[s.COUNT] += 1
    f.context[c.UNTIE_CREDIT] -= size + _TIE_COST


@shared(PTR, PTR, I64)
def new_owner(f: Code, python: Value, size: Value) -> None:
    """A native object whose only job is to keep a Python one."""
    tie(f, python, owner := heap.allocate(f, s.PAYLOAD, s.header()), size)
    f.ret(owner)


@shared(VOID)
def untie_unused(f: Code) -> None:
    """Lets go of the objects whose owners nothing else refers to."""
    tied, left = f.context + c.TIED.offset, f.variable(I64)
    with each_entry(f, c.TIED) as entry:
        python, owner = entry[PYTHON], entry[NATIVE]
        with f.either(owner[s.COUNT].eq(1)) as otherwise:
            # A large owner is a buffer that has been handed over, and is Python's to free.
            with f.either(owner[s.BLOCK_SIZE].eq(0)) as if_ours:
                f.context[s.LIVE] -= 1
                if_ours()
                heap.destroy(f, owner)
            cpython.decref(f, python)
            otherwise()
            set_entry(heap.item_address(tied, left.value, ENTRY), python, owner, 0)
            left.value += 1
    tied[s.LENGTH] = left.value
    f.context[c.UNTIE_CREDIT] = left.value * _TIE_COST + _UNTIE_AFTER


@shared(VOID, I64)
def end_visit(f: Code, kept: Value) -> None:
    """Drops what a call out to Python has held, and now and then what earlier ones have tied."""
    drop_held(f, kept)
    with f.when(f.context[c.UNTIE_CREDIT] < 0):
        untie_unused(f)


def untie_all(f: Code) -> None:
    with each_entry(f, c.TIED) as entry:
        cpython.decref(f, entry[PYTHON])
    clear(f, c.TIED)


def forget_all(f: Code) -> None:
    """Drop what the call has held, and the memo of that."""
    drop_held(f)
    with f.when(f.context[c.MEMO].ne(0)):
        heap.free_block(f, f.context[c.MEMO])
        f.context[c.MEMO] = f.context[c.MEMO_COUNT] = f.context[c.MEMO_MASK] = 0


@shared(VOID, PTR, PTR, PTR, attributes="alwaysinline")
def enqueue(f: Code, python: Value, native: Value, fill: Value) -> None:
    add_entry(f, c.QUEUE, python, native, fill)


def drain_to(f: Code, left: Operand) -> None:
    queue = f.context + c.QUEUE.offset
    with f.loop() as done:
        f.leave_if(queue[s.LENGTH].eq(left), done)
        queue[s.LENGTH] -= 1
        _run_entry(f, heap.item_address(queue, queue[s.LENGTH], ENTRY))


@shared(VOID, attributes="noinline")
def drain(f: Code) -> None:
    """Fills in the queued objects, and those that this queues in turn."""
    drain_to(f, 0)


@shared(PTR, PTR, PTR, I64, attributes="noinline")
def call_patiently(f: Code, function: Value, args: Value, count: Value) -> None:
    """What a Python function gives, held. It is started again if a signal handler stops it."""
    with f.loop():
        with f.when((found := cpython.call_with(f, function, args, count, 0)).ne(0)):
            f.ret(hold(f, found))
        with f.when(~signals.postpone(f)):
            escape(f)
    f.end("unreachable")


@shared(PTR, PTR, PTR, I64, attributes="noinline")
def run_steps(f: Code, steps: Value, args: Value, count: Value) -> None:
    """What some `atomic.Steps` give, held."""
    constants, code = (steps[cpython.tuple_item(index)] for index in range(2))
    held, start = f.context + c.HELD.offset, (f.context + c.HELD.offset)[s.LENGTH]
    for items, length in (
        (constants + cpython.tuple_item(0).offset, constants[cpython.SIZE]),
        (args, count),
    ):
        with f.range(0, length) as index:
            keep(f, (items + index * 8)[s.POINTER])

    def byte(at: Value) -> Value:
        return (code + at)[Field(cpython.BYTES_CONTENT_OFFSET, I8)].convert("zext", I64)

    operands = f.reserve(f"[{MOST_OPERANDS} x ptr]")
    at, outcome = f.variable(I64), f.variable(PTR)
    with f.loop() as done:
        with f.range(0, size := byte(at.value)) as index:
            place = heap.item_address(held, start + byte(at.value + index + 1), 8)
            (operands + index * 8)[s.POINTER] = place[s.POINTER]
        found = cpython.call_with(f, operands[s.POINTER], operands + 8, size - 1, 0)
        outcome.value, at.value = hold(f, found), at.value + size + 1
        f.leave_if(at.value.eq(code[cpython.SIZE]), done)
    cpython.incref(f, outcome.value)
    drop_held(f, start)
    f.ret(hold(f, outcome.value))


@shared(VOID, PTR, PTR, PTR)
def write_later(f: Code, stand_in: Value, target: Value, steps: Value) -> None:
    """Has `complete` write a stand-in to its target: only complete objects can be hashed.

    A frozenset has no `steps`, since Python code has to find the order in which to fill those.
    """
    add_entry(f, c.STAND_INS, stand_in, target, steps)


@shared(VOID)
def complete(f: Code) -> None:
    """Finishes all the Python objects that have been begun."""
    drain_to(f, 0)
    has_frozen = f.variable(I1, False)
    with each_entry(f, c.STAND_INS) as entry, f.when(entry[ROUTINE].eq(0)):
        has_frozen.value = True
        call_patiently(f, f.module.object(f, queue_write), entry, 2)
    with f.when(has_frozen.value):
        hold(f, cpython.call_object(f, f.module.object(f, finish_writes), 0))
    with each_entry(f, c.STAND_INS) as entry, f.when(entry[ROUTINE].ne(0)):
        run_steps(f, entry[ROUTINE], entry, 2)
    clear(f, c.STAND_INS)


def abandon_unfinished(f: Code) -> None:
    clear(f, c.QUEUE)
    clear(f, c.STAND_INS)


def own(f: Code, native: Value) -> None:
    """Have the end of the call release an object."""
    heap.append(f, f.context + c.OWNED.offset, 8)[s.POINTER] = native


def disown_all(f: Code) -> None:
    owned = f.context + c.OWNED.offset
    with f.range(0, owned[s.LENGTH]) as index:
        heap.release(f, heap.item_address(owned, index, 8)[s.POINTER])
    owned[s.LENGTH] = 0


@local(PTR, PTR, attributes="noinline")
def memo_entry(f: Code, python: Value) -> None:
    """The entry of an object in the memo, or the empty one where it belongs."""
    scrambled = python.convert("ptrtoint", I64) * 0x2545F4914F6CDD1D
    index = f.variable(I64, scrambled >> 24)
    with f.loop():
        entry = f.context[c.MEMO] + s.PAYLOAD + (index.value & f.context[c.MEMO_MASK]) * ENTRY
        with f.when(entry[PYTHON].eq(python) | entry[PYTHON].eq(0)):
            f.ret(entry)
        index.value += 1
    f.end("unreachable")


def _make_room_in_memo(f: Code) -> None:
    old, mask = f.context[c.MEMO], f.context[c.MEMO_MASK]
    with f.when(f.context[c.MEMO_COUNT] * 2 >= mask):
        wider = mask * 4 | 15
        f.context[c.MEMO] = heap.new_block(f, (wider + 1) * ENTRY + s.PAYLOAD, True)
        f.context[c.MEMO_MASK] = wider
        with f.when(old.ne(0)):
            with f.range(0, mask + 1) as index:
                entry = old + s.PAYLOAD + index * ENTRY
                with f.when(entry[PYTHON].ne(0)):
                    libc.memcpy(f, memo_entry(f, entry[PYTHON]), entry, ENTRY)
            heap.free_block(f, old)


@shared(PTR, PTR, PTR, attributes="noinline")
def remember(f: Code, key: Value, fill: Value) -> None:
    """The entry of an object in the memo. Its `NATIVE` is null the first time."""
    _make_room_in_memo(f)
    entry = memo_entry(f, key)
    with f.when(entry[PYTHON].eq(0)):
        entry[PYTHON] = key
        f.context[c.MEMO_COUNT] += 1
    with f.when(entry[NATIVE].eq(0)):
        entry[ROUTINE] = fill
    with f.when(entry[ROUTINE].ne(fill)):
        fail(f, Mismatch, "one object is given at two types")
    f.ret(entry)


def forget(f: Code, python: Value, native: Value) -> None:
    with f.when(f.context[c.MEMO].ne(0)):
        entry = memo_entry(f, python)
        entry[NATIVE] = entry[NATIVE].eq(native).select(native.like(0), entry[NATIVE])


@shared(PTR, PTR, I1, PTR, I64, I64, I1)
def adopt(
    f: Code, python: Value, is_shared: Value, fill: Value, size: Value, header: Value, recurs: Value
) -> None:
    """The native object for a Python one. Its fields are unset until the queue gets to `fill`.

    If it `recurs`, it may be on a cycle that the collector does not know.
    """
    entry, native = f.variable(PTR), f.variable(PTR)
    with f.when(is_shared):
        entry.value = remember(f, python, fill)
        with f.when((known := entry.value[NATIVE]).ne(0)):
            f.context[c.MAY_CYCLE] |= recurs & f.context[c.IMAGE].eq(0)
            known[s.COUNT] += 1
            f.ret(known)
    keep(f, python)
    with f.either(f.context[c.IMAGE].eq(0)) as otherwise:
        native.value = heap.new_object_inline(f, size, header)
        with f.when((header & s.header(is_tracked=True)).ne(0)):
            cycles.track(f, native.value)
        otherwise()
        native.value = images.new_immortal(f, size, header & ~s.header(is_tracked=True))
    with f.when(is_shared):
        entry.value[NATIVE] = native.value
    enqueue(f, python, native.value, fill)
    f.ret(native.value)


@shared(VOID, PTR, I64, I64)
def size_list(f: Code, items: Value, item_size: Value, length: Value) -> None:
    """Gives an adopted list its length. The items are unset."""
    size = length * item_size + s.PAYLOAD
    with f.either(f.context[c.IMAGE].eq(0)) as otherwise:
        items[s.STORAGE] = heap.new_block(f, size, False)
        otherwise()
        items[s.STORAGE] = images.new_immortal(f, size, 0)
    items[s.LENGTH], items[s.CAPACITY], items[s.ITEM_SIZE] = length, length, item_size


@shared(PTR, PTR, I64)
def list_item(f: Code, python: Value, index: Value) -> None:
    """Reading one item may run Python code, and so let the list change."""
    with f.when(index >= python[cpython.SIZE]):
        fail(f, Mismatch, "a list has changed")
    f.ret((python[cpython.LIST_ITEMS] + index * 8)[s.POINTER])


@shared(PTR, PTR, PTR)
def dict_item(f: Code, python: Value, key: Value) -> None:
    found = cpython.borrow_item(f, python, key)
    with f.when(found.eq(0)):
        fail(f, Mismatch, "a dict has changed")
    f.ret(found)


@shared(PTR, PTR, PTR)
def attribute(f: Code, python: Value, name: Value) -> None:
    """An attribute, or null if it is missing."""
    _return_attribute(f, cpython.get_attribute(f, python, name))


@shared(PTR, PTR, PTR)
def stored_attribute(f: Code, python: Value, name: Value) -> None:
    """The same, without asking `__getattr__`."""
    _return_attribute(f, cpython.get_stored_attribute(f, python, name))


def _return_attribute(f: Code, found: Value) -> None:
    with f.when(found.eq(0)):
        propagate_if(f, cpython.error_matches(f, f.module.object(f, AttributeError)).eq(0))
        cpython.clear_error(f)
        f.ret(found)
    f.ret(hold(f, found))


@shared(VOID, PTR, PTR, PTR)
def assign(f: Code, python: Value, name: Value, value: Value) -> None:
    """Sets an item of a dict or an attribute of anything else. A null value unsets it."""
    status = f.variable(I32)
    with f.either(python[cpython.CLASS].eq(f.module.object(f, dict))) as otherwise:
        with f.either(value.eq(0)) as if_bound:
            status.value = cpython.delete_item(f, python, name)
            if_bound()
            status.value = cpython.set_item(f, python, name, value)
        otherwise()
        status.value = cpython.set_attribute(f, python, name, value)
    with f.when(status.value.ne(0)):
        absent = f.module.object(f, (AttributeError, KeyError))
        propagate_if(f, value.ne(0) | cpython.error_matches(f, absent).eq(0))
        cpython.clear_error(f)


@shared(I1, PTR, PTR)
def is_dict_of(f: Code, python: Value, keys: Value) -> None:
    """Whether this is a dict with exactly the keys of a tuple, in order."""
    with f.block() as no:
        f.leave_if(python[cpython.CLASS].ne(f.module.object(f, dict)), no)
        f.leave_if(cpython.dict_size(f, python).ne(keys[cpython.SIZE]), no)
        position, slot = f.spill([f.value(I64, 0)]), f.reserve(PTR)
        with f.range(0, keys[cpython.SIZE]) as index:
            cpython.dict_next(f, python, position, slot, 0)
            key, wanted = slot[s.POINTER], (keys + index * 8)[cpython.tuple_item(0)]
            with f.when(key.ne(wanted)):
                f.leave_if(key[cpython.CLASS].ne(f.module.object(f, str)), no)
                f.leave_if(cpython.compare_strings(f, key, wanted).ne(0), no)
        f.ret(f.value(I1, True))
    f.ret(f.value(I1, False))


@shared(I64, PTR)
def read_int(f: Code, python: Value) -> None:
    size, overflow = python[cpython.SIZE], f.reserve(I32)
    is_short, sign = (size + 1).compare("ult", 3), size
    if cpython.INTS_ARE_TAGGED:
        is_short, sign = size.compare("ult", 16), size.like(1) - (size & 3)
    with f.when(is_short):
        f.ret(sign * python[cpython.FIRST_DIGIT].convert("zext", I64))
    value = cpython.int_value(f, python, overflow)
    with f.when(overflow[Field(0, I32)].ne(0)):
        fail(f, OverflowError, "an int given to compiled code does not fit in 64 bits")
    f.ret(value)


@shared(PTR, PTR)
def read_string(f: Code, python: Value) -> None:
    cpython.incref(f, python)
    slot = f.spill([python])
    if cpython.STRINGS_ARE_INTERNED:
        cpython.intern(f, slot)
    else:
        cpython.hash_of(f, python)
    images.keep(f, hold(f, slot[s.POINTER]))
    f.ret(slot[s.POINTER])
