"""Whether lanes may compute `exp` and its like as arrays do, a few ulp from what `math` gives.

They may if the results only end up in a sum, whose last bits nothing looks at. Anywhere else, the
program or its caller could find that one argument has two values.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from letrec.analysis.moves import Holder, Location, all_leaves, moves, type_of, whole, with_slots
from letrec.batching.lanes.sites import Site
from letrec.ir.components import reachable, strongly_connected
from letrec.ir.control import IF, RAISE, UNREACHABLE
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.traversal import functions, named_graph
from letrec.ir.types import Scalar, Type
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import HAS_TAG
from letrec.primitives.failure import CHECK, NEW_EXCEPTION

_ORDERINGS = (op.LESS, op.LESS_EQUAL, op.GREATER, op.GREATER_EQUAL)
_STEPS = (op.FLOOR, op.CEIL, op.TRUNC, op.RINT, op.FLOOR_DIVIDE, op.REMAINDER, op.FMOD)
_LOGIC = (op.AND, op.OR, op.INVERT)


def _is_float(type_: Type) -> bool:
    return isinstance(type_, Scalar) and type_.is_float


def _floats(holders: Iterable[Holder]) -> list[Location]:
    leaves = ((holder, *leaf) for holder in holders for leaf in all_leaves(type_of(holder)).items())
    return [(holder, path) for holder, path, leaf in leaves if _is_float(leaf)]


class Rounding:
    """Where the floats of a program go, and what looks at them."""

    def __init__(self, entry: Graph) -> None:
        self._flows: defaultdict[Location, list[Location]] = defaultdict(list)
        self._users: defaultdict[Node, list[Apply]] = defaultdict(list)
        self._leaving = set(_floats(with_slots([entry, *entry.parameters])))
        self._compared: set[Location] = set()
        self._exact: set[Location] = set()
        nodes = [(node, function) for function in functions(entry) for node in function.walk()]
        for node, _ in nodes:
            for arg in node.args:
                self._users[arg].append(node)
        for node, function in nodes:
            self._visit(node, function)

    def is_free(self, site: Site, called: list[Graph]) -> bool:
        nodes = (node for function in called for node in function.walk())
        sources = _floats(node for node in nodes if getattr(node.op, "libm", None))
        sums = self._totals(site)

        def until_summed(location: Location) -> Iterator[Location]:
            return (to for to in self._flows[location] if to not in sums)

        terms = reachable(sources, until_summed)
        is_seen = not (self._leaving.isdisjoint(terms) and self._compared.isdisjoint(terms))
        return not is_seen and self._exact.isdisjoint(reachable(sources, self._flows.__getitem__))

    def _totals(self, site: Site) -> set[Location]:
        """Where a loop keeps what comes round to be added to again."""
        inside = {*site.body.parameters, *(v for n in site.body.walk() for v in (n, *n.results))}

        def onward(location: Location) -> Iterator[Location]:
            return (to for to in self._flows[location] if to[0] in inside)

        additions = _floats(n for n in site.body.walk() if n.op in (op.ADD, op.SUBTRACT))
        cycles = (each for each in strongly_connected(additions, onward) if len(each) > 1)
        return {at for cycle in cycles if not set(additions).isdisjoint(cycle) for at in cycle}

    def _visit(self, node: Apply, function: Graph) -> None:
        if (passed := moves(node, function)) is not None:
            for move in passed:
                for taken, put, _ in move.paths():
                    self._flows[move.source, taken].append((move.receiver, put))
        elif isinstance(node.op, op.Elementwise):
            self._compute(node, _floats(node.args))
        elif graphs := list(filter(None, map(named_graph, node.args))):
            parameters = [parameter for graph in graphs for parameter in graph.parameters]
            self._join(_floats(node.args), _floats(parameters))
            self._join(_floats(graphs), _floats([node]))
        elif node.op not in (CHECK, NEW_EXCEPTION, HAS_TAG):
            self._exact.update(_floats(with_slots(node.args)))

    def _join(self, sources: list[Location], targets: list[Location]) -> None:
        for source in sources:
            self._flows[source] += targets

    def _compute(self, node: Apply, operands: list[Location]) -> None:
        if _is_float(node.type) and node.op not in _STEPS:
            self._join(operands, [whole(node)])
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
