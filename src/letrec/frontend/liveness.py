"""Which slots may still be read, so that inference joins the types of no others.

A set of slots is an int with a bit for each, since a long function may have thousands of both.
"""

from letrec.frontend.ops import FOR, GENERATOR, GET, PEEK, SET, TRY, Local
from letrec.ir.control import EXIT, REPEAT
from letrec.ir.nodes import Apply, Graph


def find_live_slots(function: Graph) -> dict[Apply | Graph, int]:
    """The live slots after each structured node and on entering each region.

    A `for` is exited at the end of each iteration, so what follows it includes the next one.
    """
    table: dict[Apply | Graph, int] = {}
    has_loops = False

    def visit(graph: Graph, on_raise: int) -> int:
        nonlocal has_loops
        live = 0
        for node in reversed(graph.body):
            if node.op is EXIT:
                live = table[node.attr]
            elif node.op is REPEAT:
                has_loops = True
                live = table.get(node.attr.regions[0], 0)
            elif node.op is GET or node.op is PEEK:
                live |= 1 << node.attr.number
            elif node.op is SET:
                live &= ~(1 << node.attr.number)
            elif node.op is TRY:
                table[node] = live
                live = visit(node.regions[0], visit(node.regions[1], on_raise))
            elif node.regions:
                has_loops |= node.op is FOR
                after = live if node.op in (FOR, GENERATOR) else 0
                table[node] = live | (table.get(node.regions[0], 0) if node.op is FOR else 0)
                live = after
                for region in node.regions:
                    live |= visit(region, on_raise)
            if on_raise:
                live |= on_raise
        table[graph] = live
        return live

    _survey(function, {}, set())
    previous = None
    visit(function, 0)
    while has_loops and table != previous:
        previous = dict(table)
        visit(function, 0)
    return table


def _survey(graph: Graph, homes: dict[Local, Graph], around: set[Graph]) -> None:
    """Number the slots from one, and find those with one assignment, ahead of all their reads."""
    around.add(graph)
    for node in graph.body:
        if node.op is SET or node.op is GET or node.op is PEEK:
            if (slot := node.attr) not in homes:
                homes[slot] = graph
                slot.number, slot.is_single = len(homes), node.op is SET and not slot.pinned
            elif node.op is SET or homes[slot] not in around:
                slot.is_single = False
        for region in node.regions:
            _survey(region, homes, around)
    around.remove(graph)
