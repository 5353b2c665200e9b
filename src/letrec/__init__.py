"""letrec compiles and differentiates ordinary Python and NumPy: recursion, closures and trees."""

from letrec.api import grad, jit, value_and_grad
from letrec.errors import CompileError
from letrec.native import Target, live_objects
from letrec.trees import tree_map
from letrec.wrappers import callback

__all__ = [
    "CompileError",
    "Target",
    "callback",
    "grad",
    "jit",
    "live_objects",
    "tree_map",
    "value_and_grad",
]
