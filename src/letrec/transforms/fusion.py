"""Merging kernels, so that a chain of array operations is one loop with no temporaries.

An input broadcasts against its kernel's extents, and a result against those of the kernel that
reads it. Broadcasting composes, so the reader can take the inputs instead. Shape checks are nodes
of their own and stay where they are.
"""

from letrec.analysis.buffers import allocation, base, disjoint
from letrec.analysis.effects import ELEMENTS, Effects
from letrec.ir.builder import null
from letrec.ir.manager import Manager
from letrec.ir.nodes import NULL, Apply, Constant, Graph, Node, Parameter, Result
from letrec.ir.rewrite import rule
from letrec.ir.types import Array
from letrec.primitives.array import RESTRIDE, VIEWS, ZEROS
from letrec.primitives.kernel import KERNEL, UPDATE, Fresh, Into, Kernel, Reduce
from letrec.primitives.scalar import ADD
from letrec.transforms.scalar_rules import number
from letrec.transforms.simplifier import Simplifier

_FARTHEST_SOURCE = 100
_MOST_INPUTS = 24
"""Past this many streams a loop runs out of registers, and LLVM slows down."""


def _selects_an_input(node: Apply) -> bool:
    """The derivative of max or min compares the input with the result, so the body must stay."""
    return any(isinstance(sink, Reduce) and sink.op is not ADD for sink in node.attr.sinks)


@rule(KERNEL, UPDATE)
def needless_input(node: Apply, simplifier: Simplifier) -> None:
    """An input that is constant, repeated or unused."""
    if _selects_an_input(node):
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


RULES = (needless_input, needless_sink, store_of_itself)


def fuse_kernels(simplifier: Simplifier, function: Graph, effects: Effects) -> None:
    manager = simplifier.manager
    writes_before: dict[Apply, int] = {}
    writes = 0
    for node in function.walk():
        if node.op is KERNEL or node.op is UPDATE:
            writes_before[node] = writes
        writes += ELEMENTS in effects.writes(node)
    with simplifier.step("fuse_kernels", function):
        # Readers go first, so that each body moves once.
        for reader in reversed(writes_before):
            if reader in manager and not _selects_an_input(reader):
                while source := _next_source(manager, reader, writes_before, effects):
                    _merge(manager, source, reader)


def _writes_only_newer_arrays(source: Apply, reader: Apply, effects: Effects) -> bool:
    """Whether all that is written from `source` to `reader` was allocated after `source` ran.

    Then none of it is an input of `source`. This is how `np.concatenate` fills its result.
    """
    newer: set[Node] = set()
    node = source
    for _ in range(_FARTHEST_SOURCE):
        assert node.next
        node = node.next
        if node.op is ZEROS or (node.op in VIEWS and node.args[0] in newer):
            newer.add(node)
        elif node.op is UPDATE:
            if not newer.issuperset(node.attr.split(node.args)[2]):
                return False
        else:
            steps = [node, *(step for region in node.regions for step in region.walk())]
            if any(ELEMENTS in effects.writes(step) for step in steps):
                return False
        if node is reader:
            return True
    return False


def _may_store_while_reading(source: Apply, reader: Apply) -> bool:
    """Whether each input of `source` is apart from the target, or is it, as in `a += b * c`.

    An array from elsewhere may show one element in several places, so it is never read in place.
    """
    target = reader.args[-1]
    inputs = source.attr.split(source.args)[1]
    is_own = allocation(base(target, stop_at=RESTRIDE))
    return reader.attr.sinks == (Into(),) and all(
        (value is target and is_own) or disjoint(value, target)
        for value in inputs
        if isinstance(value.type, Array)
    )


def _next_source(
    manager: Manager, reader: Apply, writes_before: dict[Apply, int], effects: Effects
) -> Apply | None:
    """A kernel that `reader` could compute for itself."""
    extents, inputs, _ = reader.attr.split(reader.args)
    for value in inputs:
        if not isinstance(value, Result) or value.graph is not reader.graph:
            continue
        source = value.source
        if source.op is not KERNEL or source.attr != Kernel(len(extents), (Fresh(),)):
            continue
        is_undisturbed = writes_before[source] == writes_before[reader] and (
            reader.op is KERNEL or _may_store_while_reading(source, reader)
        )
        if not (is_undisturbed or _writes_only_newer_arrays(source, reader, effects)):
            continue
        own_extents, own_inputs, _ = source.attr.split(source.args)
        pairs = zip(own_extents, extents, strict=True)
        repeated = any(number(own) == 1 and number(extent) != 1 for own, extent in pairs)
        private = manager.use_count(value) == inputs.count(value)
        if private and not repeated and len({*inputs, *own_inputs}) <= _MOST_INPUTS:
            return source
    return None


def _merge(manager: Manager, source: Apply, reader: Apply) -> None:
    (inner,), (body,), (result,) = source.regions, reader.regions, source.results
    extents, inputs, targets = reader.attr.split(reader.args)
    produce, start = inner.terminator, body.body.first
    assert produce and start
    pairs = list(zip(inputs, body.parameters, strict=True))
    kept = [(value, parameter) for value, parameter in pairs if value is not result]
    for value, old in zip(source.attr.split(source.args)[1], inner.parameters, strict=True):
        new = next((parameter for known, parameter in kept if known is value), None)
        if new is None:
            new = Parameter(body, old.type, old.name)
            kept.append((value, new))
        manager.redirect(old, new)
    manager.move_nodes(inner, start)
    for value, parameter in pairs:
        if value is result:
            manager.redirect(parameter, produce.args[0])
    manager.set_parameters(body, [parameter for _, parameter in kept])
    manager.set_operands(reader, [*extents, *(value for value, _ in kept), *targets])
    manager.remove(source)
