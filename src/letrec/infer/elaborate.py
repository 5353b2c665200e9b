"""Running untyped IR on types: one case for each of its operations."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import field
from typing import Any

from letrec.dataclass import dataclass
from letrec.errors import Position
from letrec.frontend import ops
from letrec.frontend.ops import Function, Local
from letrec.host.closures import Cell
from letrec.host.unbound import MISSING
from letrec.infer import interrupts
from letrec.infer.flow import Keep, Label, Variable
from letrec.infer.memory import Memory, bound
from letrec.infer.number_tables import is_table, look_up
from letrec.infer.program import USUAL_COMBINATIONS, Path, Program, Specialization
from letrec.infer.values import Frame, Generator, generators_in, make_resumable
from letrec.ir import control
from letrec.ir.builder import constant, null
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.types import BOOL, UNBOUND, Static, Tuple, Union
from letrec.library.python.iteration import iterate
from letrec.primitives.tables import LOOK_UP
from letrec.transforms.closures import CAPTURED, CLOSURE, ENVIRONMENT

_NOTHING = constant(None)
_UNBOUND = null(UNBOUND)
_TRUTH = Static(bool)
_MAX_COPIES = 10_000
_STEPS_AT_A_TIME = 64


@dataclass(eq=False)
class Activation(Frame):
    """A frame that is being run: where its jumps lead, and who takes what it yields."""

    labels: dict[Apply | None, Label] = field(default_factory=dict)
    """By the untyped node that is exited. `None` stands for the function itself."""
    repeats: dict[Apply, Label] = field(default_factory=dict)
    singles: dict[Local, Node] = field(default_factory=dict)
    """Variables that neither an assignment nor a test can change, and so no branch has to copy."""
    consumer: Callable[[Node], Any] | None = None
    called_at: Position | None = None
    """Where it is written out, unless it is the specialization itself."""


class Elaborator(Memory):
    def __init__(self, program: Program, specialization: Specialization) -> None:
        super().__init__(program, specialization)
        self.running: list[Activation] = []
        specialization.multiplied_steps = 0
        self.uncounted = 0
        self._copies = 1
        """How many times the loops around this place write it out."""

    @abstractmethod
    def apply(self, function: Node, args: Sequence[Node], labels: Sequence[str | None]) -> Node:
        """Write a call whose arguments may be named or starred."""

    def is_interruptible(self) -> bool:
        return interrupts.is_interruptible(self)

    def count_names(self, value: Node) -> int:
        """How many variables hold a value."""
        self.particulars += 1
        singles = (held for frame in self.running for held in frame.singles.values())
        return sum(held is value for held in (*self.variables.values(), *singles))

    def run_function(
        self,
        function: Function,
        args: Sequence[Node],
        generator: Generator | None = None,
        consumer: Callable[[Node], Any] | None = None,
        done: Label | None = None,
    ) -> Node:
        """Write a function's body in place, as far as `done` if that is given."""
        scope, outer = (generator.scope, generator.outer) if generator else (function, None)
        frame = Activation(function, scope, self.path / scope, outer, consumer=consumer)
        frame.called_at = None if done else self.builder.position
        entered = self.generator_entered

        def body(done: Label) -> None:
            frame.labels[None] = done
            if (consumer or function.resumes_generator) and not function.in_library:
                self.generator_entered = (self.handler,)
            self.running.append(frame)
            try:
                if frame.called_at is None and not function.in_library:
                    interrupts.allow_interrupt(self)
                self._run(frame, scope, args)
            finally:
                self.running.pop()

        if done:
            self.jump(done, body(done))  # type: ignore[func-returns-value]
        result = self.labelled(body, self._keep())
        self.generator_entered = entered
        # A generator expression that outlives the call still reads the variables around it.
        escapes = bool(generators_in(result.type))
        self._forget(lambda key: key[0] is not frame.path or (escapes and key[1].pinned))
        return result

    def iterate(self, iterable: Node, consumer: Callable[[Node], Any]) -> None:
        """Write `consumer` for each item: unrolled over a fixed tuple, and otherwise in a loop."""
        self.split(iterable, lambda member: self._iterate(member, consumer), self._keep())

    def _iterate(self, iterable: Node, consumer: Callable[[Node], Any]) -> None:
        type_, path, handler = iterable.type, self.path, self.handler
        if is_table(self, iterable) and not self.is_among(self.program.wanted, LOOK_UP):
            items = self.unpack(iterable)
            self.iterate(self.call(range, len(items)), lambda i: consumer(look_up(self, items, i)))
        elif isinstance(type_, Tuple) and type_.kind in (tuple, list):
            with self._unrolling(len(type_.items)):
                for index, item in enumerate(self.unpack(iterable)):
                    self.path = path / index
                    consumer(item)
            self.path = path
        elif isinstance(type_, Static) and isinstance(generator := type_.value, Generator):
            if generator.consumed or generator.loop_depth < self.loop_depth:
                make_resumable(self.program, generator)
            if not generator.function.in_library and any(
                frame.scope is generator.scope for frame in self.running
            ):
                make_resumable(self.program, generator)
            generator.consumed, position = True, self.builder.position
            outside = handler, position, self.generator_entered

            def resume(item: Node) -> None:
                inside = self.handler, self.builder.position, self.generator_entered
                self.handler, self.builder.position, self.generator_entered = outside
                consumer(item)
                self.handler, self.builder.position, self.generator_entered = inside

            self.run_function(generator.function, generator.args, generator, resume)
        else:
            self.iterate(self.call(iterate, iterable), consumer)

    @contextmanager
    def _unrolling(self, count: int) -> Iterator[None]:
        if self._copies > 1 and self._copies * count > _MAX_COPIES:
            self.unsupported(
                f"nested loops over tuples would write this out more than {_MAX_COPIES:,} times",
                "loop over `list(...)` of one of them",
            )
        outer, self._copies = self._copies, self._copies * count
        try:
            yield
        finally:
            self._copies = outer

    def _keep(self, frame: Activation | None = None, at: Apply | Graph | None = None) -> Keep:
        """Which variables matter on reaching `at`, or after the code about to be written."""
        paths, before = {running.path for running in self.running}, set(self.variables)
        live = frame.function.live[at] if frame and at else 0

        def keep(key: Variable) -> bool:
            if frame and key[0] is frame.path:
                return bool(live >> key[1].number & 1) or key[1].pinned
            return key[0] in paths or key in before

        return keep

    def _forget(self, keep: Keep) -> None:
        self.variables = {key: value for key, value in self.variables.items() if keep(key)}

    def _run(self, frame: Activation, graph: Graph, args: Sequence[Node] = ()) -> None:
        """Write a region. This returns if control reaches the region's own end."""
        outer, self.writing = (self.writing, self.operations), frame.function
        if not frame.function.in_library:
            self.operations = ()
        try:
            self._run_nodes(frame, graph, args)
        finally:
            self.writing, self.operations = outer

    def _run_nodes(self, frame: Activation, graph: Graph, args: Sequence[Node]) -> None:
        frame.values.update(zip(graph.parameters, args, strict=True))
        path: Path = self.path
        position = self.builder.position
        # Library code has no lines that a user could act on.
        has_lines, values = not frame.function.in_library, frame.values
        self.particulars += has_lines
        for node in graph.body:
            if node.op is control.EXIT and node.attr is graph.owner:
                break
            self.uncounted += 1
            if self.uncounted == _STEPS_AT_A_TIME:
                self.count_steps()
            self.path = path / node
            if has_lines and node.position:
                self.builder.position = node.position.called_from(frame.called_at)
            operands = [values.get(arg) or self._operand(frame, arg) for arg in node.args]
            values[node] = self._step(frame, node, operands) or _NOTHING
        self.path, self.builder.position = path, position

    def count_steps(self, copied: int = 0, spared: int = 0) -> None:
        """Report those taken, and any nodes that were `copied` in place of steps `spared`."""
        taken, self.uncounted = self.uncounted, 0
        is_multiplied = self.combinations > USUAL_COMBINATIONS
        self.program.count_steps(
            self._specialization, is_multiplied, taken + copied, taken + spared
        )

    def _operand(self, frame: Frame, node: Node) -> Node:
        if isinstance(node, Constant):
            return self.pack((), node.value) if isinstance(node.value, Function) else node
        while node not in frame.values and frame.outer:
            frame = frame.outer
        return frame.values[node]

    def _variable(self, frame: Frame, slot: Local) -> Variable:
        while frame.scope is not slot.scope and frame.outer:
            frame = frame.outer
        return frame.path, slot

    def _step(self, frame: Activation, node: Apply, args: list[Node]) -> Node | None:
        op, attr = node.op, node.attr
        if op is ops.APPLY:
            if args[0].type is _TRUTH and len(args) == 2 and args[1].type is BOOL and not attr:
                return args[1]  # the test of nearly every `if`
            return self.apply(args[0], args[1:], attr or ())
        if op is ops.GET or op is ops.PEEK:
            if single := frame.singles.get(attr):
                return single
            value = self.variables.get(key := self._variable(frame, attr), _UNBOUND)
            if op is ops.GET and UNBOUND in value.type.members:
                message = f"local variable '{attr.name}' is read before it is assigned"
                value = self.variables[key] = bound(self, value, UnboundLocalError, message)
            return value
        if op is ops.SET:
            if isinstance(args[0], Apply):
                args[0].name = args[0].name or (None if frame.function.in_library else attr.name)
            if (
                attr.is_single
                and (type_ := args[0].type) is not UNBOUND
                and type(type_) is not Union
            ):
                frame.singles[attr] = args[0]
            else:
                frame.singles.pop(attr, None)
                self.variables[self._variable(frame, attr)] = args[0]
            return None
        if node.regions:
            return self._structured(frame, node, args)
        if op.terminates:
            self._leave(frame, node, args)
        match op:
            case ops.GET_EXTERNAL if frame.function.in_library:
                found = attr[0].get()
                assert found is not MISSING, attr[1]
                return self.lift(found)
            case ops.GET_EXTERNAL:
                return bound(
                    self, self.external(*attr), NameError, f"name '{attr[1]}' is not defined"
                )
            case ops.SET_EXTERNAL:
                self.set_external(attr[0], attr[1], args[0])
            case ops.NEW_CELL:
                return self.new_record(Cell, {"value": null(UNBOUND)}, by_content=False)
            case ops.GET_CELL:
                return self._read_cell(frame, node, args[0])
            case ops.SET_CELL:
                self.set_field(args[0], "value", args[1])
            case ops.YIELD:
                assert frame.consumer
                frame.consumer(args[0])
            case ops.UNSUPPORTED:
                self.unsupported(*attr)
            case _:
                return self._closure_step(node, args)
        return None

    def _read_cell(self, frame: Activation, node: Apply, cell: Node) -> Node:
        value = self.get_field(cell, "value")
        is_own = (
            node.args[0].is_call(ops.NEW_CELL) or node.attr in frame.function.generator_variables
        )
        error = UnboundLocalError if is_own else NameError
        return bound(self, value, error, f"variable '{node.attr}' is read before it is assigned")

    def _closure_step(self, node: Apply, args: list[Node]) -> Node:
        if node.op is CAPTURED:
            return self.get_field(args[0], str(node.attr))
        if node.op is ENVIRONMENT:
            fields = {str(index): value for index, value in enumerate(args)}
            return self.new_record(node.attr.environment_class, fields)
        assert node.op is CLOSURE and isinstance(args[0].type, Tuple)
        return self.pack([args[1]], args[0].type.kind)

    def _leave(self, frame: Activation, node: Apply, args: list[Node]) -> None:
        if node.op is control.RAISE:
            self._specialization.raises |= not (frame.function.in_library or self.handler)
            self.doubt_refusal(args[0])
            self.throw(args[0])
        if node.op is control.REPEAT:
            self.jump(frame.repeats[node.attr])
        returns = node.op is control.RETURN and not frame.consumer
        self.jump(frame.labels[node.attr], args[0] if returns else None)

    def _structured(self, frame: Activation, node: Apply, args: list[Node]) -> Node | None:
        region, keep = node.regions[0], self._keep(frame, node)
        is_users = not frame.function.in_library

        def enter(done: Label, *args: Node) -> None:
            frame.labels[node] = done
            self._run(frame, region, args)

        def go_round(again: Label, done: Label) -> None:
            frame.repeats[node] = again
            if is_users:
                interrupts.begin_trip(self)
            enter(done)

        def consume(item: Node) -> None:
            if is_users:
                interrupts.begin_trip(self)
            self.labelled(lambda done: enter(done, item), self._keep(frame, node))
            self._forget(self._keep(frame, node))

        def attempt(done: Label, handler: Label) -> None:
            self.handler = handler
            if awaits := is_users and node.attr:
                interrupts.await_interrupts(self)
            enter(done)
            if awaits:
                interrupts.allow_interrupt(self)
            self.jump(done)

        def guard(done: Label) -> None:
            handlers = node.regions[1]
            exception = self.labelled(
                lambda label: attempt(done, label), self._keep(frame, handlers)
            )
            self._run(frame, handlers, [exception])

        match node.op:
            case control.IF:
                if is_users:
                    self.program.users_tests.add(args[0])
                then, otherwise = (lambda r=r: self._run(frame, r) for r in node.regions)
                return self.branch(args[0], then, otherwise, keep)
            case control.BLOCK:
                return self.labelled(enter, keep)
            case control.LOOP:
                return self.loop(go_round, self._keep(frame, region), keep)
            case ops.TRY:
                return self.labelled(guard if self.known(args[0]) else enter, keep)
            case ops.FOR:
                self._forget(keep)
                self.iterate(args[0], consume)
                return None
        origin = node.position
        return constant(Generator(frame.function, region, frame, args, self.loop_depth, origin))
