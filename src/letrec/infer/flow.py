"""Writing typed control flow while the types are still being found.

Inference runs a function on types instead of values, and writes typed IR as it goes. What is known
is computed on the spot, so a branch on a constant leaves no trace. Where paths meet, the values
that differ become results of the structured node, at the join of their types.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import reduce
from types import MethodType
from typing import Any, NoReturn, TypeVar

import numpy as np

from letrec.dataclass import dataclass
from letrec.errors import ROUTINE, CompileError, Unsupported
from letrec.frontend.ops import Function, Local
from letrec.host.failures import Part, Stop
from letrec.host.reflection import spelling
from letrec.infer.classes import why_opaque
from letrec.infer.kinds import Thrown, thrown
from letrec.infer.lattice import SEQUENCE, tuple_depth, with_fields
from letrec.infer.program import MAX_TYPE_DEPTH, Path, Problem, Program, Specialization
from letrec.infer.targets import describe, is_numerical
from letrec.infer.values import Generator, generators_in, make_resumable, original
from letrec.infer.witnesses import NoTrial, Operation
from letrec.ir.builder import Builder, constant, null
from letrec.ir.control import BLOCK, EXIT, IF, RAISE, REPEAT, UNREACHABLE
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import (
    EXCEPTION,
    NEVER,
    NONE,
    OBJECT,
    UNBOUND,
    Heap,
    List,
    Origin,
    Scalar,
    Static,
    Tuple,
    Type,
    Union,
    is_mixed,
    parts,
    union,
)
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG, TUPLE_GET
from letrec.primitives.failure import CHECK, NEW_EXCEPTION, Failure
from letrec.primitives.heap import NEW_LIST
from letrec.primitives.origins import IS_NUMPY, MIX
from letrec.primitives.scalar import CAST, INVERT, Elementwise

T = TypeVar("T")
Variable = tuple[Path, Local]
"""A slot in one activation of its function. Several are live at once where calls are inlined."""
Keep = Callable[[Variable], bool]

UNKNOWN = "must be known at compile time"
NO_RESULT = constant(None)
"""The None of a `callback` whose result was not described."""

_MAX_LOOP_PASSES = 40
_MAX_TUPLE_BREADTH = 100_000
_BOUND_METHOD = Tuple([NEVER, NEVER], MethodType).key


class Diverged(Exception):
    """Control does not go on from here. The graph being written has its terminator."""


@dataclass(eq=False)
class Label:
    """Somewhere to jump to. `node` joins the graph only if the jumps turn out to need it."""

    node: Apply
    op: Primitive = EXIT


@dataclass(slots=True)
class Edge:
    """A jump whose terminator still waits for its operands."""

    label: Label
    terminator: Apply
    variables: dict[Variable, Node]
    value: Node


def _same(a: Node, b: Node) -> bool:
    if isinstance(a, Constant) and isinstance(b, Constant):
        is_static = isinstance(a.type, Static)
        return a.type is b.type and (is_static or spelling(a.value) == spelling(b.value))
    return a is b


def _as_template(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


class ControlFlow(ABC):
    """The control flow of one specialization as it is being written."""

    def __init__(self, program: Program, specialization: Specialization) -> None:
        self.program = program
        self.lattice = program.lattice
        self._specialization = specialization
        call = specialization.called_at
        borrowed = call and replace(call, function=ROUTINE, callers=())
        self.builder = Builder(specialization.graph, position=borrowed)
        self.variables: dict[Variable, Node] = {}
        self.path = specialization.path
        self.handler: Label | None = None
        self.generator_entered: tuple[Label | None, ...] = ()
        """Within a user's generator, the handler that a `StopIteration` must not reach."""
        self.dead_ends = specialization.dead_ends
        self.fields_read: dict[Node, tuple[type, str]] = {}
        """The class and name of the field that each of these values has come from."""
        self.texts: dict[Node, set[str]] = {}
        """The values that some strings can have."""
        self.loop_depth = 0
        self.combinations = 1
        """How many times the splits around this place write it out."""
        self.operands: Sequence[Node] = ()
        """Those of the rule that is running."""
        self.writing: Function | None = None
        """The function whose own code is being run."""
        self.operations: tuple[Operation, ...] = ()
        """The calls between the user's code and this place, outermost first."""
        self.particulars = 0
        """How often the code has depended on where it is written, or left a trace of that."""
        self.callees: list[Specialization] = []
        self.mistakes = 0
        self._edges: list[Edge] = []
        self._bound: dict[Node, list[Type | None]] = {}
        """For a value in which bound methods have met, the type of each."""

    @property
    def specialization(self) -> Specialization:
        """The one that is being written. What a rule makes of it holds for no other."""
        self.particulars += 1
        return self._specialization

    def note_callee(self, callee: Specialization) -> None:
        callee.call_at(self._specialization.order)
        self._specialization.callees[callee] = None
        self.callees.append(callee)

    def note_mistake(self) -> None:
        self._specialization.mistakes.add(self.builder.position)
        self.mistakes += 1

    # Values

    def emit(self, op: Primitive, *args: Node, attr: Any = None, type: Type | None = None) -> Node:
        if isinstance(op, Elementwise) and all(isinstance(arg, Constant) for arg in args):
            node = Apply(op, args, attr, type or NONE)
            node.type = type or op.typing(node)
            assert op.meaning
            with np.errstate(all="ignore"):
                return constant(op.meaning(node, *(arg.value for arg in args)), node.type)  # type: ignore[attr-defined]
        return self.settle(self.builder.emit(op, *args, attr=attr, type=type))

    def settle(self, value: Node) -> Node:
        """A value that has only one possibility is a constant, and one with none never arrives."""
        if value.type is NEVER:
            self.stop(UNREACHABLE)
        return null(value.type) if isinstance(value.type, Static) else value

    def stop(self, op: Primitive, *args: Node) -> NoReturn:
        self.builder.emit(op, *args, type=NONE)
        raise Diverged

    def pack(self, items: Iterable[Node], kind: Hashable = None) -> Node:
        packed = self.emit(MAKE_TUPLE, *items, attr=None if kind is tuple else kind)
        if packed.type.breadth > _MAX_TUPLE_BREADTH:
            self.unsupported(
                f"this tuple holds more than {_MAX_TUPLE_BREADTH:,} values, with those it nests",
                "use a list or an array",
            )
        return packed

    def unpack(self, value: Node) -> list[Node]:
        """The items of a value of `Tuple` type."""
        assert isinstance(value.type, Tuple)
        if isinstance(value, Apply) and value.op is MAKE_TUPLE:
            return list(value.args)
        return [self.emit(TUPLE_GET, value, attr=i) for i in range(len(value.type.items))]

    def cast(self, value: Node, type_: Scalar) -> Node:
        if value.type is type_:
            return value
        if is_mixed(type_):
            return self.emit(MIX, self.cast(value, Scalar(type_.dtype)), value)
        return self.emit(CAST, value, type=type_)

    def has_type(self, value: Node, test: Callable[[Type], bool]) -> Node:
        """Whether `value` is one of the members that pass `test`. A branch on it narrows."""
        keys = tuple(member.key for member in value.type.members if test(member))
        if len(keys) in (0, len(value.type.members)):
            return constant(bool(keys))
        return self.emit(HAS_TAG, value, attr=keys)

    def narrow(self, value: Node, members: Iterable[Type]) -> Node:
        narrowed = union(members)
        if isinstance(narrowed, Static):
            return null(narrowed)
        return value if narrowed is value.type else self.emit(RETAG, value, type=narrowed)

    def without(self, value: Node, absent: Type) -> Node:
        """`value`, where a test has shown that it is not of this one type."""
        return self.narrow(value, (member for member in value.type.members if member is not absent))

    def coerce(self, value: Node, wide: Type) -> Node:
        """`value` at a type that has been joined with its own."""
        source = value.type
        if source is wide or (isinstance(source, Heap) and isinstance(wide, Heap)):
            return value
        if isinstance(source, Union):
            pairs = [(member, wide.member(member.key)) for member in source.members]
            if all(b and (isinstance(a, Heap) or a is b) for a, b in pairs):
                return self.emit(RETAG, value, type=wide)
            return self.split(value, lambda member: self.coerce(member, wide))
        if isinstance(wide, Union):
            member = wide.member(source.key) or wide.member(SEQUENCE)
            assert member
            return self.emit(RETAG, self.coerce(value, member), type=wide)
        if isinstance(wide, Scalar):
            return self.cast(value, wide)
        items = self.unpack(value)
        if isinstance(wide, List):
            item_type = self.field_type(wide, "item")
            return self.emit(NEW_LIST, *(self.coerce(item, item_type) for item in items), type=wide)
        assert isinstance(wide, Tuple)
        return self.pack(map(self.coerce, items, wide.items), wide.kind)

    def field_type(self, heap: Heap, name: str) -> Type:
        """What a field holds so far. If that grows, this specialization is written again."""
        self.program.consulted.add((heap, name))
        seen = self.lattice.canonical(heap.fields[name])
        self._specialization.assumptions.append(
            lambda: self.lattice.canonical(heap.fields[name]) is seen
        )
        return seen

    def field_names(self, heap: Heap) -> list[str]:
        names = list(heap.fields)
        self._specialization.assumptions.append(lambda: len(heap.fields) == len(names))
        return names

    def require_stored(self, value: Node) -> Node:
        """A value that is kept anywhere cannot be a generator that only exists as inlined code."""
        if generators := generators_in(value.type):
            make_resumable(self.program, *generators)
        return value

    # Errors

    def unsupported(self, message: str, hint: str | None = None) -> NoReturn:
        """What letrec lacks. It is refused if every path gets here, and is otherwise a stop."""
        if gate := self.specialization.gate:
            self.builder.position = gate.position
            self.dead_ends.append(self._problem(message, hint, forgivable=False))
            self._write_stop(*self._refusal_of(gate.target, message))
        self.dead_ends.append(self._problem(message, hint, forgivable=False))
        self._write_stop(message, hint)

    def _problem(self, message: str, hint: str | None, *, forgivable: bool) -> Problem:
        # What a closure captures may have to be a constant, or it may be hashed or named.
        types = [arg.type for call in self.operations for arg in call.args]
        by_value = message.endswith(UNKNOWN) or any(OBJECT in parts(t) for t in with_fields(types))
        return Problem(message, self.builder.position, hint, forgivable, by_value)

    def refuse_call(self, target: Any, reason: str | None = None) -> NoReturn:
        self.unsupported(*self._refusal_of(target, reason))

    def _refusal_of(self, target: Any, reason: str | None) -> tuple[str, str]:
        hint = "call it outside the compiled function, or through `letrec.callback`"
        if self.specialization.order:
            hint = (
                "call it outside what is differentiated, or through `letrec.callback` in a "
                "function that has a `custom_jvp` rule"
            )
        because = f": in its source, {reason}" if reason else ""
        return f"{describe(target)} is not supported in compiled code{because}", hint

    def _write_stop(self, message: str, hint: str | None) -> NoReturn:
        failure = Failure(Unsupported, Stop(message, self.builder.position, hint))
        self.stop(RAISE, self.emit(NEW_EXCEPTION, attr=failure, type=EXCEPTION))

    @contextmanager
    def stopping(self) -> Iterator[None]:
        """Make an error a problem of this path alone. The block must change no type."""
        try:
            yield
        except CompileError as error:
            self.builder.position = error.position or self.builder.position
            self.unsupported(error.message, error.hint)

    def invalid(
        self, cls: type[Exception], message: str, hint: str | None = None, *, certain: bool = False
    ) -> NoReturn:
        """An operation that fails for these types. Under `try` that may be the intent.

        It raises only what Python is known to: because a trial shows it, or because the language
        itself makes it `certain`. Otherwise it is a gap in letrec, which no handler may see.
        """
        for operand in self.operands:
            if operand is NO_RESULT:
                self.unsupported(
                    "this `callback` gives None, because it has no `result_like`",
                    "pass a value of the type of its result as `result_like`",
                )
            # Python may well accept what is only invalid because compiled code cannot look into it.
            if isinstance(operand.type, Static) and (reason := why_opaque(operand.type.value)):
                self.unsupported(*reason)
        self.note_mistake()
        raised = self._raised_by_python(cls, certain)
        if self.specialization.gate and not raised:
            self.unsupported(message, hint)
        if not (self.handler and raised):
            self.dead_ends.append(self._problem(message, hint, forgivable=True))
        if raised:
            self.fail(raised, _as_template(message))
        self._write_stop(f"in compiled code, {message}", hint)

    def _raised_by_python(self, cls: type[Exception], certain: bool) -> type[Exception] | None:
        """The outermost call that can be tried decides. Builtins fail as their parts do."""
        for operation in self.operations:
            with suppress(NoTrial):
                error = operation.trial(self.field_type)
                return next((c for c in (cls, TypeError) if isinstance(error, c)), None)
            if is_numerical(operation.target):
                return None
        return cls if certain and not (self.writing and self.writing.is_numerical) else None

    def doubt_refusal(self, exception: Node) -> None:
        """The library is about to raise. If it does so for all values, NumPy must raise as well."""
        call, kind = next(iter(self.operations), None), thrown(exception.type)
        if not (call and kind and call.graph is self.builder.graph and is_numerical(call.target)):
            return
        if all(edge.label is self.handler for edge in self._edges[call.jumps :]):
            # Samples may be refused for their shapes, but never with a `TypeError`.
            expected = TypeError if kind.cls is TypeError else Exception
            with suppress(NoTrial):
                if not isinstance(call.trial(self.field_type), expected):
                    self.unsupported(f"this form of {describe(call.target)} is not supported")

    def fail(self, cls: type[Exception], message: str, *payload: Node) -> NoReturn:
        exception = self.emit(NEW_EXCEPTION, *payload, attr=Failure(cls, message), type=EXCEPTION)
        self.throw(self.pack([exception, constant(Part.TEXT)], Thrown(cls, 1)))

    def throw(self, exception: Node) -> NoReturn:
        """Raise a value whose members are all of the kind `Thrown`."""
        classes = [kind.cls for member in exception.type.members if (kind := thrown(member))]
        if TypeError in classes or IndexError in classes:
            self.note_mistake()
        self.particulars += StopIteration in classes
        stops = self.generator_entered == (self.handler,) and StopIteration in classes
        if StopIteration in classes and not stops:
            self.program.called.add(StopIteration)
            if not self.handler:
                self.program.called.add((StopIteration, self._specialization))
        if self.handler and not stops:
            self.jump(self.handler, exception)
        if isinstance(exception.type, Union):
            self.split(exception, self.throw)
        if stops:
            self.fail(RuntimeError, "generator raised StopIteration")
        self.stop(RAISE, self.escaping(exception))

    @abstractmethod
    def escaping(self, exception: Node) -> Node:
        """The `EXCEPTION` that carries all of an exception to Python."""

    def check(self, holds: Node, cls: type[Exception], message: str, *payload: Node) -> None:
        """Raise at run time unless `holds`. The message is a template for the payload."""
        if self.handler or isinstance(holds, Constant):
            self.branch(holds, lambda: None, lambda: self.fail(cls, message, *payload))
        else:
            self.require(holds, cls, message, *payload)

    def abort(self, cls: type[Exception], message: str, *payload: Node) -> NoReturn:
        """End the call at a limit of letrec's. CPython would go on, so no handler may see it."""
        failure = Failure(cls, message)
        self.stop(RAISE, self.emit(NEW_EXCEPTION, *payload, attr=failure, type=EXCEPTION))

    def require(self, holds: Node, cls: type[Exception], message: str, *payload: Node) -> None:
        """`abort` unless `holds`."""
        if not isinstance(holds, Constant):
            self.emit(CHECK, holds, *payload, attr=Failure(cls, message), type=NONE)
        elif not holds.value:
            self.abort(cls, message, *payload)

    # Jumps

    def jump(self, label: Label, value: Node | None = None) -> NoReturn:
        terminator = self.builder.emit(label.op, attr=label.node, type=NONE)
        self._edges.append(Edge(label, terminator, self.variables, value or constant(None)))
        raise Diverged

    def run_to(self, label: Label, body: Callable[[], Node | None]) -> None:
        """Write `body` and then a jump to `label`, unless it ends some other way."""
        saved = self.builder.graph, self.builder.position, self.path, self.handler
        entered = self.generator_entered
        try:
            self.jump(label, body())
        except Diverged:
            self.generator_entered = entered
            self.builder.graph, self.builder.position, self.path, self.handler = saved

    def take_edges(self, label: Label, start: int = 0) -> list[Edge]:
        recent = self._edges[start:]
        self._edges[start:] = [edge for edge in recent if edge.label is not label]
        return [edge for edge in recent if edge.label is label]

    def labelled(self, body: Callable[[Label], Node | None], keep: Keep | None = None) -> Node:
        """Write `body`, which may jump to its end, and give the value that it ends with."""
        graph, mark, start = self.builder.graph, self.builder.graph.body.last, len(self._edges)
        label = Label(Apply(BLOCK, type=NONE, position=self.builder.position))
        keep = keep or dict(self.variables).__contains__
        self.run_to(label, lambda: body(label))
        edges = self.take_edges(label, start)
        if not edges:
            raise Diverged
        if len(edges) == 1 and edges[0].terminator.graph is graph:
            return self._fall_through(edges[0])
        _move(mark.next if mark else graph.body.first, label.node.add_region())
        graph.body.insert(label.node)
        return self._merge(label.node, edges, keep)

    def branch(
        self,
        test: Node,
        then: Callable[[], Node | None],
        otherwise: Callable[[], Node | None] = lambda: None,
        keep: Keep | None = None,
    ) -> Node:
        if isinstance(test, Constant):
            return (then if test.value else otherwise)() or constant(None)
        node = self.builder.emit(IF, test, type=NONE)
        label, before, start = Label(node), self.variables, len(self._edges)
        for truth, arm in ((True, then), (False, otherwise)):
            with self.builder.inside(node.add_region()):
                self.variables = dict(before)
                self._assume(test, truth)
                self.run_to(label, arm)
        edges = self.take_edges(label, start)
        if len(edges) == 1:
            # Only one arm goes on, so it need not be nested, and what it knows stays known.
            arm_graph = edges[0].terminator.graph
            assert arm_graph
            value = self._fall_through(edges[0])
            _move(arm_graph.body.first, self.builder.graph)
            Builder(arm_graph).exit(node)
            return value
        return self._merge(node, edges, keep or before.__contains__)

    def first_case(
        self, cases: Sequence[tuple[Node, Callable[[], Node]]], otherwise: Callable[[], Node]
    ) -> Node:
        """The value of the first case whose test holds."""

        def body(done: Label) -> Node:
            outer = self.path
            for index, (test, case) in enumerate(cases):
                self.path = outer / index
                self.branch(test, lambda: self.jump(done, case()))  # noqa: B023
            return otherwise()

        return self.labelled(body)

    def _assume(self, test: Node, truth: bool) -> None:
        """Narrow the variables that hold what `test` tested."""
        while isinstance(test, Apply) and test.op is INVERT:
            test, truth = test.args[0], not truth
        if isinstance(test, Apply) and test.op is HAS_TAG:
            (subject,) = test.args
            holders = [key for key, value in self.variables.items() if value is subject]
            if holders:
                members = [m for m in subject.type.members if (m.key in test.attr) is truth]
                self.variables.update(dict.fromkeys(holders, self.narrow(subject, members)))

    def split(
        self, value: Node, each: Callable[[Node], Node | None], keep: Keep | None = None
    ) -> Node:
        """Write `each` for every member of a union. What fails for only some raises at run time."""
        if not isinstance(value.type, Union):
            return each(value) or constant(None)
        return self._each_case(
            {member.key: member for member in value.type.members},
            lambda member: self.emit(HAS_TAG, value, attr=(member.key,)),
            lambda member: each(self.narrow(value, [member])),
            keep,
        )

    def split_origin(self, value: Node, each: Callable[[Node], Node | None]) -> Node:
        """`split`, and write `each` for both of the classes that a mixed scalar may have."""
        if isinstance(value.type, Union):
            return self.split(value, lambda member: self.split_origin(member, each))
        if not (isinstance(value.type, Scalar) and is_mixed(value.type)):
            return each(value) or constant(None)
        return self._each_case(
            {origin: Scalar(value.type.dtype, origin) for origin in (Origin.NUMPY, Origin.PYTHON)},
            lambda _: self.emit(IS_NUMPY, value),
            lambda type_: each(self.cast(value, type_)),
        )

    def _each_case(
        self,
        cases: Mapping[Hashable, T],
        test: Callable[[T], Node],
        each: Callable[[T], Node | None],
        keep: Keep | None = None,
    ) -> Node:
        """The last case needs no `test`."""
        members, first_problem, valid = list(cases), len(self.dead_ends), []

        def arm(done: Label, member: Hashable) -> NoReturn:
            count = len(self.dead_ends)
            self.path /= member
            try:
                self.jump(done, each(cases[member]))
            finally:
                valid.append(len(self.dead_ends) == count)

        def choose(done: Label) -> NoReturn:
            before = self.variables
            for member in members[:-1]:
                node = self.builder.emit(IF, test(cases[member]), type=NONE)
                with self.builder.inside(node.add_region()):
                    self.variables = dict(before)
                    self.run_to(done, lambda: arm(done, member))  # noqa: B023
                Builder(node.add_region()).exit(node)
            self.variables = before
            arm(done, members[-1])

        self.combinations *= len(members)
        try:
            return self.labelled(choose, keep)
        finally:
            self.combinations //= len(members)
            found = self.dead_ends[first_problem:]
            graver = [end for end in found if not (isinstance(end, Problem) and end.forgivable)]
            if graver or any(valid):
                self.dead_ends[first_problem:] = graver

    def split_all(self, values: Sequence[Node], each: Callable[..., Node | None]) -> Node:
        """`split` over several values at once."""
        for i, value in enumerate(values):
            if isinstance(value.type, Union):
                before, after = values[:i], values[i + 1 :]
                return self.split(value, lambda v: self.split_all([*before, v, *after], each))  # noqa: B023
        return each(*values) or constant(None)

    def loop(self, body: Callable[[Label, Label], None], keep: Keep, keep_after: Keep) -> Node:
        """Write `body(again, done)` until the types of the variables that go round are stable."""
        graph = self.builder.graph
        entering = {key: value for key, value in self.variables.items() if keep(key)}
        carried: dict[Variable, Type] = self._specialization.loops.setdefault(self.path, {})
        mark, start, problems = graph.body.last, len(self._edges), len(self.dead_ends)
        for _ in range(_MAX_LOOP_PASSES):
            initial = [entering.get(key, null(UNBOUND)) for key in carried]
            for key, value in zip(carried, initial, strict=True):
                carried[key] = self.lattice.join(carried[key], self.require_stored(value).type)
            with self.builder.loop(map(self.coerce, initial, carried.values())) as node:
                header = dict(entering)
                for key, parameter in zip(carried, self.builder.graph.parameters, strict=True):
                    parameter.name, header[key] = key[1].name, self.settle(parameter)
                self.variables = dict(header)
                again, done = Label(node, REPEAT), Label(node)
                self.loop_depth += 1
                self.run_to(again, lambda: body(again, done))  # noqa: B023
                self.loop_depth -= 1
            repeats = self.take_edges(again, start)
            if not self._carry(carried, header, repeats, keep):
                for edge in repeats:
                    values = [edge.variables.get(key, null(UNBOUND)) for key in carried]
                    self.complete(edge, values, list(carried.values()))
                return self._merge(node, self.take_edges(done, start), keep_after)
            _move(mark.next if mark else graph.body.first, Graph())
            del self._edges[start:], self.dead_ends[problems:]
            if any(tuple_depth(type_) > MAX_TYPE_DEPTH for type_ in carried.values()):
                break
        self.unsupported(
            "a variable has a new type on every pass of this loop",
            "keep what grows in a list, whose type does not depend on its size",
        )

    def _carry(
        self,
        carried: dict[Variable, Type],
        header: dict[Variable, Node],
        repeats: list[Edge],
        keep: Keep,
    ) -> bool:
        """Widen `carried` by what the back edges bring, and say whether it grew."""
        grew = False
        for edge in repeats:
            for key in filter(keep, header | edge.variables):
                old, new = header.get(key, null(UNBOUND)), edge.variables.get(key, null(UNBOUND))
                if key in carried or not _same(original(old), original(new)):
                    joined = self.lattice.join(old.type, self.require_stored(new).type)
                    grew |= key not in carried or joined is not self.lattice.canonical(carried[key])
                    carried[key] = self.lattice.join(carried.get(key, NEVER), joined)
        return grew

    def _fall_through(self, edge: Edge) -> Node:
        assert edge.terminator.graph
        edge.terminator.graph.body.remove(edge.terminator)
        self.variables = edge.variables
        return edge.value

    def complete(self, edge: Edge, values: Sequence[Node], types: Sequence[Type]) -> None:
        """Give a jump its operands. Converting them may branch, so it goes back in last."""
        graph = edge.terminator.graph
        assert graph
        graph.body.remove(edge.terminator)
        saved, self.variables = self.variables, {}
        with self.builder.inside(graph):
            edge.terminator.args = list(map(self.coerce, values, types))
        self.variables = saved
        graph.body.insert(edge.terminator)

    def receiver_for(self, bound: Node, method: Node, receiver: Node) -> Node:
        """The receiver of a bound method, as one of those that its function was bound to.

        Joining their types forgets the pairs, and each method would be compiled for every class.
        """
        pairs = [t.items for t in self._bound.get(original(bound), ()) if isinstance(t, Tuple)]
        keys = {m.key for own, to in pairs if own.member(method.type.key) for m in to.members}
        members = [member for member in receiver.type.members if member.key in keys]
        return self.narrow(receiver, members) if 0 < len(members) == len(keys) else receiver

    def _merge(self, node: Apply, edges: list[Edge], keep: Keep) -> Node:
        if not edges:
            self.stop(UNREACHABLE)
        columns: list[list[Node]] = []

        def merged(values: list[Node], key: Variable | None) -> Node:
            first, source = values[0], original(values[0])
            if all(_same(first, value) for value in values) and _outside(first, node):
                return first
            if generators := [g for value in values for g in generators_in(value.type)]:
                make_resumable(self.program, *generators)
            types = [value.type for value in values]
            joined = reduce(lambda a, b: self.lattice.join(a, b, (self.path, key)), types, NEVER)
            # The arms of a type test each hold their part of a value that is still there.
            unchanged = all(original(value) is source for value in values) and _outside(
                source, node
            )
            if unchanged and self.lattice.covers(source.type, joined):
                return self.narrow(source, joined.members)
            columns.append(values)
            result = self.settle(node.add_result(joined, key and key[1].name))
            if joined.member(_BOUND_METHOD):
                self._bound[result] = [t.member(_BOUND_METHOD) for t in types]
            return result

        keys = dict.fromkeys(key for edge in edges for key in edge.variables)
        variables = {
            key: merged([edge.variables.get(key) or null(UNBOUND) for edge in edges], key)
            for key in filter(keep, keys)
        }
        value = merged([edge.value for edge in edges], None)
        for index, edge in enumerate(edges):
            self.complete(edge, [c[index] for c in columns], [r.type for r in node.results])
        self.variables = variables
        return value


def _move(first: Apply | None, destination: Graph) -> None:
    """Move a node and all that follow it to the end of another graph."""
    while first and first.graph:
        following = first.next
        first.graph.body.remove(first)
        destination.body.insert(first)
        first = following


def _outside(value: Node, node: Apply) -> bool:
    """Whether a value that can be read inside `node` can still be read after it."""
    if isinstance(value, Constant) and isinstance(value.value, Generator):
        return all(_outside(arg, node) for arg in value.value.args)
    graph = value.graph
    while graph and graph.owner and graph.owner is not node:
        graph = graph.owner.graph
    return not graph or graph.owner is not node
