"""Rough costs of a trip, in instructions. They choose loops; the clock decides on threads."""

from collections.abc import Iterable

from letrec.analysis.loops import CountedLoop
from letrec.ir.control import BRIEF, LOOP
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect
from letrec.ir.traversal import functions, mentioned
from letrec.parallel import called
from letrec.parallel.trips import SharedTrip, around
from letrec.primitives.failure import CHECK
from letrec.primitives.foreign import FOREIGN
from letrec.primitives.kernel import KERNEL

_TRIPS, _FEW_TRIPS, _MOST_TRIPS = 16, 2, 64
"""What an inner loop is taken to make. One with a large bound may well leave early."""
_WHOLE_ARRAYS, _OBJECT, _ELEMENTARY = 100, 12, 16
RECURSION, HANDING_OVER = 600, 6


class Costs:
    def __init__(self) -> None:
        self._recursive: dict[Graph, bool] = {}
        self._functions: dict[Graph, float] = {}
        self._loops: dict[Apply, int] = {}

    def of(self, nodes: Iterable[Apply], trip: SharedTrip | None = None) -> float:
        return sum(self._own(node) * self.frequency(node, trip) for node in nodes)

    def _own(self, node: Apply) -> float:
        op = node.op
        for function in called(node)[:1]:
            if function not in self._functions:
                self._functions[function] = RECURSION
                self._functions[function] = self.of(function.walk())
            return self._functions[function]
        owner = node.graph.owner if node.graph else None
        is_many = getattr(op, "libm", None) and owner and owner.op is KERNEL
        return self.of_step(node) * (_TRIPS if is_many else 1)

    @staticmethod
    def of_step(node: Apply) -> float:
        """Without what it calls, and without the elements of its arrays."""
        op = node.op
        if op is FOREIGN:
            return RECURSION
        if Effect.ALLOCATE in op.effect or (op.extent and op.effect):
            return _WHOLE_ARRAYS if op.extent else _OBJECT
        if getattr(op, "libm", None):
            return _ELEMENTARY
        return 0 if op.terminates or op is CHECK else 1

    def recurses(self, function: Graph | None) -> bool:
        if function and function not in self._recursive:
            self._recursive[function] = function in functions(*mentioned(function))
        return bool(function and self._recursive[function])

    def frequency(self, value: Node, trip: SharedTrip | None) -> float:
        """How often it is worked out in a trip, or in a call of its function."""
        owner, times = value.graph.owner if value.graph else None, 1.0
        for node in (owner, *around(owner)) if owner else ():
            if trip and node is trip.loop:
                break
            if node.op is LOOP:
                times *= self._trips_of(node)
        return times

    def _trips_of(self, loop: Apply) -> int:
        if loop not in self._loops:
            guess = _FEW_TRIPS if loop.attr is BRIEF else _TRIPS
            known = counted.most_trips if (counted := CountedLoop.of(loop)) else None
            self._loops[loop] = guess if known is None else min(known, _MOST_TRIPS)
        return self._loops[loop]
