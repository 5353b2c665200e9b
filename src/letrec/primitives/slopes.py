"""The operation by which `np.errstate` watches the arithmetic of a derivative."""

from letrec.primitives.scalar import Elementwise

BLAME = Elementwise(
    "blame",
    lambda node: node.args[0].type,
    lambda node, *values: node.attr(*values),
    arity=0,
    partials=lambda y, *values: y.attr.derivative(),
)
"""`blame[site](slope, *operands)`: the slope if it is finite. See `host/slopes.py` for others."""
