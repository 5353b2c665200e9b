"""LLVM's types and values. An operator on a value emits an instruction."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from letrec.native.fields import F32, F64, I1, I32, I64, PTR, VOID, Field, Region

if TYPE_CHECKING:
    from letrec.native.assembly.code import Code


def vector(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def aggregate(types: Sequence[str]) -> str:
    """The result type of a function that returns these words in registers."""
    return types[0] if len(types) == 1 else f"{{{', '.join(types)}}}" if types else VOID


@cache
def split_type(type_: str) -> tuple[str, int]:
    if type_[0] != "<":
        return type_, 1
    lanes, _, element = type_[1:-1].split()
    return element, int(lanes)


def literal(type_: str, number: float) -> str:
    if type(number) is int and type_[0] == "i":
        return str(number)
    element, lanes = split_type(type_)
    if lanes > 1:
        return f"splat ({element} {literal(element, number)})"
    if isinstance(number, np.float16):  # which is held as its bits
        return str(number.view(np.int16))
    if element == F32:
        (number,) = struct.unpack("f", struct.pack("f", number))
    if element in (F32, F64):
        return "0x" + struct.pack(">d", number).hex()
    return "null" if element == PTR else str(int(number))


@cache
def _qualifiers(type_: str, region: Region | None, uses_regions: bool) -> str:
    """Those of a load or a store."""
    is_unaligned = type_[0] == "<" or region is Region.ELEMENT  # as an array may be
    alias = f", !tbaa !{region.value}" if region and uses_regions else ""
    return ", align 1" * is_unaligned + alias


class Value:
    """An SSA value or a constant. Integer operators are signed; `+` on a pointer adds bytes."""

    __slots__ = ("code", "text", "type")

    def __init__(self, code: Code, type: str, text: str) -> None:
        self.code = code
        self.type = type
        self.text = text

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def __bool__(self) -> bool:
        raise TypeError("a value is only known when the code runs")

    @property
    def element(self) -> str:
        return split_type(self.type)[0]

    @property
    def lanes(self) -> int:
        return split_type(self.type)[1]

    @property
    def is_float(self) -> bool:
        return split_type(self.type)[0] in (F32, F64)

    @property
    def number(self) -> float | None:
        """The constant that this value is in every lane, if it is one."""
        word = self.text.removesuffix(")").rpartition(" ")[2]
        if word.startswith("0x"):
            return float(*struct.unpack(">d", bytes.fromhex(word[2:])))
        return int(word) if word.removeprefix("-").isdigit() else None

    def like(self, other: Operand) -> Value:
        """`other` as a value of this type."""
        return self.code.value(self.type, other)

    def _text_of(self, other: Operand) -> str:
        if isinstance(other, Value):
            assert other.type == self.type, f"{other} is not of type {self.type}"
            return other.text
        return literal(self.type, other)

    def binary(self, opcode: str, other: Operand) -> Value:
        return self.code.emit(
            self.type, f"{opcode} {self.type} {self.text}, {self._text_of(other)}"
        )

    def compare(self, predicate: str, other: Operand) -> Value:
        opcode = "fcmp" if self.is_float else "icmp"
        test = f"{opcode} {predicate} {self.type} {self.text}, {self._text_of(other)}"
        return self.code.emit(vector(I1, self.lanes) if self.type[0] == "<" else I1, test)

    def convert(self, opcode: str, element: str) -> Value:
        type_ = vector(element, self.lanes)
        return self if type_ == self.type else self.code.emit(type_, f"{opcode} {self} to {type_}")

    def intrinsic(self, name: str, *others: Operand) -> Value:
        """An intrinsic whose operands and result all have this type."""
        return self.code.call(self.type, f"@llvm.{name}", [self, *map(self.like, others)])

    def select(self, then: Value, otherwise: Operand) -> Value:
        return self.code.emit(then.type, f"select {self}, {then}, {then.like(otherwise)}")

    def any(self) -> Value:
        """Whether this mask has a lane that is set."""
        return self.code.call(I1, "@llvm.vector.reduce.or", [self]) if self.lanes > 1 else self

    def spread(self, lanes: int) -> Value:
        """This in so many lanes, which it may have already. A constant stays one."""
        if self.lanes == lanes:
            return self
        if self.number is None:
            return self.splat(lanes)
        return self.code.value(vector(self.type, lanes), self.number)

    def splat(self, lanes: int) -> Value:
        if lanes == 1:
            return self
        type_ = vector(self.type, lanes)
        first = self.code.emit(type_, f"insertelement {type_} poison, {self}, i64 0")
        order = f"{vector(I32, lanes)} zeroinitializer"
        return self.code.emit(type_, f"shufflevector {first}, {type_} poison, {order}")

    def lane(self, index: int) -> Value:
        return self.code.emit(self.element, f"extractelement {self}, i64 {index}")

    def with_lane(self, index: int, value: Value) -> Value:
        return self.code.emit(self.type, f"insertelement {self}, {value}, i64 {index}")

    def shuffle(self, other: Value, order: Sequence[int]) -> Value:
        """The lanes at these positions of this vector followed by `other`."""
        positions = ", ".join(f"i32 {position}" for position in order)
        instruction = f"shufflevector {self}, {other}, {vector(I32, len(order))} <{positions}>"
        return self.code.emit(vector(self.element, len(order)), instruction)

    def fold(self, combine: Callable[[Value, Value], Value]) -> Value:
        """All the lanes, combined half with half. LLVM's own reductions choose their order."""
        value = self
        while (lanes := value.lanes // 2) > 1:
            value = combine(*(value.shuffle(value, range(at, at + lanes)) for at in (0, lanes)))
        return combine(value.lane(0), value.lane(1))

    def first_lanes(self, lanes: int) -> Value:
        """The mask of so many lanes, of which this number are set."""
        numbers = ", ".join(f"i32 {lane}" for lane in range(lanes))
        limit = self.convert("trunc", I32).splat(lanes)
        return Value(self.code, limit.type, f"<{numbers}>") < limit

    def prefetch(self) -> None:
        """Any address will do: it cannot fault."""
        self.code.do(f"call void @llvm.prefetch({self}, i32 0, i32 3, i32 1)")

    def unpack(self, types: Sequence[str]) -> list[Value]:
        """The words of a value of type `aggregate(types)`."""
        if len(types) == 1:
            return [self]
        return [self.code.emit(t, f"extractvalue {self}, {i}") for i, t in enumerate(types)]

    def __add__(self, other: Operand) -> Value:
        if self.type != PTR:
            return self.binary("fadd" if self.is_float else "add", other)
        offset = self.code.value(I64, other).text
        if offset == "0":
            return self
        return self.code.emit(PTR, f"getelementptr i8, ptr {self.text}, i64 {offset}")

    def __sub__(self, other: Operand) -> Value:
        if self.type == PTR:
            return self.convert("ptrtoint", I64) - self.like(other).convert("ptrtoint", I64)
        return self.binary("fsub" if self.is_float else "sub", other)

    def __mul__(self, other: Operand) -> Value:
        return self.binary("fmul" if self.is_float else "mul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self.binary("fdiv", other)

    def __neg__(self) -> Value:
        return self.code.emit(self.type, f"fneg {self}") if self.is_float else self.like(0) - self

    def __and__(self, other: Operand) -> Value:
        return self.binary("and", other)

    def __or__(self, other: Operand) -> Value:
        return self.binary("or", other)

    def __xor__(self, other: Operand) -> Value:
        return self.binary("xor", other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __lshift__(self, other: Operand) -> Value:
        return self.binary("shl", other)

    def __rshift__(self, other: Operand) -> Value:
        return self.binary("ashr", other)

    def eq(self, other: Operand) -> Value:
        return self.compare("oeq" if self.is_float else "eq", other)

    def ne(self, other: Operand) -> Value:
        return self.compare("une" if self.is_float else "ne", other)

    def __lt__(self, other: Operand) -> Value:
        return self.compare("olt" if self.is_float else "slt", other)

    def __le__(self, other: Operand) -> Value:
        return self.compare("ole" if self.is_float else "sle", other)

    def __gt__(self, other: Operand) -> Value:
        return self.compare("ogt" if self.is_float else "sgt", other)

    def __ge__(self, other: Operand) -> Value:
        return self.compare("oge" if self.is_float else "sge", other)

    def _access(self, place: Field) -> str:
        code, address = self.code, self.text
        if place.offset:
            address = code.emit(PTR, f"getelementptr i8, ptr {address}, i64 {place.offset}").text
        return f"ptr {address}{_qualifiers(place.type, place.region, code.module.uses_regions)}"

    def __getitem__(self, place: Field) -> Value:
        return self.code.emit(place.type, f"load {place.type}, {self._access(place)}")

    def __setitem__(self, place: Field, value: Operand) -> None:
        self.code.do(f"store {self.code.value(place.type, value)}, {self._access(place)}")

    def store_volatile(self, place: Field, value: Value) -> None:
        """A store that LLVM neither drops nor moves past another of its kind."""
        self.code.do(f"store volatile {value}, {self._access(place)}")

    def load_masked(self, type_: str, mask: Value) -> Value:
        """The vector at this address. Lanes outside the mask are not read, and give zero."""
        return self.code.call(type_, "@llvm.masked.load", [self, mask, self.code.value(type_, 0)])

    def prefetch_ahead(self) -> None:
        """For a walk through memory. AMD's processors do not follow one made by masked loads."""
        (self + 4096).prefetch()

    def store_masked(self, value: Value, mask: Value) -> None:
        self.code.call(VOID, "@llvm.masked.store", [value, self, mask])


Operand = Value | float
"""A Python number stands for a constant of the type that its place wants; 0 is the null pointer."""
