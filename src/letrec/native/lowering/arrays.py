"""Arrays: an owner, the address of the first element, extents, and strides in bytes.

An axis of extent one always has stride zero, so an array broadcasts just as it is. A view is new
words for the same owner, and a view of `NULL` is all zeros again.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from letrec.dataclass import dataclass
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import Array
from letrec.native.assembly import I1, I8, I64, PTR, Code, Field, Operand, Region, Value, vector
from letrec.native.layout import Words, scalar_type
from letrec.native.lowering.unit import Unit, lowers
from letrec.native.runtime import geometry, heap
from letrec.native.runtime import structures as s
from letrec.primitives import array as ops
from letrec.primitives import derivative

_SHORT_ROW, _MANY_ROWS = 8, 16
"""NumPy too adds up a shorter row term by term."""


@dataclass(frozen=True)
class View:
    dtype: np.dtype[Any]
    owner: Value
    data: Value
    extents: list[Value]
    strides: list[Value]

    @classmethod
    def of(cls, value: Node, words: Words) -> View:
        assert isinstance(value.type, Array)
        rank = value.type.rank
        return cls(value.type.dtype, words[0], words[1], words[2 : 2 + rank], words[2 + rank :])

    @classmethod
    def fresh(
        cls, dtype: np.dtype[Any], owner: Value, extents: Sequence[Value], may_turn: bool = False
    ) -> View:
        """All of a new buffer, in C order. If it `may_turn`, a narrow matrix lies by columns."""
        strides, stride = [], owner.code.value(I64, dtype.itemsize)
        if may_turn:
            rows, columns = extents
            turns = (columns < _SHORT_ROW) & (rows >= _MANY_ROWS)
            steps = turns.select(stride, stride * columns), turns.select(stride * rows, stride)
            return cls(
                dtype, owner, owner + s.ELEMENTS, [*extents], [*map(_stride, extents, steps)]
            )
        for extent in reversed(extents):
            strides.append(_stride(extent, stride))
            stride *= extent
        return cls(dtype, owner, owner + s.ELEMENTS, list(extents), strides[::-1])

    @property
    def words(self) -> Words:
        return [self.owner, self.data, *self.extents, *self.strides]

    def address(self, indices: Sequence[Words]) -> Value:
        address = self.data
        for (index,), stride in zip(indices, self.strides, strict=True):
            address += index * stride
        return address

    def with_axes(self, start: int, stop: int, *axes: tuple[Value, Value]) -> View:
        """This view with a range of its axes replaced by others, each an extent and a stride."""
        extents = [self.owner.eq(0).select(extent.like(0), extent) for extent, _ in axes]
        strides = [_stride(*axis) for axis in axes]
        return replace(
            self,
            extents=[*self.extents[:start], *extents, *self.extents[stop:]],
            strides=[*self.strides[:start], *strides, *self.strides[stop:]],
        )

    def bounds(self) -> tuple[Value, Value]:
        return geometry.byte_bounds(self.data, self.extents, self.strides, self.dtype.itemsize)

    def shows_each_place_once(self) -> Value:
        """It does if each step passes over all the axes that follow, or all those before."""
        f, axes = self.data.code, list(zip(self.extents, self.strides, strict=True))
        verdict = f.value(I1, False)
        for inside_out in axes, axes[::-1]:
            tests, reach = [], f.value(I64, self.dtype.itemsize)
            for extent, stride in inside_out:
                step = stride.intrinsic("smax", -stride)
                tests.append((step >= reach) | (extent <= 1))
                reach += step * (extent - 1)
            verdict |= f.all(tests)
        return verdict


def _stride(extent: Value, stride: Value) -> Value:
    return extent.eq(1).select(stride.like(0), stride)


def new_buffer(f: Code, dtype: np.dtype[Any], extents: Sequence[Value], zeroed: Operand) -> Value:
    """The owner of a new array. A product that overflows saturates, and so is refused."""
    count = extents[0] if extents else f.value(I64, 1)
    for extent in extents[1:]:
        pair = f.call("{i64, i1}", "@llvm.umul.with.overflow", [count, extent])
        product, overflows = pair.unpack([I64, I1])
        count = overflows.select(product.like(-1), product)
    owner = heap.new_buffer(f, count, dtype.itemsize, zeroed)
    f.do(f"call void @llvm.assume({owner.ne(0)})")
    return owner


def _element(dtype: np.dtype[Any], lanes: int) -> Field:
    return Field(0, vector(I8 if dtype.kind == "b" else scalar_type(dtype), lanes), Region.ELEMENT)


def load_element(address: Value, dtype: np.dtype[Any], lanes: int = 1) -> Value:
    value = address[_element(dtype, lanes)]
    return value.ne(0) if dtype.kind == "b" else value


def store_element(address: Value, dtype: np.dtype[Any], value: Value) -> None:
    address[_element(dtype, value.lanes)] = (
        value.convert("zext", I8) if dtype.kind == "b" else value
    )


@lowers(ops.ZEROS)
def zeros(f: Code, unit: Unit, node: Apply, *operands: Words) -> Words:
    assert isinstance(node.type, Array)
    dtype, extents = node.type.dtype, [extent for (extent,) in operands]
    owner = new_buffer(f, dtype, extents, node.attr != ops.UNSET)
    return View.fresh(dtype, owner, extents, node in unit.turning).words


@lowers(ops.EXTENT)
def extent(f: Code, unit: Unit, node: Apply, array: Words) -> Words:
    return [View.of(node.args[0], array).extents[node.attr]]


@lowers(ops.LOAD)
def load(f: Code, unit: Unit, node: Apply, array: Words, *indices: Words) -> Words:
    view = View.of(node.args[0], array)
    return [load_element(view.address(indices), view.dtype)]


@lowers(ops.STORE)
def store(f: Code, unit: Unit, node: Apply, array: Words, *operands: Words) -> None:
    view = View.of(node.args[0], array)
    store_element(view.address(operands[:-1]), view.dtype, operands[-1][0])


@lowers(ops.INDEX)
def index(f: Code, unit: Unit, node: Apply, array: Words, position: Words) -> Words:
    view, axis = View.of(node.args[0], array), node.attr
    moved = replace(view, data=view.data + position[0] * view.strides[axis])
    return moved.with_axes(axis, axis + 1).words


@lowers(ops.SLICE)
def slice_(f: Code, unit: Unit, node: Apply, array: Words, *operands: Words) -> Words:
    view, axis = View.of(node.args[0], array), node.attr
    (start,), (count,), (step,) = operands
    moved = replace(view, data=view.data + start * view.strides[axis])
    return moved.with_axes(axis, axis + 1, (count, step * view.strides[axis])).words


@lowers(ops.EXPAND)
def expand(f: Code, unit: Unit, node: Apply, array: Words) -> Words:
    axis = f.value(I64, 1), f.value(I64, 0)
    return View.of(node.args[0], array).with_axes(node.attr, node.attr, axis).words


@lowers(ops.TRANSPOSE)
def transpose(f: Code, unit: Unit, node: Apply, array: Words) -> Words:
    view = View.of(node.args[0], array)
    extents, strides = (
        [words[axis] for axis in node.attr] for words in (view.extents, view.strides)
    )
    return replace(view, extents=extents, strides=strides).words


def _restride(f: Code, view: View, extents: list[Value]) -> tuple[Value, list[Value]]:
    """Whether the view can be given these extents, and its strides if so."""
    rank = len(extents)
    if len(view.extents) <= 1:
        strides, stride = [], view.strides[0] if view.strides else f.value(I64, 0)
        for extent in reversed(extents):
            strides.append(stride)
            stride *= extent
        return f.value(I1, True), strides[::-1]
    old, new = f.spill(view.extents + view.strides), f.spill(extents + [f.value(I64, 0)] * rank)
    possible = geometry.restride(f, old, len(view.extents), new, rank, view.dtype.itemsize)
    return possible, [new[Field(8 * (rank + axis), I64)] for axis in range(rank)]


@lowers(ops.CAN_RESHAPE)
def can_reshape(f: Code, unit: Unit, node: Apply, array: Words, *operands: Words) -> Words:
    return [_restride(f, View.of(node.args[0], array), [extent for (extent,) in operands])[0]]


@lowers(ops.RESHAPE)
def reshape(f: Code, unit: Unit, node: Apply, array: Words, *operands: Words) -> Words:
    view, extents = View.of(node.args[0], array), [extent for (extent,) in operands]
    strides = [view.owner.ne(0).select(stride, 0) for stride in _restride(f, view, extents)[1]]
    return view.with_axes(0, len(view.extents), *zip(extents, strides, strict=True)).words


@lowers(ops.RESTRIDE)
def restride(f: Code, unit: Unit, node: Apply, array: Words, *operands: Words) -> Words:
    view, extents = View.of(node.args[0], array), [extent for (extent,) in operands]
    strides = [sum((view.strides[axis] for axis in axes), f.value(I64, 0)) for axes in node.attr]
    return view.with_axes(0, len(view.extents), *zip(extents, strides, strict=True)).words


@lowers(ops.ARRANGE)
def arrange(f: Code, unit: Unit, node: Apply, array: Words, *operands: Words) -> Words:
    view, places = View.of(node.args[0], array), [place for (place,) in operands]
    strides = []
    for own in places:
        stride = view.owner.ne(0).select(own.like(view.dtype.itemsize), 0)
        for place, extent in zip(places, view.extents, strict=True):
            stride *= (place > own).select(extent, 1)
        strides.append(stride)
    return view.with_axes(0, len(places), *zip(view.extents, strides, strict=True)).words


@lowers(ops.STRIDE)
def stride(f: Code, unit: Unit, node: Apply, array: Words) -> Words:
    return [View.of(node.args[0], array).strides[node.attr]]


@lowers(ops.PART)
def part(f: Code, unit: Unit, node: Apply, array: Words) -> Words:
    view = View.of(node.args[0], array)
    if node.attr == "real":
        return array
    data = view.owner.eq(0).select(view.data, view.data + view.dtype.itemsize // 2)
    return replace(view, data=data).words


@lowers(ops.READ_ONLY, ops.ANEW)
def guarded(f: Code, unit: Unit, node: Apply, array: Words) -> Words:
    """Unlike the other views, these have an owner of their own, which carries the flag."""
    owner = f.variable(PTR, array[0])
    with f.when(array[0].ne(0)):
        is_guard = array[0][s.REFERENCE_COUNT].ne(0)
        heap.retain(f, memory := is_guard.select(array[0][s.GUARDED], array[0]))
        owner.value = guard = heap.allocate(f, s.ELEMENTS, s.header(references=1))
        flags = array[0][s.FLAGS] & s.READ_ONLY if node.op is ops.ANEW else f.value(I8, s.READ_ONLY)
        guard[s.FLAGS], guard[s.GUARDED] = flags, memory
    return [owner.value, *array[1:]]


@lowers(ops.CONTIGUOUS)
def contiguous(f: Code, unit: Unit, node: Apply, array: Words) -> Words:
    view = View.of(node.args[0], array)
    packed = View.fresh(view.dtype, view.owner, view.extents)
    agrees = f.all([a.eq(b) for a, b in zip(view.strides, packed.strides, strict=True)])
    return [agrees | ~f.all([extent.ne(0) for extent in view.extents])]


@lowers(ops.WRITABLE)
def writable(f: Code, unit: Unit, node: Apply, array: Words) -> Words:
    return [array[0][s.FLAGS].ne(s.READ_ONLY)]


def _are_same(a: Words, b: Words) -> Value:
    return a[0].code.all([ours.eq(theirs) for ours, theirs in zip(a[1:], b[1:], strict=True)])


@lowers(ops.SAME_VIEW)
def same_view(f: Code, unit: Unit, node: Apply, a: Words, b: Words) -> Words:
    return [_are_same(a, b)]


@lowers(ops.OVERLAPS, ops.CLASHES)
def overlaps(f: Code, unit: Unit, node: Apply, a: Words, b: Words) -> Words:
    first, second = map(View.of, node.args, (a, b))
    (a_start, a_end), (b_start, b_end) = first.bounds(), second.bounds()
    meets = (a_start < b_end) & (b_start < a_end)
    if node.op is ops.OVERLAPS or node.args[0].type is not node.args[1].type:
        return [meets]
    return [meets & ~(_are_same(a, b) & first.shows_each_place_once())]


@lowers(derivative.CLAIM)
def claim(f: Code, unit: Unit, node: Apply, claims: Words, value: Words) -> None:
    if isinstance(node.args[1].type, Array):
        start, end = View.of(node.args[1], value).bounds()
    else:
        start = value[0].convert("ptrtoint", I64)
        end = start + 1
    geometry.claim(f, claims[0], start, end, bool(node.attr))


@lowers(derivative.EXCLUSIVE)
def exclusive(f: Code, unit: Unit, node: Apply, claims: Words) -> Words:
    return [geometry.are_exclusive(f, claims[0])]
