"""Which dicts and sets from outside are converted only once a call has searched them often.

Their contents may turn out to have other types than were compiled for. The call then starts again
with other code, so it must have had no effect.
"""

from collections.abc import Collection, Sequence

from letrec.analysis.aliases import Aliases
from letrec.analysis.type_properties import heaps_within
from letrec.ir.builder import constant
from letrec.ir.control import IF
from letrec.ir.nodes import Apply, Graph
from letrec.ir.types import Array, Handle, Heap, Type, parts
from letrec.primitives.array import MATMUL, written_arrays
from letrec.primitives.host import CALL_HOST
from letrec.primitives.sharing import IS_REMOTE


def plan_lookups(
    entry: Graph, nodes: Sequence[Apply], is_quiet: bool, differentiated: Collection[Type]
) -> frozenset[Heap]:
    """The types of those tables. A program `is_quiet` if it takes no turns."""
    tests = [node for node in nodes if node.op is IF and node.args[0].is_call(IS_REMOTE)]
    lazy: set[Heap] = set()
    # A search in Python would keep products from being batched.
    if tests and is_quiet and all(node.op is not MATMUL for node in nodes):
        searched = {node.args[0].type for node in nodes if node.op is IS_REMOTE}
        lazy = set(heaps_within(p.type for p in entry.parameters)) & searched
        lazy -= set(heaps_within(differentiated))
    if lazy and _has_effects(entry, nodes):
        lazy = set()
    for test in tests:
        question = test.args[0]
        assert isinstance(question, Apply) and question.graph
        if question.args[0].type not in lazy:
            test.args = [constant(False)]
            question.graph.body.remove(question)
    for heap in lazy:
        heap.volatile, heap.is_lazy = frozenset(heap.fields), True
    return frozenset(lazy)


def _has_effects(entry: Graph, nodes: Sequence[Apply]) -> bool:
    given = [parameter.type for parameter in entry.parameters]
    given += [field for heap in heaps_within(given) for field in heap.fields.values()]
    held = {type(part) for type_ in given for part in parts(type_)}
    if Handle in held or any(node.op is CALL_HOST and node.attr.may_block for node in nodes):
        return True
    return Array in held and any(map(written_arrays, nodes)) and Aliases(entry).writes_outside
