"""Which products are worth batching, and which operands their tasks are likely to share.

These are guesses about speed. The plan tests at run time what tasks really share.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from letrec.analysis.aliases import Aliases
from letrec.analysis.call_graph import call_groups
from letrec.analysis.moves import Holder, Slot, moves, whole
from letrec.analysis.repetition import repeated_nodes
from letrec.ir.components import reachable
from letrec.ir.control import CALL, LOOP, callee
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Effect
from letrec.ir.traversal import producer
from letrec.ir.types import Scalar
from letrec.vectorize.blocks.claims import matrix_position

if TYPE_CHECKING:
    from letrec.batching.staging import Staging


def repeated_products(root: Graph, aliases: Aliases) -> dict[Apply, int]:
    """The products with a vector that run many times, on matrices that are not made as often."""
    repeated = dict.fromkeys(repeated_nodes(root))
    made = [whole(value) for value in aliases.buffers.base.values() if producer(value) in repeated]
    fleeting = aliases.destinations(made)
    return {
        node: position
        for node in repeated
        if (position := matrix_position(node)) is not None
        and whole(node.args[position]) not in fleeting
    }


def varying_values(staging: Staging) -> set[Holder]:
    """The values that are likely to differ between tasks that have the same weights."""
    inputs: defaultdict[Holder, list[Holder]] = defaultdict(list)
    users: defaultdict[Holder, list[Holder]] = defaultdict(list)
    for node, function in staging.nodes.items():
        passed = [(move.source, move.receiver) for move in moves(node, function) or ()]
        if node.op is not CALL:
            passed += [(arg, value) for arg in node.args for value in (node, *node.results)]
        for source, receiver in passed:
            inputs[receiver].append(source)
            users[source].append(receiver)
    # What picks the weights, such as a layer or its number, is the same wherever they are.
    weights: list[Holder] = list(filter(None, map(staging.weights, staging.nodes)))
    pickers = set(
        reachable(
            weights,
            lambda holder: () if isinstance(holder, Slot) or _is_number(holder) else inputs[holder],
        )
    )
    return set(
        reachable(
            (holder for holder in _sources_of_change(staging) if holder not in pickers),
            lambda holder: [user for user in users[holder] if user not in pickers],
        )
    )


def _is_number(holder: Holder) -> bool:
    return isinstance(holder, Node) and isinstance(holder.type, Scalar)


def _sources_of_change(staging: Staging) -> Iterator[Holder]:
    repeated = set(repeated_nodes(staging.root))
    groups = {f: group for group in call_groups(staging.root) for f in group}
    for node, function in staging.nodes.items():
        if node.op is LOOP:
            yield from node.regions[0].parameters
        elif node.op is CALL and (target := callee(node)) in groups[function]:
            assert target
            for arg, parameter in zip(node.args[1:], target.parameters, strict=True):
                if arg not in function.parameters:
                    yield parameter
        elif node.op is not CALL and node in repeated:
            if node.op.effect & Effect.ALLOCATE:
                yield from (node, *node.results)
            if node.op.effect & Effect.WRITE:
                yield from (move.receiver for move in moves(node, function) or ())
