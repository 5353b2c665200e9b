"""Functions, calls and control flow. Each word of a value is an SSA value of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

from letrec.ir.components import strongly_connected
from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, REPEAT, RETURN, UNREACHABLE, is_tail_call
from letrec.ir.nodes import NULL, Apply, Constant, Graph, Node
from letrec.ir.primitive import IRError
from letrec.ir.traversal import mentioned, named_graph
from letrec.ir.types import STR, Scalar, Static
from letrec.native.accumulation import DEEPEN
from letrec.native.assembly import F32, F64, PTR, VOID, Code, Field, Label, Value, aggregate
from letrec.native.layout import Words, load, scalar_type, store, word_places
from letrec.native.lowering import rule_for
from letrec.native.lowering.base_cases import BaseCase, base_case
from letrec.native.lowering.counts import Counts
from letrec.native.lowering.inlining import compact_regions
from letrec.native.lowering.unit import Unit
from letrec.native.ownership import RELEASE, RETAIN
from letrec.native.runtime import calls
from letrec.primitives.heap import GET_FIELD

_MOST_UNROLLED = 100
"""The nodes of a function, times its calls of itself, up to which two levels share a frame."""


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
    signatures: dict[Graph, Signature] = {}
    for component in strongly_connected([entry], mentioned):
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
            name, convention = (
                unit.module.unique(f"def_{function.name}"),
                "tailcc" if jumps else "fastcc",
            )
            signatures[function] = Signature(name, convention, result, fits)
        size = sum(node.op not in (RETAIN, RELEASE) for node in component[0].walk())
        if (
            len(component) == 1
            and not jumps
            and len(inner) > 1
            and size * len(inner) <= _MOST_UNROLLED
        ):
            _write_unrolled(unit, signatures, function, set(inner))
            continue
        inlined = _inlined_states(component, inner) if jumps else set()
        for function in component:
            runs_once = function is entry and not inner
            writer = _Function(unit, signatures, function, set(inner), runs_once)
            writer.write(signatures[function].name, "alwaysinline" * (function in inlined))
    return signatures[entry]


def _inlined_states(component: list[Graph], inner: list[Apply]) -> set[Graph]:
    """Of a few small functions that only jump to one another, enough to make loops of the rest."""
    nodes = [node for function in component for node in function.walk()]
    if len(nodes) > _MOST_UNROLLED or not isinstance(component[0].result_type, Scalar):
        return set()
    if not all(node in inner and is_tail_call(node) for node in nodes if node.op is CALL):
        return set()
    chosen: set[Graph] = set()
    for function in component:
        if {function, *chosen}.isdisjoint(mentioned(function)):
            chosen.add(function)
    return chosen


def _write_unrolled(
    unit: Unit, signatures: dict[Graph, Signature], function: Graph, inner: set[Apply]
) -> None:
    """A function that calls an inlined twin, which halves the calls and the checks of the stack."""
    twin = replace(signatures[function], name=f"{signatures[function].name}.twin")
    callee = signatures[function]
    if base := base_case(function):
        callee = replace(callee, name=f"{callee.name}.head")
        _Function(unit, signatures, function, set()).write_head(callee.name, base)
    inlined = _Function(unit, signatures | {function: callee}, function, set())
    inlined.write(twin.name, "alwaysinline")
    outer = _Function(unit, signatures | {function: twin}, function, inner)
    outer.write(signatures[function].name, "noinline")


class _Function:
    def __init__(
        self,
        unit: Unit,
        signatures: dict[Graph, Signature],
        graph: Graph,
        recursive_calls: set[Apply],
        runs_once: bool = False,
    ) -> None:
        self.unit, self.layouts = unit, unit.layouts
        self.signatures, self.signature = signatures, signatures[graph]
        self.graph, self.recursive_calls = graph, recursive_calls
        self.compact = compact_regions(graph, runs_once)
        self.checked: set[Graph] = set()
        """Where the stack has been checked on every path to the node that is being written."""
        parameters = self._types(graph.parameters) + [PTR] * (not self.signature.in_registers)
        self.f = Code(unit.module, parameters)
        self.values: dict[Node, Words] = {}
        self.starts: dict[Graph, Label] = {}
        self.ends: dict[Apply, Label] = {}
        self.counts = Counts(self.f, unit)
        # One buffer serves every call, which keeps the frames of deep recursion small.
        widths = [len(s.result) for s in map(signatures.__getitem__, mentioned(graph))]
        self.buffer = self.f.reserve(f"[{max(widths, default=0)} x i64]")

    def write(self, name: str, attributes: str = "") -> None:
        f = self.f
        self._bind(self.graph.parameters, f.parameters)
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
            if graph in self.checked:
                self.checked.update(node.regions)
            elif node in self.recursive_calls and self._jump_target(node):
                if self._leads_back(node) and not (node.prev and node.prev.op is DEEPEN):
                    calls.spend(f)
            elif node in self.recursive_calls:  # and not on entry, so base cases pay nothing
                calls.check_stack_and_spend(f)
                self.checked.add(graph)
            self._lower(node)
        self._define(name, attributes)

    def write_head(self, name: str, base: BaseCase) -> None:
        """Does the base case where it is inlined, and calls the whole function for the others."""
        f = self.f
        self._bind(self.graph.parameters, f.parameters)
        for node in base.tests:
            self._lower(node)
        (test,) = self._words(base.condition)
        with f.when(test if base.outcome else ~test):
            for node in base.steps:
                self._lower(node)
        args = [word for parameter in self.graph.parameters for word in self.values[parameter]]
        self._give(self.signature.call(f, args, self.buffer))
        self._define(name, "alwaysinline")

    def _define(self, name: str, attributes: str) -> None:
        prefix = f"internal {self.signature.convention} {self.signature.returned}"
        self.unit.module.define(name, prefix, self.f, attributes)

    def _types(self, values: Sequence[Node]) -> list[str]:
        return self.layouts.types(*(value.type for value in values))

    def _bind(self, values: Sequence[Node], words: Words) -> None:
        split = self.layouts.split((value.type for value in values), words)
        self.values.update(zip(values, split, strict=True))

    def _words(self, value: Node) -> Words:
        if not isinstance(value, Constant):
            return self.values[value]
        if value.value is NULL or isinstance(value.type, Static):
            return self.layouts.null(self.f, value.type)
        if isinstance(value.type, Scalar):
            return [self.f.value(scalar_type(value.type.dtype), value.value)]
        if value.type is STR:
            return [self.unit.module.name(self.f, value.value), self.f.value(PTR, 0)]
        raise IRError(f"native code has no constants of type {value.type}")

    def _lower(self, node: Apply) -> None:
        operands = [self._words(arg) for arg in node.args[node.op is CALL :]]
        f, op, words = self.f, node.op, list(chain.from_iterable(operands))
        if op is RETAIN or op is RELEASE:
            self.counts.add(node, words)
            return
        self.counts.settle(node)
        if rule := rule_for(op):
            words = rule(f, self.unit, node, *operands) or []
            self._bind([node, *node.results], words)
            if op is GET_FIELD:
                self.counts.note_read(node, operands[0][0], words)
        elif op is IF or op is LOOP or op is BLOCK:
            labels = [f.label(self._types(region.parameters)) for region in node.regions]
            self.starts.update(zip(node.regions, labels, strict=True))
            self.ends[node] = f.label(self._types(node.results))
            if op is IF:
                f.branch(words[0], *labels)
            else:
                f.jump(labels[0], words)
        elif op is EXIT:
            f.jump(self.ends[node.attr], words)
        elif op is REPEAT:
            calls.spend(f)
            f.jump(self.starts[node.attr.regions[0]], words)
        elif op is CALL:
            self._call(node, words)
        elif op is RETURN:
            if not (node.prev and self._jump_target(node.prev)):
                self._give(words)
        elif op is UNREACHABLE:
            f.end("unreachable")
        else:
            raise IRError(f"native code cannot run {op.name}")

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

    def _give(self, words: Words) -> None:
        if self.signature.in_registers:
            self.f.ret(*words)
        else:
            store(self.f.parameters[-1], self.signature.places, words)
            self.f.ret()
