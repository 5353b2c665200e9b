"""`sparse_jacobian` and `sparse_hessian`: a `jvp` that records a graph, and its elimination."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from letrec.host.wrappers import Request
from letrec.infer.interface import Caller, Wrapper
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.ir.types import NEVER, Tuple
from letrec.library import elimination
from letrec.library.derivatives import count_floats, ravel
from letrec.primitives.derivative import GRAPH, JVP, Sparse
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
from letrec.semantics.derivatives.jacobians import require_floats
from letrec.semantics.derivatives.leaves import bundle, promoted, require_open
from letrec.semantics.derivatives.tangents import fit_tangents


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
            return e.call(ravel, value)

        outcome = (
            attempt(e, lambda: self.call.write(e, args)) if e.handler else self.call.write(e, args)
        )
        e.handler = None
        return bundle(e, e.pack([e.split(outcome, flatten)]), outcome)


def call_sparse(
    e: Caller, request: Request, call: Invocation, args: list[Node], indices: Sequence[int]
) -> Node:
    if request.mode == "sparse_hessian":
        args = [e.pack(args[:1], replace(request, mode="grad", allow_int=True)), *args[1:]]
    varied = e.pack(args[index] for index in indices)
    count = e.call(count_floats, varied)
    vertices = dict(zip(indices, e.unpack(e.call(elimination.numbered, varied)), strict=True))
    args, fitted = fit_tangents(e, args, vertices)
    callee, operands = e.specialize(_Flat(call), args)
    result = e.lattice.canonical(callee.graph.result_type)
    # The graph and the hidden globals come before the arguments.
    operands += [e.coerce(tangent, operands[index + 2].type) for index, tangent in fitted.items()]

    def record() -> Node:
        type_ = Tuple([result, GRAPH]) if isinstance(result, Tuple) else NEVER
        return e.emit(JVP, *operands, count, attr=Sparse(i + 1 for i in fitted), type=type_)

    if may_meet_ties(e, callee):
        from letrec.semantics.derivatives.ties import away_from_ties

        both, graph = e.unpack(away_from_ties(e, record, varied.type))
    else:
        both, graph = e.unpack(record())
    _, aux = e.unpack(reraise(e, e.unpack(both)[1]))
    with outside_try(e):
        matrix = e.call(elimination.jacobian, count, *e.unpack(graph))
    watch(e, e.call(getattr, matrix, "data"))
    return e.pack([matrix, aux]) if request.has_aux else matrix
