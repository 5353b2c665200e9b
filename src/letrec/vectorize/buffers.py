"""Short arrays through which a vector becomes a number for each lane, and back."""

from collections.abc import Hashable

import numpy as np

from letrec.ir.builder import Builder, constant
from letrec.ir.nodes import Node
from letrec.ir.types import Array, Scalar, Vector
from letrec.primitives.array import LOAD, STORE, ZEROS
from letrec.primitives.lanes import LOAD_LANES, STORE_LANES, LaneSteps

_ADJACENT = LaneSteps((1,), is_dense=True)


class LaneBuffers:
    """There is one for each key, which is written before it is read."""

    def __init__(self, builder: Builder, lanes: int) -> None:
        """They are made ahead of the loop that the builder is about to write."""
        self._b, self._lanes = builder, lanes
        self._graph, self._last = builder.graph, builder.graph.body.last
        self._arrays: dict[Hashable, Node] = {}
        self._all = constant(True, Vector(np.bool_, lanes))

    def _array(self, key: Hashable, like: Node) -> Node:
        if key not in self._arrays:
            assert isinstance(like.type, Scalar) and self._last
            ahead, type_ = Builder(self._graph, self._last.next), Array(like.type.dtype, 1)
            self._arrays[key] = ahead.emit(ZEROS, constant(self._lanes), type=type_)
        return self._arrays[key]

    def fill(self, key: Hashable, vector: Node) -> None:
        array = self._array(key, vector)
        self._b.emit(STORE_LANES, array, self._all, constant(0), vector, attr=_ADJACENT)

    def get(self, key: Hashable, lane: Node) -> Node:
        return self._b.emit(LOAD, self._arrays[key], lane)

    def set(self, key: Hashable, lane: Node, number: Node) -> None:
        self._b.emit(STORE, self._array(key, number), lane, number)

    def vector(self, key: Hashable) -> Node:
        return self._b.emit(LOAD_LANES, self._arrays[key], self._all, constant(0), attr=_ADJACENT)
