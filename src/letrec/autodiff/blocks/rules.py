"""The rules for a block of tangents, where they differ from those for one."""

from collections.abc import Callable, Sequence
from functools import partial

from letrec.autodiff import forward
from letrec.autodiff.blocks.kernels import kernel
from letrec.autodiff.blocks.tangents import Block
from letrec.autodiff.forward.duals import Pass, Rule
from letrec.autodiff.idioms import alone
from letrec.ir.builder import null
from letrec.ir.nodes import Apply, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import Array, Tuple
from letrec.primitives import array as a
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.derivative import CUSTOM_JVP, CUSTOM_VJP, JVP, Probe
from letrec.primitives.fourier import FOURIER
from letrec.primitives.idioms import each, extents, items
from letrec.primitives.kernel import KERNEL, UPDATE, element_type
from letrec.primitives.mapping import OWN_ROW
from letrec.transforms.fusion.definitions import has_one
from letrec.vectorize.axis import add_axis
from letrec.vectorize.axis.products import add_product
from letrec.vectorize.axis.stacks import item_of, set_item


class BlockRules:
    def __init__(self, block: Block) -> None:
        self._block = block
        self.table: dict[Primitive, Rule] = {
            **forward.RULES,
            **dict.fromkeys(a.VIEWS - {a.READ_ONLY}, self._linear),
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
        target, is_vector = p.tangent(product), (has_one(left, 0), has_one(right, 1))

        def add(*factors: Node) -> list[Node]:
            add_product(self._block.axis(b), target, (factors[0], factors[1]), (0, 1), is_vector)
            return []

        if left in p.tangents:
            p.if_present(left, lambda: add(p.tangent(left), right))
        if right in p.tangents:
            p.if_present(right, lambda: add(left, p.tangent(right)))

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
            row = b.emit(OWN_ROW, index)
            for tangent, found in zip(made, direction(index), strict=True):
                set_item(b, tangent, row, found)
        return [block.like(b, *pair) for pair in zip(made, results, strict=True)]

    def _linear(self, p: Pass, node: Apply) -> None:
        if p.activity.is_active(node):
            args = p.tangent(node.args[0]), *node.args[1:]
            p.set_tangent(node, *add_axis(self._block.axis(p.builder), node, args))

    def _scatter(self, p: Pass, node: Apply) -> None:
        table, indices, rows = node.args
        if rows in p.tangents:
            add_axis(
                self._block.axis(p.builder), node, (p.tangent(table), indices, p.tangent(rows))
            )

    def _custom(self, p: Pass, node: Apply) -> None:
        """A rule takes one direction. The pass `stack` makes its calls one, as for a `vmap`."""
        if not p.activity.is_active(node):
            return
        b, (function, taken) = p.builder, alone(node, lambda b, made: items(b, made)[1:])
        leaves = range(len(node.args) - node.attr.leaves, len(node.args))
        varied = [index for index in leaves if node.args[index] in p.tangents]
        blocks = [self._block.as_array(b, p.tangents[node.args[index]]) for index in varied]

        def direction(index: Node) -> list[Node]:
            pairs = zip(varied, blocks, strict=True)
            given = [item_of(b, block, index, node.args[at].type) for at, block in pairs]
            operands, attr = [node.args[at] for at in taken], Probe(map(taken.index, varied))
            return items(
                b, items(b, b.emit(JVP, function.constant(), *operands, *given, attr=attr))[1]
            )

        assert isinstance(node.type, Tuple)
        tangents = self._singly(p, items(b, node)[1:], direction)
        first = null(self._block.type_of(node.type.items[0]))
        p.set_tangent(node, b.emit(MAKE_TUPLE, first, *tangents, attr=node.type.kind))
