"""Reading a tape more than once.

A reverse sweep pops its tapes, adds to shadows and undoes what was done to them. So the objects
that a kept tape leads to are saved before it, in a *backup*, and put back afterwards. A backup has
a reference to all that they held, so none is freed or overwritten meanwhile.

The elements of arrays are not saved: those that change are shadows, which start from zero. They are
flagged before a sweep, and if it has changed them, are cleared before the next.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from letrec.native import libc
from letrec.native.assembly import I1, I8, I64, PTR, VOID, Code, Field, Value, local
from letrec.native.runtime import heap, large
from letrec.native.runtime import structures as s
from letrec.native.runtime.structures import shared

_PART = "rereading"
_IMMORTAL = 1 << 61
"""A count from which an object belongs to no call, and is never written."""
_BYTE = Field(0, I8)
_BUFFERS, _SAVED = Field(s.PAYLOAD, PTR), s.PAYLOAD + 8
_LENGTH, _REFERENCES, _HEAD = Field(0, I64), Field(8, I64), 16
"""What comes ahead of the saved bytes of each object."""


def _has(block: Value, flag: int) -> Value:
    return (block[s.FLAGS] & flag).ne(0)


def _kind(block: Value) -> Value:
    return block[s.KIND] & ~s.IS_TRACKED


def _contents(block: Value) -> tuple[Value, Value]:
    """Where the bytes of an object are, and how many. A tape's stay where they are."""
    f = block.code
    start, size = f.variable(PTR, block + s.PAYLOAD), f.variable(I64)
    with f.when(_kind(block).eq(s.Kind.LIST)):
        start.value, size.value = block[s.STORAGE] + s.PAYLOAD, block[s.LENGTH] * block[s.ITEM_SIZE]
    with f.when(_kind(block).eq(s.Kind.RECORD)), f.either(_has(block, s.IS_BUFFER)) as otherwise:
        start.value, size.value = block + s.ELEMENTS, block[s.BUFFER_END] - s.ELEMENTS
        otherwise()
        size.value = block[s.BLOCK_SIZE].convert("zext", I64) - s.PAYLOAD
        with f.when(size.value < 0):
            size.value = block[large.BYTES] - s.PAYLOAD
    return start.value, size.value


@contextmanager
def _each_child(block: Value) -> Iterator[Value]:
    f = block.code
    first, rows, step = f.variable(PTR, block + s.PAYLOAD), f.variable(I64, 1), f.variable(I64)
    count = f.variable(I64, block[s.REFERENCE_COUNT].convert("zext", I64))
    with f.when(_kind(block).eq(s.Kind.LIST) & count.value.ne(0)):
        first.value = block[s.STORAGE] + s.PAYLOAD
        rows.value, step.value = block[s.LENGTH], block[s.ITEM_SIZE]
    with f.when(_kind(block).eq(s.Kind.TAPE)):
        first.value = block[s.REFERENCE_TOP]
        count.value = (block[s.TAPE_END] - first.value) >> 3
    with f.range(0, rows.value) as row, f.range(0, count.value) as column:
        child = (first.value + row * step.value + column * 8)[s.POINTER]
        with f.when(child.ne(0)):
            yield child


def _store(backup: Value) -> Value:
    return heap.item_address(backup, backup[s.LENGTH] - 1, 8)[s.POINTER]


@contextmanager
def _each_item(items: Value) -> Iterator[Value]:
    with items.code.range(0, items[s.LENGTH]) as index:
        yield heap.item_address(items, index, 8)[s.POINTER]


@contextmanager
def _each_object(backup: Value) -> Iterator[tuple[Value, Value]]:
    """With where its bytes are saved. The last item of a backup is the block for those."""
    f, count = backup.code, backup[s.LENGTH] - 1
    place = f.variable(PTR, _store(backup) + _SAVED)
    with f.range(0, count) as index:
        block = heap.item_address(backup, index, 8)[s.POINTER]
        yield block, place.value
        place.value += _room(block)


def _room(block: Value) -> Value:
    return (_contents(block)[1] + _HEAD + 7) & -8


@local(I1, PTR, attributes="noinline")
def is_zero(f: Code, buffer: Value) -> None:
    """It is if the first byte is, and each of the others equals the one before."""
    start, size = buffer + s.ELEMENTS, buffer[s.BUFFER_END] - s.ELEMENTS
    with f.when(size.ne(0)), f.when(start[_BYTE].eq(0)):
        f.ret(libc.memcmp(f, start, start + 1, size - 1).eq(0))
    f.ret(f.value(I1, False))


def _new_list(f: Code) -> Value:
    return heap.new_object(f, s.LIST_SIZE, s.header(s.Kind.LIST), True)


def _add(items: Value, block: Value) -> None:
    heap.append(items.code, items, 8)[s.POINTER] = block


@shared(PTR, PTR, I1, part=_PART)
def save_tape(f: Code, tape: Value, all_arrays: Value) -> None:
    backup, buffers, scanned = _new_list(f), _new_list(f), f.variable(I64)
    _add(backup, tape)
    with f.loop() as done:
        f.leave_if(scanned.value.eq(backup[s.LENGTH]), done)
        with _each_child(heap.item_address(backup, scanned.value, 8)[s.POINTER]) as child:
            child[s.COUNT] += 1
            with f.when(~_has(child, s.IS_SEEN) & (child[s.COUNT] < _IMMORTAL)):
                child[s.FLAGS] |= s.IS_SEEN
                _add(_has(child, s.IS_BUFFER).select(buffers, backup), child)
        scanned.value += 1
    with _each_item(buffers) as buffer:
        buffer[s.FLAGS] &= ~s.IS_SEEN
        # One that the host has seen is an argument or a result, which no sweep writes.
        with f.when(buffer[s.HOST_ARRAY].eq(0)), f.block() as done:
            with f.when(_has(buffer, s.IS_SHADOW)):
                libc.memset(f, buffer + s.ELEMENTS, 0, buffer[s.BUFFER_END] - s.ELEMENTS)
                f.jump(done)
            with f.when(is_zero(f, buffer)):
                buffer[s.FLAGS] |= s.IS_SHADOW
                f.jump(done)
            with f.when(all_arrays):
                _add(backup, buffer)
    size = f.variable(I64, _SAVED)
    with _each_item(backup) as block:
        size.value += _room(block)
    _add(backup, heap.new_block(f, size.value, False))
    _store(backup)[_BUFFERS] = buffers
    with _each_object(backup) as (block, saved):
        block[s.FLAGS] &= ~s.IS_SEEN
        libc.memcpy(f, saved + _HEAD, *_contents(block))
        with f.when(_kind(block).eq(s.Kind.LIST)):
            saved[_LENGTH] = block[s.LENGTH]
        with f.when(_kind(block).eq(s.Kind.TAPE)):
            is_used = block[s.STORAGE].ne(0)
            saved[_LENGTH] = is_used.select(block[s.PLAIN_TOP] - block[s.STORAGE] - s.PAYLOAD, 0)
            saved[_REFERENCES] = block[s.TAPE_END] - block[s.REFERENCE_TOP]
    f.ret(backup)


@shared(VOID, PTR, part=_PART)
def restore_tape(f: Code, backup: Value) -> None:
    """Each object gives up what it holds now, and takes over the references of the backup."""
    with _each_object(backup) as (block, saved):
        with _each_child(block) as child:
            heap.release(f, child)
        with f.when(_kind(block).eq(s.Kind.LIST)):
            block[s.LENGTH] = saved[_LENGTH]  # its storage never shrinks
        with f.when(_kind(block).eq(s.Kind.TAPE)), f.when(block[s.STORAGE].ne(0)):
            block[s.PLAIN_TOP] = block[s.STORAGE] + s.PAYLOAD + saved[_LENGTH]
            block[s.REFERENCE_TOP] = block[s.TAPE_END] + saved[_REFERENCES] * -1
        start, size = _contents(block)
        # Its place in the cycle collector's list changes as other objects die.
        with f.when(block[s.KIND].eq(s.Kind.RECORD | s.IS_TRACKED)):
            index = heap.tracking_index(block)
            (saved + _HEAD + (index - start))[s.INTEGER] = index[s.INTEGER]
        libc.memcpy(f, start, saved + _HEAD, size)
    # What is still zero need not be a shadow, and so may be written by others.
    buffers = _store(backup)[_BUFFERS]
    with _each_item(buffers) as x, f.when(_has(x, s.IS_SHADOW)), f.when(is_zero(f, x)):
        x[s.FLAGS] &= ~s.IS_SHADOW
    heap.release(f, buffers)
    heap.free_block(f, _store(backup))
