"""Unroll-and-jam for triangular nests, such as a substitution or a left-looking factorisation.

Each trip needs the result of the one before, but only for the last terms of its sum. So every
fourth trip first adds up, side by side, the terms that it and the next three can have already:
their *prefixes*. That writes nothing. The trips then run as written, each going on from its prefix.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce

from letrec.analysis.loops import CountedLoop
from letrec.ir.builder import Builder, constant, null
from letrec.ir.cloning import Cloner
from letrec.ir.nodes import Apply, Constant, Node
from letrec.ir.types import INT, Scalar
from letrec.primitives import idioms
from letrec.primitives import scalar as op
from letrec.primitives.array import LOAD, STORE
from letrec.vectorize.nests import Element, Ends, Irregular, Nest, Preamble, steps_of
from letrec.vectorize.tiling import COPIES, typed_like

_FEWEST_TERMS = 12


class Triangle:
    """A trip of the root has a `lead`, then the inner loop, and then whatever it likes.

    The lead and the loop store into one element at most, the `total`, which is the trip's own.
    """

    def __init__(self, outer: Apply, inner: CountedLoop) -> None:
        self.nest = nest = Nest(outer)
        self.inner, steps = inner, steps_of(nest.root)
        self.lead, self.terms = steps[: steps.index(inner.node)], steps_of(inner)
        early = [*self.lead, *self.terms]
        self.variables = [x for x in inner.node.regions[0].parameters if x is not inner.counter]
        is_plain = not (outer.attr or inner.node.attr or any(node.regions for node in early))
        are_numbers = all(isinstance(x.type, Scalar) for x in self.variables)
        _require(is_plain and are_numbers and isinstance(inner.start, Constant))
        _require(not nest.is_fixed(inner.limit) and self._follows_the_root(inner.limit))
        _require(nest.admit(inner) and all(map(nest.is_safe, early)))
        stores = {node: x for node, x in nest.elements.items() if node.op is STORE}
        self.reads = [nest.elements[node] for node in early if node in nest.elements]
        _require(all(map(self._is_own, stores.values())) and all(map(self._is_affine, self.reads)))
        self.stores = list(stores.values())
        totals = [x for node, x in stores.items() if node in early]
        _require(all(self.are_one(x, totals[0]) for x in totals))
        self.total = totals[0] if totals else None

    def _follows_the_root(self, value: Node) -> bool:
        if self.nest.is_fixed(value) or value is self.nest.root.counter:
            return True
        is_simple = isinstance(value, Apply) and value.op in (op.ADD, op.SUBTRACT, op.MAXIMUM)
        return is_simple and all(map(self._follows_the_root, value.args))  # type: ignore[attr-defined]

    def _is_affine(self, element: Element) -> bool:
        indices = map(self.nest.unwrapped, element.indices or ())
        return bool(element.indices) and all(map(self.nest.is_affine, indices))

    def _is_own(self, element: Element) -> bool:
        moves = {atom for index in element.indices or () for atom in self.nest.moves(index)}
        return self._is_affine(element) and moves == {self.nest.root.counter}

    def are_one(self, a: Element, b: Element) -> bool:
        keys = (list(map(self.nest.key, x.indices or ())) for x in (a, b))
        return a.array is b.array and next(keys) == next(keys)


def _require(holds: object) -> None:
    if not holds:
        raise Irregular


def write_triangle(triangle: Triangle) -> None:
    """The root gets variables: how many prefixes are left, where they end, and what they are."""
    root, inner, total = triangle.nest.root, triangle.inner, triangle.total
    (body,), types = root.node.regions, [x.type for x in triangle.variables]
    types += [Scalar(total.array.type.dtype)] if total else []  # type: ignore[attr-defined]
    held: list[Node] = [body.add_parameter(x) for x in (INT, INT, *types * COPIES)]
    root.node.args += [null(x.type) for x in held]
    assert root.branch.next and body.terminator
    b = Builder.ahead_of(root.branch.next)
    with b.block() as known:
        b.exit_if(b.apply(op.GREATER, held[0], 0), known, held)
        none = [constant(COPIES), inner.start, *held[2:]]
        prefixes = _Prefixes(
            triangle, b, lambda test: b.exit_if(b.emit(op.INVERT, test), known, none)
        )
        b.exit(known, [constant(COPIES), *prefixes.write()])
    left, end, *values = known.results
    own, later = values[: len(types)], values[len(types) :]
    b = Builder.ahead_of(inner.node)
    first = dict[Node, Node](zip(inner.node.regions[0].parameters, inner.node.args, strict=True))

    def resume() -> Sequence[Node]:
        if total:
            ahead = Preamble(triangle.nest, b, lambda passed: None)
            b.emit(STORE, *ahead.address(total, lambda counter: counter), own[-1])
        return own[: len(triangle.variables)]

    has_prefix = b.emit(op.GREATER, end, inner.start)
    starts = b.branch(has_prefix, resume, lambda: [first[x] for x in triangle.variables])
    first.update(zip(triangle.variables, starts, strict=True))
    first[inner.counter] = typed_like(b, inner.counter, end)
    inner.node.args = list(first.values())
    fewer = Builder.ahead_of(body.terminator).apply(op.SUBTRACT, left, 1)
    body.terminator.args += [fewer, end, *later, *own]


class _Prefixes:
    def __init__(self, triangle: Triangle, b: Builder, require: Callable[[Node], None]) -> None:
        self._triangle, self._nest, self._b, self._require = triangle, triangle.nest, b, require
        self._ahead = Preamble(triangle.nest, b, require)
        self._copies = [Cloner() for _ in range(COPIES)]
        counter = triangle.nest.root.counter
        for place, copy in enumerate(self._copies):
            copy.values[counter] = typed_like(b, counter, b.apply(op.ADD, counter, place))

    def write(self) -> list[Node]:
        """Gives the inner counter at their end, and each one's variables and total."""
        b, triangle, inner = self._b, self._triangle, self._triangle.inner
        limits = (self._limit(inner.limit, copy) for copy in self._copies)
        end = reduce(partial(b.emit, op.MINIMUM), limits)
        self._test(end)
        (body,) = inner.node.regions
        assert body.terminator
        first, following = (
            [x for x, to in zip(args, body.parameters, strict=True) if to is not inner.counter]
            for args in (inner.node.args, body.terminator.args)
        )
        held = []
        for copy in self._copies:
            total = []
            if triangle.total:
                total = [
                    b.emit(LOAD, *self._ahead.address(triangle.total, copy.values.__getitem__))
                ]
            values = self._run(triangle.lead, copy, first, total)
            held.append([idioms.variable(b, value) for value in values])
        with idioms.each(b, b.emit(op.SUBTRACT, end, inner.start)) as index:
            counter, count = b.emit(op.ADD, inner.start, index), len(triangle.variables)
            for copy, variables in zip(self._copies, held, strict=True):
                values = [idioms.get(b, variable) for variable in variables]
                copy.values[inner.counter] = typed_like(b, inner.counter, counter)
                copy.values.update(zip(triangle.variables, values[:count], strict=True))
                values = self._run(triangle.terms, copy, following, values[count:])
                for variable, value in zip(variables, values, strict=True):
                    idioms.assign(b, variable, value)
        return [end, *(idioms.get(b, variable) for variables in held for variable in variables)]

    def _limit(self, value: Node, copy: Cloner) -> Node:
        if self._nest.is_fixed(value) or not isinstance(value, Apply):
            return copy.values.get(value) or self._ahead.value(value)
        return self._b.emit(value.op, *(self._limit(arg, copy) for arg in value.args))

    def _run(
        self, nodes: Iterable[Apply], copy: Cloner, results: Sequence[Node], total: Sequence[Node]
    ) -> list[Node]:
        """Copies code, with the total in a register. Gives the loop's variables, and that."""
        b, nest, triangle = self._b, self._nest, self._triangle
        for node in nodes:
            element = nest.elements.get(node)
            if not (element and triangle.total and triangle.are_one(element, triangle.total)):
                copy.copy_nodes([node], b.graph)
                if nest.is_foreseeable(node):
                    nest.drop(node, copy)
            elif node.op is LOAD:
                copy.values[node] = total[0]
            else:
                total = [typed_like(b, total[0], copy.values.get(node.args[-1], node.args[-1]))]
        pairs = zip(triangle.variables, results, strict=True)
        return [*(typed_like(b, like, copy.values.get(x, x)) for like, x in pairs), *total]

    def _test(self, end: Node) -> None:
        """That the prefixes are long, cannot fail, and read nothing that their trips write."""
        b, nest, triangle, ahead = self._b, self._nest, self._triangle, self._ahead
        root, inner = nest.root, triangle.inner
        self._require(
            b.apply(op.GREATER_EQUAL, b.emit(op.SUBTRACT, end, inner.start), _FEWEST_TERMS)
        )
        left = b.emit(op.SUBTRACT, root.limit, root.counter)
        self._require(b.apply(op.GREATER_EQUAL, left, COPIES))
        ends: Ends = {
            root.counter: (root.counter, self._copies[-1].values[root.counter]),
            inner.counter: ahead.ends(inner.start, end),
        }
        ahead.foresee(nest.guards({*triangle.lead, *triangle.terms}), ends)
        ahead.keep_apart()
        for store in triangle.stores:
            for read in triangle.reads:
                # A trip's own element is the total, or else is read before it is stored.
                if store.array is read.array and not triangle.are_one(store, read):
                    tests = []
                    for pair in zip(store.indices or (), read.indices or (), strict=True):
                        ours, theirs = (ahead.span(nest.unwrapped(x), ends) for x in pair)
                        tests += [
                            b.emit(op.LESS, x[1], y[0]) for x, y in [(ours, theirs), (theirs, ours)]
                        ]
                    self._require(idioms.combine(b, op.OR, False, tests))
