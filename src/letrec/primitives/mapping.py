"""What `vmap` tells the passes about its loop."""

from letrec.ir.primitive import Primitive
from letrec.ir.types import INT

OWN_ROW = Primitive("own_row", lambda node: INT)
"""`own_row(index)`: the same index, with a promise about the arrays that are stored into at it.

Until the loop has ended nothing else reads or writes them, and nothing can see them if it raises.
The pass `stack` removes these nodes.
"""
