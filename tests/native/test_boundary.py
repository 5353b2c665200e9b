import gc
import sys
import weakref
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from native.support import identity, program

import letrec
from letrec.host.entry import Mismatch
from letrec.ir.builder import constant
from letrec.ir.types import (
    BOOL,
    FLOAT,
    INT,
    ITEM,
    NEVER,
    NONE,
    STR,
    UNBOUND,
    Array,
    List,
    Record,
    Scalar,
    Static,
    Tuple,
    flagged,
    union,
)
from letrec.primitives import array as arrays
from letrec.primitives import heap
from letrec.primitives.aggregate import RETAG, TUPLE_GET
from letrec.primitives.failure import CHECK, Failure
from letrec.primitives.text import STR_EQUAL

VECTOR = Array(np.float64, 1)


class Plain:
    def __init__(self, **fields):
        vars(self).update(fields)


@dataclass(frozen=True, slots=True)
class Frozen:
    a: object
    b: object

    def __post_init__(self):
        assert self.a != 13


class Pair(NamedTuple):
    a: object
    b: object


def chain_type():
    link = Record(Plain)
    link.fields["next"] = union([link, NONE])
    return link


def same(a, b):
    return type(a) is type(b) and repr(a) == repr(b)


def test_values_come_back_as_they_went_in():
    values = [None, True, -(2**63), 0.5, "é\0", len, np.True_, np.uint8(200), np.float32(0.1)]
    types = [
        NONE,
        flagged(bool),
        INT,
        FLOAT,
        STR,
        Static(len),
        *(Scalar(v.dtype) for v in values[7:]),
    ]
    values += [(1, ("x", None)), range(1, 9, 2), slice(None, 3, None), np.int64(4)]
    types += [Tuple([INT, Tuple([STR, NONE])]), Tuple([INT] * 3, range)]
    types += [Tuple([NONE, INT, NONE], slice), Scalar(np.int64)]
    run = identity(union(types))
    for value in values:
        assert same(run(value), value)
    assert same(run(np.longlong(4)), np.int64(4))
    for wrong in [np.float64(1), np.int8(1), b"", (1, ("x", 2)), (1,), slice(1, 2), [], min]:
        with pytest.raises(Mismatch):
            run(wrong)
    with pytest.raises(OverflowError, match="64 bits"):
        run(2**63)
    with pytest.raises(Mismatch, match="number of arguments"):
        run()


def test_a_flagged_scalar_keeps_its_class():
    run = identity(union([flagged(np.float64), flagged(np.bool_)]))
    for value in [1.5, np.float64(2), True, False, np.True_, np.False_]:
        assert same(run(value), value)


def test_a_tuple_falls_to_the_member_that_fits_its_items():
    run = identity(union([Tuple([INT, INT]), List(FLOAT, tuple)]))
    for value in [(1, 2), (1.0, 2.0), (), (1.0,)]:
        assert same(run(value), value)


def test_only_exact_native_arrays_match():
    run, x = identity(VECTOR), np.arange(6.0)
    unaligned = np.frombuffer(bytes(17), offset=1)
    for view in [x, x[::-2], x[:0], x[:1], np.broadcast_to(1.0, 4), unaligned]:
        assert run(view) is view
    for wrong in [x.astype("f"), x.astype("q"), x[None], x.astype(">d"), np.ma.array(x)]:
        with pytest.raises(Mismatch):
            run(wrong)


def tail(b, x):
    return b.emit(arrays.SLICE, x, constant(1), constant(2), constant(1), attr=0)


def test_a_view_of_an_argument_keeps_its_base_and_flags():
    run, x = program([VECTOR], lambda b, x: [tail(b, x), b.emit(arrays.WRITABLE, x)]), np.ones(4)
    for writable in (True, False):
        x.flags.writeable = writable
        view, flag = run(x)
        assert view.base is x and view.flags.writeable == flag == writable


@pytest.mark.parametrize("size", [4, 100_000])
def test_native_buffers_outlive_the_program_and_stay_shared(size):
    def build(b, n):
        whole = b.emit(arrays.ZEROS, n, type=VECTOR)
        b.emit(arrays.STORE, whole, constant(1), constant(7.0))
        return [whole, tail(b, whole), whole]

    run = program([INT], build)
    whole, part, again = run(size)
    run(size)[0][:] = -1
    del run
    gc.collect()
    part[1] = 8
    assert whole is again and whole[:4].tolist() == [0, 7, 8, 0]


@pytest.mark.parametrize("cls", [Plain, Frozen, Pair, dict, SimpleNamespace])
def test_records_are_read_and_made(cls):
    record = Record(cls, {"a": INT, "b": List(STR)})

    def build(b, old, a):
        return [old, b.emit(heap.NEW_RECORD, a, b.emit(heap.GET_FIELD, old, attr="b"), type=record)]

    run, value = program([record, INT], build), cls(a=1, b=["x"])
    old, new = run(value, 13)
    get = dict.get if cls is dict else getattr
    assert old is value and type(new) is cls
    assert get(new, "a") == 13 and get(new, "b") is get(value, "b")
    for wrong in [cls(a=1, b=[2]), cls(a=1.0, b=[]), {"b": [], "a": 1}, Plain(a=1), (1, [])]:
        with pytest.raises(Mismatch):
            run(wrong, 0)


def test_unbound_attributes():
    field = union([INT, UNBOUND])
    record = Record(Plain, {"a": field})

    def build(b, x):
        copy = b.emit(heap.NEW_RECORD, b.emit(heap.GET_FIELD, x, attr="a"), type=record)
        b.emit(heap.SET_FIELD, x, b.emit(RETAG, constant(UNBOUND.value), type=field), attr="a")
        return copy

    run, x = program([record], build, [(record, "a")]), Plain(a=1)
    assert vars(run(x)) == {"a": 1} and vars(x) == {}
    assert vars(run(x)) == {}


def test_what_python_cannot_hold_never_matches_and_never_leaves():
    hidden = Record("environment", {})
    assert identity(List(NEVER))([]) == []
    assert identity(union([hidden, Tuple([INT], "closure"), INT]))(3) == 3
    with pytest.raises(Mismatch):
        identity(List(NEVER))([1])
    with pytest.raises(TypeError, match="environment"):
        program([], lambda b: b.emit(heap.NEW_RECORD, type=hidden))()


def test_sharing_is_found_however_an_object_is_reached():
    numbers = List(INT)

    def compare(outer, reach):
        def build(b, x):
            items = [b.emit(heap.GET_ITEM, x, constant(index)) for index in (0, 1)]
            return b.emit(heap.SAME_OBJECT, *(reach(b, item) for item in items))

        return program([List(outer)], build)

    direct = compare(numbers, lambda b, x: x)
    assert direct([[1]] * 2) and not direct([[1], [1]])
    assert compare(Tuple([numbers]), lambda b, x: b.emit(TUPLE_GET, x, attr=0))([([1],)] * 2)
    cls = type("Inherits", (), {"a": [1]})
    inherited = compare(
        Record(cls, {"a": numbers}), lambda b, x: b.emit(heap.GET_FIELD, x, attr="a")
    )
    assert inherited([cls(), cls()])
    with pytest.raises(Mismatch, match="two types"):
        program([numbers, List(INT)], lambda b, x, y: None)(*[[1]] * 2)


def test_deep_shared_and_cyclic_inputs():
    run, chain = identity(chain_type()), None
    for _ in range(300_000):
        chain = Plain(next=chain)
    assert run(chain) is chain
    ring = Plain()
    ring.next = Plain(next=ring)
    assert run(ring) is ring
    nested, dag = List(), []
    nested.fields[ITEM] = nested
    for _ in range(200):
        dag = [dag, dag]
    assert identity(nested)(dag) is dag


def test_a_cycle_made_natively_comes_out_as_one():
    link = chain_type()

    def build(b):
        none = b.emit(RETAG, constant(None), type=link.fields["next"])
        node = b.emit(heap.NEW_RECORD, none, type=link)
        b.emit(heap.SET_FIELD, node, b.emit(RETAG, node, type=none.type), attr="next")
        return node

    node = program([], build)()
    assert node.next is node


def test_writes_reach_the_caller_even_when_the_call_fails():
    record = Record(Plain, {"a": INT, "b": FLOAT})
    items = List(record)

    def build(b, xs, succeeds):
        last = b.emit(heap.POP, xs)
        b.emit(heap.SET_FIELD, last, constant(5), attr="a")
        b.emit(heap.APPEND, xs, b.emit(heap.NEW_RECORD, constant(6), constant(0.0), type=record))
        b.emit(CHECK, succeeds, attr=Failure(KeyError, "no"))

    run = program([items, BOOL], build, [(record, "a"), (record, "b"), (items, ITEM)])
    first, second = Plain(a=1, b=1.0), Plain(a=2, b=2.0)
    xs = [first, second]
    run(xs, True)
    assert xs[0] is first and [x.a for x in xs] == [1, 6]
    assert second.a == 5 and type(second.b) is float
    third = xs[1]
    with pytest.raises(KeyError):
        run(xs, False)
    assert third.a == 5 and xs[1] is not third


def test_strings_compare_by_content():
    run = program([STR], lambda b, x: b.emit(STR_EQUAL, x, constant('a "b"')))
    assert run("".join(["a ", '"b"'])) and not run("a")


def test_an_error_from_an_attribute_is_passed_on_and_calls_may_nest():
    inner = identity(INT)

    class Computed:
        def __init__(self, divisor):
            self.divisor = divisor

        @property
        def a(self):
            return inner(6) // self.divisor

    record = Record(Computed, {"a": INT, "divisor": INT})
    run = program([record], lambda b, x: b.emit(heap.GET_FIELD, x, attr="a"))
    assert run(Computed(2)) == 3
    with pytest.raises(ZeroDivisionError):
        run(Computed(0))


def test_no_python_reference_is_leaked():
    record = Record(Plain, {"a": VECTOR, "b": STR})

    def build(b, x, succeeds):
        view, text = (
            tail(b, b.emit(heap.GET_FIELD, x, attr="a")),
            b.emit(heap.GET_FIELD, x, attr="b"),
        )
        b.emit(CHECK, succeeds, text, attr=Failure(ValueError, "{}"))
        return [b.emit(heap.NEW_RECORD, view, text, type=record), x]

    run, x = program([record, BOOL], build), Plain(a=np.ones(3), b=sys.intern("some text"))
    watched = [x, x.a, x.b, x.a.dtype, Plain]
    before = list(map(sys.getrefcount, watched))
    made = weakref.ref(run(x, True)[0])
    for flag, error in [(False, ValueError), (None, Mismatch)]:
        with pytest.raises(error):
            run(x, flag)
    assert made() is None and list(map(sys.getrefcount, watched)) == before


def test_ints_of_one_digit_and_of_more():
    numbers = [0, 1, -1, 300, 2**30 - 1, 1 - 2**30, 2**30, -(2**30), 2**62]
    assert letrec.jit(lambda ns: [n + 1 for n in ns])(numbers) == [n + 1 for n in numbers]
