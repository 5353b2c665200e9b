"""Calls from compiled code out to Python, made on the thread's own stack and with the GIL."""

from itertools import chain

from letrec.analysis.restarts import is_warning
from letrec.host.callouts import Host
from letrec.ir.nodes import Apply
from letrec.ir.types import Heap, Tuple
from letrec.native import cpython
from letrec.native.assembly import I1, PTR, UNOPTIMISED, VOID, Code, Routine, Value
from letrec.native.layout import Words, load, store, word_places
from letrec.native.lowering.unit import Unit, lowers
from letrec.native.python.inward import Inward
from letrec.native.python.routines import context as c
from letrec.native.python.routines import crossing, generators, gil, signals, turns
from letrec.native.runtime import calls
from letrec.native.runtime import structures as s
from letrec.native.runtime.failure import escape
from letrec.primitives.host import CALL_HOST, WRONG_RESULT
from letrec.primitives.sharing import IS_INTERRUPTED, IS_REMOTE, PAUSE_TURNS, TAKE_INTERRUPT, TURN


@lowers(CALL_HOST)
def call_host(f: Code, unit: Unit, node: Apply, *operands: Words) -> Words:
    arguments = Tuple(arg.type for arg in node.args)
    given, made = (word_places(unit.layouts.types(type_)) for type_ in (arguments, node.type))
    inward = Inward(unit, (TypeError, WRONG_RESULT))

    def visit(f: Code, buffer: Value) -> None:
        if is_warning(node):  # after it, quick code could not start again
            gil.give_way_if(f, f.context[c.DEADLINE].ne(0))
        gil.take_gil(f)
        held = (f.context + c.HELD.offset)[s.LENGTH]
        args = unit.boundary.export(f, arguments, load(buffer, given))
        crossing.complete(f)
        if turn := node.attr.turn:
            turns.end_epoch(f, int(turn.pinning))
        found = _outcome(node.attr, args)
        if node.attr.is_lookup:  # there are few, and what they give may be met again
            store(buffer, made, unit.boundary.adopt(node.type, found))
            crossing.drain(f)
        else:
            store(buffer, made, inward.read(node.type, found, f.value(I1, False)))
            crossing.drain(f)
            crossing.end_visit(f, held)

    buffer = f.reserve(f"[{max(len(given), len(made), 1)} x i64]")
    store(buffer, given, chain.from_iterable(operands))
    routine = Routine(unit.module.unique("host"), VOID, (PTR,), UNOPTIMISED, visit)
    calls.on_thread_stack(f, routine.pointer(f), buffer)
    return load(buffer, made)


def _outcome(host: Host, args: Value) -> Value:
    """A builtin is called with no Python code in between, which would let other threads in."""
    f, itself = args.code, args.code.module.object(args.code, host)
    if not host.is_direct:
        function = itself
    elif host.is_lookup:
        function = f.module.object(f, host.function)
    else:
        function = crossing.attribute(f, itself, f.module.name(f, "function"))
    found = f.variable(PTR, cpython.call_object(f, function, args))
    with f.either(found.value.eq(0)) as otherwise:
        error = crossing.hold(f, signals.take_error(f))
        found.value = crossing.call(f, Host.failed, itself, error)
        with f.when(found.value.eq(error)):
            cpython.set_error(f, error[cpython.CLASS], error)
            escape(f)
        otherwise()
        result = crossing.hold(f, found.value)
        if host.catches and host.is_direct:
            found.value = crossing.hold(f, cpython.new_tuple(f, 1))
            cpython.incref(f, result)
            found.value[cpython.tuple_item(0)] = result
    return found.value


@lowers(TURN)
def turn(f: Code, unit: Unit, node: Apply, generator: Words | None = None) -> None:
    if generator:
        generators.locked_bits(f, generator[0], int(node.attr.pinning))
    else:
        turns.offer_turn(f, node.attr)


@lowers(PAUSE_TURNS)
def pause_turns(f: Code, unit: Unit, node: Apply) -> None:
    f.context[c.PAUSES] += node.attr


@lowers(IS_REMOTE)
def is_remote(f: Code, unit: Unit, node: Apply, table: Words) -> Words:
    type_ = node.args[0].type
    assert isinstance(type_, Heap)
    stamps, answer = unit.layouts.stamps(type_), f.variable(I1, False)
    with f.when(table[0][stamps.own].eq(s.STALE)):
        table[0][stamps.kept] = left = table[0][stamps.kept] - 1
        answer.value = left >= 0
    return [answer.value]


@lowers(IS_INTERRUPTED)
def is_interrupted(f: Code, unit: Unit, node: Apply) -> Words:
    return [f.context[c.PENDING].ne(0)]


@lowers(TAKE_INTERRUPT)
def take_interrupt(f: Code, unit: Unit, node: Apply) -> Words:
    return [crossing.hold(f, signals.take_pending(f)), f.value(PTR, 0)]
