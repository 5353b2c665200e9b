"""The body of a function: instructions, locals and structured control flow."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import field
from typing import TYPE_CHECKING

from letrec.dataclass import dataclass
from letrec.native.assembly.values import Operand, Value, aggregate, literal
from letrec.native.fields import I1, I64, PTR, VOID, Field

if TYPE_CHECKING:
    from letrec.native.assembly.module import Module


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
class BasicBlock:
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
        self.is_compact = False
        """Whether the routines that are called next stay out of line."""
        self.spills_vectors = False
        self._locals: list[str] = []
        self._lines: list[str | BasicBlock] = []
        self._block: str | None = "start"
        self._count = 0

    def _fresh(self, type_: str) -> Value:
        self._count += 1
        return Value(self, type_, f"%v{self._count}")

    def value(self, type_: str, operand: Operand) -> Value:
        if isinstance(operand, Value):
            assert operand.type == type_, f"{operand} is not of type {type_}"
            return operand
        return Value(self, type_, literal(type_, operand))

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def emit(self, type_: str, instruction: str) -> Value:
        self._count += 1
        name = f"%v{self._count}"
        self._lines.append(f"  {instruction}" if type_ == VOID else f"  {name} = {instruction}")
        return Value(self, type_, name)

    def call(
        self, result: str, function: str, args: Sequence[Value], how: str = "call", tail: str = ""
    ) -> Value:
        """`how` goes before the result type, and `tail`, the call's attributes, at the end."""
        self.spills_vectors |= result[0] == "<" and not function.startswith("@llvm.")
        return self.emit(result, f"{how} {result} {function}({', '.join(map(str, args))}){tail}")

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

    def label(self, types: Sequence[str] = ()) -> BasicBlock:
        self._count += 1
        return BasicBlock(f"b{self._count}", list(map(self._fresh, types)))

    def place(self, label: BasicBlock) -> list[Value]:
        """Go on writing at `label`, and give its parameters."""
        assert self._block is None
        self._lines.append(label if label.parameters else f"{label.name}:")
        self._block = label.name
        return label.parameters

    def end(self, terminator: str) -> None:
        self.do(terminator)
        self._block = None

    def jump(self, label: BasicBlock, args: Sequence[Value] = ()) -> None:
        """Go to `label`. After a terminator there is nothing to go from, so this does nothing."""
        if self._block is not None:
            label.incoming.append((self._block, args))
            self.end(f"br label %{label.name}")

    def branch(self, test: Value, then: BasicBlock, otherwise: BasicBlock) -> None:
        self.end(f"br {test}, label %{then.name}, label %{otherwise.name}")

    def leave_if(self, test: Value, label: BasicBlock) -> None:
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
    def block(self) -> Iterator[BasicBlock]:
        """Gives the label that follows the `with` block."""
        after = self.label()
        yield after
        self.jump(after)
        self.place(after)

    @contextmanager
    def when(self, test: Value) -> Iterator[None]:
        after, then = self.label(), self.label()
        self.branch(test, then, after)
        self.place(then)
        yield
        self.jump(after)
        self.place(after)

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
    def loop(self) -> Iterator[BasicBlock]:
        """Repeats the `with` block, and gives the label that follows it."""
        with self.block() as after:
            head = self.label()
            self.jump(head)
            self.place(head)
            yield after
            self.jump(head)

    @contextmanager
    def range(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
        head, after = self.label([I64]), self.label()
        self.jump(head, [self.value(I64, start)])
        (index,) = self.place(head)
        self.leave_if(index >= stop, after)
        yield index
        self.jump(head, [index.binary("add nsw", step)])
        self.place(after)

    @property
    def attributes(self) -> str:
        """Without a frame pointer LLVM cannot align spills, and one across two pages is slow."""
        return '"frame-pointer"="all" #0' if self.spills_vectors else "#0"

    def text(self) -> str:
        """The body in braces, once only. One that was left open returns nothing."""
        if self._block is not None:
            self.ret()
        text = "\n".join(["{", "start:", *self._locals, *map(str, self._lines), "}"])
        self._locals, self._lines = [], []  # its values keep it in a cycle, long after this
        return text
