"""The types that values have in code for many items: each leaf that varies becomes a stack.

Objects, tuples and the tags of unions are the same for all items. In a union, a stack is wrapped in
a tuple that names the member which it stands for, since it may have the type of another. The code
of an outer `vmap` has such tuples already, and they are plain tuples to an inner one.
"""

from letrec.analysis.moves import Location, slots_within
from letrec.ir.builder import null
from letrec.ir.nodes import Node
from letrec.ir.types import Array, Heap, Scalar, Tuple, Type
from letrec.primitives.aggregate import MAKE_TUPLE, TUPLE_GET
from letrec.transforms.forms import LeafForms, Substitute
from letrec.vectorize.axis.stacks import Axis, stack_type
from letrec.vectorize.items.variation import Variation


class WideForms(LeafForms):
    name = "stack"

    def __init__(self, variation: Variation) -> None:
        super().__init__()
        self._variation = variation

    def changes(self, heap: Heap) -> bool:
        return any(map(self._variation.varies, slots_within([heap])))

    def leaf(self, location: Location, type_: Type, is_member: bool) -> Type:
        if not (isinstance(type_, Array | Scalar) and self._variation.varies_at(location)):
            return type_
        stack = stack_type(type_)
        return Tuple([stack], Substitute(self.name, type_.key)) if is_member else stack

    def widened(self, axis: Axis, value: Node, type_: Type) -> Node:
        """The value with a stack in each place where the type has one."""

        def spread(leaf: Node, to: Type) -> Node:
            if isinstance(to, Tuple):
                return axis.b.emit(MAKE_TUPLE, self.widened(axis, leaf, *to.items), attr=to.kind)
            return null(to) if isinstance(to, Heap) else axis.spread(leaf)

        return self.converted(axis.b, value, type_, spread)

    def retagged(self, axis: Axis, value: Node, source: Node, target: Node) -> Node:
        """What `retag` makes of the value that stands for `source`."""
        b, member = axis.b, self.of(source, is_member=True)
        if self.stands_in(member) and not self.stands_in(source.type):
            value = b.emit(MAKE_TUPLE, value, attr=member.kind)  # type: ignore[attr-defined]
        value = self.widened(axis, value, self.of(target, is_member=True))
        is_ours = self.stands_in(value.type) and not self.stands_in(target.type)
        return b.emit(TUPLE_GET, value, attr=0) if is_ours else value
