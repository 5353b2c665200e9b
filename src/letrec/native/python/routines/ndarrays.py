"""Arrays across the boundary. They come in without a copy, and large ones go out without one."""

import numpy as np

from letrec.host.reflection import ARRAYS
from letrec.native import cpython, libc
from letrec.native.assembly import I1, I8, I32, I64, PTR, VOID, Code, Field, Operand, Value
from letrec.native.python.routines import context as c
from letrec.native.python.routines import images
from letrec.native.python.routines.crossing import hold, keep, tie
from letrec.native.python.routines.errors import fail, propagate_if
from letrec.native.runtime import heap, large
from letrec.native.runtime import structures as s
from letrec.native.runtime.failure import out_of_memory
from letrec.native.runtime.structures import shared


@shared(I1, PTR, I8, I64, I32)
def is_array(f: Code, python: Value, kind: Value, item_size: Value, rank: Value) -> None:
    with f.when(f.all([python[cpython.CLASS].ne(f.module.object(f, cls)) for cls in ARRAYS])):
        f.ret(f.value(I1, False))
    dtype = python[cpython.ARRAY_DTYPE]
    tests = [
        python[cpython.ARRAY_RANK].eq(rank),
        dtype[cpython.DTYPE_KIND].eq(kind),
        dtype[cpython.DTYPE_SIZE].eq(item_size),
        dtype[cpython.DTYPE_ORDER].ne(ord(">")),
    ]
    f.ret(f.all(tests))


def _at(words: Value, index: Value) -> Value:
    return (words + index * 8)[s.INTEGER]


@shared(VOID, PTR, PTR, I1)
def read_array(f: Code, python: Value, words: Value, is_tied: Value) -> None:
    """Writes the words of an array that shares the memory of `python`."""
    keep(f, python)
    found = f.variable(PTR)
    with f.either(f.context[c.IMAGE].eq(0)) as otherwise:
        found.value = heap.allocate(f, s.ELEMENTS, s.header())
        otherwise()
        images.keep(f, python)
        found.value = images.new_immortal(f, s.ELEMENTS, s.header())
    owner, size = found.value, f.variable(I64, python[cpython.ARRAY_DTYPE][cpython.DTYPE_SIZE])
    owner[s.HOST_ARRAY], owner[s.DISPLACEMENT] = python, 0
    is_writable = (python[cpython.ARRAY_FLAGS] & cpython.WRITEABLE).ne(0)
    owner[s.FLAGS] = is_writable.select(f.value(I8, 0), s.READ_ONLY)
    words[s.POINTER], words[Field(8, PTR)] = owner, python[cpython.ARRAY_DATA]
    rank = python[cpython.ARRAY_RANK].convert("zext", I64)
    with f.range(0, rank) as axis:
        extent = _at(python[cpython.ARRAY_EXTENTS], axis)
        stride = extent.ne(1).select(_at(python[cpython.ARRAY_STRIDES], axis), 0)
        (words + axis * 8)[Field(16, I64)] = extent
        (words + (rank + axis) * 8)[Field(16, I64)] = stride
        size.value *= extent
    with f.when(is_tied):
        tie(f, python, owner, size.value)


@shared(VOID, PTR, context=False)
def free_capsule(f: Code, capsule: Value) -> None:
    libc.free(f, cpython.capsule_content(f, capsule, 0))


def _hand_over(f: Code, owner: Value) -> Value:
    """A capsule that owns the memory of a native buffer. A small one is copied out of its chunk."""
    size, memory = owner[s.BLOCK_SIZE].convert("zext", I64), f.variable(PTR)
    with f.either(size.eq(0)) as otherwise:
        large.disown(f, owner)
        memory.value = owner[large.ALLOCATION]
        owner[s.DISPLACEMENT] = 0
        otherwise()
        memory.value = libc.malloc(f, size)
        with f.when(memory.value.eq(0)):
            out_of_memory(f)
        libc.memcpy(f, memory.value, owner, size)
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
    known = owner[s.HOST_ARRAY]
    with f.when(known.ne(0)):
        _return_if_same(f, known, data + owner[s.DISPLACEMENT], dtype, flags, rank, shape)
    # An axis of extent one gets the stride that it has in a fresh array of NumPy's.
    natural, is_packed = f.variable(I64, dtype[cpython.DTYPE_SIZE]), f.variable(I1, True)
    with f.range(0, rank) as step:
        extent, place = _at(shape, rank - 1 - step), shape + (rank * 2 - 1 - step) * 8
        place[s.INTEGER] = extent.eq(1).select(natural.value, place[s.INTEGER])
        is_packed.value &= place[s.INTEGER].eq(natural.value)
        natural.value = place[s.INTEGER] * extent

    def new_array(strides: Operand, start: Operand, flags: Operand) -> Value:
        cls, layout = f.module.object(f, np.ndarray), (rank.convert("trunc", I32), shape, strides)
        cpython.incref(f, dtype)
        return hold(f, cpython.new_ndarray(f, cls, dtype, *layout, start, flags, 0))

    # The whole of a small buffer becomes an array that owns its memory, which is the cheapest kind.
    size = owner[s.BUFFER_END]
    is_whole = f.all([is_packed.value, data.eq(owner + s.ELEMENTS), flags.ne(0), known.eq(0)])
    with f.when(is_whole & owner[s.BLOCK_SIZE].ne(0) & size.eq(natural.value + s.ELEMENTS)):
        owner[s.HOST_ARRAY] = array = new_array(0, 0, 0)
        libc.memcpy(f, array[cpython.ARRAY_DATA], data, natural.value)
        owner[s.DISPLACEMENT] = array[cpython.ARRAY_DATA] - data
        tie(f, array, owner, size)
        f.ret(array)
    base = f.variable(PTR, known)
    with f.when(known.eq(0)):
        base.value = _hand_over(f, owner)
    array = new_array(shape + rank * 8, data + owner[s.DISPLACEMENT], flags)
    cpython.incref(f, base.value)
    propagate_if(f, cpython.set_base(f, array, base.value).ne(0))
    with f.when(known.eq(0)):
        owner[s.HOST_ARRAY] = array
        tie(f, array, owner, size)
    f.ret(array)
