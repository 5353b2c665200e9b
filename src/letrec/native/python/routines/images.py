"""The memory of an image: the native form of a snapshot, which outlives the call that makes it.

An image is a Python list. Its first item is a capsule that frees the native objects, and the rest
are the arrays and strings that these point into. Their counts start so high that they never reach
zero, whatever updates are lost between threads.
"""

from letrec.native import cpython, libc
from letrec.native.assembly import I64, PTR, VOID, Code, Field, Value, Variable
from letrec.native.python.routines import context as c
from letrec.native.python.routines.errors import propagate_if
from letrec.native.runtime import structures as s
from letrec.native.runtime.failure import out_of_memory
from letrec.native.runtime.structures import shared

_IMMORTAL = 1 << 62
_NEXT, _SIZE = Field(0, PTR), Field(8, I64)
_FIRST_OBJECT = 16
_FIRST_CHUNK, _LARGEST_CHUNK = 512, 1 << 20


@shared(VOID, PTR, context=False, part="snapshots")
def free_image(f: Code, capsule: Value) -> None:
    chunk = Variable(cpython.capsule_content(f, capsule, 0))
    with f.loop() as done:
        f.leave_if(chunk.value.eq(0), done)
        following = chunk.value[_NEXT]
        libc.free(f, chunk.value)
        chunk.value = following


def _new_chunk(f: Code, size: Value) -> Value:
    chunk = libc.calloc(f, 1, size + _FIRST_OBJECT)
    with f.when(chunk.eq(0)):
        out_of_memory(f)
    chunk[_SIZE] = size
    f.context[c.IMAGE_CHUNK], f.context[c.IMAGE_USED] = chunk, 0
    return chunk


def begin(f: Code, image: Value, size: Value) -> Value:
    """Make an empty list the image that adopted objects go to. Gives its first, of `size` bytes."""
    chunk = _new_chunk(f, size + _FIRST_CHUNK)
    capsule = cpython.new_capsule(f, chunk, 0, free_image.pointer(f))
    propagate_if(f, capsule.eq(0))
    status = cpython.append_item(f, image, capsule)
    cpython.decref(f, capsule)
    propagate_if(f, status.ne(0))
    f.context[c.IMAGE] = image
    return new_immortal(f, size, s.header())


def first_object(image: Value) -> Value:
    capsule = image[cpython.LIST_ITEMS][s.POINTER]
    return cpython.capsule_content(image.code, capsule, 0) + _FIRST_OBJECT


def keep(f: Code, python: Value) -> None:
    """If an image is being made, have it keep a Python object alive."""
    with f.when(f.context[c.IMAGE].ne(0)):
        propagate_if(f, cpython.append_item(f, f.context[c.IMAGE], python).ne(0))


@shared(PTR, I64, I64, attributes="noinline")
def new_immortal(f: Code, size: Value, header: Value) -> None:
    last = f.context[c.IMAGE_CHUNK]
    with f.when(f.context[c.IMAGE_USED] + size > last[_SIZE]):
        doubled = (last[_SIZE] * 2).intrinsic("smin", _LARGEST_CHUNK)
        last[_NEXT] = _new_chunk(f, doubled.intrinsic("smax", size))
    block = f.context[c.IMAGE_CHUNK] + _FIRST_OBJECT + f.context[c.IMAGE_USED]
    f.context[c.IMAGE_USED] += size
    block[s.COUNT], block[s.HEADER] = _IMMORTAL, header
    f.ret(block)
