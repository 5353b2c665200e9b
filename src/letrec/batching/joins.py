"""Moving the array work that follows a branch into its arms, where each arm ends in products.

After the join that work would have no product of its own, and so run task by task on copies of its
inputs. In an arm it rides along with the batch.
"""

from letrec.ir.cloning import Cloner
from letrec.ir.control import EXIT, IF
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.traversal import producer, subtree
from letrec.ir.types import Array, Scalar
from letrec.primitives.array import EXTENT, VIEWS
from letrec.primitives.failure import CHECK
from letrec.primitives.heap import GET_FIELD
from letrec.primitives.kernel import KERNEL
from letrec.primitives.scalar import Elementwise
from letrec.vectorize.blocks.claims import matrix_position

_MOST_EXITS = 4
_MOVABLE = VIEWS | {KERNEL, EXTENT, CHECK, GET_FIELD}


def finish_in_arms(function: Graph) -> None:
    for branch in [node for node in function.walk() if node.op is IF]:
        if tail := _work_after(branch):
            exits = [node for node in subtree(branch) if node.op is EXIT and node.attr is branch]
            if len(exits) <= _MOST_EXITS and all(map(_follows_a_product, exits)):
                _move(function, branch, exits, tail)


def _follows_a_product(jump: Apply) -> bool:
    assert jump.graph
    return any(matrix_position(node) is not None for node in jump.graph.body)


def _work_after(branch: Apply) -> list[Apply]:
    """The nodes that follow, as far as the last kernel that works on the branch's arrays."""
    derived: set[Node] = {value for value in branch.results if isinstance(value.type, Array)}
    nodes: list[Apply] = []
    length, node = 0, branch.next
    while derived and node and (node.op in _MOVABLE or isinstance(node.op, Elementwise)):
        nodes.append(node)
        if (node.op is KERNEL or node.op in VIEWS) and not derived.isdisjoint(node.args):
            derived.update((node, *node.results))
            length = len(nodes) if node.op is KERNEL else length
        node = node.next
    return nodes[:length]


def _move(function: Graph, branch: Apply, exits: list[Apply], nodes: list[Apply]) -> None:
    moved = {step for node in nodes for step in subtree(node)}
    users = [node for node in function.walk() if node not in moved]
    used = {arg for node in users for arg in node.args}
    made = [value for node in nodes for value in (node, *node.results) if value in used]
    # A view or a weight that came out of the branch would no longer be seen for what it is.
    if not all(isinstance(value.type, Scalar) or producer(value) is not value for value in made):
        return
    kept = [*(value for value in branch.results if value in used), *made]
    for node in nodes:
        assert node.graph
        node.graph.body.remove(node)
    for jump in exits:
        cloner, arm = Cloner(), jump.graph
        assert arm
        cloner.values.update(zip(branch.results, jump.args, strict=True))
        arm.body.remove(jump)
        cloner.copy_nodes(nodes, arm)
        jump.args = [cloner.values[value] for value in kept]
        arm.body.insert(jump)
    branch.results = []
    results = {value: branch.add_result(value.type, value.name) for value in kept}
    for node in users:
        node.args = [results.get(arg, arg) for arg in node.args]
