"""What running a node or a function can do, counting everything that it calls."""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property

from letrec.analysis.call_graph import CallGraph
from letrec.analysis.type_properties import TypeProperties, contents
from letrec.ir.components import reachable
from letrec.ir.control import CALL, LOOP, callee
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect, Primitive, Role
from letrec.ir.traversal import named_graph, nodes_in
from letrec.ir.types import ITEM, Array, Heap, Type
from letrec.primitives.array import LOAD, STORE, written_arrays
from letrec.primitives.derivative import CUSTOM, REQUESTS
from letrec.primitives.heap import APPEND, GET_FIELD, GET_ITEM, SET_FIELD, SET_ITEM, field_of
from letrec.primitives.host import may_write_arrays, turn_of
from letrec.primitives.parallel import IN_PIECES
from letrec.primitives.replay import CHECKPOINT

ELEMENTS = "array elements"
"""The one place that stands for the memory of all arrays, since any two may overlap."""
SIZE = "size"
"""The field name under which the length of a list is a place."""

Place = tuple[Type, str] | str
"""A field of every object of a type, or `ELEMENTS`."""

READ_OF_WRITE = {STORE: LOAD, SET_FIELD: GET_FIELD, SET_ITEM: GET_ITEM}
"""What finds the last operand of a write again, given its other operands."""

_CALLERS = REQUESTS | CUSTOM | {CHECKPOINT, IN_PIECES}
_NOTHING: frozenset[Place] = frozenset()


def is_read(node: Apply) -> bool:
    """Whether a node reads one place, and does nothing else."""
    return _only_reads(node.op) and isinstance(node.args[0].type, Array | Heap)


@cache
def _only_reads(op: Primitive) -> bool:
    return op.effect is Effect.READ and op.has(Role.READ)


def place_read(op: Primitive, attr: str | None, args: Sequence[Node]) -> Place:
    if isinstance(args[0].type, Array):
        return ELEMENTS
    return args[0].type, attr or (ITEM if op.has(Role.INDEX) else SIZE)


def volatile_fields(functions: Iterable[Graph]) -> set[tuple[Heap, str]]:
    """The fields that other code may assign while these functions run, of the types they use."""
    types = {node.args[0].type for node in nodes_in(functions) if node.args}
    heaps = (heap for heap in types if isinstance(heap, Heap) and not heap.is_lazy)
    return {(heap, name) for heap in heaps for name in heap.volatile}


def assigned_fields(functions: Iterable[Graph], appended: bool = True) -> set[tuple[Heap, str]]:
    """The fields, and `ITEM` of lists, that these functions assign once an object exists.

    They count the volatile ones, which they assign as they read them again. Without those that
    are only `appended` to, they are the ones that may lose a value.
    """
    functions = list(functions)
    nodes = (node for node in nodes_in(functions) if _writes(node.op))
    return volatile_fields(functions).union(
        filter(None, (field_of(node) for node in nodes if appended or node.op is not APPEND))
    )


@cache
def _writes(op: Primitive) -> bool:
    return bool(op.effect & Effect.WRITE) and op not in _CALLERS


@cache
def _needed(op: Primitive) -> bool:
    return op.effect.observable or op is LOOP


class Effects:
    """The effects of a closed program's functions.

    This is a snapshot. It stays sound under edits that add no effect to any function.
    """

    def __init__(self, manager: Manager) -> None:
        self._types = TypeProperties()
        self._writes: dict[Graph, frozenset[Place]] = {}
        self._needed: dict[Graph, bool] = {}
        self.written: set[Place] = set()
        """Every place that the program writes. All others keep the values that they start with."""
        self._manager = manager
        for component in CallGraph(manager).components():
            self._solve(manager, component)

    @cached_property
    def _outside(self) -> list[Place]:
        """What other code may write at a turn."""
        fields = volatile_fields(self._manager.graphs)
        return [*fields, *((heap, SIZE) for heap, _ in fields), ELEMENTS]

    def _solve(self, manager: Manager, component: list[Graph]) -> None:
        places: set[Place] = set()
        needed = manager.recursive(component[0])
        self._writes.update(dict.fromkeys(component, _NOTHING))
        for function in component:
            places.update(*(self._writes[used] for used in manager.graphs_used(function)))
            for node in function.walk():
                if _writes(node.op) or (node.attr is not None and turn_of(node)):
                    places.update(self._own_writes(node))
                needed = needed or self.needed(node)
        self._writes.update(dict.fromkeys(component, frozenset(places)))
        self._needed.update(dict.fromkeys(component, needed))
        self.written |= places

    def needed(self, node: Apply) -> bool:
        """Whether the node itself, regions apart, must run even if its value is unused.

        It must if it may write, raise or never finish, as any loop or recursion may not.
        """
        if node.op is CALL and (function := callee(node)):
            return self._needed[function]
        return _needed(node.op)

    def writes(self, node: Apply) -> Iterable[Place]:
        """The places that the node itself, regions apart, may write."""
        if not _writes(node.op) and node.op not in _CALLERS and not turn_of(node):
            return ()
        places = list(self._own_writes(node))
        for function in filter(None, map(named_graph, node.args)):
            places += self._writes[function]
        return places

    def _own_writes(self, node: Apply) -> Iterable[Place]:
        if turn := turn_of(node):
            outside = self._outside if turn.waits else self._outside[:-1]
            return [*outside, *self._direct_writes(node)]
        return self._direct_writes(node)

    def _direct_writes(self, node: Apply) -> Iterable[Place]:
        op = node.op
        if not _writes(op) or (op is CALL and callee(node)):
            return ()
        if op.roles:
            if not (field := field_of(node)):
                return (ELEMENTS,) if written_arrays(node) else ()
            keeps_size = node.attr or op.has(Role.INDEX)
            return (field,) if keeps_size else (field, (field[0], SIZE))
        # Any other writer may change whatever its operands lead to.
        types = reachable((arg.type for arg in node.args), contents)
        fields = [(t, name) for t in types if isinstance(t, Heap) for name in (*t.fields, SIZE)]
        arrays = any(self._types.holds_array(arg.type) for arg in node.args)
        return [*fields, ELEMENTS] if arrays or may_write_arrays(node) else fields
