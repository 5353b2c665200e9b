"""The rules for a block of tangents, where they differ from those for one."""

from collections.abc import Callable, Sequence
from functools import partial

from letrec.autodiff import forward
from letrec.autodiff.blocks.kernels import kernel
from letrec.autodiff.blocks.tangents import Block, lane
from letrec.autodiff.forward.duals import Pass, Rule
from letrec.autodiff.idioms import alone
from letrec.ir.builder import Builder, constant, null
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import Array, Tuple
from letrec.primitives import array as a
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.derivative import CUSTOM_JVP, CUSTOM_VJP, JVP, Probe
from letrec.primitives.fourier import FOURIER
from letrec.primitives.idioms import each, extents, items, store_array
from letrec.primitives.kernel import KERNEL, UPDATE, element_type
from letrec.primitives.scalar import ADD, EQUAL


class Rules:
    def __init__(self, block: Block) -> None:
        self._block = block
        self.table: dict[Primitive, Rule] = {
            **forward.RULES,
            **dict.fromkeys(a.VIEWS - {a.READ_ONLY, a.ANEW}, self._view),
            **dict.fromkeys((KERNEL, UPDATE), partial(kernel, block)),
            **dict.fromkeys((a.MATMUL, a.MATMUL_ADD), self._product),
            **dict.fromkeys((CUSTOM_JVP, CUSTOM_VJP), self._custom),
            **dict.fromkeys((a.GATHER, FOURIER), self._linear),
            a.ZEROS: self._zeros,
            a.LOAD: self._load,
            a.STORE: self._store,
            a.SCATTER: self._scatter,
        }

    def _zeros(self, p: Pass, node: Apply) -> None:
        if p.activity.is_active(node):
            p.set_tangent(node, self._block.new(p.builder, node, node.args, node.attr))

    def _view(self, p: Pass, node: Apply) -> None:
        if not p.activity.is_active(node):
            return
        b, (base, *ints), attr = p.builder, node.args, node.attr
        if node.op is a.ARRANGE:
            ints = [constant(0), *(b.apply(ADD, place, 1) for place in ints)]
        elif node.op in (a.RESHAPE, a.RESTRIDE):
            ints = [self._block.count(b), *ints]
            attr = None if attr is None else ((0,), *(tuple(i + 1 for i in each) for each in attr))
        else:
            attr = (0, *(axis + 1 for axis in attr)) if node.op is a.TRANSPOSE else attr + 1
        p.set_tangent(node, b.emit(node.op, p.tangent(base), *ints, attr=attr))

    def _load(self, p: Pass, node: Apply) -> None:
        source, *at = node.args
        if p.activity.is_active(node):
            load = partial(self._block.load, p.builder, p.tangent(source), at)
            p.set_tangent(node, *p.if_present(source, lambda: [load()]))

    def _store(self, p: Pass, node: Apply) -> None:
        target, *at, value = node.args

        def store() -> list[Node]:
            self._block.store(p.builder, p.tangent(target), at, p.tangent(value))
            return []

        if p.activity.is_active(target):
            p.if_present(target, store)

    def _product(self, p: Pass, node: Apply) -> None:
        product, left, right = node.args if node.op is a.MATMUL_ADD else (node, *node.args)
        if not p.activity.is_active(product):
            return
        b = p.builder
        if node.op is a.MATMUL:
            p.set_tangent(node, self._block.new(b, node, extents(b, node)))
        target = p.tangent(product)
        if left in p.tangents:
            p.if_present(left, lambda: self._add_product(b, target, p.tangent(left), right))
        if right in p.tangents:
            flipped = [b.emit(a.TRANSPOSE, x, attr=(0, 2, 1)) for x in (target, p.tangent(right))]
            factor = b.emit(a.TRANSPOSE, left, attr=(1, 0))
            p.if_present(right, lambda: self._add_product(b, flipped[0], flipped[1], factor))

    def _add_product(self, b: Builder, target: Node, tangent: Node, factor: Node) -> list[Node]:
        """A product for each direction or, if the tangent has one row in each, one for all."""
        is_vector = b.apply(EQUAL, b.emit(a.EXTENT, tangent, attr=1), 1)
        stacks = b.branch(
            is_vector,
            lambda: [b.emit(a.TRANSPOSE, x, attr=(1, 0, 2)) for x in (target, tangent)],
            lambda: [target, tangent],
        )
        with each(b, b.emit(a.EXTENT, stacks[1], attr=0)) as index:
            b.emit(a.MATMUL_ADD, *(lane(b, x, index) for x in stacks), factor, attr=(0, 1))
        return []

    def _singly(
        self, p: Pass, results: Sequence[Node], direction: Callable[[Node], Sequence[Node]]
    ) -> list[Node]:
        """The tangents of some results, from a function that gives those in one direction."""
        b, block = p.builder, self._block
        made = []
        for result in results:
            shape = extents(b, result) if isinstance(result.type, Array) else []
            type_ = Array(element_type(result.type).dtype, len(shape) + 1)
            made.append(b.emit(a.ZEROS, block.count(b), *shape, attr=a.UNSET, type=type_))
        with each(b, block.count(b)) as index:
            for tangent, found in zip(made, direction(index), strict=True):
                if isinstance(found.type, Array):
                    store_array(b, lane(b, tangent, index), found)
                else:
                    b.emit(a.STORE, tangent, index, found)
        return [block.like(b, *pair) for pair in zip(made, results, strict=True)]

    def _linear(self, p: Pass, node: Apply) -> None:
        def direction(index: Node) -> list[Node]:
            operands = lane(p.builder, p.tangent(node.args[0]), index), *node.args[1:]
            return [p.builder.emit(node.op, *operands, attr=node.attr, type=node.type)]

        if p.activity.is_active(node):
            p.set_tangent(node, *self._singly(p, [node], direction))

    def _scatter(self, p: Pass, node: Apply) -> None:
        b, (table, indices, rows) = p.builder, node.args
        if rows in p.tangents:
            with each(b, self._block.count(b)) as index:
                into, source = (lane(b, p.tangent(x), index) for x in (table, rows))
                b.emit(a.SCATTER, into, indices, source, attr=node.attr)

    def _custom(self, p: Pass, node: Apply) -> None:
        """A rule takes one direction. Factors that were made ahead of the call serve all."""
        if not p.activity.is_active(node):
            return
        b, (function, taken) = p.builder, alone(node, lambda b, made: items(b, made)[1:])
        leaves = range(len(node.args) - node.attr.leaves, len(node.args))
        varied = [index for index in leaves if node.args[index] in p.tangents]
        blocks = [self._block.as_array(b, p.tangents[node.args[index]]) for index in varied]

        def direction(index: Node) -> list[Node]:
            given = [
                lane(b, block, index)
                if isinstance(node.args[at].type, Array)
                else b.emit(a.LOAD, block, index)
                for at, block in zip(varied, blocks, strict=True)
            ]
            operands, attr = [node.args[at] for at in taken], Probe(map(taken.index, varied))
            return items(
                b, items(b, b.emit(JVP, function.constant(), *operands, *given, attr=attr))[1]
            )

        assert isinstance(node.type, Tuple)
        tangents = self._singly(p, items(b, node)[1:], direction)
        first = null(self._block.type_of(node.type.items[0]))
        p.set_tangent(node, b.emit(MAKE_TUPLE, first, *tangents, attr=node.type.kind))
