"""Lets a segment run again, though other code may have changed what it read or interrupted it.

The first run notes what each *flag* gave, and a replay recalls that. A log has an entry only where
a value is not the one expected: the last one again, or for an int the next in its series.
"""

from collections.abc import Hashable, Sequence
from functools import cached_property

from letrec.analysis.type_properties import TypeProperties, contents
from letrec.autodiff.flow import callees
from letrec.autodiff.idioms import become_item
from letrec.autodiff.journal import Answers, with_parameter
from letrec.host.standins import stand_in_for
from letrec.ir.builder import Builder, constant
from letrec.ir.components import reachable
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Role
from letrec.ir.traversal import functions, named_graph, nodes_in, subtree
from letrec.ir.types import INT, STR, Array, Heap, Record, Scalar, Static, Tuple, Type
from letrec.primitives.aggregate import IS_NULL, MAKE_TUPLE, TUPLE_GET
from letrec.primitives.array import SAME_VIEW, written_arrays
from letrec.primitives.heap import (
    APPEND,
    GET_FIELD,
    GET_ITEM,
    LENGTH,
    NEW_LIST,
    NEW_RECORD,
    SAME_OBJECT,
    SET_ITEM,
    field_of,
)
from letrec.primitives.host import may_write_arrays, turn_of
from letrec.primitives.idioms import advance, get, items
from letrec.primitives.scalar import ADD, EQUAL, GREATER, LESS, MULTIPLY, SUBTRACT
from letrec.primitives.sharing import IS_INTERRUPTED, TAKE_INTERRUPT
from letrec.primitives.text import STR_EQUAL


def _is_flag(node: Apply) -> bool:
    field = field_of(node) if node.op in (GET_FIELD, GET_ITEM, LENGTH) else None
    is_read = bool(field and field[1] in field[0].flags) and not isinstance(node.type, Static)
    return is_read or node.op in (IS_INTERRUPTED, TAKE_INTERRUPT)


def _key(node: Apply) -> Hashable:
    return node.op, field_of(node)


class Flags:
    """Those that a loop reads, with all that it calls."""

    def __init__(self, loop: Apply) -> None:
        own = list(subtree(loop))
        called = functions(*filter(None, (named_graph(arg) for node in own for arg in node.args)))
        self._nodes = [*own, *nodes_in(called)]
        self._reads = list(filter(_is_flag, self._nodes))

    @cached_property
    def _written(self) -> set[tuple[Heap, str]]:
        return set(filter(None, (field_of(n) for n in self._nodes if n.op.has(Role.WRITTEN))))

    def _can_log(self, read: Apply) -> bool:
        """A replay must work on its own objects, wherever it changes them."""
        if not (field := field_of(read)):
            return True
        changed, (owner, _) = {heap for heap, _ in self._written}, field
        if owner in changed and (not isinstance(owner, Record) or stand_in_for(owner.cls)):
            return False
        held = reachable([read.type], contents)
        if TypeProperties().differentiable(read.type) or not changed.isdisjoint(held):
            return False
        if any(isinstance(part, Heap | Array) for part in held) and field in self._written:
            return False
        return {array.type for n in self._nodes for array in written_arrays(n)}.isdisjoint(held)

    @property
    def are_repeatable(self) -> bool:
        """Whether a replay takes the same path. A checkpoint puts back what the loop writes."""
        lost = [read for read in self._reads if not self._can_log(read)]
        if lost and any(map(may_write_arrays, self._nodes)):
            return False
        waits = any(turn.waits for turn in filter(None, map(turn_of, self._nodes)))
        return not waits or all(field_of(read) in self._written for read in lost)

    def logging(self, b: Builder, segment: Graph) -> tuple[Graph, list[Node]]:
        """A segment with the logs as a last argument, if it needs any. `NULL` ones note nothing."""
        logs = {_key(read): _Log(read.type) for read in self._reads if self._can_log(read)}
        if not logs:
            return segment, []
        made = b.emit(MAKE_TUPLE, *(log.new(b) for log in logs.values()))

        def is_logged(node: Apply) -> bool:
            return _is_flag(node) and _key(node) in logs

        def rewrite(read: Apply, given: Node) -> None:
            b = Builder.ahead_of(read)
            own = b.emit(TUPLE_GET, given, attr=list(logs).index(_key(read)))
            become_item(read, b.emit(MAKE_TUPLE, logs[_key(read)].read(b, own, read)), 0)

        users = [f for f in reachable([segment], callees) if any(map(is_logged, f.walk()))]
        return with_parameter(segment, [segment, *users], made.type, is_logged, rewrite), [made]


class _Log:
    """An entry is the number of a read, its value, and the step from the value before.

    A checkpoint rewinds the `count` of reads and the `cursor`, but neither list.
    """

    def __init__(self, type_: Type) -> None:
        lists = {"reached": Answers(INT), "entries": Answers(Tuple([INT, type_, INT]))}
        self.type = Record("log", {"count": INT, "cursor": INT, **lists})

    def new(self, b: Builder) -> Node:
        reached = b.emit(NEW_LIST, constant(0), type=self.type.fields["reached"])
        entries = b.emit(NEW_LIST, type=self.type.fields["entries"])
        return b.emit(NEW_RECORD, constant(0), constant(0), reached, entries, type=self.type)

    def read(self, b: Builder, log: Node, node: Apply) -> Node:
        def count() -> list[Node]:
            reached = b.emit(GET_ITEM, get(b, log, "reached"), constant(0))
            return [b.emit(LESS, advance(b, log, 1, "count"), reached)]

        def first_run() -> list[Node]:
            value = b.emit(node.op, *node.args, attr=node.attr, type=node.type)
            b.branch(is_idle, tuple, lambda: self._note(b, log, value))
            return [value]

        is_idle = b.emit(IS_NULL, log)
        (is_replay,) = b.branch(is_idle, lambda: [constant(False)], count)
        return b.branch(is_replay, lambda: [self._recall(b, log)], first_run)[0]

    def _expected(self, b: Builder, log: Node, count: Node) -> Node:
        last = b.apply(SUBTRACT, get(b, log, "cursor"), 1)
        start, value, step = items(b, b.emit(GET_ITEM, get(b, log, "entries"), last))
        if value.type is not INT:
            return value
        return b.emit(ADD, value, b.emit(MULTIPLY, step, b.emit(SUBTRACT, count, start)))

    def _recall(self, b: Builder, log: Node) -> Node:
        count, cursor, entries = (get(b, log, name) for name in ("count", "cursor", "entries"))
        with b.when(b.emit(LESS, cursor, b.emit(LENGTH, entries))):
            start, *_ = items(b, b.emit(GET_ITEM, entries, cursor))
            with b.when(b.emit(EQUAL, start, count)):
                advance(b, log, 1, "cursor")
        return self._expected(b, log, count)

    def _note(self, b: Builder, log: Node, value: Node) -> None:
        count, cursor = get(b, log, "count"), get(b, log, "cursor")
        b.emit(SET_ITEM, get(b, log, "reached"), constant(0), count)

        def compare() -> Sequence[Node]:
            is_expected = _is_same(b, self._expected(b, log, count), value)
            if value.type is not INT:
                return is_expected, constant(0)
            before = self._expected(b, log, b.apply(SUBTRACT, count, 1))
            return is_expected, b.emit(SUBTRACT, value, before)

        def add() -> None:
            b.emit(APPEND, get(b, log, "entries"), b.emit(MAKE_TUPLE, count, value, step))
            advance(b, log, 1, "cursor")

        is_later = b.apply(GREATER, cursor, 0)
        is_expected, step = b.branch(is_later, compare, lambda: [constant(False), constant(0)])
        b.branch(is_expected, tuple, add)


def _is_same(b: Builder, x: Node, y: Node) -> Node:
    """False may also mean that it is hard to tell."""
    tests = {Scalar: EQUAL, Heap: SAME_OBJECT, Array: SAME_VIEW}
    test = next((op for cls, op in tests.items() if isinstance(x.type, cls)), None)
    test = STR_EQUAL if x.type is STR else test
    return b.emit(test, x, y) if test else constant(False)
