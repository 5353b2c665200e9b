"""Scalar code that finds the order of an array as NumPy does, and the array in that order.

Each model that has a say on a pair of axes votes to keep them in C order or to exchange them, and
one vote to keep them wins. The axes are then sorted by insertion, passing over pairs without votes.
"""

from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import combinations
from typing import Any

from letrec.analysis.moves import Holder, Location, Path, Slot, whole
from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import ITEM, Array, List, Tuple, Type, Union
from letrec.primitives import heap, idioms
from letrec.primitives import scalar as s
from letrec.primitives.aggregate import HAS_TAG, RETAG, TUPLE_GET
from letrec.primitives.array import (
    ARRANGE,
    CONTIGUOUS,
    IN_ORDER,
    STRIDE,
    TRANSPOSE,
    ZEROS,
    Like,
    real_views,
)
from letrec.primitives.kernel import Into, emit_kernel
from letrec.transforms.memory_order.analysis import is_mark

Votes = list[Node]
"""For each pair of axes, whether a model keeps them and whether one exchanges them."""


def _rank(value: Node) -> int:
    assert isinstance(value.type, Array)
    return value.type.rank


def _steps(b: Builder, array: Node) -> list[Node]:
    return [b.emit(s.ABSOLUTE, b.emit(STRIDE, array, attr=axis)) for axis in range(_rank(array))]


def is_in_c_order(array: Any) -> bool:
    """Whether each step along an axis passes over all the later axes, as it then does in views."""
    reach = 0
    for extent, stride in zip(array.shape[::-1], array.strides[::-1], strict=True):
        if extent > 1 and abs(stride) <= reach and array.size:
            return False
        reach += abs(stride) * (extent - 1)
    return True


def tests_of_c_order(b: Builder, _: Location, array: Node) -> Iterator[Node]:
    """`is_in_c_order`, as IR."""
    extents = idioms.extents(b, array)
    reach: Node = constant(0)
    is_empty = _any(b, [b.apply(s.EQUAL, extent, 0) for extent in extents])
    for extent, step in zip(extents[::-1], _steps(b, array)[::-1], strict=True):
        yield _any(b, [is_empty, b.apply(s.EQUAL, extent, 1), b.apply(s.GREATER, step, reach)])
        reach = b.apply(s.ADD, reach, b.apply(s.MULTIPLY, step, b.apply(s.SUBTRACT, extent, 1)))


def _any(b: Builder, tests: Iterable[Node]) -> Node:
    return reduce(lambda x, y: b.emit(s.OR, x, y), tests)


def in_order_of(b: Builder, copy: Node, model: Node) -> Node:
    """A new array in the order of its model, for a pass that comes after `arrange`."""
    mark = b.emit(IN_ORDER, copy, model, attr=Like.ORIGINALS)
    return Arranger([whole(model)]).replace([mark], [mark])[mark]


class Arranger:
    def __init__(self, irregular: Collection[Location]) -> None:
        self.irregular = irregular
        self._places: dict[Node, list[Node]] = {}

    def replace(self, marks: Sequence[Apply], needed: Container[Apply]) -> dict[Node, Node]:
        """Removes the marks, and gives the array that is to stand for each."""
        arrays = [self._arranged(mark) if mark in needed else mark.args[0] for mark in marks]
        for mark in marks:
            assert mark.graph
            mark.graph.body.remove(mark)
        return dict(zip(marks, arrays, strict=True))

    def _arranged(self, mark: Apply) -> Node:
        b, source = Builder.ahead_of(mark), mark.args[0]
        is_blank = source.is_call(ZEROS) and source is mark.prev
        places = self._places_of(mark)
        if is_blank:
            return b.emit(ARRANGE, source, *places)
        extents = idioms.extents(b, source)
        result = b.emit(ARRANGE, b.emit(ZEROS, *extents, type=mark.type), *places)
        parts, targets = real_views(b, source), real_views(b, result)
        emit_kernel(b, extents, parts, [Into()] * len(parts), lambda *x: x, targets)
        return result

    def _places_of(self, mark: Apply) -> list[Node]:
        """For each axis, how many others lie outside it."""
        if mark not in self._places:
            b = Builder.ahead_of(mark)
            ballots = [self._votes(b, mark, model, (), model) for model in mark.args[1:]]
            self._places[mark] = _sorted(b, _rank(mark), mark.attr, _joined(b, mark, ballots))
        return self._places[mark]

    def _votes(self, b: Builder, mark: Apply, holder: Holder, path: Path, value: Node) -> Votes:
        """Those of all the arrays in a value, which is at this path in the holder."""
        type_, ballots = value.type, []
        if isinstance(type_, Array):
            return self._votes_of_array(b, mark, value, (holder, (*path, type_.key)))
        if isinstance(type_, Union):

            def of_member(member: Type) -> Votes:
                return self._votes(b, mark, holder, path, b.emit(RETAG, value, type=member))

            for member in type_.members:
                test = b.emit(HAS_TAG, value, attr=(member.key,))
                ballots.append(
                    b.branch(test, partial(of_member, member), lambda: _joined(b, mark, []))
                )
        elif isinstance(type_, Tuple):
            for index in range(len(type_.items)):
                item = b.emit(TUPLE_GET, value, attr=index)
                ballots.append(self._votes(b, mark, holder, (*path, type_.key, index), item))
        elif isinstance(type_, List):
            with b.loop([constant(0), *_joined(b, mark, [])]) as loop:
                at, *so_far = b.graph.parameters
                is_done = b.emit(s.EQUAL, at, b.emit(heap.LENGTH, value))
                b.branch(is_done, lambda: b.exit(loop, so_far))
                new = self._votes(b, mark, Slot(type_, ITEM), (), b.emit(heap.GET_ITEM, value, at))
                b.repeat(loop, [b.apply(s.ADD, at, 1), *_joined(b, mark, [so_far, new])])
            ballots.append(list(loop.results))
        return _joined(b, mark, ballots)

    def _votes_of_array(self, b: Builder, mark: Apply, model: Node, location: Location) -> Votes:
        """Its last axis stands for the last of the marked array."""
        rank = _rank(model)
        steps: Sequence[Node]
        if location not in self.irregular:
            steps = [constant(rank - axis) for axis in range(rank)]
        elif isinstance(model, Apply) and is_mark(model):
            steps = [b.apply(s.SUBTRACT, rank, place) for place in self._places_of(model)]
        else:
            steps = _steps(b, model)
        has_say = [b.apply(s.NOT_EQUAL, extent, 1) for extent in idioms.extents(b, model)]
        if mark.attr is Like.OPERANDS:
            moves = (b.apply(s.NOT_EQUAL, step, 0) for step in steps)
            has_say = [b.emit(s.AND, *pair) for pair in zip(has_say, moves, strict=True)]
        votes: Votes = []
        for outer, inner in combinations(range(-_rank(mark), 0), 2):
            if outer < -rank:
                votes += [constant(False)] * 2
                continue
            counts = b.emit(s.AND, has_say[outer], has_say[inner])
            for test in s.GREATER_EQUAL, s.LESS:
                votes.append(b.emit(s.AND, counts, b.emit(test, steps[outer], steps[inner])))
        if mark.attr is Like.FORTRAN:
            keeps = _any(b, votes[::2])
            if not is_mark(model) and location in self.irregular:
                backwards = b.emit(TRANSPOSE, model, attr=tuple(reversed(range(rank))))
                keeps = b.emit(s.OR, keeps, b.emit(s.INVERT, b.emit(CONTIGUOUS, backwards)))
            exchanges = b.emit(s.AND, b.emit(s.INVERT, keeps), _any(b, votes[1::2]))
            return [keeps, exchanges] * (len(votes) // 2)
        return votes


def _joined(b: Builder, mark: Apply, ballots: Sequence[Sequence[Node]]) -> Votes:
    if not ballots:
        return [constant(False)] * (_rank(mark) * (_rank(mark) - 1))
    return [_any(b, column) for column in zip(*ballots, strict=True)]


def _sorted(b: Builder, rank: int, like: Like, votes: Votes) -> list[Node]:
    """The place of each axis. NumPy sorts operands from the inside, and originals from outside."""
    pairs = list(combinations(range(rank), 2))
    keeps, exchanges = (dict(zip(pairs, votes[start::2], strict=True)) for start in (0, 1))
    places: dict[int, Node] = {}
    for axis in range(rank) if like is Like.ORIGINALS else reversed(range(rank)):
        others = [((min(axis, other), max(axis, other)), at) for other, at in places.items()]
        barrier: Node = constant(-1)
        place: Node = constant(len(places))
        for pair, at in others:
            barrier = b.emit(s.SELECT, keeps[pair], b.emit(s.MAXIMUM, barrier, at), barrier)
        for pair, at in others:
            passes = b.emit(s.AND, exchanges[pair], b.emit(s.GREATER, at, barrier))
            place = b.emit(s.SELECT, passes, b.emit(s.MINIMUM, place, at), place)
        for other, at in places.items():
            places[other] = b.emit(s.SELECT, b.emit(s.LESS, at, place), at, b.apply(s.ADD, at, 1))
        places[axis] = place
    if like is Like.ORIGINALS:
        return [places[axis] for axis in range(rank)]
    return [b.apply(s.SUBTRACT, rank - 1, places[axis]) for axis in range(rank)]
