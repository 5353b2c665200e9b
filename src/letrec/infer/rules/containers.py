"""Tuples, lists, ranges, and dicts with fixed string keys."""

from collections.abc import Callable

from letrec.frontend import ops
from letrec.frontend.bindings import MISSING
from letrec.infer.calls import Caller, rule
from letrec.infer.flow import Label
from letrec.infer.kinds import Keywords
from letrec.infer.rules.numbers import as_index, formula
from letrec.ir.builder import constant
from letrec.ir.nodes import Node
from letrec.ir.types import BOOL, INT, ITEM, NONE, STR, UNBOUND, List, Record, Tuple
from letrec.library import intrinsics, sequences
from letrec.library.iteration import unpack
from letrec.library.registry import takes_unions
from letrec.primitives import scalar as s
from letrec.primitives.heap import APPEND, LENGTH, SET_ITEM

_MAX_REPEATED_TUPLE = 32


@rule(ops.BUILD_TUPLE)
@takes_unions
def _build_tuple(e: Caller, *items: Node) -> Node:
    return e.pack(items)


@rule(ops.LIST_LITERAL)
@takes_unions
def _list_literal(e: Caller, *items: Node) -> Node:
    return e.pack(items, list)


@rule(ops.BUILD_LIST)
@takes_unions
def _build_list(e: Caller, *items: Node) -> Node:
    return e.new_list(items)


@rule(ops.OR_DEFAULT)
@takes_unions
def _or_default(e: Caller, argument: Node, default: Node) -> Node:
    given = [member for member in argument.type.members if member is not UNBOUND]
    absent = e.has_type(argument, lambda member: member is UNBOUND)
    return e.branch(absent, lambda: default, lambda: e.narrow(argument, given))


@rule(ops.UNPACK)
def _unpack(e: Caller, value: Node, count: Node, starred: Node | None = None) -> Node:
    items = e.fixed_items(value)
    if items is not None and not starred:
        if len(items) != e.known(count):
            e.invalid(ValueError, f"cannot unpack {len(items)} values into {e.known(count)} names")
        return e.pack(items)
    return e.call(unpack, value, count, starred)


@rule(intrinsics.is_fixed)
def _is_fixed(e: Caller, value: Node) -> Node:
    return constant(e.fixed_items(value) is not None)


@rule(intrinsics.empty_sequence)
def _empty_sequence(e: Caller, cls: Node) -> Node:
    return e.new_list([], e.known(cls))


@rule(intrinsics.push)
@takes_unions
def _push(e: Caller, items: Node, item: Node) -> None:
    if not isinstance(items.type, List):
        e.invalid(TypeError, f"a list is needed here, not {items.type}")
    e.emit(APPEND, items, e.storable(items.type, ITEM, e.allocated(item)), type=NONE)


@rule(intrinsics.replace_item)
@takes_unions
def _replace_item(e: Caller, items: Node, index: Node, item: Node) -> None:
    assert isinstance(items.type, List)
    e.emit(SET_ITEM, items, index, e.storable(items.type, ITEM, item), type=NONE)


@rule(list.__len__, tuple.__len__, dict.__len__)
def _length(e: Caller, value: Node) -> Node:
    if isinstance(value.type, List):
        return e.emit(LENGTH, value, type=INT)
    items = e.fixed_items(value)
    return constant(len(_keys(value) if items is None else items))


def _choose(
    e: Caller, cases: list[tuple[Node, Callable[[], Node | None]]], otherwise: Callable[[], Node]
) -> Node:
    """The value of the first case whose test holds."""

    def body(done: Label) -> Node:
        for test, case in cases:
            e.branch(test, lambda: e.jump(done, case()))  # noqa: B023
        return otherwise()

    return e.labelled(body)


@rule(tuple.__getitem__)
def _tuple_item(e: Caller, value: Node, key: Node) -> Node:
    items = e.fixed_items(value)
    if items is None:
        return e.call(sequences.get_item, value, key)
    if isinstance(key.type, Tuple) and key.type.kind is slice:
        ends = [e.known(end) for end in e.unpack(key)]
        if all(end is None or isinstance(end, int) for end in ends) and ends[2] != 0:
            return e.pack(items[slice(*ends)])
        return e.call(sequences.get_item, e.new_list(items, tuple), key)
    index, count = as_index(e, key), len(items)
    if (known := e.known(index)) is not MISSING and -count <= known < count:
        return items[known]  # type: ignore[no-any-return]
    cases = [
        (formula(e, lambda k: s.OR(s.EQUAL(k, i), s.EQUAL(k, i - count)), index), lambda x=item: x)  # noqa: B023
        for i, item in enumerate(items)
    ]
    return _choose(e, cases, lambda: e.fail(IndexError, "tuple index out of range"))  # type: ignore[arg-type]


@rule(tuple.__mul__, tuple.__rmul__)
def _repeat_tuple(e: Caller, value: Node, count: Node) -> Node:
    items, times = e.fixed_items(value), e.known(as_index(e, count))
    if items is None or times is MISSING or len(items) * times > _MAX_REPEATED_TUPLE:
        return e.call(sequences.repeated, value, count)
    return e.pack(items * times)


@rule(range)
def _range(e: Caller, *args: Node) -> Node:
    if not 1 <= len(args) <= 3:
        e.invalid(TypeError, "`range` takes one to three arguments")
    ends = [as_index(e, arg) for arg in args]
    start, stop, step = [*([constant(0)] if len(ends) == 1 else []), *ends, constant(1)][:3]
    e.check(
        formula(e, lambda k: s.NOT_EQUAL(k, 0), step), ValueError, "range() step must not be zero"
    )
    too_long = e.emit(s.SUBTRACT_OVERFLOWS, start, stop)
    e.check(e.negate(too_long), OverflowError, "the length of the range does not fit in 64 bits")
    return e.pack([start, stop, step], range)


@rule(range.__len__)
def _range_length(e: Caller, value: Node) -> Node:
    start, stop, step = e.unpack(value)
    if e.known(step) == 1:
        return formula(e, lambda a, b: s.MAXIMUM(b - a, 0), start, stop)
    return formula(e, lambda a, b, k: s.MAXIMUM(-s.FLOOR_DIVIDE(a - b, k), 0), start, stop, step)


@rule(range.start, slice.start)
def _start(e: Caller, value: Node) -> Node:
    return e.unpack(value)[0]


@rule(range.stop, slice.stop)
def _stop(e: Caller, value: Node) -> Node:
    return e.unpack(value)[1]


@rule(range.step, slice.step)
def _step(e: Caller, value: Node) -> Node:
    return e.unpack(value)[2]


def _keys(entries: Node) -> tuple[str, ...]:
    """The keys of a dict, of `**kwargs`, or of the entries that a dict is being built from."""
    if isinstance(entries.type, Record):
        return tuple(entries.type.fields)
    assert isinstance(entries.type, Tuple)
    return entries.type.kind.names if isinstance(entries.type.kind, Keywords) else ()


def _refuse_dict(e: Caller, what: str) -> Node:
    e.unsupported(
        f"{what} is not supported: a dict must have string keys that are known at compile time",
        "use a list, or a dict whose keys are all written out",
    )


@rule(ops.ADD_ENTRY)
@takes_unions
def _add_entry(e: Caller, entries: Node, key: Node, value: Node) -> Node:
    if key.type is not STR or not isinstance(entries.type, Tuple) or e.known(key) is MISSING:
        return _refuse_dict(e, "this dict")
    merged = dict(zip(_keys(entries), e.unpack(entries), strict=True)) | {e.known(key): value}
    return e.pack_keywords(merged)


@rule(ops.BUILD_DICT)
def _build_dict(e: Caller, entries: Node) -> Node:
    return e.new_record(dict, dict(zip(_keys(entries), e.unpack(entries), strict=True)))


@rule(dict)
@takes_unions
def _dict(e: Caller, /, **entries: Node) -> Node:
    return e.new_record(dict, entries)


@rule(dict.__iter__)
def _dict_keys(e: Caller, entries: Node) -> Node:
    return e.lift(_keys(entries))


def _for_key(
    e: Caller,
    entries: Node,
    key: Node,
    use: Callable[[str], Node | None],
    absent: Callable[[], Node],
) -> Node:
    names = _keys(entries) if key.type is STR else ()
    if (known := e.known(key)) is not MISSING:
        return (use(known) or constant(None)) if known in names else absent()
    tests = [e.emit(s.STR_EQUAL, key, constant(name), type=BOOL) for name in names]
    return _choose(e, [(t, lambda n=n: use(n)) for t, n in zip(tests, names, strict=True)], absent)  # type: ignore[misc]


@rule(dict.__getitem__)
def _dict_item(e: Caller, entries: Node, key: Node) -> Node:
    def read(name: str) -> Node:
        if isinstance(entries.type, Record):
            return e.get_field(entries, name)
        return e.unpack(entries)[_keys(entries).index(name)]

    return _for_key(e, entries, key, read, lambda: e.throw(e.call(KeyError, key)))


@rule(dict.__setitem__)
def _set_dict_item(e: Caller, entries: Node, key: Node, value: Node) -> Node:
    def add() -> Node:
        if e.known(key) is MISSING and key.type is STR and _keys(entries):
            e.fail(NotImplementedError, "compiled code cannot add the key {!r} to a dict", key)
        return _refuse_dict(e, "adding a key to a dict")

    if not isinstance(entries.type, Record):
        e.unsupported("changing `**kwargs` is not supported")
    return _for_key(e, entries, key, lambda name: e.set_field(entries, name, value), add)
