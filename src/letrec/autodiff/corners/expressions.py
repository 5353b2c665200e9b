"""The arithmetic of functions as expressions, which run on from one kernel into the next."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property

from letrec.analysis.moves import Location, receivers, whole
from letrec.autodiff.corners.dependences import Dependences
from letrec.autodiff.leaves import is_float
from letrec.ir.builder import Builder, constant
from letrec.ir.components import reachable
from letrec.ir.control import EXIT, IF, LOOP
from letrec.ir.nodes import Apply, Constant, Graph, Node, Result
from letrec.ir.primitive import Effect, Primitive
from letrec.ir.traversal import nodes_in
from letrec.ir.types import Array
from letrec.primitives import scalar as op
from letrec.primitives.aggregate import RETAG
from letrec.primitives.array import LOAD, MATMUL, written_arrays
from letrec.primitives.heap import GET_ITEM
from letrec.primitives.kernel import (
    KERNEL,
    PRODUCE,
    UPDATE,
    Fresh,
    Kernel,
    Reduce,
    element_type,
    outputs_of,
    productions,
    readings,
)
from letrec.transforms.rewriter import identity
from letrec.transforms.scalar_rules import number

Form = dict[int, float]
"""A sum: the coefficient of each term, by the term's value number."""
ONE = -1
"""The value number of a form's constant term."""
_MOST_TERMS = 16
_MOST_ORIGINALS = 32


def combine(a: Form, scale: float, b: Form) -> Form:
    """`a + scale * b`."""
    total = {term: a.get(term, 0.0) + scale * b.get(term, 0.0) for term in (*a, *b)}
    return {term: coefficient for term, coefficient in total.items() if coefficient}


def kernel_around(value: Node) -> Apply | None:
    owner = value.graph.owner if value.graph else None
    return owner if owner and owner.op in (KERNEL, UPDATE) else None


def _may_write_elements(node: Apply) -> bool:
    return bool(written_arrays(node) if node.op.roles else Effect.WRITE in node.op.effect)


class ExpressionGraph:
    """A snapshot of functions. It still describes the values after edits that keep them."""

    def __init__(self, functions: Iterable[Graph], dependences: Dependences) -> None:
        self.dependences, self.varies = dependences, dependences.varies
        self.nodes = list(nodes_in(functions))
        self.places: dict[Node, int] = {node: place for place, node in enumerate(self.nodes)}
        self.operands: dict[Node, list[Node]] = {}
        """Those of each node, as the values that first computed them."""
        self.ops: dict[Node, Primitive] = {}
        self.users: defaultdict[Node, list[Apply]] = defaultdict(list)
        """A kernel is a user only through the nodes of its body."""
        self.terms: dict[int, Node] = {}
        self._same: dict[Node, Node] = {}
        self._numbers: dict[Hashable, int] = {}
        self._numbered: dict[Node, int] = {}
        self._forms: dict[Node, Form] = {}
        self._writes_before: dict[Apply, int] = {}
        writes = 0
        for node in self.nodes:
            # A write further down a loop comes before the next trip's reads.
            writes += node.op is LOOP and any(map(_may_write_elements, node.regions[0].walk()))
            self._writes_before[node] = writes
            writes += _may_write_elements(node)
            self._add(node)

    def _add(self, node: Apply) -> None:
        if node.op in (KERNEL, UPDATE):
            for value, parameter in readings(node):
                self._same[parameter] = self._element(value, node)
            return
        operands = [self._same.get(arg, arg) for arg in node.args]
        self.ops[node], self.operands[node] = node.op, operands
        if node.op is op.CAST and element_type(node.type).dtype == operands[0].type.dtype:  # type: ignore[attr-defined]
            self._same[node] = operands[0]
            return
        for operand in operands:
            self.users[operand].append(node)
        is_pure = node.op.effect in (Effect.NONE, Effect.READ) or node.op is MATMUL
        if is_pure and not node.regions and isinstance(node.attr, Hashable):
            key = node.op, node.attr, *map(self.number, operands)
            self._numbered[node] = self._numbers.setdefault(key, len(self._numbers))
        if node.op is PRODUCE and (kernel := kernel_around(node)):
            self._number_reductions(kernel, operands)
        if (form := self._linear(node, operands)) is not None and len(form) <= _MOST_TERMS:
            self._forms[node] = form

    def _number_reductions(self, kernel: Apply, values: list[Node]) -> None:
        for sink, value, result in zip(kernel.attr.sinks, values, outputs_of(kernel), strict=True):
            if isinstance(sink, Reduce):
                key = sink, *map(self.number, (value, *kernel.attr.split(kernel.args)[0]))
                self._numbered[result] = self._numbers.setdefault(key, len(self._numbers))

    def _element(self, value: Node, reader: Apply) -> Node:
        """What an input of a kernel holds at each point."""
        if isinstance(value, Result) and value.source.op is KERNEL:
            source = value.source
            index = source.results.index(value)
            is_intact = self._writes_before[source] == self._writes_before[reader]
            if source.attr.sinks[index] == Fresh() and is_intact:
                return self.operands[_produce(source)][index]
        return self._same.get(value, value)

    def _linear(self, node: Apply, operands: list[Node]) -> Form | None:
        if node.op is RETAG or (node.op is op.CAST and is_float(node.type)):
            return self.form(operands[0])
        if not is_float(node.type):
            return None
        if node.op in (op.ADD, op.SUBTRACT):
            a, b = map(self.form, operands)
            return combine(a, 1 if node.op is op.ADD else -1, b)
        if node.op is op.NEGATIVE:
            return combine({}, -1, self.form(operands[0]))
        if node.op in (op.MULTIPLY, op.DIVIDE):
            x, y = operands
            if factor := number(y):
                return combine({}, factor if node.op is op.MULTIPLY else 1 / factor, self.form(x))
            if node.op is op.MULTIPLY and (factor := number(x)):
                return combine({}, factor, self.form(y))
        return None

    def number(self, value: Node) -> int:
        """The same for values that are computed alike. Writes between two reads are overlooked."""
        if value not in self._numbered:
            self._numbered[value] = self._numbers.setdefault(identity(value), len(self._numbers))
        return self._numbered[value]

    def form(self, value: Node) -> Form:
        if (known := number(value)) is not None:
            return combine({}, known, {ONE: 1.0})
        if value in self._forms:
            return self._forms[value]
        self.terms.setdefault(self.number(value), value)
        return {self.number(value): 1.0}

    def primitive(self, value: Node) -> Primitive | None:
        return self.ops.get(value)

    def originals(self, value: Node) -> list[Node]:
        """What this may be an element or a copy of, by way of views, memory and calls."""

        def behind(at: Location) -> list[Location]:
            node = at[0]
            if isinstance(node, Result) and node.source.op is IF:
                return []
            if isinstance(node, Apply):
                is_fixed = node.op in (LOAD, GET_ITEM) and isinstance(node.args[-1], Constant)
                if is_fixed or (isinstance(node.op, op.Elementwise) and node.op is not op.CAST):
                    return []
            return self.dependences.copies(at)

        found = (at[0] for at in reachable([whole(value)], behind)[1:_MOST_ORIGINALS])
        nodes = (node for node in found if isinstance(node, Node) and node.graph)
        return [self._same.get(node, node) for node in nodes]

    def cone(self, values: list[Node]) -> set[Node]:
        """These values, and those that scalar operations make them from."""

        def operands(value: Node) -> list[Node]:
            return self.operands[value] if isinstance(self.primitive(value), op.Elementwise) else []

        return set(reachable(values, operands))

    def arithmetic_on(self, value: Node) -> list[Apply]:
        """The operations that compute floats from `value`."""
        users = dict.fromkeys(self.users[value])
        return [u for u in users if isinstance(self.ops[u], op.Elementwise) and is_float(u.type)]

    def passed_to(self, value: Node) -> list[Node]:
        """The values that `value` becomes by leaving a branch, a kernel or a narrower type."""
        found: list[Node] = []
        for user in self.users[value]:
            if self.ops[user] is RETAG:
                found.append(user)
            elif self.ops[user] is EXIT:
                pairs = zip(self.operands[user], receivers(user), strict=True)
                found += [result for given, result in pairs if given is value]
            elif self.ops[user] is PRODUCE and (kernel := kernel_around(user)):
                made = zip(kernel.attr.sinks, self.operands[user], outputs_of(kernel), strict=True)
                found += [a for sink, v, a in made if v is value and not isinstance(sink, Reduce)]
        return found


def _produce(kernel: Apply) -> Apply:
    last = kernel.regions[0].terminator
    assert last and last.op is PRODUCE
    return last


class ScalarWriter:
    """Writes scalar code just ahead of a node, from values that are in scope or fed its kernel."""

    def __init__(self, node: Apply) -> None:
        self.node, self._builder = node, Builder.ahead_of(node)

    def emit(self, primitive: Primitive, *args: Node | float, like: Node | None = None) -> Apply:
        """A plain number takes the dtype of `like`, or else of the last value among `args`."""
        like = like or [arg for arg in args if isinstance(arg, Node)][-1]
        operands = [
            self.fetch(arg) if isinstance(arg, Node) else constant(arg, element_type(like.type))
            for arg in args
        ]
        if primitive is op.CAST:
            return self._builder.emit(primitive, *operands, type=element_type(like.type))
        return self._builder.emit(primitive, *operands)

    def fetch(self, value: Node) -> Node:
        home, here = kernel_around(value), kernel_around(self.node)
        if isinstance(value, Constant) and not isinstance(value.type, Array):
            return value
        if here is None or home is here:
            return value
        outer = _as_result(home, value) if home else value
        extents, inputs, targets = here.attr.split(here.args)
        (body,) = here.regions
        if outer in inputs:
            return body.parameters[int(inputs.index(outer))]
        here.args = [*extents, *inputs, outer, *targets]
        return body.add_parameter(element_type(outer.type))

    @cached_property
    def own(self) -> Node:
        """A copy of the node as it stood before this edit."""
        node = self.node
        return self._builder.emit(node.op, *node.args, attr=node.attr, type=node.type)

    def take_slope_of(self, source: Node) -> None:
        """The node keeps its value, and from now on has the derivatives of `source`."""
        operands = [self.own, self.fetch(source)]
        self.node.op, self.node.args, self.node.attr = op.WITH_SLOPE, operands, None

    def take_slope_at(self, a: Node, b: Node | float, source: Node) -> None:
        """The same, but only where `a == b`."""
        self.take_slope_of(self.emit(op.SELECT, self.emit(op.EQUAL, a, b), source, self.own))

    def add_slope_where(self, test: Node, term: Node) -> None:
        self.take_slope_of(self.emit(op.ADD, self.own, self.emit(op.SELECT, test, term, 0)))


def _as_result(kernel: Apply, value: Node) -> Node:
    """An array of what a value of the kernel's body is at each point."""
    for sink, given, output in productions(kernel):
        if sink == Fresh() and given is value:
            return output
    kernel.attr = Kernel(kernel.attr.rank, (*kernel.attr.sinks, Fresh()))
    _produce(kernel).args.append(value)
    return kernel.add_result(Array(element_type(value.type).dtype, kernel.attr.rank))
