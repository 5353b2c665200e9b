"""Running a function again: the ground of pullbacks, Jacobians and checkpoints."""

from collections.abc import Sequence

from letrec.dataclass import dataclass
from letrec.infer.interface import Caller, Wrapper
from letrec.ir.nodes import Node
from letrec.ir.types import NEVER, STR, List, Scalar, Static, Tuple, parts
from letrec.primitives.heap import NEW_LIST
from letrec.primitives.replay import ANSWER, CHECKPOINT, RECORD, REPLAY, Recording
from letrec.semantics.derivatives.invocations import Invocation, attempt, without_exceptions
from letrec.semantics.derivatives.leaves import require_open


@dataclass(frozen=True)
class Replay(Wrapper):
    """Gives what `call` gave, from the journal, the globals and the arguments that it had then."""

    call: Wrapper
    was_under_try: bool
    name = "replay"

    def write(self, e: Caller, args: list[Node]) -> Node:
        journal, outside, *args = args

        def run() -> Node:
            callee, (graph, _, *operands) = e.specialize(self.call, args)
            type_ = e.lattice.canonical(callee.graph.result_type)
            return e.emit(REPLAY, graph, outside, *operands, journal, type=type_)

        if not self.was_under_try:
            return run()
        # The same code as before must run, which returns its exceptions, though it will have none.
        return without_exceptions(e, attempt(e, lambda: e.unless_raised(run())))


def record(
    e: Caller,
    call: Wrapper,
    args: Sequence[Node],
    indices: Sequence[int],
    *,
    lasting: bool,
    borrows: bool = False,
) -> tuple[Node, Replay, list[Node]]:
    """Calls a function, and gives its pair, a `Replay` and the arguments for that.

    Those are two more than `args`. If they are `lasting`, no later write can change them.
    """
    require_recordable(e, args, indices)
    callee, (graph, *operands) = e.specialize(call, args)
    result = e.lattice.canonical(callee.graph.result_type)
    answers = e.heap_type(List(ANSWER), RECORD)
    journal = e.emit(NEW_LIST, type=answers)
    type_ = NEVER if result is NEVER else Tuple([result, Tuple(v.type for v in operands)])
    recording = Recording(tuple(index + 1 for index in indices), lasting, borrows)
    outcome, frozen = e.unpack(
        e.emit(RECORD, graph, *operands, journal, attr=recording, type=type_)
    )
    pair = e.unless_raised(outcome)
    require_open(e, e.unpack(pair)[0], "the result of a differentiated function")
    return pair, Replay(call, e.handler is not None), [journal, *kept_or_constant(e, args, frozen)]


def require_recordable(e: Caller, args: Sequence[Node], indices: Sequence[int]) -> None:
    for index in indices:
        require_open(e, args[index], "a differentiated argument", has_links=True)


def kept_or_constant(e: Caller, args: Sequence[Node], frozen: Node) -> list[Node]:
    """What refers to nothing needs no copy, and so stays a constant if it is one."""
    return [
        arg if all(isinstance(p, Scalar | Static) or p is STR for p in parts(arg.type)) else copy
        for arg, copy in zip([e.globals, *args], e.unpack(frozen), strict=True)
    ]


def call_checkpoint(e: Caller, call: Invocation, args: Sequence[Node]) -> Node:
    callee, operands = e.specialize(call, args)
    outcome = e.emit(CHECKPOINT, *operands, type=e.lattice.canonical(callee.graph.result_type))
    return e.unpack(e.unless_raised(outcome))[0]
