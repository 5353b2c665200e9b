"""Forward mode: calls that become `jvp` nodes."""

from collections.abc import Sequence

import numpy as np

from letrec.dataclass import dataclass
from letrec.host.standins import stand_in_for
from letrec.infer.interface import Caller, Wrapper
from letrec.infer.lattice import heaps_in
from letrec.infer.program import Specialization
from letrec.ir.nodes import Node
from letrec.ir.types import NEVER, Tuple
from letrec.library import derivatives as library
from letrec.primitives.derivative import JVP
from letrec.semantics.derivatives.invocations import (
    Differentiated,
    Invocation,
    attempt,
    choose_arguments,
    is_raised,
    may_meet_ties,
    reraise,
    watch,
    without_exceptions,
)
from letrec.semantics.derivatives.leaves import (
    Layout,
    bundle,
    holds_float,
    leaves_of,
    require_open,
    require_tree,
    with_layout,
    with_leaves,
)


def _value(e: Caller, outcome: Node) -> Node:
    return e.split(
        outcome, lambda member: member if is_raised(member.type) else e.unpack(member)[0]
    )


@dataclass(frozen=True)
class _Pushforward(Differentiated):
    """Gives the leaves of the value that `call` gives, and then that value and the aux."""

    call: Wrapper
    layout: Layout
    what: str
    name = "pushforward"

    def write(self, e: Caller, args: list[Node]) -> Node:
        def run() -> Node:
            return self.call.write(e, args)

        outcome = attempt(e, run) if e.handler else run()
        value = self.layout.fit(e, _value(e, outcome))
        require_open(e, value, f"the result of {self.what}")
        e.handler = None
        return bundle(e, e.pack(leaves_of(e, value)), bundle(e, value, outcome))


def _align(e: Caller, value: Node, tangent: Node) -> None:
    from letrec.semantics.derivatives.arguments.parts import (
        ArgumentPart,
        ArgumentSite,
        parts_of,
        ways_to,
    )
    from letrec.semantics.derivatives.arguments.visits import Align

    def is_tabled(part: ArgumentPart) -> bool:
        return bool(stand_in_for(part.attribute[0])) and holds_float(e, part.type)

    Align(*ways_to(e, parts_of(e, value, 0), is_tabled)).run(e, ArgumentSite(), value, tangent)


def push_forward(
    e: Caller, call: Wrapper, args: Sequence[Node], tangents: dict[int, Node]
) -> tuple[Node, Node]:
    """The pair that `call` gives, and the tangent of its value, given those of some of `args`."""
    args, fitted = fit_tangents(e, args, tangents)
    return _jvp(e, call, [*args, *fitted.values()], list(fitted))


def fit_tangents(
    e: Caller, args: Sequence[Node], tangents: dict[int, Node]
) -> tuple[list[Node], dict[int, Node]]:
    args, fitted = list(args), {}
    for index, given in tangents.items():
        require_open(e, args[index], "an argument of `jvp`", has_links=True)
        require_tree(e, args[index])
        fitted[index] = e.call(library.conform, args[index], given, "a tangent", np.array)
        if any(stand_in_for(heap.cls) for heap in heaps_in([args[index].type])):
            _align(e, args[index], fitted[index])
        # A tangent has the very type of its value.
        args[index] = e.coerce(args[index], e.lattice.join(args[index].type, fitted[index].type))
    return args, fitted


def with_own_leaves(
    e: Caller, call: Wrapper, args: Sequence[Node], what: str
) -> tuple[Specialization, list[Node]]:
    """As `e.specialize`, for a function that gives `(leaves, (value, outcome))`."""
    identity = (call, e.handler is None, *(e.lattice.canonical(arg.type) for arg in args))
    return with_layout(
        e, identity, lambda layout: e.specialize(_Pushforward(call, layout, what), args)
    )


def _jvp(
    e: Caller, call: Wrapper, given: Sequence[Node], indices: Sequence[int], watches: bool = True
) -> tuple[Node, Node]:
    """What is `given` is the arguments, and then the tangents of those at `indices`."""
    count = len(given) - len(indices)
    args, fitted = given[:count], dict(zip(indices, given[count:], strict=True))
    callee, operands = with_own_leaves(e, call, args, "a function under `jvp`")
    if watches and may_meet_ties(e, callee):
        from letrec.semantics.derivatives.ties import across_ties

        return across_ties(e, _jvp, call, given, indices)
    result = e.lattice.canonical(callee.graph.result_type)
    type_ = Tuple([result, result.items[0]]) if isinstance(result, Tuple) else NEVER
    # The graph and the hidden globals come before the arguments.
    operands += [e.coerce(tangent, operands[index + 2].type) for index, tangent in fitted.items()]
    node = e.emit(JVP, *operands, attr=tuple(index + 1 for index in fitted), type=type_)
    both, leaves = e.unpack(node)
    value, outcome = e.unpack(e.unpack(both)[1])
    pair = reraise(e, outcome)
    return pair, without_exceptions(e, with_leaves(e, value, e.unpack(leaves)))


def call_jvp(
    e: Caller, call: Invocation, function: Node, args: list[Node], given: list[Node]
) -> Node:
    indices = choose_arguments(e, range(len(args)), args)
    pair, tangent = push_forward(e, call, [function, *args], dict(zip(indices, given, strict=True)))
    value, aux = e.unpack(pair)
    watch(e, tangent)
    return e.pack([value, tangent, aux] if call.has_aux else [value, tangent])
