"""The size of the heap, and its limit."""

from letrec.ir.nodes import Apply
from letrec.native.assembly import I64, Code
from letrec.native.layout import Words
from letrec.native.lowering.unit import Unit, lowers
from letrec.native.runtime import structures as s
from letrec.native.runtime.contexts import setting
from letrec.native.runtime.failure import out_of_tape
from letrec.native.runtime.large import heap_bytes
from letrec.native.runtime.pieces import share_of_limit
from letrec.primitives.memory import (
    HEAP_BYTES,
    IN_ROUND,
    LEAST_FOR_TRIPS,
    TAPE_LIMIT,
    WATCH_TAPE,
    Watch,
)
from letrec.settings import DEFAULT_TAPE_LIMIT


@lowers(HEAP_BYTES)
def size_of_heap(f: Code, unit: Unit, node: Apply, *tapes: Words) -> Words:
    size = f.variable(I64, heap_bytes(f))
    for (tape,) in tapes:
        with f.when(tape.ne(0)):
            size.value -= tape[s.REFERENCE_TOP] - tape[s.PLAIN_TOP]
    return [size.value]


@lowers(TAPE_LIMIT)
def tape_limit(f: Code, unit: Unit, node: Apply) -> Words:
    """Recomputing is better than running out of memory, whatever the setting."""
    limit, room = setting(f, "tape_limit"), f.context[s.ROOM]
    return [share_of_limit(room.eq(0).select(limit, limit.intrinsic("smin", room >> 2)))]


@lowers(IN_ROUND)
def all_trips(f: Code, unit: Unit, node: Apply, left: Words, wanted: Words) -> Words:
    return left


@lowers(WATCH_TAPE)
def watch_tape(f: Code, unit: Unit, node: Apply) -> None:
    limit = setting(f, "tape_limit")
    if node.attr is Watch.TRIPS:
        f.context[s.CEILING] = heap_bytes(f) + limit.intrinsic("smax", LEAST_FOR_TRIPS)
    elif node.attr is not Watch.SETTING:
        f.context[s.CEILING] = heap_bytes(f) + limit if node.attr is Watch.HEAP else 0
    else:
        with f.when(limit.ne(DEFAULT_TAPE_LIMIT)):
            out_of_tape(f)
