"""`sparse_jacobian` and `sparse_hessian`: a `jvp` that records a trace, and a plan that sums it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from letrec.dataclass import dataclass
from letrec.host.callouts import Host
from letrec.host.wrappers import Request
from letrec.infer.interface import Caller, Wrapper
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.ir.types import BOOL, INT, NEVER, Array, Tuple
from letrec.library.derivatives import count_floats, ravel
from letrec.library.sparse import evaluation
from letrec.library.sparse.memory import KeptMemory, varying
from letrec.primitives.derivative import JVP, RECORDING, Sparse
from letrec.primitives.host import CALL_HOST
from letrec.semantics.derivatives.invocations import (
    Differentiated,
    Invocation,
    attempt,
    is_raised,
    may_meet_ties,
    outside_try,
    reraise,
    watch,
)
from letrec.semantics.derivatives.jacobians import as_vector, require_floats
from letrec.semantics.derivatives.leaves import bundle, promoted, require_open
from letrec.semantics.derivatives.tangents import fit_tangents

_INTS, _FLOATS = Array(np.int32, 1), Array(np.float64, 1)
_STEPS = Tuple([_INTS, _FLOATS])
_PLAN = Tuple(
    [Tuple([_INTS, _FLOATS, INT, BOOL]), INT, _STEPS, _STEPS, Tuple([_FLOATS, _INTS, _INTS, INT])]
)
"""See `library/sparse/memory.py`."""


@dataclass(frozen=True)
class _Flat(Differentiated):
    """Gives the floats of the value of `call` as one vector, and the whole outcome."""

    call: Wrapper
    name = "flat"

    def write(self, e: Caller, args: list[Node]) -> Node:
        def flatten(outcome: Node) -> Node:
            if is_raised(outcome.type):
                return e.call(ravel, constant(None))
            value = promoted(e, e.unpack(outcome)[0])
            require_open(e, value, "the result of a function under a sparse derivative")
            require_floats(e, value)
            return as_vector(e, value)

        outcome = (
            attempt(e, lambda: self.call.write(e, args)) if e.handler else self.call.write(e, args)
        )
        e.handler = None
        return bundle(e, e.pack([e.split(outcome, flatten)]), outcome)


def _ask(e: Caller, method: Callable[..., object], *args: Node) -> Node:
    """No plan makes a difference to the result, so a replay may get another."""
    host = Host(method.__name__, method, is_repeated=True)
    return e.emit(CALL_HOST, *args, attr=host, type=_PLAN)


def _matrix(
    e: Caller, memory: KeptMemory, last: Node, trace: Node, forms: Node, weights: Node
) -> Node:
    def anew() -> Node:
        return _ask(e, memory.renew, trace, forms, *e.unpack(e.call(evaluation.known, weights)))

    fits = e.call(evaluation.fits, last, trace, forms)
    return e.call(evaluation.jacobian, e.branch(fits, lambda: last, anew), weights)


def call_sparse(
    e: Caller, request: Request, call: Invocation, args: list[Node], indices: Sequence[int]
) -> Node:
    if request.mode == "sparse_hessian":
        args = [e.pack(args[:1], replace(request, mode="grad", allow_int=True)), *args[1:]]
    varied = e.pack(args[index] for index in indices)
    numbers = dict(zip(indices, e.unpack(e.call(evaluation.numbered, varied)), strict=True))
    args, fitted = fit_tangents(e, args, numbers)
    memory = KeptMemory.new()
    plan = _ask(e, memory.recall)
    sizes = e.call(evaluation.sizes, e.call(count_floats, varied), plan)
    callee, operands = e.specialize(_Flat(call), args)
    result = e.lattice.canonical(callee.graph.result_type)
    # The graph and the hidden globals come before the arguments.
    operands += [e.coerce(tangent, operands[index + 2].type) for index, tangent in fitted.items()]

    def record() -> Node:
        type_ = Tuple([result, RECORDING]) if isinstance(result, Tuple) else NEVER
        attr = Sparse(index + 1 for index in fitted)
        attr.varying = Host("varying", varying, is_repeated=True)
        return e.emit(JVP, *operands, sizes, attr=attr, type=type_)

    if may_meet_ties(e, callee):
        from letrec.semantics.derivatives.ties import away_from_ties

        both, recording = e.unpack(away_from_ties(e, record, varied.type))
    else:
        both, recording = e.unpack(record())
    _, aux = e.unpack(reraise(e, e.unpack(both)[1]))
    with outside_try(e):
        matrix = _matrix(e, memory, plan, *e.unpack(recording))
    watch(e, e.call(getattr, matrix, "data"))
    return e.pack([matrix, aux]) if request.has_aux else matrix
