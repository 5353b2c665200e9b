"""A kernel stores its partial derivatives, and a second one applies them to every direction."""

from letrec.autodiff.blocks.tangents import Block, lanes_last
from letrec.autodiff.forward.duals import Pass
from letrec.autodiff.idioms import add_shadow, shares_of_extreme
from letrec.autodiff.partials import tangent_of
from letrec.ir.builder import Builder, null
from letrec.ir.components import reachable
from letrec.ir.nodes import Apply, Node
from letrec.ir.types import Array
from letrec.primitives.array import EXPAND, UNSET
from letrec.primitives.idioms import copy_array, extents
from letrec.primitives.kernel import (
    Fresh,
    Into,
    Kernel,
    Reduce,
    Sink,
    element_type,
    emit_kernel,
    outputs_of,
)
from letrec.primitives.scalar import ADD, GUARDED_MULTIPLY
from letrec.transforms.fusion.definitions import is_reread


def _linearise(p: Pass, node: Apply, varied: list[Node]) -> tuple[dict[Node, Node], list[Apply]]:
    """The tangents of a body's values, and the steps that compute them, which are taken out."""
    (body,) = node.regions
    b, tangents = Builder(body, body.terminator), {x: add_shadow(body, x) for x in varied}
    del body.parameters[len(body.parameters) - len(varied) :]
    for step in list(body.body)[:-1]:
        b.position = step.position
        if p.activity.is_active(step) and (tangent := tangent_of(b, step, tangents, step.type)):
            tangents[step] = tangent
    linear = dict.fromkeys(tangents[x] for x in varied)
    for step in list(body.body)[:-1]:
        if not linear.keys().isdisjoint(step.args):
            linear[step] = None
            body.body.remove(step)
    return tangents, [step for step in linear if isinstance(step, Apply)]


def kernel(block: Block, p: Pass, node: Apply) -> None:
    b, (body,), attr = p.builder, node.regions, node.attr
    (shape, inputs, _), produce = attr.split(node.args), body.terminator
    assert produce and node.graph
    outputs = enumerate(zip(attr.sinks, produce.args, outputs_of(node), strict=True))
    if not (active := [(index, *each) for index, each in outputs if p.activity.is_active(each[2])]):
        return
    shares = {
        index: shares_of_extreme(Builder.ahead_of(node), node, index)
        for index, sink, _, _ in active
        if isinstance(sink, Reduce) and sink.op is not ADD
    }
    given = dict[Node, Node](zip(body.parameters, inputs, strict=True))
    varied = [parameter for parameter, value in given.items() if value in p.tangents]
    tangents, steps = _linearise(p, node, varied)
    wanted = [tangents[value] for _, _, value, _ in active if value in tangents]
    needed = reachable(wanted, lambda x: x.args if x in steps and isinstance(x, Apply) else ())

    # The second kernel reads the first one's inputs only if that has written nothing.
    sources = {tangents[x]: lanes_last(b, block.as_array(b, p.tangents[given[x]])) for x in varied}
    if all(isinstance(sink, Reduce) for _, sink, _, _ in active):
        # Sums have their lanes side by side, and so should a small tangent that is read often.
        for x in varied:
            if isinstance(given[x].type, Array) and is_reread(given[x], node):
                sources[tangents[x]] = copy_array(b, sources[tangents[x]])
    for value in (x for x in needed if x.graph is body and x not in sources):
        if value in given and not (attr.target_count and isinstance(given[value].type, Array)):
            sources[value] = given[value]
        else:
            produce.args.append(value)
            node.attr = Kernel(attr.rank, (*node.attr.sinks, Fresh()))
            sources[value] = node.add_result(Array(element_type(value.type).dtype, attr.rank))

    sinks, targets = list[Sink](), list[Node]()
    for _, sink, _, output in active:
        if isinstance(sink, Into):
            targets.append(p.tangent(output))
        else:
            kept = extents(b, output) if isinstance(output.type, Array) else []
            targets.append(block.new(b, output, kept, UNSET if sink == Fresh() else None))
        sinks.append(sink if isinstance(sink, Into) else Into(add=sink != Fresh()))

    def formula(*elements: Node) -> list[Node]:
        known = dict[object, Node](zip([*sources, *shares], elements, strict=True))
        for step in (step for step in steps if step in needed):
            args = [known.get(arg, arg) for arg in step.args]
            known[step] = b.emit(step.op, *args, attr=step.attr, type=step.type)
        found = {i: known.get(tangents.get(value)) or null(value.type) for i, _, value, _ in active}
        return [
            b.emit(GUARDED_MULTIPLY, x, known[i]) if i in shares else x for i, x in found.items()
        ]

    def operand(x: Node, is_tangent: bool) -> Node:
        is_shared = isinstance(x.type, Array) and not is_tangent
        return b.emit(EXPAND, x, attr=x.type.rank) if is_shared else x  # type: ignore[attr-defined]

    operands = [
        operand(x, at < len(varied)) for at, x in enumerate([*sources.values(), *shares.values()])
    ]
    views = [lanes_last(b, target) for target in targets]
    emit_kernel(b, [*shape, block.count(b)], operands, sinks, formula, views)
    for (_, sink, _, output), target in zip(active, targets, strict=True):
        if not isinstance(sink, Into):
            p.set_tangent(output, block.like(b, target, output))
