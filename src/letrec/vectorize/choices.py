"""Objects that a trip chooses among, such as the nearest of some spheres.

No vector holds an object. But if only numbers are read from the chosen one, they can be read from
each candidate as it is taken, and travel in its place.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from letrec.analysis.moves import receivers
from letrec.ir.builder import Builder, null
from letrec.ir.control import EXIT, LOOP, REPEAT
from letrec.ir.nodes import Apply, Constant, Graph, Node, Parameter, Result
from letrec.ir.types import NONE, Record, Scalar
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import IS_NULL
from letrec.primitives.array import EXTENT, LOAD
from letrec.primitives.failure import CHECK
from letrec.primitives.heap import GET_FIELD
from letrec.primitives.idioms import combine
from letrec.transforms.rewriter import identity
from letrec.vectorize.phases import Obstacle
from letrec.vectorize.trips import Trip

_PASSING = (EXIT, REPEAT, LOOP)
_MOST_NUMBERS = 24
_MOST_CLASSES = 32
"""Every lane would run the code of each, and each takes a walk of the trip here."""

_Reads = tuple[Apply, ...]
"""From an object to a number."""


def read_ahead(trip: Trip) -> None:
    jumps = [node for node in trip.block.regions[0].walk() if node.op in _PASSING]
    merged: defaultdict[Record, dict[Node, None]] = defaultdict(dict)
    for value in (value for jump in jumps for value in receivers(jump)):
        if isinstance(value.type, Record):
            merged[value.type][value] = None
    if len(merged) > _MOST_CLASSES:
        raise Obstacle("a trip chooses among too many classes")
    for values in merged.values():
        _OfOneType(trip, list(values)).replace(jumps)


def _key(reads: _Reads) -> Hashable:
    return tuple((read.op, read.attr, *map(identity, read.args[1:])) for read in reads)


class _OfOneType:
    """The variables and results of one type."""

    def __init__(self, trip: Trip, values: list[Node]) -> None:
        self._trip, self._values = trip, values
        self._users: defaultdict[Node, list[Apply]] = defaultdict(list)
        for node in trip.block.regions[0].walk():
            for arg in node.args:
                self._users[arg].append(node)

    def _reads(self, value: Node, path: _Reads = ()) -> Iterator[_Reads | None]:
        """None stands for any other use."""
        for user in self._users[value]:
            is_fixed = all(isinstance(arg, Constant) for arg in user.args[1:])
            if user.op in (GET_FIELD, LOAD, EXTENT) and is_fixed:
                is_number = isinstance(user.type, Scalar)
                yield from [(*path, user)] if is_number else self._reads(user, (*path, user))
            elif path or user.op not in _PASSING:
                yield None

    def replace(self, jumps: list[Apply]) -> None:
        found = [reads for value in self._values for reads in self._reads(value)]
        paths = {_key(reads): reads for reads in found if reads}
        if None in found or len(paths) > _MOST_NUMBERS:
            return
        sources = {jump: list(zip(jump.args, receivers(jump), strict=True)) for jump in jumps}
        numbers = {value: self._split(value, list(paths.values())) for value in self._values}
        for jump, pairs in sources.items():
            jump.args = []
            for source, receiver in pairs:
                if receiver not in numbers:
                    jump.args.append(source)
                elif source in numbers:
                    jump.args += numbers[source]
                else:
                    jump.args += self._read(source, list(paths.values()), jump)
        places, taken = {key: index for index, key in enumerate(paths)}, dict[Node, Node]()
        for reads in filter(None, found):
            taken[reads[-1]] = numbers[reads[0].args[0]][places[_key(reads)]]
            for read in reads:
                if read.graph:
                    read.graph.body.remove(read)
        for node in self._trip.block.regions[0].walk():
            node.args = [taken.get(arg, arg) for arg in node.args]

    def _split(self, value: Node, paths: list[_Reads]) -> list[Node]:
        made: list[Node]
        if isinstance(value, Result):
            results, at = value.source.results, value.source.results.index(value)
            results[at : at + 1] = made = [Result(value.source, x[-1].type) for x in paths]  # type: ignore[assignment]
        else:
            assert isinstance(value, Parameter)
            variables, at = value.graph.parameters, value.graph.parameters.index(value)
            variables[at : at + 1] = made = [Parameter(value.graph, x[-1].type) for x in paths]  # type: ignore[assignment]
        self._trip.take_in(made)
        return made

    def _read(self, source: Node, paths: list[_Reads], jump: Apply) -> list[Node]:
        """The tests that allowed a read come later, so the strip is given up if one would fail."""
        if isinstance(source, Constant):
            return [null(reads[-1].type) for reads in paths]
        b, known = Builder(added := Graph(), position=jump.position), dict[Hashable, Node]()
        present: set[Node] = set()

        def value_of(reads: _Reads) -> Node:
            if reads and _key(reads) not in known:
                owner, read = value_of(reads[:-1]), reads[-1]
                if read.op is GET_FIELD and owner not in present:
                    present.add(owner)
                    b.emit(CHECK, b.emit(op.INVERT, b.emit(IS_NULL, owner)), type=NONE)
                operands = owner, *read.args[1:]
                known[_key(reads)] = b.emit(read.op, *operands, attr=read.attr, type=read.type)
            return known[_key(reads)] if reads else source

        tests = []
        for *path, load in (reads for reads in paths if reads[-1].op is LOAD):
            array = value_of(tuple(path))
            tests.append(b.emit(op.INVERT, b.emit(IS_NULL, array)))
            for axis, index in enumerate(load.args[1:]):
                tests.append(b.emit(op.LESS, index, b.emit(EXTENT, array, attr=axis)))
                tests.append(b.apply(op.GREATER_EQUAL, index, 0))
        b.emit(CHECK, combine(b, op.AND, True, tests), type=NONE)
        numbers = list(map(value_of, paths))
        self._trip.take_in(added.body, jump)
        assert jump.graph
        for node in added.body:
            added.body.remove(node)
            jump.graph.body.insert(node, jump)
        return numbers
