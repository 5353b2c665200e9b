"""A small Jacobian is written out, one direction after another.

A block of directions lives in arrays and takes the vector lanes. Written out, it is scalar code, in
which the zeros of the identity fold away and the lanes are left for a loop around it.
"""

from letrec.analysis.extents import Extents
from letrec.analysis.loops import CountedLoop
from letrec.analysis.moves import all_leaves
from letrec.analysis.repetition import loops_around
from letrec.ir.builder import Builder, constant
from letrec.ir.control import EXIT, LOOP, REPEAT, callee
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect
from letrec.ir.traversal import functions, nodes_in
from letrec.ir.types import Array
from letrec.primitives import array as a
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.derivative import CUSTOM, FEW, JVP, Directions, Sparse
from letrec.primitives.foreign import FOREIGN
from letrec.primitives.fourier import FOURIER
from letrec.primitives.host import CALL_HOST
from letrec.primitives.idioms import items
from letrec.primitives.kernel import KERNEL, UPDATE
from letrec.transforms.scalar_replacement import MOST_ELEMENTS
from letrec.transforms.short_vectors.expansion import array_of

_VECTOR = Array(float, 1)
_MOST_NODES = 1500
"""Of the function, times the directions."""
_HEAVY = CUSTOM | {LOOP, KERNEL, UPDATE, a.MATMUL, a.MATMUL_ADD, FOREIGN, FOURIER, CALL_HOST}


def small_jacobians(extents: Extents) -> dict[Apply, tuple[int, int]]:
    return {node: shape for node in extents.reached if (shape := _small_shape(node, extents))}


def write_out_jacobians(entry: Graph, extents: Extents) -> bool:
    """Gives whether there were any."""
    if found := small_jacobians(extents):
        manager = Manager(entry)
        with manager.transaction(validate=False):
            for node, shape in found.items():
                for loop in loops_around(node):
                    _leave_after_only_trip(manager, loop)
                manager.redirect(node, _written_out(manager.builder(node), node, *shape))
                manager.remove(node)
    return bool(found)


def _leave_after_only_trip(manager: Manager, loop: Apply) -> None:
    """The loop over the blocks has just one, and is too long for the simplifier to unroll."""
    counted = CountedLoop.of(loop, manager.jumps(loop))
    is_plain = counted and all(step.op.effect is Effect.NONE for step in counted.head)
    if counted and is_plain and counted.most_trips == 1 and not loop.results:
        for jump in [jump for jump in manager.jumps(loop) if jump.op is REPEAT]:
            b = manager.builder(jump)
            b.emit(EXIT, attr=loop)
            manager.remove(jump)


def _small_shape(node: Apply, extents: Extents) -> tuple[int, int] | None:
    """That of the result, if the node asks for all the directions of a short, straight function."""
    if not isinstance(node.attr, Directions) or not (function := callee(node)):
        return None
    (count,) = extents.shape(node.args[1 + node.attr[0]])
    lengths = [extents.at((function, path)) for path in all_leaves(function.result_type)]
    length = lengths[0][0] if lengths and lengths[0] else None
    if not (count and length and count <= min(MOST_ELEMENTS, FEW)):
        return None
    steps = list(nodes_in(functions(function)))
    is_heavy = any(x.op in _HEAVY or isinstance(x.attr, Directions | Sparse) for x in steps)
    return None if is_heavy or count * (len(steps) + length) > _MOST_NODES else (count, length)


def _of_scalars(function: Graph, place: int, count: int, length: int) -> Graph:
    """The function with the elements of its vector as first arguments, and a tuple as its leaf."""
    made = Graph(function.name, function.position)
    b = Builder(made, position=function.position)
    elements = [made.add_parameter(_VECTOR.element) for _ in range(count)]
    args: list[Node] = [made.add_parameter(x.type, x.name) for x in function.parameters]
    made.parameters.remove(args[place])  # type: ignore[arg-type]
    args[place] = array_of(b, _VECTOR, (count,), elements)
    (leaf,) = items(b, items(b, b.call(function, *args))[0])
    values = b.emit(MAKE_TUPLE, *(b.emit(a.LOAD, leaf, constant(i)) for i in range(length)))
    pair = b.emit(MAKE_TUPLE, values, constant(None))
    made.result_type = pair.type
    b.ret(pair)
    return made


def _written_out(b: Builder, node: Apply, count: int, length: int) -> Node:
    function, args, (place,) = callee(node), node.args[1:-1], node.attr
    assert function
    function, vector = _of_scalars(function, place, count, length), args.pop(place)
    zero, one = (constant(x, _VECTOR.element) for x in (0.0, 1.0))
    point, elements = [b.emit(a.LOAD, vector, constant(i)) for i in range(count)], []
    for index in range(count):
        if node.attr.is_linear:
            unit = (one if at == index else zero for at in range(count))
            elements += items(b, items(b, b.call(function, *unit, *args))[0])
        else:
            both = b.emit(JVP, function.constant(), *point, *args, one, attr=(index,))
            elements += items(b, items(b, both)[1])
    return array_of(b, Array(float, 2), (count, length), elements)
