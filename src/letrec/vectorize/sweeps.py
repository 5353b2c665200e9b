"""Inner loops that write as they go, such as those that fill a table.

Each lane must keep to a slice of its own, its *row*. If it also reads the rows of its neighbours,
the lanes advance as a *wavefront*: each runs some trips behind the one before it. Such stores
cannot wait until the strip ends, so one that may be given up first saves what they can reach.
"""

from collections.abc import Callable, Iterator

from letrec.analysis.dependence import Forms
from letrec.analysis.loops import CountedLoop, repeats
from letrec.analysis.repetition import jumps_out
from letrec.dataclass import dataclass
from letrec.ir.builder import Builder, constant
from letrec.ir.control import EXIT, IF, LOOP
from letrec.ir.nodes import Apply, Node, Parameter
from letrec.ir.traversal import ancestor_in
from letrec.ir.types import NONE
from letrec.primitives import scalar as op
from letrec.primitives.array import EXTENT, LOAD, SLICE, STORE, indices_of
from letrec.vectorize.trips import Trip

MOST_LAG = 4


def least_lag(rows: int, columns: int) -> int:
    """The lag between rows that keeps two trips in order, if they are so far apart."""
    return -columns // rows + 1


def _loop_around(node: Apply) -> Apply | None:
    owner = node.graph.owner if node.graph else None
    return owner if owner is None or owner.op is LOOP else _loop_around(owner)


@dataclass(frozen=True)
class _Index:
    """A constant, and multiples of values."""

    constant: int
    terms: dict[Node, int]


class Sweeps:
    """Finds the sweeps of a trip, and skews its inner loop if they need a wavefront."""

    def __init__(self, trip: Trip, lanes: int) -> None:
        self._trip, self._lanes = trip, lanes
        nodes = list(trip.block.regions[0].walk())
        stores = [node for node in nodes if node.op is STORE]
        self.arrays = dict.fromkeys(
            store.args[0] for store in stores if None in map(self._step, indices_of(store))
        )
        self._stores = [store for store in stores if store.args[0] in self.arrays]
        self._counted: dict[Node, CountedLoop] = {}
        self._reach = [(x.args[0], list(map(self._index, indices_of(x)))) for x in self._stores]
        self._wave: CountedLoop | None = None
        self._lag = 0
        for array in self.arrays:
            self._order(
                array, [node for node in nodes if node.op is LOAD and node.args[0] is array]
            )
        if self._wave and self._lag:
            self._skew(self._wave)

    def _require(self, holds: object) -> None:
        if not holds:
            raise self._trip.conflict(self._stores)

    def _step(self, index: Node) -> int | None:
        """From lane to lane, if the index is known when the strip starts."""
        trip = self._trip
        if not (index in trip.indices or trip.is_fixed(index)):
            return None
        return trip.forms.step(index, lambda x: 0 if trip.is_fixed(x) else trip.counters.get(x))

    def _index(self, index: Node) -> _Index:
        trip = self._trip
        for atom in trip.forms.terms(index):
            if not (trip.is_fixed(atom) or atom in trip.counters):
                loop = atom.graph.owner if isinstance(atom, Parameter) else None
                counted = CountedLoop.of(loop) if loop else None
                self._require(counted and counted.counter is atom)
                assert counted
                self._require(trip.is_fixed(counted.start) and trip.is_fixed(counted.limit))
                self._counted[atom] = counted
        return _Index(trip.forms.of(index).constant, trip.forms.terms(index))

    def _order(self, array: Node, loads: list[Apply]) -> None:
        forms = self._trip.forms
        stores = [store for store in self._stores if store.args[0] is array]
        rows = [
            (axis, row)
            for axis, row in enumerate(indices_of(stores[0]))
            if self._step(row) and all(forms.gap(indices_of(x)[axis], row) == 0 for x in stores)
        ]
        self._require(rows and self._trip.is_fixed(array))
        (axis, row), *_ = rows
        for load in loads:
            gap, step = forms.gap(indices_of(load)[axis], row), self._step(row)
            self._require(gap is not None)
            assert gap is not None and step
            if gap and not gap % step and abs(gap // step) < self._lanes:
                for store in stores:
                    self._keep_behind(store, load, gap // step)

    def _keep_behind(self, store: Apply, load: Apply, distance: int) -> None:
        """The load is from the row of the lane that is so many further on."""
        loop = _loop_around(load)
        self._require(
            loop and not _loop_around(loop) and (not self._wave or self._wave.node is loop)
        )
        assert loop
        if _loop_around(store) is not loop:
            # All lanes make such a store before any starts the loop.
            place = ancestor_in(loop.graph, store)
            self._require(distance < 0 and place and place.order < loop.order)
            return
        self._wave = self._wave or CountedLoop.of(loop)
        self._require(self._wave)
        gaps = list(self._trips_between(store, load))
        self._require(gaps)
        self._lag = max(self._lag, least_lag(distance, gaps[0]))
        self._require(self._lag <= MOST_LAG)

    def _trips_between(self, store: Apply, load: Apply) -> Iterator[int]:
        """How many trips of the inner loop after the load the store is at the same column."""
        trip, counter = self._trip, self._wave and self._wave.counter
        for ours, theirs in zip(indices_of(store), indices_of(load), strict=True):
            step = trip.forms.step(
                ours, lambda x: 1 if x is counter else 0 if trip.is_fixed(x) else None
            )
            if step in (1, -1) and (gap := trip.forms.gap(theirs, ours)) is not None:
                yield gap * step

    def _skew(self, wave: CountedLoop) -> None:
        """Makes the loop count for the first lane, and go on until the last has finished."""
        loop, trip, (stay, leave) = wave.node, self._trip, wave.branch.regions
        (body,), end = loop.regions, leave.body.first
        exits = [node for node in body.walk() if node.op is EXIT and node.attr is loop]
        self._require(exits == [end] and not (wave.head or any(jumps_out(loop))))
        assert end and stay.body.first
        self._require(stay.body.first.attr is wave.branch and wave.counter not in end.args)
        self._require(trip.is_fixed(wave.start) and trip.is_fixed(wave.limit))

        rest, again = list(body.body)[2:], repeats(loop)
        for node in rest:
            body.body.remove(node)
        b = Builder(body, position=loop.position)
        own = b.emit(op.SUBTRACT, wave.counter, b.apply(op.MULTIPLY, trip.lane, self._lag))
        tests = b.emit(op.GREATER_EQUAL, own, wave.start), b.emit(op.LESS, own, wave.limit)
        branch = b.emit(IF, b.emit(op.AND, *tests), type=NONE)
        inside = branch.add_region()
        for node in rest:
            inside.body.insert(node)
        for node in inside.walk():
            node.args = [own if arg is wave.counter else arg for arg in node.args]
        for jump in again:
            jump.op, jump.attr = EXIT, branch
        Builder(branch.add_region()).exit(branch, body.parameters)
        pairs = zip(body.parameters, branch.results, strict=True)
        b.repeat(loop, [b.apply(op.ADD, x, 1) if x is wave.counter else new for x, new in pairs])
        later = constant(self._lag * (self._lanes - 1))
        wave.test.args[1] = trip.compute(op.ADD, wave.limit, later)
        trip.adopt(loop)
        trip.forms = Forms()

    def within_reach(self, b: Builder, first: Callable[[Node], Node]) -> Iterator[Node]:
        """Views of all that a strip may write. `first` gives a counter in the first lane."""
        for array, indices in self._reach:
            view = array
            for axis, index in enumerate(indices):
                low = high = b.emit(op.ADD, constant(0), constant(index.constant))
                for atom, factor in index.terms.items():
                    ends = [b.apply(op.MULTIPLY, x, factor) for x in self._ends(b, atom, first)]
                    low = b.emit(op.ADD, low, b.emit(op.MINIMUM, *ends))
                    high = b.emit(op.ADD, high, b.emit(op.MAXIMUM, *ends))
                low, extent = b.apply(op.MAXIMUM, low, 0), b.emit(EXTENT, array, attr=axis)
                end = b.emit(op.MINIMUM, b.apply(op.ADD, high, 1), extent)
                count = b.apply(op.MAXIMUM, b.emit(op.SUBTRACT, end, low), 0)
                start = b.apply(op.SELECT, b.apply(op.GREATER, count, 0), low, 0)
                view = b.emit(SLICE, view, start, count, constant(1), attr=axis)
            yield view

    def _ends(self, b: Builder, atom: Node, first: Callable[[Node], Node]) -> tuple[Node, Node]:
        if counted := self._counted.get(atom):
            return counted.start, b.apply(op.SUBTRACT, counted.limit, 1)
        span = self._trip.counters.get(atom, 0) * (self._lanes - 1)
        return first(atom), b.apply(op.ADD, first(atom), span)
