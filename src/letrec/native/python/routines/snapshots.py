"""Reading a `Snapshot` where an argument is expected."""

from letrec.host import snapshots
from letrec.native import cpython
from letrec.native.assembly import I1, I64, PTR, VOID, Code, Value
from letrec.native.python.routines import context as c
from letrec.native.python.routines import crossing, images
from letrec.native.runtime import heap
from letrec.native.runtime import structures as s
from letrec.native.runtime.structures import shared

_MEMO = (c.MEMO, c.MEMO_COUNT, c.MEMO_MASK)


def _convert(f: Code, snapshot: Value, read: Value, box: Value) -> None:
    """With a memo of its own, since two images must not share an object."""
    value = crossing.attribute(f, snapshot, f.module.name(f, "_value"))
    outer = [f.context[field] for field in _MEMO]
    for field in _MEMO:
        f.context[field] = 0
    f.context[c.IN_SNAPSHOT] = True
    waiting = (f.context + c.QUEUE.offset)[s.LENGTH]
    f.call(VOID, read.text, [f.context, value, box])
    crossing.drain_to(f, waiting)
    f.context[c.IN_SNAPSHOT] = False
    with f.when(f.context[c.MEMO].ne(0)):
        heap.free_block(f, f.context[c.MEMO])
    for field, word in zip(_MEMO, outer, strict=True):
        f.context[field] = word


def _image(f: Code, snapshot: Value, read: Value, size: Value) -> Value:
    reader = crossing.hold(f, cpython.new_int(f, read.convert("ptrtoint", I64)))
    key = snapshot, f.context[c.PROGRAM], reader
    image = crossing.call(f, snapshots.find_image, *key)
    with f.when(image[cpython.SIZE].eq(0)):
        held = (f.context + c.HELD.offset)[s.LENGTH]
        _convert(f, snapshot, read, images.begin(f, image, size))
        f.context[c.IMAGE] = 0
        crossing.call(f, snapshots.keep_image, *key, image)
        crossing.drop_held(f, held)
    return images.first_object(image)


@shared(PTR, PTR, PTR, I64, I64, I1, part="snapshots")
def open_snapshot(
    f: Code, snapshot: Value, read: Value, size: Value, header: Value, per_call: Value
) -> None:
    """A record, borrowed, that `read(value, record)` has filled with the value of a snapshot.

    Calls share one, unless it has to be made `per_call`.
    """
    crossing.keep(f, snapshot)
    with f.when((known := crossing.remember(f, snapshot, read)[crossing.NATIVE]).ne(0)):
        f.ret(known)
    box = f.variable(PTR)
    with f.either(per_call) as otherwise:
        box.value = heap.new_object(f, size, header, False)
        crossing.own(f, box.value)
        _convert(f, snapshot, read, box.value)
        otherwise()
        box.value = _image(f, snapshot, read, size)
    crossing.remember(f, snapshot, read)[crossing.NATIVE] = box.value
    f.ret(box.value)


@shared(PTR, PTR, PTR, part="snapshots")
def counterpart_place(f: Code, native: Value, own: Value) -> None:
    """Where an object keeps its Python counterpart: for a part of a snapshot, in the memo."""
    with f.when(own[s.INTEGER].ne(s.OF_SNAPSHOT)):
        f.ret(own)
    f.ret(crossing.remember(f, native, 0) + crossing.NATIVE.offset)
