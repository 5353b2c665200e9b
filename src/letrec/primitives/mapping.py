"""What `vmap` tells the passes about its loop."""

from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import INT
from letrec.primitives.array import VIEWS

OWN_ROW = Primitive("own_row", lambda node: INT)
"""`own_row(index)`: the same index, with a promise about the arrays that are stored into at it.

Until the loop has ended nothing else reads or writes them, and nothing can see them if it raises.
The pass `stack` removes these nodes.
"""


class OwnRows(int):
    """As the axis of a slice: it has the rows of one block of items, which no other block uses."""


def own_rows(view: Node) -> Apply | None:
    """The slice of that kind which a view is taken from."""
    while isinstance(view, Apply) and view.op in VIEWS:
        if type(view.attr) is OwnRows:
            return view
        view = view.args[0]
    return None
