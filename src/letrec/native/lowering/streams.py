"""An array as the loops of a kernel see it, and the ways to read and write it.

Values travel as lists of parts: two for a complex array, and one for any other.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np

from letrec.dataclass import dataclass
from letrec.ir.primitive import Primitive
from letrec.native.assembly import I8, I64, PTR, VOID, Code, Operand, Value, local, vector
from letrec.native.layout import scalar_type
from letrec.native.lowering import scalars
from letrec.native.lowering.arrays import load_element, store_element

_LEAST_MASKED = 4
"""AVX2 has masked loads and stores for no smaller elements."""
_CACHE_LINE = 64


def exchanged(values: Sequence[Value], axis: int, test: Value) -> list[Value]:
    """These values, but with those of `axis` and of the last axis exchanged if `test` holds."""
    x, y = values[axis], values[-1]
    return [*values[:axis], test.select(y, x), *values[axis + 1 : -1], test.select(x, y)]


@dataclass(frozen=True)
class Stream:
    """It has a stride for each axis of the kernel that is left to run.

    A target that `spans` the kernel needs no code for summing many values into one place. An input
    `is_full` unless it is known to be broadcast.
    """

    dtype: np.dtype[Any]
    data: Value
    strides: list[Value]
    spans: bool = False
    is_full: bool = False
    spacing: Value | None = None
    """How far apart the columns lie, if an element is several. Its dtype then has a shape."""
    step: int = 1
    """That of the slice which it is expected to be. With any other stride it is not dense."""

    @property
    def part(self) -> np.dtype[Any]:
        return np.finfo(self.dtype).dtype if self.dtype.kind == "c" else self.dtype.base

    def places(self, address: Value) -> list[Value]:
        """Where the parts of the element at an address lie."""
        if self.spacing is not None:
            return [address + self.spacing * column for column in range(self.dtype.shape[0])]
        return [address + at for at in range(0, self.dtype.itemsize, self.part.itemsize)]

    def is_dense(self, may_repeat: bool) -> Value:
        """Whether the elements of a row are adjacent, or else, if it `may_repeat`, all one."""
        stride, size = self.strides[-1], self.dtype.itemsize
        if self.step != 1:
            return stride.eq(self.step * size)
        test = stride.eq(size) | stride.eq(0) if may_repeat else stride.eq(size)
        return test if self.spacing is None else test & self.spacing.eq(self.part.itemsize)

    def at(self, index: Value) -> Stream:
        return replace(self, data=self.data + index * self.strides[0], strides=self.strides[1:])

    def along(self, axis: int, test: Value) -> Stream:
        """This stream, but with the stride of `axis` along its rows if `test` holds."""
        inner = test.select(self.strides[axis], self.strides[-1])
        return replace(self, strides=[*self.strides[:-1], inner])

    def exchanged(self, axis: int, test: Value) -> Stream:
        return replace(self, strides=exchanged(self.strides, axis, test))

    def dense(self) -> Stream:
        """This row, where its elements are known to be adjacent."""
        size = self.step * self.dtype.itemsize
        return replace(self, strides=[self.data.code.value(I64, size)], spacing=None)

    def as_one_vector(self, lanes: int) -> Value:
        """The data of this row, or if its stride is zero, a vector of copies of its element."""
        f, zero = self.data.code, self.strides[0].like(0)
        copies = replace(self, data=_room(f, lanes * self.dtype.itemsize))
        with f.when(is_constant := self.strides[0].eq(0)):
            copies.store(zero, [part.splat(lanes) for part in self.load(zero, 1)], None)
        return is_constant.select(copies.data, self.data)

    def as_copies(self, start: Value, stop: Value, most: int, lanes: int) -> Value:
        """Likewise, but with a copy for each index of a range, which is no longer than `most`."""
        f, dtype = self.data.code, self.dtype
        name = f"copies.{self.part}.{dtype.itemsize}.{lanes}"

        @local(PTR, PTR, I64, PTR, I64, I64, attributes="noinline", name=name)
        def copies(f: Code, data: Value, stride: Value, room: Value, *span: Value) -> None:
            with f.when(stride.ne(0)):
                f.ret(data)
            row = Stream(dtype, room + span[0] * -dtype.itemsize, []).dense()
            parts = [part.splat(lanes) for part in replace(row, data=data).load(stride, 1)]
            with f.range(span[0], span[1], lanes) as index:
                row.store(index, parts, None)
            f.ret(row.data)

        room = _room(f, most * dtype.itemsize)
        return copies(f, self.data, self.strides[0], room, start, stop)

    def load(self, index: Value, lanes: int, which: Value | None = None) -> list[Value]:
        """Adjacent elements, under a mask if `which` is one. If it is a count, at any stride."""
        address, f = self.at(index).data, index.code
        if is_count(which):
            gather = _gather(self.part, lanes)
            return [gather(f, place, self.strides[0], which) for place in self.places(address)]
        if self.step > 1 and lanes > 1:
            return [load_spaced(address, self.part, self.step, lanes, which)]
        if self.step == -1 and lanes > 1:
            lowest, mask = address + (1 - lanes) * self.part.itemsize, which
            return [
                _reversed(_get(lowest, self.part, lanes, mask if mask is None else _reversed(mask)))
            ]
        width = self.dtype.itemsize // self.part.itemsize
        if lanes == 1 or width == 1:
            return [_get(place, self.part, lanes, which) for place in self.places(address)]
        every = _get(address, self.part, width * lanes, _for_each_part(which, width))
        return [every.shuffle(every, range(k, width * lanes, width)) for k in range(width)]

    def store(
        self, index: Value, parts: Sequence[Value], op: Primitive | None, which: Value | None = None
    ) -> None:
        """Likewise. An `op` combines the values with what is there."""
        address, f, lanes = self.at(index).data, index.code, parts[0].lanes
        places = self.places(address)
        if is_count(which):
            for place, value in zip(places, parts, strict=True):
                _scatter(self.part, lanes, op)(f, place, self.strides[0], which, value)
            return
        if lanes > 1 and len(parts) > 1:
            places, parts, which = (
                [address],
                [_interleaved(parts)],
                _for_each_part(which, len(parts)),
            )
        for place, value in zip(places, parts, strict=True):
            _put(place, self.part, value, op, which)


def load_spaced(
    address: Value, dtype: np.dtype[Any], step: int, lanes: int, mask: Value | None = None
) -> Value:
    """Elements that lie `step` apart. Nothing beyond the last of them is read."""
    places = range(0, step * lanes, step)
    if mask is not None:
        order = [lanes if at % step else at // step for at in range(step * lanes)]
        every = _get(address, dtype, step * lanes, mask.shuffle(mask.like(False), order))
        return every.shuffle(every, places)
    for offset in range(0, step * lanes * dtype.itemsize, _CACHE_LINE):
        (address + offset).prefetch_ahead()
    half, shift = step * lanes // 2, step - 1
    low, high = (_get(address + at * dtype.itemsize, dtype, half, None) for at in (0, half - shift))
    return low.shuffle(high, [at if at < half else at + shift for at in places])


def _room(f: Code, size: int) -> Value:
    """Bytes in the frame. A store that crossed a cache line would stall the load that follows."""
    start = f.reserve(f"[{size + _CACHE_LINE} x i8]")
    return start + (-start.convert("ptrtoint", I64) & _CACHE_LINE - 1)


def is_count(which: Value | None) -> TypeGuard[Value]:
    return which is not None and which.lanes == 1


def _for_each_part(mask: Value | None, width: int) -> Value | None:
    return None if mask is None else _interleaved([mask] * width)


def _reversed(values: Value) -> Value:
    return values.shuffle(values, range(values.lanes)[::-1])


def _interleaved(parts: Sequence[Value]) -> Value:
    """Of two, three or four vectors."""
    lanes, count = parts[0].lanes, len(parts)
    if count > 2:
        pairs = parts[:2], (parts[2], parts[-1])
        parts = [x.shuffle(y, range(2 * lanes)) for x, y in pairs]
    order = [lane + k * lanes for lane in range(lanes) for k in range(count)]
    return parts[0].shuffle(parts[1], order)


def _get(place: Value, dtype: np.dtype[Any], lanes: int, mask: Value | None) -> Value:
    if mask is None:
        return load_element(place, dtype, lanes)
    if dtype.kind == "b":
        return place.load_masked(vector(I8, lanes), mask).ne(0)
    return place.load_masked(vector(scalar_type(dtype), lanes), mask)


def _put(
    place: Value,
    dtype: np.dtype[Any],
    value: Value,
    op: Primitive | None,
    mask: Value | None = None,
) -> None:
    if op:
        old = _get(place, dtype, value.lanes, mask)
        # Or LLVM would make a maximum a masked store, which AMD's processors do slowly.
        value = scalars.apply(op, dtype, place.code.emit(old.type, f"freeze {old}"), value)
    if mask is None:
        store_element(place, dtype, value)
    else:
        place.store_masked(value.convert("zext", I8) if dtype.kind == "b" else value, mask)


def _gather(dtype: np.dtype[Any], lanes: int) -> Any:
    """The lanes past the count are zero, or repeat the last element."""
    type_ = vector(scalar_type(dtype), lanes)

    @local(type_, PTR, I64, I64, attributes="noinline", name=f"gather.{dtype}.{lanes}")
    def gather(f: Code, start: Value, stride: Value, count: Value) -> None:
        if dtype.itemsize >= _LEAST_MASKED:
            with f.when(stride.eq(dtype.itemsize)):
                f.ret(start.load_masked(type_, count.first_lanes(lanes)))

        def give(places: Iterable[Operand]) -> None:
            found = Value(f, type_, "poison")
            for lane, place in enumerate(places):
                found = found.with_lane(lane, load_element(start + stride * place, dtype))
            f.ret(found)

        with f.when(count.eq(lanes)):
            give(range(lanes))
        give((count - 1).intrinsic("smin", lane) for lane in range(lanes))

    return gather


def _scatter(dtype: np.dtype[Any], lanes: int, op: Primitive | None) -> Any:
    type_, name = vector(scalar_type(dtype), lanes), f"scatter.{dtype}.{lanes}.{op}"

    @local(VOID, PTR, I64, I64, type_, attributes="noinline", name=name)
    def scatter(f: Code, start: Value, stride: Value, count: Value, values: Value) -> None:
        if dtype.itemsize >= _LEAST_MASKED:
            with f.when(stride.eq(dtype.itemsize)):
                _put(start, dtype, values, op, count.first_lanes(lanes))
                f.ret()
        with f.when(count.eq(lanes)):
            for place in range(lanes):
                _put(start + stride * place, dtype, values.lane(place), op)
            f.ret()
        store_element(held := _room(f, 8 * lanes), dtype, values)
        with f.range(0, count) as lane:
            value = load_element(held + lane * dtype.itemsize, dtype)
            _put(start + lane * stride, dtype, value, op)

    return scatter
