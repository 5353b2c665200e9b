"""*Stacks*: arrays whose first axis has a number or an array for each item."""

from collections.abc import Callable, Sequence

from letrec.analysis.buffers import allocation
from letrec.dataclass import dataclass
from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import Array, Scalar, Type
from letrec.primitives import idioms
from letrec.primitives.array import INDEX, LOAD, RESTRIDE, STORE, UNSET, ZEROS
from letrec.primitives.kernel import Fresh, emit_kernel
from letrec.primitives.scalar import CAST


def rank_of(value: Node) -> int:
    return value.type.rank if isinstance(value.type, Array) else 0


def made_by(node: Apply) -> Sequence[Node]:
    """The values that a rule gives."""
    return node.results or [node]


def stack_type(item: Type) -> Array:
    assert isinstance(item, Array | Scalar)
    return Array(item.dtype, item.rank + 1 if isinstance(item, Array) else 1)


def is_stack(given: Node, original: Node) -> bool:
    """Whether what is given for a value has the new axis. If not, all items share it."""
    return rank_of(given) > rank_of(original)


def item_of(b: Builder, stack: Node, index: Node, type_: Type) -> Node:
    if isinstance(type_, Array):
        return b.emit(INDEX, stack, index, attr=0)
    if allocation(stack):
        number: Node = b.emit(LOAD, stack, index)
    else:  # the numbers of a `NULL` tuple, union or object are zeros
        (number,) = idioms.unless_null(b, stack, lambda: [b.emit(LOAD, stack, index)])
    return number if number.type is type_ else b.emit(CAST, number, type=type_)


def set_item(b: Builder, stack: Node, index: Node, value: Node) -> None:
    if isinstance(value.type, Array):
        idioms.store_array(b, b.emit(INDEX, stack, index, attr=0), value)
    else:
        b.emit(STORE, stack, index, value)


@dataclass
class Axis:
    """The new axis, and where its code goes."""

    b: Builder
    count: Node
    """At least one."""
    is_exact: bool = True
    """Whether a scalar `exp` and its like must keep the bits that `math` gives."""
    varies: Callable[[Node], bool] = lambda result: True
    """Which results of a kernel are wanted as stacks."""

    def shape_of(self, item: Node) -> list[Node]:
        return [self.count, *(idioms.extents(self.b, item) if rank_of(item) else ())]

    def room_for(self, item: Node) -> Node:
        return self.b.emit(ZEROS, *self.shape_of(item), attr=UNSET, type=stack_type(item.type))

    def spread(self, value: Node) -> Node:
        """A stack, not to be written, in which every item is this one."""
        if isinstance(value.type, Array):
            sources = (), *((axis,) for axis in range(value.type.rank))
            return self.b.emit(RESTRIDE, value, *self.shape_of(value), attr=sources)
        return emit_kernel(self.b, [self.count], [value], [Fresh()], lambda x: [x])[0]

    def on_item(self, node: Apply, args: Sequence[Node], index: Node) -> Node:
        """A node without regions, for one item."""
        own = [
            item_of(self.b, given, index, original.type) if is_stack(given, original) else given
            for given, original in zip(args, node.args, strict=True)
        ]
        return self.b.emit(node.op, *own, attr=node.attr, type=node.type)

    def by_items(self, node: Apply, args: Sequence[Node]) -> list[Node]:
        """The rule of last resort. An array comes back as a copy."""
        stacks = []
        if isinstance(node.type, Array):
            stacks = [self.room_for(self.on_item(node, args, constant(0)))]
        elif isinstance(node.type, Scalar):
            stacks = [self.room_for(node)]
        with idioms.each(self.b, self.count) as index:
            value = self.on_item(node, args, index)
            for stack in stacks:
                set_item(self.b, stack, index, value)
        return stacks
