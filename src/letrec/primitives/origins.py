"""Scalars whose class only the run knows: a `float` or an `np.float64`, a `bool` or an `np.bool_`.

Inference writes these two nodes, and `transforms/origins.py` replaces them. Any other node that
computes with such a *mixed* scalar takes it for NumPy's.
"""

from letrec.ir.nodes import Apply
from letrec.ir.primitive import Primitive
from letrec.ir.types import BOOL, Origin, Scalar, Type


def _mix(node: Apply) -> Type:
    value = node.args[0].type
    assert isinstance(value, Scalar)
    return Scalar(value.dtype, Origin.EITHER)


MIX = Primitive("mix", _mix)
"""`mix(value, *sources)`: the value, which is NumPy's if any of the sources is."""
IS_NUMPY = Primitive("is_numpy", lambda node: BOOL)
"""`is_numpy(mixed scalar)`."""
