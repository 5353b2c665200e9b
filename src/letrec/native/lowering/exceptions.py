"""Checks and exceptions. A native exception is the number of its site, then its payload."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from letrec.analysis.call_graph import call_groups, is_recursive
from letrec.analysis.repetition import loops_around
from letrec.errors import Position
from letrec.host.memory import out_of_room
from letrec.ir.control import RAISE
from letrec.ir.nodes import Apply, Graph
from letrec.ir.traversal import functions, named_graph, nodes_in
from letrec.ir.types import NONE, Origin, Scalar
from letrec.native.assembly import I1, I8, I64, PTR, VOID, Code, Field, Region, Value, local
from letrec.native.layout import Words
from letrec.native.lowering.unit import Unit, lowers
from letrec.native.python import executable
from letrec.native.runtime import heap
from letrec.native.runtime import structures as s
from letrec.native.runtime.failure import FINAL, throw
from letrec.primitives.derivative import PUSH, TAPE
from letrec.primitives.failure import CHECK, NEW_EXCEPTION
from letrec.transforms.splitting import source_hash

_SERIES = 1 << 14
"""Of numbers for sites, by their remainder. The last is for tapes."""


def number_sites(entry: Graph) -> dict[Apply, int]:
    """Those of each source function count for themselves, so that an edit changes no others."""
    series = defaultdict[int, Iterator[int]](count)
    numbers = {}
    for node in nodes_in(functions(entry)):
        if node.op is CHECK or node.op is NEW_EXCEPTION:
            own = source_hash(node) % (_SERIES - 1)
            numbers[node] = own + _SERIES * next(series[own])
    return numbers


def add_tape_sites(entry: Graph, sites: dict[Apply, int]) -> dict[Apply, int]:
    """For each push, that of the outermost loop or recursion that goes on adding to its tape."""
    blamed: dict[Graph, Position | None] = {}
    numbers: dict[Position, int] = {}
    found: dict[Apply, int] = {}
    if all(node.op is not PUSH for node in nodes_in(functions(entry))):
        return found
    for group in reversed(list(call_groups(entry))):
        recurs = is_recursive(group)
        for function, node in ((f, node) for f in group for node in f.walk()):
            if not (tapes := [arg for arg in node.args if arg.type is TAPE]):
                continue
            loops = loops_around(node) - loops_around(tapes[-1])
            outermost = min(loops, key=lambda loop: len(loops_around(loop)), default=None)
            looping = function if recurs else outermost
            own = looping.position if looping else None
            position = (blamed.get(function) if tapes[-1] in function.parameters else None) or own
            if node.op is PUSH and position:
                if position not in numbers:
                    numbers[position] = _SERIES * (len(numbers) + 1) - 1
                    site = Apply(NEW_EXCEPTION, [], out_of_room(position), NONE, position)
                    sites[site] = numbers[position]
                found[node] = numbers[position]
            elif called := named_graph(node.args[0]):
                blamed[called] = blamed.get(called) or position
    return found


def explainer(sites: Mapping[Apply, int]) -> executable.Explainer:
    return executable.Explainer(tuple((number, _describe(node)) for node, number in sites.items()))


def _describe(node: Apply) -> executable.FailureSite:
    payload = tuple(
        (type_.dtype.char, type_.origin is Origin.PYTHON) if isinstance(type_, Scalar) else None
        for type_ in (arg.type for arg in node.args[node.op is CHECK :])
    )
    return executable.FailureSite(node.attr, payload, node.position)


def _new(f: Code, words: Sequence[Value]) -> Value:
    exception = heap.new_object(f, s.SITE.offset + 8 * len(words), s.header(references=1), False)
    exception[s.PAYLOAD_OWNERS] = 0
    for index, word in enumerate(words):
        stored = word.convert("zext", I8) if word.type == I1 else word
        exception[Field(s.SITE.offset + 8 * index, stored.type, Region.FIELD)] = stored
    return exception


@lowers(NEW_EXCEPTION)
def new_exception(f: Code, unit: Unit, node: Apply, *payload: Words) -> Words:
    exception = _new(f, [f.value(I64, unit.sites[node]), *(words[0] for words in payload)])
    pairs = zip(node.args, payload, strict=True)
    if owners := [x for arg, words in pairs for x in unit.layouts.references(arg.type, words)]:
        record = heap.allocate(f, s.PAYLOAD + 8 * len(owners), s.header(references=len(owners)))
        for index, owner in enumerate(owners):
            heap.retain(f, owner)
            record[Field(s.PAYLOAD + 8 * index, PTR, Region.FIELD)] = owner
        exception[s.PAYLOAD_OWNERS] = record
    return [exception]


@lowers(CHECK)
def check(f: Code, unit: Unit, node: Apply, holds: Words, *payload: Words) -> None:
    words = [f.value(I64, unit.sites[node]), *(words[0] for words in payload)]
    types = [word.type for word in words]

    @local(VOID, *types, attributes=FINAL, name=".".join(["fail", *types]))
    def fail(f: Code, *words: Value) -> None:
        throw(f, _new(f, words))

    with f.when(~holds[0]):
        fail(f, *words)


@lowers(RAISE)
def raise_(f: Code, unit: Unit, node: Apply, exception: Words) -> None:
    throw(f, exception[0])
