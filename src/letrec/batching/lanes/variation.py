"""Which values of a recursion differ between points, and whether they can divide at a branch."""

from collections.abc import Iterable

from letrec.analysis.effects import is_read
from letrec.analysis.moves import Location, all_leaves, type_of
from letrec.analysis.repetition import is_in_loop
from letrec.ir.control import CALL, RAISE, callee
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect
from letrec.ir.types import Array, Scalar, Tuple, Type
from letrec.primitives.array import EXTENT, LOAD, VIEWS
from letrec.primitives.failure import CHECK
from letrec.primitives.host import CALL_HOST, turn_of
from letrec.vectorize.items.limits import FitVariation, Unfit
from letrec.vectorize.items.variation import leaves_of

_MIXED = "a value that depends on the point meets one of another kind"


def only_looks(node: Apply) -> bool:
    """Whether the node itself leaves no trace, if it does not raise."""
    if turn := turn_of(node):  # other code can do without this one
        return node.op is not CALL_HOST and not (turn.waits or turn.catches)
    return node.op.effect is Effect.NONE or is_read(node) or node.op in (CHECK, RAISE)


def number_in(type_: Type) -> Type | None:
    """A scalar itself. Of a union, its one member that is a float, or numbers with a float."""

    def has_float(member: Type) -> bool:
        items = member.items if isinstance(member, Tuple) else (member,)
        scalars = [item for item in items if isinstance(item, Scalar)]
        return len(scalars) == len(items) and any(scalar.is_float for scalar in scalars)

    found = [type_] if isinstance(type_, Scalar) else list(filter(has_float, type_.members))
    return found[0] if len(found) == 1 else None


def _numbers_of(function: Graph) -> list[Location]:
    number = number_in(function.result_type)
    return [(function, path) for path in all_leaves(number)] if number else []


class Points(FitVariation):
    """What a call runs, when the operands in `varying` are numbers or rows that differ."""

    def __init__(self, call: Apply, varying: Iterable[Node]) -> None:
        root = callee(call)
        assert root
        pairs = list(zip(call.args[1:], root.parameters, strict=True))
        given = leaves_of(parameter for arg, parameter in pairs if arg in varying)
        super().__init__(root, [*given, *_numbers_of(root)])
        shared = leaves_of(parameter for arg, parameter in pairs if arg not in varying)
        joined = [source for at in self._varying for source in self.back.get(at, ())]
        rows = (at for at in self._varying if self._is_array(at))
        is_mixed = any(self._is_array(at) and at not in self._varying for at in joined)
        if is_mixed or not set(shared).isdisjoint(rows) or not number_in(root.result_type):
            raise Unfit(_MIXED, call)

    def _is_array(self, location: Location) -> bool:
        return isinstance(all_leaves(type_of(location[0]))[location[1]], Array)

    def _visit_label(self, node: Apply) -> None:
        if self.divides(node):
            self._mark(_numbers_of(self.nodes[node]))

    def _require_fit(self, node: Apply) -> None:
        if not (only_looks(node) or (node.op is CALL and callee(node))):
            raise Unfit("the function makes or changes something", node)
        if self.divides(node) and (is_in_loop(node) or not _numbers_of(self.nodes[node])):
            raise Unfit("the points part ways where they cannot join again", node)
        takes_row = any(isinstance(x.type, Array) and self.varies(x) for x in node.args)
        is_passed = node in self._passing and node.op not in VIEWS
        is_placed = node.op in (LOAD, *VIEWS) and any(map(self.varies, node.args[1:]))
        is_unknown = takes_row and not (is_passed or node.op in (EXTENT, LOAD))
        if node in self.singly or is_placed or is_unknown:
            raise Unfit("an operation on the point has no form for lanes", node)
        super()._require_fit(node)
