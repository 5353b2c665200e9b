"""The heap of one call: blocks, counted objects, and the storage of lists and tapes.

A small block comes from the free list of its size, or else from the current chunk. Chunks and
other large blocks come from `malloc` and are on one list, so that a call can drop them all. Freed
large blocks are kept as spares up to a budget, since fresh pages cost more than most kernels.
"""

from letrec.native import cpython
from letrec.native.assembly import (
    I1,
    I32,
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
from letrec.native.runtime.structures import shared

_CHUNK = 256 << 10
_LARGEST_SPARE = 16 << 20
_SPARE_BUDGET = 64 << 20
_ZEROED_INLINE = 128
ABSURD = 1 << 47
"""A size beyond the address space."""

# What precedes a large block. It starts a cache line, so that a buffer's elements start the next.
_PREFIX = 32
_NEXT, _BACK_LINK = Field(-32, PTR), Field(-24, PTR)
ALLOCATION = Field(-16, PTR)
_BYTES = Field(-8, I64)


def _size_class(size: Value) -> tuple[Value, Value]:
    """A large size rounded up to one of four steps per doubling, and the list of such spares."""
    f = size.code
    shift = size.like(61) - f.call(I64, "@llvm.ctlz", [size - 1, f.value(I1, False)])
    steps = ((size - 1) >> shift) + 1
    return steps << shift, f.context + s.SPARE_BLOCKS.offset + (shift * 4 + steps - 5) * 8


@local(VOID, attributes="noinline")
def drop_spares(f: Code) -> None:
    with f.range(0, 256) as index:
        spares = f.context + s.SPARE_BLOCKS.offset + index * 8
        with f.loop() as done:
            block = spares[s.POINTER]
            f.leave_if(block.eq(0), done)
            spares[s.POINTER] = block[_NEXT]
            cpython.free(f, block[ALLOCATION])
    f.context[s.SPARE_BYTES] = 0


@local(PTR, I64, I1, attributes="noinline")
def new_large(f: Code, size: Value, zeroed: Value) -> None:
    with f.when(size.compare("uge", ABSURD)):
        out_of_memory(f)
    rounded, spares = _size_class(size)
    found = f.variable(PTR, spares[s.POINTER])
    with f.either(found.value.ne(0)) as otherwise:
        spares[s.POINTER] = found.value[_NEXT]
        f.context[s.SPARE_BYTES] -= rounded
        with f.when(zeroed):
            cpython.memset(f, found.value, 0, size)
        otherwise()
        is_kept = size <= _LARGEST_SPARE
        # A miss among many spares means that they have the sizes of some earlier program.
        with f.when(is_kept & (f.context[s.SPARE_BYTES] > _SPARE_BUDGET - _LARGEST_SPARE)):
            drop_spares(f)
        capacity = is_kept.select(rounded, size)
        memory = f.variable(PTR)
        with f.either(zeroed) as otherwise:
            memory.value = cpython.calloc(f, 1, capacity + _PREFIX + 64)
            otherwise()
            memory.value = cpython.malloc(f, capacity + _PREFIX + 64)
        with f.when(memory.value.eq(0)):
            out_of_memory(f)
        found.value = memory.value + (-memory.value.convert("ptrtoint", I64) & 63) + _PREFIX
        found.value[ALLOCATION] = memory.value
        found.value[_BYTES] = capacity
    block, first = found.value, f.context[s.LARGE_BLOCKS]
    block[_NEXT] = first
    block[_BACK_LINK] = f.context + s.LARGE_BLOCKS.offset
    with f.when(first.ne(0)):
        first[_BACK_LINK] = block + _NEXT.offset
    f.context[s.LARGE_BLOCKS] = block
    f.ret(block)


def disown(f: Code, block: Value) -> None:
    """Take a large block off the call's list."""
    following, back_link = block[_NEXT], block[_BACK_LINK]
    back_link[s.POINTER] = following
    with f.when(following.ne(0)):
        following[_BACK_LINK] = back_link


@local(VOID, PTR, attributes="noinline")
def free_large(f: Code, block: Value) -> None:
    disown(f, block)
    size = block[_BYTES]
    total = f.context[s.SPARE_BYTES] + size
    with f.when((size > _LARGEST_SPARE) | (total > _SPARE_BUDGET)):
        cpython.free(f, block[ALLOCATION])
        f.ret()
    _, spares = _size_class(size)
    block[_NEXT] = spares[s.POINTER]
    spares[s.POINTER] = block
    f.context[s.SPARE_BYTES] = total


@shared(PTR, I64, attributes="noinline")
def carve(f: Code, size: Value) -> None:
    """A small block that no free list had."""
    with f.when(f.context[s.CHUNK_END] - f.context[s.CHUNK_TOP] < size):
        chunk = new_large(f, _CHUNK, False)
        f.context[s.CHUNK_TOP] = chunk
        f.context[s.CHUNK_END] = chunk + _CHUNK
    block = f.context[s.CHUNK_TOP]
    f.context[s.CHUNK_TOP] = block + size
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
        cpython.memset(f, block, 0, size)
    block[s.HEADER] = size
    f.ret(block)


@shared(VOID, PTR, attributes="alwaysinline")
def free_block(f: Code, block: Value) -> None:
    size = block[s.BLOCK_SIZE].convert("zext", I64)
    with f.when(size.eq(0)):
        free_large(f, block)
        f.ret()
    base, first = _free_list(f, size)
    block[s.LINK] = base[first]
    base[first] = block


def _count_new(f: Code, block: Value) -> Value:
    block[s.COUNT] = 1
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
    with f.when((size > s.SMALL) | zeroed & (size > _ZEROED_INLINE)):
        buffer = new_object(f, size, 0, zeroed)
        buffer[s.NDARRAY] = 0
        f.ret(buffer)
    buffer = new_small_object(f, (size + 15) & -16, 0)
    buffer[s.NDARRAY] = 0
    with f.when(zeroed), f.range(s.ELEMENTS, size, 16) as offset:
        (buffer + offset)[Field(0, vector(I64, 2))] = 0
    f.ret(buffer)


def _drop_references(start: Value, count: Value, dead: Variable) -> None:
    f = start.code
    with f.range(0, count) as index:
        child = (start + index * 8)[s.POINTER]
        with f.when(child.ne(0)):
            child[s.COUNT] = remaining = child[s.COUNT] - 1
            with f.when(remaining.eq(0)):
                child[s.LINK] = dead.value
                dead.value = child


@local(PTR, PTR, PTR, attributes="noinline")
def empty_container(f: Code, block: Value, waiting: Value) -> None:
    """Frees the storage of a list or a tape. Gives `waiting` with the newly dead added."""
    dead, storage = Variable(waiting), block[s.STORAGE]
    with f.either(block[s.KIND].eq(s.Kind.LIST)) as otherwise:
        references = block[s.REFERENCE_COUNT].convert("zext", I64)
        with f.range(0, references.ne(0).select(block[s.LENGTH], 0)) as index:
            _drop_references(item_address(block, index, block[s.ITEM_SIZE]), references, dead)
        otherwise()
        top, end = block[s.REFERENCE_TOP], block[s.TAPE_END]
        _drop_references(top, (end - top) >> 3, dead)
        with f.when(end - storage <= _LARGEST_SPARE):
            f.context[s.SPARE_TAPE_SIZE] = f.context[s.SPARE_TAPE_SIZE].intrinsic(
                "smax", end - storage
            )
    with f.when(storage.ne(0)):
        free_block(f, storage)
    f.ret(dead.value)


@local(VOID, PTR, attributes="noinline")
def destroy_all(f: Code, first: Value) -> None:
    """The dead wait on a list threaded through their counts, so depth costs no stack."""
    current, dead, freed = Variable(first), f.variable(PTR), f.variable(I64)
    with f.loop() as done:
        block = current.value
        with f.either(block[s.KIND].eq(s.Kind.RECORD)) as otherwise:
            _drop_references(block + s.PAYLOAD, block[s.REFERENCE_COUNT].convert("zext", I64), dead)
            otherwise()
            dead.value = empty_container(f, block, dead.value)
        free_block(f, block)
        freed.value += 1
        f.leave_if(dead.value.eq(0), done)
        current.value, dead.value = dead.value, dead.value[s.LINK]
    f.context[s.LIVE] -= freed.value


@shared(VOID, PTR, attributes="noinline")
def destroy(f: Code, block: Value) -> None:
    """Frees an object whose count has reached zero, and all that only it kept alive."""
    with f.when(block[s.HEADER].compare("uge", s.header(s.Kind.LIST))):
        destroy_all(f, block)
        f.ret()
    f.context[s.LIVE] -= 1
    free_block(f, block)


@local(VOID, PTR)
def retain(f: Code, block: Value) -> None:
    with f.when(block.ne(0)):
        block[s.COUNT] += 1


@local(VOID, PTR)
def release(f: Code, block: Value) -> None:
    with f.when(block.ne(0)):
        block[s.COUNT] = count = block[s.COUNT] - 1
        with f.when(count.eq(0)):
            destroy(f, block)


@shared(VOID, PTR, I64, I64, attributes="noinline")
def grow_list(f: Code, items: Value, item_size: Value, capacity: Value) -> None:
    storage, old = new_block(f, capacity * item_size + s.PAYLOAD, False), items[s.STORAGE]
    with f.when(old.ne(0)):
        cpython.memcpy(f, storage + s.PAYLOAD, old + s.PAYLOAD, items[s.LENGTH] * item_size)
        free_block(f, old)
    items[s.STORAGE] = storage
    items[s.CAPACITY] = capacity
    items[s.ITEM_SIZE] = item_size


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
        cpython.memcpy(f, storage + s.PAYLOAD, old + s.PAYLOAD, plain)
        cpython.memcpy(f, end + -references, tape[s.REFERENCE_TOP], references)
        free_block(f, old)
    tape[s.STORAGE] = storage
    tape[s.PLAIN_TOP] = storage + s.PAYLOAD + plain
    tape[s.REFERENCE_TOP] = end + -references
    tape[s.TAPE_END] = end


def reset(f: Code) -> None:
    """Drop every block of the call, live or not."""
    with f.loop() as done:
        block = f.context[s.LARGE_BLOCKS]
        f.leave_if(block.eq(0), done)
        free_large(f, block)
    cpython.memset(f, f.context, f.value(I32, 0), s.PER_CALL_SIZE)
