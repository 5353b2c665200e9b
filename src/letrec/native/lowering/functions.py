"""Functions, calls and control flow. Each word of a value is an SSA value of its own."""

from collections.abc import Sequence
from itertools import chain

from letrec.analysis.call_graph import call_groups
from letrec.analysis.loops import inductions, repeats
from letrec.analysis.repetition import repeated_nodes
from letrec.dataclass import dataclass
from letrec.ir.control import (
    BLOCK,
    BRIEF,
    CALL,
    EXIT,
    IF,
    LOOP,
    REPEAT,
    RETURN,
    SELDOM,
    UNREACHABLE,
    is_tail_call,
)
from letrec.ir.nodes import NULL, Apply, Constant, Graph, Node
from letrec.ir.primitive import IRError
from letrec.ir.traversal import ancestor_in, mentioned, named_graph, nodes_in
from letrec.ir.types import STR, Scalar, Static, Vector
from letrec.native.assembly import F32, F64, PTR, VOID, BasicBlock, Code, Field, Value, aggregate
from letrec.native.layout import Words, load, room_for, store, word_places
from letrec.native.lowering import rule_for
from letrec.native.lowering.counts import Counts
from letrec.native.lowering.guards import Guards
from letrec.native.lowering.inlining import compact_regions
from letrec.native.lowering.unit import Unit
from letrec.native.runtime import calls
from letrec.primitives.array import EXTENT, INDEX, LOAD, STORE, WRITABLE
from letrec.primitives.depth import DEEPEN
from letrec.primitives.failure import CHECK
from letrec.primitives.heap import GET_FIELD
from letrec.primitives.host import turn_of
from letrec.primitives.lanes import ON_LANES
from letrec.primitives.parallel import PARALLEL
from letrec.primitives.pullback import NEW_READER
from letrec.primitives.scalar import Elementwise
from letrec.transforms.ownership import RELEASE, RETAIN
from letrec.transforms.splitting import SHORTEST, size

_TINY = 30
"""Nodes. Beside more, the cost of a call does not show."""


_TRIPS_AT_A_TIME = 64
_QUICK = {IF, BLOCK, CHECK, LOAD, STORE, EXTENT, INDEX, WRITABLE, RETAIN, RELEASE, *ON_LANES}


@dataclass(frozen=True)
class Signature:
    """How a function is called. Unless `in_registers`, its result goes to a last parameter."""

    name: str
    convention: str
    result: list[str]
    in_registers: bool

    @property
    def returned(self) -> str:
        return aggregate(self.result) if self.in_registers else VOID

    @property
    def places(self) -> list[Field]:
        return word_places(self.result)

    def call(self, f: Code, args: Words, buffer: Value) -> Words:
        """`buffer` has room for the result."""
        args = [f.context, *args] if self.in_registers else [f.context, *args, buffer]
        # Without `notail`, LLVM may turn runaway recursion into an endless loop.
        returned = f.call(self.returned, f"@{self.name}", args, f"notail call {self.convention}")
        return returned.unpack(self.result) if self.in_registers else load(buffer, self.places)


def lower_functions(unit: Unit, entry: Graph) -> Signature:
    """Write `entry` and all that it calls into the module."""
    signatures = unit.signatures
    repeated = set(repeated_nodes(entry))
    components = call_groups(entry)
    unit.module.has_one_thread = not any(n.op is PARALLEL for n in nodes_in(chain(*components)))
    for component in components:
        members = set(component)
        inner = [
            n for g in component for n in g.walk() if n.args and named_graph(n.args[0]) in members
        ]
        jumps = any(map(is_tail_call, inner))
        for function in component:
            result = unit.layouts.types(function.result_type)
            floats = sum(type_ in (F32, F64) for type_ in result)
            # LLVM quietly turns a tail call into a real one if it has to move the result about.
            fits = len(result) <= 1 or (not jumps and floats <= 2 and len(result) - floats <= 3)
            fits &= room_for(result) == 8 * len(result)
            name, convention = (
                unit.module.unique(f"def_{function.name}"),
                "tailcc" if jumps else "fastcc",
            )
            signatures[function] = Signature(name, convention, result, fits)
        for function in component:
            is_long = (nodes := size(function)) >= SHORTEST
            runs_once = (function is entry or is_long) and function.terminator not in repeated
            # LLVM would put the pieces of a split function together again, and would optimise the
            # entry a second time within its caller.
            attributes = "noinline" if is_long or (function is entry and nodes > _TINY) else ""
            _Function(unit, signatures, function, set(inner), runs_once).write(attributes)
    return signatures[entry]


def _is_quick(node: Apply) -> bool:
    """Whether it takes a few nanoseconds, whatever its operands."""
    return isinstance(node.op, Elementwise) or node.op in _QUICK or node.op.terminates


class _Function:
    def __init__(
        self,
        unit: Unit,
        signatures: dict[Graph, Signature],
        graph: Graph,
        recursive_calls: set[Apply],
        runs_once: bool,
    ) -> None:
        self.unit, self.layouts = unit, unit.layouts
        self.signatures, self.signature = signatures, signatures[graph]
        self.graph, self.recursive_calls = graph, recursive_calls
        self.compact = compact_regions(graph, runs_once)
        parameters = self._types(graph.parameters) + [PTR] * (not self.signature.in_registers)
        self.f = Code(unit.module, parameters)
        self.values: dict[Node, Words] = {}
        self.starts: dict[Graph, BasicBlock] = {}
        self.ends: dict[Apply, BasicBlock] = {}
        self.counts, self.guards = Counts(self.f, unit), Guards(graph)
        # One buffer serves every call, which keeps the frames of deep recursion small.
        widths = [room_for(s.result) // 8 for s in map(signatures.__getitem__, mentioned(graph))]
        self.buffer = self.f.reserve(f"[{max(widths, default=0)} x i64]")

    def write(self, attributes: str) -> None:
        f, checked = self.f, self._ahead_of_recursion()
        self._bind(self.graph.parameters, f.parameters)
        if probes := self.unit.probes:
            probes.enter(f)
        for node in self.graph.walk():
            graph = node.graph
            if graph is not self.graph and graph not in self.starts:
                continue  # the body of a kernel
            f.is_compact = graph in self.compact
            if node.prev is None and graph in self.starts:
                self._bind(graph.parameters, f.place(self.starts[graph]))
            elif node.prev in self.ends:
                self._bind(node.prev.results, f.place(self.ends[node.prev]))
                self.values[node.prev] = []
            if node in self.recursive_calls and self._jump_target(node):
                if self._leads_back(node) and not (node.prev and node.prev.op is DEEPEN):
                    calls.spend(f)
            elif node is checked:
                calls.check_stack_and_spend(f)
            if probes:
                probes.before(f, node)
            self._lower(node)
        prefix = f"internal {self.signature.convention} {self.signature.returned}"
        self.unit.module.define(self.signature.name, prefix, f, attributes)

    def _ahead_of_recursion(self) -> Apply | None:
        """The last node that comes before every recursive call, so that base cases pay nothing."""
        nodes = list(filter(self.recursive_calls.__contains__, self.graph.walk()))
        deeper = [node for node in nodes if not self._jump_target(node)]
        first = deeper[0] if deeper else None
        while first and first.graph and not ancestor_in(first.graph, deeper[-1]):
            first = first.graph.owner
        return first

    def _types(self, values: Sequence[Node]) -> list[str]:
        return self.layouts.types(*(value.type for value in values))

    def _bind(self, values: Sequence[Node], words: Words) -> None:
        split = self.layouts.split([value.type for value in values], words)
        self.values.update(zip(values, split, strict=True))

    def _words(self, value: Node) -> Words:
        if not isinstance(value, Constant):
            return self.values[value]
        if value.value is NULL or isinstance(value.type, Static):
            return self.layouts.null(self.f, value.type)
        if isinstance(value.type, Scalar):
            return [self.f.value(self.layouts.types(value.type)[0], value.value)]
        if value.type is STR:
            return [self.unit.module.name(self.f, value.value), self.f.value(PTR, 0)]
        raise IRError(f"native code has no constants of type {value.type}")

    def _lower(self, node: Apply) -> None:
        operands = list(map(self._words, node.args[node.op in (CALL, PARALLEL, NEW_READER) :]))
        f, op, words = self.f, node.op, list(chain.from_iterable(operands))
        if op is RETAIN or op is RELEASE:
            self.counts.add(node, words)
            return
        self.counts.settle(node)
        if node in self.guards.nodes and not f.is_compact:
            self.values[node] = [self.guards.lower(node, self._words)]
        elif isinstance(node.type, Vector) and isinstance(op, Elementwise):
            from letrec.native.lowering.lanes import elementwise

            self.values[node] = elementwise(node, words)
        elif rule := rule_for(op):
            self.unit.boundary.prepare(f, node, operands)
            words = rule(f, self.unit, node, *operands) or []
            self._bind([node, *node.results], words)
            if self.unit.probes:
                self.unit.probes.after(f, self.layouts, node, words)
            if op is GET_FIELD:
                self.counts.note_read(node, operands[0][0], words)
        elif op is IF or op is LOOP or op is BLOCK:
            labels = [f.label(self._types(region.parameters)) for region in node.regions]
            self.starts.update(zip(node.regions, labels, strict=True))
            self.ends[node] = f.label(self._types(node.results))
            if op is IF:
                test = words[0].intrinsic("expect", False) if node.attr is SELDOM else words[0]
                f.branch(test, *labels)
            else:
                f.jump(labels[0], words)
        elif op is EXIT:
            f.jump(self.ends[node.attr], words)
        elif op is REPEAT:
            if node.attr.attr is not BRIEF:
                self._spend_on_trip(node.attr)
            if turn := turn_of(node.attr):
                self.unit.boundary.offer_turn(f, turn)
            f.jump(self.starts[node.attr.regions[0]], words)
        elif op is CALL:
            self._call(node, words)
        elif op is PARALLEL:
            from letrec.native.lowering.pieces import run_pieces

            piece = self.signatures[node.args[0].value]  # type: ignore[attr-defined]
            self._bind(node.results, run_pieces(f, self.unit, node, piece.call, operands))
        elif op is RETURN:
            if not (node.prev and self._jump_target(node.prev)):
                self._give(words)
        elif op is UNREACHABLE:
            f.end("unreachable")
        else:
            raise IRError(f"native code cannot run {op.name}")

    def _spend_on_trip(self, loop: Apply) -> None:
        """A short body would feel a write to the fuel in each trip."""
        is_short = all(map(_is_quick, loop.regions[0].walk()))
        found = inductions(loop, repeats(loop)) if is_short else {}
        steps = [(x, abs(each.stride)) for x, each in found.items() if each.stride]
        if steps and (step := steps[0][1]).bit_count() == 1 and step <= _TRIPS_AT_A_TIME:
            (counter,) = self._words(steps[0][0])
            is_due = (counter + step & step * _TRIPS_AT_A_TIME - 1) < step
            with self.f.when(is_due.intrinsic("expect", False)):
                calls.spend(self.f, _TRIPS_AT_A_TIME)
        else:
            calls.spend(self.f)

    def _jump_target(self, node: Apply) -> Signature | None:
        """The callee, if this is a call that can be a jump."""
        if not is_tail_call(node):
            return None
        ours, theirs = self.signature, self.signatures[node.args[0].value]  # type: ignore[attr-defined]
        alike = ours.convention == theirs.convention == "tailcc" and ours.result == theirs.result
        return theirs if alike else None

    def _leads_back(self, call: Apply) -> bool:
        """Every cycle of jumps has one to a function that is no later, so only those count work."""
        target = next(g for g in self.signatures if g in (self.graph, named_graph(call.args[0])))
        return target is named_graph(call.args[0])

    def _call(self, node: Apply, args: Words) -> None:
        f = self.f
        if callee := self._jump_target(node):
            self._leave()
            args = (
                [f.context, *args] if callee.in_registers else [f.context, *args, f.parameters[-1]]
            )
            result = f.call(callee.returned, f"@{callee.name}", args, "tail call tailcc")
            f.ret(*([] if callee.returned == VOID else [result]))
            self.values[node] = []
        else:
            graph = named_graph(node.args[0])
            assert graph
            self.values[node] = self.signatures[graph].call(f, args, self.buffer)

    def _leave(self) -> None:
        if self.unit.probes:
            self.unit.probes.leave(self.f)

    def _give(self, words: Words) -> None:
        self._leave()
        if self.signature.in_registers:
            self.f.ret(*words)
        else:
            store(self.f.parameters[-1], self.signature.places, words)
            self.f.ret()
