"""Interchange, tiling and unroll-and-jam, which keep running totals in registers and side by side.

Only loops whose trips are independent move, so each total takes its terms in CPython's order. The
new nest goes ahead of the old, which makes the trips that are left: all of them, if a test fails.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from letrec.analysis.loops import CountedLoop
from letrec.dataclass import dataclass
from letrec.ir.builder import Builder
from letrec.ir.cloning import Cloner
from letrec.ir.control import BRIEF, LOOP
from letrec.ir.nodes import Apply, Node
from letrec.ir.traversal import subtree
from letrec.primitives import idioms
from letrec.primitives import scalar as op
from letrec.primitives.array import LOAD, STORE
from letrec.primitives.heap import GET_FIELD, SET_FIELD
from letrec.vectorize.layouts import is_dense
from letrec.vectorize.nests import Element, Nest, Preamble, steps_of

COPIES = 4
_TILE = 32
"""Trips of a reduction at a time. The rows that they read stay in cache, and are few streams."""
_FEWEST_LANES = 16


@dataclass(frozen=True)
class Band:
    """Loops with nothing between them but reads, in their new order."""

    top: Apply
    parallel: list[CountedLoop]
    """The last goes along the rows of the `dense` arrays, and is meant for the lanes."""
    reductions: list[CountedLoop]
    """No store's subscripts depend on them."""
    dense: list[Node]
    is_tiled: bool

    @property
    def loops(self) -> list[CountedLoop]:
        return [*self.parallel, *self.reductions]


@dataclass(frozen=True)
class Tiling:
    nest: Nest
    band: Band | None
    copies: int
    """So many trips of the root run side by side."""


def write_tiling(tiling: Tiling) -> None:
    first = list(tiling.nest.root.node.args)
    with ahead_of_root(tiling.nest) as (b, require, finish):
        finish(_TileWriter(tiling, b, require).write(first))


@contextmanager
def ahead_of_root(
    nest: Nest,
) -> Iterator[tuple[Builder, Callable[[Node], None], Callable[[Sequence[Node]], None]]]:
    """Gives a builder, a way to require a test, and one to hand the root its variables."""
    root = nest.root.node
    b, first = Builder.ahead_of(root), list(root.args)
    with b.block() as done:
        results: list[Node] = [done.add_result(x.type) for x in root.regions[0].parameters]
        yield (
            b,
            lambda test: b.exit_if(b.emit(op.INVERT, test), done, first),
            lambda values: b.exit(done, values),
        )
    root.args = results


class _TileWriter:
    def __init__(self, tiling: Tiling, builder: Builder, require: Callable[[Node], None]) -> None:
        self._nest, self._band, self._b, self._require = tiling.nest, tiling.band, builder, require
        self._ahead = Preamble(tiling.nest, builder, require)
        self._copies = [Cloner() for _ in range(tiling.copies)]
        self._registers: dict[Node, list[Node]] = {}
        """For an array, the variable in which each copy has its one element."""
        self._attr = tiling.nest.root.node.attr

    def write(self, first: Sequence[Node]) -> list[Node]:
        """Gives the root's variables for the trips that are left."""
        b, nest, band, root = self._b, self._nest, self._band, self._nest.root
        if band and len(self._copies) == 1:  # with copies, even scalar totals overlap
            lanes = self._ahead.trips(band.parallel[-1])
            self._require(b.apply(op.GREATER_EQUAL, lanes, _FEWEST_LANES))
        self._ahead.write()
        for source in band.dense if band else ():
            self._require(is_dense(b, self._ahead.value(source)))
        self._trips = {loop.node: self._ahead.trips(loop) for loop in nest.loops.values()}
        count = b.apply(op.FLOOR_DIVIDE, self._trips[root.node], len(self._copies))
        self._trips[root.node] = count
        variables = root.node.regions[0].parameters
        carried: dict[Node, Node] = {
            x: idioms.variable(b, typed_like(b, x, y))
            for x, y in zip(variables, first, strict=True)
        }
        del carried[root.counter]
        if band and band.top is root.node:
            self._write_band(band)
        else:
            with self._counting(root):
                self._side_by_side(nest.head)
                self._one_by_one(carried)
        reached = b.emit(op.ADD, root.start, b.apply(op.MULTIPLY, count, len(self._copies)))
        return [idioms.get(b, carried[x]) if x in carried else reached for x in variables]

    @contextmanager
    def _each(self, count: Node, is_brief: bool = False) -> Iterator[Node]:
        """Other code gets its turn only in the outermost loop, where the totals are in memory."""
        attr, self._attr = self._attr, None
        with idioms.each(self._b, count, BRIEF if is_brief else attr) as index:
            yield index

    @contextmanager
    def _counting(self, loop: CountedLoop, tile: Node | None = None) -> Iterator[None]:
        b, count, start = self._b, self._trips[loop.node], self._ahead.value(loop.start)
        b.position = loop.node.position
        if tile:
            done = b.apply(op.MULTIPLY, tile, _TILE)
            start = b.emit(op.ADD, start, done)
            count = b.apply(op.MINIMUM, b.emit(op.SUBTRACT, count, done), _TILE)
        step = len(self._copies) if loop is self._nest.root else 1
        with self._each(count, tile is not None) as index:
            first = b.emit(op.ADD, start, b.apply(op.MULTIPLY, index, step))
            for place, copy in enumerate(self._copies):
                copy.values[loop.counter] = typed_like(
                    b, loop.counter, b.apply(op.ADD, first, place % step)
                )
            yield

    def _write_band(self, band: Band) -> None:
        b, tile = self._b, None
        with ExitStack() as loops:
            if band.is_tiled:
                rounded = b.apply(op.ADD, self._trips[band.reductions[0].node], _TILE - 1)
                tile = loops.enter_context(self._each(b.apply(op.FLOOR_DIVIDE, rounded, _TILE)))
            for loop in band.parallel:
                loops.enter_context(self._counting(loop))
            if band.reductions:
                loops.enter_context(self._in_registers(band.top, band.parallel))
            for loop in band.reductions:
                loops.enter_context(self._counting(loop, tile))
            for loop in sorted(
                band.loops, key=lambda each: list(self._nest.loops).index(each.node)
            ):
                self._side_by_side(node for node in steps_of(loop) if node.op is not LOOP)

    def _write_loop(self, loop: CountedLoop) -> None:
        """Its copies share the counter, and each has the other variables to itself."""
        b, (body,), end = self._b, loop.node.regions, loop.branch.regions[1].body.first
        assert end and body.terminator
        own = [(copy, x) for copy in self._copies for x in body.parameters if x is not loop.counter]
        first = dict(zip(body.parameters, loop.node.args, strict=True))
        following = dict(zip(body.parameters, body.terminator.args, strict=True))
        variables = [
            idioms.variable(b, typed_like(b, x, _copied(copy, first[x]))) for copy, x in own
        ]

        def enter() -> None:
            for (copy, x), variable in zip(own, variables, strict=True):
                copy.values[x] = idioms.get(b, variable)

        with self._in_registers(loop.node, ()), self._counting(loop):
            enter()
            self._side_by_side(steps_of(loop))
            for (copy, x), variable in zip(own, variables, strict=True):
                idioms.assign(b, variable, _copied(copy, following[x]))
        enter()
        for copy in self._copies:
            copy.values[loop.counter] = typed_like(b, loop.counter, self._ahead.value(loop.limit))
        self._side_by_side([*loop.head, loop.test])
        for copy in self._copies:
            for result, value in zip(loop.node.results, end.args, strict=True):
                copy.values[result] = typed_like(b, result, _copied(copy, value))

    def _side_by_side(self, nodes: Iterable[Apply]) -> None:
        for node in nodes:
            if self._band and node is self._band.top:
                self._write_band(self._band)
            elif node.op is LOOP:
                self._write_loop(self._nest.loops[node])
            else:
                for place in range(len(self._copies)):
                    self._copy_safely(node, place)

    def _copy_safely(self, top: Apply, place: int) -> None:
        nest, values = self._nest, self._copies[place].values
        self._copies[place].copy_nodes([top], self._b.graph)
        for node in subtree(top):
            copy = values[node]
            assert isinstance(copy, Apply)
            if nest.is_foreseeable(node):
                nest.drop(node, self._copies[place])
            elif node in nest.elements and (held := self._registers.get(nest.elements[node].array)):
                copy.op, copy.attr = GET_FIELD if node.op is LOAD else SET_FIELD, idioms.VALUE
                copy.args = [held[place], *copy.args[-1:] * (node.op is STORE)]

    def _one_by_one(self, carried: dict[Node, Node]) -> None:
        b, (body,) = self._b, self._nest.root.node.regions
        assert body.terminator
        for copy in self._copies:
            copy.values.update((x, idioms.get(b, variable)) for x, variable in carried.items())
            copy.copy_nodes(self._nest.tail, b.graph)
            for x, value in zip(body.parameters, body.terminator.args, strict=True):
                if x in carried:
                    idioms.assign(b, carried[x], _copied(copy, value))

    @contextmanager
    def _in_registers(self, top: Apply, outer: Collection[CountedLoop]) -> Iterator[None]:
        """Holds each array of which a loop uses one element, in a trip of the `outer` ones."""
        b, places = self._b, {}
        for element in self._lone_elements(top, outer):
            places[element.array] = [
                self._ahead.address(element, copy.values.__getitem__) for copy in self._copies
            ]
        for source, each in places.items():
            self._registers[source] = [idioms.variable(b, b.emit(LOAD, *at)) for at in each]
        yield
        for source, each in places.items():
            for at, variable in zip(each, self._registers.pop(source), strict=True):
                b.emit(STORE, *at, idioms.get(b, variable))

    def _lone_elements(self, top: Apply, outer: Collection[CountedLoop]) -> Iterator[Element]:
        nest, inside = self._nest, set(subtree(top))
        known = {x.counter for x in nest.loops.values() if x.node not in inside or x in outer}
        for source in (source for source in nest.written if source not in self._registers):
            found = {n: x for n, x in nest.elements.items() if x.array is source and n in inside}
            keys = {tuple(map(nest.key, x.indices)) if x.indices else None for x in found.values()}
            sure = [x for n, x in found.items() if n.op is STORE and _always_runs(n, top)]
            if sure and len(keys) == 1 and None not in keys:
                indices = sure[0].indices or ()
                if all(known.issuperset(nest.moves(index)) for index in indices):
                    yield sure[0]


def _always_runs(node: Apply, top: Apply) -> bool:
    while node is not top:
        assert node.graph and node.graph.owner
        if (node := node.graph.owner).op is not LOOP:
            return False
    return True


def _copied(copy: Cloner, value: Node) -> Node:
    return copy.values.get(value, value)


def typed_like(b: Builder, like: Node, value: Node) -> Node:
    """An `int` and an `np.int64` are alike but for their tags in a union."""
    if value.type is like.type:
        return value
    with b.block() as renamed:
        result = renamed.add_result(like.type)
        b.exit(renamed, [value])
    return result
