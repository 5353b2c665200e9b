"""Which slots may still be read, so that inference joins the types of no others."""

from letrec.frontend.ops import FOR, GENERATOR, GET, PEEK, SET, TRY, Local
from letrec.ir.control import EXIT, REPEAT
from letrec.ir.nodes import Apply, Graph

_Live = frozenset[Local]
_NOTHING: _Live = frozenset()


def find_live_slots(function: Graph) -> dict[Apply | Graph, _Live]:
    """The live slots after each structured node and on entering each region.

    A `for` is exited at the end of each iteration, so what follows it includes the next one.
    """
    table: dict[Apply | Graph, _Live] = {}
    has_loops = False

    def visit(graph: Graph, on_raise: _Live) -> _Live:
        nonlocal has_loops
        live = _NOTHING
        for node in reversed(graph.body):
            if node.op is EXIT:
                live = table[node.attr]
            elif node.op is REPEAT:
                has_loops = True
                live = table.get(node.attr.regions[0], _NOTHING)
            elif node.op is GET or node.op is PEEK:
                live |= {node.attr}
            elif node.op is SET:
                live -= {node.attr}
            elif node.op is TRY:
                table[node] = live
                live = visit(node.regions[0], visit(node.regions[1], on_raise))
            elif node.regions:
                has_loops |= node.op is FOR
                again = table.get(node.regions[0], _NOTHING) if node.op is FOR else _NOTHING
                table[node] = live | again
                entered = [visit(region, on_raise) for region in node.regions]
                live = (live if node.op in (FOR, GENERATOR) else _NOTHING).union(*entered)
            if on_raise:
                live |= on_raise
        table[graph] = live
        return live

    previous = None
    visit(function, _NOTHING)
    while has_loops and table != previous:
        previous = dict(table)
        visit(function, _NOTHING)
    return table
