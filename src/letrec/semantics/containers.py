"""Tuples, lists and ranges, and what the library asks about iterables."""

from letrec.errors import Unsupported
from letrec.frontend import ops
from letrec.host.unbound import MISSING
from letrec.infer.interface import Context, rule
from letrec.infer.number_tables import is_table, look_up
from letrec.infer.starred import SHAPES, or_default
from letrec.infer.values import Generator
from letrec.ir.builder import constant
from letrec.ir.components import reachable
from letrec.ir.nodes import Node
from letrec.ir.types import INT, ITEM, NONE, List, Scalar, Tuple, Type, parts
from letrec.library import intrinsics
from letrec.library.python import iteration, sequences
from letrec.library.python.iteration import unpack
from letrec.library.registry import takes_unions
from letrec.primitives import scalar as s
from letrec.primitives.heap import APPEND, LENGTH, SET_ITEM
from letrec.semantics.numbers import as_index, formula, negate

_MAX_REPEATED_TUPLE = 32
_MAX_WRITTEN_OUT = 8
_LONGEST_LITERAL = 128


@rule(ops.BUILD_TUPLE)
@takes_unions
def _build_tuple(e: Context, *items: Node) -> Node:
    return e.pack(items)


@rule(ops.LIST_LITERAL)
@takes_unions
def _list_literal(e: Context, *items: Node) -> Node:
    literal = e.pack(items, list)
    # What takes a literal is written out for each item, which is too slow for a table of numbers.
    is_table = literal.type.breadth > _LONGEST_LITERAL and all(
        isinstance(part, Scalar) or (isinstance(part, Tuple) and part.kind is list)
        for part in parts(literal.type)
    )
    return e.allocated(literal) if is_table else literal


@rule(ops.BUILD_LIST)
@takes_unions
def _build_list(e: Context, *items: Node) -> Node:
    return e.new_list(items)


@rule(ops.OR_DEFAULT)
@takes_unions
def _or_default(e: Context, argument: Node, default: Node) -> Node:
    return or_default(e, argument, lambda: default)


@rule(ops.UNPACK)
def _unpack(e: Context, value: Node, count: Node, starred: Node | None = None) -> Node:
    if isinstance(e.known(value), Generator) and _has_known_length(e, value):
        value = e.call(tuple, value)
    items = e.fixed_items(value)
    if items is not None and not starred:
        if len(items) != e.known(count):
            message = f"cannot unpack {len(items)} values into {e.known(count)} names"
            e.invalid(ValueError, message, certain=True)
        return e.pack(items)
    return e.call(unpack, value, count, starred)


@rule(intrinsics.is_fixed)
def _is_fixed(e: Context, value: Node) -> Node:
    return constant(e.fixed_items(value) is not None)


@rule(intrinsics.are_none)
def _are_none(e: Context, value: Node) -> Node:
    return constant({item.type for item in e.fixed_items(value) or ()} == {NONE})


@rule(intrinsics.want_fixed)
def _want_fixed(e: Context, value: Node) -> None:
    if isinstance(value.type, List):
        e.program.wanted |= {SHAPES, e.lattice.find(value.type)}


@rule(intrinsics.require_depth)
def _require_depth(e: Context, sequence: Node) -> None:
    """A tree of tuples has one type for all its items, so this is often a case that never runs."""

    def inner(outer: Type) -> list[Type]:
        items = e.field_type(outer, ITEM) if isinstance(outer, List) else outer
        return [part for part in parts(items) if isinstance(part, List)]

    if any(level in reachable(inner(level), inner) for level in inner(sequence.type)):
        message = "an array of sequences that may nest to any depth is not supported"
        e.invalid(Unsupported, message, "keep the numbers apart from the subtrees")


@rule(intrinsics.empty_sequence)
def _empty_sequence(e: Context, cls: Node) -> Node:
    return e.new_list([], e.known(cls))


@rule(intrinsics.push)
@takes_unions
def _push(e: Context, items: Node, item: Node) -> None:
    if not isinstance(items.type, List):
        e.invalid(TypeError, f"a list is needed here, not {items.type}")
    e.emit(APPEND, items, e.storable(items.type, ITEM, e.allocated(item)), type=NONE)


@rule(intrinsics.replace_item)
@takes_unions
def _replace_item(e: Context, items: Node, index: Node, item: Node) -> None:
    assert isinstance(items.type, List)
    e.emit(SET_ITEM, items, index, e.storable(items.type, ITEM, item), type=NONE)


@rule(list.__len__, tuple.__len__)
def _length(e: Context, value: Node) -> Node:
    if isinstance(value.type, List):
        return e.emit(LENGTH, value, type=INT)
    return constant(len(e.fixed_items(value) or ()))


@rule(tuple.__getitem__)
def _tuple_item(e: Context, value: Node, key: Node) -> Node:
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
    if is_table(e, value):
        inside = formula(e, lambda k: s.AND(s.GREATER_EQUAL(k, -count), s.LESS(k, count)), index)
        e.check(inside, IndexError, "tuple index out of range")
        return look_up(e, items, formula(e, lambda k: s.SELECT(s.LESS(k, 0), k + count, k), index))
    cases = [
        (formula(e, lambda k: s.OR(s.EQUAL(k, i), s.EQUAL(k, i - count)), index), lambda x=item: x)  # noqa: B023
        for i, item in enumerate(items)
    ]
    return e.first_case(cases, lambda: e.fail(IndexError, "tuple index out of range"))


@rule(tuple.__mul__, tuple.__rmul__)
def _repeat_tuple(e: Context, value: Node, count: Node) -> Node:
    items, times = e.fixed_items(value), e.known(as_index(e, count))
    if items is None or times is MISSING or len(items) * times > _MAX_REPEATED_TUPLE:
        return e.call(sequences.repeated, value, count)
    return e.pack(items * times)


@rule(range)
def _range(e: Context, *args: Node) -> Node:
    if not 1 <= len(args) <= 3:
        e.invalid(TypeError, "`range` takes one to three arguments")
    ends = [as_index(e, arg) for arg in args]
    start, stop, step = [*([constant(0)] if len(ends) == 1 else []), *ends, constant(1)][:3]
    e.check(
        formula(e, lambda k: s.NOT_EQUAL(k, 0), step), ValueError, "range() step must not be zero"
    )
    message = "the length of the range does not fit in 64 bits"
    e.require(negate(e, e.emit(s.SUBTRACT_OVERFLOWS, start, stop)), OverflowError, message)
    # From a negative start the distance may be 2**63, which only fits with its sign turned.
    if (first := e.known(start)) is MISSING or first < 0:
        e.require(negate(e, e.emit(s.SUBTRACT_OVERFLOWS, stop, start)), OverflowError, message)
    return e.pack([start, stop, step], range)


@rule(range.__len__)
def _range_length(e: Context, value: Node) -> Node:
    start, stop, step = e.unpack(value)
    if e.known(step) == 1:
        return formula(e, lambda a, b: s.MAXIMUM(b - a, 0), start, stop)
    return formula(e, lambda a, b, k: s.MAXIMUM(-s.FLOOR_DIVIDE(a - b, k), 0), start, stop, step)


@rule(range.start, slice.start, complex.real, index=0)
@rule(range.stop, slice.stop, complex.imag, index=1)
@rule(range.step, slice.step, index=2)
def _part(index: int, e: Context, value: Node) -> Node:
    return e.unpack(value)[index]


@rule(intrinsics.pair)
def _complex(e: Context, real: Node, imag: Node) -> Node:
    return e.pack([real, imag], complex)


@rule(ops.IS_ONE_OF)
@takes_unions
def _is_one_of(e: Context, value: Node, *statics: Node) -> Node:
    return e.has_type(value, [static.type for static in statics].__contains__)


@rule(ops.IS_GENERATOR)
def _is_generator(e: Context, value: Node) -> Node:
    return constant(isinstance(e.known(value), Generator))


@rule(sequences.is_written_out)
def _is_written_out(e: Context, iterable: Node) -> Node:
    return constant(_has_known_length(e, iterable))


def _has_known_length(e: Context, value: Node) -> bool:
    if not isinstance(generator := e.known(value), Generator):
        return (items := e.fixed_items(value)) is not None and len(items) <= _MAX_WRITTEN_OUT
    sources = generator.args[:1]
    if generator.scope.owner:
        if not generator.scope.owner.attr:
            return False
    elif generator.function is e.program.function(iteration.rows):  # type: ignore[arg-type]
        sources += e.unpack(generator.args[1])
    elif generator.function is e.program.function(iteration.mapped):  # type: ignore[arg-type]
        sources = e.fixed_items(generator.args[1]) or generator.args[1:]
    elif generator.function is not e.program.function(iteration.numbered):  # type: ignore[arg-type]
        return False
    return all(_has_known_length(e, source) for source in sources)
