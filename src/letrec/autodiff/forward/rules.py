"""The tangents of primitives. Most do to the tangents what they do to the values."""

from collections.abc import Sequence

from letrec.analysis.moves import accessed_slot, receivers
from letrec.autodiff.forward.duals import Pass, Rule
from letrec.autodiff.idioms import also_compare, become_item, shadow_name
from letrec.autodiff.partials import ARITHMETIC, tangent_of
from letrec.ir.builder import Builder
from letrec.ir.control import BLOCK, EXIT, IF, LOOP, REPEAT, RETURN
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import Array
from letrec.primitives.aggregate import MAKE_TUPLE, RETAG, TUPLE_GET
from letrec.primitives.array import (
    GATHER,
    LOAD,
    MATMUL,
    MATMUL_ADD,
    READ_ONLY,
    SAME_VIEW,
    SCATTER,
    STORE,
    VIEWS,
    ZEROS,
)
from letrec.primitives.derivative import PUSH, TAKE
from letrec.primitives.fourier import FOURIER
from letrec.primitives.heap import (
    APPEND,
    GET_FIELD,
    GET_ITEM,
    NEW_LIST,
    NEW_RECORD,
    POP,
    SET_FIELD,
    SET_ITEM,
)
from letrec.primitives.idioms import zeros_like
from letrec.primitives.lanes import ADD_LANES, LOAD_LANES, SPLAT, STORE_LANES, SUM_LANES, LaneSteps
from letrec.primitives.replay import CALLS


def _arithmetic(p: Pass, node: Apply) -> None:
    type_ = p.duals.type_of(node.type)
    if p.activity.is_active(node) and (tangent := tangent_of(p.builder, node, p.tangents, type_)):
        p.set_tangent(node, tangent)


def _again(p: Pass, node: Apply, *operands: Node) -> Node:
    attr = node.attr.anywhere if isinstance(node.attr, LaneSteps) else node.attr
    return p.builder.emit(node.op, *operands, attr=attr, type=p.duals.type_of(node.type))


def _structure(p: Pass, node: Apply) -> None:
    if p.activity.is_active(node):
        p.set_tangent(node, _again(p, node, *map(p.tangent, node.args)))


def _zeros(p: Pass, node: Apply) -> None:
    if p.activity.is_active(node):
        p.set_tangent(node, _again(p, node, *node.args))


def _view(p: Pass, node: Apply) -> None:
    if p.activity.is_active(node):
        base = p.tangent(node.args[0])
        p.set_tangent(node, base if node.op is READ_ONLY else _again(p, node, base, *node.args[1:]))


def _read(p: Pass, node: Apply) -> None:
    source, *address = node.args
    if p.activity.is_active(source if isinstance(source.type, Array) else accessed_slot(node)):
        read = p.if_present(source, lambda: [_again(p, node, p.tangent(source), *address)])
        if p.activity.is_active(node):
            p.set_tangent(node, read[0])


def _write(p: Pass, node: Apply) -> None:
    target, *address, value = node.args

    def write() -> list[Node]:
        _again(p, node, p.tangent(target), *address, p.tangent(value))
        return []

    if p.activity.is_active(target if isinstance(target.type, Array) else accessed_slot(node)):
        p.if_present(target, write)


def _product(p: Pass, node: Apply) -> None:
    """For `y = a @ b` or `y += a @ b`: `dy += da @ b + a @ db`."""
    product, a, b = node.args if node.op is MATMUL_ADD else (node, *node.args)
    if not p.activity.is_active(product):
        return
    if node.op is MATMUL:
        p.set_tangent(node, zeros_like(p.builder, node))

    def add(*factors: Node) -> list[Node]:
        p.builder.emit(MATMUL_ADD, p.tangent(product), *factors, attr=(0, 1))
        return []

    if a in p.tangents:
        p.if_present(a, lambda: add(p.tangent(a), b))
    if b in p.tangents:
        p.if_present(b, lambda: add(a, p.tangent(b)))


def _linear(p: Pass, node: Apply) -> None:
    if p.activity.is_active(node):
        p.set_tangent(node, _again(p, node, p.tangent(node.args[0]), *node.args[1:]))


def _scatter(p: Pass, node: Apply) -> None:
    table, indices, rows = node.args
    if rows in p.tangents:
        _again(p, node, p.tangent(table), indices, p.tangent(rows))


def _varied_on_tape(p: Pass, node: Apply, values: Sequence[Node]) -> list[Node]:
    """The tape of an inner gradient carries tangents beside their values."""
    slots = p.activity.flow.pushed[node.attr]
    varied = [v for slot, v in zip(slots, values, strict=True) if p.activity.is_active(slot)]
    if varied:
        node.attr = p.duals.channels[node.attr]
    return varied


def _push(p: Pass, node: Apply) -> None:
    node.args += map(p.tangent, _varied_on_tape(p, node, node.args[1:]))


def _take(p: Pass, node: Apply) -> None:
    for value in _varied_on_tape(p, node, node.results):
        p.set_tangent(value, node.add_result(p.duals.type_of(value.type)))


def _call(p: Pass, node: Apply) -> None:
    target = p.activity.flow.callee(node)
    if not (p.activity.is_active(node) or target in p.activity.mutators):
        return
    dual, primals = p.duals.of(target), node.args[1:]
    node.args = [target.constant(), *dual.args(primals, list(map(p.tangent, primals)))]
    if dual.gives_tangent:
        builder = Builder.ahead_of(node)
        pair = builder.emit(node.op, *node.args, type=dual.result_type)
        become_item(node, pair, 0)
        p.set_tangent(node, p.builder.emit(TUPLE_GET, pair, attr=1))


def _return(p: Pass, node: Apply) -> None:
    if not p.dual.gives_tangent:
        return
    both = node.args[0], p.tangent(node.args[0])
    sources = [(v.args[0], v.attr) for v in both if isinstance(v, Apply) and v.op is TUPLE_GET]
    pair = sources[0][0] if sources else None
    # The pair that a callee gave is passed on whole, so that a tail call stays one.
    if pair and sources == [(pair, 0), (pair, 1)] and pair.type is p.dual.result_type:
        node.args = [pair]
    else:
        node.args = [p.builder.emit(MAKE_TUPLE, *both)]


def _jump(p: Pass, node: Apply) -> None:
    pairs = zip(node.args, receivers(node), strict=False)  # the receivers have their tangents
    node.args += [p.tangent(value) for value, receiver in pairs if receiver in p.tangents]


def _construct(p: Pass, node: Apply) -> None:
    for result in list(filter(p.activity.is_active, node.results)):
        p.tangents[result] = node.add_result(p.duals.type_of(result.type), shadow_name(result))
    if node.op is not IF:
        (body,) = node.regions
        for variable in list(filter(p.activity.is_active, body.parameters)):
            p.tangents[variable] = body.add_parameter(
                p.duals.type_of(variable.type), shadow_name(variable)
            )
        _jump(p, node)
    for region in node.regions:
        p.run(region)


RULES: dict[Primitive, Rule] = {
    **dict.fromkeys(ARITHMETIC, _arithmetic),
    **dict.fromkeys((MAKE_TUPLE, TUPLE_GET, RETAG, NEW_RECORD, NEW_LIST), _structure),
    **dict.fromkeys((SPLAT, SUM_LANES), _structure),
    **dict.fromkeys(VIEWS, _view),
    **dict.fromkeys((LOAD, LOAD_LANES, GET_FIELD, GET_ITEM, POP), _read),
    **dict.fromkeys((STORE, STORE_LANES, ADD_LANES, SET_FIELD, SET_ITEM, APPEND), _write),
    **dict.fromkeys((MATMUL, MATMUL_ADD), _product),
    **dict.fromkeys((IF, BLOCK, LOOP), _construct),
    **dict.fromkeys((EXIT, REPEAT), _jump),
    ZEROS: _zeros,
    **dict.fromkeys((GATHER, FOURIER), _linear),
    SCATTER: _scatter,
    SAME_VIEW: lambda p, node: also_compare(node, list(map(p.tangent, node.args))),
    PUSH: _push,
    TAKE: _take,
    **dict.fromkeys(CALLS, _call),
    RETURN: _return,
}
