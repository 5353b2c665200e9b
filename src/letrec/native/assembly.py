"""Writing LLVM IR as text.

Python's operators on a `Value` emit instructions, and `with` blocks give structured control flow,
so that generated code and the runtime read like the C that they would otherwise be.
"""

from __future__ import annotations

import itertools
import re
import struct
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

I1, I8, I16, I32, I64 = "i1", "i8", "i16", "i32", "i64"
F32, F64, PTR, VOID = "float", "double", "ptr", "void"


def vector(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def aggregate(types: Sequence[str]) -> str:
    """The result type of a function that returns these words in registers."""
    return types[0] if len(types) == 1 else f"{{{', '.join(types)}}}" if types else VOID


def _split(type_: str) -> tuple[str, int]:
    if type_[0] != "<":
        return type_, 1
    lanes, _, element = type_[1:-1].split()
    return element, int(lanes)


def _literal(type_: str, number: float) -> str:
    element, lanes = _split(type_)
    if lanes > 1:
        return f"splat ({element} {_literal(element, number)})"
    if element == F32:
        (number,) = struct.unpack("f", struct.pack("f", number))
    if element in (F32, F64):
        return "0x" + struct.pack(">d", number).hex()
    return "null" if element == PTR else str(int(number))


class Region(IntEnum):
    """A kind of memory. LLVM is told that accesses to different regions never overlap."""

    HEADER = 1
    CONTEXT = 2
    FIELD = 3
    ELEMENT = 4
    TAPE = 5


@dataclass(frozen=True, slots=True)
class Field:
    """A place at a fixed offset: `pointer[field]` loads it, and assignment stores it."""

    offset: int
    type: str
    region: Region | None = None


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
        return _split(self.type)[0]

    @property
    def lanes(self) -> int:
        return _split(self.type)[1]

    @property
    def is_float(self) -> bool:
        return self.element in (F32, F64)

    def equals_constant(self, number: float) -> bool:
        return self.text == _literal(self.type, number)

    def like(self, other: Operand) -> Value:
        """`other` as a value of this type."""
        return self.code.value(self.type, other)

    def binary(self, opcode: str, other: Operand) -> Value:
        return self.code.emit(self.type, f"{opcode} {self}, {self.like(other).text}")

    def compare(self, predicate: str, other: Operand) -> Value:
        opcode = "fcmp" if self.is_float else "icmp"
        test = f"{opcode} {predicate} {self}, {self.like(other).text}"
        return self.code.emit(vector(I1, self.lanes), test)

    def convert(self, opcode: str, element: str) -> Value:
        type_ = vector(element, self.lanes)
        return self if type_ == self.type else self.code.emit(type_, f"{opcode} {self} to {type_}")

    def intrinsic(self, name: str, *others: Operand) -> Value:
        """An intrinsic whose operands and result all have this type."""
        return self.code.call(self.type, f"@llvm.{name}", [self, *map(self.like, others)])

    def select(self, then: Value, otherwise: Operand) -> Value:
        return self.code.emit(then.type, f"select {self}, {then}, {then.like(otherwise)}")

    def splat(self, lanes: int) -> Value:
        if lanes == 1:
            return self
        type_ = vector(self.type, lanes)
        first = self.code.emit(type_, f"insertelement {type_} poison, {self}, i64 0")
        order = f"{vector(I32, lanes)} zeroinitializer"
        return self.code.emit(type_, f"shufflevector {first}, {type_} poison, {order}")

    def unpack(self, types: Sequence[str]) -> list[Value]:
        """The words of a value of type `aggregate(types)`."""
        if len(types) == 1:
            return [self]
        return [self.code.emit(t, f"extractvalue {self}, {i}") for i, t in enumerate(types)]

    def __add__(self, other: Operand) -> Value:
        if self.type != PTR:
            return self.binary("fadd" if self.is_float else "add", other)
        offset = self.code.value(I64, other)
        if offset.text == "0":
            return self
        return self.code.emit(PTR, f"getelementptr i8, {self}, {offset}")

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
        text = str(self + place.offset)
        if place.type[0] == "<":
            text += ", align 1"
        if place.region and self.code.module.uses_regions:
            text += f", !tbaa !{place.region.value}"
        return text

    def __getitem__(self, place: Field) -> Value:
        return self.code.emit(place.type, f"load {place.type}, {self._access(place)}")

    def __setitem__(self, place: Field, value: Operand) -> None:
        self.code.do(f"store {self.code.value(place.type, value)}, {self._access(place)}")


Operand = Value | float
"""A Python number stands for a constant of the type that its place wants; 0 is the null pointer."""


class Variable:
    """A mutable local: read and assign `value`. LLVM turns it into registers."""

    def __init__(self, initial: Value) -> None:
        self._place = Field(0, initial.type)
        self._address = initial.code.reserve(initial.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return self._address[self._place]

    @value.setter
    def value(self, value: Operand) -> None:
        self._address[self._place] = value


@dataclass(eq=False)
class Label:
    """A basic block with parameters, which become its phi nodes."""

    name: str
    parameters: list[Value]
    incoming: list[tuple[str, Sequence[Value]]] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"{self.name}:"]
        for index, phi in enumerate(self.parameters):
            edges = ", ".join(f"[{args[index].text}, %{block}]" for block, args in self.incoming)
            source = f"phi {phi.type} {edges}" if edges else f"freeze {phi.type} poison"
            lines.append(f"  {phi.text} = {source}")
        return "\n".join(lines)


class Code:
    """The body of one function as it is written. Unless told not to, it takes the context first."""

    def __init__(self, module: Module, parameters: Sequence[str], context: bool = True) -> None:
        self.module = module
        self.context = Value(self, PTR, "%context")
        self.parameters = [Value(self, type_, f"%p{i}") for i, type_ in enumerate(parameters)]
        self.signature = [self.context, *self.parameters] if context else self.parameters
        self._locals: list[str] = []
        self._lines: list[str | Label] = []
        self._block: str | None = "start"
        self._count = 0

    def _fresh(self, type_: str) -> Value:
        self._count += 1
        return Value(self, type_, f"%v{self._count}")

    def value(self, type_: str, operand: Operand) -> Value:
        if isinstance(operand, Value):
            assert operand.type == type_, f"{operand} is not of type {type_}"
            return operand
        return Value(self, type_, _literal(type_, operand))

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def emit(self, type_: str, instruction: str) -> Value:
        value = self._fresh(type_)
        self._lines.append(
            f"  {instruction}" if type_ == VOID else f"  {value.text} = {instruction}"
        )
        return value

    def call(self, result: str, function: str, args: Sequence[Value], how: str = "call") -> Value:
        return self.emit(result, f"{how} {result} {function}({', '.join(map(str, args))})")

    def reserve(self, type_: str) -> Value:
        """The address of a slot in the function's frame."""
        address = self._fresh(PTR)
        self._locals.append(f"  {address.text} = alloca {type_}, align 8")
        return address

    def spill(self, values: Sequence[Value]) -> Value:
        """The address of a C array of these values, eight bytes each."""
        address = self.reserve(f"[{len(values)} x i64]")
        for index, value in enumerate(values):
            address[Field(8 * index, value.type)] = value
        return address

    def variable(self, type_: str, initial: Operand = 0) -> Variable:
        return Variable(self.value(type_, initial))

    def all(self, tests: Sequence[Value]) -> Value:
        result = tests[0] if tests else self.value(I1, True)
        for test in tests[1:]:
            result &= test
        return result

    # Control flow. Every block must be ended before the next is placed.

    def label(self, types: Sequence[str] = ()) -> Label:
        self._count += 1
        return Label(f"b{self._count}", [self._fresh(type_) for type_ in types])

    def place(self, label: Label) -> list[Value]:
        """Go on writing at `label`, and give its parameters."""
        assert self._block is None
        self._lines.append(label)
        self._block = label.name
        return label.parameters

    def end(self, terminator: str) -> None:
        self.do(terminator)
        self._block = None

    def jump(self, label: Label, args: Sequence[Value] = ()) -> None:
        """Go to `label`. After a terminator there is nothing to go from, so this does nothing."""
        if self._block is not None:
            label.incoming.append((self._block, args))
            self.end(f"br label %{label.name}")

    def branch(self, test: Value, then: Label, otherwise: Label) -> None:
        self.end(f"br {test}, label %{then.name}, label %{otherwise.name}")

    def leave_if(self, test: Value, label: Label) -> None:
        stay = self.label()
        self.branch(test, label, stay)
        self.place(stay)

    def ret(self, *words: Value) -> None:
        type_ = aggregate([word.type for word in words])
        result = words[0] if len(words) == 1 else Value(self, type_, "poison" if words else "")
        for index, word in enumerate(words if len(words) > 1 else ()):
            result = self.emit(type_, f"insertvalue {result}, {word}, {index}")
        self.end(f"ret {result}")

    @contextmanager
    def block(self) -> Iterator[Label]:
        """Gives the label that follows the `with` block."""
        after = self.label()
        yield after
        self.jump(after)
        self.place(after)

    @contextmanager
    def when(self, test: Value) -> Iterator[None]:
        with self.block() as after:
            then = self.label()
            self.branch(test, then, after)
            self.place(then)
            yield

    @contextmanager
    def either(self, test: Value) -> Iterator[Callable[[], None]]:
        """Like `when`, but gives a function that starts the `else` arm."""
        then, other = self.label(), self.label()
        with self.block() as after:

            def otherwise() -> None:
                self.jump(after)
                self.place(other)

            self.branch(test, then, other)
            self.place(then)
            yield otherwise

    @contextmanager
    def loop(self) -> Iterator[Label]:
        """Repeats the `with` block, and gives the label that follows it."""
        with self.block() as after:
            head = self.label()
            self.jump(head)
            self.place(head)
            yield after
            self.jump(head)

    @contextmanager
    def range(self, start: Operand, stop: Operand, step: int = 1) -> Iterator[Value]:
        head, after = self.label([I64]), self.label()
        self.jump(head, [self.value(I64, start)])
        (index,) = self.place(head)
        self.leave_if(index >= stop, after)
        yield index
        self.jump(head, [index.binary("add nsw", step)])
        self.place(after)

    def text(self) -> str:
        """The body in braces. One that was left open returns nothing."""
        if self._block is not None:
            self.ret()
        return "\n".join(["{", "start:", *self._locals, *map(str, self._lines), "}"])


@dataclass(frozen=True)
class Routine:
    """A function that code calls as `routine(code, *args)`; the context is passed along.

    One with a body is written into each module that calls it, and is inlined there if it has no
    attributes, unless it is `shared`: those are compiled once, in the runtime. One without a body
    is defined elsewhere.
    """

    name: str
    result: str
    parameters: tuple[str, ...]
    attributes: str = ""
    body: Callable[..., None] | None = None
    shared: bool = False
    context: bool = True
    address: int | None = None

    def pointer(self, code: Code) -> Value:
        code.module.require(self)
        return Value(code, PTR, f"@{self.name}")

    def __call__(self, code: Code, *operands: Operand) -> Value:
        args = [code.value(*pair) for pair in zip(self.parameters, operands, strict=True)]
        args = [code.context, *args] if self.context else args
        result = code.call(self.result, self.pointer(code).text, args)
        if "noreturn" in self.attributes:
            code.end("unreachable")
        return result


def foreign(
    name: str, result: str, *parameters: str, attributes: str = "", address: int | None = None
) -> Routine:
    """A C function: the one at `address`, or else the one that the process has by this name."""
    return Routine(name, result, parameters, attributes, context=False, address=address)


def local(
    result: str, *parameters: str, attributes: str = "", name: str | None = None
) -> Callable[[Callable[..., None]], Routine]:
    """Makes a routine of a Python function `(code, *parameters)` that writes its body."""
    return lambda body: Routine(
        f"letrec.{name or body.__name__}", result, parameters, attributes, body
    )


class Module:
    """A unit of compilation. `symbols` holds the addresses that it must be linked against."""

    def __init__(self, is_runtime: bool = False) -> None:
        self.is_runtime = is_runtime
        # The runtime frees and reuses memory within one function, which moves it between regions.
        self.uses_regions = not is_runtime
        self.symbols: dict[str, int] = {}
        self.objects: dict[int, Any] = {}
        self._entries: list[str] = []
        self._names: dict[Hashable, str] = {}
        self._serial = itertools.count()
        self._required: set[str] = set()
        self._unwritten: list[Routine] = []

    def add(self, text: str) -> None:
        self._entries.append(text)

    def unique(self, hint: str) -> str:
        """A fresh global name. After its first letter, `hint` may hold anything."""
        return f"{re.sub('[^A-Za-z0-9_]', '_', hint)[:60]}.{next(self._serial)}"

    def _once(self, key: Hashable, hint: str, entry: Callable[[str], str]) -> str:
        if key not in self._names:
            self._names[key] = name = self.unique(hint)
            self.add(entry(name))
        return f"@{self._names[key]}"

    def symbol(self, code: Code, address: int) -> Value:
        """An address in this process. It is bound by the linker, and is no part of the text."""

        def declare(name: str) -> str:
            self.symbols[name] = address
            return f"@{name} = external global i8"

        return Value(code, PTR, self._once(address, "symbol", declare))

    def object(self, code: Code, value: Any) -> Value:
        """The address of a Python object, which `objects` then keeps alive."""
        self.objects[id(value)] = value
        return self.symbol(code, id(value))

    def name(self, code: Code, text: str) -> Value:
        """The address of an interned Python string, the only one with this text."""
        return self.object(code, sys.intern(str.__str__(text)))

    def data(self, code: Code, content: bytes) -> Value:
        """The address of constant bytes."""
        escaped = "".join(f"\\{byte:02x}" for byte in content)
        entry = f'private constant [{len(content)} x i8] c"{escaped}", align 8'
        return Value(code, PTR, self._once(content, "data", lambda name: f"@{name} = {entry}"))

    def string(self, code: Code, text: str) -> Value:
        return self.data(code, text.encode(errors="backslashreplace") + b"\0")

    def define(self, name: str, prefix: str, code: Code, attributes: str = "") -> None:
        """Add a function. `prefix` is its linkage, convention and result type."""
        parameters = ", ".join(map(str, code.signature))
        self.add(f"define {prefix} @{name}({parameters}) nounwind {attributes} #0 {code.text()}")

    def define_once(self, hint: str, result: str, code: Code) -> str:
        """Add a function for another module to call, unless one with its text is here. Name it."""
        rest = f"({', '.join(map(str, code.signature))}) nounwind #0 {code.text()}"
        return self._once((result, rest), hint, lambda n: f"define hidden {result} @{n}{rest}")[1:]

    def require(self, routine: Routine) -> None:
        if routine.name in self._required:
            return
        self._required.add(routine.name)
        if routine.body and (self.is_runtime or not routine.shared):
            self._unwritten.append(routine)
            return
        if routine.address:
            self.symbols[routine.name] = routine.address
        parameters = ", ".join([PTR] * routine.context + list(routine.parameters))
        self.add(
            f"declare {routine.result} @{routine.name}({parameters}) nounwind {routine.attributes}"
        )

    def text(self) -> str:
        while self._unwritten:
            routine = self._unwritten.pop()
            assert routine.body
            code = Code(self, routine.parameters, routine.context)
            routine.body(code, *code.parameters)
            linkage = "" if routine.shared else "internal "
            inline = "" if routine.shared or routine.attributes else "alwaysinline"
            self.define(routine.name, linkage + routine.result, code, routine.attributes or inline)
        return "\n\n".join([*self._entries, _METADATA])


_METADATA = "\n".join(
    [
        # Without this LLVM splits 512-bit vectors in two on Intel processors.
        'attributes #0 = { "prefer-vector-width"="512" }',
        '!0 = !{!"letrec"}',
        *(f'!10{r.value} = !{{!"{r.name.lower()}", !0, i64 0}}' for r in Region),
        *(f"!{r.value} = !{{!10{r.value}, !10{r.value}, i64 0}}" for r in Region),
    ]
)
