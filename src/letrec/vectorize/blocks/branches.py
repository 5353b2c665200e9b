"""Preparing the branches of a trip, so that little has to run singly where the items divide."""

from letrec.analysis.repetition import jumps_out
from letrec.ir.builder import Builder, constant
from letrec.ir.components import reachable
from letrec.ir.control import BLOCK, EXIT, IF, RETURN
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node, Result
from letrec.ir.traversal import subtree
from letrec.ir.types import Tuple, Type, Union
from letrec.primitives import idioms
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import HAS_TAG, RETAG, TUPLE_GET
from letrec.transforms.simplify import simplify
from letrec.vectorize.leaves import (
    are_numbers,
    leaf_types,
    members,
    put_together,
    split,
    take_apart,
)

_MOST_ROUNDS = 4


def take_numbers_apart(trip: Graph) -> None:
    """Stacks can hold what branches give as flags and numbers, such as the union of `max(0, x)`."""
    for _ in range(_MOST_ROUNDS):
        manager = Manager(trip)
        results = (x for node in trip.walk() if node.op in (IF, BLOCK) for x in node.results)
        if not (found := [x for x in results if _is_only_taken_apart(manager, x)]):
            return
        with manager.transaction(validate=False):
            for result in found:
                _split(manager, result)
        simplify(trip)


def _is_only_taken_apart(manager: Manager, value: Node) -> bool:
    """Its users then need no branch to put it together again."""

    def takes_apart(user: Apply) -> bool:
        is_plain = not any(isinstance(x, Union) for x in _types_in(user.type))
        return user.op in (HAS_TAG, RETAG, TUPLE_GET) and is_plain

    is_packed = isinstance(value.type, Tuple | Union) and are_numbers(value.type)
    return is_packed and all(takes_apart(user) for user, _ in manager.users(value))


def _types_in(type_: Type) -> list[Type]:
    return reachable([type_], lambda x: x.items if isinstance(x, Tuple) else ())


def _split(manager: Manager, result: Result) -> None:
    label, type_ = result.source, result.type
    leaves, at = [Result(label, leaf) for leaf in leaf_types(type_)], label.results.index(result)
    for jump in manager.jumps(label):
        manager.set_operands(jump, [*jump.args, *take_apart(manager.builder(jump), jump.args[at])])
    manager.set_results(label, [*label.results, *leaves])
    flagged = members(type_, [*leaves])
    for user, _ in manager.users(result):
        b = manager.builder(user)
        if user.op is HAS_TAG:
            flags = (flagged[key][0] for key in user.attr if key in flagged)
            manager.redirect(user, idioms.combine(b, op.OR, False, flags))
        elif isinstance(type_, Tuple) and user.op is TUPLE_GET:
            own = list(split([*leaves], type_.items))[user.attr]
            manager.redirect(user, put_together(b, user.type, own))
        elif user.type.key in flagged:
            manager.redirect(user, put_together(b, user.type, flagged[user.type.key][1:]))


def narrow_blocks(trip: Graph) -> None:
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
