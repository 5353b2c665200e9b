"""A trip of a loop as a function of its own, in which as much as possible is one straight body."""

from letrec.analysis.buffers import disjoint
from letrec.analysis.effects import ELEMENTS, Effects
from letrec.analysis.loops import CountedLoop
from letrec.analysis.repetition import jumps_out
from letrec.batching.widening.variation import Unfit, free_values
from letrec.ir.builder import Builder, constant
from letrec.ir.cloning import Cloner, inline
from letrec.ir.control import BLOCK, CALL, EXIT, IF, REPEAT, RETURN, UNREACHABLE, callee
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Constant, Graph, Node, Result
from letrec.ir.traversal import functions, mentioned, subtree
from letrec.ir.types import NONE, Union
from letrec.primitives import array as a
from letrec.primitives import idioms
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import HAS_TAG, IS_NULL, RETAG, TUPLE_GET
from letrec.primitives.derivative import PUSH, TAKE, Channel
from letrec.primitives.failure import CHECK, Failure
from letrec.primitives.heap import GET_FIELD, TRY_EXTEND, TRY_MOVE
from letrec.primitives.kernel import UPDATE, Fresh, Into, emit_kernel, inline_body
from letrec.primitives.mapping import OWN_ROW
from letrec.transforms.families import separate
from letrec.transforms.fusion.definitions import arrays_read, covers, has_one, only_stores
from letrec.transforms.fusion.merging import Fusion
from letrec.transforms.simplifier import Simplifier
from letrec.transforms.simplify import simplify
from letrec.vectorize.leaves import are_numbers, leaf_types, members, put_together, take_apart

_MOST_NODES = 6000

AS_ASSUMED = Failure(AssertionError, "a block of items went another way than its loop")
"""Marks the checks that stand for no exception, on which the items give up."""


def outline(counted: CountedLoop) -> tuple[Graph, list[Node]]:
    """The function, and the values that it takes after the counter."""
    loop, (body,) = counted.node, counted.node.regions
    free = [x for x in free_values(loop) if not isinstance(x, Constant)]
    called = functions(*mentioned(body))
    cloner, trip = Cloner(called), Graph("item", loop.position)
    trip.result_type = NONE
    cloner.values.update((x, trip.add_parameter(x.type, x.name)) for x in (counted.counter, *free))
    cloner.copy([(body, trip), *cloner.graphs.items()])
    cloner.values[counted.branch].args = [constant(True)]  # type: ignore[attr-defined]
    leaving = set(jumps_out(loop))
    for jump in body.walk():
        if jump in leaving or (jump.op.terminates and jump.attr is loop):
            _end_at(cloner.values[jump], jump.op is REPEAT and jump.attr is loop)
    channels: dict[Channel, Channel] = {}
    for node in (node for function in functions(trip) for node in function.walk()):
        if node.op is PUSH or node.op is TAKE:
            node.attr = channels.setdefault(node.attr, Channel())
    _flatten(trip)
    _untag_numbers(trip)
    _store_directly(trip)
    _narrow_blocks(trip)
    separate(trip, {function: function for function in functions(trip)})
    return trip, free


def _end_at(jump: Node, is_done: bool) -> None:
    assert isinstance(jump, Apply) and jump.graph
    b = Builder(jump.graph, position=jump.position)
    jump.graph.body.remove(jump)
    if is_done:
        b.ret(constant(None))
    else:
        b.emit(CHECK, constant(False), attr=AS_ASSUMED)
        b.emit(UNREACHABLE)


def _flatten(trip: Graph) -> None:
    """Inlines all but recursions, so that a function's shared operands stay so in each call."""
    manager, size = Manager(trip), 0
    with manager.transaction(validate=False):
        for function in list(manager.graphs):
            for node in list(function.walk()):
                if node.op in (TRY_EXTEND, TRY_MOVE):  # the loop behind it does the same
                    manager.redirect(node, constant(False))
                    manager.remove(node)
        recursive = set(filter(manager.recursive, manager.graphs))
        todo = list(trip.walk())
        for node in todo:
            if node.op is CALL and callee(node) not in (None, *recursive):
                todo += subtree(inline(manager, node))
            if (size := size + 1) > _MOST_NODES:
                raise Unfit("it is too long", node)
    simplify(trip)
    # Only a shadow can be absent, and the test hides which arrays a gradient goes into.
    tests = [node for node in trip.walk() if node.op is IS_NULL and _is_given(node.args[0], trip)]
    if tests:
        manager = Manager(trip)
        with manager.transaction(validate=False):
            for test in tests:
                manager.redirect(test, constant(False))
                b = manager.builder(test)
                b.emit(CHECK, b.emit(op.INVERT, b.emit(IS_NULL, *test.args)), attr=AS_ASSUMED)
        simplify(trip)


def _is_given(value: Node, trip: Graph) -> bool:
    while isinstance(value, Apply) and value.op in (GET_FIELD, TUPLE_GET):
        value = value.args[0]
    return value in trip.parameters


def _untag_numbers(trip: Graph) -> None:
    """A union of numbers, as from `max(0, x)`, becomes flags and numbers, which stacks can hold."""
    manager, has_changed = Manager(trip), False
    for label in reversed([node for node in trip.walk() if node.op in (IF, BLOCK)]):
        for result in [x for x in label.results if isinstance(x.type, Union)]:
            users = [user for user, _ in manager.users(result)]
            narrow = (x.op is RETAG and not isinstance(x.type, Union) for x in users)
            asks = (
                is_narrow or x.op is HAS_TAG for x, is_narrow in zip(users, narrow, strict=True)
            )
            if not (are_numbers(result.type) and all(asks)):
                continue
            has_changed, at = True, label.results.index(result)
            leaves = [Result(label, type_) for type_ in leaf_types(result.type)]
            flagged = members(result.type, [*leaves])
            with manager.transaction(validate=False):
                for jump in manager.jumps(label):
                    found = take_apart(manager.builder(jump), jump.args[at])
                    manager.set_operands(jump, [*jump.args, *found])
                manager.set_results(label, [*label.results, *leaves])
                for user in users:
                    b = manager.builder(user)
                    if user.op is HAS_TAG:
                        flags = (flagged[key][0] for key in user.attr if key in flagged)
                        manager.redirect(user, idioms.combine(b, op.OR, False, flags))
                    elif user.type.key in flagged:
                        manager.redirect(
                            user, put_together(b, user.type, flagged[user.type.key][1:])
                        )
    if has_changed:
        simplify(trip)


def _store_directly(trip: Graph) -> None:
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
        (made,) = emit_kernel(
            b, extents, inputs, [Fresh()], lambda *x: added(*inline_body(b, first, x))
        )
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


def _narrow_blocks(trip: Graph) -> None:
    """Items that leave a block early go through all of it singly, so it should start late."""
    for node in reversed(list(trip.body)[:-1]):
        if any(jump.op is RETURN for jump in jumps_out(node)):
            b, rest = Builder(trip), [x for x in trip.body if x.order >= node.order]
            with b.block() as block:
                for step in rest:
                    trip.body.remove(step)
                    b.insert(step)
            for jump in [x for x in subtree(block) if x.op is RETURN]:
                jump.op, jump.attr, jump.args = EXIT, block, []
            b.ret(constant(None))
    for block in [node for node in trip.walk() if node.op is BLOCK and not node.args]:
        assert block.graph
        for node in block.regions[0].body:
            if node.op.terminates or any(jump.attr is block for jump in jumps_out(node)):
                break
            block.regions[0].body.remove(node)
            block.graph.body.insert(node, block)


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
