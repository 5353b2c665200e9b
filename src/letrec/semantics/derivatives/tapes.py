"""The forward sweep of a `vjp`, whose tape is kept, and the calls that read that tape."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from letrec.analysis.type_properties import is_counted
from letrec.dataclass import dataclass
from letrec.infer.float_errors import may_be_loud
from letrec.infer.inputs import Revised
from letrec.infer.interface import Caller, Wrapper
from letrec.infer.program import Program
from letrec.ir.builder import constant, null
from letrec.ir.control import CALL
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.traversal import functions, named_graph, nodes_in
from letrec.ir.types import NEVER, STR, List, Tuple, Type
from letrec.library import derivatives as library
from letrec.primitives.derivative import CUSTOM_VJP, GRADIENT, Keeping
from letrec.primitives.host import CALL_HOST
from letrec.primitives.mapping import OWN_ROW
from letrec.primitives.pullback import KEPT, NEW_READER, PULL
from letrec.primitives.replay import ANSWER, RECORD, Recording
from letrec.semantics.derivatives.invocations import (
    attempt,
    is_raised,
    may_meet_ties,
    outside_try,
    reraise,
    without_exceptions,
)
from letrec.semantics.derivatives.leaves import leaves_like
from letrec.semantics.derivatives.replay import Replay, kept_or_constant, require_recordable
from letrec.semantics.derivatives.tangents import with_own_leaves


@dataclass(frozen=True)
class Pull(Wrapper):
    """How the tapes of one `vjp` are read. As a function, it is what Python calls."""

    place: Hashable
    function: Hashable
    gradients: Type
    is_ravelled: bool
    """Whether the value may be an exception instead, which makes one vector of its leaves."""
    name = "pull"

    def __repr__(self) -> str:
        return ""

    def leaves(self, e: Caller, value: Node, cotangent: Node) -> list[Node]:
        if not self.is_ravelled:
            return leaves_like(e, value, cotangent, "a cotangent")
        fitted = e.call(library.conform, value, cotangent, "a cotangent", np.asarray)
        return [e.call(library.ravel, fitted)]

    def read(self, e: Caller, tape: Node, leaves: Sequence[Node]) -> Node:
        type_ = e.lattice.canonical(self.gradients)
        return e.emit(PULL, tape, *leaves, attr=self, type=type_)

    def write(self, e: Caller, args: list[Node]) -> Node:
        """It gives None for a cotangent of the wrong shape, since a failure would cost the tape."""
        tape, value, cotangent = args
        outcome = attempt(e, lambda: e.pack(self.leaves(e, value, cotangent)))
        e.handler = None
        return e.split(
            outcome,
            lambda x: constant(None) if is_raised(x.type) else self.read(e, tape, e.unpack(x)),
        )


@dataclass(frozen=True)
class Swept:
    recorded: tuple[Node, Replay, list[Node]]
    """As from `record`."""
    pull: Pull
    tape: Node
    value: Node

    def fields(self, e: Caller) -> dict[str, Node]:
        """What a pullback holds for its own program and for Python."""
        with outside_try(e):
            function, _, *given = e.specialize(self.pull, [self.tape, self.value, self.value])[1]
        reader = e.emit(NEW_READER, function, null(e.globals.type), *given[:2])
        return {"tape": self.tape, "value": self.value, "reader": reader}


def sweep_forward(
    e: Caller,
    call: Wrapper,
    args: Sequence[Node],
    indices: Sequence[int],
    *,
    lasting: bool,
    borrows: bool = False,
) -> Swept | None:
    """None where no tape is kept. Ties, and the cause of a NaN, are found by replays."""
    place = _is_replayed, e.builder.position
    if e.specialization.order or place in e.program.choices.verdicts or may_be_loud(e):
        return None
    require_recordable(e, args, indices)
    callee, (graph, *operands) = with_own_leaves(e, call, args, "a differentiated function")
    if may_meet_ties(e, callee):
        return None
    e.program.last_steps[_review] = None
    result = e.lattice.canonical(callee.graph.result_type)
    own = Tuple([KEPT, result, e.heap_type(List(ANSWER), RECORD)])
    type_ = NEVER if result is NEVER else Tuple([result, Tuple(x.type for x in operands), own])
    attr = Keeping(index + 1 for index in indices)  # after the hidden globals
    attr.recording = Recording(tuple(attr), lasting, borrows)
    public, copies, others = e.unpack(e.emit(GRADIENT, graph, *operands, attr=attr, type=type_))
    tape, private, journal = e.unpack(others)
    pair = reraise(e, e.unpack(e.unpack(public)[1])[1])
    leaves, both = e.unpack(private)
    outcome = e.unpack(both)[0]
    value = without_exceptions(e, outcome)
    gradients = Tuple(operands[index].type for index in attr)
    is_ravelled = value.type is not outcome.type and bool(e.unpack(leaves))
    attr.pullback = pull = Pull(place, callee, gradients, is_ravelled)
    kept = [journal, *kept_or_constant(e, args, copies)]
    recorded = pair, Replay(call, e.handler is not None), kept
    return Swept(recorded, pull, tape, value)


def _named(nodes: Sequence[Apply]) -> Iterator[Graph]:
    return filter(None, (named_graph(arg) for node in nodes for arg in node.args))


def _is_replayed(node: Apply) -> bool:
    """Whether what a node names may run again, or for many items at once."""
    return node.op not in (CALL, NEW_READER)


def _shows_arrays(function: Graph) -> bool:
    """Whether a backward rule hands Python what the next sweep would overwrite."""
    calls = (node for node in nodes_in(functions(function)) if node.op is CUSTOM_VJP)
    nodes = nodes_in(functions(*(call.attr.split(call)[0][2] for call in calls)))
    hosts = [node for node in nodes if node.op is CALL_HOST]
    given = (arg.type for node in hosts for arg in node.args if arg.type is not STR)
    return any(node.attr.is_callback for node in hosts) or any(map(is_counted, given))


def _review(program: Program, entry: Graph) -> None:
    """Starts again without the tapes that have turned out to be of no use."""
    graphs = functions(entry)
    nodes = list(nodes_in(graphs))
    mapping = (graph for graph in graphs if any(node.op is OWN_ROW for node in graph.walk()))
    repeated = set(nodes_in(functions(*mapping, *_named(list(filter(_is_replayed, nodes))))))
    places = {node.attr.place for node in repeated if node.op is PULL}
    for node in (node for node in nodes if type(node.attr) is Keeping and node.type is not NEVER):
        if node in repeated or _shows_arrays(next(_named([node]))):
            places.add(node.attr.pullback.place)
    if places:
        program.choices.verdicts.update(dict.fromkeys(places))
        raise Revised
