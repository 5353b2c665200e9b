"""The plan: the program without its deferred and late work, which notes tasks instead.

It has no effect that can be seen, and it never raises. Where it would, or where the ledger grows
past its limits, it is abandoned, and the program runs as it was written.
"""

from collections.abc import Sequence

from letrec.analysis.moves import Holder, moves
from letrec.analysis.ranges import implied_tests
from letrec.batching.copying import Copier
from letrec.batching.handles import Handles
from letrec.batching.ledger import (
    ABANDONED,
    DEEPEST,
    KINDS,
    QUEUE,
    SKIPPED,
    Ledger,
    Place,
    Task,
    dtype_of,
)
from letrec.batching.levels import Levels
from letrec.batching.rows import add_row, read_row
from letrec.batching.segments import Segment, Segmentation
from letrec.ir.builder import Builder, constant, null
from letrec.ir.components import reachable
from letrec.ir.control import CALL, RAISE, UNREACHABLE, callee, is_tail_call
from letrec.ir.nodes import NULL, Apply, Constant, Graph, Node
from letrec.ir.primitive import Effect
from letrec.ir.traversal import subtree
from letrec.ir.types import INT, NEVER, NONE, Array, Scalar, Type
from letrec.library.scheduling import LAST, SERIAL
from letrec.primitives import idioms
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG
from letrec.primitives.array import EXTENT, SAME_VIEW, ZEROS
from letrec.primitives.failure import CHECK
from letrec.primitives.heap import LENGTH
from letrec.primitives.scalar import (
    ADD,
    AND,
    EQUAL,
    GREATER,
    INVERT,
    MAXIMUM,
    MINIMUM,
    MULTIPLY,
)
from letrec.transforms.forms import Substitute
from letrec.vectorize.axis.stacks import rank_of

MOST_ELEMENTS = 1 << 26
"""Of an arena. The program as written may need no memory at all for what the arena keeps."""
MOST_TASKS = 1 << 22
MOST_KINDS = 64
"""Of a segment. Finding a task's kind is a linear search."""
MOST_SKIPPED = 1 << 24
MOST_DEPTH = 1 << 16
"""Of calls, where late work is skipped that might have raised."""


class Planner(Copier):
    def __init__(self, segmentation: Segmentation, ledger: Ledger) -> None:
        super().__init__(segmentation, ledger, "plan", [ledger.numbers, ledger.operands, INT])
        self.types = Handles(self.staging)
        self._offsets: dict[Node, Node] = {}
        self._levels: dict[Node, Node | Levels] = {}
        """For each output of a task: its level, or the record of those that go on to write it."""
        self._segmentation = segmentation

    def start(self, w: Builder, args: Sequence[Node]) -> list[Node]:
        """Write all functions of the plan, and a call of the first. Gives the two records."""
        root = self.staging.root
        opening = Graph(f"{root.name}.start", root.position)
        given = [opening.add_parameter(value.type) for value in args]
        self.extra = [opening.add_parameter(t) for t in (self.ledger.numbers, self.ledger.operands)]
        self.w, opening.result_type = Builder(opening), NONE
        converted = [self._convert(arg, p) for arg, p in zip(given, root.parameters, strict=True)]
        self.w.call(self.function(root), *converted, *self.extra, constant(0))
        self.w.ret(constant(None))
        self.write_functions()
        records = self.ledger.open(w)
        w.call(opening, *args, *records)
        return records

    def type_of(self, holder: Holder) -> Type:
        """A plan always returns, even where the function that it copies cannot."""
        return NONE if (type_ := self.types.of(holder)) is NEVER else type_

    def operand(self, value: Node) -> Node:
        if isinstance(value, Constant):
            return null(self.type_of(value)) if value.value is NULL else value
        if value in self._offsets:
            return self._handle(value.type, self._place(value), self._level(value))
        return self.values[value]

    def own_extent(self, value: Node, axis: int) -> Node:
        if self.staging.is_deferred(value):
            return idioms.items(self.w, self.values[value])[2 + axis]
        return super().own_extent(value, axis)

    def step(self, node: Apply) -> None:
        op = node.op
        if node in self.staging.late:
            self.values.update(
                (value, null(self.type_of(value))) for value in (node, *node.results)
            )
            if op.terminates:
                self._give_nothing()
            elif any(step.op.effect & Effect.RAISE for step in subtree(node)):
                self._skip(node)
        elif op is RAISE or op is UNREACHABLE:
            self._abandon()
        elif op is CHECK:
            self._check(node.args[0])
        elif op is CALL:
            self._call(node)
        else:
            if op is RETAG:
                self._check_tag(node)
            copy = self.copy(node, self._operands(node))
            if op is HAS_TAG:
                members = copy.args[0].type.members
                copy.attr = tuple(m.key for m in members if self.types.original_key(m) in node.attr)

    def _skip(self, node: Apply) -> None:
        """Its exception may be all that ends a loop, or a recursion round a cycle."""
        w, (ledger, _, depth) = self.w, self.extra
        self._abandon_if(w.apply(GREATER, idioms.advance(w, ledger, 1, SKIPPED), MOST_SKIPPED))
        self._abandon_if(w.apply(GREATER, depth, MOST_DEPTH))
        if node.op is CHECK:
            self._check(node.args[0])

    def _check(self, holds: Node) -> None:
        """Test what is known even of a late check, since what follows may have no check left."""
        for test, truth in reachable([(holds, True)], self._parts_of_unknown):
            if self.staging.is_known(test):
                found = self.operand(test)
                self._abandon_if(self.w.emit(INVERT, found) if truth else found)

    def _parts_of_unknown(self, fact: tuple[Node, bool]) -> list[tuple[Node, bool]]:
        return [] if self.staging.is_known(fact[0]) else implied_tests(*fact)

    def _check_tag(self, node: Apply) -> None:
        """The test that allows a union to be narrowed may be part of a late branch that raises."""
        if all(node.type.member(member.key) for member in node.args[0].type.members):
            return
        value = self.operand(node.args[0])
        others = tuple(
            m.key for m in value.type.members if not node.type.member(self.types.original_key(m))
        )
        self._abandon_if(self.w.emit(HAS_TAG, value, attr=others))

    def _operands(self, node: Apply) -> list[Node]:
        """What a node passes on are its last operands."""
        args = list(map(self.operand, node.args))
        passed = [m for m in moves(node, self.original) or () if isinstance(m.source, Node)]
        for index, move in enumerate(passed, len(args) - len(passed)):
            if move.receiver is not node:
                args[index] = self._convert(args[index], move.receiver)
            elif self.staging.is_deferred(value := node.args[index]):
                stays = self.staging.is_deferred_at((node, (*move.put, value.type.key)))
                args[index] = args[index] if stays else null(value.type)
        return args

    def _convert(self, value: Node, receiver: Holder) -> Node:
        """What is known is uploaded. A handle that joins late values is dropped."""

        def leaf(known: Node, to: Type) -> Node:
            if self.types.stands_in(known.type):
                return null(to)
            return self._handle(known.type, self._upload(known), constant(0))

        if isinstance(value, Constant) and value.value is NULL:
            return null(self.type_of(receiver))
        return self.types.converted(self.w, value, self.type_of(receiver), leaf)

    def _call(self, node: Apply) -> None:
        target, is_tail = callee(node), is_tail_call(node)
        assert target
        *records, depth = self.extra
        args = [*self._operands(node)[1:], *records, self.w.apply(ADD, depth, int(not is_tail))]
        self.values[node] = call = self.w.call(self.function(target), *args)
        if not (is_tail and call.type is self.type_of(self.original)):
            with self.w.when(idioms.get(self.w, self.extra[0], ABANDONED)):
                self._give_nothing()

    def _give_nothing(self) -> None:
        self.w.ret(null(self.type_of(self.original)))

    def _abandon(self) -> None:
        idioms.assign(self.w, self.extra[0], constant(True), ABANDONED)
        self._give_nothing()

    def _abandon_if(self, test: Node) -> None:
        with self.w.when(test):
            self._abandon()

    # Deferred values.

    def _handle(self, type_: Type, place: Place, level: Node) -> Node:
        return self.w.emit(
            MAKE_TUPLE, place.offset, level, *place.shape, attr=Substitute(Handles.name, type_.key)
        )

    def _shape(self, value: Node) -> list[Node]:
        return [self.extent(value, axis) for axis in range(rank_of(value))]

    def _place(self, value: Node) -> Place:
        if not self.staging.is_deferred(value):
            return self._upload(self.operand(value))
        shape = self._shape(value)
        if isinstance(value, Apply) and self._segmentation.is_row(value):
            table, index = value.args
            skipped = idioms.product(self.w, [self.operand(index), *shape])
            return Place(self.w.emit(ADD, self._offsets[table], skipped), shape)
        return Place(self._offsets.get(value) or idioms.items(self.w, self.values[value])[0], shape)

    def _record(self, value: Node) -> Node | Levels | None:
        if isinstance(value, Apply) and self._segmentation.is_row(value):
            record = self._levels[value.args[0]]
            return record.row(self.operand(value.args[1])) if isinstance(record, Levels) else record
        return self._levels.get(value)

    def _level(self, value: Node, writes: bool = False) -> Node:
        if record := self._record(value):
            return record.awaited(self.w, writes) if isinstance(record, Levels) else record
        is_handle = self.staging.is_deferred(value)
        return idioms.items(self.w, self.values[value])[1] if is_handle else constant(0)

    def _task_level(self, segment: Segment) -> Node:
        w, ledger = self.w, self.extra[0]
        if segment.is_last:
            return constant(LAST)
        written = {a for node in segment.members for a in self._segmentation.written_by(node)}
        level = idioms.combine(
            w, MAXIMUM, 0, (self._level(v, v in written) for v in segment.inputs)
        )
        if segment.is_batched:
            level = w.apply(ADD, level, 1)
            idioms.assign(
                w, ledger, w.emit(MAXIMUM, idioms.get(w, ledger, DEEPEST), level), DEEPEST
            )
        for value in segment.inputs:
            if isinstance(record := self._record(value), Levels):
                record.note(w, level, value in written)
        return level

    def _note_output(self, value: Node, place: Place, level: Node, segment: Segment) -> None:
        self._offsets[value], self._levels[value] = place.offset, level
        if self.staging.buffers.is_written_after(value, segment.before):
            rows = place.shape[0] if value.is_call(ZEROS) and rank_of(value) > 1 else constant(1)
            self._levels[value] = record = Levels.new(self.w, rows)
            record.note(self.w, level, writes=True)

    def _allocate(self, like: Node, shape: list[Node]) -> Place:
        """Extents are capped, so that no product of them overflows to a size that seems to fit."""
        w = self.w
        size: Node = constant(1)
        for extent in shape:
            size = w.apply(MULTIPLY, size, w.apply(MINIMUM, extent, MOST_ELEMENTS + 1))
            size = w.apply(MINIMUM, size, MOST_ELEMENTS + 1)
        return Place(
            idioms.advance(w, self.extra[0], size, self.ledger.arena(dtype_of(like))), shape
        )

    def _upload(self, known: Node) -> Place:
        w = self.w
        place = self._allocate(
            known, [w.emit(EXTENT, known, attr=i) for i in range(rank_of(known))]
        )
        type_ = known.type if isinstance(known.type, Array) else Scalar(dtype_of(known))
        add_row(w, idioms.get(w, self.extra[1], self.ledger.upload(type_)), [known, place.offset])
        return place

    def task(self, segment: Segment) -> None:
        w, ledger = self.w, self.extra[0]
        inputs = list(map(self._place, segment.inputs))
        outputs = [self._allocate(value, self._shape(value)) for value in segment.outputs]
        end = idioms.combine(
            w, MAXIMUM, 0, (idioms.get(w, ledger, name) for name in self.ledger.arenas.values())
        )
        self._abandon_if(w.apply(GREATER, end, MOST_ELEMENTS))
        level = self._task_level(segment)
        for value, place in zip(segment.outputs, outputs, strict=True):
            self._note_output(value, place, level, segment)
        kind = self._kind(segment, inputs)
        row = Task(inputs, list(map(self.operand, segment.numbers)), outputs).row()
        index = add_row(w, idioms.get(w, ledger, self.ledger.tasks(segment)), row)
        count = add_row(w, idioms.get(w, ledger, QUEUE), [level, kind, index])
        self._abandon_if(w.apply(GREATER, count, MOST_TASKS))

    def _kind(self, segment: Segment, inputs: list[Place]) -> Node:
        w, (ledger, operands, _) = self.w, self.extra
        key = list(map(self.operand, segment.shared))
        key += [extent for place in inputs for extent in place.shape if segment.is_batched]
        kinds = idioms.get(w, operands, self.ledger.kinds(segment))
        with w.block() as found:
            count = w.emit(LENGTH, kinds)
            with idioms.each(w, count) as index:
                kind, *other = read_row(w, kinds, index)
                tests = (
                    w.emit(SAME_VIEW if isinstance(a.type, Array) else EQUAL, a, b)
                    for a, b in zip(key, other, strict=True)
                )
                with w.when(idioms.combine(w, AND, True, tests)):
                    w.exit(found, [kind])
            self._abandon_if(w.apply(EQUAL, count, MOST_KINDS))
            sizes = [idioms.product(w, self._shape(matrix)) for matrix in segment.weights]
            size = idioms.combine(w, ADD, 0, sizes) if sizes else constant(SERIAL)
            number = constant(self.ledger.segments.index(segment))
            kind = add_row(w, idioms.get(w, ledger, KINDS), [number, count, size])
            add_row(w, kinds, [kind, *key])
            w.exit(found, [kind])
        return found.results[0]
