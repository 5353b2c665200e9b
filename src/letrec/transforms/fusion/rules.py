"""Rewrites of one kernel."""

import math

from letrec.analysis.buffers import allocation
from letrec.ir.builder import constant, null
from letrec.ir.manager import Manager
from letrec.ir.nodes import NULL, Apply, Constant, Node, Parameter
from letrec.ir.primitive import Role
from letrec.ir.rewrite import rule
from letrec.ir.traversal import ancestor_in
from letrec.ir.types import Array
from letrec.primitives.array import ZEROS, real_views
from letrec.primitives.kernel import (
    KERNEL,
    UPDATE,
    Fresh,
    Into,
    Kernel,
    Reduce,
    emit_kernel,
    inline_body,
)
from letrec.primitives.scalar import ABSOLUTE, ADD, EQUAL, HYPOT, MULTIPLY, OR, SELECT
from letrec.transforms.fusion.definitions import (
    blank_filled,
    covers,
    is_kernel,
    only_stores,
    part_of,
    unparted,
    uses,
)
from letrec.transforms.rewriter import Simplifier
from letrec.transforms.scalar_rules import number

_WITHIN_THE_NODE = Role.READ | Role.WRITTEN | Role.ADDED_TO | Role.INDEX


def selects_an_input(node: Apply) -> bool:
    """The derivative of max or min compares the input with the result, so the body must stay."""
    return any(isinstance(sink, Reduce) and sink.op is not ADD for sink in node.attr.sinks)


@rule(KERNEL, UPDATE)
def needless_input(node: Apply, simplifier: Simplifier) -> None:
    """An input that is constant, repeated or unused."""
    if selects_an_input(node):
        return
    manager, (body,) = simplifier.manager, node.regions
    extents, inputs, targets = node.attr.split(node.args)
    kept: dict[Node, Parameter] = {}
    for value, parameter in zip(inputs, body.parameters, strict=True):
        if isinstance(value, Constant) and (value.value is NULL or number(value) is not None):
            simplifier.replace(parameter, null(parameter.type) if value.value is NULL else value)
        elif value in kept:
            manager.redirect(parameter, kept[value])
        elif manager.use_count(parameter):
            kept[value] = parameter
    if len(kept) < len(inputs):
        manager.set_parameters(body, kept.values())
        manager.set_operands(node, [*extents, *kept, *targets])


@rule(KERNEL, UPDATE)
def needless_sink(node: Apply, simplifier: Simplifier) -> None:
    """A result that nothing uses, and an update of nothing but `NULL`."""
    manager, kernel = simplifier.manager, node.attr
    used = [result for result in node.results if manager.use_count(result)]
    targets = kernel.split(node.args)[2]
    if not used and all(isinstance(t, Constant) and t.value is NULL for t in targets):
        manager.remove(node)
    elif len(used) < len(node.results):
        results, produce = iter(node.results), node.regions[0].terminator
        assert produce
        kept = [
            i for i, s in enumerate(kernel.sinks) if isinstance(s, Into) or next(results) in used
        ]
        manager.set_attribute(node, Kernel(kernel.rank, tuple(kernel.sinks[i] for i in kept)))
        manager.set_operands(produce, [produce.args[index] for index in kept])
        manager.set_results(node, used)


@rule(UPDATE)
def store_of_itself(node: Apply, simplifier: Simplifier) -> None:
    """`a[i] += b` ends by storing the view that it has changed into itself."""
    (body,), (_, inputs, targets) = node.regions, node.attr.split(node.args)
    first = body.body.first
    copies = first and first.op.terminates and first.args == body.parameters
    if copies and node.attr.sinks == (Into(),) and inputs == targets:
        simplifier.manager.remove(node)


def _later_uses(manager: Manager, array: Node, store: Apply) -> list[tuple[Apply, int]] | None:
    """The uses of a new array after a store, if nothing before that gave it another name."""
    later = []
    for user, index in uses(manager, array):
        place = ancestor_in(store.graph, user)
        if unparted(user.args[index]) is not array:
            return None
        if place and place.order > store.order:
            later.append((user, index))
        elif user.role(index) & ~_WITHIN_THE_NODE:
            return None
    return later


@rule(UPDATE)
def overwritten_array(node: Apply, simplifier: Simplifier) -> None:
    """A store into all of a new array that has no other name yet may as well define another.

    So `x = a * b; x += c` is one formula.
    """
    manager, (extents, inputs, targets) = simplifier.manager, node.attr.split(node.args)
    old = unparted(targets[0])
    if not (only_stores(node) and old.graph is node.graph and allocation(old)):
        return
    assert isinstance(old.type, Array)
    if not covers(node, old) or (old.type.is_complex and blank_filled(node)):
        return
    if (later := _later_uses(manager, old, node)) is None:
        return
    b = manager.builder(node)
    new: Node
    if old.type.is_complex:
        new = b.emit(ZEROS, *extents, type=old.type)
        parts = dict(zip(("real", "imag"), real_views(b, new), strict=True))
        manager.set_operands(node, [*extents, *inputs, *(parts[part_of(t)] for t in targets)])
    else:
        (new,) = emit_kernel(b, extents, inputs, [Fresh()], lambda *x: inline_body(b, node, x))
        manager.remove(node)
    new.name = old.name
    for user, index in later:
        name = part_of(user.args[index])
        manager.set_edge(user, index, parts[name] if name else new)


@rule(MULTIPLY)
def squared_length(node: Apply, simplifier: Simplifier) -> Node | None:
    """`abs(z) ** 2` needs no root. Outside kernels, `hypot` keeps the C library's rounding."""
    length, owner = node.args[0], node.graph.owner if node.graph else None
    if not (length is node.args[1] and isinstance(length, Apply) and length.op is HYPOT):
        return None
    if not (owner and is_kernel(owner)):
        return None
    b, infinity = simplifier.manager.builder(node), constant(math.inf, node.type)
    x, y = (b.emit(MULTIPLY, part, part) for part in length.args)
    # An infinite part outweighs a NaN.
    tests = [b.emit(EQUAL, b.emit(ABSOLUTE, part), infinity) for part in length.args]
    return b.emit(SELECT, b.emit(OR, *tests), infinity, b.emit(ADD, x, y))


RULES = (needless_input, needless_sink, store_of_itself, overwritten_array, squared_length)
