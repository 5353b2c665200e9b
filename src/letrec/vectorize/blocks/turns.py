"""The blocks of a loop that may end early, or whose points follow from one another.

They take turns, and the loop as it was written goes on from the first that gives up.
"""

from collections.abc import Sequence

from letrec.analysis.loops import repeats
from letrec.ir.builder import constant
from letrec.ir.control import BLOCK, LOOP, UNREACHABLE
from letrec.ir.nodes import Node
from letrec.ir.types import NONE
from letrec.primitives import scalar as op
from letrec.primitives.array import STORE, UNSET, ZEROS
from letrec.vectorize.axis.stacks import stack_type
from letrec.vectorize.blocks.plain import BlockLoop
from letrec.vectorize.blocks.sizes import FIRST
from letrec.vectorize.items.division import BREAK_EVEN


class BlocksInTurn(BlockLoop):
    def write(self) -> None:
        """The loop's node becomes a block around all copies, so that their exits stay valid."""
        course, loop, w = self._course, self._course.loop, self._w
        again, loop.regions = repeats(loop), []
        with w.inside(loop.add_region()):
            total, carried = course.count(w), [course.first[x] for x in course.carried]
            done: Node = constant(0)
            if course.may_end_unseen:
                # It then looks only as far ahead as it has come, so at most half is wasted.
                done = w.apply(op.MINIMUM, total, self._widener.fewest)
                carried = self._trips(course.nodes, constant(0), done, carried)
            done, *carried = self._turns(total, done, carried)
            rest = w.emit(LOOP, *course.variables(w, done, carried), attr=loop.attr, type=NONE)
            w.emit(UNREACHABLE)
        rest.regions, course.body.owner = [course.body], rest
        loop.op, loop.args, loop.attr = BLOCK, [], None
        for jump in again:
            jump.attr = rest

    def _turns(self, total: Node, done: Node, carried: Sequence[Node]) -> Sequence[Node]:
        """Gives the trips that are done, and what is carried on from them."""
        w, widener, course = self._w, self._widener, self._course
        size: Node = w.apply(
            op.SELECT, self._overlap(self._ahead.apart), 0, widener.first_size(w, total)
        )
        least = FIRST if widener.multiplies else BREAK_EVEN
        with w.loop([size, done, *carried]) as turns:
            size, done, *carried = self._variables(2)
            most = w.emit(op.MINIMUM, size, w.emit(op.SUBTRACT, total, done))
            if course.may_end_unseen:
                most = w.emit(op.MINIMUM, most, done)
            count = self._look_ahead(done, most, carried)
            w.exit_if(w.apply(op.LESS, count, least), turns, [done, *carried])
            with self._in_block(done, count, carried) as (following, state):
                w.repeat(
                    turns,
                    [widener.best_size(w, state, count), w.emit(op.ADD, done, count), *following],
                )
            w.exit(turns, [done, *carried])
        return turns.results

    def _look_ahead(self, first: Node, most: Node, carried: Sequence[Node]) -> Node:
        """Gives the trips that are sure to begin, and notes the block's operands."""
        w, course = self._w, self._course
        vectors = {
            x: w.emit(ZEROS, most, attr=UNSET, type=stack_type(x.type)) for x in course.foreseen
        }
        known: dict[Node, Node] = {**vectors, course.loop: w.apply(op.SUBTRACT, 0, first)}
        self._given = [course.hoisted(w, value, known) for value in self._ahead.given]
        if not (vectors or course.tests):
            return most
        with w.loop([constant(0), *carried]) as ahead:
            index, *values = self._variables(1)
            w.exit_if(w.emit(op.GREATER_EQUAL, index, most), ahead, [index])
            variables = course.variables(w, w.emit(op.ADD, first, index), values)
            known = dict(zip(course.body.parameters, variables, strict=True))
            for test, truth in course.tests.items():
                found = course.hoisted(w, test, known)
                w.exit_if(found if truth else w.emit(op.INVERT, found), ahead, [index])
            for value, vector in vectors.items():
                w.emit(STORE, vector, index, known[value])
            following = [
                course.hoisted(w, course.foreseen.get(x, x), known) for x in course.carried
            ]
            w.repeat(ahead, [w.apply(op.ADD, index, 1), *following])
        return ahead.results[0]
