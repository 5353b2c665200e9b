"""Common subexpressions, repeated checks and repeated reads, in one walk over the scopes.

A read is keyed by the version of the place that it reads, and a write starts a new version. So a
read is reused exactly when nothing between may have written, and a write tells later reads what
they would find. An element keeps its version past the writes that are known to miss it.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import cache, partial
from itertools import count

from letrec.analysis.aliases import Aliases
from letrec.analysis.effects import ELEMENTS, READ_OF_WRITE, Effects, Place, is_read, place_read
from letrec.analysis.footprints import Footprints
from letrec.analysis.ranges import implied_tests
from letrec.ir.builder import constant
from letrec.ir.control import IF, LOOP
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.primitive import Effect, Primitive
from letrec.ir.traversal import walk_scopes
from letrec.ir.types import Record
from letrec.primitives import heap, scalar
from letrec.primitives.array import EXTENT, LOAD, STORE
from letrec.primitives.failure import CHECK, NEW_EXCEPTION
from letrec.transforms.assumptions import OTHER_ARRAY
from letrec.transforms.rewriter import Simplifier, identity

_COMMUTATIVE = frozenset({scalar.EQUAL, scalar.NOT_EQUAL, scalar.AND, scalar.OR, scalar.XOR})
_MOST_WRITES = 16
"""How many writes an element that is known may be carried past."""


def remove_redundancy(simplifier: Simplifier, function: Graph, effects: Effects) -> None:
    walk = _Walk(simplifier, effects, Footprints(function, thorough=False))
    with simplifier.step("remove_redundancy", function):
        walk_scopes(function, walk.scope)
    if walk.reads_again:
        simplifier.rereading[function] = None


def remove_rereads(simplifier: Simplifier) -> None:
    """Once more with alias classes and ranges, where a write kept an element from being reused."""
    manager = simplifier.manager
    if functions := [function for function in simplifier.rereading if function in manager]:
        (root,) = manager.roots
        effects, aliases = Effects(manager), Aliases(root)
        # One step, since the rules that follow it may let one array stand for another.
        with simplifier.step("remove_rereads", root):
            for function in functions:
                footprints = Footprints(function, thorough=True, aliases=aliases)
                walk_scopes(function, _Walk(simplifier, effects, footprints).scope)


@cache
def _pure(op: Primitive) -> bool:
    # An exception carries the position of the node that made it.
    return op.effect is Effect.NONE and op.meaning is not None and op is not NEW_EXCEPTION


def is_pure(node: Apply) -> bool:
    """Whether another node with the same operation and operands can stand for it."""
    if not _pure(node.op) or node.results or type(node.attr).__hash__ is None:
        return False
    # Sharing one without variable operands could make a kernel's body read outside itself.
    return not {Constant}.issuperset(map(type, node.args))


class _Walk:
    def __init__(self, simplifier: Simplifier, effects: Effects, footprints: Footprints) -> None:
        self.simplifier = simplifier
        self.effects, self.footprints = effects, footprints
        self.known: dict[Hashable, Node] = {}
        self.learnt: list[Hashable] = []
        self.clock = count(1)
        self.versions: dict[Place, int] = {}
        self.loop_entered = 0
        self.writers: list[Apply] = []
        """The nodes so far that may write arrays."""
        self.elements: dict[Hashable, tuple[int, int]] = {}
        """For each element in use since a loop was entered, its version after so many `writers`."""
        self.reads_again = False

    def scope(self, graph: Graph) -> Iterator[Graph]:
        """Simplifies one body, and yields each region at the point where it must be walked."""
        mark, owner = len(self.learnt), graph.owner
        if owner and owner.op is IF:
            self.assume(owner.args[0], graph is owner.regions[0])
        elif owner and owner.op is LOOP:
            # A write further down the body comes before the next iteration's reads.
            self.loop_entered = next(self.clock)
            self.elements.clear()
        for node in graph.body:
            self.visit(node)
            if node.regions:
                yield from node.regions
        while len(self.learnt) > mark:
            del self.known[self.learnt.pop()]

    def learn(self, key: Hashable, value: Node) -> None:
        if key not in self.known:
            self.known[key] = value
            self.learnt.append(key)

    def assume(self, test: Node, truth: bool) -> None:
        """Note the value that a test, and the tests that it is made of, have from here on."""
        todo = [(test, truth)]
        while todo:
            test, truth = todo.pop()
            if not (isinstance(test, Constant) or test in self.known):
                self.learn(test, constant(truth, test.type))
                todo += implied_tests(test, truth)

    def visit(self, node: Apply) -> None:
        known = self.known
        for index, arg in enumerate(node.args):
            if arg in known:
                self.simplifier.manager.set_edge(node, index, known[arg])
        op = node.op
        if op is LOAD:
            self.reuse(node, self.element(node, node.args))
        elif is_read(node):
            self.reuse(node, self.read(op, node.attr, node.args))
        elif op is CHECK:
            self.note_assumed_extent(node)
            self.assume(node.args[0], True)
        elif _pure(op):
            self.reuse_pure(node)
        else:
            places = self.effects.writes(node)
            for place in places:
                self.versions[place] = next(self.clock)
            if ELEMENTS in places:
                self.writers.append(node)
            self.note_contents(node)

    def note_assumed_extent(self, check: Apply) -> None:
        """A shadow is made with the extents of its array, and is short only if they are known."""
        test = check.args[0]
        if check.attr is OTHER_ARRAY and isinstance(test, Apply) and test.op is scalar.EQUAL:
            extent, number = test.args
            if extent.is_call(EXTENT) and isinstance(number, Constant):
                self.learn(extent, number)

    def reuse_pure(self, node: Apply) -> None:
        if is_pure(node):
            operands = (frozenset if node.op in _COMMUTATIVE else tuple)(map(identity, node.args))
            self.reuse(node, (node.op, node.attr, node.type, operands))

    def reuse(self, node: Apply, key: Hashable) -> None:
        if earlier := self.known.get(key):
            self.simplifier.replace(node, earlier)
        else:
            self.learn(key, node)

    def read(self, op: Primitive, attr: str | None, args: Sequence[Node]) -> Hashable:
        return op, attr, self.version(place_read(op, attr, args)), *map(identity, args)

    def version(self, place: Place) -> int:
        is_written = place in self.effects.written
        return max(self.versions.get(place, 0), self.loop_entered) if is_written else 0

    def element(self, access: Apply, args: Sequence[Node]) -> Hashable:
        """The key of what a load finds, or a store leaves."""
        address, version = tuple(map(identity, args)), self.version(ELEMENTS)
        if access.op is LOAD and address in self.elements:
            earlier, count = self.elements[address]
            if len(self.writers) - count <= _MOST_WRITES:
                changes = partial(self.footprints.may_change, self.effects)
                if any(changes(writer, args[0], access) for writer in self.writers[count:]):
                    self.reads_again |= (LOAD, earlier, address) in self.known
                else:
                    version = earlier
        self.elements[address] = version, len(self.writers)
        return LOAD, version, address

    def note_contents(self, node: Apply) -> None:
        """Learn what reads would find after a write or an allocation."""
        if node.op is STORE:
            self.learn(self.element(node, node.args[:-1]), node.args[-1])
        elif node.op in READ_OF_WRITE:
            *address, value = node.args
            self.learn(self.read(READ_OF_WRITE[node.op], node.attr, address), value)
        elif node.op is heap.NEW_RECORD:
            assert isinstance(node.type, Record)
            for field, value in zip(node.type.fields, node.args, strict=True):
                self.learn(self.read(heap.GET_FIELD, field, [node]), value)
        elif node.op is heap.NEW_LIST:
            self.learn(self.read(heap.LENGTH, None, [node]), constant(len(node.args)))
            for index, value in enumerate(node.args):
                self.learn(self.read(heap.GET_ITEM, None, [node, constant(index)]), value)
