"""Nests whose trips may run in another order, once a few tests ahead of them have passed.

The tests show that no index leaves its array at any corner of the nest, and that nothing overlaps
an array which it writes. Then no trip raises, and trips meet only where their subscripts do.
"""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from itertools import takewhile

from letrec.analysis.buffers import disjoint, has_distinct_elements
from letrec.analysis.dependence import Forms
from letrec.analysis.loops import CountedLoop
from letrec.dataclass import dataclass
from letrec.ir.builder import Builder, constant
from letrec.ir.cloning import Cloner
from letrec.ir.control import BLOCK, EXIT, IF, LOOP, REPEAT
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.primitive import Effect
from letrec.ir.traversal import subtree
from letrec.ir.types import INT, same_representation
from letrec.primitives import array
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import IS_NULL, TUPLE_GET
from letrec.primitives.failure import CHECK
from letrec.primitives.heap import GET_FIELD, is_volatile
from letrec.primitives.host import turn_of
from letrec.vectorize.layouts import are_distinct, index_and_size, unless_negative

_MOST_FACTOR, _MOST_TRIPS, _HUGE = 2**16, 2**40, 2**61
"""Within the first two, an index spans less than the third."""
_NEEDS_AN_OBJECT = array.WRITABLE, GET_FIELD

Ends = dict[Node, tuple[Node, Node]]
"""The first and the last value of each counter."""


class Irregular(Exception):
    """The loops are no such nest."""


@dataclass(frozen=True)
class Element:
    """What a load or a store means. Through a view other than a row, the indices are unknown."""

    array: Node
    indices: tuple[Node, ...] | None


def steps_of(loop: CountedLoop) -> list[Apply]:
    """The nodes of a trip, but for the branch that ends the loop and the jump that repeats it."""
    return [node for node in loop.node.regions[0].body if node is not loop.branch][:-1]


def _regular(node: Apply) -> CountedLoop | None:
    """A loop that only its count can end, if it is not left for a label outside it."""
    loop, turn = CountedLoop.of(node), turn_of(node)
    if not loop or (turn and (turn.waits or turn.catches)):
        return None
    stay, last = loop.branch.regions[0].body.first, node.regions[0].terminator
    jumps = (step for top in steps_of(loop) for step in subtree(top) if step.op.terminates)
    goes_on = stay and stay.attr is loop.branch and not loop.branch.results
    repeats = last and last.op is REPEAT and last.attr is node
    only_counts = all(step.op.effect is Effect.NONE or step.op is GET_FIELD for step in loop.head)
    is_plain = goes_on and repeats and only_counts
    return loop if is_plain and all(jump.attr is not node for jump in jumps) else None


class Nest:
    """A trip of the `root` is a `head`, in which nothing can go wrong, and then a `tail`.

    The head does not depend on the root's other variables, and stores nothing unless the tail is
    empty of checks and of ways out.
    """

    def __init__(self, node: Apply) -> None:
        if not (root := _regular(node)):
            raise Irregular
        self.root, self.forms = root, Forms()
        self.loops = {node: root}
        """The root and those of its head."""
        steps = steps_of(root)
        nodes = [step for top in steps for step in subtree(top)]
        self._varying: set[Node] = set(node.regions[0].parameters)
        for step in nodes:
            if not self._is_invariant(step):
                self._varying.update([step], step.results, *(r.parameters for r in step.regions))
        self.nodes = dict.fromkeys(nodes)
        self._counters = {root.counter: root}
        self.elements = {step: self._element(step) for step in nodes if self._is_access(step)}
        self.written = dict.fromkeys(x.array for n, x in self.elements.items() if _stores(n))
        if not self.is_fixed(root.limit):
            raise Irregular
        self._carried = set(node.regions[0].parameters) - {root.counter}
        self.head = list(takewhile(self.is_safe, steps))
        if any(_may_leave(top) for top in steps[len(self.head) :]):
            self.head = list(takewhile(lambda top: not any(map(_stores, subtree(top))), self.head))
        self.tail = steps[len(self.head) :]
        self.safe = dict.fromkeys(step for top in self.head for step in subtree(top))
        self.loops = {at: x for at, x in self.loops.items() if at is node or at in self.safe}
        self._counters = {loop.counter: loop for loop in self.loops.values()}

    def admit(self, inner: CountedLoop) -> bool:
        """Lets indices follow the counter of a loop whose bounds move. Its ends must be given."""
        self._counters[inner.counter] = inner
        again = inner.node.regions[0].terminator
        values = [*inner.node.args, *(again.args if again else ())]
        return bool(_regular(inner.node)) and self._carried.isdisjoint(values)

    def is_fixed(self, value: Node) -> bool:
        return value not in self._varying

    def _is_invariant(self, node: Apply) -> bool:
        is_total = isinstance(node.op, op.Elementwise) and node.op is not op.POWER
        is_total |= node.op in (array.EXTENT, TUPLE_GET, *_NEEDS_AN_OBJECT)
        is_steady = not (node.results or (node.op is GET_FIELD and is_volatile(node)))
        return is_total and is_steady and self._varying.isdisjoint(_operands(node))

    @staticmethod
    def _is_access(node: Apply) -> bool:
        is_access = node.op in (array.LOAD, array.STORE)
        if not is_access and (Effect.WRITE in node.op.effect or array.works_on_elements(node)):
            raise Irregular
        return is_access

    def _element(self, access: Apply) -> Element:
        source, indices, is_known = access.args[0], array.indices_of(access), True
        while not self.is_fixed(source):
            if not (isinstance(source, Apply) and source.op in array.VIEWS):
                raise Irregular
            if is_known := is_known and source.op is array.INDEX:
                indices.insert(source.attr, source.args[1])
            source = source.args[0]
        return Element(source, tuple(indices) if is_known else None)

    def is_safe(self, top: Apply) -> bool:
        inside = set(subtree(top))
        return all(
            self._carried.isdisjoint(node.args) and self._cannot_fail(node, inside)
            for node in subtree(top)
        )

    def _cannot_fail(self, node: Apply, labels: set[Apply]) -> bool:
        if node.op is LOOP:
            loop = _regular(node)
            end = loop and loop.branch.regions[1].body.first
            if not (loop and end and end.op is EXIT and end.attr is node):
                return False
            self.loops[node] = self._counters[loop.counter] = loop
            return self.is_fixed(loop.start) and self.is_fixed(loop.limit)
        if node.op.terminates:
            return node.attr in labels
        if node.op is CHECK:
            return self.is_foreseeable(node)
        if node.op is op.POWER:
            exponent = node.args[1]
            return node.type.is_float or (isinstance(exponent, Constant) and exponent.value >= 0)  # type: ignore[attr-defined]
        is_plain = node.op.effect is Effect.NONE and not node.regions
        return is_plain or node.op in (IF, BLOCK) or node in self.elements or self.is_fixed(node)

    def premise(self, test: Node) -> Node | None:
        """A fixed value that makes a test hold."""
        if self.is_fixed(test):
            return test
        either = test.args if isinstance(test, Apply) and test.op is op.OR else []
        return next(filter(None, map(self.premise, either)), None)

    def _bounds(self, test: Node) -> list[tuple[Node, int, Node]]:
        """Affine integers that make a test hold, each with its least value and one too great."""
        found: list[tuple[Node, int, Node]] = []
        if (pair := index_and_size(test)) and self.is_fixed(pair[1]):
            found = [(self.unwrapped(pair[0]), 0, pair[1])]
        denied = test.args[0] if isinstance(test, Apply) and test.op is op.INVERT else None
        if isinstance(denied, Apply) and denied.op in (op.ADD_OVERFLOWS, op.SUBTRACT_OVERFLOWS):
            found = [(term, -_HUGE, constant(_HUGE)) for term in denied.args]
        return found if all(self.is_affine(value) for value, _, _ in found) else []

    def is_affine(self, value: Node) -> bool:
        return same_representation(value.type, INT) and all(
            self.is_fixed(atom) or (atom in self._counters and abs(factor) <= _MOST_FACTOR)
            for atom, factor in self.forms.terms(value).items()
        )

    def unwrapped(self, index: Node) -> Node:
        """An index that would count from the end if it were negative, which the tests rule out."""
        plain, size = unless_negative(index)
        return plain if size and not self.is_fixed(index) and self.is_affine(plain) else index

    def moves(self, index: Node) -> dict[Node, int]:
        """The terms of an index that change within the nest."""
        terms = self.forms.terms(self.unwrapped(index))
        return {atom: factor for atom, factor in terms.items() if not self.is_fixed(atom)}

    def key(self, index: Node) -> Hashable:
        form = self.forms.of(self.unwrapped(index))
        return form.constant, frozenset(form.terms.items())

    def is_parallel(self, loop: CountedLoop) -> bool:
        """Whether each trip keeps to a slice of its own in what the head shares with a store."""
        inside = {node: self.elements[node] for node in subtree(loop.node) if node in self.elements}

        def is_sliced(source: Node) -> bool:
            every = [x.indices for x in inside.values() if x.array is source]
            return None not in every and any(
                list(self.moves(axis[0])) == [loop.counter]
                and self.is_affine(self.unwrapped(axis[0]))
                and len(set(map(self.key, axis))) == 1
                for axis in zip(*every, strict=True)
            )

        shared = {x.array for node, x in inside.items() if node in self.safe}
        return all(map(is_sliced, shared.intersection(self.written)))

    def is_foreseeable(self, node: Apply) -> bool:
        """Whether it is a *guard* that tests can settle: a check, or the wrap of an index."""
        if node.op is CHECK:
            return bool(self.premise(node.args[0]) or self._bounds(node.args[0]))
        return self.unwrapped(node) is not node

    def guards(self, checked: Container[Apply]) -> list[Apply]:
        """The checks among these nodes, and the wraps of all indices."""
        found = filter(self.is_foreseeable, self.nodes)
        return [node for node in found if node in checked or node.op is not CHECK]

    def ranges(self, guards: Iterable[Apply]) -> Iterator[tuple[Node, int, Node]]:
        """What the indices of these guards must keep to, as `_bounds` gives it."""
        for node in guards:
            if node.op is not CHECK:
                yield self.unwrapped(node), 0, constant(_HUGE)
            elif not self.premise(node.args[0]):
                yield from self._bounds(node.args[0])

    @staticmethod
    def drop(guard: Apply, cloner: Cloner) -> None:
        """Takes a guard that has been foreseen out of a copy."""
        copy = cloner.values[guard]
        assert isinstance(copy, Apply) and copy.graph
        if guard.op is CHECK:
            copy.graph.body.remove(copy)
        else:
            copy.args[0] = constant(False)


class Preamble:
    """Writes the tests of a nest. `require` leaves the builder's graph unless a test holds."""

    def __init__(self, nest: Nest, builder: Builder, require: Callable[[Node], None]) -> None:
        self._nest, self._b, self._require = nest, builder, require
        self._hoisted: dict[Node, Node] = {}

    def value(self, value: Node) -> Node:
        """Of what is fixed."""
        if isinstance(value, Apply) and value in self._nest.nodes and value not in self._hoisted:
            args = list(map(self.value, _operands(value)))
            if value.op in _NEEDS_AN_OBJECT:
                self._require_object(args[0])
            self._hoisted[value] = self._b.emit(value.op, *args, attr=value.attr, type=value.type)
        return self._hoisted.get(value, value)

    def _require_object(self, value: Node) -> None:
        self._require(self._b.emit(op.INVERT, self._b.emit(IS_NULL, value)))

    def trips(self, loop: CountedLoop) -> Node:
        return self._b.emit(op.SUBTRACT, self.value(loop.limit), self.value(loop.start))

    def affine(self, index: Node, counter: Callable[[Node, int], Node]) -> Node:
        """An index, given the value of each counter from it and its factor."""
        b, nest = self._b, self._nest
        total: Node = constant(_wrapped(nest.forms.of(index).constant))
        for atom, factor in nest.forms.terms(index).items():
            term = self.value(atom) if nest.is_fixed(atom) else counter(atom, factor)
            total = b.emit(op.ADD, total, b.apply(op.MULTIPLY, term, _wrapped(factor)))
        return total

    def address(self, element: Element, counter: Callable[[Node], Node]) -> list[Node]:
        """The array and the indices of an element, given the value of each counter."""
        assert element.indices is not None
        indices = map(self._nest.unwrapped, element.indices)
        return [
            self.value(element.array),
            *(self.affine(x, lambda y, _: counter(y)) for x in indices),
        ]

    def span(self, index: Node, ends: Ends) -> tuple[Node, Node]:
        """The least and the greatest value of an index."""
        low = self.affine(index, lambda x, factor: ends[x][factor < 0])
        return low, self.affine(index, lambda x, factor: ends[x][factor > 0])

    def ends(self, start: Node, limit: Node) -> tuple[Node, Node]:
        """The loop must make a trip at least, so a node outside all branches is sure to run."""
        b, trips = self._b, self._b.emit(op.SUBTRACT, limit, start)
        self._require(b.emit(op.LESS, start, limit))
        self._require(b.apply(op.GREATER, trips, 0))
        self._require(b.apply(op.LESS, trips, _MOST_TRIPS))
        return start, b.apply(op.SUBTRACT, limit, 1)

    def foresee(self, guards: Sequence[Apply], ends: Ends | None = None) -> None:
        """Over all the trips of the nest, or else between these ends."""
        b, nest, require = self._b, self._nest, self._require
        ends = ends or {
            loop.counter: self.ends(self.value(loop.start), self.value(loop.limit))
            for loop in nest.loops.values()
        }
        for node in guards:
            if node.op is CHECK and (premise := nest.premise(node.args[0])):
                require(self.value(premise))
        for index, least, size in nest.ranges(guards):
            lowest, highest = self.span(index, ends)
            require(b.apply(op.GREATER_EQUAL, lowest, least))
            require(b.apply(op.GREATER_EQUAL, highest, least))
            require(b.emit(op.LESS, highest, self.value(size)))

    def write(self) -> None:
        """All that the head needs, to run in another order."""
        self.foresee(self._nest.guards(self._nest.safe))
        self.keep_apart()

    def keep_apart(self) -> None:
        b, nest, require = self._b, self._nest, self._require
        arrays = list(dict.fromkeys(self.value(x.array) for x in nest.elements.values()))
        for source in arrays:
            self._require_object(source)
        for target in map(self.value, nest.written):
            arrays.remove(target)
            for other in (other for other in arrays if not disjoint(target, other)):
                require(b.emit(op.INVERT, b.emit(array.OVERLAPS, target, other)))
            if not has_distinct_elements(target):
                require(are_distinct(b, target))


def _operands(node: Apply) -> list[Node]:
    """A row can be written if its matrix can."""
    args = node.args
    while node.op is array.WRITABLE and args[0].is_call(array.INDEX):
        args = args[0].args[:1]  # type: ignore[attr-defined]
    return args


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def _stores(node: Apply) -> bool:
    return node.op is array.STORE


def _may_leave(top: Apply) -> bool:
    inside = set(subtree(top))
    return any(
        node.op is LOOP
        or Effect.RAISE in node.op.effect
        or (node.op.terminates and node.attr not in inside)
        for node in inside
    )
