"""Reverse mode: calls that become `gradient` nodes."""

from collections.abc import Sequence

from letrec.dataclass import dataclass
from letrec.host.standins import stand_in_for
from letrec.host.wrappers import Request
from letrec.infer.interface import Caller, Wrapper
from letrec.infer.lattice import heaps_in
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.ir.types import NEVER, Scalar, Tuple
from letrec.locks import uninterrupted
from letrec.primitives.derivative import GRADIENT
from letrec.semantics.derivatives.invocations import (
    Differentiated,
    attempt,
    is_raised,
    may_meet_ties,
    outside_try,
    reraise,
    watch,
)
from letrec.semantics.derivatives.leaves import bundle, require_complex
from letrec.semantics.numbers import as_scalar


@dataclass(frozen=True)
class _Objective(Differentiated):
    """Gives the scalar that `call` gives, and its whole outcome."""

    call: Wrapper
    name = "objective"

    def write(self, e: Caller, args: list[Node]) -> Node:
        def run() -> Node:
            value, aux = e.unpack(self.call.write(e, args))
            return bundle(e, e.split(value, lambda member: _scalar(e, member)), aux)

        outcome = attempt(e, run) if e.handler else run()
        value = e.split(outcome, lambda m: constant(0) if is_raised(m.type) else e.unpack(m)[0])
        return bundle(e, value, outcome)


@dataclass(frozen=True)
class _RealPart(Wrapper):
    """Gives that of the value that `call` gives, and the whole pair."""

    call: Wrapper
    name = "real_part"

    def write(self, e: Caller, args: list[Node]) -> Node:
        value, _ = e.unpack(pair := self.call.write(e, args))
        with outside_try(e):
            require_complex(e, value, "the result")
        return bundle(e, e.call(getattr, value, "real"), pair)


def _scalar(e: Caller, value: Node) -> Node:
    value = as_scalar(e, value)
    if not isinstance(value.type, Scalar):
        e.handler = None  # a mistake in the program, which no `except` is meant for
        e.invalid(
            TypeError,
            f"a gradient needs a function that returns a scalar, and this one returns {value.type}",
            "reduce the result to one real number, for example with `.sum()`, or use `jacrev`",
        )
    return value


def gradients(
    e: Caller, call: Wrapper, args: Sequence[Node], indices: Sequence[int], watches: bool = True
) -> tuple[Node, Node]:
    """The pair that `call` gives, and the tuple of its value's gradients by some of `args`."""
    callee, operands = e.specialize(_Objective(call), args)
    if watches and may_meet_ties(e, callee):
        from letrec.semantics.derivatives.ties import across_ties

        return across_ties(e, gradients, call, args, indices)
    result = e.lattice.canonical(callee.graph.result_type)
    # The hidden globals come before the arguments.
    parameters = tuple(index + 1 for index in indices)
    varied = Tuple(operands[index + 1].type for index in parameters)
    type_ = NEVER if result is NEVER else Tuple([result, varied])
    pair, found = e.unpack(e.emit(GRADIENT, *operands, attr=parameters, type=type_))
    pair = reraise(e, e.unpack(pair)[1])
    # A gradient may share what holds no floats with its argument, and a table must own its keys.
    if any(stand_in_for(heap.cls) for heap in heaps_in([varied])):
        with uninterrupted():
            from letrec.semantics.copies import snapshot
        found = snapshot(e, found)
    return pair, found


def call_gradient(
    e: Caller, request: Request, call: Wrapper, args: Sequence[Node], indices: Sequence[int]
) -> Node:
    if request.holomorphic:
        from letrec.library.derivatives import conjugate

        with uninterrupted():
            from letrec.semantics.trees import map_numbers

        for index in indices:
            require_complex(e, args[index], "the argument")
        pair, found = gradients(e, _RealPart(call), args, indices)
        # By the Cauchy-Riemann equations, that gradient is the derivative's conjugate.
        pair, found = e.unpack(pair)[1], e.call(map_numbers, conjugate, found)
    else:
        pair, found = gradients(e, call, args, indices)
    value, aux = e.unpack(pair)
    watch(e, found)
    gradient = found if isinstance(request.argnums, tuple) else e.unpack(found)[0]
    if request.with_value:
        return e.pack([e.pack([value, aux]) if request.has_aux else value, gradient])
    return e.pack([gradient, aux]) if request.has_aux else gradient
