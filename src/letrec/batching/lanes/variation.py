"""Which values of a recursion differ between lanes, and whether lanes can hold them."""

from collections.abc import Iterable, Iterator

from letrec.analysis.effects import is_read
from letrec.analysis.moves import Holder, Move, moves, type_of
from letrec.analysis.repetition import doomed, is_in_loop
from letrec.batching.lanes.values import float_in, floats_in
from letrec.ir.components import reachable
from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, RAISE, REPEAT, RETURN, callee, fits
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect
from letrec.ir.types import Array, Scalar, Type
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE, RETAG, TUPLE_GET
from letrec.primitives.array import EXTENT, LOAD
from letrec.primitives.failure import CHECK
from letrec.primitives.host import CALL_HOST, turn_of
from letrec.primitives.scalar import Elementwise
from letrec.transforms.scalar_rules import OVERFLOW_TESTS

_PASSING = frozenset({BLOCK, CALL, EXIT, LOOP, REPEAT, RETURN})
_MIXED = "a value that depends on the point meets one of another kind"


class Unfit(Exception):
    """Why a call stays as it is, and the position of the node at fault."""

    def __init__(self, reason: str, node: Apply) -> None:
        super().__init__(reason, node.position)


def only_looks(node: Apply) -> bool:
    """Whether the node itself leaves no trace, if it does not raise."""
    if turn := turn_of(node):  # other code can do without this one
        return node.op is not CALL_HOST and not (turn.waits or turn.catches)
    return node.op.effect is Effect.NONE or is_read(node) or node.op in (CHECK, RAISE)


class Variation:
    """What a call runs, when the operands in `varying` are numbers or rows that differ."""

    def __init__(self, call: Apply, varying: Iterable[Node]) -> None:
        root = callee(call)
        assert root
        self.root, self._nodes = root, dict[Apply, Graph]()
        self.doomed: set[Apply] = set()
        """Lanes give up before these, which may therefore do anything."""
        self.functions = reachable([root], self._add)
        pairs = list(zip(call.args[1:], root.parameters, strict=True))
        self.varying: set[Holder] = {root, *(p for arg, p in pairs if arg in varying)}
        count = -1
        while count < (count := len(self.varying)):
            for node, function in self._nodes.items():
                self._spread(node, function)
        for node, function in self._nodes.items():
            self._require_fit(node, function)
        spread = [p.type for arg, p in pairs if p in self.varying and arg not in varying]
        if not all(map(_is_number, (root.result_type, *spread))):
            raise Unfit(_MIXED, call)

    def _add(self, function: Graph) -> Iterator[Graph]:
        """Notes the nodes of a function, and gives those that it calls."""
        self.doomed |= doomed(function, lambda jump: False)
        for node in function.walk():
            if node not in self.doomed:
                self._nodes[node] = function
                if node.op is CALL and (target := callee(node)):
                    yield target

    def divides(self, node: Apply) -> bool:
        """Whether it is a branch that lanes may leave by different ways."""
        is_varied = node.op is IF and node.args[0] in self.varying
        return is_varied and self.doomed.isdisjoint(arm.body.first for arm in node.regions)

    def _passed(self, node: Apply, function: Graph) -> list[Move]:
        return (moves(node, function) or []) if node.op in _PASSING else []

    def _spread(self, node: Apply, function: Graph) -> None:
        varying = self.varying
        varying.update(m.receiver for m in self._passed(node, function) if m.source in varying)
        if self.divides(node):
            varying.add(function)
        elif (_computes(node) and varying & {*node.args}) or (
            node.op is RETAG and node.args[0] in varying and float_in(node.type)
        ):
            varying.add(node)

    def _require_fit(self, node: Apply, function: Graph) -> None:
        if not (only_looks(node) or (node.op is CALL and callee(node))):
            raise Unfit("the function makes or changes something", node)
        passed = self._passed(node, function)
        for move in passed:
            receiver = type_of(move.receiver)
            is_row = isinstance(receiver, Array) and move.source in self.varying
            if move.receiver in self.varying and not (_is_number(receiver) or is_row):
                raise Unfit(_MIXED, node)
        if self.divides(node) and (is_in_loop(node) or not _is_number(type_of(function))):
            raise Unfit("the points part ways where they cannot join again", node)
        if passed or node.op in (IF, CHECK, EXTENT, HAS_TAG):
            return
        if node.op is RETAG and _keeps_float(node.args[0].type, node.type):
            return
        if _computes(node) and node.op is not LOAD and node.op not in OVERFLOW_TESTS:
            return
        if not self.varying.isdisjoint(node.args[node.op is LOAD :]):
            raise Unfit("an operation on the point has no form for lanes", node)


def _computes(node: Apply) -> bool:
    """Whether it makes a number, or a tuple of them, from others."""
    if node.op is MAKE_TUPLE or node.op is TUPLE_GET:
        return float_in(node.type if node.op is MAKE_TUPLE else node.args[0].type) is not None
    return isinstance(node.op, Elementwise) or node.op is LOAD


def _is_number(type_: Type) -> bool:
    return isinstance(type_, Scalar) or float_in(type_) is not None


def _keeps_float(source: Type, target: Type) -> bool:
    """Whether retagging leaves the float that varies as the only one, or leaves none."""
    before, after = float_in(source), floats_in(target)
    return before is not None and len(after) < 2 and all(fits(before, member) for member in after)
