"""The heap of one call: blocks, counted objects, and the storage of lists and tapes.

A small block comes from the free list of its size, or else from the current chunk. Chunks and
other big blocks are `large`'s.
"""

from contextlib import AbstractContextManager, nullcontext

from letrec.native import libc
from letrec.native.assembly import (
    F64,
    I1,
    I64,
    PTR,
    VOID,
    Code,
    Field,
    Operand,
    Value,
    Variable,
    local,
    vector,
)
from letrec.native.runtime import structures as s
from letrec.native.runtime.failure import out_of_memory
from letrec.native.runtime.large import ABSURD, LARGEST_SPARE, free_large, new_large
from letrec.native.runtime.structures import shared
from letrec.settings import Allocator

_CHUNK = 256 << 10
_RUN = 1 << 10
_ZEROED_INLINE = 128
LOOKAHEAD = 512
"""How far ahead to fetch when walking down through memory, which processors foresee badly."""


@shared(PTR, I64, attributes="noinline", is_detour=True)
def carve(f: Code, size: Value) -> None:
    """A small block that its free list lacked. A run of those that follow it goes on that list."""
    with f.when(f.context[s.ALLOCATOR].ne(Allocator.POOLS)):
        f.ret(new_large(f, size, False))
    with f.when(f.context[s.CHUNK_END] - f.context[s.CHUNK_TOP] < size):
        chunk = new_large(f, _CHUNK, False)
        f.context[s.LARGE_BYTES] -= _CHUNK
        f.context[s.CHUNK_BYTES] += _CHUNK
        f.context[s.CHUNK_TOP] = chunk
        f.context[s.CHUNK_END] = chunk + _CHUNK
    block = f.context[s.CHUNK_TOP]
    room = (f.context[s.CHUNK_END] - block).intrinsic("smin", _RUN)
    base, first = _free_list(f, size)
    link, top = f.variable(PTR, base + first.offset), f.variable(PTR, block + size)
    with f.loop() as done:
        f.leave_if(top.value - block + size > room, done)
        link.value[s.LINK] = top.value
        link.value, top.value = top.value, top.value + size
    link.value[s.LINK] = 0
    f.context[s.CHUNK_TOP] = top.value
    f.ret(block)


def _free_list(f: Code, size: Value) -> tuple[Value, Field]:
    return f.context + (size >> 1), s.FREE_LISTS


def _new_small(f: Code, size: Value) -> Value:
    """`size` is a multiple of 16."""
    base, first = _free_list(f, size)
    block, found = base[first], f.label([PTR])
    with f.when(block.eq(0)):
        f.jump(found, [carve(f, size)])
    base[first] = block[s.LINK]
    f.jump(found, [block])
    return f.place(found)[0]


@shared(PTR, I64, I1)
def new_block(f: Code, size: Value, zeroed: Value) -> None:
    """Memory of any size, header included, that is no object: `free_block` takes it back."""
    with f.when(size.compare("ugt", s.SMALL)):
        block = new_large(f, size, zeroed)
        block[s.HEADER] = 0
        f.ret(block)
    size = (size + 15) & -16
    block = _new_small(f, size)
    with f.when(zeroed):
        libc.memset(f, block, 0, size)
    block[s.HEADER] = size
    f.ret(block)


def _block_size(block: Value) -> Value:
    return block[s.BLOCK_SIZE].convert("zext", I64)


def is_pooled(block: Value) -> Value:
    return (_block_size(block) - 1).compare("ult", block.code.context[s.POOLED_SIZES])


@shared(VOID, PTR, attributes="alwaysinline")
def free_block(f: Code, block: Value) -> None:
    with f.when(~is_pooled(block)):
        free_large(f, block)
        f.ret()
    base, first = _free_list(f, _block_size(block))
    block[s.LINK] = base[first]
    base[first] = block


def one(f: Code) -> Value:
    """The count of an object with one reference."""
    return f.value(I64, 1) if f.module.has_one_thread else f.context[s.ONE]


def if_counted(count: Value, least: Value) -> AbstractContextManager[None]:
    """Leaves alone what is older than a shared loop, since the caller keeps that alive."""
    f = count.code
    return nullcontext() if f.module.has_one_thread else f.when(count.compare("uge", least))


def _count_new(f: Code, block: Value) -> Value:
    block[s.COUNT] = one(f)
    f.context[s.LIVE] += 1
    return block


@shared(PTR, I64, I64, I1)
def new_object(f: Code, size: Value, header: Value, zeroed: Value) -> None:
    block = new_block(f, size, zeroed)
    block[s.HEADER] |= header
    f.ret(_count_new(f, block))


@local(PTR, I64, I64)
def new_small_object(f: Code, size: Value, header: Value) -> None:
    block = _new_small(f, size)
    block[s.HEADER] = header | size
    f.do(f"call void @llvm.assume({block.ne(0)})")
    f.ret(_count_new(f, block))


@local(PTR, I64, I64)
def new_object_inline(f: Code, size: Value, header: Value) -> None:
    with f.when(size > s.SMALL):
        f.ret(new_object(f, size, header, False))
    f.ret(new_small_object(f, (size + 15) & -16, header))


def allocate(f: Code, size: int, header: int) -> Value:
    """An object of a size known now, with a count of one and its fields unset."""
    if size > s.SMALL:
        return new_object(f, size, header, False)
    return new_small_object(f, (size + 15) & -16, header)


@shared(PTR, I64, I64, I1)
def new_buffer(f: Code, count: Value, item_size: Value, zeroed: Value) -> None:
    with f.when(count.compare("uge", ABSURD)):
        out_of_memory(f)
    size = count * item_size + s.ELEMENTS
    with f.when(f.context[s.LENDS_ARRAYS]):  # only a block of its own can go to NumPy uncopied
        buffer = new_large(f, size, zeroed)
        buffer[s.HEADER], buffer[s.HOST_ARRAY], buffer[s.BUFFER_END] = s.BUFFER_HEADER, 0, size
        f.ret(_count_new(f, buffer))
    with f.when((size > s.SMALL) | zeroed & (size > _ZEROED_INLINE)):
        buffer = new_object(f, size, s.BUFFER_HEADER, zeroed)
        buffer[s.HOST_ARRAY], buffer[s.BUFFER_END] = 0, size
        f.ret(buffer)
    buffer = new_small_object(f, (size + 15) & -16, s.BUFFER_HEADER)
    buffer[s.HOST_ARRAY], buffer[s.BUFFER_END] = 0, size
    with f.when(zeroed), f.range(s.ELEMENTS, size, 16) as offset:
        (buffer + offset)[Field(0, vector(I64, 2))] = 0
    f.ret(buffer)


def _drop_references(start: Value, count: Value, dead: Variable) -> None:
    f, last = start.code, one(start.code)
    with f.range(0, count) as index:
        child = (start + index * 8)[s.POINTER]
        with f.when(child.ne(0)), f.either((held := child[s.COUNT]).eq(last)) as otherwise:
            child[s.LINK] = dead.value
            dead.value = child
            otherwise()
            with if_counted(held, last):
                child[s.COUNT] = held - 1


def tracking_index(block: Value) -> Value:
    """Where an object keeps its index in the cycle collector's list: after its references."""
    offset = block[s.REFERENCE_COUNT].convert("zext", I64) * 8 + s.PAYLOAD
    is_list = (block[s.KIND] & s.Kind.LIST).ne(0)
    return block + is_list.select(offset.like(s.LIST_SIZE), offset)


def list_at(block: Value, index: Value) -> None:
    """Put an object at a place in the cycle collector's list."""
    item_address(block.code.context + s.TRACKED.offset, index, 8)[s.POINTER] = block
    tracking_index(block)[s.INTEGER] = index


@local(PTR, PTR, PTR, attributes="noinline")
def dismantle(f: Code, block: Value, waiting: Value) -> None:
    """Empties any object. Gives `waiting` with the newly dead added."""
    dead, kind = Variable(waiting), block[s.KIND] & ~s.IS_TRACKED
    references = block[s.REFERENCE_COUNT].convert("zext", I64)
    with f.when((block[s.KIND] & s.IS_TRACKED).ne(0)):
        tracked = f.context + s.TRACKED.offset
        tracked[s.LENGTH] = last = tracked[s.LENGTH] - 1
        list_at(item_address(tracked, last, 8)[s.POINTER], tracking_index(block)[s.INTEGER])
    with f.when(kind.eq(s.Kind.RECORD)):
        _drop_references(block + s.PAYLOAD, references, dead)
        f.ret(dead.value)
    storage = block[s.STORAGE]
    with f.either(kind.eq(s.Kind.LIST)) as otherwise:
        with f.range(0, references.ne(0).select(block[s.LENGTH], 0)) as index:
            _drop_references(item_address(block, index, block[s.ITEM_SIZE]), references, dead)
        otherwise()
        top, end = block[s.REFERENCE_TOP], block[s.TAPE_END]
        _drop_references(top, (end - top) >> 3, dead)
        with f.when(end - storage <= LARGEST_SPARE):
            f.context[s.SPARE_TAPE_SIZE] = f.context[s.SPARE_TAPE_SIZE].intrinsic(
                "smax", end - storage
            )
    with f.when(storage.ne(0)):
        free_block(f, storage)
    f.ret(dead.value)


def _destroy_alike(record: Value, dead: Variable, freed: Variable) -> None:
    """Frees a small record, and the next of the dead for as long as they have its header."""
    f, header = record.code, record[s.HEADER]
    references = record[s.REFERENCE_COUNT].convert("zext", I64)
    base, first = _free_list(f, _block_size(record))
    current, free = Variable(record), Variable(base[first])
    with f.loop() as done:
        block = current.value
        (block + -LOOKAHEAD).prefetch()  # its parts were made before it, and so mostly lie below
        _drop_references(block + s.PAYLOAD, references, dead)
        block[s.LINK], free.value = free.value, block
        freed.value += 1
        f.leave_if(dead.value.eq(0), done)
        f.leave_if(dead.value[s.HEADER].ne(header), done)
        current.value, dead.value = dead.value, dead.value[s.LINK]
    base[first] = free.value


@shared(VOID, PTR, PTR, attributes="noinline")
def destroy_all(f: Code, first: Value, others: Value) -> None:
    """The dead wait on a list threaded through their counts, so depth costs no stack."""
    current, dead, freed = Variable(first), Variable(others), f.variable(I64)
    with f.loop() as done:
        block = current.value
        with f.either(block[s.KIND].eq(s.Kind.RECORD) & is_pooled(block)) as otherwise:
            _destroy_alike(block, dead, freed)
            otherwise()
            dead.value = dismantle(f, block, dead.value)
            free_block(f, block)
            freed.value += 1
        f.leave_if(dead.value.eq(0), done)
        current.value, dead.value = dead.value, dead.value[s.LINK]
    f.context[s.LIVE] -= freed.value


@shared(VOID, PTR, attributes="noinline")
def destroy(f: Code, block: Value) -> None:
    """Frees an object whose count has reached zero, and all that only it kept alive."""
    with f.when(block[s.HEADER].compare("uge", s.header(s.Kind.LIST))):
        destroy_all(f, block, 0)
        f.ret()
    f.context[s.LIVE] -= 1
    free_block(f, block)


@shared(VOID, PTR, attributes="cold", is_detour=True)
def free_unpooled(f: Code, block: Value) -> None:
    free_large(f, block)


def free_emptied(f: Code, block: Value, size: int) -> None:
    """Free a small record, of a size known now, that no longer owns anything."""
    f.context[s.LIVE] -= 1
    with f.either(f.context[s.POOLED_SIZES].ne(0)) as otherwise:
        base, first = _free_list(f, f.value(I64, (size + 15) & -16))
        block[s.LINK] = base[first]
        base[first] = block
        otherwise()
        free_unpooled(f, block)


@local(VOID, PTR)
def retain(f: Code, block: Value) -> None:
    with f.when(block.ne(0)), if_counted(count := block[s.COUNT], one(f)):
        block[s.COUNT] = count + 1


@local(VOID, PTR)
def release(f: Code, block: Value) -> None:
    with f.when(block.ne(0)), if_counted(count := block[s.COUNT], last := one(f)):
        block[s.COUNT] = count - 1
        with f.when(count.eq(last)):
            destroy(f, block)


@shared(VOID, PTR, I64, I64, attributes="noinline")
def grow_list(f: Code, items: Value, item_size: Value, capacity: Value) -> None:
    storage, old = new_block(f, capacity * item_size + s.PAYLOAD, False), items[s.STORAGE]
    with f.when(old.ne(0)):
        libc.memcpy(f, storage + s.PAYLOAD, old + s.PAYLOAD, items[s.LENGTH] * item_size)
        free_block(f, old)
    items[s.STORAGE] = storage
    items[s.CAPACITY] = capacity
    items[s.ITEM_SIZE] = item_size


@shared(VOID, I64, I64)
def expect_items(f: Code, count: Value, times: Value) -> None:
    """Asks for the memory of a very long list, only to fail early if there is none."""
    size = count.convert("sitofp", F64) * times.convert("sitofp", F64) * 8
    with f.when(size > LARGEST_SPARE):
        free_large(f, new_large(f, size.intrinsic("minnum", ABSURD).convert("fptosi", I64), False))


def item_address(items: Value, index: Value, item_size: Operand) -> Value:
    return items[s.STORAGE] + s.PAYLOAD + index * item_size


@local(PTR, PTR, I64)
def append(f: Code, items: Value, item_size: Value) -> None:
    """Makes a list one item longer, and gives the address of that item."""
    length = items[s.LENGTH]
    with f.when(length.eq(items[s.CAPACITY])):
        grow_list(f, items, item_size, length * 2 + 4)
    items[s.LENGTH] = length + 1
    f.ret(item_address(items, length, item_size))


@shared(VOID, PTR, I64, attributes="cold noinline")
def grow_tape(f: Code, tape: Value, needed: Value) -> None:
    old = tape[s.STORAGE]
    plain = old.ne(0).select(tape[s.PLAIN_TOP] - old - s.PAYLOAD, 0)
    references = tape[s.TAPE_END] - tape[s.REFERENCE_TOP]
    size = f.variable(I64, (tape[s.TAPE_END] - old + needed) * 2 + 512)
    # A long tape moves straight into the block of the last one, whose pages are still warm.
    with f.when((size.value > s.SMALL) & (size.value <= f.context[s.SPARE_TAPE_SIZE])):
        size.value = f.context[s.SPARE_TAPE_SIZE]
        f.context[s.SPARE_TAPE_SIZE] = 0
    storage = new_block(f, size.value, False)
    end = storage + size.value
    with f.when(old.ne(0)):
        libc.memcpy(f, storage + s.PAYLOAD, old + s.PAYLOAD, plain)
        libc.memcpy(f, end + -references, tape[s.REFERENCE_TOP], references)
        free_block(f, old)
    tape[s.STORAGE] = storage
    tape[s.PLAIN_TOP] = storage + s.PAYLOAD + plain
    tape[s.REFERENCE_TOP] = end + -references
    tape[s.TAPE_END] = end
