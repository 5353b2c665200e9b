"""Where vectors may compute `exp` and its like as arrays do, a few ulp from what `math` gives."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from itertools import pairwise

from letrec.analysis.moves import Holder, Location, all_leaves, moves, type_of, whole, with_slots
from letrec.ir.components import reachable, strongly_connected
from letrec.ir.control import IF, RAISE, UNREACHABLE
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.traversal import functions, named_graph
from letrec.ir.types import Array, Scalar, Type
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import HAS_TAG
from letrec.primitives.array import VIEWS, works_on_elements, written_arrays
from letrec.primitives.derivative import PUSH, TAKE
from letrec.primitives.failure import CHECK, NEW_EXCEPTION
from letrec.primitives.kernel import PRODUCE

_ORDERINGS = (op.LESS, op.LESS_EQUAL, op.GREATER, op.GREATER_EQUAL)
_STEPS = (op.FLOOR, op.CEIL, op.TRUNC, op.RINT, op.FLOOR_DIVIDE, op.REMAINDER, op.FMOD)
_LOGIC = (op.AND, op.OR, op.INVERT)


def _is_float(type_: Type) -> bool:
    return isinstance(type_, Scalar) and type_.is_float


def _floats(holders: Iterable[Holder], arrays_only: bool = False) -> list[Location]:
    kinds = Array if arrays_only else Array | Scalar
    leaves = ((holder, *leaf) for holder in holders for leaf in all_leaves(type_of(holder)).items())
    return [(at, path) for at, path, leaf in leaves if isinstance(leaf, kinds) and leaf.is_float]


def _only_measures(node: Apply) -> bool:
    """Whether it asks about an array or an object, but not for what that holds."""
    return node.op.roles is not None and not any(_is_float(x.type) for x in node.args)


class Rounding:
    """Where the floats of a program go, and what looks at them."""

    def __init__(self, entry: Graph) -> None:
        self._entry = entry

    @cached_property
    def _solved(self) -> set[Location]:
        """Where a float is whose last bits can decide something. Few programs need to know."""
        entry = self._entry
        self._flows: defaultdict[Location, list[Location]] = defaultdict(list)
        self._users: defaultdict[Node, list[Apply]] = defaultdict(list)
        self._leaving = set(_floats(with_slots([entry, *entry.parameters])))
        self._compared: set[Location] = set()
        self._exact: set[Location] = set()
        nodes = [(node, function) for function in functions(entry) for node in function.walk()]
        for node, _ in nodes:
            for arg in node.args:
                self._users[arg].append(node)
        self._pushed: dict[Hashable, list[Apply]] = defaultdict(list)
        for node in (node for node, _ in nodes if node.op is PUSH):
            self._pushed[node.attr].append(node)
        for node, function in nodes:
            self._visit(node, function)
        given = _floats(with_slots(entry.parameters), arrays_only=True)
        for pair in pairwise(given):  # Python's arrays may be views of each other
            self._share(*pair)
        sources: defaultdict[Location, list[Location]] = defaultdict(list)
        for source, targets in self._flows.items():
            for target in targets:
                sources[target].append(source)
        return set(reachable(self._exact, sources.__getitem__))

    def is_exact(self, node: Apply) -> bool:
        """Whether a result can reach `==`, a key or a conversion to `int`."""
        return whole(node) in self._solved

    def is_only_summed(self, body: Graph, called: list[Graph]) -> bool:
        """Whether what some functions compute only ends up in the sums of a loop's body."""
        exact = self._solved
        nodes = (node for function in called for node in function.walk())
        sources = _floats(node for node in nodes if getattr(node.op, "libm", None))
        sums = self._totals(body)

        def until_summed(location: Location) -> Iterator[Location]:
            return (to for to in self._flows[location] if to not in sums)

        terms = reachable(sources, until_summed)
        is_seen = not (self._leaving.isdisjoint(terms) and self._compared.isdisjoint(terms))
        return not is_seen and exact.isdisjoint(sources)

    def _totals(self, body: Graph) -> set[Location]:
        """Where a loop keeps what comes round to be added to again."""
        inside = {*body.parameters, *(v for n in body.walk() for v in (n, *n.results))}

        def onward(location: Location) -> Iterator[Location]:
            return (to for to in self._flows[location] if to[0] in inside)

        additions = _floats(n for n in body.walk() if n.op in (op.ADD, op.SUBTRACT))
        cycles = (each for each in strongly_connected(additions, onward) if len(each) > 1)
        return {at for cycle in cycles if not set(additions).isdisjoint(cycle) for at in cycle}

    def _visit(self, node: Apply, function: Graph) -> None:
        if (passed := moves(node, function)) is not None:
            for move in passed:
                for taken, put, leaf in move.paths():
                    self._flows[move.source, taken].append((move.receiver, put))
                    if isinstance(leaf, Array):
                        self._flows[move.receiver, put].append((move.source, taken))
        elif node.op in VIEWS:
            self._share(whole(node), whole(node.args[0]))
        elif works_on_elements(node) and node.op.roles:
            bound = [x for region in node.regions for x in region.parameters]
            made = [x for region in node.regions for x in region.body.last.args]  # type: ignore[union-attr]
            written = _floats([node, *node.results, *written_arrays(node)])
            self._join(_floats(node.args), _floats(bound) or written)
            self._join(_floats(made), written)
        elif node.op is TAKE:
            for push in self._pushed[node.attr]:
                for value, result in zip(push.args[1:], node.results, strict=True):
                    self._join(_floats([value]), _floats([result]))
        elif isinstance(node.op, op.Elementwise):
            self._compute(node, _floats(node.args))
        elif graphs := list(filter(None, map(named_graph, node.args))):
            parameters = [parameter for graph in graphs for parameter in graph.parameters]
            self._join(_floats(node.args), _floats(parameters))
            self._join(_floats(graphs), _floats([node]))
        elif node.op not in (CHECK, NEW_EXCEPTION, HAS_TAG, PUSH, PRODUCE) and not _only_measures(
            node
        ):
            self._exact.update(_floats(with_slots(node.args)))

    def _share(self, a: Location, b: Location) -> None:
        self._flows[a].append(b)
        self._flows[b].append(a)

    def _join(self, sources: list[Location], targets: list[Location]) -> None:
        for source in sources:
            self._flows[source] += targets

    def _compute(self, node: Apply, operands: list[Location]) -> None:
        if _is_float(node.type) and node.op not in _STEPS:
            self._join(operands, [whole(node)])
        elif node.op is op.NOT_EQUAL and node.args[0] is node.args[1]:
            return  # a test for NaN
        elif node.op not in _ORDERINGS:
            self._exact.update(() if self._only_guards(node) else operands)
        elif not any(isinstance(arg, Constant) for arg in node.args):
            self._compared.update(() if self._only_guards(node) else operands)

    def _only_guards(self, test: Node) -> bool:
        """Whether a test is only one of those for a pole, an infinity or the end of a domain."""

        def guards(user: Apply) -> bool:
            if user.op is IF:
                ends = (arm.terminator for arm in user.regions)
                return any(end and end.op in (RAISE, UNREACHABLE) for end in ends)
            return user.op is CHECK or (user.op in _LOGIC and self._only_guards(user))

        return all(map(guards, self._users[test]))
