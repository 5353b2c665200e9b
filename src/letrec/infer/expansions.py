"""A library function is inferred once for each set of types, and copied to its other call sites.

Most steps of inference leave no trace, so a copy costs a small part of them. Code is only kept if
it would be the same anywhere. `particulars` counts the acts that tie it to its place.
"""

from collections.abc import Callable, Hashable, Sequence

from letrec.dataclass import dataclass
from letrec.frontend.ops import Function
from letrec.host.reflection import spelling
from letrec.infer.classes import why_opaque
from letrec.infer.float_errors import is_a_step_of_another
from letrec.infer.lattice import heaps_in
from letrec.infer.program import Path, Specialization
from letrec.infer.starred import Starred
from letrec.infer.values import Generator, generators_in, original
from letrec.ir.cloning import Cloner
from letrec.ir.nodes import Apply, Constant, Graph, Node, Result
from letrec.ir.traversal import subtree
from letrec.ir.types import STR, Array, Heap, Scalar, Static, Type, Union, parts
from letrec.primitives.aggregate import HAS_TAG, MAKE_TUPLE
from letrec.primitives.integers import EXACT
from letrec.primitives.scalar import INVERT

_FEWEST_STEPS = 8
_MOST_OPERANDS = 64


@dataclass(slots=True)
class Expansion:
    """The typed code of one call. The parameters of `graph` stand for its operands."""

    graph: Graph
    result: Node
    assumptions: list[Callable[[], bool]]
    callees: list[Specialization]
    heaps: list[Heap]
    has_mistakes: bool
    steps: int


def _describe(value: Node, operands: dict[Node, int], key: list[Hashable]) -> bool:
    """Add to `key` all that inference can see of a value. False if a copy cannot serve it.

    Testing a union also narrows the caller's variables, and a string has a history.
    """
    type_ = value.type
    if isinstance(value, Constant):
        if isinstance(type_, Static):
            key.append(type_)
            return not (isinstance(value.value, Generator) or why_opaque(value.value))
        key += type_, spelling(value.value) if isinstance(type_, Scalar) else value.value
        return not isinstance(type_, Union)
    if type_ is STR or isinstance(type_, Union) or type_.breadth > _MOST_OPERANDS:
        return False
    key += type_, operands.setdefault(value, len(operands))
    source = value.source if isinstance(value, Result) else value
    if not isinstance(source, Apply):
        return not generators_in(type_)
    if source.op is MAKE_TUPLE:
        key.append(MAKE_TUPLE)
        return all(_describe(item, operands, key) for item in source.args)
    if source.op is EXACT and not source.args:
        key += EXACT, source.attr
    elif isinstance(type_, Array) and type_.rank > 1:
        key.append(source.op.extent and source.op)  # a new array has no order of its own yet
    elif (whole := original(value)) is not value:
        key.append((whole.type, operands.setdefault(whole, len(operands))))
    while isinstance(source, Apply) and source.op is INVERT:
        source = source.args[0]
    return not (source.is_call(HAS_TAG) or generators_in(type_))


class Expander(Starred):
    def expand(self, function: Function, args: Sequence[Node]) -> Node:
        """`run_function` for a function of the library."""
        operands, key = {self.globals: 0}, list[Hashable]()
        if not all(_describe(arg, operands, key) for arg in args):
            return self.run_function(function, args)
        key += (
            function,
            self.builder.position is None,
            self.handler is None,
            is_a_step_of_another(self.writing, self.operations),
        )
        expansions = self.program.expansions
        known = expansions.get(name := tuple(key))
        if known and self._still_holds(known):
            return self._copy(known, operands)

        graph, own, position = self.builder.graph, self._specialization, self.builder.position
        mark, steps, mistakes = graph.body.last, self._steps(), self.mistakes
        assumed, called, before = len(own.assumptions), len(self.callees), self._traces()
        result = self._run_apart(function, args)
        steps = self._steps() - steps
        if steps < _FEWEST_STEPS or self._traces() != before:
            return result
        nodes, node = [], mark.next if mark else graph.body.first
        while node:
            nodes.append(node)
            node = node.next
        types, inside = {result.type}, set[Node](operands)
        for node in (inner for outer in nodes for inner in subtree(outer)):
            if isinstance(node.attr, Path) or node.position not in (position, None):
                return result
            if not all(arg in inside or isinstance(arg, Constant) for arg in node.args):
                return result
            made = [node, *node.results, *(p for r in node.regions for p in r.parameters)]
            inside.update(made)
            types.update([value.type for value in made])
        if (result in inside or isinstance(result, Constant)) and _is_portable(result.type, args):
            cloner, copy = Cloner(), Graph()
            cloner.values = {value: copy.add_parameter(value.type) for value in operands}
            cloner.copy_nodes(nodes, copy)
            expansions[name] = Expansion(
                copy,
                cloner.values.get(result, result),
                own.assumptions[assumed:],
                self.callees[called:],
                [part for type_ in types for part in parts(type_) if isinstance(part, Heap)],
                self.mistakes > mistakes,
                steps,
            )
        return result

    def _steps(self) -> int:
        return self.program.inferred_steps + self.uncounted

    def _traces(self) -> tuple[int, ...]:
        """What a call must leave as it is, for its code to be kept."""
        notes = len(self.fields_read) + len(self.texts)
        return self.particulars, len(self._edges), len(self.dead_ends), notes

    def _run_apart(self, function: Function, args: Sequence[Node]) -> Node:
        """Each branch copies the variables, and the caller's matter only to its handler."""
        if self.handler:
            return self.run_function(function, args)
        outer, self.variables = self.variables, {}
        try:
            result = self.run_function(function, args)
            if self.variables:  # those that a generator expression has taken along
                outer.update(self.variables)
            return result
        finally:
            self.variables = outer

    def _still_holds(self, known: Expansion) -> bool:
        find = self.lattice.find
        is_current = all(find(heap) is heap for heap in known.heaps)
        return is_current and all(holds() for holds in known.assumptions)

    def _copy(self, known: Expansion, operands: dict[Node, int]) -> Node:
        cloner, position = Cloner(), self.builder.position
        cloner.values = dict(zip(known.graph.parameters, operands, strict=True))
        copies = cloner.copy_nodes(known.graph.body, self.builder.graph)
        for node in copies:
            node.position = node.position and position
            for region in node.regions:
                region.position = node.position
        self._specialization.assumptions += known.assumptions
        for callee in known.callees:
            self.note_callee(callee)
        if known.has_mistakes:
            self.note_mistake()
        self.count_steps(len(copies), known.steps)
        return cloner.values.get(known.result, known.result)


def _is_portable(result: Type, args: Sequence[Node]) -> bool:
    """A heap type that a call makes is its own, and so is a generator."""
    heaps = {part for part in parts(result) if isinstance(part, Heap)}
    is_given = not heaps or heaps <= set(heaps_in(arg.type for arg in args))
    return is_given and not generators_in(result)
