"""The types of tangents that hold a block of directions, and how to make and read them."""

from collections.abc import Sequence

import numpy as np

from letrec.analysis.moves import replace_leaves, whole
from letrec.analysis.repetition import is_in_loop
from letrec.autodiff.activity import Activity
from letrec.autodiff.journal import handing_down
from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Graph, Node
from letrec.ir.primitive import Effect, Primitive
from letrec.ir.types import INT, Array, Heap, Scalar, Type, Vector
from letrec.primitives.array import EXPAND, INDEX, LOAD, STORE, TRANSPOSE, ZEROS
from letrec.primitives.derivative import BLOCK_SIZE
from letrec.primitives.lanes import LOAD_LANES, RAMP, SPLAT, STORE_LANES, LaneSteps
from letrec.primitives.scalar import LESS

_COUNT = Primitive("directions", lambda node: INT, effect=Effect.READ)
"""Stands for the number of directions, until `Block.call` hands that down as a parameter."""


def lane(b: Builder, tangent: Node, index: Node) -> Node:
    """The tangent of an array in one direction."""
    return b.emit(INDEX, tangent, index, attr=0)


def aligned(b: Builder, tangent: Node, rank: int) -> Node:
    """A tangent that broadcasts as its array does in a kernel of this rank."""
    assert isinstance(tangent.type, Array)
    for _ in range(rank + 1 - tangent.type.rank):
        tangent = b.emit(EXPAND, tangent, attr=1)
    return tangent


class Block:
    def __init__(self, activity: Activity) -> None:
        self._heaps: dict[Heap, Heap] = {}
        flow = activity.flow
        accessed = (
            whole(node.args[0])
            for function in flow.copies.values()
            for node in function.walk()
            if node.op in (LOAD, STORE) and (is_in_loop(node) or function is not activity.function)
        )
        self._by_elements = flow.sources(accessed)

    def type_of(self, type_: Type) -> Type:
        return replace_leaves(type_, lambda path, leaf: self._leaf(leaf))

    def _leaf(self, leaf: Type) -> Type:
        if isinstance(leaf, Heap):
            if leaf not in self._heaps:
                self._heaps[leaf] = made = object.__new__(type(leaf))
                made.cls, made.key, made.fields = leaf.cls, leaf.key, {}
                made.fields.update((name, self.type_of(t)) for name, t in leaf.fields.items())
            return self._heaps[leaf]
        if isinstance(leaf, Array) and leaf.is_float:
            return Array(leaf.dtype, leaf.rank + 1)
        is_float = type(leaf) is Scalar and leaf.is_float
        return Vector(leaf.dtype, BLOCK_SIZE) if is_float and isinstance(leaf, Scalar) else leaf

    def call(self, b: Builder, dual: Graph, args: Sequence[Node], count: Node) -> Node:
        return b.call(handing_down(dual, _COUNT, INT), *args, count)

    def count(self, b: Builder) -> Node:
        return b.emit(_COUNT)

    def new(self, b: Builder, array: Node, shape: Sequence[Node], attr: str | None = None) -> Node:
        """A tangent for an array. If that is used by elements, each has its lanes side by side."""
        assert isinstance(array.type, Array)
        type_, rank = self.type_of(array.type), array.type.rank
        if whole(array) not in self._by_elements:
            return b.emit(ZEROS, self.count(b), *shape, attr=attr, type=type_)
        made = b.emit(ZEROS, *shape, self.count(b), attr=attr, type=type_)
        return b.emit(TRANSPOSE, made, attr=(rank, *range(rank)))

    def _access(
        self, b: Builder, tangent: Node, at: Sequence[Node]
    ) -> tuple[list[Node], LaneSteps]:
        numbers = Vector(np.int64, BLOCK_SIZE)
        ramp = b.emit(RAMP, constant(0), attr=1, type=numbers)
        mask = b.emit(LESS, ramp, b.emit(SPLAT, self.count(b), type=numbers))
        view = b.emit(TRANSPOSE, tangent, attr=(*range(1, len(at) + 1), 0))
        return [view, mask, *at, constant(0)], LaneSteps((*[0] * len(at), 1))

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
