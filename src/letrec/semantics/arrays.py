"""The intrinsics on arrays that the library is written on, and arrays' own attributes."""

import numpy as np

from letrec.frontend import ops
from letrec.host.unbound import MISSING
from letrec.infer.interface import Context, rule
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.ir.primitive import Role
from letrec.ir.traversal import producer
from letrec.ir.types import ITEM, Array, List, Scalar
from letrec.library import intrinsics
from letrec.library.numpy.assignment import with_shape
from letrec.primitives.array import ANEW, EXTENT, LOAD, READ_ONLY, STORE, UNSET, ZEROS, Like
from letrec.primitives.heap import ADDRESS, GET_ITEM, OF_OBJECT, POP
from letrec.primitives.kernel import Reduce, emit_kernel
from letrec.primitives.scalar import ADD, ELEMENTWISE, SELECT
from letrec.semantics.elements import broadcast, computable, extents, in_order, supported
from letrec.semantics.parts import dtype_of, is_number, parts

_ARITHMETIC = "matmul", "fourier", "foreign"


@rule(intrinsics.primitive)
def _primitive(e: Context, op: Node, attr: Node, *operands: Node) -> Node:
    primitive, source = e.known(op), operands[0].type
    if primitive in (GET_ITEM, POP) and isinstance(source, List):
        return e.emit(primitive, *operands, type=e.field_type(source, ITEM))
    if primitive.name in _ARITHMETIC or (primitive is not SELECT and primitive.name in ELEMENTWISE):
        for type_ in (x.type for x in operands if isinstance(x.type, Scalar | Array)):
            computable(e, type_.dtype)
    return e.emit(primitive, *operands, attr=e.literal(attr, "an axis"))


@rule(intrinsics.allocate, attr=None)
@rule(intrinsics.allocate_unset, attr=UNSET)
def _allocate(attr: str | None, e: Context, shape: Node, dtype: Node) -> Node:
    element, sizes = supported(e, e.literal(dtype, "a dtype")), e.unpack(shape)
    return e.emit(ZEROS, *sizes, attr=attr, type=Array(element.dtype, len(sizes)))


@rule(intrinsics.reduce_axes)
def _reduce_axes(e: Context, ufunc: Node, array: Node, axes: Node) -> Node:
    sink = Reduce(ELEMENTWISE[e.known(ufunc).__name__], e.literal(axes, "an axis"))
    computable(e, dtype_of(array.type))
    views = parts(e, array)
    if len(views) > 1 and sink.op is not ADD:
        hint = "take `.real`, `.imag` or `abs` first"
        e.unsupported(f"the {sink.op.name} of complex numbers is not supported", hint)
    results = emit_kernel(e.builder, extents(e, array), views, [sink] * len(views), lambda *x: x)
    result = e.call(intrinsics.from_parts, *results) if len(results) > 1 else results[0]
    return in_order(Like.OPERANDS, e, result, array)


@rule(intrinsics.frozen)
def _frozen(e: Context, array: Node) -> Node:
    e.program.called.add(intrinsics.frozen)
    return e.emit(READ_ONLY, array)


@rule(intrinsics.anew)
def _anew(e: Context, value: Node) -> Node:
    is_seen = isinstance(value.type, Array) and e.is_among(e.program.called, intrinsics.object_of)
    return e.emit(ANEW, value, attr=e.path) if is_seen else value


@rule(intrinsics.object_of)
def _object_of(e: Context, array: Node) -> Node:
    e.program.called.add(intrinsics.object_of)
    return e.emit(ADDRESS, array, attr=OF_OBJECT)


@rule(intrinsics.may_be_frozen)
def _may_be_frozen(e: Context) -> Node:
    return constant(e.is_among(e.program.called, intrinsics.frozen))


@rule(intrinsics.is_constant)
def _is_constant(e: Context, value: Node) -> Node:
    return constant(e.known(value) is not MISSING)


@rule(intrinsics.broadcast_shape)
def _broadcast_shape(e: Context, *values: Node) -> Node:
    return e.pack(broadcast(e, values))


@rule(intrinsics.holds_scalars)
def _holds_scalars(e: Context, sequence: Node) -> Node:
    type_ = sequence.type
    if isinstance(type_, List):
        types = [e.field_type(type_, ITEM)]
    else:
        types = [item.type for item in e.fixed_items(sequence) or ()]
    return constant(all(is_number(member) for t in types for member in t.members))


@rule(np.ndarray.shape)
def _shape(e: Context, array: Node) -> Node:
    return e.pack(extents(e, array))


@rule(ops.SET_SHAPE)
def _set_shape(e: Context, target: Node, shape: Node) -> Node:
    """An array's shape is held by value, so only a variable that is its one holder can change."""
    if not (isinstance(target.type, Array) and _is_held_once(e, target)):
        e.call(setattr, target, "shape", shape)
        return target
    return e.call(with_shape, target, shape)


def _is_held_once(e: Context, array: Node) -> bool:
    made, graph = producer(array), e.builder.graph
    if not (made and made.graph is graph and made.op.extent):
        return False
    users = {node.op for node in graph.walk() if array in node.args} - {EXTENT, LOAD, STORE}
    is_kept = not all(op.extent or op.has(Role.LAYOUT) for op in users)
    return not is_kept and e.count_names(array) == 1


@rule(np.ndarray.ndim)
def _rank(e: Context, array: Node) -> Node:
    assert isinstance(array.type, Array)
    return constant(array.type.rank)


@rule(np.ndarray.dtype, np.generic.dtype)
def _dtype(e: Context, value: Node) -> Node:
    return e.lift(dtype_of(value.type))


@rule(np.ndarray.__len__)
def _length(e: Context, array: Node) -> Node:
    if not (shape := extents(e, array)):
        e.invalid(TypeError, "an array without axes has no length")
    return shape[0]
