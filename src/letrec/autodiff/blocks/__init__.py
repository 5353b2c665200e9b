"""Forward mode on a *block* of directions, so that one run of a function serves them all.

The tangent of a float is a vector with a lane for each direction, and that of an array has a first
axis for them. So scalar code uses the vector registers, and products with vectors become products
of matrices. Whatever only moves floats keeps its forward rule, at those types.
"""

from collections.abc import Sequence

from letrec.autodiff.activity import Activity
from letrec.autodiff.arguments.entry import Arguments
from letrec.autodiff.blocks.rules import BlockRules
from letrec.autodiff.blocks.tangents import Block, lane
from letrec.autodiff.forward.duals import Duals
from letrec.autodiff.reverse.transposition import is_plainly_linear
from letrec.ir.builder import Builder, constant, null
from letrec.ir.cloning import copy_function
from letrec.ir.control import BRIEF
from letrec.ir.nodes import Graph, Node
from letrec.ir.types import NEVER, Array, Vector
from letrec.primitives.aggregate import IS_NULL
from letrec.primitives.array import EXTENT, PART, STORE, ZEROS
from letrec.primitives.derivative import BLOCK_SIZE, CUSTOM, FEW, JVP, CustomCall, Directions
from letrec.primitives.idioms import assign, copy_array, each, get, items, store_array, variable
from letrec.primitives.scalar import ADD, EQUAL, MINIMUM, SUBTRACT

_MATRIX = Array(float, 2)


def write_block(b: Builder, function: Graph, attr: Directions, args: Sequence[Node]) -> None:
    *args, start = args
    activity = Activity(function, attr, copy_function)
    if not attr.is_linear:
        activity.require_derivatives()
    if attr.is_singly or function.result_type is NEVER or not _has_blocks(activity, attr):
        b.ret(_singly(b, function, attr, args, _directions(b, attr, args[attr[0]], start, FEW)))
        return
    arguments = Arguments(b, activity, attr, args)
    block = Block(activity)
    duals = Duals(activity, BlockRules(block).table, block.type_of)
    dual = duals.of(activity.function)
    duals.build()

    directions = _directions(b, attr, args[attr[0]], start, block.size)
    tangents: list[Node] = [null(block.type_of(arg.type)) for arg in args]
    tangents[attr[0]], count = directions, b.emit(EXTENT, directions, attr=0)
    result = block.call(b, dual.function, dual.args(arguments.primals(), tangents), count)
    arguments.finish()
    result, tangent = items(b, result) if dual.gives_tangent else (result, None)
    (leaf,) = items(b, items(b, result)[0])
    matrix = items(b, items(b, tangent)[0])[0] if tangent else null(_MATRIX)
    with b.when(b.emit(IS_NULL, matrix)):
        b.ret(b.emit(ZEROS, count, b.emit(EXTENT, leaf, attr=0), type=_MATRIX))
    b.ret(matrix)


def _directions(b: Builder, attr: Directions, vector: Node, start: Node, most: int) -> Node:
    """The next rows of the identity."""
    length, attr.size.most = b.emit(EXTENT, vector, attr=0), min(attr.size.most, most)
    count = b.apply(MINIMUM, b.emit(SUBTRACT, length, start), b.emit(BLOCK_SIZE, attr=attr.size))
    made = b.emit(ZEROS, count, length, type=_MATRIX)
    with each(b, count, BRIEF) as row:
        b.emit(STORE, made, row, b.emit(ADD, start, row), constant(1.0))
    return made


def _has_blocks(activity: Activity, attr: Directions) -> bool:
    """Complex arrays and the caller's buffers have one tangent each, and vectors have no room."""
    for node in (node for function in activity.flow.copies.values() for node in function.walk()):
        is_special = node.op is PART or isinstance(node.type, Vector)
        # Nor can a function with rules be run again, if it reads the journal.
        is_special |= node.op in CUSTOM and node.attr.live > CustomCall.live
        if is_special and activity.is_active(node):
            return False
    is_shared = activity.receivers or activity.links
    return not is_shared and (not attr.is_linear or is_plainly_linear(activity))


def _singly(
    b: Builder, function: Graph, attr: Directions, args: Sequence[Node], directions: Node
) -> Node:
    count, matrix = b.emit(EXTENT, directions, attr=0), variable(b, null(_MATRIX))
    with each(b, count) as index:
        direction = copy_array(b, lane(b, directions, index))
        if attr.is_linear:
            given = [direction if at == attr[0] else arg for at, arg in enumerate(args)]
            leaves = items(b, b.call(function, *given))[0]
        else:
            both = b.emit(JVP, function.constant(), *args, direction, attr=tuple(attr))
            leaves = items(b, both)[1]
        (row,) = items(b, leaves)
        with b.when(b.emit(EQUAL, index, constant(0))):
            assign(b, matrix, b.emit(ZEROS, count, b.emit(EXTENT, row, attr=0), type=_MATRIX))
        store_array(b, lane(b, get(b, matrix), index), row)
    return get(b, matrix)
