"""Tuples, unions, records, lists and tapes."""

from itertools import chain

from letrec.ir.nodes import Apply
from letrec.ir.types import ITEM, Array, Heap, Tuple, Type
from letrec.native import libc
from letrec.native.assembly import I1, I64, Code, Field, Region, Value, Variable
from letrec.native.layout import Shape, Words, load, store
from letrec.native.lowering.tables import image_of
from letrec.native.lowering.unit import Unit, lowers
from letrec.native.runtime import cycles, heap
from letrec.native.runtime import structures as s
from letrec.primitives import aggregate, derivative
from letrec.primitives import heap as objects
from letrec.primitives.derivative import NO_DERIVATIVE
from letrec.primitives.sharing import VISIT

_MOST_STORED = 64
"""Words of a new list. More constants are copied from data."""


@lowers(aggregate.MAKE_TUPLE)
def make_tuple(f: Code, unit: Unit, node: Apply, *items: Words) -> Words:
    return list(chain.from_iterable(items))


@lowers(aggregate.TUPLE_GET)
def tuple_get(f: Code, unit: Unit, node: Apply, words: Words) -> Words:
    source = node.args[0].type
    assert isinstance(source, Tuple)
    return unit.layouts.split(source.items, words)[int(node.attr)]


@lowers(aggregate.RETAG)
def retag(f: Code, unit: Unit, node: Apply, words: Words) -> Words:
    return unit.layouts.retag(f, words, node.args[0].type, node.type)


@lowers(aggregate.HAS_TAG)
def has_tag(f: Code, unit: Unit, node: Apply, words: Words) -> Words:
    found = f.value(I1, False)
    for member in node.args[0].type.members:
        if member.key in node.attr:
            found |= words[0].eq(unit.layouts.tag(member.key))
    return [found]


@lowers(aggregate.IS_NULL)
def is_null(f: Code, unit: Unit, node: Apply, words: Words) -> Words:
    return [words[0].eq(0)]


@lowers(objects.SAME_OBJECT)
def same_object(f: Code, unit: Unit, node: Apply, a: Words, b: Words) -> Words:
    return [a[0].eq(b[0])]


@lowers(objects.ADDRESS)
def address(f: Code, unit: Unit, node: Apply, value: Words) -> Words:
    if node.attr is objects.OF_OBJECT:
        is_view = value[0][s.REFERENCE_COUNT].ne(0)
        return [is_view.select(value[0], value[0][s.HOST_ARRAY]).convert("ptrtoint", I64)]
    return [value[isinstance(node.args[0].type, Array)].convert("ptrtoint", I64)]


@lowers(VISIT)
def visit(f: Code, unit: Unit, node: Apply, *operands: Words) -> None:
    """Its whole work is what comes ahead of any read."""


@lowers(NO_DERIVATIVE)
def no_derivative(f: Code, unit: Unit, node: Apply, value: Words) -> Words:
    return value


def _shape(unit: Unit, type_: Type) -> Shape:
    assert isinstance(type_, Heap)
    return unit.layouts.shape(type_)


def _allocate(f: Code, shape: Shape, reused: Value | None = None) -> Value:
    new = cycles.new_tracked if shape.is_tracked else heap.allocate
    if reused is None:
        block = new(f, shape.size, shape.header)
    else:
        found = Variable(reused)
        with f.when(reused.eq(0)):
            found.value = new(f, shape.size, shape.header)
        block = found.value
    if shape.python:
        block[shape.python] = 0
    if shape.stamps:
        block[shape.stamps.own] = s.LOCAL
    return block


def _store_new_item(shape: Shape, address: Value, words: Words) -> None:
    store(address, shape.places[ITEM], words)
    if shape.stamps:
        address[shape.stamps.item] = s.LOCAL


def _replace(unit: Unit, node: Apply, address: Value, places: list[Field], new: Words) -> None:
    old = load(address, places)
    store(address, places, new)
    unit.layouts.release(node.args[-1].type, old)


@lowers(objects.NEW_RECORD)
def new_record(f: Code, unit: Unit, node: Apply, *fields: Words) -> Words:
    shape = _shape(unit, node.type)
    record = _allocate(f, shape, unit.reused.pop(node, None))
    for places, words in zip(shape.places.values(), fields, strict=True):
        store(record, places, words)
    return [record]


@lowers(objects.GET_FIELD)
def get_field(f: Code, unit: Unit, node: Apply, record: Words) -> Words:
    return load(record[0], _shape(unit, node.args[0].type).places[node.attr])


@lowers(objects.SET_FIELD)
def set_field(f: Code, unit: Unit, node: Apply, record: Words, value: Words) -> None:
    _replace(unit, node, record[0], _shape(unit, node.args[0].type).places[node.attr], value)


def _empty_list(items: Value) -> Value:
    items[s.STORAGE] = items[s.LENGTH] = items[s.CAPACITY] = items[s.ITEM_SIZE] = 0
    return items


def new_empty_list(f: Code, unit: Unit, type_: Type) -> Value:
    return _empty_list(_allocate(f, _shape(unit, type_)))


def _item(unit: Unit, node: Apply, items: Value, index: Value) -> tuple[Value, list[Field]]:
    shape = _shape(unit, node.args[0].type)
    return heap.item_address(items, index, shape.item_size), shape.places[ITEM]


@lowers(objects.NEW_LIST)
def new_list(f: Code, unit: Unit, node: Apply, *values: Words) -> Words:
    shape = _shape(unit, node.type)
    items = new_empty_list(f, unit, node.type)
    if values:
        heap.grow_list(f, items, shape.item_size, len(values))
        items[s.LENGTH] = len(values)
        first = items[s.STORAGE] + s.PAYLOAD
        is_long = len(values) * len(values[0]) > _MOST_STORED and not shape.stamps
        if is_long and (image := image_of(values, shape.places[ITEM], shape.item_size)):
            libc.memcpy(f, first, f.module.data(f, image), len(image))
            return [items]
        for index, words in enumerate(values):
            _store_new_item(shape, first + index * shape.item_size, words)
    elif node.attr:  # the room that it is expected to need
        heap.grow_list(f, items, shape.item_size, node.attr)
    return [items]


@lowers(objects.EXPECT_ITEMS)
def expect_items(f: Code, unit: Unit, node: Apply, count: Words, times: Words) -> None:
    with f.when((count[0] | times[0]) >= 1 << 10):
        heap.expect_items(f, count[0], times[0])


@lowers(objects.LENGTH)
def length(f: Code, unit: Unit, node: Apply, items: Words) -> Words:
    return [items[0][s.LENGTH]]


@lowers(objects.GET_ITEM)
def get_item(f: Code, unit: Unit, node: Apply, items: Words, index: Words) -> Words:
    return load(*_item(unit, node, items[0], index[0]))


@lowers(objects.SET_ITEM)
def set_item(f: Code, unit: Unit, node: Apply, items: Words, index: Words, value: Words) -> None:
    _replace(unit, node, *_item(unit, node, items[0], index[0]), value)


@lowers(objects.APPEND)
def append(f: Code, unit: Unit, node: Apply, items: Words, value: Words) -> None:
    shape = _shape(unit, node.args[0].type)
    _store_new_item(shape, heap.append(f, items[0], shape.item_size), value)


@lowers(objects.POP)
def pop(f: Code, unit: Unit, node: Apply, items: Words) -> Words:
    items[0][s.LENGTH] = last = items[0][s.LENGTH] - 1
    return load(*_item(unit, node, items[0], last))


@lowers(derivative.NEW_CLAIMS)
def new_claims(f: Code, unit: Unit, node: Apply) -> Words:
    return [_empty_list(heap.allocate(f, s.LIST_SIZE, s.header(s.Kind.LIST)))]


@lowers(derivative.NEW_TAPE)
def new_tape(f: Code, unit: Unit, node: Apply) -> Words:
    tape = heap.allocate(f, s.TAPE_SIZE, s.header(s.Kind.TAPE))
    tape[s.STORAGE] = tape[s.PLAIN_TOP] = tape[s.REFERENCE_TOP] = tape[s.TAPE_END] = 0
    return [tape]


class _TapeEntry:
    """Where the words of one push go: the references to one stack, the rest to the other."""

    def __init__(self, unit: Unit, types: list[Type]) -> None:
        packing = unit.layouts.pack(types, 0, Region.TAPE)
        self.places = list(chain.from_iterable(packing.places))
        self.reference_bytes = 8 * packing.references
        self.plain_bytes = packing.end - self.reference_bytes

    def bases(self, references: Value, plain: Value) -> list[Value]:
        """For each word, the address that its place is relative to."""
        plain += -self.reference_bytes
        return [references if p.offset < self.reference_bytes else plain for p in self.places]


@lowers(derivative.PUSH)
def push(f: Code, unit: Unit, node: Apply, operand: Words, *values: Words) -> None:
    (tape,), entry = operand, _TapeEntry(unit, [arg.type for arg in node.args[1:]])
    size = entry.reference_bytes + entry.plain_bytes
    site = unit.tape_sites.get(node)
    if site is not None and any(isinstance(arg.type, Array) for arg in node.args):
        f.context[s.TAPE_SITE] = site + 1
    with f.when(tape[s.REFERENCE_TOP] - tape[s.PLAIN_TOP] < size):
        if site is not None:
            f.context[s.TAPE_SITE] = site + 1
        heap.grow_tape(f, tape, size)
    references, plain = tape[s.REFERENCE_TOP] + -entry.reference_bytes, tape[s.PLAIN_TOP]
    words = chain.from_iterable(values)
    for base, place, word in zip(entry.bases(references, plain), entry.places, words, strict=True):
        base[place] = word
    if entry.reference_bytes:
        tape[s.REFERENCE_TOP] = references
    if entry.plain_bytes:
        tape[s.PLAIN_TOP] = plain + entry.plain_bytes


@lowers(derivative.TAKE)
def take(f: Code, unit: Unit, node: Apply, operand: Words) -> Words:
    (tape,), entry = operand, _TapeEntry(unit, [result.type for result in node.results])
    references, plain = tape[s.REFERENCE_TOP], tape[s.PLAIN_TOP] + -entry.plain_bytes
    if entry.reference_bytes:
        tape[s.REFERENCE_TOP] = references + entry.reference_bytes
    if entry.plain_bytes:
        tape[s.PLAIN_TOP] = plain
        (plain + -heap.LOOKAHEAD).prefetch()
    bases = entry.bases(references, plain)
    return [base[place] for base, place in zip(bases, entry.places, strict=True)]
