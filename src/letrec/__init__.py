"""letrec compiles and differentiates ordinary Python and NumPy: recursion, closures and trees."""

import importlib as _importlib
import typing as _typing

from letrec import platforms as _platforms  # noqa: F401  # first, to name an unsupported one
from letrec.api import jit
from letrec.api.derivatives import (
    grad,
    hessian,
    jacfwd,
    jacrev,
    jvp,
    sparse_hessian,
    sparse_jacobian,
    value_and_grad,
    vjp,
    vmap,
)
from letrec.errors import CompileError
from letrec.host.custom import checkpoint, custom_jvp, custom_vjp, stop_gradient
from letrec.host.snapshots import Snapshot, put
from letrec.host.trees import tree_map
from letrec.host.wrappers import callback
from letrec.interop import ravel, to_jax, to_torch
from letrec.interop.checking import check_grads
from letrec.native import Target, live_objects
from letrec.settings import stack_limit, tape_limit, threads

__all__ = [
    "CompileError",
    "Snapshot",
    "Target",
    "callback",
    "check_grads",
    "checkpoint",
    "custom_jvp",
    "custom_vjp",
    "grad",
    "hessian",
    "jacfwd",
    "jacrev",
    "jit",
    "jvp",
    "live_objects",
    "put",
    "ravel",
    "sparse_hessian",
    "sparse_jacobian",
    "stack_limit",
    "stop_gradient",
    "tape_limit",
    "threads",
    "to_jax",
    "to_torch",
    "tree_map",
    "value_and_grad",
    "vjp",
    "vmap",
]

_TOOLKIT = ("analysis", "interpreter", "ir", "primitives", "relay")

if _typing.TYPE_CHECKING:
    from letrec import analysis as analysis
    from letrec import interpreter as interpreter
    from letrec import ir as ir
    from letrec import primitives as primitives
    from letrec import relay as relay
else:

    def __getattr__(name):
        """The compiler is imported when it is first needed, which with a warm cache is never."""
        if name not in _TOOLKIT:
            raise AttributeError(f"module 'letrec' has no attribute {name!r}")
        _importlib.import_module("letrec.primitives.scalar")
        return _importlib.import_module(f"letrec.{name}")

    def __dir__():
        return sorted({*globals(), *_TOOLKIT})
