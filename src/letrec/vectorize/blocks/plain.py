"""Rewriting a plain loop, so that it goes a block of trips at a time.

A block does the work ahead for all its trips, and then the rest of each in order. One that gives up
makes its trips as they were written. So no block depends on another but through the rest, and
threads can share them as they would have shared the trips.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from letrec.ir.builder import Builder, constant
from letrec.ir.cloning import Cloner
from letrec.ir.control import UNREACHABLE
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import INT
from letrec.primitives import idioms
from letrec.primitives import scalar as op
from letrec.vectorize.blocks.ahead import Ahead
from letrec.vectorize.blocks.interference import note_overlap
from letrec.vectorize.blocks.mapped import write_blocks
from letrec.vectorize.blocks.sizes import BlockWidener
from letrec.vectorize.items.functions import GIVEN_UP


class BlockLoop:
    def __init__(self, ahead: Ahead, widener: BlockWidener) -> None:
        self._ahead, self._widener, self._course = ahead, widener, ahead.fission.course
        self._w = Builder.ahead_of(self._course.loop)
        self._given = list(ahead.given)

    def write(self) -> None:
        """The loop as it was written follows the blocks, and at least finds that it has ended."""
        course, loop = self._course, self._course.loop
        w = self._w
        self._given = [course.hoisted(w, value) for value in self._given]
        count, carried = course.count(w), [course.first[x] for x in course.carried]
        if self._ahead.fission.own_rows:
            ends = constant(0), count
            reached = write_blocks(
                w, ends, self._widener, self._given, loop.attr, self._widener.fewest
            )
            loop.args = course.variables(w, reached, ())
            return
        loop.args = course.variables(w, count, self._blocks(count, carried))
        *_, last = course.bounds
        while last.next:
            course.body.body.remove(last.next)
        Builder(course.body).emit(UNREACHABLE)

    def _blocks(self, total: Node, carried: Sequence[Node]) -> list[Node]:
        w = self._w
        origin, size, *carried = self._first_block(total, carried)
        count, pays = w.emit(op.SUBTRACT, total, origin), w.apply(op.GREATER, size, 1)
        if self._widener.is_counted:  # short walks would feel a loop around each
            some = w.apply(op.MINIMUM, w.apply(op.ADD, w.apply(op.FLOOR_DIVIDE, count, 64), 1), 64)
            size = w.emit(op.SELECT, pays, size, some)

        def block(index: Node, carried: Sequence[Node]) -> Sequence[Node]:
            passed = w.emit(op.MULTIPLY, index, size)
            trips = w.emit(op.MINIMUM, w.emit(op.SUBTRACT, count, passed), size)
            first = w.emit(op.ADD, passed, origin)
            with w.block() as done:
                with w.when(pays), self._in_block(first, trips, carried) as (following, _):
                    w.exit(done, following)
                w.exit(done, self._trips(self._course.nodes, first, trips, carried))
            return done.results

        return self._fold(_divided_up(w, count, size), carried, block)

    def _first_block(self, total: Node, carried: Sequence[Node]) -> Sequence[Node]:
        """Gives its trips, the size of the other blocks, and what is carried on to them.

        The size is one if they would not pay.
        """
        w, widener, alone = self._w, self._widener, [constant(0), constant(1), *carried]
        with w.block() as done:
            for type_ in (INT, INT, *(x.type for x in self._course.carried)):
                done.add_result(type_)
            w.exit_if(w.apply(op.LESS, total, self._widener.fewest), done, alone)
            w.exit_if(self._overlap(self._ahead.apart), done, alone)
            first = widener.first_size(w, total)
            with self._in_block(constant(0), first, carried, True) as (following, state):
                size = widener.best_size(w, state, first)
                size = w.apply(op.MAXIMUM, _evened(w, size, w.emit(op.SUBTRACT, total, first)), 1)
                w.exit(done, [first, size, *following])
            w.exit(done, alone)
        return done.results

    def _overlap(self, pairs: Sequence[tuple[Node, Node]]) -> Node:
        w, are_apart = self._w, idioms.variable(self._w, constant(True))
        for value, array in pairs:
            note_overlap(w, value, array, are_apart)
        return w.emit(op.INVERT, idioms.get(w, are_apart))

    @contextmanager
    def _in_block(
        self, first: Node, count: Node, carried: Sequence[Node], is_trial: bool = False
    ) -> Iterator[tuple[Sequence[Node], Node]]:
        """Unless the block gives up, goes on with the values that are carried, and its state."""
        w, ahead, handing = self._w, self._ahead, self._ahead.handing
        result, state = self._widener.call(w, first, self._given, count, is_trial)
        with w.when(w.emit(op.INVERT, idioms.get(w, state, GIVEN_UP))):
            stacks = idioms.items(w, result)
            pairs = [(x, stacks[place]) for place in handing.must_be_new for x in ahead.holders]
            with w.when(w.emit(op.INVERT, self._overlap(pairs))):
                handed = partial(handing.of_item, w, handing.prepared(w, stacks))
                yield self._trips(ahead.fission.rest, first, count, carried, handed), state

    def _trips(
        self,
        nodes: Sequence[Apply],
        first: Node,
        count: Node,
        carried: Sequence[Node],
        handed: Callable[[Node], Mapping[Node, Node]] = lambda index: {},
    ) -> list[Node]:
        """Some trips of these nodes. Gives the values that are carried after them."""
        w, course = self._w, self._course
        places = [course.body.parameters.index(x) for x in course.carried]  # type: ignore[arg-type]

        def trip(index: Node, carried: Sequence[Node]) -> None:
            cloner, inner = Cloner(), w.graph.owner
            assert inner
            inner.attr, following = course.loop.attr, w.apply(op.ADD, index, 1)
            variables = course.variables(w, w.emit(op.ADD, first, index), carried)
            cloner.values.update(zip(course.body.parameters, variables, strict=True))
            cloner.values.update(handed(index))
            for jump in filter(course.is_repeat, cloner.copy_nodes(nodes, w.graph)):
                jump.attr, jump.args = inner, [following, *(jump.args[at] for at in places)]

        return self._fold(count, carried, trip)

    def _fold(
        self,
        count: Node,
        carried: Sequence[Node],
        body: Callable[[Node, Sequence[Node]], Sequence[Node] | None],
    ) -> list[Node]:
        """A counted loop that carries the same as the original."""
        w = self._w
        with w.loop([constant(0), *carried]) as loop:
            index, *variables = self._variables(1)
            w.branch(w.emit(op.LESS, index, count), tuple, lambda: w.exit(loop, variables))
            if (following := body(index, variables)) is not None:
                w.repeat(loop, [w.apply(op.ADD, index, 1), *following])
        return list(loop.results)

    def _variables(self, counts: int) -> Sequence[Node]:
        """Those of the loop being written: some counts, and then what the original carries."""
        variables = self._w.graph.parameters
        for variable, original in zip(variables[counts:], self._course.carried, strict=True):
            variable.type, variable.name = original.type, original.name
        return variables


def _evened(w: Builder, size: Node, count: Node) -> Node:
    """A size near this one with which the last block is not a short one."""
    half = w.apply(op.FLOOR_DIVIDE, size, 2)
    blocks = w.emit(op.FLOOR_DIVIDE, w.emit(op.ADD, count, half), size)
    even = _divided_up(w, count, w.apply(op.MAXIMUM, blocks, 1))
    rounded = w.apply(op.AND, w.apply(op.ADD, even, 7), -8)
    return w.emit(op.SELECT, w.apply(op.LESS, size, 16), even, rounded)


def _divided_up(w: Builder, count: Node, divisor: Node) -> Node:
    return w.emit(op.FLOOR_DIVIDE, w.apply(op.ADD, w.emit(op.ADD, count, divisor), -1), divisor)
