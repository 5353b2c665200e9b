"""A kernel computes its tangents in the same loop: it gains their inputs and their sinks."""

from letrec.autodiff.forward.duals import Pass, Rule
from letrec.autodiff.idioms import add_shadow, is_chosen
from letrec.ir.builder import null
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import Array, Type
from letrec.primitives.idioms import extents
from letrec.primitives.kernel import (
    KERNEL,
    UPDATE,
    Fresh,
    Into,
    Kernel,
    Reduce,
    Sink,
    element_type,
    emit_kernel,
    outputs_of,
)
from letrec.primitives.scalar import ADD, CAST, DIVIDE, SELECT


def _kernel(p: Pass, node: Apply) -> None:
    (body,), kernel = node.regions, node.attr
    shape, inputs, targets = kernel.split(node.args)
    produce = body.terminator
    assert produce
    outputs = list(zip(kernel.sinks, produce.args, outputs_of(node), strict=True))
    if not any(p.activity.is_active(output) for _, _, output in outputs):
        return
    for value, parameter in list(zip(inputs, body.parameters, strict=True)):
        if value in p.tangents:
            p.tangents[parameter] = add_shadow(body, parameter)
            inputs.append(p.tangents[value])
    p.run(body)
    sinks = list(kernel.sinks)

    def add_result(sink: Sink, value: Node, type_: Type) -> Node:
        sinks.append(sink)
        produce.args.append(value)
        return node.add_result(type_)

    for sink, value, output in outputs:
        if not p.activity.is_active(output):
            continue
        if isinstance(sink, Into):
            if value in p.tangents or not sink.add:
                sinks.append(sink)
                produce.args.append(p.tangent(value))
                targets.append(p.tangent(output))
        elif isinstance(sink, Reduce) and sink.op is not ADD:
            everything = Array(element_type(value.type).dtype, kernel.rank)
            both = [add_result(Fresh(), v, everything) for v in (value, p.tangent(value))]
            p.set_tangent(output, _mean_of_chosen(p, shape, sink, output, *both))
        else:
            p.set_tangent(output, add_result(sink, p.tangent(value), output.type))
    node.args, node.attr = [*shape, *inputs, *targets], Kernel(kernel.rank, tuple(sinks))


def _mean_of_chosen(
    p: Pass, shape: list[Node], sink: Reduce, best: Node, candidates: Node, tangents: Node
) -> Node:
    """The tangent of a maximum or minimum: the mean over the elements that equal it."""
    builder, element = p.builder, element_type(best.type)

    def tally(candidate: Node, tangent: Node, best: Node) -> list[Node]:
        chosen = is_chosen(builder, candidate, best)
        kept = builder.emit(SELECT, chosen, tangent, null(element))
        return [kept, builder.emit(CAST, chosen, type=element)]

    sinks = [Reduce(ADD, sink.axes)] * 2
    sums = emit_kernel(builder, shape, [candidates, tangents, best], sinks, tally)
    if sink.axes is None:
        return builder.emit(DIVIDE, *sums)
    shape = extents(builder, best)
    return emit_kernel(builder, shape, sums, [Fresh()], lambda *x: [builder.emit(DIVIDE, *x)])[0]


RULES: dict[Primitive, Rule] = dict.fromkeys((KERNEL, UPDATE), _kernel)
