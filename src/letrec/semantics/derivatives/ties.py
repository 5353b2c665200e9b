"""Derivatives that may meet tied eigenvalues are recorded, so `library/ties.py` can replay them."""

from collections.abc import Callable, Sequence

import numpy as np

from letrec.dataclass import dataclass
from letrec.infer.interface import Caller, Wrapper, rule
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.ir.types import FLOAT, NONE, Array, Scalar, Tuple, Type, parts
from letrec.library import ties as library
from letrec.primitives.ties import GET_TIES, SET_TIES
from letrec.semantics.derivatives.invocations import attempt, is_raised, outside_try, reraise
from letrec.semantics.derivatives.leaves import bundle, contents
from letrec.semantics.derivatives.replay import Replay, record

_NO_DERIVATIVE = (
    "cannot differentiate: this matrix has repeated eigenvalues or singular values, and the result "
    "is not smooth where they meet, as when it uses one of their vectors without the others; use "
    "them all alike, as `(v * f(w)) @ v.T` and `u @ vt` do, or move the matrix off the tie"
)


Mode = Callable[[Caller, Wrapper, Sequence[Node], Sequence[int], bool], tuple[Node, Node]]
"""`(e, call, args, indices, watches)` gives the pair of `call`, and the derivative of its value."""


@dataclass(frozen=True)
class _Derivative(Wrapper):
    """Gives the value and the aux of `call`, and the derivative as the rules have it."""

    mode: Mode
    call: Wrapper
    indices: tuple[int, ...]
    name = "derivative"

    def write(self, e: Caller, args: list[Node]) -> Node:
        pair, found = self.mode(e, self.call, args, self.indices, False)
        return bundle(e, *e.unpack(pair), found)


@dataclass(frozen=True)
class _Sample(Wrapper):
    """Replays a derivative. It is also the kind of the tuple of its arguments."""

    derivative: Wrapper
    was_under_try: bool
    name = "sample"

    def write(self, e: Caller, args: list[Node]) -> Node:
        def run() -> Node:
            return e.unless_raised(Replay(self.derivative, False).write(e, args))

        def flatten(outcome: Node) -> Node:
            if is_raised(outcome.type):
                return e.call(np.zeros, 0)
            value, _, found = e.unpack(outcome)
            return e.call(library.as_sample, value, found)

        return e.split(attempt(e, run) if self.was_under_try else run(), flatten)


def _epsilon(e: Caller, *types: Type) -> float:
    """That of the coarsest floats in these types."""
    found = (part for type_ in contents(e, Tuple(types)) for part in parts(type_))
    floats = [part.dtype for part in found if isinstance(part, Scalar | Array) and part.is_float]
    return max(float(np.finfo(dtype).eps) for dtype in (np.dtype(float), *floats))


def across_ties(
    e: Caller, mode: Mode, call: Wrapper, args: Sequence[Node], indices: Sequence[int]
) -> tuple[Node, Node]:
    """What `mode` gives, but right at ties too."""
    derivative = _Derivative(mode, call, tuple(indices))
    sample = _Sample(derivative, e.handler is not None)

    def run() -> Node:
        result, _, kept = record(e, derivative, args, (), lasting=False)
        value, aux, direct = e.unpack(result)
        epsilon = _epsilon(e, value.type, direct.type)
        with outside_try(e):
            found = e.branch(
                e.call(library.met_tie, epsilon),
                lambda: e.call(library.at_the_limit, e.pack(kept, sample), value, direct, epsilon),
                lambda: direct,
            )
        return bundle(e, bundle(e, value, aux), found)

    outer = e.call(library.start_watching)
    outcome = attempt(e, run) if e.handler else run()
    e.call(library.stop_watching, outer)
    pair, found = e.unpack(reraise(e, outcome))
    return pair, found


def away_from_ties(e: Caller, derivative: Callable[[], Node], varied: Type) -> Node:
    """For a derivative that has no limit to take, since its pattern may change on the way."""
    outer, found = e.call(library.start_watching), derivative()
    message = "a sparse derivative cannot be taken at repeated eigenvalues or singular values"
    has_tie = e.call(library.met_tie, _epsilon(e, varied))
    e.branch(has_tie, lambda: e.abort(ValueError, f"{message}: use `jacfwd` or `hessian` there"))
    e.call(library.stop_watching, outer)
    return found


@rule(library.replay)
def _replay(e: Caller, recording: Node) -> Node:
    assert isinstance(recording.type, Tuple) and isinstance(recording.type.kind, _Sample)
    return e.call_specialization(recording.type.kind, e.unpack(recording))


@rule(library.variable)
def _variable(e: Caller, name: Node) -> Node:
    return e.emit(GET_TIES, attr=e.known(name))


@rule(library.assign)
def _assign(e: Caller, name: Node, value: Node) -> None:
    e.emit(SET_TIES, e.cast(value, FLOAT), attr=e.known(name), type=NONE)


@rule(library.split_step)
def _split_step(e: Caller, order: Node) -> Node:
    specialization, least = e.specialization, e.known(order)
    if specialization.order >= least:
        return e.emit(GET_TIES, attr="step")
    specialization.assumptions.append(lambda: specialization.order < least)
    return constant(0.0)


@rule(library.divides_by_gaps)
def _divides_by_gaps(e: Caller) -> None:
    e.program.called |= {GET_TIES, (GET_TIES, e.specialization)}


@rule(library.refuse_tie)
def _refuse_tie(e: Caller) -> Node:
    e.abort(ValueError, _NO_DERIVATIVE)
