"""The types of tangents that hold a block of directions, and how to make and read them."""

from collections.abc import Sequence

import numpy as np

from letrec.analysis.moves import Location, whole
from letrec.analysis.repetition import is_in_loop
from letrec.autodiff.activity import Activity
from letrec.autodiff.journal import handing_down
from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect, Primitive
from letrec.ir.types import INT, Array, Scalar, Type, Vector
from letrec.primitives.array import (
    ARRANGE,
    INDEX,
    LOAD,
    MATMUL,
    MATMUL_ADD,
    STORE,
    TRANSPOSE,
    ZEROS,
)
from letrec.primitives.derivative import CUSTOM, FEW
from letrec.primitives.kernel import element_type
from letrec.primitives.lanes import LOAD_LANES, RAMP, SPLAT, STORE_LANES, LaneSteps
from letrec.primitives.scalar import ADD, LESS, OR
from letrec.transforms.forms import LeafForms
from letrec.transforms.fusion.definitions import has_one
from letrec.vectorize.axis.stacks import Axis, rank_of

_MANY = 64
"""Directions in a block that goes through products."""

_COUNT = Primitive("directions", lambda node: INT, effect=Effect.READ)
"""Stands for the number of directions, until `Block.call` hands that down as a parameter."""


def lane(b: Builder, tangent: Node, index: Node) -> Node:
    """The tangent of an array in one direction."""
    return b.emit(INDEX, tangent, index, attr=0)


def lanes_last(b: Builder, tangent: Node) -> Node:
    """A tangent with its directions last, which then broadcasts as its array does."""
    assert isinstance(tangent.type, Array)
    return b.emit(TRANSPOSE, tangent, attr=(*range(1, tangent.type.rank), 0))


def _is_mostly_products(activity: Activity) -> bool:
    """Whether tangents are vectors that go through constant matrices, with little scalar work."""
    nodes = [node for function in activity.flow.copies.values() for node in function.walk()]
    active = [node for node in nodes if any(map(activity.is_active, node.args))]
    products = [node.args[-2:] for node in active if node.op in (MATMUL, MATMUL_ADD)]
    steps = sum(node.op in (LOAD, STORE) for node in active)
    # What comes from a tape has lost its extents, but the products that it reverses have not.
    are_vectors = all(
        has_one(x.args[0], 0) or has_one(x.args[1], 1) for x in nodes if x.op is MATMUL
    )

    def has_constant_matrix(left: Node, right: Node) -> bool:
        is_outer = has_one(left, 1) or has_one(right, 0)
        return not is_outer and activity.is_active(left) != activity.is_active(right)

    is_light = steps < 4 * len(products)
    return is_light and are_vectors and all(has_constant_matrix(*pair) for pair in products)


class Block(LeafForms):
    def __init__(self, activity: Activity) -> None:
        super().__init__()
        flow, self.size = activity.flow, _MANY if _is_mostly_products(activity) else FEW
        accessed = (
            whole(node.args[0])
            for function in flow.copies.values()
            for node in function.walk()
            if node.op in (LOAD, STORE) and (is_in_loop(node) or function is not activity.function)
        )
        self._by_elements = flow.sources(accessed)
        nodes = [node for function in flow.copies.values() for node in function.walk()]
        arranged = [node.args[0] for node in nodes if node.op is ARRANGE]
        # A rule multiplies by the tangent of a matrix in one direction after another.
        ruled = (x for node in nodes if node.op in CUSTOM for x in node.args if rank_of(x) == 2)
        matrices = [x for x in ruled if not (has_one(x, 0) or has_one(x, 1))]
        self._in_c_order = flow.sources(map(whole, arranged + matrices))

    def type_of(self, type_: Type) -> Type:
        return self.of(Node(type_))

    def leaf(self, location: Location, leaf: Type, is_member: bool) -> Type:
        if isinstance(leaf, Array) and leaf.is_float:
            return Array(leaf.dtype, leaf.rank + 1)
        is_float = type(leaf) is Scalar and leaf.is_float
        return Vector(leaf.dtype, self.size) if is_float and isinstance(leaf, Scalar) else leaf

    def call(self, b: Builder, dual: Graph, args: Sequence[Node], count: Node) -> Node:
        return b.call(handing_down(dual, _COUNT, INT), *args, count)

    def axis(self, b: Builder) -> Axis:
        return Axis(b, self.count(b))

    def count(self, b: Builder) -> Node:
        return b.emit(_COUNT)

    def new(self, b: Builder, array: Node, shape: Sequence[Node], attr: str | None = None) -> Node:
        """A tangent whose lanes lie side by side, unless the array's rows make better vectors."""
        count, rank = self.count(b), len(shape)
        type_ = Array(element_type(array.type).dtype, rank + 1)

        def side_by_side() -> list[Node]:
            made = b.emit(ZEROS, *shape, count, attr=attr, type=type_)
            return [b.emit(TRANSPOSE, made, attr=(rank, *range(rank)))]

        def one_by_one() -> list[Node]:
            return [b.emit(ZEROS, count, *shape, attr=attr, type=type_)]

        if whole(array) in self._in_c_order:
            return one_by_one()[0]
        if not shape or whole(array) in self._by_elements:
            return side_by_side()[0]
        is_column = rank == 2 and isinstance(array, Apply) and has_one(array, 1)
        is_short = b.emit(LESS, shape[-1 - is_column], b.emit(ADD, count, count))
        if self.size == _MANY:  # the directions are then the long side of each product
            is_short = b.emit(OR, is_short, b.apply(LESS, FEW, count))
        return b.branch(is_short, side_by_side, one_by_one)[0]

    def _access(
        self, b: Builder, tangent: Node, at: Sequence[Node]
    ) -> tuple[list[Node], LaneSteps]:
        numbers = Vector(np.int64, self.size)
        ramp = b.emit(RAMP, constant(0), attr=1, type=numbers)
        mask = b.emit(LESS, ramp, b.emit(SPLAT, self.count(b), type=numbers))
        return [lanes_last(b, tangent), mask, *at, constant(0)], LaneSteps((*[0] * len(at), 1))

    def load(self, b: Builder, tangent: Node, at: Sequence[Node] = ()) -> Node:
        operands, steps = self._access(b, tangent, at)
        return b.emit(LOAD_LANES, *operands, attr=steps)

    def store(self, b: Builder, tangent: Node, at: Sequence[Node], value: Node) -> None:
        operands, steps = self._access(b, tangent, at)
        b.emit(STORE_LANES, *operands, value, attr=steps)

    def as_array(self, b: Builder, tangent: Node) -> Node:
        """That of a float, as if it were an array without axes."""
        if not isinstance(tangent.type, Vector):
            return tangent
        made = b.emit(ZEROS, self.count(b), type=Array(tangent.type.dtype, 1))
        self.store(b, made, (), tangent)
        return made

    def like(self, b: Builder, tangent: Node, value: Node) -> Node:
        """The inverse of `as_array`, for the tangent of `value`."""
        return tangent if isinstance(value.type, Array) else self.load(b, tangent)
