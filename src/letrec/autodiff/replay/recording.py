"""The bodies of `record` and `replay`, which run a function on snapshots of its arguments."""

from collections.abc import Callable, Sequence

from letrec.analysis.moves import Location
from letrec.analysis.type_properties import assignable, contents
from letrec.autodiff.activity import Activity
from letrec.autodiff.arguments.entry import Arguments
from letrec.autodiff.journal import asking_python, may_draw, with_journal
from letrec.autodiff.walks.places import Places
from letrec.autodiff.walks.traversals import StateCopier
from letrec.errors import CompileError
from letrec.host.standins import stand_in_for
from letrec.ir.builder import Builder
from letrec.ir.components import reachable
from letrec.ir.control import UNREACHABLE
from letrec.ir.nodes import Graph, Node
from letrec.ir.traversal import functions
from letrec.ir.types import NEVER, Array, Handle, Heap, Type
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.array import ARRANGE
from letrec.primitives.heap import ADDRESS
from letrec.primitives.replay import Recording


def is_mutable(heap: Heap) -> bool:
    return any(assignable(heap, name) for name in heap.fields)


def snapshots(
    builder: Builder,
    activity: Activity,
    args: Sequence[Node],
    recording: Recording,
    admits: Callable[[Type], bool] = lambda leaf: True,
) -> list[Node]:
    """Copies of what the function writes or, if they are to last, of all that anyone could."""
    function, parameters = activity.original, activity.function.parameters
    lasting = recording.lasting
    draws = may_draw(function)
    seen = activity.flow.slots_used([activity.function]).union(activity.varied.holders)

    def is_copied(location: Location, leaf: Type) -> bool:
        if not admits(leaf):
            return False
        if isinstance(leaf, Handle):
            return draws
        if lasting and isinstance(leaf, Heap):
            return is_mutable(leaf)
        return location in activity.written or (lasting and isinstance(leaf, Array))

    snapshot = StateCopier(builder, Places(parameters, seen.__contains__).sharing(is_copied))
    snapshot.keeps_order = ARRANGE in activity.flow.views
    if recording.borrows:
        snapshot.borrowed = snapshot.wanted.keys() - activity.written
    _refuse_identity_keys(builder, function, snapshot.heaps)
    return list(map(snapshot.run, parameters, args))


def _refuse_identity_keys(builder: Builder, function: Graph, copied: Sequence[Heap]) -> None:
    """A table finds such a key by its address, which a copy does not have."""
    nodes = (node for graph in functions(function) for node in graph.walk())
    hashed = {node.args[0].type for node in nodes if node.op is ADDRESS}.intersection(copied)
    keys = [
        heap.fields["_keys"] for heap in copied if stand_in_for(heap.cls) and "_keys" in heap.fields
    ]
    for type_ in hashed.intersection(reachable(keys, contents)):
        raise CompileError(
            f"a pullback or Jacobian needs a copy of a dict or set whose `{type_}` keys are hashed "
            "by identity, which is not supported",
            builder.position,
            "key it by an index or a name",
        )


def journalled(
    builder: Builder, function: Graph, args: Sequence[Node], answers: Node
) -> tuple[Graph, Sequence[Node]]:
    """The function and the arguments for a run that notes Python's answers, or recalls them."""
    if askers := asking_python([function]):
        function, journal = with_journal(builder, function, askers, answers)
        args = [*args, journal]
    return function, args


def _call(builder: Builder, function: Graph, args: Sequence[Node], answers: Node) -> Node:
    function, args = journalled(builder, function, args, answers)
    return builder.call(function, *args)


def write_record(
    builder: Builder, function: Graph, recording: Recording, args: Sequence[Node]
) -> None:
    *args, answers = args
    activity = Activity(function, recording.indices)
    arguments = Arguments(builder, activity, recording.indices, args)
    if recording.lasting:
        arguments.require_unlinked(
            t for t in activity.varied.leaves.values() if isinstance(t, Array)
        )
    kept = snapshots(builder, activity, args, recording)
    result = _call(builder, function, arguments.primals(), answers)
    if result.type is NEVER:
        builder.emit(UNREACHABLE)
    else:
        arguments.finish()
        builder.ret(builder.emit(MAKE_TUPLE, result, builder.emit(MAKE_TUPLE, *kept)))


def write_replay(builder: Builder, function: Graph, _: None, args: Sequence[Node]) -> None:
    *args, answers = args
    copies = snapshots(builder, Activity(function, ()), args, Recording((), lasting=False))
    builder.ret(_call(builder, function, copies, answers))
