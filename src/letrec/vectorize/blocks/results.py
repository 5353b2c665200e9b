"""Computing the results of a trip in their rows."""

from letrec.analysis.buffers import base, disjoint
from letrec.analysis.effects import ELEMENTS, Effects
from letrec.ir.builder import constant
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node, Parameter
from letrec.ir.traversal import subtree
from letrec.primitives import array as a
from letrec.primitives import idioms
from letrec.primitives import scalar as op
from letrec.primitives.kernel import UPDATE, Fresh, Into, emit_kernel, inline_body
from letrec.primitives.mapping import OWN_ROW
from letrec.transforms.fusion.definitions import arrays_read, covers, has_one, only_stores
from letrec.transforms.fusion.merging import Fusion
from letrec.transforms.rewriter import Simplifier


def store_directly(trip: Graph) -> None:
    """A result is computed in its row, where it would be zeroed, added to and copied."""
    simplifier = Simplifier(manager := Manager(trip), (), validate=False)
    with simplifier.step("define_by_first_sum", trip):
        for node in list(trip.walk()):
            if node.op is a.ZEROS:
                _define_by_first_sum(manager, node)
    effects = Effects(manager)
    fusion = Fusion(simplifier, trip, effects)
    with simplifier.step("store_directly", trip):
        for store in [node for node in trip.walk() if _fills_row(node)]:
            for source in list(fusion.sources(store)):
                if fusion.is_private(source, store) and _can_wait(source, store, effects):
                    fusion.merge(source, store)


def _define_by_first_sum(manager: Manager, zeros: Apply) -> None:
    users = [user for user, _ in manager.users(zeros) if user.op is not a.EXTENT]
    if not users or any(user.graph is not zeros.graph for user in users):
        return
    first = min(users, key=lambda user: user.order)
    if users.count(first) > 1 or zeros not in a.written_arrays(first):
        return
    b = manager.builder(first)

    def added(term: Node) -> list[Node]:
        return [b.emit(op.ADD, constant(0, term.type), term)]

    if first.op is a.MATMUL_ADD and (has_one(first.args[1], 1) or has_one(first.args[2], 0)):

        def formula(*x: Node) -> list[Node]:
            term: Node = b.emit(op.MULTIPLY, *x)
            for factor in (x[side] for side in first.attr or ()):
                term = b.emit(
                    op.SELECT, b.emit(op.EQUAL, factor, constant(0, term.type)), factor, term
                )
            return added(term)

        (made,) = emit_kernel(b, zeros.args, first.args[1:], [Fresh()], formula)
    elif first.op is UPDATE and first.attr.sinks == (Into(add=True),) and covers(first, zeros):
        extents, inputs, _ = first.attr.split(first.args)

        def computed() -> list[Node]:
            return emit_kernel(
                b, extents, inputs, [Fresh()], lambda *x: added(*inline_body(b, first, x))
            )

        if _copies_a_factor(first, zeros, users):
            pairs = zip(idioms.extents(b, inputs[0]), extents, strict=True)
            is_whole = idioms.combine(b, op.AND, True, [b.emit(op.EQUAL, *x) for x in pairs])
            (made,) = b.branch(is_whole, lambda: inputs, computed)
        else:
            (made,) = computed()
    else:
        return
    manager.remove(first)
    for user, index in manager.users(zeros):
        if user.op is a.EXTENT:
            manager.redirect(user, zeros.args[user.attr])
            manager.remove(user)
        else:
            manager.set_edge(user, index, made)
    manager.remove(zeros)


def _copies_a_factor(first: Apply, zeros: Apply, users: list[Apply]) -> bool:
    """Whether it copies a given array, which no trip writes, for products alone to read.

    Forward mode so copies the tangent of a matrix.
    """
    (body,), (_, inputs, _) = first.regions, first.attr.split(first.args)
    if not (len(inputs) == 1 and inputs[0].type is zeros.type and body.terminator):
        return False
    source = base(inputs[0])
    is_given = isinstance(source, Parameter) and source.graph.owner is None
    is_copy = body.terminator.args == body.parameters
    return is_given and is_copy and all(x is first or x.op is a.MATMUL for x in users)


def _is_row(view: Node) -> bool:
    return isinstance(view, Apply) and view.op is a.INDEX and view.args[1].is_call(OWN_ROW)


def _fills_row(node: Apply) -> bool:
    return only_stores(node) and all(map(_is_row, a.written_arrays(node)))


def _can_wait(source: Apply, store: Apply, effects: Effects) -> bool:
    node = source.next
    while node and node is not store:
        for step in subtree(node):
            if ELEMENTS in effects.writes(step) and not _fills_row(step):
                pairs = [(x, y) for x in a.written_arrays(step) for y in arrays_read(source)]
                if not (a.written_arrays(step) and all(disjoint(*pair) for pair in pairs)):
                    return False
        node = node.next
    return True
