"""The two halves of a `vjp`: a forward sweep that keeps its tape, and the reader of that tape.

The sweep runs on copies of all that anyone could change, and its result is copied in turn, so a
tape shares nothing mutable with the rest of the program. A function that has to work on the
caller's own objects does so first, and the sweep is then a replay.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from letrec.analysis.effects import Effects
from letrec.analysis.moves import Location, Slot
from letrec.autodiff.activity import Activity
from letrec.autodiff.arguments.entry import Arguments
from letrec.autodiff.flow import item_paths
from letrec.autodiff.idioms import accumulate, add_into
from letrec.autodiff.leaves import is_float, read_leaf
from letrec.autodiff.replay.recording import is_mutable, journalled, snapshots
from letrec.autodiff.reverse.gradient import BothSweeps
from letrec.autodiff.reverse.sweep import Adjoint
from letrec.autodiff.walks.places import Places
from letrec.autodiff.walks.traversals import StateCopier
from letrec.ir.builder import Builder, constant, null
from letrec.ir.control import UNREACHABLE
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.traversal import functions, named_graph, nodes_in, subtree
from letrec.ir.types import INT, NONE, Array, Handle, Heap, Tuple, Type
from letrec.primitives.aggregate import MAKE_TUPLE, TUPLE_GET
from letrec.primitives.array import ARRANGE
from letrec.primitives.derivative import PUSH, TAKE, Channel, Keeping
from letrec.primitives.heap import ADDRESS, NEW_LIST
from letrec.primitives.host import CALL_HOST
from letrec.primitives.idioms import items
from letrec.primitives.pullback import KEPT, OPEN, PULL, RESTORE, SAVE, SEAL
from letrec.primitives.replay import Recording
from letrec.primitives.scalar import EQUAL


def _needs_originals(activity: Activity) -> bool:
    """Whether anyone could tell that the function has run on copies of its arguments."""
    for node in nodes_in(functions(activity.original)):
        is_host = node.op is CALL_HOST
        if node.op is ADDRESS or (is_host and (node.attr.is_callback or node.attr.lends)):
            return True
    # Without a plan, the writes to a differentiated argument go to a copy anyway.
    state = () if activity.plan.scratch is None else activity.varied.leaves
    if not activity.written.isdisjoint([*activity.fixed.leaves, *state]):
        return True
    if not activity.written.intersection(activity.reshaped).isdisjoint(activity.varied.leaves):
        return True  # it depends on the strides whether that write reaches the argument
    given = activity.fixed.objects | activity.varied.objects
    reached = activity.flow.destinations(at for at, heap in given.items() if is_mutable(heap))
    return not reached.isdisjoint(Places([activity.function]).objects)


def _passes_data_through(activity: Activity) -> bool:
    """Whether the result may hold an array of the caller's, and a write to a copy would be lost."""
    given = (at for at, leaf in activity.fixed.leaves.items() if isinstance(leaf, Array))
    found = activity.flow.destinations(given).intersection(Places([activity.function]).leaves)
    return not all(map(activity.is_active_at, found))


def _copy(b: Builder, values: Sequence[Node], whole: bool, keeps_order: bool = False) -> list[Node]:
    """Of the arrays and the objects that can change, or else of the `whole` values."""

    def is_copied(location: Location, leaf: Type) -> bool:
        return isinstance(leaf, Array) or (isinstance(leaf, Heap) and (whole or is_mutable(leaf)))

    copier = StateCopier(b, Places(values).sharing(is_copied))
    copier.keeps_order = keeps_order
    return list(map(copier.run, values, values))


def write_forward(b: Builder, function: Graph, keeping: Keeping, args: Sequence[Node]) -> None:
    activity, recording = Activity(function, keeping), keeping.recording
    arguments = Arguments(b, activity, keeping, args)
    if recording.lasting:
        arrays = (leaf for leaf in activity.varied.leaves.values() if isinstance(leaf, Array))
        arguments.require_unlinked(arrays)
    if not isinstance(type_ := b.graph.result_type, Tuple):
        b.call(function, *arguments.primals())
        b.emit(UNREACHABLE)
        return
    _, kept_types, others = type_.items
    assert isinstance(kept_types, Tuple) and isinstance(others, Tuple)
    answers = b.emit(NEW_LIST, type=others.items[-1])
    result: Node | None = None
    copies_data = recording.lasting and not recording.borrows
    if _needs_originals(activity) or (copies_data and _passes_data_through(activity)):
        kept = snapshots(b, activity, args, recording)
        first, operands = journalled(b, function, arguments.primals(), answers)
        result = b.call(first, *operands)
        arguments.finish()
        private = snapshots(b, activity, kept, Recording((), lasting=False))
    else:
        # The draws are the caller's, so only a replay gets copies of the generators.
        private = snapshots(b, activity, args, recording, lambda leaf: not isinstance(leaf, Handle))
        kept = snapshots(b, activity, private, recording, lambda leaf: isinstance(leaf, Handle))
    swept, operands = journalled(b, function, private, answers)
    sweeps = BothSweeps(b, swept, keeping, operands, activity)
    if not sweeps.returns:
        return
    if result is None and recording.lasting:
        (result,) = _copy(b, [sweeps.result], False, ARRANGE in activity.flow.views)
    reader = _write_reader(sweeps, keeping)
    sealed = b.emit(SEAL, reader.constant(), sweeps.tape, attr=keeping.pullback)
    own = b.emit(MAKE_TUPLE, sealed, sweeps.result, answers)
    b.ret(
        b.emit(
            MAKE_TUPLE,
            result or sweeps.result,
            b.emit(MAKE_TUPLE, *kept[: len(kept_types.items)]),
            own,
        )
    )


def _write_reader(sweeps: BothSweeps, keeping: Keeping) -> Graph:
    """`(kept, *cotangents)`. What it needs besides the residuals goes on top of the tape."""
    forward, halves, channel = sweeps.builder, sweeps.halves, Channel()
    leaves = items(forward, sweeps.result)[0].type
    assert isinstance(leaves, Tuple)
    paths = [(sweeps.result.type.key, 0, *path) for path in item_paths(leaves)]
    arrays = [
        path
        for path, leaf in zip(paths, leaves.items, strict=True)
        if isinstance(leaf, Array) and sweeps.activity.is_active_at((halves.forward, path))
    ]
    needed = [
        *(sweeps.operands[index] for index in halves.invariants),
        *(sweeps.shadows[index] for index in keeping),
        *(read_leaf(forward, sweeps.shadow, path) for path in arrays),
    ]
    forward.emit(PUSH, sweeps.tape, *needed, attr=channel)

    b = Builder(Graph(f"{halves.reverse.name}.pull", forward.position), position=forward.position)
    kept = b.graph.add_parameter(KEPT, "kept")
    cotangents: Adjoint = dict(zip(paths, map(b.graph.add_parameter, leaves.items), strict=True))
    all_arrays = _changes_values(sweeps.activity)
    backup = None if keeping.is_read_once else b.emit(SAVE, kept, attr=all_arrays)
    tape = b.emit(OPEN, kept)
    take = b.emit(TAKE, tape, attr=channel, type=NONE)
    restored = (take.add_result(value.type) for value in needed)
    invariants: dict[int, Node] = dict(zip(halves.invariants, restored, strict=False))
    shadows = dict(zip(keeping, restored, strict=False))
    for path, shadow in zip(arrays, restored, strict=True):
        add_into(b, shadow, cotangents[path], cotangents[path])
    seeds = {path: value for path, value in cotangents.items() if is_float(value.type)}
    adjoints = halves.call_reverse(b, tape, invariants.__getitem__, seeds)
    totals = [accumulate(b, shadow, adjoints.get(i, {})) for i, shadow in shadows.items()]
    is_own = not backup and not Places(totals).objects
    gradients = b.emit(MAKE_TUPLE, *(totals if is_own else _copy(b, totals, whole=True)))
    if backup:
        b.emit(RESTORE, backup, kept, *shadows.values())
    b.ret(gradients)
    b.graph.result_type = gradients.type
    return b.graph


def _changes_values(activity: Activity) -> bool:
    """Whether the reverse sweep writes other arrays than shadows, as a backward rule may."""
    rules = activity.backward_rules
    holders = (holder for holder, _ in activity.written_by(functions(*rules)))
    given = {parameter for rule in rules for parameter in rule.parameters}
    return activity.is_undone or any(isinstance(x, Slot) or x in given for x in holders)


def find_single_pulls(manager: Manager, pulls: Sequence[Apply]) -> None:
    """A tape that is read once needs no backup, and no copies if nothing is written meanwhile."""

    def only_item(whole: Node, index: int) -> Node | None:
        users = [user for user, _ in manager.users(whole)]
        found = [user for user in users if user.op is not TUPLE_GET or user.attr == index]
        return found[0] if len(found) == 1 and found[0].op is TUPLE_GET else None

    effects = Effects(manager)
    for pull in pulls:
        tape = own = start = pull.args[0]
        if isinstance(tape, Apply) and tape.op is TUPLE_GET and manager.use_count(tape) == 1:
            own = tape.args[0]
            start = own.args[0] if isinstance(own, Apply) and own.op is TUPLE_GET else own
        if not (isinstance(start, Apply) and type(start.attr) is Keeping):
            continue
        if start.graph is not pull.graph or (only_item(start, 2), only_item(own, 0)) != (own, tape):
            continue
        keeping, step = Keeping(start.attr), start.next
        keeping.pullback, keeping.recording = replace(pull.attr, place=pull), start.attr.recording
        keeping.is_read_once = True
        while step and step is not pull and not any(map(effects.writes, subtree(step))):
            step = step.next
        if step is pull and all(user.attr != 1 for user, _ in manager.users(start)):
            keeping.recording = replace(keeping.recording, lasting=False)
        start.attr, pull.attr = keeping, keeping.pullback


def connect_pulls(manager: Manager) -> None:
    """Makes each `pull` a call of its tape's reader. Where there are several, the tape says which.

    That is where a pass has copied the `vjp`, and may have specialized each copy in its own way.
    """
    nodes = list(nodes_in(manager.graphs))
    seals: defaultdict[object, list[Apply]] = defaultdict(list)
    for node in nodes:
        if node.op is SEAL:
            seals[node.attr].append(node)
    with manager.transaction(validate=False):
        readers = {key: _chooser(manager, found) for key, found in seals.items()}
        for node in (node for node in nodes if node.op is PULL):
            b = manager.builder(node)
            reader = readers.get(node.attr)
            manager.redirect(node, b.call(reader, *node.args) if reader else null(node.type))
            manager.remove(node)
        for seal in (seal for found in seals.values() for seal in found):
            manager.set_operands(seal, seal.args[1:])
            manager.set_attribute(seal, None)


def _chooser(manager: Manager, seals: Sequence[Apply]) -> Graph:
    readers = list(dict.fromkeys(filter(None, (named_graph(seal.args[0]) for seal in seals))))
    if len(readers) == 1:
        return readers[0]
    channel, b = Channel(), Builder(Graph(readers[0].name, readers[0].position))
    for seal in seals:
        number = constant(readers.index(named_graph(seal.args[0])))  # type: ignore[arg-type]
        manager.builder(seal).emit(PUSH, seal.args[1], number, attr=channel)
    b.graph.result_type = readers[0].result_type
    args = [b.graph.add_parameter(parameter.type) for parameter in readers[0].parameters]
    tape = b.emit(OPEN, args[0])
    chosen = b.emit(TAKE, tape, attr=channel, type=NONE).add_result(INT)
    for index, reader in enumerate(readers):
        with b.when(b.apply(EQUAL, chosen, index)):
            gradients = b.call(reader, *args)
            b.emit(PUSH, tape, chosen, attr=channel)
            b.ret(gradients)
    b.emit(UNREACHABLE)
    return b.graph
