"""An array as the loops of a kernel see it, and the ways to read and write it.

Values travel as lists of parts: two for a complex array, and one for any other.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from letrec.ir.primitive import Primitive
from letrec.native.assembly import I64, PTR, VOID, Code, Value, local, vector
from letrec.native.layout import scalar_type
from letrec.native.lowering import scalars
from letrec.native.lowering.arrays import load_element, store_element

_LEAST_MASKED = 4
"""AVX2 has masked loads and stores for no smaller elements."""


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

    @property
    def part(self) -> np.dtype[Any]:
        return np.finfo(self.dtype).dtype if self.dtype.kind == "c" else self.dtype

    def places(self, address: Value) -> list[Value]:
        """Where the parts of the element at an address lie."""
        return [address + at for at in range(0, self.dtype.itemsize, self.part.itemsize)]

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
        return replace(self, strides=[self.data.code.value(I64, self.dtype.itemsize)])

    def as_one_vector(self, lanes: int) -> Value:
        """The data of this row, or if its stride is zero, a vector of copies of its element."""
        f, zero = self.data.code, self.strides[0].like(0)
        copies = replace(self, data=f.reserve(f"[{lanes * self.dtype.itemsize} x i8]"))
        with f.when(is_constant := self.strides[0].eq(0)):
            copies.store(zero, [part.splat(lanes) for part in self.load(zero, 1)], None)
        return is_constant.select(copies.data, self.data)

    def as_copies(self, start: Value, stop: Value, most: int, lanes: int) -> Value:
        """Likewise, but with a copy for each index of a range, which is no longer than `most`."""
        f, dtype = self.data.code, self.dtype

        @local(PTR, PTR, I64, PTR, I64, I64, attributes="noinline", name=f"copies.{dtype}.{lanes}")
        def copies(f: Code, data: Value, stride: Value, room: Value, *span: Value) -> None:
            with f.when(stride.ne(0)):
                f.ret(data)
            row = Stream(dtype, room + span[0] * -dtype.itemsize, []).dense()
            parts = [part.splat(lanes) for part in replace(row, data=data).load(stride, 1)]
            with f.range(span[0], span[1], lanes) as index:
                row.store(index, parts, None)
            f.ret(row.data)

        room = f.reserve(f"[{most * dtype.itemsize} x i8]")
        return copies(f, self.data, self.strides[0], room, start, stop)

    def load(self, index: Value, lanes: int, count: Value | None = None) -> list[Value]:
        """Adjacent elements, or else the first `count` at any stride."""
        address, f = self.at(index).data, index.code
        if count is not None:
            gather = _gather(self.part, lanes)
            return [gather(f, place, self.strides[0], count) for place in self.places(address)]
        if lanes == 1 or self.dtype.kind != "c":
            return [load_element(place, self.part, lanes) for place in self.places(address)]
        both = load_element(address, self.part, 2 * lanes)
        return [both.shuffle(both, range(start, 2 * lanes, 2)) for start in (0, 1)]

    def store(
        self, index: Value, parts: Sequence[Value], op: Primitive | None, count: Value | None = None
    ) -> None:
        """Likewise. An `op` combines the values with what is there."""
        address, f, lanes = self.at(index).data, index.code, parts[0].lanes
        places = self.places(address)
        if count is not None:
            for place, value in zip(places, parts, strict=True):
                _scatter(self.part, lanes, op)(f, place, self.strides[0], count, value)
            return
        if lanes > 1 and len(parts) > 1:
            order = [lane + offset for lane in range(lanes) for offset in (0, lanes)]
            places, parts = [address], [parts[0].shuffle(parts[1], order)]
        for place, value in zip(places, parts, strict=True):
            _put(place, self.part, value, op)


def _put(place: Value, dtype: np.dtype[Any], value: Value, op: Primitive | None) -> None:
    if op:
        old = load_element(place, dtype, value.lanes)
        # Or LLVM would make a maximum a masked store, which AMD's processors do slowly.
        value = scalars.apply(op, dtype, place.code.emit(old.type, f"freeze {old}"), value)
    store_element(place, dtype, value)


def _gather(dtype: np.dtype[Any], lanes: int) -> Any:
    """The lanes past the count are zero, or repeat the last element."""
    type_ = vector(scalar_type(dtype), lanes)

    @local(type_, PTR, I64, I64, attributes="noinline", name=f"gather.{dtype}.{lanes}")
    def gather(f: Code, start: Value, stride: Value, count: Value) -> None:
        if dtype.itemsize >= _LEAST_MASKED:
            with f.when(stride.eq(dtype.itemsize)):
                f.ret(start.load_masked(type_, count.first_lanes(lanes)))
        found = Value(f, type_, "poison")
        for lane in range(lanes):
            element = load_element(start + (count - 1).intrinsic("smin", lane) * stride, dtype)
            found = f.emit(type_, f"insertelement {found}, {element}, i64 {lane}")
        f.ret(found)

    return gather


def _scatter(dtype: np.dtype[Any], lanes: int, op: Primitive | None) -> Any:
    type_, name = vector(scalar_type(dtype), lanes), f"scatter.{dtype}.{lanes}.{op}"

    @local(VOID, PTR, I64, I64, type_, attributes="noinline", name=name)
    def scatter(f: Code, start: Value, stride: Value, count: Value, values: Value) -> None:
        if dtype.itemsize >= _LEAST_MASKED:
            with f.when(stride.eq(dtype.itemsize)):
                mask = count.first_lanes(lanes)
                old = start.load_masked(type_, mask)
                start.store_masked(scalars.apply(op, dtype, old, values) if op else values, mask)
                f.ret()
        store_element(held := f.reserve(f"[{lanes} x i64]"), dtype, values)
        with f.range(0, count) as lane:
            value = load_element(held + lane * dtype.itemsize, dtype)
            _put(start + lane * stride, dtype, value, op)

    return scatter
