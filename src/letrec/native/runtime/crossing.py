"""What the boundary needs whatever the types: held references, the work queue, the memo, arrays.

Every Python object that a call makes or relies on is held until the call ends. So generated code
deals in borrowed references only, and may fail at any point without leaking one.
"""

import numpy as np

from letrec.entry import Mismatch
from letrec.native import cpython
from letrec.native.assembly import I1, I8, I32, I64, PTR, VOID, Code, Field, Operand, Value, local
from letrec.native.runtime import heap
from letrec.native.runtime import structures as s
from letrec.native.runtime.failure import fail, out_of_memory, propagate_if
from letrec.native.runtime.structures import shared

# An entry of the queue, the memo or the written list. Its routine takes the other two.
_PYTHON, _NATIVE, _ROUTINE = Field(0, PTR), Field(8, PTR), Field(16, PTR)
_ENTRY = 24


def _set_entry(entry: Value, python: Value, native: Value, routine: Value) -> None:
    entry[_PYTHON], entry[_NATIVE], entry[_ROUTINE] = python, native, routine


def _run_entry(f: Code, entry: Value) -> None:
    f.call(VOID, entry[_ROUTINE].text, [f.context, entry[_PYTHON], entry[_NATIVE]])


@shared(PTR, PTR, attributes="noinline")
def hold(f: Code, new: Value) -> None:
    """Takes over the new reference that a C API call gave, or passes on its failure."""
    propagate_if(f, new.eq(0))
    heap.append(f, f.context + s.HELD.offset, 8)[s.POINTER] = new
    f.ret(new)


def _keep(f: Code, borrowed: Value) -> None:
    cpython.incref(f, borrowed)
    hold(f, borrowed)


def drop_held(f: Code, kept: Operand = 0) -> None:
    held = f.context + s.HELD.offset
    with f.range(kept, held[s.LENGTH]) as index:
        cpython.decref(f, heap.item_address(held, index, 8)[s.POINTER])
    held[s.LENGTH] = kept


@shared(VOID, PTR, PTR, PTR, attributes="noinline")
def enqueue(f: Code, python: Value, native: Value, fill: Value) -> None:
    _set_entry(heap.append(f, f.context + s.QUEUE.offset, _ENTRY), python, native, fill)


@shared(VOID, attributes="noinline")
def drain(f: Code) -> None:
    """Fills in the queued objects, and those that this queues in turn."""
    queue = f.context + s.QUEUE.offset
    with f.loop() as done:
        f.leave_if(queue[s.LENGTH].eq(0), done)
        queue[s.LENGTH] -= 1
        _run_entry(f, heap.item_address(queue, queue[s.LENGTH], _ENTRY))


@shared(VOID, PTR, PTR, PTR)
def watch(f: Code, python: Value, native: Value, update: Value) -> None:
    """Keeps an argument until the end of the call, when `update` runs if it was written."""
    native[s.COUNT] += 1
    _set_entry(heap.append(f, f.context + s.WRITTEN.offset, _ENTRY), python, native, update)


@local(VOID, PTR)
def write_back(f: Code, _: Value) -> None:
    written = f.context + s.WRITTEN.offset
    with f.range(0, written[s.LENGTH]) as index:
        entry = heap.item_address(written, index, _ENTRY)
        with f.when(entry[_NATIVE][s.FLAGS].ne(0)):
            _run_entry(f, entry)
        heap.release(f, entry[_NATIVE])


@local(PTR, PTR, attributes="noinline")
def memo_entry(f: Code, python: Value) -> None:
    """The entry of an object in the memo, or the empty one where it belongs."""
    scrambled = python.convert("ptrtoint", I64) * 0x2545F4914F6CDD1D
    index = f.variable(I64, scrambled >> 24)
    with f.loop():
        entry = f.context[s.MEMO] + s.PAYLOAD + (index.value & f.context[s.MEMO_MASK]) * _ENTRY
        with f.when(entry[_PYTHON].eq(python) | entry[_PYTHON].eq(0)):
            f.ret(entry)
        index.value += 1
    f.end("unreachable")


def _make_room_in_memo(f: Code) -> None:
    old, mask = f.context[s.MEMO], f.context[s.MEMO_MASK]
    with f.when(f.context[s.MEMO_COUNT] * 2 >= mask):
        wider = mask * 4 | 15
        f.context[s.MEMO] = heap.new_block(f, (wider + 1) * _ENTRY + s.PAYLOAD, True)
        f.context[s.MEMO_MASK] = wider
        with f.when(old.ne(0)):
            with f.range(0, mask + 1) as index:
                entry = old + s.PAYLOAD + index * _ENTRY
                with f.when(entry[_PYTHON].ne(0)):
                    cpython.memcpy(f, memo_entry(f, entry[_PYTHON]), entry, _ENTRY)
            heap.free_block(f, old)


@shared(PTR, PTR, I1, PTR, I64, I64, I1)
def adopt(
    f: Code, python: Value, is_shared: Value, fill: Value, size: Value, header: Value, recurs: Value
) -> None:
    """The native object for a Python one, zeroed until the queue gets to `fill`."""
    entry = f.variable(PTR)
    with f.when(is_shared):
        _make_room_in_memo(f)
        entry.value = known = memo_entry(f, python)
        with f.when(known[_PYTHON].ne(0)):
            with f.when(known[_ROUTINE].ne(fill)):
                fail(f, Mismatch, "one object is given at two types")
            f.context[s.MAY_CYCLE] |= recurs
            known[_NATIVE][s.COUNT] += 1
            f.ret(known[_NATIVE])
    _keep(f, python)
    native = heap.new_object(f, size, header, True)
    with f.when(is_shared):
        _set_entry(entry.value, python, native, fill)
        f.context[s.MEMO_COUNT] += 1
    enqueue(f, python, native, fill)
    f.ret(native)


@shared(PTR, PTR, PTR)
def attribute(f: Code, python: Value, name: Value) -> None:
    """An attribute, or null if it is missing."""
    found = cpython.get_attribute(f, python, name)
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
            key, wanted = (
                slot[s.POINTER],
                (keys + index * 8)[Field(cpython.TUPLE_ITEMS_OFFSET, PTR)],
            )
            with f.when(key.ne(wanted)):
                f.leave_if(key[cpython.CLASS].ne(f.module.object(f, str)), no)
                f.leave_if(cpython.compare_strings(f, key, wanted).ne(0), no)
        f.ret(f.value(I1, True))
    f.ret(f.value(I1, False))


@shared(I64, PTR)
def read_int(f: Code, python: Value) -> None:
    overflow = f.reserve(I32)
    value = cpython.int_value(f, python, overflow)
    with f.when(overflow[Field(0, I32)].ne(0)):
        fail(f, OverflowError, "an int given to compiled code does not fit in 64 bits")
    f.ret(value)


@shared(PTR, PTR)
def read_string(f: Code, python: Value) -> None:
    cpython.incref(f, python)
    slot = f.spill([python])
    cpython.intern(f, slot)
    f.ret(hold(f, slot[s.POINTER]))


@shared(I1, PTR, I8, I64, I32)
def is_array(f: Code, python: Value, kind: Value, item_size: Value, rank: Value) -> None:
    with f.when(python[cpython.CLASS].ne(f.module.object(f, np.ndarray))):
        f.ret(f.value(I1, False))
    dtype = python[cpython.ARRAY_DTYPE]
    tests = [
        python[cpython.ARRAY_RANK].eq(rank),
        (python[cpython.ARRAY_FLAGS] & cpython.ALIGNED).ne(0),
        dtype[cpython.DTYPE_KIND].eq(kind),
        dtype[cpython.DTYPE_SIZE].eq(item_size),
        dtype[cpython.DTYPE_ORDER].ne(ord(">")),
    ]
    f.ret(f.all(tests))


def _at(words: Value, index: Value) -> Value:
    return (words + index * 8)[s.INTEGER]


@shared(VOID, PTR, PTR)
def read_array(f: Code, python: Value, words: Value) -> None:
    """Writes the words of an array that shares the memory of `python`."""
    _keep(f, python)
    owner = heap.new_object(f, s.ELEMENTS, 0, True)
    owner[s.NDARRAY] = python
    is_writable = (python[cpython.ARRAY_FLAGS] & cpython.WRITEABLE).ne(0)
    owner[s.FLAGS] = is_writable.select(f.value(I8, 0), s.READ_ONLY)
    words[s.POINTER], words[Field(8, PTR)] = owner, python[cpython.ARRAY_DATA]
    rank = python[cpython.ARRAY_RANK].convert("zext", I64)
    with f.range(0, rank) as axis:
        extent = _at(python[cpython.ARRAY_EXTENTS], axis)
        stride = extent.ne(1).select(_at(python[cpython.ARRAY_STRIDES], axis), 0)
        (words + axis * 8)[Field(16, I64)] = extent
        (words + (rank + axis) * 8)[Field(16, I64)] = stride


@shared(VOID, PTR, context=False)
def free_capsule(f: Code, capsule: Value) -> None:
    cpython.free(f, cpython.capsule_content(f, capsule, 0))


def _hand_over(f: Code, owner: Value) -> Value:
    """A capsule that owns the memory of a native buffer. A small one is copied out of its chunk."""
    size, memory = owner[s.BLOCK_SIZE].convert("zext", I64), f.variable(PTR)
    with f.either(size.eq(0)) as otherwise:
        heap.disown(f, owner)
        owner[s.COUNT] += 1  # for the capsule, so that the block is never freed from here
        f.context[s.LIVE] -= 1
        memory.value = owner[heap.ALLOCATION]
        owner[s.DISPLACEMENT] = 0
        otherwise()
        memory.value = cpython.malloc(f, size)
        with f.when(memory.value.eq(0)):
            out_of_memory(f)
        cpython.memcpy(f, memory.value, owner, size)
        owner[s.DISPLACEMENT] = memory.value - owner
    return hold(f, cpython.new_capsule(f, memory.value, 0, free_capsule.pointer(f)))


def _return_if_same(
    f: Code, known: Value, data: Value, dtype: Value, flags: Value, rank: Value, shape: Value
) -> None:
    with f.block() as differs:
        f.leave_if((known[cpython.ARRAY_FLAGS] & cpython.WRITEABLE).ne(flags), differs)
        size = known[cpython.ARRAY_DTYPE][cpython.DTYPE_SIZE]
        f.leave_if(size.ne(dtype[cpython.DTYPE_SIZE]), differs)
        f.leave_if(known[cpython.ARRAY_DATA].ne(data), differs)
        f.leave_if(known[cpython.ARRAY_RANK].convert("zext", I64).ne(rank), differs)
        with f.range(0, rank) as axis:
            extent, stride = _at(shape, axis), _at(shape, rank + axis)
            f.leave_if(_at(known[cpython.ARRAY_EXTENTS], axis).ne(extent), differs)
            f.leave_if(extent.ne(1) & _at(known[cpython.ARRAY_STRIDES], axis).ne(stride), differs)
        f.ret(known)


@shared(PTR, PTR, PTR, I64)
def write_array(f: Code, words: Value, dtype: Value, rank: Value) -> None:
    """The ndarray for the array whose words these are. They are overwritten."""
    owner, data, shape = words[s.POINTER], words[Field(8, PTR)], words + 16
    with f.when(owner.eq(0)):
        fail(f, TypeError, "an absent array cannot leave compiled code")
    flags = owner[s.FLAGS].eq(s.READ_ONLY).select(f.value(I32, 0), cpython.WRITEABLE)
    owner = owner[s.REFERENCE_COUNT].eq(0).select(owner, owner[s.GUARDED])
    base = f.variable(PTR, owner[s.NDARRAY])
    with f.either(base.value.eq(0)) as otherwise:
        base.value = _hand_over(f, owner)
        otherwise()
        _return_if_same(f, base.value, data + owner[s.DISPLACEMENT], dtype, flags, rank, shape)
    # An axis of extent one gets the stride that it has in a fresh array of NumPy's.
    natural = f.variable(I64, dtype[cpython.DTYPE_SIZE])
    with f.range(0, rank) as step:
        extent, place = _at(shape, rank - 1 - step), shape + (rank * 2 - 1 - step) * 8
        place[s.INTEGER] = extent.eq(1).select(natural.value, place[s.INTEGER])
        natural.value = place[s.INTEGER] * extent
    cls, start = f.module.object(f, np.ndarray), data + owner[s.DISPLACEMENT]
    cpython.incref(f, dtype)
    layout = rank.convert("trunc", I32), shape, shape + rank * 8
    array = hold(f, cpython.new_ndarray(f, cls, dtype, *layout, start, flags, 0))
    cpython.incref(f, base.value)
    propagate_if(f, cpython.set_base(f, array, base.value).ne(0))
    with f.when(owner[s.NDARRAY].eq(0)):
        owner[s.NDARRAY] = array
    f.ret(array)
