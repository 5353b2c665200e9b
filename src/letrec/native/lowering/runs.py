"""Runs of a list's items, moved as bytes. Lists that Python can see are left to the loops."""

from letrec.ir.nodes import Apply
from letrec.ir.types import ITEM, List
from letrec.native import libc
from letrec.native.assembly import I1, Code, Value
from letrec.native.layout import Shape, Words, load
from letrec.native.lowering.unit import Unit, lowers
from letrec.native.runtime import heap
from letrec.native.runtime import structures as s
from letrec.primitives.heap import TRY_EXTEND, TRY_MOVE


def _is_private(shape: Shape, items: Value) -> Value:
    return items[shape.stamps.own].eq(s.LOCAL) if shape.stamps else items.code.value(I1, True)


@lowers(TRY_MOVE)
def move(f: Code, unit: Unit, node: Apply, items: Words, source: Words, target: Words) -> Words:
    assert isinstance(node.args[0].type, List)
    shape, (old,), (new,) = unit.layouts.shape(node.args[0].type), source, target
    size = shape.item_size

    def at(index: Value) -> Value:
        return heap.item_address(items[0], index, size)

    with f.when(is_private := _is_private(shape, items[0])):
        libc.memcpy(f, spare := f.reserve(f"[{size} x i8]"), at(old), size)
        first, shift = (old < new).select(old + 1, new), (old < new).select(old.like(-1), 1)
        libc.memmove(f, at(first + shift), at(first), (old - new) * shift * size)
        libc.memcpy(f, at(new), spare, size)
    return [is_private]


@lowers(TRY_EXTEND)
def extend(f: Code, unit: Unit, node: Apply, *operands: Words) -> Words:
    (items,), (source,), (start,), (count,), (step,) = operands
    ours, theirs = (arg.type for arg in node.args[:2])
    assert isinstance(ours, List) and isinstance(theirs, List)
    shape, other = unit.layouts.shape(ours), unit.layouts.shape(theirs)
    size, places = shape.item_size, shape.places[ITEM]
    if (ours.item, size, places) != (theirs.item, other.item_size, other.places[ITEM]):
        return [f.value(I1, False)]
    is_private = _is_private(shape, items) & _is_private(other, source)
    with f.when(is_private & (count > 0)):
        length = items[s.LENGTH]
        with f.when(length + count > items[s.CAPACITY]):
            heap.grow_list(f, items, size, length + count.intrinsic("smax", length + 4))
        end, first = heap.item_address(items, length, size), heap.item_address(source, start, size)
        with f.either(step.eq(1)) as otherwise:
            libc.memcpy(f, end, first, count * size)
            otherwise()
            with f.range(0, count) as index:
                libc.memcpy(f, end + index * size, first + index * step * size, size)
        if shape.references:
            with f.range(0, count) as index:
                unit.layouts.retain(ours.item, load(end + index * size, places))
        items[s.LENGTH] = length + count
    return [is_private]
