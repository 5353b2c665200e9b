"""The rest of a trip must not write what the work ahead reads for the later trips of its block."""

from collections.abc import Iterable, Iterator, Sequence

from letrec.analysis.buffers import Buffers, base, disjoint
from letrec.analysis.effects import ELEMENTS, Effects, is_read, place_read
from letrec.analysis.moves import leaf_at
from letrec.analysis.type_properties import TypeProperties, contents
from letrec.ir.builder import Builder, constant
from letrec.ir.components import reachable
from letrec.ir.control import CALL
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Role
from letrec.ir.types import Array, List, Record, Tuple, Type, Union
from letrec.primitives import idioms
from letrec.primitives.aggregate import HAS_TAG, RETAG
from letrec.primitives.array import EXTENT, INDEX, OVERLAPS, STORE, VIEWS, written_arrays
from letrec.primitives.foreign import FOREIGN
from letrec.primitives.heap import GET_ITEM, LENGTH
from letrec.primitives.host import CALL_HOST
from letrec.vectorize.axis.rule_calls import can_seal
from letrec.vectorize.blocks.courses import Course
from letrec.vectorize.blocks.fission import Fission
from letrec.vectorize.items.limits import Unfit
from letrec.vectorize.items.variation import free_values

CHANGES = "the loop may change what later trips read"


def own_rows(course: Course, buffers: Buffers) -> dict[Apply, Apply]:
    """Each write to a new array that the loop only fills by rows, with the node that has the index.

    Nothing can see such an array if a trip raises, so its rows can be filled in any order.
    """
    steps, found = list(course.body.walk()), dict[Apply, Apply]()
    for array in (x for x in free_values(course.loop) if buffers.base.get(x) is x):
        uses = [x for x in steps if x.op is not EXTENT and array in map(base, x.args)]
        rows = [x for x in uses if x.args[0] is array]
        counters = {x.args[1] if len(x.args) > 1 and not x.attr else x for x in rows}
        is_by_rows = len(counters) == 1 and course.counts(*counters)
        if not is_by_rows or buffers.escapes_before(array, course.loop):
            continue
        own = {x: row for x in uses for row in rows if row in (x, *_views(written_arrays(x)))}
        is_only_written = all(x in own or x.op in VIEWS for x in uses)
        names = [x for x in free_values(course.loop) if base(x) is array]
        if names == [array] and is_only_written and all(x.op in (INDEX, STORE) for x in rows):
            found.update((x, row) for x, row in own.items() if x.op not in VIEWS)
    return found


def _views(arrays: Iterable[Node]) -> list[Node]:
    return reachable(arrays, lambda x: x.args[:1] if isinstance(x, Apply) and x.op in VIEWS else ())


def arrays_to_test(
    fission: Fission,
    given: Sequence[Node],
    early: Iterable[Apply],
    effects: Effects,
    buffers: Buffers,
) -> list[tuple[Node, Node]]:
    """Pairs of what the `early` nodes are `given` and an array that the rest writes.

    They must not overlap. Any other interference raises `Unfit`.
    """
    course, flow = fission.course, fission.flow
    limits = reachable((x for _, x in course.bounds.values()), lambda x: _operands(course, x))
    reads = [x for x in (*early, *limits) if isinstance(x, Apply) and is_read(x)]
    read = {place_read(x.op, x.attr, x.args) for x in reads} - {ELEMENTS}
    for step in (step for node in fission.rest for step in flow.steps(node)):
        writes = set(effects.writes(step)) if not (step.op is CALL or can_seal(step)) else set()
        is_known = step.op is FOREIGN or step.op.has(Role.WRITTEN)
        if step.op is CALL_HOST or writes & read or (ELEMENTS in writes and not is_known):
            raise Unfit(CHANGES, step)
    free, pairs = free_values(course.loop), []
    for target in (at[0] for at in fission.written if isinstance(leaf_at(at), Array)):
        if not (isinstance(target, Node) and target in free and isinstance(target.type, Array)):
            raise Unfit(CHANGES, course.loop)
        if base(target) in map(base, given):
            raise Unfit(CHANGES, course.loop)
        if buffers.escapes_before(target, course.loop):
            others = (x for x in given if not (isinstance(x.type, Array) and disjoint(x, target)))
            pairs += [(x, target) for x in holders_of_arrays(others, course.loop)]
    return sorted(pairs, key=lambda pair: [free.index(x) for x in pair])


def _operands(course: Course, value: Node) -> Sequence[Node]:
    return value.args if isinstance(value, Apply) and value.graph is course.body else ()


def holders_of_arrays(values: Iterable[Node], loop: Apply) -> Iterator[Node]:
    for value in (x for x in values if _holds_arrays(x.type)):
        for type_ in filter(_holds_arrays, reachable([value.type], contents)):
            if type_ in reachable(contents(type_), contents):
                raise Unfit("an array of its own may be one in a recursive structure", loop)
        yield value


def _holds_arrays(type_: Type) -> bool:
    return TypeProperties().holds_array(type_)


def note_overlap(w: Builder, value: Node, array: Node, are_apart: Node) -> None:
    """Clears a variable if the array overlaps any that the value holds."""
    type_ = value.type

    def in_object() -> list[Node]:
        if isinstance(type_, List):
            with idioms.each(w, w.emit(LENGTH, value)) as index:
                note_overlap(w, w.emit(GET_ITEM, value, index), array, are_apart)
        elif isinstance(type_, Record):
            for name in (name for name, held in type_.fields.items() if _holds_arrays(held)):
                note_overlap(w, idioms.get(w, value, name), array, are_apart)
        else:
            with w.when(w.emit(OVERLAPS, value, array)):
                idioms.assign(w, are_apart, constant(False))
        return []

    if isinstance(type_, Tuple):
        for item in idioms.items(w, value):
            note_overlap(w, item, array, are_apart)
    elif isinstance(type_, Union):
        for member in filter(_holds_arrays, type_.members):
            with w.when(w.emit(HAS_TAG, value, attr=(member.key,))):
                note_overlap(w, w.emit(RETAG, value, type=member), array, are_apart)
    elif _holds_arrays(type_):
        idioms.unless_null(w, value, in_object)
