"""Giving a mixed scalar a flag that says whether it is NumPy's, wherever the program can tell.

The demand for a flag starts at `is_numpy` nodes and at what Python sees, and spreads against the
flow of values. A scalar that it does not reach becomes NumPy's, and costs nothing. One that it
reaches becomes a `flagged` pair or, as a variable of a loop or branch, two variables.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial, reduce

from letrec.analysis.moves import (
    Holder,
    Location,
    Path,
    all_leaves,
    moves,
    replace_leaves,
    set_type,
    slots_within,
    type_of,
    whole,
    with_slots,
)
from letrec.ir.builder import Builder, constant
from letrec.ir.components import reachable
from letrec.ir.control import CALL, EXIT
from letrec.ir.nodes import Apply, Graph, Node, Parameter, Result
from letrec.ir.traversal import definitions, functions, named_graph, producer
from letrec.ir.types import BOOL, Origin, Scalar, Type, flagged, is_mixed, kept_on_type
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, TUPLE_GET
from letrec.primitives.host import CALL_HOST
from letrec.primitives.origins import IS_NUMPY, MIX
from letrec.primitives.scalar import CAST, OR

_FLAG = "is_numpy"


def resolve_origins(entry: Graph) -> None:
    """Leave no mixed scalar in the program."""
    program = functions(entry)
    values: list[Holder] = [*program, *(v for function in program for v in definitions(function))]
    types = dict.fromkeys(map(type_of, values))
    if not any(map(_mixed_paths, [*types, *map(type_of, slots_within(types))])):
        return
    nodes = [(node, function) for function in program for node in function.walk()]
    constants = [arg for node, _ in nodes for arg in node.args if arg.graph is None]
    holders = dict.fromkeys(filter(_holds_mixed, [*values, *constants, *slots_within(types)]))
    _Flagging(_Demand(entry, nodes), list(holders), [node for node, _ in nodes]).run()


@kept_on_type
def _mixed_paths(type_: Type) -> list[Path]:
    return [path for path, leaf in all_leaves(type_).items() if is_mixed(leaf)]


def _holds_mixed(holder: Holder) -> bool:
    return bool(_mixed_paths(type_of(holder)))


def _locations(holders: Iterable[Holder]) -> list[Location]:
    return [(holder, path) for holder in holders for path in _mixed_paths(type_of(holder))]


class _Demand:
    """The locations that need a flag.

    A scalar operand can drop its flag on the way. Whatever holds others is passed on as it is, so
    both ends of that move have flags or neither has.
    """

    def __init__(self, entry: Graph, nodes: Sequence[tuple[Apply, Graph]]) -> None:
        self.receivers: dict[tuple[Apply, int], Location] = {}
        """Where each operand that is a mixed scalar goes, if it is passed on."""
        self.computed: set[Apply] = set()
        """The nodes that make a scalar, where the others only hand one over."""
        self._needs: defaultdict[Location, list[Location]] = defaultdict(list)
        self._seen = _locations(with_slots([entry, *entry.parameters]))
        for node, function in nodes:
            if node.op is CALL_HOST:
                self._seen += self._tie(node, with_slots([node, *node.args]))
            elif any(map(_holds_mixed, (node, *node.args))):
                self._visit(node, function)
        self.flagged = set(reachable(self._seen, self._needs.__getitem__))

    def _visit(self, node: Apply, function: Graph) -> None:
        if (passed := moves(node, function)) is not None:
            count = sum(isinstance(move.source, Node) for move in passed)
            for index, move in enumerate(passed, len(node.args) - count):
                for taken, put, leaf in move.paths():
                    if is_mixed(leaf):
                        self._pass(node, index, (move.source, taken), (move.receiver, put))
        elif graphs := list(filter(None, map(named_graph, node.args))):
            # A derivative relates the types of its operands and result to those of its functions.
            parameters = (parameter for graph in graphs for parameter in graph.parameters)
            self._tie(node, [node, *node.args, *graphs, *parameters])
        else:
            self.computed.add(node)
            if node.op is IS_NUMPY:
                self._seen += _locations(node.args)
            elif node.op is MIX:
                self._needs[whole(node)] += _locations(node.args[1:])

    def _pass(self, node: Apply, index: int, source: Location, receiver: Location) -> None:
        self._needs[receiver].append(source)
        if isinstance(source[0], Node) and is_mixed(source[0].type):
            self.receivers[node, index] = receiver
        else:
            self._needs[source].append(receiver)

    def _tie(self, node: Apply, holders: Iterable[Holder]) -> list[Location]:
        """Let all of these have flags if one has."""
        knot, locations = (node, ()), _locations(holders)
        self._needs[knot] += locations
        for location in locations:
            self._needs[location].append(knot)
        scalars = (index for index, arg in enumerate(node.args) if is_mixed(arg.type))
        self.receivers.update(((node, index), knot) for index in scalars)
        return locations


class _Flagging:
    def __init__(self, demand: _Demand, holders: Sequence[Holder], nodes: Sequence[Apply]) -> None:
        self._demand, self._holders, self._nodes = demand, holders, nodes
        scalars = (value for value in holders if isinstance(value, Node) and is_mixed(value.type))
        self._scalars = [value for value in scalars if whole(value) in demand.flagged]
        self._apart = set(filter(self._is_made_here, self._scalars)) - self._given_by_calls()
        """The scalars whose flag is a value of its own. The others are pairs."""
        self._numbers: dict[Node, Node] = {}
        self._flags: dict[Node, Node] = {}

    def _is_made_here(self, value: Node) -> bool:
        if isinstance(value, Parameter):
            return value.graph.owner is not None
        return not isinstance(value, Apply) or value in self._demand.computed

    def _given_by_calls(self) -> set[Node]:
        """What a call gives stays one value on its way out, so that a tail call remains one."""
        passed_on: defaultdict[Node, list[Node]] = defaultdict(list)
        for node in (node for node in self._nodes if node.op is EXIT):
            for arg, result in zip(node.args, node.attr.results, strict=True):
                passed_on[arg] += [result] if whole(result) in self._demand.flagged else []
        calls = (value for value in self._scalars if value.is_call(CALL))
        return set(reachable(calls, passed_on.__getitem__))

    def run(self) -> None:
        for node in self._nodes:
            if node.op is HAS_TAG and _holds_mixed(subject := node.args[0]):
                members = filter(None, map(subject.type.member, node.attr))
                node.attr = tuple(self._leaf(subject, (m.key,), m).key for m in members)
        for holder in self._holders:
            set_type(holder, replace_leaves(type_of(holder), partial(self._leaf, holder)))
        for value in self._scalars:
            if value not in self._apart:
                self._unpack(value)
            elif isinstance(value, Parameter):
                self._flags[value] = value.graph.add_parameter(BOOL, _FLAG)
            elif isinstance(value, Result):
                self._flags[value] = value.source.add_result(BOOL, _FLAG)
        for node in self._nodes:
            self._rewrite(node)

    def _leaf(self, holder: Holder, path: Path, leaf: Type) -> Type:
        if not (isinstance(leaf, Scalar) and is_mixed(leaf)):
            return leaf
        is_pair = (holder, path) in self._demand.flagged and holder not in self._apart
        return flagged(leaf.dtype) if is_pair else Scalar(leaf.dtype)

    def _unpack(self, pair: Node) -> None:
        assert pair.graph
        source = producer(pair)
        builder = Builder(pair.graph, source.next if source else pair.graph.body.first)
        self._numbers[pair] = builder.emit(TUPLE_GET, pair, attr=0)
        self._flags[pair] = builder.emit(TUPLE_GET, pair, attr=1)

    def _flag(self, value: Node) -> Node:
        is_pythons = isinstance(value.type, Scalar) and value.type.origin is Origin.PYTHON
        return self._flags.get(value) or constant(not is_pythons)

    def _rewrite(self, node: Apply) -> None:
        builder, given = Builder.ahead_of(node), node.args
        node.args = [self._numbers.get(arg, arg) for arg in given]
        if node.op is IS_NUMPY:
            node.op, node.args = CAST, [self._flag(given[0])]
        elif node.op is MIX:
            node.op, node.args = CAST, node.args[:1]
            if node in self._apart:
                self._flags[node] = reduce(partial(builder.emit, OR), map(self._flag, given[1:]))
        for index, arg in enumerate(given):
            receiver = self._demand.receivers.get((node, index))
            if receiver is None or receiver not in self._demand.flagged:
                continue
            if receiver[0] in self._apart:
                node.args.append(self._flag(arg))
            elif arg in self._numbers:
                node.args[index] = arg
            else:
                assert isinstance(arg.type, Scalar)
                kind = flagged(arg.type.dtype).kind
                node.args[index] = builder.emit(MAKE_TUPLE, arg, self._flag(arg), attr=kind)
